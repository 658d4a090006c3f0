"""Columns of numbers, read in place whatever their type, strides or sparsity."""

import copy
from collections.abc import Mapping

import numpy as np
from scipy.sparse import csc_array, hstack

from hgbt.runtime.compiler import inline, kernel
from hgbt.runtime.intrinsics import peek
from hgbt.runtime.structs import Job, Struct
from hgbt.runtime.team import Team
from hgbt.runtime.vectors import smaller, where
from hgbt.runtime.views import Array, clear

TILE = 256  # rows read at a time: few enough that a C-ordered array's cache lines are reused
MAX_ROWS = 2**31 - 1
FLOAT64, FLOAT32, INT64, INT32, UINT8, SPARSE = range(6)
KINDS = {np.dtype(code): kind for kind, code in enumerate(["f8", "f4", "i8", "i4", "u1"])}
KINDS[np.dtype(bool)] = UINT8
KIND, ADDRESS, STRIDE = range(3)  # a sparse column's address is its number in the matrix


def readable(array: Array) -> Array:
    """Convert an array of numbers only if kernels cannot read its type."""
    if array.dtype in KINDS:
        return array
    return array.astype(np.float32 if array.dtype.itemsize <= 2 else np.float64)


class Table(Struct):
    """A view of the user's numbers. NaN is a missing value, and an absent sparse entry is zero."""

    n_rows: int
    sources: Array  # (n_columns, 3)
    rows: Array  # which rows of the dense sources are seen
    starts: Array  # the sparse columns, as CSC
    entry_rows: Array
    entry_values: Array

    def __init__(self, n_rows: int, sources: Array, owners: list, sparse: csc_array | None = None):
        self.n_rows, self.sources, self.owners = n_rows, sources, owners
        self.rows = np.arange(n_rows, dtype=np.uint32)
        self._hold(sparse)

    def _hold(self, sparse: csc_array | None) -> None:
        self.sparse = sparse
        self.starts = np.asarray([] if sparse is None else sparse.indptr, np.int64)
        self.entry_rows = np.asarray([] if sparse is None else sparse.indices, np.int32)
        self.entry_values = np.asarray([] if sparse is None else sparse.data, np.float64)

    @classmethod
    def of_array(cls, array: Array) -> "Table":
        array = readable(array)
        sources = np.empty((array.shape[1], 3), np.int64)
        sources[:] = KINDS[array.dtype], array.ctypes.data, array.strides[0]
        sources[:, ADDRESS] += array.strides[1] * np.arange(array.shape[1])
        return cls(len(array), sources, [array])

    @classmethod
    def of_sparse(cls, matrix: csc_array) -> "Table":
        """Wrap a matrix with sorted indices, no duplicates and no stored zeros."""
        sources = np.full((matrix.shape[1], 3), SPARSE, np.int64)
        sources[:, ADDRESS] = np.arange(matrix.shape[1])
        return cls(matrix.shape[0], sources, [], matrix)

    @classmethod
    def of_nothing(cls, n_rows: int, n_columns: int) -> "Table":
        """Make a table in which every value is missing."""
        return cls.of_array(np.broadcast_to(np.nan, (n_rows, n_columns)))

    @property
    def n_columns(self) -> int:
        return len(self.sources)

    def with_columns(self, columns: Mapping[int, Array]) -> "Table":
        """Replace columns by flat arrays, or append them under the next numbers."""
        if not columns:
            return self
        table = copy.copy(self)
        n_added = max(0, max(columns) + 1 - self.n_columns)
        table.sources = np.vstack([self.sources, np.zeros((n_added, 3), np.int64)])
        table.owners = list(self.owners)
        n_stored = int(self.rows.max(initial=0)) + 1 if self._is_subset else 0
        for column, values in columns.items():
            values = readable(values)
            if self._is_subset:  # dense sources are read through `rows`
                values, given = np.empty(n_stored, values.dtype), values
                values[self.rows] = given
            table.sources[column] = KINDS[values.dtype], values.ctypes.data, values.strides[0]
            table.owners.append(values)
        return table

    _is_subset = False

    def take(self, rows: Array) -> "Table":
        """See only some rows, which are distinct. Dense columns are not copied."""
        table = copy.copy(self)
        table.n_rows, table.rows, table._is_subset = len(rows), self.rows[rows], True
        if self.sparse is not None:
            table._hold(self.sparse[rows].sorted_indices())
        return table

    def to_numpy(self, columns: Array, team: Team) -> Array:
        """Copy columns into a float64 array of shape (len(columns), n_rows)."""
        job = _Copy()
        job.n_tasks, job.table = -(-self.n_rows // TILE), self
        job.columns, job.values = np.array(columns, np.int64), np.empty((len(columns), self.n_rows))
        team.do(job)
        return job.values

    def count_nonzero(self, team: Team) -> Array:
        is_sparse = self.sources[:, KIND] == SPARSE
        counts = np.empty(self.n_columns, np.int64)
        counts[is_sparse] = np.diff(self.starts)[self.sources[is_sparse, ADDRESS]]
        counts[~is_sparse] = np.count_nonzero(
            self.to_numpy(np.flatnonzero(~is_sparse), team), axis=1
        )
        return counts

    def to_sparse(self, columns: Array, team: Team) -> csc_array:
        """Copy the non-zeros of columns, NaN among them, into a matrix."""
        is_sparse = self.sources[columns, KIND] == SPARSE
        scanned = _Compression(self, columns[~is_sparse], team).matrix
        if self.sparse is None:
            return scanned
        stored = self.sparse[:, self.sources[columns[is_sparse], ADDRESS]]
        if is_sparse.all():
            return stored
        order = np.argsort(np.argsort(is_sparse, kind="stable"))
        return hstack([scanned, stored], format="csc")[:, order]

    @kernel
    def read(self, column: int, begin: int, values: Array) -> None:
        """Fill `values` from a column, starting at row `begin`."""
        source = self.sources[column]
        kind, rows = source[KIND], self.rows[begin : begin + len(values)]
        if kind == FLOAT64:
            _read_dense(source, np.float64, rows, values)
        elif kind == FLOAT32:
            _read_dense(source, np.float32, rows, values)
        elif kind == INT64:
            _read_dense(source, np.int64, rows, values)
        elif kind == INT32:
            _read_dense(source, np.int32, rows, values)
        elif kind == UINT8:
            _read_dense(source, np.uint8, rows, values)
        else:
            clear(values)
            start, end = self.starts[source[ADDRESS]], self.starts[source[ADDRESS] + 1]
            entry = start + count_below(self.entry_rows[start:end], begin)
            while entry < end and self.entry_rows[entry] < begin + len(values):
                values[self.entry_rows[entry] - begin] = self.entry_values[entry]
                entry += 1


@inline
def _read_dense(source: Array, number: type, rows: Array, values: Array) -> None:
    address, stride = source[ADDRESS], source[STRIDE]
    for i in range(len(values)):
        values[i] = peek(address + stride * rows[i], number)


@kernel
def count_below(ordered: Array, value: float) -> int:
    """Count the items of a sorted array that are less than a value."""
    begin, n_left = 0, len(ordered)
    while n_left > 0:
        half = n_left >> 1
        is_below = ordered[begin + half] < value
        begin = where(is_below, begin + n_left - half, begin)
        n_left = half
    return begin


class _Copy(Job):
    table: Table
    columns: Array
    values: Array

    @kernel
    def run(self, task: int, thread: int) -> None:
        begin, end = task * TILE, smaller((task + 1) * TILE, self.table.n_rows)
        for i in range(len(self.columns)):
            self.table.read(self.columns[i], begin, self.values[i][begin:end])


class _Compression(Job):
    """Finds the non-zeros of dense columns in two passes: one counts them, and one stores them."""

    table: Table
    columns: Array
    cursors: Array  # (n_tasks, n_columns)
    tiles: Array
    rows: Array
    values: Array

    def __init__(self, table: Table, columns: Array, team: Team) -> None:
        shape = table.n_rows, len(columns)
        if not len(columns):
            self.matrix = csc_array(shape)
            return
        self.n_tasks, self.table, self.columns = 4 * team.size, table, np.array(columns, np.int64)
        self.cursors = np.zeros((self.n_tasks, len(columns)), np.int64)
        self.tiles = np.empty((team.size, TILE))
        self.rows, self.values = np.empty(0, np.int32), np.empty(0)
        team.do(self)
        starts = np.append(0, np.cumsum(self.cursors.T))
        self.cursors[:] = starts[:-1].reshape(len(columns), -1).T
        self.rows, self.values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
        team.do(self)
        self.matrix = csc_array((self.values, self.rows, starts[:: self.n_tasks].copy()), shape)

    @kernel
    def run(self, task: int, thread: int) -> None:
        n_rows, cursors = self.table.n_rows, self.cursors[task]
        end = (task + 1) * n_rows // self.n_tasks
        for begin in range(task * n_rows // self.n_tasks, end, TILE):
            tile = self.tiles[thread][: smaller(TILE, end - begin)]
            for column in range(len(cursors)):
                self.table.read(self.columns[column], begin, tile)
                cursor, n_found = cursors[column], 0
                for i in range(len(tile)):
                    n_found += tile[i] != 0
                cursors[column] += n_found
                if n_found and len(self.rows):
                    for i in range(len(tile)):
                        if tile[i] != 0:
                            self.rows[cursor], self.values[cursor] = begin + i, tile[i]
                            cursor += 1
