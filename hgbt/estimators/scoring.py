"""The user's `scoring` as a metric. A scorer wants an estimator, so it is shown a growing one."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from hgbt.jit.views import Array
from hgbt.model.link import RAW
from hgbt.model.model import LOSS, TRAIN, Fitted, Model, Report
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
        growing = copy.copy(self.estimator)
        growing._keep(Fitted(watched.start, Report(self.seed, {}, {}, True, [])))
        growing._known = watched, X, shown
        growing.__class__ = type(type(growing).__name__, (Growing, type(growing)), {})
        return lambda: float(scorer(growing, X, y, **arguments))


class Growing:
    """Makes an estimator stand for the model as it grows, and know the scores of some rows."""

    _known: tuple[WatchedSet, Any, Array]  # the set, some of its rows as X, and their numbers

    @property
    def _fitted_model(self) -> Model:
        return self._known[0].model()

    def _predict(self, X: Any, offset: Any, n_iter: int | None, is_raw: bool) -> Array:
        watched, known_X, shown = self._known
        if X is known_X and offset is None and n_iter is None:
            link = RAW if is_raw else watched.start.link
            return link.apply(watched.scored.scores.read()[:, shown])
        return super()._predict(X, offset, n_iter, is_raw)  # type: ignore[misc]
