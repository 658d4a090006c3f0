"""How a fit scores rows while the model grows, and which rule stops it."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring

from hgbt.boosting.booster import Booster, Tracked
from hgbt.boosting.stopping import BulkStopping, EarlyStopping, ScorerStopping
from hgbt.estimators.validation import Part
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.model.link import RAW
from hgbt.numeric.draws import Purpose, derive, spread

SCORED_TRAINING_ROWS = 10_000
LEAST_LOG_LOSS = 0.01  # that counts as left, or separable classes would gain for ever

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

    With `may_doubt`, the fit goes on where a few extreme rows hide what the others gain.
    """
    kinds = [sets for sets in (trained, held_out) if sets]
    watched = [each.tracked for each in kinds[-1]]
    tol, is_ranked = model.tol, watched[0].labels.queries is not None
    ceiling = fmean(-_floor(model, each) for each in kinds[-1])
    if model._link.name in ("logit", "softmax"):
        ceiling += LEAST_LOG_LOSS
    earlier = _earlier_scores(model, len(kinds), start)
    if model.scoring != "loss":
        scorers = [_mean([_bind_scorer(model, each) for each in sets]) for sets in kinds]
        by_loss = EarlyStopping([_bind_loss(model, kinds[-1])], [[]], patience, tol, ceiling)
        return ScorerStopping(
            scorers, earlier, patience, tol, 0.0, by_loss=by_loss, is_held_out=bool(held_out)
        )
    arguments = [_bind_loss(model, sets) for sets in kinds], earlier, patience, tol, ceiling
    # Without the rows of its rare events, a fit would only learn that they never happen.
    if held_out and may_doubt and not watched[0].loss.bounds_steps and not is_ranked:
        return BulkStopping(*arguments, held_out=watched)
    return EarlyStopping(*arguments)


def _earlier_scores(model: Any, n_series: int, start: Forest | None) -> list[list[float]]:
    if start is not None:
        series = [model.train_score_, model.validation_score_][:n_series]
        if all(len(scores) >= start.n_rounds for scores in series):
            return [scores[: start.n_rounds].tolist() for scores in series]
    return [[] for _ in range(n_series)]


def _mean(scorers: list[Scorer]) -> Scorer:
    return scorers[0] if len(scorers) == 1 else lambda: fmean([scorer() for scorer in scorers])


def _bind_loss(model: Any, sets: Sequence[Watched]) -> Scorer:
    terms = [
        (factor, one.bind_mean_loss()) for each in sets for factor, one in _targets(model, each)
    ]
    return lambda: -sum(factor * mean_loss() for factor, mean_loss in terms) / len(sets)


def _floor(model: Any, watched: Watched) -> float:
    return sum(factor * one.loss.floor(one.labels) for factor, one in _targets(model, watched))


def _targets(model: Any, watched: Watched) -> list[tuple[float, Tracked]]:
    """Weigh several targets so that each has the same loss at the baseline, whatever its unit."""
    tracked = watched.tracked
    n_targets = len(tracked.labels.y)
    if n_targets == 1 or callable(model.loss):
        return [(1.0, tracked)]
    first = list(map(tracked.at_start().of_target, range(n_targets)))
    losses = np.array([one.bind_mean_loss()() - one.loss.floor(one.labels) for one in first])
    factors = np.divide(losses.mean() / n_targets, losses, np.zeros(n_targets), where=losses > 0)
    return [(factor, tracked.of_target(target)) for target, factor in enumerate(factors.tolist())]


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
