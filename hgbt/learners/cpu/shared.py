"""One tree a round for all outputs, with a vector in each leaf, as in SketchBoost.

The usual grower makes the tree from a *sketch*: each row's gradients, mixed in proportions that
are drawn anew each round. The leaves then take each output's own exact step:

    gradients of a row     0.2  -0.9   0.7
    the round's mix        1.1   0.4  -0.5      sketch: 0.22 - 0.36 - 0.35 = -0.49  ->  splits
    a leaf's sums          G0    G1    G2       vector: -G / (H + l2), for each output
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.vectors import maximum, minimum
from hgbt.jit.views import Array, clear
from hgbt.learners.cpu.learner import CpuLearner
from hgbt.learners.cpu.records import Trees
from hgbt.learners.host_scores import HostScores
from hgbt.learners.leaf_sums import sum_by_leaf
from hgbt.learners.protocol import Learner, Replay
from hgbt.learners.recipe import Recipe, TreeSettings
from hgbt.losses.base import CHUNK, Loss, weight_of
from hgbt.model.forest import ALL_OUTPUTS, Forest
from hgbt.model.model import TRAIN
from hgbt.numeric.draws import Purpose, derive
from hgbt.numeric.sums import Summation, padded
from hgbt.table.labels import Labels


def make_learner(
    sets: Mapping[str, BinnedData], baseline: Array, recipe: Recipe, team: Team
) -> Learner:
    return (SharedLearner if recipe.trees.shared_trees else CpuLearner)(
        sets, baseline, recipe, team
    )


class SharedLearner:
    def __init__(
        self, sets: Mapping[str, BinnedData], baseline: Array, recipe: Recipe, team: Team
    ) -> None:
        labels, loss, n_outputs = sets[TRAIN].labels, recipe.loss, len(baseline)
        self._baseline, self._team = baseline, team
        self._seed = derive(recipe.seed, Purpose.SKETCH)
        self.scores = {
            name: HostScores(data.starting_scores(baseline), data.labels, loss, team)
            for name, data in sets.items()
        }
        grad_hess = np.zeros((n_outputs, padded(2 * labels.n_rows)))
        self._units = np.ones(n_outputs)
        loss.bind_gradients(labels, labels.starting_scores(baseline), grad_hess, team)()
        if loss.link in ("identity", "log"):  # each target counts alike, whatever its unit
            sizes = Summation(grad_hess, labels.n_rows, labels.cluster, 2, True).compute(team)[:, 0]
            np.divide(sizes.mean(), sizes, self._units, where=sizes > 0)
        self._fill_gradients = loss.bind_gradients(
            labels, self.scores[TRAIN].values, grad_hess, team
        )

        self._mix = self._draw_mix(-1)
        self._splitter = _Splitter(sets, Sketch(grad_hess, self._mix), recipe, team)
        leaves = self._splitter.leaves
        self._steps = _Steps(recipe, grad_hess, leaves[TRAIN], self._splitter.max_nodes)
        self._updates = [
            _VectorUpdate(self._steps.vectors, leaves[name], scores.values)
            for name, scores in self.scores.items()
        ]
        self._vectors = [np.empty((0, n_outputs))]

    def grow_round(self, number: int, learning_rate: float) -> None:
        self._fill_gradients()
        self._mix[:], self._steps.rate = self._draw_mix(number), float(learning_rate)
        nodes = self._splitter.split_rows(number)
        for job in self._steps, *self._updates:
            self._team.do(job)
        self._vectors.append(self._steps.vectors[:, nodes].T)

    def forest(self) -> Forest:
        trees = self._splitter.forest()
        return replace(
            trees,
            baseline=self._baseline,
            outputs=np.full_like(trees.outputs, ALL_OUTPUTS),
            nodes=trees.nodes._replace(value=np.zeros_like(trees.nodes.value)),
            vectors=np.ascontiguousarray(np.concatenate(self._vectors)),
        )

    def write_scores(self, name: str, values: Array) -> None:
        self.scores[name].values[:] = values

    def make_replay(self) -> Replay:
        raise ValueError("shared_trees needs boosting='gradient'.")

    def acts_jointly(self, column: int) -> bool:
        return self._splitter.acts_jointly(column)

    def _draw_mix(self, number: int) -> Array:
        mix = np.random.default_rng(derive(self._seed, number)).normal(size=len(self._units))
        return self._units * mix / math.hypot(*mix)


class Sketch(Loss):
    """Stands for a loss of one output, whose hessian is the row's weight."""

    def __init__(self, grad_hess: Array, mix: Array) -> None:
        self._arrays = grad_hess, mix

    def bind_gradients(
        self, labels: Labels, scores: Array, grad_hess: Array, team: Team
    ) -> Callable[[], None]:
        job = _Mixing(*self._arrays, labels, grad_hess[0])
        return lambda: team.do(job)


