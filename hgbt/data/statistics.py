"""Numeric columns that are looked up from the levels of one or two categoricals."""

from typing import NamedTuple

from hgbt.runtime.views import Array


class Statistic(NamedTuple):
    name: str  # what it measures, such as "mean" or "count"
    columns: tuple[int, ...]
    keys: Array  # int64, sorted: the levels, or pairs of levels, that have a value
    values: Array  # float64
    default: float  # for any other key
