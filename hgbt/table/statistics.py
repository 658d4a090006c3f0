"""Numeric columns that are looked up from the levels of one or two categoricals."""

from collections.abc import Mapping, Sequence, Sized
from typing import NamedTuple

import numpy as np

from hgbt.jit.views import Array

NEW = -1


class Statistic(NamedTuple):
    name: str  # what it measures, such as "mean" or "count"
    columns: tuple[int, ...]
    keys: Array  # int64, sorted: the levels, or pairs of levels, that have a value; see `to_keys`
    values: Array  # float64
    default: float  # for any other key


def to_keys(
    columns: tuple[int, ...], codes: Mapping[int, Array], levels: Mapping[int, Sized]
) -> Array:
    """Give each row one integer, whose digits are its codes. Missing is the digit after the last.

    A row with an unlisted level has the key `NEW`, which has no value.
    """
    keys, is_new = np.zeros(len(codes[columns[0]]), np.int64), False
    for column in columns:
        n_levels = len(levels[column])
        keys = keys * (n_levels + 1) + np.fmin(codes[column], n_levels).astype(np.int64)
        is_new |= codes[column] == n_levels
    return np.where(is_new, NEW, keys)


def look_up(
    statistics: Sequence[Statistic], codes: Mapping[int, Array], levels: Mapping[int, Sized]
) -> list[Array]:
    """Return each statistic's column, given the level codes of the columns it is made from."""
    found, known = [], None
    for each in statistics:
        if known is None or each.columns != known.columns or each.keys is not known.keys:
            keys, known = to_keys(each.columns, codes, levels), each
            places = each.keys.searchsorted(keys).clip(max=len(each.keys) - 1)
            is_known = each.keys[places] == keys
        found.append(np.where(is_known, each.values[places], each.default))
    return found
