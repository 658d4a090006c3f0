"""Values to try in one of the user's columns: the default ones, and any as the trees see them."""

import math
import re
import warnings
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.dates import DAY, HOUR, PERIODS
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.table.checks import is_list
from hgbt.table.columns import Column
from hgbt.table.schema import Schema, Warn
from hgbt.table.sources import Source
from hgbt.table.table import Table

DIGEST = re.compile(r"#[0-9a-f]{16}")
NEW_YEAR = 1_704_067_200  # 1 January 2024, a Monday in a leap year
TAIL = 0.01  # the share of a column's values beyond each end of a grid that is made from them


class Grid(NamedTuple):
    column: int
    values: Array  # the user's own
    opened: Column
    numbers: Array  # as the trees see them

    @staticmethod
    def of(schema: Schema, column: int, values: Any, warn: Warn = warnings.warn) -> Grid:
        """Read values as `predict` would in that column."""
        name = schema.name_of(column)
        if not is_list(values) or getattr(values, "ndim", 1) != 1 or not len(values):
            raise ValueError(f"The values of {name!r} must be a flat list of at least one.")
        if isinstance(values, np.ma.MaskedArray):
            values = values.tolist()  # with None for what is masked
        is_typed = hasattr(values, "dtype")  # NumPy would turn a list's NaN into the string "nan"
        array = np.array(values) if is_typed else np.fromiter(values, object)
        if array.dtype.kind in "iuf" and column not in schema.levels.keys() | schema.times.keys():
            return Grid(column, array, Column("number", array), array.astype(np.float64))
        source = Source(array[:, None])
        source.names, source.infers_categories = [name], True
        table = _alone(schema, column).encode(source, warn=warn, expects_new=[0])
        opened = source.column(0)
        array = opened.values if opened.distinct is None and not is_typed else array
        return Grid(column, array, opened, table.to_numpy(np.zeros(1), lone_team())[0])

    @staticmethod
    def trusted(schema: Schema, column: int, values: Array) -> Grid:
        """For values that come from the model, about which the user needs no warning."""
        return Grid.of(schema, column, values, lambda _: None)

    def take(self, places: Array) -> Grid:
        opened = replace(self.opened, values=self.opened.values[places])
        return Grid(self.column, self.values[places], opened, self.numbers[places])


def _alone(schema: Schema, column: int) -> Schema:
    def own(by_column: dict) -> dict:
        return {0: by_column[column]} if column in by_column else {}

    parsed = (0,) if column in schema.parsed else ()
    return Schema(
        1, None, own(schema.levels), own(schema.times), (), parsed, None, own(schema.zones)
    )


def values_from_trees(forest: Forest, features: Features, column: int, n_points: int) -> Array:
    """Return a categorical's levels, or else a round value between each two thresholds."""
    schema = features.schema
    if column in schema.levels:
        if not (levels := readable_levels(features, column)):
            raise ValueError(
                f"The model lists no values of {schema.name_of(column)!r}, so give a grid or X."
            )
        return np.array(levels, object)
    cuts, is_time = find_cuts(forest, column), column in schema.times
    if periods := _periods(forest, features, column):
        first = cuts[0] // DAY * DAY if len(cuts) else NEW_YEAR
        span = max(*periods, cuts[-1] - first if len(cuts) else 0)
        step = max(1, math.ceil(span / n_points / HOUR)) * HOUR
        return as_users(schema, column, np.arange(first, first + span, step))
    if column in forest.terms.column:
        cuts = np.union1d(cuts, np.linspace(cuts[0], cuts[-1], n_points))
    if not len(cuts):  # no value differs from any other
        return as_users(schema, column, np.array([NEW_YEAR * (schema.times.get(column) == "time")]))
    lone_gap = DAY if is_time else min(1, 2 * abs(cuts[0])) or 1
    gap = np.median(np.diff(cuts)) if len(cuts) > 1 else lone_gap
    bands = list(pairwise([float(cuts[0] - gap), *cuts.tolist(), float(cuts[-1] + gap)]))
    places = np.linspace(0, len(bands) - 1, min(n_points, len(bands))).round().astype(int)
    choose = _round_time if is_time else _round_number
    return as_users(schema, column, np.array([choose(*bands[place]) for place in places]))


