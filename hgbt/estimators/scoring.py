"""How a fit scores rows while the model grows, and which rule stops it."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring

from hgbt.boosting.booster import Booster, Tracked
from hgbt.boosting.evidence import PairedTest, rests_on_few_rows
from hgbt.boosting.stopping import EarlyStopping, PairedStopping, ScorerStopping
from hgbt.estimators.validation import Part
from hgbt.model.forest import Forest
from hgbt.model.link import RAW
from hgbt.runtime.draws import Purpose, derive, spread
from hgbt.runtime.views import Array

SCORED_TRAINING_ROWS = 10_000
DOUBTED_REACH = 10.0  # rounds times the learning rate, for which a fit goes on without evidence

Scorer = Callable[[], float]


class Watched(NamedTuple):
    """The training or held-out rows of one booster."""

    booster: Booster
    part: Part
    tracked: Tracked


def start_stopping(
    model: Any,
    trained: Sequence[Watched],
    held_out: Sequence[Watched],
    start: Forest | None,
    patience: int,
    may_doubt: bool,
) -> EarlyStopping:
    """Keep a mean score for each kind of rows that is given, and stop by the last kind.

    With `may_doubt`, the fit goes on while the held-out rows cannot tell which round is best.
    """
    kinds = [sets for sets in (trained, held_out) if sets]
    watched = [each.tracked for each in kinds[-1]]
    tol = model.tol
    ceiling = fmean(-each.loss.floor(each.labels) for each in watched)
    earlier = _earlier_scores(model, len(kinds), start)
    if model.scoring != "loss":
        scorers = [_mean([_bind_scorer(model, each) for each in sets]) for sets in kinds]
        by_loss = EarlyStopping([_bind_loss(kinds[-1])], [[]], patience, tol, ceiling)
        return ScorerStopping(
            scorers, earlier, patience, tol, 0.0, by_loss=by_loss, is_held_out=bool(held_out)
        )
    arguments = list(map(_bind_loss, kinds)), earlier, patience, tol, ceiling
    if held_out and may_doubt and rests_on_few_rows(watched):
        max_rounds = math.ceil(DOUBTED_REACH / model.learning_rate)
        return PairedStopping(*arguments, test=PairedTest(watched), max_rounds=max_rounds)
    return EarlyStopping(*arguments)


def _earlier_scores(model: Any, n_series: int, start: Forest | None) -> list[list[float]]:
    if start is not None:
        series = [model.train_score_, model.validation_score_][:n_series]
        if all(len(scores) >= start.n_rounds for scores in series):
            return [scores[: start.n_rounds].tolist() for scores in series]
    return [[] for _ in range(n_series)]


def _mean(scorers: list[Scorer]) -> Scorer:
    return scorers[0] if len(scorers) == 1 else lambda: fmean([scorer() for scorer in scorers])


def _bind_loss(sets: Sequence[Watched]) -> Scorer:
    mean_loss = _mean([each.tracked.bind_mean_loss() for each in sets])
    return lambda: -mean_loss()


def _bind_scorer(model: Any, watched: Watched) -> Scorer:
    """Return a function that gives the user's score, for many training rows on a sample."""
    booster, part, tracked = watched
    shown = np.arange(part.labels.n_rows)
    if tracked is booster.train and part.labels.queries is None:
        shown = spread(derive(model._seed, Purpose.SCORING), SCORED_TRAINING_ROWS, len(shown))
    part = part.take(shown)
    X, y = part.as_given()
    scorer = check_scoring(model, model.scoring)
    arguments = model._scorer_arguments(part.labels)
    stand_in = _stand_in(model, booster, X, lambda: tracked.scores[:, shown])
    return lambda: float(scorer(stand_in, X, y, **arguments))


def _stand_in(model: Any, booster: Booster, known_X: Any, known_scores: Callable[[], Array]) -> Any:
    """Return the estimator as it stands, which already knows the scores of some rows."""

    class Growing(type(model)):  # type: ignore[misc]
        _forest = property(lambda self: booster.forest())

        def __sklearn_is_fitted__(self) -> bool:
            return True

        def _predict(self, X: Any, offset: Any, n_iter: int | None, is_raw: bool) -> Array:
            if X is known_X and offset is None and n_iter is None:
                return (RAW if is_raw else self._link).apply(known_scores())
            return super()._predict(X, offset, n_iter, is_raw)

    growing = object.__new__(Growing)
    growing.__dict__.update(vars(model))
    return growing
