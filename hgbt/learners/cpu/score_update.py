"""Adds a finished tree to the scores of binned rows."""

import numpy as np

from hgbt.binning.columns import BYTES
from hgbt.jit.compiler import kernel, outlined
from hgbt.jit.intrinsics import count_bits, fetch_add
from hgbt.jit.records import Int8, Int32, Record
from hgbt.jit.structs import Job
from hgbt.jit.vectors import load, minimum, store, vector_of
from hgbt.jit.views import Array, aligned_empty, reinterpret
from hgbt.learners.cpu.partition import Partition
from hgbt.learners.cpu.records import NONE
from hgbt.predict.replay import (
    NO_ROWS,
    SET,
    STEP,
    divide_rows,
    leaf_room,
    mark_above,
    number_leaves,
    place_of,
)
from hgbt.table.table import TILE

MAX_REPLAYED = 127  # splits, beyond which a partition is quicker


class ByteTest(Record):
    """A row goes right if `code + shift > limit`, in signed bytes."""

    column: Int32
    shift: Int8
    limit: Int8


BYTE_TEST = ByteTest.dtype()


class ScoreUpdate(Job):
    """For the rows that the tree grew on, whose leaves the partition knows. A task is a shard."""

    partition: Partition
    scores: Array  # (n_outputs, n_rows)
    weighs_leaves: int
    weights: Array  # integers; empty if all are one
    state: Array  # the round's number, and the output's

    def __init__(
        self, partition: Partition, scores: Array, weights: Array | None, state: Array
    ) -> None:
        """Without `weights`, the rows do not count towards the leaves' weights."""
        self.n_tasks, self.partition, self.scores = len(partition.ranges), partition, scores
        self.weighs_leaves, self.state = weights is not None, state
        self.weights = np.empty(0, np.int64) if weights is None else weights

    @kernel
    def run(self, task: int, thread: int) -> None:
        self.add_leaves(task, self.state[1])

    @kernel
    def add_leaves(self, shard: int, output: int) -> None:
        trees, scores, weights = self.partition.trees, self.scores[output], self.weights
        for node in range(trees.n_nodes[output]):
            if trees.nodes[output, node].left == NONE:
                rows, value = self.partition.rows_of(shard, node), trees.nodes[output, node].value
                for i in range(len(rows)):
                    scores[rows[i]] += value
                weight = 0 if len(weights) else len(rows)
                if len(weights):
                    for i in range(len(rows)):
                        weight += weights[rows[i]]
                if self.weighs_leaves:
                    fetch_add(trees.weights[output], node, weight)


