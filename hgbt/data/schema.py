"""What a model knows of the user's columns, and how it turns them into a table of numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from hgbt.data.columns import Column, Kind, Level, is_missing, kind_of, number_levels
from hgbt.data.sources import Source
from hgbt.data.statistics import Statistic, look_up
from hgbt.data.table import Table
from hgbt.runtime.cluster import ALONE, Cluster
from hgbt.runtime.team import lone_team
from hgbt.runtime.views import Array

MAX_LEVELS = 2**24  # float32 holds every code


@dataclass(frozen=True, eq=False)
class Schema:
    n_columns: int
    names: list[str] | None  # if all are strings
    levels: dict[int, list[Level]]  # per categorical, most frequent first; a code is a place
    times: dict[int, Kind]  # the columns of times and of durations
    ignored: tuple[int, ...]  # columns that are no features
    statistics: tuple[Statistic, ...] = ()  # statistic i is the table's column n_columns + i

    @property
    def origins(self) -> list[tuple[int, ...]]:
        """For each column of the table, the user's columns that it is made from."""
        return [(index,) for index in range(self.n_columns)] + [
            each.columns for each in self.statistics
        ]

    @cached_property
    def is_categorical(self) -> Array:
        return np.isin(np.arange(self.n_columns), list(self.levels))

    @cached_property
    def codes(self) -> dict[int, dict[Level | None, int]]:
        return {index: number_levels(levels) for index, levels in self.levels.items()}

    def __reduce__(self) -> tuple:
        return Schema, (
            self.n_columns,
            self.names,
            self.levels,
            self.times,
            self.ignored,
            self.statistics,
        )

    def encode(self, source: Source, opened: dict[int, Column] | None = None) -> Table:
        """Turn levels into their codes and times into seconds. Unseen levels become missing."""
        columns = {index: np.broadcast_to(np.nan, source.n_rows) for index in self.ignored}
        for index in sorted({*self.levels, *self.times, *source.irregular}):
            if index not in columns:
                with naming(source, index):
                    column = (
                        opened.pop(index) if opened and index in opened else source.column(index)
                    )
                    encode = self._to_codes if index in self.levels else self._to_numbers
                    columns[index] = encode(index, column, source)
        found = look_up(self.statistics, columns, self.levels)
        columns |= dict(enumerate(found, self.n_columns))
        return source.numeric_table().with_columns(columns)

    def encode_rows(self, source: Source) -> Array:
        """Encode a few rows as an array of numbers, with as little set-up as can be."""
        if not self.times and (numbers := source.numbers(self.codes, self.ignored)) is not None:
            if self.statistics:
                codes = {index: numbers[:, index] for index in self.levels}
                numbers = np.column_stack([numbers, *look_up(self.statistics, codes, self.levels)])
            return numbers
        table = self.encode(source)
        return table.to_numpy(np.arange(table.n_columns), lone_team()).T

    def _to_codes(self, index: int, column: Column, source: Source) -> Array:
        positions, given = column.to_levels()
        known = self.codes[index]
        codes = np.fromiter(map(known.get, [*given, None], repeat(np.nan)), np.float32)
        if known and np.isnan(codes).all() and not column.is_empty():
            was_text = {isinstance(level, str) for level in known}
            if was_text.isdisjoint(isinstance(level, str) for level in given if level is not None):
                then, now = ("strings", "numbers") if True in was_text else ("numbers", "strings")
                raise ValueError(f"its categories were {then} in training, and are {now} here")
        return codes.take(positions)

    def _to_numbers(self, index: int, column: Column, source: Source) -> Array:
        wanted = self.times.get(index, "number")
        found = column.kind
        if found == "level" and not column.is_empty():
            assert column.distinct is not None
            values = [value for value in column.distinct if not is_missing(value)]
            text = next((value for value in values if kind_of(value) == "level"), None)
            if text is not None and wanted != "number":
                raise ValueError(f"it held {wanted}s in training, and holds text here: {text!r}")
            if text is not None:
                advice = "If these are categories, list the column in categorical_features"
                if not source.infers_categories:
                    advice += ", or pass a frame, as a Pipeline does after set_output"
                raise ValueError(f"it is not a categorical feature, but holds {text!r}. {advice}")
            found = Column.of_objects(column.values, values).kind
        if found != wanted and not column.is_empty():
            raise ValueError(f"it held {wanted}s in training, and holds {found}s here")
        return np.full(source.n_rows, np.nan) if found == "level" else column.to_numbers()


