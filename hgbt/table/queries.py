"""Query ids, and an index of the rows by query that leaves the rows where they are."""

import warnings
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.table.columns import factorize, is_missing


class Queries:
    """Query `q` holds `rows[starts[q] : starts[q + 1]]`, in their given order."""

    def __init__(self, ids: Array) -> None:
        """`ids` are integers that are equal within a query."""
        self.of_row = _number_by_appearance(ids)
        self.rows, self.sizes = np.argsort(self.of_row, kind="stable"), np.bincount(self.of_row)
        self.starts = np.append(0, self.sizes.cumsum())
        self.longest = int(self.sizes.max(initial=0))

    def __len__(self) -> int:
        return len(self.sizes)

    def highest(self, values: Array) -> Array:
        return np.maximum.reduceat(values[self.rows], self.starts[:-1])

    def mean(self, values: Array) -> Array:
        return np.bincount(self.of_row, values) / self.sizes

    def divide(self, values: Array, divisors: Array) -> Array:
        """Divide each row's value by its query's divisor, unless that is zero."""
        return values / np.where(divisors > 0, divisors, 1)[self.of_row]


def _number_by_appearance(ids: Array) -> Array:
    """Number the queries as they first appear, so that the values of their ids do not matter."""
    is_head = np.ones(len(ids), bool)  # ids mostly come in runs, so only the heads are sorted
    is_head[1:] = ids[1:] != ids[:-1]
    _, firsts, codes = np.unique(ids[is_head], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes][is_head.cumsum() - 1]


def encode_qid(qid: Any, n_rows: int, name: str = "qid") -> Array:
    """Check ids of any type, and return integers that are equal where the ids are."""
    # NumPy would turn a list of tuples into a table, and numbers beside strings into strings.
    ids = np.fromiter(qid, object, len(qid)) if isinstance(qid, list | tuple) else np.asarray(qid)
    if ids.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold one query id for each of the {n_rows} rows; got shape {ids.shape}. "
            "If these are the queries' sizes, pass numpy.repeat(numpy.arange(len(sizes)), sizes)."
        )
    ids = ids.ravel()
    if ids.dtype.kind in "biufmMSU":
        codes, has_missing = _number_by_appearance(ids), bool((ids != ids).any())
    else:
        try:
            codes, distinct = factorize(ids)
        except TypeError as error:
            raise TypeError(f"{name} cannot be used: {error}.") from None
        has_missing = any(map(is_missing, distinct))
    if has_missing or np.ma.is_masked(qid):
        raise ValueError(f"{name} has missing values, but every row must belong to a query.")
    if ids.dtype.kind == "f" and np.spacing(np.abs(ids).max(initial=0)) > 1:
        warnings.warn(
            f"{name} holds ids too large for {ids.dtype} to tell apart, so queries may have "
            "merged. Keep the ids as integers or strings.",
            stacklevel=2,
        )
    return codes


def encode_positions(position: Any, n_rows: int) -> Array:
    """Number the distinct positions, which may be of any type."""
    if (values := np.asarray(position)).shape != (n_rows,):
        raise ValueError(f"position needs a value for each of {n_rows} rows; got {values.shape}.")
    codes, distinct = factorize(values)
    if any(map(is_missing, distinct)):
        raise ValueError("position has missing values; give such rows a position of their own.")
    return codes.astype(np.intp)
