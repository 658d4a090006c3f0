"""Joins pieces of arrays, sparse matrices, series and frames by rows."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hgbt.jit.views import Array
from hgbt.table.columns import merge_orders


class RowBuffer:
    """Takes pieces in any order. Dense ones are copied into place at once, so each can be freed."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._dense: Array | None = None
        self._pieces: dict[int, Any] = {}  # by first row; a slice stands for rows of `_dense`
        self._names: pd.Index | None = None
        self._columns: list[RowBuffer] = []

    def add(self, start: int, piece: Any) -> None:
        if isinstance(piece, pd.DataFrame):
            if self._names is None:
                self._names = piece.columns
                self._columns = [RowBuffer(self._n_rows) for _ in piece.columns]
            if not piece.columns.equals(self._names):
                raise ValueError(
                    f"Partitions differ in their columns: {list(self._names)} in one, and "
                    f"{list(piece.columns)} in another."
                )
            for buffer, (_, column) in zip(self._columns, piece.items(), strict=True):
                buffer.add(start, column)
            return
        is_plain = isinstance(piece.dtype, np.dtype) and not sparse.issparse(piece)
        if is_plain and self._dense is None:
            self._dense = np.empty((self._n_rows, *piece.shape[1:]), piece.dtype)
        if is_plain and self._dense is not None and piece.dtype == self._dense.dtype:
            self._pieces[start] = rows = slice(start, start + len(piece))
            self._dense[rows] = piece
        else:
            self._pieces[start] = piece

    def join(self) -> Any:
        if self._names is not None:
            frame = pd.DataFrame(dict(enumerate(map(RowBuffer.join, self._columns))), copy=False)
            frame.columns = self._names
            return frame
        pieces = [self._pieces[start] for start in sorted(self._pieces)]
        if all(isinstance(piece, slice) for piece in pieces):
            return self._dense
        dense: Any = self._dense
        return _concatenate([dense[each] if isinstance(each, slice) else each for each in pieces])


def _concatenate(pieces: list) -> Any:
    if any(map(sparse.issparse, pieces)):
        return sparse.vstack(list(map(sparse.csr_array, pieces)), format="csr")
    if not any(isinstance(piece, pd.Series) for piece in pieces):
        return np.concatenate(pieces)
    pieces = list(map(pd.Series, pieces))
    if any(piece.dtype == "category" for piece in pieces):  # pandas drops levels that differ
        pieces = [piece.astype("category") for piece in pieces]
        order = None
        if all(piece.cat.ordered for piece in pieces):
            order = merge_orders([piece.cat.categories.tolist() for piece in pieces])
        levels = reduce(pd.Index.append, (piece.cat.categories for piece in pieces)).unique()
        pieces = [piece.cat.set_categories(order or levels, bool(order)) for piece in pieces]
    return pd.concat(pieces, ignore_index=True)


def take(block: Any, rows: slice | Array = slice(None)) -> Any:
    """Return some rows of a partition, in a form that a buffer takes."""
    if isinstance(block, pd.DataFrame | pd.Series):
        return block.iloc[rows]
    if hasattr(block, "tocsr"):  # SciPy's matrices, and those of the package `sparse`
        block = block.tocsr()
    elif np.ma.is_masked(block):
        block = np.where(block.mask, np.nan, block.data)
    return block if isinstance(rows, slice) and rows == slice(None) else block[rows]


def stack(blocks: list, selections: list[slice]) -> Any:
    """Join a range of each of some partitions."""
    buffer, start = RowBuffer(sum(rows.stop - rows.start for rows in selections)), 0
    for block, rows in zip(blocks, selections, strict=True):
        buffer.add(start, take(block, rows))
        start += rows.stop - rows.start
    return buffer.join()