def values_from_rows(
    schema: Schema, source: Source, table: Table, column: int, n_points: int
) -> Array:
    """Return the commonest levels, or else values at even steps of rank."""
    if column in schema.levels:
        places, levels = source.column(column).to_levels()
        counts = np.bincount(places[places >= 0], minlength=len(levels))
        common = [
            i for i in np.argsort(-counts, kind="stable") if counts[i] and levels[i] is not None
        ]
        codes, found = schema.levels[column].codes, [levels[i] for i in common[:n_points]]
        values = np.array(sorted(found, key=lambda level: codes.get(level, math.inf)), object)
    else:
        numbers = table.to_numpy(np.array([column]), lone_team())[0]
        distinct = np.unique(numbers := numbers[np.isfinite(numbers)])
        if len(distinct) > n_points:
            shares = np.linspace(TAIL, 1 - TAIL, n_points)
            distinct = np.unique(np.quantile(numbers, shares, method="nearest"))
        values = as_users(schema, column, distinct)
    if not len(values):
        raise ValueError(f"X has no values of {schema.name_of(column)!r}, so give a grid.")
    return values


def readable_levels(features: Features, column: int) -> list:
    """Leave out the levels that the model knows only by a digest."""
    return [each for each in known_levels(features, column) if not DIGEST.fullmatch(str(each))]


def known_levels(features: Features, column: int) -> list:
    """Return the levels that the trees or the target statistics list."""
    lists = [each.coded_columns.get(column) for each in features.derived]
    found = (each.values for each in [features.schema.levels[column], *lists] if each is not None)
    return list(dict.fromkeys(level for values in found for level in values))


def find_cuts(forest: Forest, column: int) -> Array:
    """Return, in order, where the score may jump or bend along a numeric column of the table."""
    terms = forest.terms.take(forest.terms.column == column)
    cuts = np.concatenate([forest.nodes.threshold[forest.splits_on(column)], terms.low, terms.high])
    return np.unique(cuts[np.isfinite(cuts)])


def as_users(schema: Schema, column: int, numbers: Array) -> Array:
    """Turn a column's seconds back into times, in UTC, or durations. Others are left as numbers."""
    if column not in schema.times:
        return numbers.astype(np.float64)
    kind, numbers = "M" if schema.times[column] == "time" else "m", numbers.astype(np.float64)
    numbers[np.isinf(numbers)] = np.nan
    if (numbers % 1 > 0).any():
        return np.round(1e6 * numbers).astype(f"{kind}8[us]")
    return numbers.astype(f"{kind}8[s]")


def _periods(forest: Forest, features: Features, column: int) -> list[float]:
    """Return the lengths of the cycles, such as the week, that the trees follow in a date."""
    if column not in features.schema.times:
        return []
    places = forest.used_columns - features.schema.n_columns
    used = [features.derived_columns[place] for place in places[places >= 0]]
    return [
        PERIODS[each.name] for each in used if each.origins == (column,) and each.name in PERIODS
    ]


def _round_number(low: float, high: float) -> float:
    """Return a number of few digits that is above `low`, and at most `high`."""
    if not 0 < high - low < math.inf:
        return high
    digits = -math.floor(math.log10(high - low))
    found = (round(low / 2 + high / 2, digits + more) + 0.0 for more in (-1, 0, 1))
    return next((number for number in found if low < number <= high), high)


def _round_time(low: float, high: float) -> float:
    found = (round((low + high) / 2 / unit) * unit for unit in (DAY, HOUR, 60, 1))
    return next((time for time in found if low < time <= high), (low + high) / 2)
