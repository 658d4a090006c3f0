"""Which rows are in which node.

The rows are cut into *shards*. Each shard keeps its own row numbers ordered by node, and
ascending within one, so threads split a node without meeting:

    shard 0   [ 0 2 3 | 1 4 ]      shard 1   [ 6 9 | 5 7 8 ]
                left   right                  left   right
"""

import numpy as np

from hgbt.binning.bundling import BYTE_CODES
from hgbt.binning.columns import BYTES, NO_DEFAULT, WORDS, BinnedColumns, Feature
from hgbt.jit.compiler import kernel, outlined
from hgbt.jit.intrinsics import count_bits
from hgbt.jit.permutes import can_permute, permute
from hgbt.jit.structs import Job, Struct
from hgbt.jit.vectors import load, minimum, store
from hgbt.jit.views import Array, copy
from hgbt.learners.cpu.records import NONE, Trees
from hgbt.table.table import count_below

BEGIN, END = range(2)
MIN_SHARD, MAX_SHARD = 2048, 2**17
AHEAD = 64  # rows by which prefetching leads, so that as many past a node's end may be read
SEARCH_COST = 32  # sparse entries that are as quick to pass over as one row is to look up
# For each byte, the numbers of its set bits and then of the others.
ORDERS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)


def shard_bounds(n_rows: int, n_threads: int) -> Array:
    if n_rows < MIN_SHARD * n_threads:
        n_shards = max(1, n_rows // MIN_SHARD)
    else:
        n_shards = n_threads * -(-n_rows // (MAX_SHARD * n_threads))
    return np.arange(n_shards + 1) * n_rows // n_shards


class RowSample(Struct):
    """The rows that a round's trees are grown on, listed from the start of each shard."""

    bounds: Array
    sizes: Array
    rows: Array  # empty where all rows take part
    n_total: int  # over the cluster

    def __init__(self, n_rows: int, n_total: int, n_threads: int, is_partial: bool) -> None:
        self.bounds, self.n_total = shard_bounds(n_rows, n_threads), n_total
        self.sizes = np.diff(self.bounds)
        self.rows = np.arange(n_rows if is_partial else 0, dtype=np.uint32)


class Partition(Struct):
    binned: BinnedColumns
    trees: Trees
    bounds: Array
    rows: Array
    ranges: Array  # (n_shards, max_nodes, 2)
    orders: Array
    marks: Array  # per row; zero between uses
    spare_rows: Array  # per thread
    sides: Array  # per thread: for each stored code, whether it goes left

    def __init__(self, binned: BinnedColumns, trees: Trees, bounds: Array, n_threads: int) -> None:
        self.binned, self.trees, self.bounds = binned, trees, bounds
        self.rows = np.zeros(binned.n_rows + AHEAD, np.uint32)
        self.ranges = np.zeros((len(bounds) - 1, trees.nodes.shape[1] + 8, 2), np.uint32)
        self.orders = ORDERS.ravel()
        self.marks = np.zeros(binned.n_rows, np.uint8)
        self.spare_rows = np.empty((n_threads, np.diff(bounds).max() + 16), np.uint32)
        n_codes = max(BYTE_CODES, binned.features["n_bins"].max(initial=0) + 1)
        self.sides = np.empty((n_threads, n_codes + 64), np.uint8)

    @kernel
    def rows_of(self, shard: int, node: int) -> Array:
        return self.rows[self.ranges[shard, node, BEGIN] : self.ranges[shard, node, END]]

    @kernel
    def restart(self, shard: int) -> None:
        """Put all of a shard's rows in the root."""
        rows, begin, end = self.rows, self.bounds[shard], self.bounds[shard + 1]
        for row in range(begin, end):
            rows[row] = row
        self.ranges[shard, 0, BEGIN], self.ranges[shard, 0, END] = begin, end

    @kernel
    def follow_tree(self, shard: int, output: int, thread: int) -> None:
        """Take all of a shard's rows to their leaves."""
        self.restart(shard)
        for node in range(self.trees.n_nodes[output]):
            if self.trees.nodes[output, node].left != NONE:
                self.split(shard, output, node, thread)

    @kernel
    def rows_before(self, leaf: int) -> int:
        """Return where a leaf's rows would begin, if the shards' lists were merged."""
        n_rows = 0
        for shard in range(len(self.ranges)):
            n_rows += self.ranges[shard, leaf, BEGIN] - self.bounds[shard]
        return n_rows

    @kernel
    def split(self, shard: int, output: int, node: int, thread: int) -> None:
        """Share a node's rows between its children."""
        binned, rows = self.binned, self.rows_of(shard, node)
        feature = binned.features[self.trees.splits[output, node].feature]
        sides, spare = self.sides[thread], self.spare_rows[thread]
        self.choose_sides(output, node, sides)
        if feature.store == WORDS:
            n_left = _divide(rows, binned.words[feature.place], sides, spare, self.orders)
        elif feature.store == BYTES:
            n_left = _divide(rows, binned.bytes[feature.place], sides, spare, self.orders)
        else:
            n_left = self.divide_by_entries(rows, feature, sides, spare) if len(rows) else 0
        ranges, left = self.ranges[shard], self.trees.nodes[output, node].left
        ranges[left, BEGIN], ranges[left + 1, END] = ranges[node, BEGIN], ranges[node, END]
        ranges[left, END] = ranges[left + 1, BEGIN] = ranges[node, BEGIN] + n_left

    @kernel
    def divide_by_entries(self, rows: Array, feature: Feature, sides: Array, spare: Array) -> int:
        """Divide rows by a sparse feature, marking those that go the other way than its default.

        A few rows are sought among the entries; for more, a pass over the entries is quicker.
        """
        binned, marks, usual = self.binned, self.marks, sides[feature.default_bin]
        start = binned.spans[feature.place, 0]
        column = binned.entry_rows[start : binned.spans[feature.place, 1]]
        begin, end = count_below(column, rows[0]), count_below(column, rows[len(rows) - 1] + 1)
        stored, bins = column[begin:end], binned.entry_bins[start + begin : start + end]
        n_sought, n_passed = (
            (len(rows), 0) if SEARCH_COST * len(rows) < len(stored) else (0, len(stored))
        )
        for i in range(n_sought):
            entry = minimum(count_below(stored, rows[i]), len(stored) - 1)
            marks[rows[i]] = (sides[bins[entry]] ^ usual) & (stored[entry] == rows[i])
        for entry in range(n_passed):
            marks[stored[entry]] = sides[bins[entry]] ^ usual
        sides[0], sides[1] = usual, 1 - usual
        n_left = _divide(rows, marks, sides, spare, self.orders)
        for i in range(n_sought):
            marks[rows[i]] = 0
        for entry in range(n_passed):
            marks[stored[entry]] = 0
        return n_left

    @kernel
    def choose_sides(self, output: int, node: int, sides: Array) -> None:
        split = self.trees.splits[output, node]
        feature = self.binned.features[split.feature]
        bins, last_bin = sides[feature.first_code :], split.last_bin
        is_bundled = feature.store == BYTES and feature.default_bin != NO_DEFAULT
        if is_bundled:  # the codes of the bundle's other members stand for the default bin
            usual = feature.default_bin <= last_bin
            for code in range(BYTE_CODES):
                sides[code] = usual
        for b in range(feature.n_bins):
            bins[b] = b <= last_bin
        levels = self.trees.levels[output, node]
        for i in range(split.n_levels):
            bins[levels[i]] = 1
        if feature.has_missing or not is_bundled:
            bins[feature.n_bins] = split.missing_left


@outlined
def _divide(rows: Array, codes: Array, sides: Array, spare: Array, orders: Array) -> int:
    """Move the rows that go left to the front, keeping order, and count them.

    Eight rows' sides make a byte, which picks a shuffle from `orders`. Whole vectors are stored,
    and the next ones overwrite what lies past the bar:

        rows         10 11 12 13 14 15 16 17
        goes left     1  0  0  1  1  0  1  0
        to rows      10 13 14 16 | 11 12 15 17
        to spare     11 12 15 17 | 10 13 14 16     copied behind the left rows in the end
    """
    n_left, whole = 0, len(rows) & -8 if can_permute() else 0
    for i in range(0, whole, 8):
        goes_left = 0
        for j in range(7, -1, -1):
            goes_left += goes_left + sides[codes[rows[i + j]]]
        eight = load(rows, i, 8)
        store(rows, n_left, permute(eight, load(orders, 8 * goes_left, 8)))
        store(spare, i - n_left, permute(eight, load(orders, 8 * (goes_left ^ 255), 8)))
        n_left += count_bits(goes_left)
    for i in range(whole, len(rows)):
        row = rows[i]
        rows[n_left] = spare[i - n_left] = row
        n_left += sides[codes[row]]
    copy(rows[n_left:], spare[: len(rows) - n_left])
    return n_left


class Splitting(Job):
    """Splits one node in every shard, or with `node` negative fills the root from the sample."""

    partition: Partition
    sample: RowSample
    output: int
    node: int

    def __init__(self, partition: Partition, sample: RowSample) -> None:
        self.n_tasks, self.partition, self.sample = 0, partition, sample
        self.output = self.node = 0

    @kernel
    def run(self, task: int, thread: int) -> None:
        partition, sample, n_shards = self.partition, self.sample, len(self.sample.sizes)
        for shard in range(task * n_shards // self.n_tasks, (task + 1) * n_shards // self.n_tasks):
            if self.node >= 0:
                partition.split(shard, self.output, self.node, thread)
            elif len(sample.rows):
                begin, end = sample.bounds[shard], sample.bounds[shard] + sample.sizes[shard]
                copy(partition.rows[begin:], sample.rows[begin:end])
                partition.ranges[shard, 0, BEGIN], partition.ranges[shard, 0, END] = begin, end
            else:
                partition.restart(shard)
