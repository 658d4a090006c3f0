"""The training rows' bin numbers, stored by row so that histograms fill quickly.

A histogram is one flat run of cells, with a cell for each bin of each feature. Here a, b and c are
columns of bytes, which two threads share. d has 16-bit bins, and e, f and g are sparse. The padding
between columns is left out:

    cells       a a a a | b b b b | c c c c | d d d d d d d d | e e f f g g
    segments    0       | 1       | 2       | 3               | 4
    groups      0                 | 1       | 2               | 3

    row 0       pack [a b]          pack [c]  d                 (e, 1)
    row 1       pack [a b]          pack [c]  d
    row 2       pack [a b]          pack [c]  d                 (f, 1) (g, 1)

One thread fills a *group* and searches it while it is in cache. The search takes a *segment* at a
time: one column's cells, or a few hundred of the sparse features' cells.

A *pack* is one 64-bit word per row, with the bins of up to eight byte columns. Its cells fit the
first level of cache. A *block* keeps up to four packs of a row side by side, in half a cache line.
"""

from itertools import pairwise

import numpy as np

from hgbt.binning.columns import BYTES, ENTRIES, WORDS, BinnedColumns
from hgbt.jit.compiler import kernel
from hgbt.jit.records import Record
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team
from hgbt.jit.vectors import minimum
from hgbt.jit.views import Array, aligned_empty, flat, reinterpret

PACK_BYTES, BLOCK_PACKS = 8, 4
LINE_CELLS = 4  # per cache line
SEGMENT_CELLS = 256
CHUNK = 1024


class Group(Record):
    """The cells that one thread fills and searches, and the data that it reads for them."""

    store: int
    begin: int  # packs, columns of words or matrices of entries, as the store has it
    end: int
    first_segment: int
    end_segment: int
    first_cell: int
    end_cell: int


GROUP = Group.dtype()


