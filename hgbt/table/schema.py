"""What a model knows of the user's columns, and how it turns them into a table of numbers."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.table import text
from hgbt.table.columns import (
    NUMBER_TYPES,
    Column,
    Kind,
    describe_zone,
    is_missing,
    is_null,
    kind_of,
    to_level,
)
from hgbt.table.levels import UNKNOWN, Levels
from hgbt.table.sources import Source, SparseSource, naming
from hgbt.table.table import Table

MAX_LEVELS = 2**24  # float32 holds every code
KEPT_UNUSED_LEVELS = 255  # the most that a model lists of a column that it never splits on
WARNED_ROWS = 50  # from which it is no accident if most levels are new

Warn = Callable[[str], None]
Cells = Array | list  # a few rows, as the user's own values


@dataclass(frozen=True, eq=False)
class Schema:
    n_columns: int
    names: list[str] | None  # if all are strings
    levels: dict[int, Levels]  # of each categorical
    times: dict[int, Kind]  # the columns of times and of durations
    ignored: tuple[int, ...]  # columns that are no features
    parsed: tuple[int, ...] = ()  # the columns of numbers or times that training had as text
    printed_names: list[str | int] | None = None  # of a frame whose names are not all strings
    zones: dict[int, str] = field(default_factory=dict)  # the kind that each column of times had
    # These are the habits of the libraries that models are imported from.
    missing_range: tuple[float, ...] = ()  # the least and the greatest number that means "missing"
    absent_is_missing: bool = False  # whether an entry that a sparse matrix lacks does
    has_underscored_names: bool = False  # whether a "_" in `names` may have been a space

    @property
    def is_categorical(self) -> Array:
        return np.isin(np.arange(self.n_columns), list(self.levels))

    @property
    def unordered_columns(self) -> list[int]:
        """Those that are split into sets of levels, and not at a threshold."""
        return sorted(index for index, levels in self.levels.items() if not levels.is_ordered)

    def name_of(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def __reduce__(self) -> tuple:
        return Schema, tuple(getattr(self, each.name) for each in fields(self))

    def forget_unused(self, used: Collection[int]) -> Schema:
        """Drop the long lists of levels of the columns that no split reads."""
        forgotten = {
            index: replace(levels, values=[])
            for index, levels in self.levels.items()
            if index not in used and len(levels) > KEPT_UNUSED_LEVELS
        }
        return replace(self, levels=self.levels | forgotten) if forgotten else self

    def encode(
        self,
        source: Source,
        opened: Mapping[int, Column] = {},
        warn: Warn = warnings.warn,
        expects_new: Collection[int] = (),
    ) -> Table:
        """Turn levels into their codes, text into numbers, and times into seconds.

        `opened` has the columns that have been read from `source` already. In those of
        `expects_new`, new levels are no cause for a warning.
        """
        table = source.numeric_table()
        if self.absent_is_missing and isinstance(source, SparseSource):
            table = table.with_absent_missing()
            codes = table.to_numpy(np.array(list(self.levels)), lone_team())
            opened = dict(zip(self.levels, map(Column.of_array, codes), strict=True))
        numbers = {index: np.broadcast_to(np.nan, source.n_rows) for index in self.ignored}
        coded = {}
        for index in sorted({*self.levels, *self.times, *source.irregular}):
            if index in numbers:
                continue

            def warn_of(problem: str, index: int = index) -> None:
                warn(f"{source.describe(index)} {problem}.")

            with naming(source, index):
                column = opened[index] if index in opened else source.column(index)
                if index in self.levels:
                    levels = self.levels[index]
                    coded[index] = to_codes(column, levels, warn_of, index in expects_new)
                else:
                    numbers[index] = self._to_numbers(index, column, source, warn_of)
        if self.missing_range:
            table, numbers = table.with_columns(numbers), {}
            table = table.with_missing_between(*self.missing_range)
        return table.with_columns(numbers | coded)

    def encode_cells(self, source: Source) -> tuple[Array, Cells] | None:
        """Encode a few rows by a short cut through Python's values, and return those too.

        Give up where a value needs the checks of `encode`.
        """
        if self.times:
            return None
        are_numbers = not (self.levels or self.parsed)
        cells = source.cells(are_numbers)
        if self.absent_is_missing and isinstance(source, SparseSource):
            is_stored = np.zeros(source.data.shape, bool)
            is_stored[source.data.tocoo(copy=False).coords] = True
            cells = np.where(is_stored, cells, np.nan)
        if isinstance(cells, np.ndarray):
            if cells.dtype.kind in "biuf" and are_numbers:
                return self._mark_missing(cells), cells
            if cells.dtype.kind in "cmM":  # times, which `tolist` may pass off as integers
                return None
            cells = cells.tolist()
        rows = [self._encode_row(row) for row in cells]
        return None if None in rows else (self._mark_missing(np.array(rows, np.float64)), cells)

    def _mark_missing(self, rows: Array) -> Array:
        if not self.missing_range:
            return rows
        (low, high), rows = self.missing_range, rows.astype(np.float64)
        is_marked = (low <= rows) & (rows <= high)
        is_marked[:, list(self.levels)] = False  # these are codes by now
        return np.where(is_marked, np.nan, rows)

    def _encode_row(self, row: Sequence) -> list | None:
        encoded = list(row)
        for index in self.ignored:
            encoded[index] = None
        for index, levels in self.levels.items():
            encoded[index] = code_of(row[index], levels)
        for index in self.parsed:
            if type(row[index]) is str and (number := text.parse(row[index], "number")) is not None:
                encoded[index] = number
        if not NUMBER_TYPES.issuperset(map(type, encoded)):
            for index, value in enumerate(encoded):
                if type(value) not in NUMBER_TYPES:
                    if not is_null(value):
                        return None
                    encoded[index] = None
        return encoded

    def _to_numbers(self, index: int, column: Column, source: Source, warn: Warn) -> Array:
        wanted, found = self.times.get(index, "number"), column.kind
        if found == "level":
            assert column.distinct is not None
            values = [value for value in column.distinct if not is_missing(value)]
            if any(kind_of(value) == "level" for value in values):
                return self._parse(index, column, source, warn)
            found = Column.of_objects(column.values, values).kind
        if found != wanted and not column.is_empty():
            raise ValueError(f"it held {wanted}s in training, and holds {found}s here")
        if found == "time" and index in self.zones:
            _compare_zones(self.zones[index], describe_zone(column.find_zone()), warn)
        return np.full(source.n_rows, np.nan) if found == "level" else column.to_numbers()

    def _parse(self, index: int, column: Column, source: Source, warn: Warn) -> Array:
        """Read a column with text in it as the numbers or times of training."""
        wanted = self.times.get(index, "number")
        positions, given = column.to_levels()
        numbers, strays = text.parse_all(given, wanted), []
        if None in numbers:
            is_used = np.bincount(positions + np.intp(1), minlength=len(given) + 1)[1:].tolist()
            rows = zip(given, numbers, is_used, strict=True)
            strays = [each for each, number, used in rows if used and number is None and each]
        if index in self.parsed:
            if strays:
                warn(
                    f"is read as {text.NAMES[wanted]}, so {min(strays)!r} and any other text in it "
                    "count as missing. Correct such values, or list the column in "
                    "categorical_features if it holds codes"
                )
        elif strays and wanted != "number":
            raise ValueError(f"it held {wanted}s in training, and holds text here: {strays[0]!r}")
        elif strays:
            advice = "If these are categories, list the column in categorical_features"
            if not source.infers_categories:
                advice += ", or pass a frame, as a Pipeline does after set_output"
            raise ValueError(f"it is not a categorical feature, but holds {strays[0]!r}. {advice}")
        else:
            refuse_mixture(given)
        return np.array([*numbers, None], np.float64)[positions]


def to_codes(
    column: Column, levels: Levels, warn: Warn | None = None, expects_new: bool = False
) -> Array:
    """Return each row's code, as float32. With `warn`, also check that the values make sense.

    `expects_new` says that the column's statistics have taught the trees of new levels.
    """
    positions, given = column.to_levels()
    found = levels.find_codes([*given, None], warn)
    codes = np.array(found, np.float32)
    if UNKNOWN in found:
        is_unknown = codes == UNKNOWN
        if warn and levels.values:
            if not (codes >= 0).any() and not column.is_empty():
                _refuse_other_kind(given, levels)
            if not (levels.has_other or expects_new) and len(positions) >= WARNED_ROWS:
                _warn_if_mostly_new(is_unknown[positions], positions, given, warn)
        codes[is_unknown] = levels.unlisted_code
    return codes.take(positions)


def _compare_zones(then: str, now: str, warn: Warn) -> None:
    if {then, now} == {"naive", "local"}:
        had, has = ("no", "one") if then == "naive" else ("a", "none")
        warn(
            f"had {had} time zone in training, and has {has} here. Times without one count as "
            "UTC, so hours may be shifted. Give the column as it was in training"
        )


def _refuse_other_kind(given: list, levels: Levels) -> None:
    are_text = {isinstance(level, str) for level in given if level is not None}
    if are_text.isdisjoint(levels.are_text) and any(map(_is_word, [*given, *levels.values])):
        then, now = ("numbers", "strings") if True in are_text else ("strings", "numbers")
        raise ValueError(f"its categories were {then} in training, and are {now} here")


def _warn_if_mostly_new(is_new: Array, positions: Array, given: list, warn: Warn) -> None:
    """Training saw no rare level in such a column, and so could not learn what a new one does."""
    if 2 * np.count_nonzero(is_new) > len(is_new):
        warn(
            f"has levels that training did not, such as {given[positions[is_new.argmax()]]!r}, in "
            "most rows, and they count as missing. If its levels are always new, drop the column, "
            "or pass it to fit as groups, with validation_fraction=GroupKFold()"
        )


def _is_word(level: Any) -> bool:
    return isinstance(level, str) and isinstance(text.standard_spelling(level), str)


def code_of(value: Any, levels: Levels) -> Any:
    """Return a value's code or, if `to_codes` must judge it, something that is no number."""
    if not (type(value) is str or type(value) in NUMBER_TYPES or is_null(value)):
        return ...
    level = to_level(value)
    if (code := levels.codes.get(level)) is not None:
        return code
    assert level is not None
    is_doubtful = levels.lookalikes(level) or levels.are_text == {not isinstance(level, str)}
    return ... if is_doubtful else levels.unlisted_code


def refuse_mixture(levels: Collection) -> None:
    words = [level for level in levels if isinstance(level, str)]
    if words and any(not isinstance(level, str | None) for level in levels):
        example = next((word for word in words if text.parse(word, "number") is None), words[0])
        raise ValueError(
            f"it mixes numbers with strings such as {example!r}. Convert it to one or the other, "
            "or list it in categorical_features"
        )
