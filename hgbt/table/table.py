"""Columns of numbers, read in place whatever their type, strides or sparsity."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from hgbt.jit.compiler import inline, kernel, outlined
from hgbt.jit.intrinsics import peek, prefetch_at
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team, lone_team
from hgbt.jit.vectors import minimum, peek_eight, store, where
from hgbt.jit.views import Array, address_of_data, reinterpret

TILE = 256  # rows read at a time: few enough that a C-ordered array's cache lines are reused
MAX_ROWS = 2**31 - 1
# An absent entry is zero in a SPARSE column, and missing in an INCOMPLETE one.
FLOAT64, FLOAT32, INT64, INT32, UINT8, SPARSE, INCOMPLETE = range(7)
KINDS = {np.dtype(code): kind for kind, code in enumerate(["f8", "f4", "i8", "i4", "u1"])}
SIZES = tuple(dtype.itemsize for dtype in KINDS)
KINDS[np.dtype(bool)] = UINT8
# A sparse column's address is its number in the matrix. Reading a tile of a column starts to fetch
# as many bytes of the next tile, which lie `LEAD` further on.
KIND, ADDRESS, STRIDE, LEAD = range(4)


def readable_type(dtype: np.dtype) -> np.dtype:
    """Return a type of number itself if kernels can read it, or else one that holds its values."""
    return dtype if dtype in KINDS else np.dtype(np.float32 if dtype.itemsize <= 2 else np.float64)


def readable(array: Array) -> Array:
    return array.astype(readable_type(array.dtype), copy=False)


def _source(values: Array) -> tuple[int, int, int, int]:
    stride = values.strides[0]
    return KINDS[values.dtype], address_of_data(values), stride, TILE * stride


class Entries(Struct):
    """The entries of a sparse matrix, by column and then by row."""

    starts: Array
    rows: Array
    source: Array  # of the values

    def __init__(self, matrix: Any, keeps_zeros: bool = False) -> None:
        self.starts, self.rows = np.zeros(1, np.int64), np.empty(0, np.int32)
        self.values = np.empty(0)
        if matrix is not None:
            self._convert(matrix, keeps_zeros)
        self.source = np.array(_source(self.values))

    def _convert(self, matrix: Any, keeps_zeros: bool) -> None:
        kind = csr_array if matrix.format == "csr" else csc_array
        matrix = kind((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        if not matrix.has_canonical_format or not (keeps_zeros or matrix.data.all()):
            matrix = matrix.tocsc(copy=True)  # its arrays may be the caller's
            matrix.sum_duplicates()
            if not keeps_zeros:
                matrix.eliminate_zeros()
        values = matrix.data
        is_constant = matrix.nnz > 0 and values.min() == values.max()
        if is_constant:  # as indicators are; their values need no copy
            matrix.data = np.ones(len(values), bool)
        matrix = matrix.tocsc()
        self.starts = matrix.indptr.astype(np.int64)
        self.rows = np.ascontiguousarray(matrix.indices, np.int32)
        self.values = (
            np.broadcast_to(float(values[0]), len(values)) if is_constant else readable(matrix.data)
        )

    @kernel
    def read(self, column: int, begin: int, absent: float, values: Array) -> None:
        start = self.starts[column]
        rows = self.rows[start : self.starts[column + 1]]
        first = count_below(rows, begin)
        rows = rows[first : minimum(len(rows), first + len(values))]
        n_found = count_below(rows, begin + len(values))
        read_source(self.source, start + first, values[:n_found])
        rest = values[n_found:]
        for i in range(len(rest)):
            rest[i] = absent
        for i in range(n_found - 1, -1, -1):
            value, values[i] = values[i], absent
            values[rows[i] - begin] = value


NO_ENTRIES = Entries(None)


class Table(Struct):
    """A view of the user's numbers. NaN is a missing value."""

    n_rows: int
    sources: Array  # (n_columns, 4)
    rows: Array  # which rows of the dense sources are seen; empty for all
    entries: Entries

    def __init__(self, n_rows: int, sources: Array, owners: list, matrix: Any = None) -> None:
        self.n_rows, self.sources, self.owners, self.matrix = n_rows, sources, owners, matrix
        self.rows = np.empty(0, np.uint32)

    def __getattr__(self, name: str) -> Entries:
        """Convert the sparse matrix when it is first read, and not for copies that never are."""
        if name != "entries":
            raise AttributeError(name)
        matrix = self.matrix
        self.entries = NO_ENTRIES if matrix is None else Entries(matrix, self.is_incomplete)
        return self.entries

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "entries"}

    @classmethod
    def of_array(cls, array: Array) -> Table:
        array = readable(array)
        sources = np.empty((array.shape[1], 4), np.int64)
        sources[:] = _source(array)
        offsets = array.strides[1] * np.arange(array.shape[1])
        sources[:, ADDRESS] += offsets
        if array.strides[1] < array.strides[0]:  # the columns share out one run of memory
            sources[:, LEAD] += (TILE - 1) * offsets
        return cls(len(array), sources, [array])

    @classmethod
    def of_sparse(cls, matrix: Any) -> Table:
        """Wrap a CSR or CSC matrix as it is, whatever its type, duplicates or stored zeros."""
        sources = np.full((matrix.shape[1], 4), SPARSE, np.int64)
        sources[:, ADDRESS] = np.arange(matrix.shape[1])
        return cls(matrix.shape[0], sources, [], matrix)

    @classmethod
    def of_nothing(cls, n_rows: int, n_columns: int) -> Table:
        """Make a table in which every value is missing."""
        missing = np.array([np.nan])
        source = FLOAT64, address_of_data(missing), 0, 0
        return cls(n_rows, np.array([source]).repeat(n_columns, axis=0), [missing])

    @property
    def n_columns(self) -> int:
        return len(self.sources)

    @property
    def is_incomplete(self) -> bool:
        return bool((self.sources[:, KIND] == INCOMPLETE).any())

    def with_absent_missing(self) -> Table:
        """Take the entries that the sparse matrix lacks for missing. Stored zeros stay zeros."""
        table = copy.copy(self)
        table.sources = self.sources.copy()
        table.sources[self.sources[:, KIND] == SPARSE, KIND] = INCOMPLETE
        return table

    def with_missing_between(self, low: float, high: float) -> Table:
        """Make the values from `low` to `high` missing, in a copy."""
        is_dense = self.sources[:, KIND] < SPARSE
        dense = np.flatnonzero(is_dense)
        columns = self.to_numpy(dense, lone_team())
        for values in columns:
            np.putmask(values, (low <= values) & (values <= high), np.nan)
        table = self.with_columns(dict(zip(dense.tolist(), columns, strict=True)))
        if is_dense.all():
            return table
        table = table.with_absent_missing() if low <= 0 <= high else copy.copy(table)
        table.matrix = matrix = table.matrix.astype(np.float64)
        matrix.sum_duplicates()
        matrix.data[(low <= matrix.data) & (matrix.data <= high)] = np.nan
        return table

    def with_columns(self, columns: Mapping[int, Array]) -> Table:
        """Replace columns by flat arrays, or append them under the next numbers."""
        if not columns:
            return self
        table = copy.copy(self)
        n_added = max(0, max(columns) + 1 - self.n_columns)
        table.sources = np.concatenate([self.sources, np.zeros((n_added, 4), np.int64)])
        arrays = [self._spread(readable(values)) for values in columns.values()]
        table.sources[list(columns)] = [_source(values) for values in arrays]
        table.owners = self.owners + arrays
        return table

    def with_more(self, columns: Iterable[Array]) -> Table:
        return self.with_columns(dict(enumerate(columns, self.n_columns)))

    def without(self, columns: Iterable[int]) -> Table:
        """Make some columns missing throughout."""
        return self.with_columns(dict.fromkeys(columns, np.broadcast_to(np.nan, self.n_rows)))

    def _spread(self, values: Array) -> Array:
        """Put each value where `rows` will look for it."""
        if not len(self.rows):
            return values
        spread = np.empty(self.rows.max() + 1, values.dtype)
        spread[self.rows] = values
        return spread

    def take(self, rows: Array) -> Table:
        """See only some rows, which are distinct. Dense columns are not copied."""
        table = copy.copy(self)
        table.n_rows = len(rows)
        table.rows = np.asarray(self.rows[rows] if len(self.rows) else rows, np.uint32)
        if self.matrix is not None:
            table.matrix = self.matrix[rows]
        return table

    def to_numpy(self, columns: Array, team: Team) -> Array:
        """Copy columns into a float64 array of shape (len(columns), n_rows)."""
        job = _Copy()
        job.n_tasks, job.table = -(-self.n_rows // TILE), self
        job.columns, job.values = np.array(columns, np.int64), np.empty((len(columns), self.n_rows))
        if len(columns):  # or a sparse matrix would be converted for nothing
            team.do(job)
        return job.values

    def spans(self, columns: Array) -> Array:
        """Return where sparse columns begin and end among the entries, a row for each."""
        return self.entries.starts[self.sources[columns, ADDRESS][:, None] + [0, 1]]

    @kernel
    def read(self, column: int, begin: int, values: Array) -> None:
        """Fill `values` from a column, starting at row `begin`."""
        source = self.sources[column]
        if source[KIND] >= SPARSE:
            absent = where(source[KIND] == SPARSE, 0.0, np.nan)
            self.entries.read(source[ADDRESS], begin, absent, values)
        elif len(self.rows):
            _read_any(source, self.rows[begin:], 0, values)
        else:
            read_source(source, begin, values)


@kernel
def read_source(source: Array, begin: int, values: Array) -> None:
    _read_any(source, reinterpret(source, np.uint32)[:0], begin, values)


@outlined
def _read_any(source: Array, rows: Array, begin: int, values: Array) -> None:
    """Read the given `rows` or, if there are none, those from `begin` on."""
    kind, address, stride = source[KIND], source[ADDRESS] + source[STRIDE] * begin, source[STRIDE]
    if not len(rows):
        for line in range(SIZES[kind] * TILE // 64):
            prefetch_at(address + source[LEAD] + 64 * line)
    if kind == FLOAT64:
        _read(address, stride, np.float64, rows, values)
    elif kind == FLOAT32:
        _read(address, stride, np.float32, rows, values)
    elif kind == INT64:
        _read(address, stride, np.int64, rows, values)
    elif kind == INT32:
        _read(address, stride, np.int32, rows, values)
    else:
        _read(address, stride, np.uint8, rows, values)


@inline
def _read(address: int, stride: int, number: type, rows: Array, values: Array) -> None:
    i = 0
    while i + 8 <= len(values) and not len(rows):
        store(values, i, peek_eight(address + stride * i, stride, number))
        i += 8
    while i < len(values):
        values[i] = peek(address + stride * (rows[i] if len(rows) else i), number)
        i += 1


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
        begin, end = task * TILE, minimum((task + 1) * TILE, self.table.n_rows)
        for i in range(len(self.columns)):
            self.table.read(self.columns[i], begin, self.values[i][begin:end])
