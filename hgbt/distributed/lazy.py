"""Applies a function of rows to each partition, once Dask is asked to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from hgbt.distributed.piles import take
from hgbt.distributed.placement import by_rows
from hgbt.runtime.views import Array


def missing_row(X: Any) -> Any:
    """Return one row with X's columns and no values, which any model can predict on."""
    if isinstance(by_rows(X), da.Array):
        return np.full((1, *X.shape[1:]), np.nan)
    return pd.DataFrame(np.nan, [0], X.columns) if X.ndim == 2 else np.full(1, np.nan)


def map_rows(function: Callable, X: Any, offset: Any, example: Array) -> da.Array:
    """Defer `function(block, offset)`, whose rows are like those of `example`."""
    X, empty = by_rows(X), example.reshape(1, -1)[:0]
    if dask.is_dask_collection(offset) or np.ndim(offset):
        offset = _matched(offset, X)
    # A task of its own holds the model, so that it travels once to each worker.
    apply = dask.delayed(_RowFunction(function, empty), traverse=False)
    if isinstance(X, da.Array):
        chunks = X.chunks[0], empty.shape[1:]
        table = da.map_blocks(_predict, X, offset, apply, chunks=chunks, meta=empty)
    else:
        options = {"enforce_metadata": False, "align_dataframes": False}
        table = X.map_partitions(_predict, offset, apply, meta=empty, **options)
    return table if example.ndim == 2 else table[:, 0]


@dataclass(frozen=True, eq=False)
class _RowFunction:
    function: Callable
    empty: Array  # the result for no rows


def _predict(block: Any, offset: Any, apply: _RowFunction) -> Array:
    n_rows = block.shape[0]
    return apply.function(take(block), offset).reshape(n_rows, -1) if n_rows else apply.empty


def _matched(offset: Any, X: Any) -> Any:
    """Return an offset as a table, of the same kind as X and partitioned like it."""
    if not dask.is_dask_collection(offset):
        offset = da.from_array(np.asarray(offset), chunks=-1)
    offset = by_rows(offset)
    is_array = isinstance(X, da.Array)
    if is_array and isinstance(offset, da.Array) and offset.shape[0] == X.shape[0]:
        offset = offset.rechunk({0: X.chunks[0]})
    if offset.npartitions != X.npartitions:
        raise ValueError("offset must be a number, or have the rows and the partitions of X.")
    if not is_array:
        return dd.from_dask_array(offset) if isinstance(offset, da.Array) else offset
    offset = offset if isinstance(offset, da.Array) else offset.to_dask_array()
    return offset[:, None] if offset.ndim == 1 else offset
