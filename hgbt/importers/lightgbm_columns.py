"""Finds the columns that the lists of LightGBM's `pandas_categorical` belong to.

The file has a list for each category column of the training frame, in order, but not which those
were. An ordered one was split as a number, and a column of integers may have been categorical.
"""

import re
from typing import NamedTuple

import numpy as np

from hgbt.importers.categories import ADVICE
from hgbt.importers.numbers import MAX_INT32, reals, wholes
from hgbt.jit.views import Array
from hgbt.model.stored import require

MAX_PLACINGS = 2**24  # lists times columns


class ColumnValues(NamedTuple):
    """What `feature_infos` tells of the training values."""

    codes: dict[int, list[int]]  # of each categorical column
    highest: Array  # by column: its top code; inf if it cannot have held codes; -1 if unknown


def read_feature_infos(infos: list[str], declared: str) -> ColumnValues:
    """An info is "[low:high]", or codes between colons, or "none" for a column of no use."""
    listed = set(re.findall(r"\d+", declared)) if re.fullmatch(r"[\d,]*", declared) else set()
    codes, highest = {}, np.full(len(infos), -1.0)
    for column, info in enumerate(infos):
        if info.startswith("["):
            ends = reals(info.strip("[]").split(":"), "feature_infos")
            are_codes = ((ends >= 0) & (ends == np.floor(ends))).all()
            highest[column] = ends.max() if are_codes else np.inf
        elif info != "none":
            own = wholes(info.split(":"), "feature_infos", -MAX_INT32)
            codes[column], highest[column] = own[own >= 0].tolist(), own.max()
        elif str(column) in listed:
            codes[column] = []
    return ColumnValues(codes, highest)


def place_lists(lists: object, values: ColumnValues) -> dict[int, list]:
    """Return the one best way to give each list a column whose codes it covers."""
    require(
        isinstance(lists, list)
        and all(
            type(own) is list and {str, int, float, bool} >= {*map(type, own)} for own in lists
        ),
        "'pandas_categorical' must be lists of strings and numbers",
    )
    assert isinstance(lists, list)
    columns = sorted(values.codes)
    if len(columns) != len(lists) or (values.highest[columns] >= [*map(len, lists)]).any():
        if len(lists) * len(values.highest) > MAX_PLACINGS:
            raise _unplaced()
        scores = np.array([_score(own, values) for own in lists]).reshape(-1, len(values.highest))
        columns = _align(scores)
        if columns != [scores.shape[1] - 1 - each for each in _align(scores[::-1, ::-1])][::-1]:
            raise _unplaced()
    return dict(zip(columns, lists, strict=True))


def _score(categories: list, values: ColumnValues) -> Array:
    """Prefer a categorical column, and then one whose range is exactly that of the codes.

    The range is only a hint. It is taken for text alone, which no column of numbers would accept.
    """
    is_text = any(isinstance(each, str) for each in categories)
    scores = 1.0 * is_text * (values.highest == len(categories) - 1)
    scores[list(values.codes)] += len(scores)
    return np.where(values.highest < len(categories), scores, -np.inf)


def _align(scores: Array) -> list[int]:
    """Give the lists rising columns of the highest total score; of several such, the earliest."""
    totals, best_before = [], np.zeros(scores.shape[1])
    for own in scores:
        totals.append(best_before + own)
        best_before = np.append(-np.inf, np.maximum.accumulate(totals[-1])[:-1])
    if totals and totals[-1].max() == -np.inf:
        raise _unplaced()
    columns = [scores.shape[1]]
    for own in reversed(totals):
        columns.append(int(own[: columns[-1]].argmax()))
    return columns[:0:-1]


def _unplaced() -> ValueError:
    return ValueError(f"it does not tell which columns its lists of categories are for. {ADVICE}")
