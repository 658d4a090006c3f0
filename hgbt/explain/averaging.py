"""Mean scores when only some columns are known, by walking the trees.

At a split on a known column a row takes its own side. At any other it takes both, by their shares
of the training weight. Those shares are the same for all rows, so only known splits cost anything
for each row: every leaf adds its weighted value to its *owner*, the last known edge above it.

    age <= 40                          a young row gets  a
    |- a                               an old one gets   0.7 b + 0.3 c
    '- rent <= 900 (unknown)
       |- b   70% of the weight
       '- c   30%
"""

import numpy as np

from hgbt.explain.blocks import HOT, LANES, Blocks, Shares, divide, send_left
from hgbt.explain.paths import Paths
from hgbt.explain.shapley import linear_parts
from hgbt.jit.compiler import inline, kernel
from hgbt.jit.vectors import load, store, where
from hgbt.jit.views import Array, aligned_empty
from hgbt.model.features import Features
from hgbt.model.forest import NO_CHILD, Forest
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
        paths = forest.cached(Paths, features)
        Averaging(paths, table, known, values).explain(len(paths.left) // LANES + 1, n_jobs)
    return values[:, 0]


class Averaging(Blocks):
    """Has one credit, which is the score."""

    is_known: Array  # per column in use
    # Per thread and slot:
    hot: Array  # per row: whether it comes this way
    owners: Array  # a slot
    reach: Array  # the product of the shares of the unknown edges above
    sums: Array  # of the leaves that it owns

    def __init__(self, paths: Paths, table: Table, known: list[int], values: Array) -> None:
        super().__init__(paths, table, Shares(np.arange(2), np.zeros(1), np.ones(1)), values)
        self.is_known = (paths.columns[:, None] == known).any(axis=1).view(np.uint8)
        self.columns = np.flatnonzero(self.is_known)

    def allocate(self, n_threads: int) -> None:
        n_slots = self.paths.n_slots
        size = self.size_blocks(n_threads, MOST_ROWS, n_slots)
        self.hot = aligned_empty((n_threads, n_slots, size))
        self.hot[:, 0] = HOT
        padded = n_threads, n_slots + 2 * LANES  # so that no two threads write one cache line
        self.owners, self.reach = np.zeros(padded, np.int64), np.ones(padded)
        self.sums = np.zeros(padded)

    @kernel
    def explain_tree(self, tree: int, n_rows: int, thread: int) -> None:
        paths, hot, scores = self.paths, self.hot[thread], self.credits[thread, 0]
        owners, reach, sums = self.owners[thread], self.reach[thread], self.sums[thread]
        visits = paths.visits_of(tree)
        sums[0] = 0.0 if len(visits) else paths.factor[paths.starts[tree]]
        for visit in range(len(visits)):
            node = where(visits[visit] < 0, ~visits[visit], visits[visit])
            above, left = paths.slot[node], paths.left[node]
            slot, is_known = paths.slot[left], self.is_known[paths.column[node]] != 0
            if visits[visit] < 0:
                if is_known:
                    _add(scores, hot[slot], sums[slot])
                    _add(scores, hot[slot + 1], sums[slot + 1])
                continue
            if is_known:
                send_left(paths, node, self.tiles[thread], self.is_listed[thread], hot[slot])
                divide(hot[owners[above]], hot[slot], hot[slot + 1])
            for side in range(2):
                own, child = slot + side, left + side
                owners[own], sums[own] = where(is_known, own, owners[above]), 0.0
                reach[own] = reach[above] * where(is_known, 1.0, paths.share[child])
                value = where(paths.left[child] == NO_CHILD, paths.factor[child], 0.0)
                sums[owners[own]] += reach[own] * value
        _add(scores, hot[0], sums[0])


@inline
def _add(scores: Array, hot: Array, value: float) -> None:
    for row in range(0, len(scores), LANES):
        store(scores, row, load(scores, row, LANES) + where(load(hot, row, LANES) < 0, value, 0.0))
