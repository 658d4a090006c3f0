"""The columns that trees split on: the user's own, and then those that are derived from them."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.stored import Stored
from hgbt.table.columns import Column
from hgbt.table.levels import Levels
from hgbt.table.schema import Cells, Schema, Warn, code_of, to_codes
from hgbt.table.sources import Source, naming
from hgbt.table.table import Table


class Inputs:
    """The user's columns, as derived features read them."""

    def __init__(self, source: Source, table: Table, opened: Mapping[int, Column]) -> None:
        self._source, self._table, self._opened = source, table, opened

    def numbers(self, column: int) -> Array:
        """Return a column as the trees see it."""
        return self._table.to_numpy(np.array([column]), lone_team())[0]

    def codes(self, column: int, levels: Levels) -> Array:
        """Return a column's codes among any list of levels."""
        with naming(self._source, column):
            return to_codes(self._column(column), levels)

    def values(self, column: int) -> tuple[Array, list]:
        """Return a column's distinct values, and each row's place among them or -1."""
        with naming(self._source, column):
            return self._column(column).to_levels()

    def _column(self, column: int) -> Column:
        return self._opened.get(column) or self._source.column(column)


class FewInputs(Inputs):
    """For a few rows, whose values are at hand in Python."""

    def __init__(self, source: Source, numbers: Array, cells: Cells) -> None:
        self._source, self._opened, self._numbers, self._cells = source, {}, numbers, cells

    def numbers(self, column: int) -> Array:
        return self._numbers[:, column].astype(np.float64)

    def codes(self, column: int, levels: Levels) -> Array:
        codes = [code_of(row[column], levels) for row in self._cells]
        return super().codes(column, levels) if ... in codes else np.array(codes, np.float64)


class DerivedColumn(NamedTuple):
    name: str  # what it measures, such as "mean"
    origins: tuple[int, ...]  # the user's columns that it is made from
    between: tuple[str, ...] = ()  # if it reads as a formula: the text around their names


class Derived(ABC):
    """One kind of derived feature, with what it has learned. `state.KINDS` lists the kinds."""

    kind: ClassVar[str]  # its name in a stored model
    knows_targets: ClassVar[bool] = True  # whether it was learned from them
    is_traceable: ClassVar[bool] = True  # whether `transform` keeps to what `export.tracing` knows

    @property
    @abstractmethod
    def columns(self) -> list[DerivedColumn]: ...

    @abstractmethod
    def transform(self, inputs: Inputs) -> list[Array]:
        """Return the values of its `columns`."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return its state, as plain values and arrays."""

    @classmethod
    @abstractmethod
    def rebuild(cls, stored: Stored, schema: Schema) -> Self:
        """Undo `describe`, and `require` all that `transform` takes for granted."""

    @property
    def coded_columns(self) -> Mapping[int, Levels]:
        """The levels by which it reads columns. With "other", it prepares trees for new ones."""
        return {}


@dataclass(frozen=True, eq=False)
class Features:
    schema: Schema
    derived: tuple[Derived, ...] = ()

    @cached_property
    def derived_columns(self) -> list[DerivedColumn]:
        return [column for each in self.derived for column in each.columns]

    @property
    def n_columns(self) -> int:
        return self.schema.n_columns + len(self.derived_columns)

    def origins_of(self, column: int) -> tuple[int, ...]:
        place = column - self.schema.n_columns
        return (column,) if place < 0 else self.derived_columns[place].origins

    def name_of(self, column: int) -> str:
        """Name a column of the user's, or a derived one, as in "mean(city, shop)"."""
        if (place := column - self.schema.n_columns) < 0:
            return self.schema.name_of(column)
        name, origins, between = own = self.derived_columns[place]
        if between:
            names = [*map(self.schema.name_of, origins), ""]
            return "".join(text + name for text, name in zip(between, names, strict=True))
        if self.derived_columns.count(own) > 1:  # as several outputs have several means
            name += f"[{self.derived_columns[:place].count(own)}]"
        return f"{name}({', '.join(map(self.schema.name_of, origins))})"

    def plus(self, *derived: Derived) -> Features:
        return Features(self.schema, (*self.derived, *(each for each in derived if each.columns)))

    def encode(
        self, source: Source, opened: Mapping[int, Column] = {}, warn: Warn = warnings.warn
    ) -> Table:
        """`opened` has the columns that have been read from `source` already."""
        if not self.derived:
            return self.schema.encode(source, opened, warn)
        coded = [item for each in self.derived for item in each.coded_columns.items()]
        opened = {**opened, **_open(source, {column for column, _ in coded} - opened.keys())}
        expects_new = {column for column, levels in coded if levels.has_other}
        table = self.schema.encode(source, opened, warn, expects_new)
        return table.with_more(derive(self.derived, Inputs(source, table, opened)))

    def encode_rows(self, source: Source) -> Array:
        """Encode a few rows as an array of numbers, with as little set-up as can be."""
        if (found := self.schema.encode_cells(source)) is None:
            return self.encode(source).to_numpy(np.arange(self.n_columns), lone_team()).T
        if not self.derived:
            return found[0]
        return np.column_stack([found[0], *derive(self.derived, FewInputs(source, *found))])


def gather(values: Any, places: Array) -> Array:
    """Return `values[places]`, in a way that can be traced."""
    return np.take_along_axis(np.asarray(values), places, 0)


def derive(kinds: Iterable[Derived], inputs: Inputs) -> list[Array]:
    with np.errstate(all="ignore"):  # a zero divisor, or an infinite time, makes a missing value
        return [values for each in kinds for values in each.transform(inputs)]


def _open(source: Source, columns: Collection[int]) -> dict[int, Column]:
    opened = {}
    for column in sorted(columns):
        with naming(source, column):
            opened[column] = source.column(column)
    return opened
