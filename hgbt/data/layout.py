"""The training rows' bin numbers, stored by row so that histograms fill quickly.

A histogram is one flat run of cells, with a stretch for each feature. The features are divided into
groups, each of which one thread fills and searches while its cells are in cache.

Byte columns are packed up to eight to a *lane*, one 64-bit word per row, whose cells fit the first
level of cache. A *block* keeps up to four lanes of a row side by side, in half a cache line.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array

from hgbt.data.binned import BYTES, ENTRIES, WORDS, BinnedColumns
from hgbt.runtime.compiler import kernel
from hgbt.runtime.structs import Job, Struct
from hgbt.runtime.team import Team
from hgbt.runtime.vectors import smaller
from hgbt.runtime.views import Array, aligned_empty, flat, reinterpret

LANE_BYTES, BLOCK_LANES = 8, 4
LINE_CELLS = 4  # per cache line
CHUNK = 1024
GROUP = np.dtype(
    [
        ("store", np.int64),
        ("begin", np.int64),  # lanes, columns of words or matrices of entries, as the store has it
        ("end", np.int64),
        ("first_member", np.int64),
        ("end_member", np.int64),
        ("first_cell", np.int64),
        ("end_cell", np.int64),
    ]
)


class Layout(Struct):
    binned: BinnedColumns
    first_cells: Array  # where each feature's stretch of the histogram begins
    members: Array  # the features, in the order of their stretches
    groups: Array
    blocks: Array  # like groups, but as large as can be filled in one pass over the rows
    lanes: Array  # (n_blocks, n_rows, lanes per block)
    lane_starts: Array  # the first byte column of each lane
    column_cells: Array  # the cell for code 0 of each column of bytes, then of words
    row_starts: Array  # (n_matrices, n_rows + 1): the sparse entries, as CSR
    entry_cells: Array

    def __init__(self, binned: BinnedColumns, team: Team, n_sharers: int) -> None:
        """Lay the data out for `n_sharers` threads that work on one tree."""
        self.binned, features = binned, binned.features
        n_bytes, n_words = len(binned.bytes), len(binned.words)
        first_column = np.array([0, n_bytes, n_bytes + n_words])
        columns = first_column[features["store"]] + features["place"]
        self.members = np.lexsort((features["first_code"], columns))
        sizes = np.zeros(n_bytes + n_words + len(binned.starts) - 1, np.int64)
        np.maximum.at(sizes, columns, features["first_code"] + features["n_codes"])
        # Whole lines keep threads apart. An odd number spreads columns over the cache's sets.
        dense = slice(0, n_bytes + n_words)
        sizes[dense] = (-(-sizes[dense] // LINE_CELLS) | 1) * LINE_CELLS
        self.column_cells = np.append(0, np.cumsum(sizes))
        self.first_cells = self.column_cells[columns] + features["first_code"]
        self.n_cells = int(self.column_cells[-1]) + LINE_CELLS  # the search reads whole vectors
        self._member_starts = np.searchsorted(columns[self.members], np.arange(len(sizes) + 1))

        lane_groups, lane_blocks = self._pack_lanes(team, n_sharers)
        others = [
            self._group(WORDS, i, i + 1, n_bytes + i, n_bytes + i + 1) for i in range(n_words)
        ]
        others += self._transpose_entries(n_bytes + n_words, n_sharers)
        self.groups = np.array(lane_groups + others, GROUP)
        self.blocks = np.array(lane_blocks + others, GROUP)
        self.updates_per_row = n_bytes + n_words + len(self.entry_cells) / max(1, binned.n_rows)

    def _group(self, store: int, begin: int, end: int, first_column: int, end_column: int) -> tuple:
        bounds = [first_column, end_column]
        return store, begin, end, *self._member_starts[bounds], *self.column_cells[bounds]

    def _pack_lanes(self, team: Team, n_sharers: int) -> tuple[list, list]:
        n_bytes, n_rows = self.binned.bytes.shape
        n_lanes = -(-n_bytes // LANE_BYTES)
        if n_lanes < BLOCK_LANES:  # narrower lanes, so that the threads get equal shares
            n_lanes = min(n_bytes, BLOCK_LANES, -(-n_lanes // n_sharers) * n_sharers)
        n_blocks = -(-n_lanes // BLOCK_LANES)
        block_lanes = -(-n_lanes // max(1, n_blocks))
        self.lane_starts = np.arange(n_lanes + 1) * n_bytes // max(1, n_lanes)
        self.lanes = aligned_empty((n_blocks, n_rows, block_lanes))
        job = _Interleaving()
        job.n_tasks, job.columns = -(-n_rows // CHUNK), self.binned.bytes
        job.lanes, job.lane_starts = self.lanes, self.lane_starts
        team.do(job)

        def divide(n_shares: int) -> list:
            cuts = {*range(0, n_lanes, max(1, block_lanes))}
            cuts |= {share * n_lanes // n_shares for share in range(n_shares + 1)}
            starts = self.lane_starts
            return [
                self._group(BYTES, a, b, starts[a], starts[b]) for a, b in pairwise(sorted(cuts))
            ]

        return divide(n_sharers), divide(1)

    def _transpose_entries(self, first_column: int, n_sharers: int) -> list:
        """Split the sparse features into a matrix for each thread, of about equal work."""
        binned = self.binned
        cells = self.column_cells[first_column:]
        work = cells - cells[0] + binned.starts / 16
        cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], n_sharers + 1))).tolist()
        self.row_starts = np.empty((len(cuts) - 1, binned.n_rows + 1), np.int64)
        self.entry_cells = np.empty(len(binned.entry_bins), np.uint32)
        groups = []
        for matrix, (begin, end) in enumerate(pairwise(cuts)):
            starts = binned.starts[begin : end + 1]
            entries = slice(starts[0], starts[-1])
            values = np.repeat(cells[begin:end].astype(np.uint32), np.diff(starts))
            values += binned.entry_bins[entries]
            offsets = (starts - starts[0]).astype(np.int32 if len(values) < 2**31 else np.int64)
            shape = binned.n_rows, end - begin
            by_row = csc_array((values, binned.entry_rows[entries], offsets), shape).tocsr()
            self.row_starts[matrix], self.entry_cells[entries] = (
                by_row.indptr + starts[0],
                by_row.data,
            )
            groups.append(
                self._group(ENTRIES, matrix, matrix + 1, first_column + begin, first_column + end)
            )
        return groups


class _Interleaving(Job):
    columns: Array
    lanes: Array
    lane_starts: Array

    @kernel
    def run(self, task: int, thread: int) -> None:
        _, n_rows, block_lanes = self.lanes.shape
        begin, end = task * CHUNK, smaller((task + 1) * CHUNK, n_rows)
        stride = block_lanes * LANE_BYTES
        for lane in range(len(self.lane_starts) - 1):
            block = reinterpret(flat(self.lanes[lane // block_lanes]), np.uint8)
            first = self.lane_starts[lane]
            for column in range(first, self.lane_starts[lane + 1]):
                codes, offset = (
                    self.columns[column],
                    lane % block_lanes * LANE_BYTES + column - first,
                )
                for row in range(begin, end):
                    block[row * stride + offset] = codes[row]
