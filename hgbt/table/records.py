"""Reads dicts, as JSON gives them: one row, a list of rows, or a dict of columns."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from difflib import get_close_matches
from itertools import chain
from math import nan
from operator import itemgetter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_series

from hgbt.jit.views import Array
from hgbt.table.columns import EPOCH, NUMBER_TYPES, Column, is_missing

UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
SHOWN_KEYS = 10

Values = list | Array  # of one column


class Records:
    """The values under some names, in a list of dicts. Other keys are not read."""

    def __init__(self, records: Sequence[dict], names: list, optional: Collection[int]) -> None:
        self.n_rows, self._width = len(records), len(names)
        if optional:
            blanks = dict.fromkeys(names[index] for index in optional)
            records = [blanks | record for record in records]
        self._cells: list = []  # row after row
        add = self._cells.extend if len(names) > 1 else self._cells.append
        try:
            for row in map(itemgetter(*names), records):
                add(row)
        except KeyError:
            number = len(self._cells) // len(names)
            place = f"Row {number} of X" if len(records) > 1 else "X"
            raise ValueError(_describe_absent(place, records[number], names)) from None

    def column(self, index: int) -> Values:
        return self._cells[index :: self._width]

    def rows(self) -> list:
        cells, width = self._cells, self._width
        return [cells[start : start + width] for start in range(0, len(cells), width)]


class Columns:
    """The same, in a dict of columns."""

    def __init__(self, columns: dict, names: list, optional: Collection[int]) -> None:
        needed = [name for index, name in enumerate(names) if index not in optional]
        if not columns.keys() >= set(needed):
            raise ValueError(_describe_absent("X", columns, needed))
        found = {name: _as_values(name, columns[name]) for name in names if name in columns}
        first = next(iter(found))
        self.n_rows = len(found[first])
        for name, values in found.items():
            if len(values) != self.n_rows:
                raise ValueError(
                    f"X's columns differ in length: {first!r} has {self.n_rows} values, and "
                    f"{name!r} has {len(values)}."
                )
        self._columns = [found[name] if name in found else [None] * self.n_rows for name in names]

    def column(self, index: int) -> Values:
        return self._columns[index]

    def rows(self) -> list:
        return list(zip(*self._columns, strict=True))


def read_dicts(X: Any, names: list, optional: Collection[int] = ()) -> Records | Columns:
    """`optional` has the positions of the names that may be absent."""
    records = _as_dicts(X)
    if not isinstance(X, (list, tuple)):
        first = records[0].get(next(filter(X.__contains__, names), None))
        if hasattr(first, "__len__") and not isinstance(first, (str, bytes)):
            return Columns(records[0], names, optional)
    return Records(records, names, optional)


def list_keys(X: Any) -> list:
    """Return every key that any row has, so that a misspelt one is missed in the others."""
    return list(dict.fromkeys(chain.from_iterable(_as_dicts(X))))


def are_numbers(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "biuf"
    return NUMBER_TYPES.issuperset(map(type, values))


def as_array(values: Values, dtype: type) -> Array:
    """Unlike `np.array`, this leaves a list among the values as it is."""
    return values if isinstance(values, np.ndarray) else np.fromiter(values, dtype, len(values))


def read_times(values: list) -> Column:
    """Read ISO 8601 strings and datetimes with their zone, which is compared with training's."""
    with suppress(TypeError, ValueError):  # anything else is for the schema to judge
        parse = datetime.fromisoformat
        times = [(parse(each) if each else None) if type(each) is str else each for each in values]
        zones = (time.tzinfo for time in times if isinstance(time, datetime))
        seconds = np.fromiter(map(_to_seconds, times), np.float64, len(times))
        return Column("time", seconds, zone=next(filter(None, zones), None))
    return Column.of_array(as_array(values, object))


def _to_seconds(time: Any) -> float:
    if type(time) is not datetime:
        if is_missing(time):
            return nan
        if not isinstance(time, datetime):
            raise TypeError
    # pandas' own subtraction, of its subclass, takes several times as long.
    return datetime.__sub__(time, UTC_EPOCH if time.tzinfo else EPOCH).total_seconds()


def _as_dicts(X: Any) -> Sequence[dict]:
    """Return plain dicts: a defaultdict would make up a value for a key that it lacks."""
    if type(X) is dict:
        return [X]
    records = X if isinstance(X, list | tuple) else [X]
    if {dict}.issuperset(map(type, records)):
        return records
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"X is a list of dicts, but row {number} is a {type(record).__name__}.")
    return list(map(dict, records))


def _as_values(name: Any, column: Any) -> Values:
    if isinstance(column, list) or (type(column) is np.ndarray and column.ndim == 1):
        return column
    if isinstance(column, tuple | range):
        return list(column)
    if is_into_series(column):
        return nw.from_native(column, series_only=True).to_list()
    raise TypeError(
        "A dict must hold one value under each name, or else a list, a flat array or a series "
        f"under each. X has a {type(column).__name__} under {name!r}."
    )


def _describe_absent(place: str, record: dict, names: list) -> str:
    absent = [name for name in names if name not in record]
    listed = ", ".join(map(repr, absent[:SHOWN_KEYS])) + ", ..." * (len(absent) > SHOWN_KEYS)
    others = {str(key).casefold(): key for key in record.keys() - set(names)}
    for name in absent[:SHOWN_KEYS]:
        if alike := get_close_matches(str(name).casefold(), others, 1):
            return f"{place} lacks {listed}. Is its key {others[alike[0]]!r} meant for {name!r}?"
    return f"{place} lacks {listed}. Give every column, with None for a missing value."
