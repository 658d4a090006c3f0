"""Adds a finished tree to the scores of binned rows."""

import numpy as np

from hgbt.data.binned import BYTES
from hgbt.data.table import TILE
from hgbt.model.program import STEP
from hgbt.model.replay import add_values, replay
from hgbt.runtime.compiler import kernel
from hgbt.runtime.intrinsics import fetch_add
from hgbt.runtime.structs import Job
from hgbt.runtime.views import Array, flat, reinterpret
from hgbt.tree.partition import Partition
from hgbt.tree.records import NONE

MAX_REPLAYED = 127  # splits, beyond which a partition is quicker


class Scoring(Job):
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
                for i in range(len(rows) if len(weights) else 0):
                    weight += weights[rows[i]]
                if self.weighs_leaves:
                    fetch_add(trees.weights[output], node, weight)


class Routing(Scoring):
    """For rows that the tree grew without, which must first go through its splits.

    Where each split is a test on a byte, they are replayed as in prediction.
    """

    steps: Array  # per thread, as are the rest
    leaf_nodes: Array
    leaf_values: Array
    leaf_weights: Array
    leaves: Array

    def __init__(
        self, partition: Partition, scores: Array, weights: Array | None, state: Array
    ) -> None:
        super().__init__(partition, scores, weights, state)
        shape = len(partition.sides), MAX_REPLAYED + 1
        self.steps, self.leaf_values = np.zeros(shape, STEP), np.zeros(shape)
        self.leaf_nodes, self.leaf_weights = np.zeros((2, *shape), np.int64)
        self.leaves = np.zeros((len(partition.sides), TILE), np.uint8)

    @kernel
    def run(self, task: int, thread: int) -> None:
        partition, output, shard = self.partition, self.state[1], task
        begin, end = partition.bounds[shard], partition.bounds[shard + 1]
        nodes = partition.trees.nodes[output][: partition.trees.n_nodes[output]]
        is_small = 0 < len(nodes) // 2 <= MAX_REPLAYED
        if is_small and end >= TILE and self.write_steps(nodes, output, thread):
            self.replay_rows(nodes, output, begin, end, thread)
            return
        partition.restart(shard)
        for node in range(len(nodes)):
            if nodes[node].left != NONE:
                partition.split(shard, output, node, thread)
        self.add_leaves(shard, output)

    @kernel
    def write_steps(self, nodes: Array, output: int, thread: int) -> bool:
        """Tell whether each split sends a range of bytes right, and write the steps if so."""
        leaf_nodes = self.leaf_nodes[thread]
        leaf_nodes[0] = 0
        for k in range(len(nodes) // 2):
            parent, leaf = nodes[2 * k + 1].parent, 0
            split, step = self.partition.trees.splits[output, parent], self.steps[thread, k]
            feature = self.partition.binned.features[split.feature]
            if feature.store != BYTES or split.last_bin < max(0, feature.default_bin):
                return False
            while leaf_nodes[leaf] != parent:
                leaf += 1
            leaf_nodes[leaf], leaf_nodes[k + 1] = 2 * k + 1, 2 * k + 2
            step.slot, step.mask, step.leaf, step.new_leaf = feature.place, -1, leaf, k + 1
            # Shift the last code that goes right to the top, so that those past it wrap round.
            last = (
                feature.first_code
                + feature.n_bins
                - (split.missing_left or not feature.has_missing)
            )
            step.shift, step.limit = 127 - last, 127 - last + feature.first_code + split.last_bin
        return True

    @kernel
    def replay_rows(self, nodes: Array, output: int, begin: int, end: int, thread: int) -> None:
        binned, weights, n_leaves = self.partition.binned, self.weights, len(nodes) // 2 + 1
        codes, steps = reinterpret(flat(binned.bytes), np.int8), self.steps[thread][: n_leaves - 1]
        leaf_nodes, values, totals = (
            self.leaf_nodes[thread],
            self.leaf_values[thread],
            self.leaf_weights[thread],
        )
        for leaf in range(n_leaves):
            values[leaf], totals[leaf] = nodes[leaf_nodes[leaf]].value, 0
        for first in range(begin, end, TILE):
            n_repeated = max(0, first + TILE - end)  # the last tile overlaps the one before
            replay(
                steps,
                codes[first - n_repeated :],
                binned.n_rows,
                False,
                reinterpret(self.leaves[thread], np.int8),
            )
            leaves = self.leaves[thread][n_repeated:]
            add_values(values, leaves, self.scores[output][first : first + len(leaves)])
            for i in range(len(leaves) if self.weighs_leaves else 0):
                totals[leaves[i]] += weights[first + i] if len(weights) else 1
        for leaf in range(n_leaves):
            fetch_add(self.partition.trees.weights[output], leaf_nodes[leaf], totals[leaf])
