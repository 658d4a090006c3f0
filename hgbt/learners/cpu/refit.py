"""Sets leaves from their rows' residuals, for losses whose Newton step says nothing of scale."""

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.vectors import maximum, minimum
from hgbt.jit.views import Array
from hgbt.learners.cpu.fixed_point import FixedPoint
from hgbt.learners.cpu.gain import pass_bounds
from hgbt.learners.cpu.partition import Partition
from hgbt.learners.cpu.records import NONE
from hgbt.losses.base import Loss
from hgbt.numeric.selection import weighted_quantile


class LeafRefit(Job):
    """Gives each leaf a quantile of `target - scores`, weighted by the rows' hessians.

    With `clip`, it then moves by the mean of the distances to the residuals, each clipped to that.
    """

    partition: Partition
    gradients: FixedPoint
    targets: Array  # a row for each output, or one for all
    scores: Array
    quantiles: Array  # per output
    clip: float
    state: Array  # the round's number, and the output's
    residuals: Array
    weights: Array

    def __init__(
        self,
        loss: Loss,
        targets: Array,
        scores: Array,
        partition: Partition,
        gradients: FixedPoint,
        state: Array,
    ) -> None:
        self.n_tasks, self.partition, self.gradients = 0, partition, gradients
        self.targets, self.scores = targets, scores
        self.quantiles, self.clip = loss.leaf_quantiles, loss.leaf_clip
        self.state = state
        self.residuals = np.empty(scores.shape[1])
        self.weights = np.empty(scores.shape[1], np.int64)

    @kernel
    def run(self, task: int, thread: int) -> None:
        output = self.state[1]
        leaf = self.partition.trees.nodes[output, task]
        if leaf.left != NONE or not leaf.count:
            return
        residuals, weights = self.gather(output, task)
        leaf.value = weighted_quantile(residuals, weights, self.quantiles[output])
        if self.clip:
            residuals, weights = self.gather(output, task)
            pull, centre, per_clip = 0, leaf.value, 1 / self.clip
            for i in range(len(residuals)):
                pull += int(
                    maximum(-1.0, minimum(1.0, (residuals[i] - centre) * per_clip)) * weights[i]
                )
            leaf.value += self.clip * pull / leaf.sum_hessians

    @kernel
    def gather(self, output: int, leaf: int) -> tuple[Array, Array]:
        """Copy a leaf's residuals and weights to a range of scratch that is the leaf's alone."""
        partition = self.partition
        cells = self.gradients.cells(output)
        bits = self.gradients.count_bits
        targets, scores = self.targets[output % len(self.targets)], self.scores[output]
        begin = partition.rows_before(leaf)
        residuals, weights, n_rows = self.residuals[begin:], self.weights[begin:], 0
        for shard in range(len(partition.ranges)):
            rows = partition.rows_of(shard, leaf)
            for i in range(len(rows)):
                row = rows[i]
                residuals[n_rows + i] = targets[row] - scores[row]
                weights[n_rows + i] = cells[2 * row + 1] >> bits
            n_rows += len(rows)
        return residuals[:n_rows], weights[:n_rows]


class Refitting(Job):
    """Refits all leaves, and makes them obey monotone constraints and the bound on steps again."""

    refit: LeafRefit
    team: Team
    directions: Array
    max_step: float

    def __init__(self, refit: LeafRefit, team: Team, directions: Array, max_step: float) -> None:
        self.n_tasks, self.refit, self.team = 1, refit, team
        self.directions, self.max_step = directions, max_step

    @kernel
    def run(self, task: int, thread: int) -> None:
        refit = self.refit
        trees, output = refit.partition.trees, refit.state[1]
        refit.n_tasks = trees.n_nodes[output]
        self.team.run(refit)
        nodes, splits = trees.nodes[output][: trees.n_nodes[output]], trees.splits[output]
        for i in range(len(nodes) - 1, -1, -1):
            node = nodes[i]
            if node.left != NONE:
                left, right = nodes[node.left], nodes[node.left + 1]
                right_share = right.sum_hessians / node.sum_hessians
                node.value = left.value + (right.value - left.value) * right_share
        nodes[0].lower, nodes[0].upper = -self.max_step, self.max_step
        for i in range(len(nodes)):
            node = nodes[i]
            node.value = maximum(node.lower, minimum(node.upper, node.value))
            if node.left != NONE:
                pass_bounds(
                    node, nodes[node.left], nodes[node.left + 1], self.directions[splits[i].feature]
                )
