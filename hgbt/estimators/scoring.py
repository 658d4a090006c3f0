"""The user's `scoring` as a metric. A scorer wants an estimator, so it is shown a growing one."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from hgbt.jit.views import Array
from hgbt.model.link import RAW
from hgbt.model.model import LOSS, TRAIN, Fitted, Report
from hgbt.numeric.draws import Purpose, derive, spread
from hgbt.training.metrics import Metric, Scorer, WatchedSet

SCORED_TRAINING_ROWS = 10_000


def make_metrics(estimator: Any, seed: int) -> dict[str, Metric]:
    if (scoring := estimator.scoring) == LOSS:
        return {}
    return {scoring if isinstance(scoring, str) else "score": ScorerMetric(estimator, seed)}


@dataclass(frozen=True)
class ScorerMetric:
    estimator: Any
    seed: int

    def bind(self, folds: Sequence[WatchedSet]) -> Scorer:
        scorers = list(map(self._bind_one, folds))
        return lambda: fmean([scorer() for scorer in scorers])

    def _bind_one(self, watched: WatchedSet) -> Scorer:
        """Score many training rows on a sample."""
        shown = np.arange(watched.rows.labels.n_rows)
        if watched.name == TRAIN and watched.rows.labels.queries is None:
            shown = spread(derive(self.seed, Purpose.SCORING), SCORED_TRAINING_ROWS, len(shown))
        rows = watched.rows.take(shown)
        X, y = rows.as_given()
        scorer = check_scoring(self.estimator, self.estimator.scoring)
        arguments = self.estimator._scorer_arguments(rows.labels)
        growing = self._make_growing(watched, X, shown)
        return lambda: float(scorer(growing, X, y, **arguments))

    def _make_growing(self, watched: WatchedSet, known_X: Any, shown: Array) -> Any:
        """Return the estimator as it stands, which already knows the scores of some rows."""

        class Growing(type(self.estimator)):  # type: ignore[misc]
            model_ = property(lambda _: watched.model())

            def _predict(self, X: Any, offset: Any, n_iter: int | None, is_raw: bool) -> Array:
                if X is known_X and offset is None and n_iter is None:
                    scores = watched.scored.scores.read()[:, shown]
                    return (RAW if is_raw else watched.start.link).apply(scores)
                return super()._predict(X, offset, n_iter, is_raw)

        growing: Any = Growing(**self.estimator.get_params(deep=False))
        vars(growing).update(vars(self.estimator))
        growing._keep(Fitted(watched.start, Report(self.seed, {}, {}, True, [])))
        return growing
