"""Which rows a fit holds out, and how it scores them while the model grows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from hgbt.boosting.booster import Booster, Tracked
from hgbt.data.sources import Source
from hgbt.estimators.inputs import check_length
from hgbt.model.link import RAW
from hgbt.objectives.base import Labels
from hgbt.runtime.draws import Purpose, derive
from hgbt.runtime.views import Array

Split = tuple[Array, Array]  # the rows that are kept, and those that are held out


@dataclass(frozen=True)
class Part:
    """Checked rows of a source; `rows` is None for all of them."""

    source: Source
    y: Array  # as the user gave it, for all of the source's rows
    labels: Labels
    rows: Array | None = None

    def take(self, rows: Array) -> "Part":
        chosen = rows if self.rows is None else self.rows[rows]
        return Part(self.source, self.y, self.labels.take(rows), chosen)

    def as_given(self) -> tuple[Any, Array]:
        rows = np.arange(self.source.n_rows) if self.rows is None else self.rows
        return self.source.take(rows), self.y[rows]


def find_splits(model: Any, whole: Part, groups: Any, n_draws: int | None = None) -> list[Split]:
    """Split rows by `validation_fraction`: once or, given `n_draws`, into several folds.

    A splitter makes as many folds as it likes, and its last serves where one is wanted.
    """
    splitter = model.validation_fraction
    if not hasattr(splitter, "split"):
        if groups is not None:
            raise ValueError(
                "groups needs a splitter as validation_fraction, such as GroupShuffleSplit()."
            )
        if splitter is None:
            return []
        seed = derive(model._seed, Purpose.HOLDOUT)
        seeds = [seed] if n_draws is None else [derive(seed, -draw) for draw in range(n_draws)]
        marks = [model._hold_out(whole.labels, seed) for seed in seeds]
        return [(np.flatnonzero(~is_held), np.flatnonzero(is_held)) for is_held in marks]
    if groups is not None:
        check_length(groups := np.asarray(groups), whole.source.n_rows, "groups")
        groups = groups if whole.rows is None else groups[whole.rows]
    groups = whole.labels.queries if groups is None else groups
    splits = list(splitter.split(*whole.as_given(), groups))[-1 if n_draws is None else 0 :]
    if not splits or not all(len(kept) and len(held) for kept, held in splits):
        raise ValueError("A split of validation_fraction has an empty side.")
    return [(np.unique(kept), np.unique(held)) for kept, held in splits]


def bind_scorer(
    model: Any, booster: Booster, part: Part, tracked: Tracked, rows: Array | None = None
) -> Callable[[], float]:
    """Return a function that gives the current score. A scorer is shown only `rows`, if given."""
    if model.scoring == "loss":
        mean_loss = tracked.bind_mean_loss()
        return lambda: -mean_loss()
    shown = np.arange(part.labels.n_rows) if rows is None else rows
    part = part.take(shown)
    X, y = part.as_given()
    scorer = check_scoring(model, model.scoring)
    arguments = model._scorer_arguments(part.labels)
    stand_in = _stand_in(model, booster, X, lambda: tracked.scores[:, shown])
    return lambda: float(scorer(stand_in, X, y, **arguments))


def perfect_score(model: Any, tracked: Tracked) -> float:
    return -tracked.loss.floor(tracked.labels) if model.scoring == "loss" else 0.0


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
