"""What the kernels that explain share: they take blocks of rows through every tree.

A block's rows earn *credits*, such as one for each player. A sparse matrix of `Shares` then turns
those into the cells of the result, which speak of the user's columns.
"""

import numpy as np
from scipy.sparse import csr_array

from hgbt.explain.paths import Paths
from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team
from hgbt.jit.vectors import load, minimum, store, where
from hgbt.jit.views import Array, aligned_empty, clear, flat
from hgbt.model.forest import THRESHOLD
from hgbt.table.table import Table

LANES = 8
HOT = -1  # all bits, as a vector's comparison gives
MOST_SCRATCH = 2**21  # numbers per thread; very deep or very wide models get smaller blocks
# Work is counted in steps of one row, at one node and one point:
THREAD_WORK = 2**20  # repays the start of a thread
BATCH_WORK = 2**28  # a thread does between two chances for Ctrl-C


class Shares(Struct):
    """For each credit, the cells that it goes to, and the share of it that each gets."""

    starts: Array
    cells: Array
    shares: Array

    def __init__(self, starts: Array, cells: Array, shares: Array) -> None:
        self.starts, self.cells = starts.astype(np.int64), cells.astype(np.int64)
        self.shares = shares

    @staticmethod
    def alike(starts: Array, cells: Array) -> Shares:
        sizes = np.diff(starts)
        return Shares(starts, cells, (1 / sizes).repeat(sizes))

    def to_matrix(self, n_cells: int) -> csr_array:
        return csr_array((self.shares, self.cells, self.starts), (len(self.starts) - 1, n_cells))


class Blocks(Job):
    """Adds to `values` what `n_tasks` blocks of rows earn, from `first_row` on."""

    paths: Paths
    table: Table
    shares: Shares
    values: Array  # (n_rows, n_cells, n_outputs)
    columns: Array  # the places, in `paths.columns`, of those that are read
    first_row: int
    block_size: int
    # Per thread, with a block's rows along the last axis:
    tiles: Array  # per column in use
    credits: Array
    is_listed: Array  # per level code; all zero between splits

    def __init__(self, paths: Paths, table: Table, shares: Shares, values: Array) -> None:
        self.paths, self.table, self.shares, self.values = paths, table, shares, values
        self.columns = np.arange(len(paths.columns))
        self.n_tasks = self.first_row = 0

    def allocate(self, n_threads: int) -> None:
        """Call `size_blocks`, and make the subclass's own scratch."""
        raise NotImplementedError

    def size_blocks(self, n_threads: int, most_rows: int, scratch_per_row: int) -> int:
        n_columns, n_credits = len(self.paths.columns), len(self.shares.starts) - 1
        most_rows = min(most_rows, MOST_SCRATCH // (n_columns + n_credits + scratch_per_row) + 1)
        self.block_size = size = in_lanes(min(most_rows, -(-self.table.n_rows // n_threads)))
        self.tiles = aligned_empty((n_threads, n_columns, size), np.float64)
        self.tiles[:] = 0  # spare lanes compute too, and need valid codes
        self.credits = aligned_empty((n_threads, n_credits, size), np.float64)
        self.is_listed = np.zeros((n_threads, self.paths.n_codes + 1), np.int8)
        return size

    def explain(self, row_work: int, n_jobs: int | None) -> None:
        n_rows = self.table.n_rows
        with Team.for_work(min(row_work * n_rows // THREAD_WORK, n_rows // LANES), n_jobs) as team:
            self.allocate(team.size)
            batch = team.size * self.block_size * (1 + BATCH_WORK // (row_work * self.block_size))
            for first in range(0, n_rows, batch):
                self.first_row = first
                self.n_tasks = -(-min(batch, n_rows - first) // self.block_size)
                self.do_batch(team)

    def do_batch(self, team: Team) -> None:
        team.do(self)

    def explain_tree(self, tree: int, n_rows: int, thread: int) -> None:
        """Add to the thread's credits."""
        raise NotImplementedError

    @kernel
    def run(self, task: int, thread: int) -> None:
        paths, begin = self.paths, self.first_row + task * self.block_size
        n_rows = minimum(self.block_size, self.table.n_rows - begin)
        for i in range(len(self.columns)):
            place = self.columns[i]
            self.table.read(paths.columns[place], begin, self.tiles[thread, place][:n_rows])
        credits, values = self.credits[thread], self.values[begin:]
        starts, cells, shares = self.shares.starts, self.shares.cells, self.shares.shares
        for output in range(values.shape[2]):
            clear(flat(credits))
            for tree in range(output, len(paths.starts) - 1, values.shape[2]):
                self.explain_tree(tree, n_rows, thread)
            for row in range(n_rows):
                for credit in range(len(credits)):
                    for i in range(starts[credit], starts[credit + 1]):
                        values[row, cells[i], output] += shares[i] * credits[credit, row]


def in_lanes(n_rows: int) -> int:
    return -(-n_rows // LANES) * LANES


@inline
def send_left(paths: Paths, node: int, tile: Array, is_listed: Array, goes_left: Array) -> None:
    """Mark the rows that a split sends left as HOT, and the others as 0."""
    values = tile[paths.column[node]]
    threshold, if_missing = paths.threshold[node], HOT * (paths.missing_left[node] != 0)
    if paths.kind[node] == THRESHOLD:
        for row in range(0, len(values), LANES):
            value = load(values, row, LANES)
            if_not = where(value == value, 0, if_missing)
            store(goes_left, row, where(value <= threshold, HOT, if_not))
        return
    levels = paths.levels[paths.level_starts[node] : paths.level_starts[node + 1]]
    for i in range(len(levels)):
        is_listed[levels[i]] = HOT
    for row in range(len(values)):
        if_known = is_listed[int(minimum(values[row], len(is_listed) - 1.0))]
        goes_left[row] = where(values[row] == values[row], if_known, if_missing)
    for i in range(len(levels)):
        is_listed[levels[i]] = 0


@inline
def divide(was_hot: Array, hot_left: Array, hot_right: Array) -> None:
    """After `send_left` into `hot_left`, share out the rows that were hot between the edges."""
    for row in range(0, len(was_hot), LANES):
        before = load(was_hot, row, LANES)
        left = load(hot_left, row, LANES) & before
        store(hot_left, row, left)
        store(hot_right, row, before - left)
