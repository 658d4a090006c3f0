"""Which features a node may split on, under feature sampling and interaction constraints."""

import math

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.views import Array, clear, copy
from hgbt.learners.cpu.records import NONE, Trees
from hgbt.learners.recipe import Recipe, TreeSettings
from hgbt.numeric.draws import Purpose, derive, uniform

ANY_NUMBER = 2**31


class FeatureChoice(Job):
    """`run(node, side)` fills `allowed[side]`. The root draws the tree's features."""

    trees: Trees
    allowed: Array
    in_tree: Array
    sets: Array  # (n_sets, n_features): features on one path must share a set
    max_on_path: int
    settings: TreeSettings
    state: Array  # the round's number, and the output's
    seed: int

    def __init__(
        self, recipe: Recipe, columns: Array, trees: Trees, allowed: Array, state: Array
    ) -> None:
        self.n_tasks = 1
        self.trees = trees
        self.allowed = allowed
        self.state = state
        self.seed = derive(recipe.seed, Purpose.FEATURES)
        self.in_tree = np.ones(len(columns), np.uint8)
        self.settings = recipe.trees
        rule = recipe.constraints.interactions
        self.max_on_path = rule if isinstance(rule, int) else ANY_NUMBER
        sets = rule if isinstance(rule, list) else []
        self.sets = np.zeros((len(sets), len(columns)), np.uint8)
        for members, row in zip(sets, self.sets, strict=True):
            row[:] = np.isin(columns, list(members))

    @staticmethod
    def is_needed(recipe: Recipe) -> bool:
        shares = recipe.trees.max_features, recipe.trees.max_features_per_tree
        return min(shares) < 1 or recipe.constraints.interactions is not None

    @kernel
    def run(self, task: int, thread: int) -> None:
        node, allowed, output = task, self.allowed[thread], self.state[1]
        seed = derive(derive(self.seed, self.state[0]), output)
        if node == 0:
            for feature in range(len(allowed)):
                self.in_tree[feature] = 1
            _thin(self.in_tree, self.settings.max_features_per_tree, derive(seed, -1))
        if len(self.sets) or self.max_on_path < ANY_NUMBER:
            self.follow_path(output, node, allowed)
        else:
            copy(allowed, self.in_tree)
        _thin(allowed, self.settings.max_features, derive(seed, node))

    @kernel
    def follow_path(self, output: int, node: int, allowed: Array) -> None:
        nodes, splits = self.trees.nodes[output], self.trees.splits[output]
        clear(allowed)
        n_on_path, above = 0, nodes[node].parent
        while above != NONE:
            n_on_path += 1 - allowed[splits[above].feature]
            allowed[splits[above].feature] = 1
            above = nodes[above].parent
        if not len(self.sets) and n_on_path < self.max_on_path:
            copy(allowed, self.in_tree)
        for i in range(len(self.sets)):
            members, above = self.sets[i], nodes[node].parent
            while above != NONE and members[splits[above].feature]:
                above = nodes[above].parent
            if above == NONE:
                for feature in range(len(allowed)):
                    allowed[feature] |= members[feature] & self.in_tree[feature]


@kernel
def _thin(allowed: Array, share: float, seed: int) -> None:
    """Keep a share of the allowed features, rounded up, with every choice equally likely."""
    if share >= 1:
        return
    n_left = 0
    for feature in range(len(allowed)):
        n_left += allowed[feature]
    n_wanted = max(1, math.ceil(share * n_left - 1e-9))
    for feature in range(len(allowed)):
        is_kept = allowed[feature] & (uniform(seed, feature) * n_left < n_wanted)
        n_left, n_wanted = n_left - allowed[feature], n_wanted - is_kept
        allowed[feature] = is_kept
