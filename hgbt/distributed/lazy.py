"""Applies a function of rows to each partition, once Dask is asked to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from hgbt.distributed.buffers import take
from hgbt.distributed.placement import by_rows
from hgbt.jit.views import Array


def missing_row(X: Any) -> Any:
    """Return one row with X's columns and no values, which any model can predict on."""
    if isinstance(by_rows(X), da.Array):
        return np.full((1, *X.shape[1:]), np.nan)
    return pd.DataFrame(np.nan, [0], X.columns) if X.ndim == 2 else np.full(1, np.nan)


def map_rows(function: Callable, X: Any, offset: Any, example: Array) -> Any:
    """Defer `function(block, offset)`, whose rows are like those of `example`.

    An array gives an array, and a frame gives a series or a frame with its index.
    """
    X, rows = by_rows(X), _RowFunction(function, example[:0])
    if dask.is_dask_collection(offset) or np.ndim(offset):
        offset = _matched(offset, X)
    shared = dask.delayed(rows, traverse=False)  # so that the model travels once to each worker
    if isinstance(X, da.Array):
        meta = example.reshape(1, -1)[:0]
        chunks = X.chunks[0], meta.shape[1:]
        table = da.map_blocks(_to_table, X, offset, shared, chunks=chunks, meta=meta)
        return table if example.ndim == 2 else table[:, 0]
    options = {"enforce_metadata": False, "align_dataframes": False}
    meta = _to_pandas(dd.utils.make_meta(X), None, rows)
    return X.map_partitions(_to_pandas, offset, shared, meta=meta, **options)


@dataclass(frozen=True, eq=False)
class _RowFunction:
    function: Callable
    empty: Array  # the result for no rows

    def apply(self, block: Any, offset: Any) -> Array:
        return self.function(take(block), offset) if block.shape[0] else self.empty


def _to_table(block: Any, offset: Any, rows: _RowFunction) -> Array:
    result = rows.apply(block, offset)
    return result if result.ndim == 2 else result[:, None]


def _to_pandas(block: pd.DataFrame, offset: Any, rows: _RowFunction) -> Any:
    result = rows.apply(block, offset)
    return (pd.DataFrame if result.ndim == 2 else pd.Series)(result, block.index)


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