class TraversingScoreUpdate(ScoreUpdate):
    """For rows that the tree grew without, which must first go through its splits.

    Where each split is a test on a byte, they are replayed as in prediction.
    """

    tests: Array  # per thread, as are the rest
    steps: Array
    sets: Array
    leaf_sets: Array
    leaf_nodes: Array
    leaf_values: Array
    leaf_weights: Array
    leaves: Array

    def __init__(
        self, partition: Partition, scores: Array, weights: Array | None, state: Array
    ) -> None:
        super().__init__(partition, scores, weights, state)
        shape = n_threads, n_leaves = len(partition.sides), MAX_REPLAYED + 1
        self.tests, self.steps = np.zeros(shape, BYTE_TEST), np.full(shape, NO_ROWS, STEP)
        self.steps["above"] = SET * (1 + np.arange(n_leaves))
        self.sets = aligned_empty((n_threads, SET * (1 + n_leaves)))
        self.sets[:] = 0
        self.leaf_sets = aligned_empty((n_threads, leaf_room(n_leaves)))
        self.leaf_nodes, self.leaf_weights = np.zeros((2, *shape), np.int64)
        self.leaf_values = np.zeros(shape)
        self.leaves = aligned_empty((n_threads, TILE), np.uint8)

    @kernel
    def run(self, task: int, thread: int) -> None:
        partition, output, shard = self.partition, self.state[1], task
        begin, end = partition.bounds[shard], partition.bounds[shard + 1]
        nodes = partition.trees.nodes[output][: partition.trees.n_nodes[output]]
        is_small = 0 < len(nodes) // 2 <= MAX_REPLAYED
        if is_small and end >= TILE and self.write_tests(nodes, output, thread):
            self.replay_rows(nodes, output, begin, end, thread)
            return
        partition.follow_tree(shard, output, thread)
        self.add_leaves(shard, output)

    @kernel
    def write_tests(self, nodes: Array, output: int, thread: int) -> bool:
        """Tell whether each split sends a range of bytes right, and write the tests if so.

        One comparison tests both ends of the range, since the shift puts its last code at 127 and
        wraps the later ones round. Say that a feature's bins 0 to 3 have the codes 10 to 13 of a
        bundle, and that bins 2 and 3 go right:

            code            0     10   11   12   13     14      15
            bin           other    0    1    2    3   missing  other
            code + 114     114   124  125  126  127    -128    -127
            above 125       no    no   no  yes  yes     no      no
        """
        leaf_nodes = self.leaf_nodes[thread]
        leaf_nodes[0] = 0
        for k in range(len(nodes) // 2):
            parent, leaf = nodes[2 * k + 1].parent, 0
            split, test = self.partition.trees.splits[output, parent], self.tests[thread, k]
            feature = self.partition.binned.features[split.feature]
            if feature.store != BYTES or split.last_bin < max(0, feature.default_bin):
                return False
            while leaf_nodes[leaf] != parent:
                leaf += 1
            leaf_nodes[leaf], leaf_nodes[k + 1] = 2 * k + 1, 2 * k + 2
            self.steps[thread, k].leaf = SET * leaf
            last_right = feature.n_bins - (split.missing_left or not feature.has_missing)
            test.column, test.shift = feature.place, 127 - feature.first_code - last_right
            test.limit = 127 - last_right + split.last_bin
        return True

    @kernel
    def replay_rows(self, nodes: Array, output: int, begin: int, end: int, thread: int) -> None:
        leaf_nodes, values = self.leaf_nodes[thread], self.leaf_values[thread]
        totals = self.leaf_weights[thread][: len(nodes) // 2 + 1]
        for leaf in range(len(totals)):
            values[leaf], totals[leaf] = nodes[leaf_nodes[leaf]].value, 0
        weights, leaf_sets = self.weights, self.leaf_sets[thread]
        for first in range(begin, end, TILE):
            start = minimum(first, end - TILE)  # the last tile overlaps the one before
            leaves, scores = self.find_leaves(start, len(totals), thread), self.scores[output]
            if start == first and not len(weights):
                _add_by_row(values, leaves, scores[start:])
                if self.weighs_leaves:
                    for word in range(SET * len(totals)):
                        totals[word // SET] += count_bits(leaf_sets[word])
                continue
            for row in range(first, start + TILE):
                leaf = leaves[place_of(row - start)]
                scores[row] += values[leaf]
                if self.weighs_leaves:
                    totals[leaf] += weights[row] if len(weights) else 1
        for leaf in range(len(totals)):
            fetch_add(self.partition.trees.weights[output], leaf_nodes[leaf], totals[leaf])

    @kernel
    def find_leaves(self, start: int, n_leaves: int, thread: int) -> Array:
        sets, leaf_sets = self.sets[thread], self.leaf_sets[thread]
        for k in range(n_leaves - 1):
            test = self.tests[thread, k]
            codes = reinterpret(self.partition.binned.bytes[test.column][start:], np.int8)
            mark_above(codes, -1, test.shift, test.limit, sets[SET * (1 + k) :])
        divide_rows(self.steps[thread][: n_leaves - 1], sets, leaf_sets)
        number_leaves(leaf_sets, n_leaves, self.leaves[thread])
        return self.leaves[thread]


@outlined
def _add_by_row(values: Array, leaves: Array, scores: Array) -> None:
    for row in range(0, TILE, 4):
        four = leaves[place_of(row) :]
        a, b, c, d = four[0], four[place_of(1)], four[place_of(2)], four[place_of(3)]
        found = vector_of(values[a], values[b], values[c], values[d])
        store(scores, row, load(scores, row, 4) + found)
