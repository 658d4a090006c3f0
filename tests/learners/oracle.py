"""A tree grown by the textbook: every split of the raw values is tried, with no bins.

Gradients and hessians may be floats, or fractions where floats would cancel.
"""

from dataclasses import dataclass, field
from math import inf, nan

import numpy as np

from hgbt.model.forest import LEAF, NO_CHILD
from tests.support import visit

TIE = 1 + 1e-9


@dataclass(eq=False)
class Node:
    rows: np.ndarray
    value: float
    lower: float
    upper: float
    depth: int
    gain: float = 0.0
    split: tuple = ()  # the column, the threshold, and which rows go left
    children: list = field(default_factory=list)


class Oracle:
    def __init__(self, model, X, gradients, hessians, mean_weight=1.0):
        self.model, self.X, self.gradients, self.hessians = model, X, gradients, hessians
        self.smoothing = model.category_smoothing * mean_weight
        self.directions = model.monotonic_cst or [0] * X.shape[1]

    def best_value(self, rows, lower, upper):
        gradient, l1 = self.gradients[rows].sum(), self.model.l1_regularization
        shrunk = gradient - max(-l1, min(l1, gradient))
        value = -shrunk / (self.hessians[rows].sum() + self.model.l2_regularization)
        return max(lower, min(upper, value))

    def loss(self, rows, value):
        curvature = self.hessians[rows].sum() + self.model.l2_regularization
        penalty = 2 * self.model.l1_regularization * abs(value)
        return 2 * self.gradients[rows].sum() * value + curvature * value**2 + penalty

    def thresholds(self, column, rows):
        distinct = np.unique(self.X[:, column][~np.isnan(self.X[:, column])])
        edges, values = (distinct[1:] + distinct[:-1]) / 2, self.X[rows, column]
        for edge in [*edges, inf]:
            yield edge, values <= edge
        if np.isnan(values).any():
            for edge in edges:
                yield edge, ~(values > edge)

    def level_sets(self, column, rows):
        model, values = self.model, np.nan_to_num(self.X[rows, column], nan=inf)
        levels = np.unique(values)
        if len(model.categories_[column]) <= 4:
            yield from ((nan, values == level) for level in levels)
            return

        def ratio(level):
            own = rows[values == level]
            return self.gradients[own].sum() / (self.hessians[own].sum() + self.smoothing)

        line = [each for each in levels if np.sum(values == each) >= model.min_samples_category]
        line.sort(key=ratio)
        for end in (line, line[::-1]):
            for size in range(1, 1 + min(model.max_categories_per_split, (len(line) + 1) // 2)):
                yield nan, np.isin(values, end[:size])

    def search(self, node):
        model, before = self.model, self.loss(node.rows, node.value)
        if node.depth == model.max_depth:
            return node
        for column, direction in enumerate(self.directions):
            splits = self.level_sets if column in model.categories_ else self.thresholds
            for threshold, is_left in splits(column, node.rows):
                sides = node.rows[is_left], node.rows[~is_left]
                if min(map(len, sides)) < model.min_samples_leaf:
                    continue
                if min(self.hessians[rows].sum() for rows in sides) < model.min_hessian_leaf:
                    continue
                left, right = (self.best_value(rows, node.lower, node.upper) for rows in sides)
                gain = before - self.loss(sides[0], left) - self.loss(sides[1], right)
                is_allowed = (right - left) * direction >= 0 and left != right
                if is_allowed and gain > max(node.gain * TIE, model.min_split_gain):
                    node.gain, node.split = gain, (column, threshold, is_left)
        return node

    def divide(self, node):
        column, _, is_left = node.split
        for rows in (node.rows[is_left], node.rows[~is_left]):
            value = self.best_value(rows, node.lower, node.upper)
            node.children.append(Node(rows, value, node.lower, node.upper, node.depth + 1))
        if direction := self.directions[column]:
            low, high = node.children[::direction]
            low.upper = high.lower = (low.value + high.value) / 2
        return [self.search(child) for child in node.children]

    def grow(self):
        """Describe the tree as `describe` does."""
        model, rows = self.model, np.arange(len(self.X))
        bound = model.max_delta_step or inf
        nodes = [self.search(Node(rows, self.best_value(rows, -bound, bound), -bound, bound, 0))]
        is_depthwise = model.grow_policy == "depthwise"
        while len(nodes) < 2 * (model.max_leaf_nodes or inf) - 1:
            waiting = [node for node in nodes if node.split and not node.children]
            if not waiting:
                break
            nodes += self.divide(min(waiting, key=lambda n: (n.depth * is_depthwise, -n.gain)))
        return {
            tuple(node.rows.tolist()): (*node.split[:2], float(node.gain))
            if node.children
            else (NO_CHILD, nan, float(node.value) * model.learning_rate)
            for node in nodes
        }


def describe(forest, tree, X):
    """Map each node's rows to its column, its threshold, and its gain or (in a leaf) its value."""
    nodes = forest.nodes
    return {
        tuple(rows.tolist()): (NO_CHILD, nan, nodes.value[node])
        if nodes.kind[node] == LEAF
        else (nodes.column[node], nodes.threshold[node], nodes.gain[node])
        for node, rows, _ in visit(forest, tree, X)
    }


def assert_same_tree(found, expected, rtol=1e-7):
    assert found.keys() == expected.keys(), "the trees divide the rows differently"
    np.testing.assert_allclose(
        [found[rows] for rows in expected], list(expected.values()), rtol=rtol, atol=1e-9
    )
