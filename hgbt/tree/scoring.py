"""Adds a finished tree to the scores of binned rows."""

import numpy as np

from hgbt.runtime.compiler import kernel
from hgbt.runtime.intrinsics import fetch_add
from hgbt.runtime.structs import Job
from hgbt.runtime.views import Array
from hgbt.tree.partition import Partition
from hgbt.tree.records import NONE


class Scoring(Job):
    """With `replays`, the rows first go through the splits, since the tree grew without them."""

    partition: Partition
    scores: Array  # (n_outputs, n_rows)
    replays: int
    weighs_leaves: int
    weights: Array  # integers; empty if all are one
    state: Array  # the round's number, and the output's

    def __init__(self, partition: Partition, scores: Array, replays: bool, state: Array) -> None:
        self.n_tasks, self.partition, self.scores = len(partition.ranges), partition, scores
        self.replays, self.state = replays, state
        self.weighs_leaves, self.weights = False, np.empty(0, np.int64)

    @kernel
    def run(self, task: int, thread: int) -> None:
        partition, output, shard = self.partition, self.state[1], task
        nodes = partition.trees.nodes[output][: partition.trees.n_nodes[output]]
        scores, weights = self.scores[output], self.weights
        if self.replays:
            partition.restart(shard)
        for i in range(len(nodes)):
            if nodes[i].left != NONE:
                if self.replays:
                    partition.split(shard, output, i, thread)
                continue
            rows, value = partition.rows_of(shard, i), nodes[i].value
            for j in range(len(rows)):
                scores[rows[j]] += value
            if self.weighs_leaves:
                weight = 0 if len(weights) else len(rows)
                for j in range(len(rows) if len(weights) else 0):
                    weight += weights[rows[j]]
                fetch_add(partition.trees.weights[output], i, weight)
