"""Sums of gradients by bin.

Only the smaller child of a split is summed from its rows; the larger is its parent less that one.
Finished histograms are cumulative, so a cell holds the sums for "this bin and all below go left".
"""

import numpy as np

from hgbt.binning.columns import BYTES, WORDS
from hgbt.jit.compiler import inline, kernel, outlined
from hgbt.jit.intrinsics import prefetch, shift_right
from hgbt.jit.structs import Job, Struct
from hgbt.jit.vectors import Numbers, load, minimum, shuffle, store, vector_of
from hgbt.jit.views import Array, aligned_empty, clear, flat
from hgbt.learners.cpu.fixed_point import FixedPoint
from hgbt.learners.cpu.layout import BLOCK_PACKS, PACK_BYTES, Group, Layout
from hgbt.learners.cpu.partition import AHEAD, BEGIN, END, Partition

BATCH = 4096  # rows gathered at once
PACK_ROOM = BATCH + 8  # not a power of two, or a row's packs would share a cache set


class HistogramBuilder(Struct):
    layout: Layout
    partition: Partition
    gradients: FixedPoint
    batch_terms: Array  # per thread
    batch_packs: Array  # per thread
    one_row: Array  # what a row adds to a plane of counts

    def __init__(self, layout: Layout, partition: Partition, gradients: FixedPoint, n_threads: int):
        self.layout, self.partition, self.gradients = layout, partition, gradients
        self.batch_terms = aligned_empty((n_threads, 2 * BATCH))
        self.batch_packs = aligned_empty((n_threads, BLOCK_PACKS * PACK_ROOM))
        self.one_row = np.array([0, 1])

    @kernel
    def add_rows(
        self, group: Group, output: int, node: int, shard: int, histogram: Array, thread: int
    ) -> None:
        """Add the rows that a shard has in a node to a group's cells.

        `terms` are what the rows add: their gradients, hessians and counts of one.
        """
        layout, ranges = self.layout, self.partition.ranges[shard, node]
        for plane in range(len(histogram)):
            terms, step = (self.one_row, 0) if plane else (self.gradients.cells(output), 2)
            for begin in range(ranges[BEGIN], ranges[END], BATCH):
                n_rows = minimum(BATCH, ranges[END] - begin)
                rows = self.partition.rows[begin : begin + n_rows + AHEAD]
                if group.store == BYTES:
                    self.add_packs(group, rows, terms, step, histogram[plane], thread)
                elif group.store == WORDS:
                    first_cell = layout.column_cells[len(layout.binned.bytes) + group.begin]
                    sums = histogram[plane][2 * first_cell :]
                    _add_words(layout.binned.words[group.begin], rows, terms, step, sums)
                else:
                    starts = layout.row_starts[group.begin]
                    _add_entries(starts, layout.entry_cells, rows, terms, step, histogram[plane])

    @kernel
    def add_packs(
        self, group: Group, rows: Array, terms: Array, step: int, sums: Array, thread: int
    ) -> None:
        """Gather a batch from memory once, then pass over it for each pack."""
        layout, n_rows = self.layout, len(rows) - AHEAD
        stride, n_packs = layout.packs.shape[2], group.end - group.begin
        block = flat(layout.packs[group.begin // stride])[group.begin % stride :]
        batch_terms, batch_packs = self.batch_terms[thread], self.batch_packs[thread]
        if n_packs == BLOCK_PACKS:
            _gather(block, BLOCK_PACKS, BLOCK_PACKS, rows, terms, step, batch_packs, batch_terms)
        else:
            _gather(block, stride, n_packs, rows, terms, step, batch_packs, batch_terms)
        for pack in range(n_packs):
            first = layout.pack_starts[group.begin + pack]
            first_cells = layout.column_cells[first : layout.pack_starts[group.begin + pack + 1]]
            _add_pack(batch_packs[pack * PACK_ROOM :][:n_rows], batch_terms, first_cells, sums)


@inline
def _gather(
    block: Array,
    stride: int,
    n_packs: int,
    rows: Array,
    terms: Array,
    step: int,
    batch_packs: Array,
    batch_terms: Array,
) -> None:
    for i in range(len(rows) - AHEAD):
        row, later = rows[i], rows[i + AHEAD]
        prefetch(block, stride * later)
        prefetch(terms, step * later)
        store(batch_terms, 2 * i, load(terms, step * row, 2))
        for pack in range(BLOCK_PACKS):
            if pack < n_packs:
                batch_packs[pack * PACK_ROOM + i] = block[stride * row + pack]


@inline
def _add(sums: Array, cell: int, value: Numbers) -> None:
    store(sums, 2 * cell, load(sums, 2 * cell, 2) + value)


@inline
def _column_sums(sums: Array, first_cells: Array, column: int) -> Array:
    return sums[2 * first_cells[minimum(column, len(first_cells) - 1)] :]


@outlined
def _add_pack(words: Array, terms: Array, first_cells: Array, sums: Array) -> None:
    width = len(first_cells)
    if width == 8:  # a constant width compiles to a loop with no tests in it
        _add_columns(words, terms, first_cells, sums, 8)
    elif width == 7:
        _add_columns(words, terms, first_cells, sums, 7)
    elif width == 6:
        _add_columns(words, terms, first_cells, sums, 6)
    elif width == 5:
        _add_columns(words, terms, first_cells, sums, 5)
    else:
        _add_columns(words, terms, first_cells, sums, minimum(width, 4))


@inline
def _add_columns(words: Array, terms: Array, first_cells: Array, sums: Array, width: int) -> None:
    columns = (  # a tuple stays in registers
        _column_sums(sums, first_cells, 0),
        _column_sums(sums, first_cells, 1),
        _column_sums(sums, first_cells, 2),
        _column_sums(sums, first_cells, 3),
        _column_sums(sums, first_cells, 4),
        _column_sums(sums, first_cells, 5),
        _column_sums(sums, first_cells, 6),
        _column_sums(sums, first_cells, 7),
    )
    for i in range(len(words)):
        word, term = words[i], load(terms, 2 * i, 2)
        for column in range(PACK_BYTES):
            if column >= width:
                break
            _add(columns[column], word & 255, term)
            word = shift_right(word, 8)


@outlined
def _add_words(codes: Array, rows: Array, terms: Array, step: int, sums: Array) -> None:
    for i in range(len(rows) - AHEAD):
        prefetch(codes, rows[i + AHEAD])
        prefetch(terms, step * rows[i + AHEAD])
        _add(sums, codes[rows[i]], load(terms, step * rows[i], 2))


@outlined
def _add_entries(
    starts: Array, entries: Array, rows: Array, terms: Array, step: int, sums: Array
) -> None:
    for i in range(len(rows) - AHEAD):
        prefetch(starts, rows[i + AHEAD])
        prefetch(terms, step * rows[i + AHEAD])
        prefetch(entries, starts[rows[i + AHEAD // 2]])
        row = rows[i]
        term = load(terms, step * row, 2)
        for entry in range(starts[row], starts[row + 1]):
            _add(sums, entries[entry], term)


@kernel
def spread_flags(cells: Array) -> None:
    """Move each flag's sums from the cell of its code to the second of its own two cells."""
    for code in range(len(cells) // 4 - 1, -1, -1):
        flag = load(cells, 2 * code, 2)
        store(cells, 4 * code, shuffle(vector_of(0, 0), flag, 0, 1, 2, 3))


@kernel
def fill_default(cells: Array, default_bin: int, total: Numbers) -> None:
    """Give a feature's default bin, whose rows are not stored, what its other bins leave."""
    for i in range(0, len(cells), 2):
        total -= load(cells, i, 2)
    _add(cells, default_bin, total)


@outlined
def accumulate(cells: Array, carries: Array, total: Numbers, parent: Array) -> None:
    """Make the cells of some features cumulative, and take them from their parent's if given.

    A cell becomes the node's total less the feature's later cells, so bin 0 need not be filled.
    This runs backwards over pairs of cells, and `carries` is 0 at a feature's first pair.
    For the counts of a node of 14 rows:

        feature       a  a    a  a    b  b
        carries       0       1       0
        cells         ?  3    5  2    ?  6
        later cells  10  7    2  0    6  0
        cumulative    4  7   12 14    8 14
        parent        9 15   22 30   10 30
        sibling       5  8   10 16    2 16     written over the parent
    """
    totals, zero, later = _twice(total), vector_of(0, 0), vector_of(0, 0, 0, 0)
    for pair in range(len(carries) - 1, -1, -1):
        low, high = load(cells, 4 * pair, 2), load(cells, 4 * pair + 2, 2)
        cumulative = totals - shuffle(high, zero, 0, 1, 2, 3) - later
        later = later + (_twice(low) + _twice(high)) if carries[pair] else _twice(zero)
        store(cells, 4 * pair, cumulative)
        if len(parent):
            store(parent, 4 * pair, load(parent, 4 * pair, 4) - cumulative)


@inline
def _twice(cell: Numbers) -> Numbers:
    return shuffle(cell, cell, 0, 1, 0, 1)


class SharedFill(Job):
    """Sums a node of many rows shard by shard, into a histogram for each thread."""

    builder: HistogramBuilder
    partial: Array  # (n_threads, n_planes, 2 * n_cells); zero between uses
    output: int
    node: int

    def __init__(self, builder: HistogramBuilder, n_threads: int) -> None:
        self.n_tasks, self.builder = len(builder.partition.ranges), builder
        shape = n_threads, builder.gradients.n_planes, 2 * builder.layout.n_cells
        self.partial = np.zeros(shape, np.int64)
        self.output = self.node = 0

    @kernel
    def run(self, task: int, thread: int) -> None:
        blocks = self.builder.layout.blocks
        for i in range(len(blocks)):
            self.builder.add_rows(
                blocks[i], self.output, self.node, task, self.partial[thread], thread
            )

    @kernel
    def collect(self, group: Group, histogram: Array) -> None:
        """Move the threads' sums for a group into a histogram."""
        begin, end = 2 * group.first_cell, 2 * group.end_cell
        for thread in range(len(self.partial)):
            for plane in range(len(histogram)):
                sums, part = histogram[plane][begin:end], self.partial[thread, plane][begin:end]
                for i in range(len(sums)):
                    sums[i] += part[i]
                clear(part)