class Layout(Struct):
    binned: BinnedColumns
    first_cells: Array  # per feature
    carries: Array  # per pair of cells: false if it begins a feature or a column
    owners: Array  # per pair of cells: its feature if that is screened, else -1
    segment_cells: Array  # where each segment begins
    segment_members: Array  # where its features begin in `members`
    is_screened: Array  # per segment: whether it has features that `screen` rates first
    has_flags: Array  # per segment: whether its cells are filled by code, and then spread out
    members: Array  # the features that are not screened, in the order of their cells
    groups: Array
    blocks: Array  # like groups, but as large as can be filled in one pass over the rows
    packs: Array  # (n_blocks, n_rows, packs per block)
    pack_starts: Array  # the first byte column of each pack
    column_cells: Array  # the cell for code 0 of each column of bytes, then of words
    row_starts: Array  # (n_matrices, n_rows + 2): the sparse entries, as CSR
    entry_cells: Array

    def __init__(self, binned: BinnedColumns, team: Team, n_sharers: int) -> None:
        """Lay the data out for `n_sharers` threads that work on one tree."""
        self.binned, features = binned, binned.features
        n_bytes, n_words = len(binned.bytes), len(binned.words)
        first_column = np.array([0, n_bytes, n_bytes + n_words])
        columns = first_column[features["store"]] + features["place"]
        sizes = np.zeros(n_bytes + n_words + len(binned.spans), np.int64)
        offsets = np.where(
            features["is_flag"], 2 * features["first_code"] + 2, features["first_code"]
        )
        np.maximum.at(sizes, columns, offsets + features["n_codes"])
        # Whole lines keep threads apart. An odd number spreads columns over the cache's sets.
        dense = slice(0, n_bytes + n_words)
        sizes[dense] = (-(-sizes[dense] // LINE_CELLS) | 1) * LINE_CELLS
        self.column_cells = np.append(0, np.cumsum(sizes))
        self.first_cells = self.column_cells[columns] + offsets
        self.n_cells = int(self.column_cells[-1]) + LINE_CELLS  # the search reads whole vectors
        self._find_segments(n_bytes + n_words)

        pack_groups, pack_blocks = self._pack_bytes(team, n_sharers)
        others = [
            self._group(WORDS, i, i + 1, n_bytes + i, n_bytes + i + 1) for i in range(n_words)
        ]
        others += self._transpose_entries(n_bytes + n_words, n_sharers)
        self.groups = np.array(pack_groups + others, GROUP)
        self.blocks = np.array(pack_blocks + others, GROUP)
        self.updates_per_row = n_bytes + n_words + len(self.entry_cells) / max(1, binned.n_rows)

    def _group(self, store: int, begin: int, end: int, first_column: int, end_column: int) -> tuple:
        cells = self.column_cells[[first_column, end_column]]
        return store, begin, end, *self.segment_cells.searchsorted(cells), *cells

    def _find_segments(self, n_dense: int) -> None:
        features, cells = self.binned.features, self.column_cells
        self.carries = np.ones(cells[-1] // 2, np.uint8)
        self.carries[self.first_cells // 2] = self.carries[cells[:-1] // 2] = 0
        begins_segment = np.ones(len(cells), bool)
        begins_segment[n_dense + 1 : -1] = np.diff(cells[n_dense:-1] // SEGMENT_CELLS)
        self._segment_columns = np.flatnonzero(begins_segment)
        self.segment_cells = cells[begins_segment]
        # A screen sees a feature's cells only, so it cannot try the missing values on the left.
        is_plain = (features["default_bin"] == 0) & (features["has_missing"] == 0)
        screened, others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
        self.members = others[np.argsort(self.first_cells[others])]
        self.segment_members = self.first_cells[self.members].searchsorted(self.segment_cells)
        n_pairs = features["n_codes"][screened] // 2
        shifts = self.first_cells[screened] // 2 - (np.cumsum(n_pairs) - n_pairs)
        self.owners = np.full(len(self.carries), -1, np.int32)
        self.owners[np.arange(n_pairs.sum()) + shifts.repeat(n_pairs)] = screened.repeat(n_pairs)
        self.has_flags = np.zeros(len(self.segment_cells), np.uint8)
        self.has_flags[
            self.segment_cells.searchsorted(self.first_cells[features["is_flag"] > 0]) - 1
        ] = 1
        self.is_screened = np.zeros(len(self.segment_cells), np.uint8)
        self.is_screened[
            self.segment_cells.searchsorted(self.first_cells[screened], "right") - 1
        ] = 1

    def _pack_bytes(self, team: Team, n_sharers: int) -> tuple[list, list]:
        n_bytes, n_rows = self.binned.bytes.shape
        n_packs = -(-n_bytes // PACK_BYTES)
        if n_packs < BLOCK_PACKS:  # narrower packs, so that the threads get equal shares
            n_packs = min(n_bytes, BLOCK_PACKS, -(-n_packs // n_sharers) * n_sharers)
        n_blocks = -(-n_packs // BLOCK_PACKS)
        block_packs = -(-n_packs // max(1, n_blocks))
        self.pack_starts = np.arange(n_packs + 1) * n_bytes // max(1, n_packs)
        self.packs = aligned_empty((n_blocks, n_rows, block_packs))
        job = _Interleaving()
        job.n_tasks, job.columns = -(-n_rows // CHUNK), self.binned.bytes
        job.packs, job.pack_starts = self.packs, self.pack_starts
        team.do(job)

        def divide(n_shares: int) -> list:
            cuts = {*range(0, n_packs, max(1, block_packs))}
            cuts |= {share * n_packs // n_shares for share in range(n_shares + 1)}
            starts = self.pack_starts
            return [
                self._group(BYTES, a, b, starts[a], starts[b]) for a, b in pairwise(sorted(cuts))
            ]

        return divide(n_sharers), divide(1)

    def _transpose_entries(self, first_column: int, n_sharers: int) -> list:
        """Split the sparse features into a matrix for each thread, of about equal work."""
        binned = self.binned
        cells = self.column_cells[first_column:]
        places = self._segment_columns[self._segment_columns >= first_column] - first_column
        starts = np.append(0, np.cumsum(np.diff(binned.spans)))
        work = (cells - cells[0] + starts / 16)[places]
        shares = work.searchsorted(work[-1] * (np.arange(n_sharers + 1) / n_sharers))
        cuts = sorted(set(places[shares].tolist()))
        self.row_starts = np.zeros((len(cuts) - 1, binned.n_rows + 2), np.int64)
        self.entry_cells = np.empty(starts[-1], np.uint32)
        groups = []
        for matrix, (begin, end) in enumerate(pairwise(cuts)):
            self.row_starts[matrix, :2] = starts[begin]
            _transpose(binned, begin, end, cells, self.row_starts[matrix], self.entry_cells)
            groups.append(
                self._group(ENTRIES, matrix, matrix + 1, first_column + begin, first_column + end)
            )
        return groups


@kernel
def _transpose(
    binned: BinnedColumns, begin: int, end: int, first_cells: Array, row_starts: Array, cells: Array
) -> None:
    """List the cells of some sparse columns by row. `row_starts[row + 1]` is the row's cursor."""
    rows, spans = binned.entry_rows, binned.spans
    for column in range(begin, end):
        for entry in range(spans[column, 0], spans[column, 1]):
            row_starts[rows[entry] + 2] += 1
    for row in range(2, len(row_starts)):
        row_starts[row] += row_starts[row - 1]
    for column in range(begin, end):
        for entry in range(spans[column, 0], spans[column, 1]):
            cells[row_starts[rows[entry] + 1]] = first_cells[column] + binned.entry_bins[entry]
            row_starts[rows[entry] + 1] += 1


class _Interleaving(Job):
    columns: Array
    packs: Array
    pack_starts: Array

    @kernel
    def run(self, task: int, thread: int) -> None:
        _, n_rows, block_packs = self.packs.shape
        begin, end = task * CHUNK, minimum((task + 1) * CHUNK, n_rows)
        stride = block_packs * PACK_BYTES
        for pack in range(len(self.pack_starts) - 1):
            block = reinterpret(flat(self.packs[pack // block_packs]), np.uint8)
            first = self.pack_starts[pack]
            for column in range(first, self.pack_starts[pack + 1]):
                codes = self.columns[column]
                offset = pack % block_packs * PACK_BYTES + column - first
                for row in range(begin, end):
                    block[row * stride + offset] = codes[row]