class _Mixing(Job):
    grad_hess: Array
    mix: Array
    weights: Array  # empty if all are one
    sketch: Array

    def __init__(self, grad_hess: Array, mix: Array, labels: Labels, sketch: Array) -> None:
        self.n_tasks, self.grad_hess, self.mix = -(-labels.n_rows // CHUNK), grad_hess, mix
        self.weights = np.empty(0) if labels.weights is None else labels.weights
        self.sketch = sketch[: 2 * labels.n_rows]

    @kernel
    def run(self, task: int, thread: int) -> None:
        begin = 2 * CHUNK * task
        sketch = self.sketch[begin : minimum(begin + 2 * CHUNK, len(self.sketch))]
        clear(sketch)
        for output in range(len(self.mix)):
            own, share = self.grad_hess[output][begin:], self.mix[output]
            for i in range(len(sketch)):  # the hessians too, since that makes whole vectors
                sketch[i] += share * own[i]
        for i in range(len(sketch) // 2):
            sketch[2 * i + 1] = weight_of(self.weights, CHUNK * task + i)


class _Splitter(CpuLearner):
    """Grows trees whose leaves hold their own numbers, so that a row's score names its leaf."""

    def __init__(
        self, sets: Mapping[str, BinnedData], sketch: Sketch, recipe: Recipe, team: Team
    ) -> None:
        bare = {
            name: replace(data, labels=replace(data.labels, offset=None), scores=None)
            for name, data in sets.items()
        }
        trees = replace(recipe.trees, l1_regularization=0.0, max_delta_step=math.inf)
        recipe = replace(recipe, loss=sketch, trees=trees, l2_shares=np.zeros(1))
        super().__init__(bare, np.zeros(1), recipe, team)
        self.leaves = {name: np.zeros(data.labels.n_rows, np.uint32) for name, data in sets.items()}
        self.max_nodes = self._trees.nodes.shape[1]

    def split_rows(self, number: int) -> Array:
        """Grow a tree, put each row's node in `leaves`, and return the nodes that are leaves."""
        self.grow_round(number, 1.0)
        for name, scores in self.scores.items():
            self.leaves[name][:], scores.values[:] = scores.values[0], 0
        return np.flatnonzero(self._trees.nodes["left"][0, : self._trees.n_nodes[0]] < 0)

    def _list_leaf_rules(self, *_: Any) -> list[Job]:  # type: ignore[override]
        return [_Numbering(self._trees)]


class _Numbering(Job):
    trees: Trees

    def __init__(self, trees: Trees) -> None:
        self.n_tasks, self.trees = 1, trees

    @kernel
    def run(self, task: int, thread: int) -> None:
        for node in range(self.trees.n_nodes[0]):
            self.trees.nodes[0, node].value = node


class _Steps(Job):
    """A task is an output. It sums in the rows' order, so no number of threads changes a bit."""

    settings: TreeSettings
    l2_shares: Array
    grad_hess: Array
    leaves: Array
    sums: Array
    vectors: Array  # (n_outputs, max_nodes)
    rate: float

    def __init__(self, recipe: Recipe, grad_hess: Array, leaves: Array, max_nodes: int) -> None:
        self.n_tasks, self.settings, self.l2_shares = len(grad_hess), recipe.trees, recipe.l2_shares
        if recipe.loss.link == "softmax":  # of many classes each is rare, and damping only slows
            self.l2_shares = np.zeros(self.n_tasks)
        self.grad_hess, self.leaves, self.rate = grad_hess, leaves, 0.0
        self.sums = np.zeros((self.n_tasks, 2 * max_nodes + 8))  # with a gap between threads
        self.vectors = np.zeros((self.n_tasks, max_nodes))

    @kernel
    def run(self, task: int, thread: int) -> None:
        settings, sums, steps, total = self.settings, self.sums[task], self.vectors[task], 0.0
        sum_by_leaf(self.leaves, self.grad_hess[task], sums)
        for node in range(len(steps)):
            total += sums[2 * node + 1]
        l1, l2 = settings.l1_regularization, settings.l2_regularization
        l2, bound = l2 + self.l2_shares[task] * total, settings.max_delta_step
        for node in range(len(steps)):
            pull = maximum(-l1, minimum(l1, sums[2 * node])) - sums[2 * node]
            curvature = maximum(sums[2 * node + 1], settings.min_hessian_leaf) + l2
            step = pull / curvature if curvature > 0 else 0.0
            steps[node] = self.rate * maximum(-bound, minimum(bound, step))


class _VectorUpdate(Job):
    vectors: Array
    leaves: Array
    scores: Array

    def __init__(self, vectors: Array, leaves: Array, scores: Array) -> None:
        self.n_tasks, self.vectors, self.leaves, self.scores = len(scores), vectors, leaves, scores

    @kernel
    def run(self, task: int, thread: int) -> None:
        steps, leaves, scores = self.vectors[task], self.leaves, self.scores[task]
        for row in range(len(leaves)):
            scores[row] += steps[leaves[row]]
