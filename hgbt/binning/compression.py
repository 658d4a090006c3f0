"""Turns dense columns that are mostly zero into sparse ones."""

import copy

import numpy as np
from scipy.sparse import csc_array, get_index_dtype, hstack

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.vectors import minimum
from hgbt.jit.views import Array
from hgbt.table.table import ADDRESS, KIND, SPARSE, TILE, Table


def compress(given: Table, columns: Array, team: Team) -> Table:
    """Return a copy in which some columns are sparse. NaN counts as a non-zero."""
    columns = columns[given.sources[columns, KIND] != SPARSE]
    table = copy.copy(given)  # which takes its converted entries with it when it goes
    if len(columns):
        found = _Compression(copy.copy(given), columns, team).matrix
        table.matrix = (
            found if given.matrix is None else hstack([given.matrix, found], format="csc")
        )
        table.sources = given.sources.copy()
        table.sources[columns, KIND] = SPARSE
        table.sources[columns, ADDRESS] = np.arange(table.matrix.shape[1])[-len(columns) :]
    return table


class _Compression(Job):
    """Finds the non-zeros of dense columns in two passes: one counts them, and one stores them."""

    table: Table
    columns: Array
    cursors: Array  # (n_tasks, n_columns)
    tiles: Array
    n_others: Array  # per task: values that are neither zero nor one
    rows: Array
    values: Array  # empty if there are no others, as with indicators

    def __init__(self, table: Table, columns: Array, team: Team) -> None:
        shape = table.n_rows, len(columns)
        self.n_tasks, self.table, self.columns = 4 * team.size, table, np.array(columns, np.int64)
        self.cursors = np.zeros((self.n_tasks, len(columns)), np.int64)
        self.tiles, self.n_others = np.empty((team.size, TILE)), np.zeros(self.n_tasks, np.int64)
        self.rows, self.values = np.empty(0, np.int32), np.empty(0)
        team.do(self)
        starts = np.append(0, np.cumsum(self.cursors.T))
        self.cursors[:] = starts[:-1].reshape(len(columns), -1).T
        self.rows = np.empty(starts[-1], np.int32)
        self.values = np.empty(starts[-1] if self.n_others.any() else 0)
        team.do(self)
        values = self.values if len(self.values) else np.ones(starts[-1], bool)
        # Wider starts would have SciPy widen the rows too.
        starts = starts[:: self.n_tasks].astype(get_index_dtype(maxval=starts[-1]))
        self.matrix = csc_array((values, self.rows, starts), shape)

    @kernel
    def run(self, task: int, thread: int) -> None:
        n_rows, cursors = self.table.n_rows, self.cursors[task]
        end, n_others = (task + 1) * n_rows // self.n_tasks, 0
        for begin in range(task * n_rows // self.n_tasks, end, TILE):
            tile = self.tiles[thread][: minimum(TILE, end - begin)]
            for column in range(len(cursors)):
                self.table.read(self.columns[column], begin, tile)
                cursor, n_found = cursors[column], 0
                for i in range(len(tile)):
                    n_found += tile[i] != 0
                    n_others += (tile[i] != 0) & (tile[i] != 1)
                cursors[column] += n_found
                if n_found and len(self.rows):
                    for i in range(len(tile)):
                        if tile[i] != 0:
                            self.rows[cursor] = begin + i
                            if len(self.values):
                                self.values[cursor] = tile[i]
                            cursor += 1
        self.n_others[task] = n_others
