"""A set of rows: as the caller gives it, and once it is checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.table.columns import factorize
from hgbt.table.labels import Labels
from hgbt.table.queries import Queries
from hgbt.table.sources import Source
from hgbt.table.table import Table


@dataclass(frozen=True)
class Dataset:
    """The arguments of an estimator's `fit`. In errors, `suffix` ends their names."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    qid: Any = None
    position: Any = None
    loss_data: Any = None
    suffix: str = ""


@dataclass(frozen=True)
class Rows:
    """Some rows of a source; `numbers` is None for all of them."""

    source: Source
    y: Array  # as the user gave it, for all of the source's rows
    labels: Labels
    groups: Array | None = None  # likewise
    numbers: Array | None = None
    copies: Array | None = None  # for each of these rows, a number that only its copies share

    def take(self, rows: Array) -> Rows:
        numbers = rows if self.numbers is None else self.numbers[rows]
        copies = None if self.copies is None else factorize(self.copies[rows])[0]
        return replace(self, labels=self.labels.take(rows), numbers=numbers, copies=copies)

    def find(self, numbers: Array) -> Array:
        """Return, in order, the places of those of the source's rows that are among these."""
        is_listed = np.zeros(self.source.n_rows, bool)
        is_listed[numbers] = True
        return np.flatnonzero(self.select(is_listed))

    def select(self, values: Array) -> Array:
        """Given a value for each of the source's rows, return those of these rows."""
        return values if self.numbers is None else values[self.numbers]

    def select_table(self, table: Table) -> Table:
        return table if self.numbers is None else table.take(self.numbers)

    def as_given(self) -> tuple[Any, Array]:
        return self.source.take(self.select(np.arange(self.source.n_rows))), self.select(self.y)

    @property
    def units(self) -> Array | None:
        """Ids of the rows that belong together: the user's groups, or else the queries."""
        return self.labels.queries if self.groups is None else self.select(self.groups)

    def number_units(self) -> Array | None:
        """Number the rows from 0, so that those which belong together, or are copies, are equal."""
        return (
            self.copies if self.units is None else Queries(factorize(self.units.ravel())[0]).of_row
        )