@contextmanager
def naming(source: Source, index: int) -> Iterator[None]:
    """Say which column an error is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{source.describe(index)} cannot be used: {error}.") from None


def string_names(source: Source) -> list[str] | None:
    names = source.names
    return names if names is not None and all(isinstance(name, str) for name in names) else None


def find_column(source: Source, key: Any, parameter: str) -> int:
    """Return the position of a column that a parameter gives by position or by name."""
    if isinstance(key, str):
        if source.names is None:
            raise ValueError(f"{parameter} names the column {key!r}, but X has no column names.")
        if key not in source.names:
            raise ValueError(f"{parameter} names the column {key!r}, which X does not have.")
        return source.names.index(key)
    if (
        isinstance(key, bool)
        or not isinstance(key, int | np.integer)
        or not 0 <= key < source.n_columns
    ):
        raise ValueError(
            f"{parameter} must give columns by name or by a position from 0 to "
            f"{source.n_columns - 1}; got {key!r}."
        )
    return int(key)


def learn_schema(
    source: Source,
    categorical_features: Any,
    ignored: Sequence[int] = (),
    rows: Array | None = None,
    cluster: Cluster = ALONE,
) -> tuple[Schema, Table]:
    """Learn from the training `rows` (by default, all), and encode every row."""
    infers = isinstance(categorical_features, str) and source.infers_categories
    declared = _declared(source, categorical_features)
    opened, kinds, counts = {}, {}, {}
    for index in sorted(declared.union(source.irregular)):
        if index not in ignored:
            with naming(source, index):
                opened[index] = column = source.column(index)
                kinds[index] = column.kind
                if index in declared or (infers and column.kind == "level"):
                    opened[index] = column = Column(column.kind, *column.to_levels())
                    counts[index] = _count_levels(column, rows, index in declared)
    levels: dict[int, list[Level]] = {}
    times: dict[int, Kind] = {}
    merged: dict[int, Counter] = {}
    for their_kinds, their_counts in cluster.gather((kinds, counts)):
        times |= {
            index: kind for index, kind in their_kinds.items() if kind in ("time", "duration")
        }
        for index, found in their_counts.items():
            merged.setdefault(index, Counter()).update(found)
    for index, found in sorted(merged.items()):
        if len(found) > MAX_LEVELS:
            raise ValueError(f"{source.describe(index)} has more than {MAX_LEVELS:,} levels.")
        texts = sorted(level for level in found if isinstance(level, str))
        by_value = sorted(level for level in found if not isinstance(level, str)) + texts
        levels[index] = sorted(by_value, key=found.__getitem__, reverse=True)
        times.pop(index, None)
    schema = Schema(source.n_columns, string_names(source), levels, times, tuple(ignored))
    return schema, schema.encode(source, opened)


def _count_levels(column: Column, rows: Array | None, is_declared: bool) -> dict[Level, int]:
    positions, given = column.to_levels()
    if (
        not is_declared
        and len({isinstance(level, str) for level in given if level is not None}) > 1
    ):
        text = next(level for level in given if isinstance(level, str))
        raise ValueError(
            f"it mixes numbers with strings such as {text!r}. Convert it to one or the other, "
            "or list it in categorical_features"
        )
    chosen = positions if rows is None else positions[rows]
    found: dict[Level, int] = {}
    for level, count in zip(given, np.bincount(chosen + np.intp(1))[1:].tolist(), strict=False):
        if count and level is not None:
            found[level] = found.get(level, 0) + count
    return found


def _declared(source: Source, categorical_features: Any) -> set[int]:
    if categorical_features is None or isinstance(categorical_features, str):
        return set()
    keys = list(categorical_features)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != source.n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(keys)} items, but X has "
                f"{source.n_columns} columns."
            )
        return set(np.flatnonzero(keys).tolist())
    return {find_column(source, key, "categorical_features") for key in keys}
