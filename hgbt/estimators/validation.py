"""Which rows a fit holds out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from hgbt.estimators.inputs import check_length
from hgbt.jit.views import Array
from hgbt.table.columns import factorize
from hgbt.table.labels import Labels
from hgbt.table.queries import Queries
from hgbt.table.sources import Source

Split = tuple[Array, Array]  # the rows that are kept, and those that are held out


@dataclass(frozen=True)
class Part:
    """Checked rows of a source; `rows` is None for all of them."""

    source: Source
    y: Array  # as the user gave it, for all of the source's rows
    labels: Labels
    groups: Array | None = None  # likewise
    rows: Array | None = None

    def take(self, rows: Array) -> "Part":
        chosen = rows if self.rows is None else self.rows[rows]
        return replace(self, labels=self.labels.take(rows), rows=chosen)

    def select(self, values: Array) -> Array:
        """Given a value for each of the source's rows, return those of this part."""
        return values if self.rows is None else values[self.rows]

    def as_given(self) -> tuple[Any, Array]:
        return self.source.take(self.select(np.arange(self.source.n_rows))), self.select(self.y)

    @property
    def units(self) -> Array | None:
        """Ids of the rows that belong together: the user's groups, or else the queries."""
        return self.labels.queries if self.groups is None else self.select(self.groups)

    def number_units(self) -> Array | None:
        return None if self.units is None else Queries(factorize(self.units.ravel())[0]).of_row


def are_in_time_order(splits: list[Split]) -> bool:
    """Tell whether each split holds out only rows that come after those it keeps."""
    return all(kept[-1] < held[0] for kept, held in splits)


def ask_splitter(model: Any, whole: Part) -> list[Split]:
    splitter = model.validation_fraction
    if isinstance(splitter, PredefinedSplit):  # it speaks of all rows, also those of weight zero
        check_length(
            splitter.test_fold, whole.source.n_rows, "the test_fold of validation_fraction"
        )
        splitter = PredefinedSplit(whole.select(splitter.test_fold))
    splits = list(splitter.split(*whole.as_given(), whole.units))
    if not splits or not all(len(kept) and len(held) for kept, held in splits):
        raise ValueError("A split of validation_fraction has an empty side.")
    return [(np.unique(kept), np.unique(held)) for kept, held in splits]


def draw_split(model: Any, whole: Part, size: float, seed: int) -> Split:
    if whole.groups is not None:
        raise ValueError(
            "groups needs a splitter as validation_fraction, such as GroupShuffleSplit()."
        )
    is_held = model._hold_out(whole.labels, size, seed)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)
