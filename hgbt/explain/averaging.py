"""Mean scores when only some columns are known, by walking the trees.

At a split on a known column a row takes its own side. At any other it takes both, by their shares
of the training weight, and so gets that node's mean. A score is therefore the root's mean, plus
what each known split on the row's way changes. No other node need be visited.

    rent <= 900 (unknown)         mean 5
    |- age <= 40   70% of weight  mean 2      a young row gets  5 + 0.7 * (1 - 2)
    |  |- leaf 1                              an old one gets   5 + 0.7 * (4 - 2)
    |  '- leaf 4
    '- leaf 12     30%
"""

from functools import cache

import numpy as np

from hgbt.explain.blocks import HOT, LANES, Blocks, Shares, divide, send_left
from hgbt.explain.paths import Paths
from hgbt.explain.shapley import linear_parts
from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Struct
from hgbt.jit.vectors import load, store, where
from hgbt.jit.views import Array, aligned_empty
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.table.table import Table

MOST_ROWS = 512


def average_scores(
    forest: Forest, features: Features, table: Table, known: list[int], n_jobs: int | None
) -> Array:
    """Return scores by row and output. `known` are columns of the table, derived ones too."""
    forest = in_layers(forest)
    values = np.empty((table.n_rows, 1, forest.n_outputs))
    values[:] = forest.baseline
    for _, output, part in linear_parts(forest, table, known):  # the others' means are zero
        values[:, 0, output] += part
    if forest.n_trees:
        paths, means = forest.cached(Paths, features), forest.cached(Means, features)
        Averaging(paths, table, means, known, values).explain(len(paths.left) // LANES + 1, n_jobs)
    return values[:, 0]


class Means(Struct):
    splits: Array  # depth first; a tree has half as many as it has nodes, rounded down
    columns: Array  # per split: a place in `paths.columns`
    values: Array  # per node

    def __init__(self, forest: Forest, features: Features) -> None:
        paths = forest.cached(Paths, features)
        self.splits, self.values = paths.visits[paths.visits >= 0], paths.factor.copy()
        self.columns = paths.column[self.splits]
        self.fill(paths)

    @kernel
    def fill(self, paths: Paths) -> None:
        values, share = self.values, paths.share
        for i in range(len(self.splits) - 1, -1, -1):
            left = paths.left[self.splits[i]]
            values[self.splits[i]] = share[left] * values[left] + share[left + 1] * values[left + 1]


class Averaging(Blocks):
    """Has one credit, which is the score."""

    means: Means
    is_known: Array  # per column in use
    hot: Array  # per thread, slot and row: whether the known splits above send it this way
    reach: Array  # per thread and slot: the product of the shares of the unknown edges above

    def __init__(
        self, paths: Paths, table: Table, means: Means, known: list[int], values: Array
    ) -> None:
        super().__init__(paths, table, _one_credit(), values)
        self.means = means
        self.is_known = (paths.columns[:, None] == known).any(axis=1).view(np.uint8)
        self.columns = self.is_known.nonzero()[0]

    def allocate(self, n_threads: int) -> None:
        n_slots = self.paths.n_slots
        size = self.size_blocks(n_threads, MOST_ROWS, n_slots)
        self.hot = aligned_empty((n_threads, n_slots, size))
        self.hot[:, 0] = HOT
        self.reach = np.ones((n_threads, n_slots + 2 * LANES))  # threads share no cache line

    @kernel
    def explain_tree(self, tree: int, n_rows: int, thread: int) -> None:
        paths, hot, reach = self.paths, self.hot[thread], self.reach[thread]
        means, columns, is_known = self.means.values, self.means.columns, self.is_known
        root, scores = paths.starts[tree], self.credits[thread, 0]
        _add(scores, hot[0], means[root])
        for i in range((root - tree) >> 1, (paths.starts[tree + 1] - tree - 1) >> 1):
            if not is_known[columns[i]]:
                continue
            node = edge = self.means.splits[i]
            share = 1.0
            while edge != root and not is_known[paths.column[paths.parent[edge]]]:
                share, edge = share * paths.share[edge], paths.parent[edge]
            left, above = paths.left[node], paths.slot[edge]
            slot, share = paths.slot[left], share * reach[above]
            send_left(paths, node, self.tiles[thread], self.is_listed[thread], hot[slot])
            divide(hot[above], hot[slot], hot[slot + 1])
            for side in range(2):
                reach[slot + side] = share
                _add(scores, hot[slot + side], share * (means[left + side] - means[node]))


@cache
def _one_credit() -> Shares:
    shares = Shares(np.arange(2), np.zeros(1), np.ones(1))
    _ = shares.address  # packed before other threads see it
    return shares


@inline
def _add(scores: Array, hot: Array, value: float) -> None:
    for row in range(0, len(scores), LANES):
        store(scores, row, load(scores, row, LANES) + where(load(hot, row, LANES) < 0, value, 0.0))
