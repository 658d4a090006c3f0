"""Prediction as the forest defines it: each row walks down each tree. Quickest for a few rows."""

import numpy as np

from hgbt.data.table import TILE, Table, count_below
from hgbt.model.forest import LEAF, Forest
from hgbt.model.link import apply_link
from hgbt.runtime.compiler import inline, kernel
from hgbt.runtime.structs import Job, Struct
from hgbt.runtime.vectors import smaller
from hgbt.runtime.views import Array


class Walk(Struct):
    baseline: Array
    starts: Array
    left: Array
    column: Array
    threshold: Array
    missing_left: Array
    value: Array
    level_starts: Array
    levels: Array

    def __init__(self, forest: Forest) -> None:
        nodes = forest.nodes
        self.starts, self.left, self.threshold = forest.starts, nodes.left, nodes.threshold
        self.missing_left, self.value = nodes.missing_left, nodes.value
        self.level_starts, self.levels = forest.level_starts, forest.levels
        self.column, self.baseline = nodes.column, forest.baseline

    @inline
    def goes_left(self, node: int, value: float) -> bool:
        threshold = self.threshold[node]
        if value != value:
            return self.missing_left[node] != 0
        if threshold == threshold:
            return value <= threshold
        levels = self.levels[self.level_starts[node] : self.level_starts[node + 1]]
        place = count_below(levels, value)
        return place < len(levels) and levels[place] == value

    @inline
    def find_leaf(self, tree: int, values: Array, stride: int) -> int:
        root = node = self.starts[tree]
        while self.left[node] != LEAF:
            is_left = self.goes_left(node, values[stride * self.column[node]])
            node = root + self.left[node] + 1 - is_left
        return node

    @inline
    def value_of(self, leaf: int) -> float:
        return self.value[leaf]

    @kernel
    def predict(
        self, rows: Array, n_rounds: int, has_offset: int, link: int, results: Array
    ) -> None:
        """Overwrite `results`, whose rows begin with their offsets if they have any."""
        n_outputs = len(self.baseline)
        for output in range(n_outputs):
            for row in range(len(rows)):
                score = self.baseline[output] + (results[row, output] if has_offset else 0.0)
                for tree in range(output, n_rounds * n_outputs, n_outputs):
                    score += self.value_of(self.find_leaf(tree, rows[row], 1))
                results[row, output] = score
        apply_link(link, results)


class TileWalk(Walk):
    """Walks the rows of a table, of which each thread holds a tile."""

    table: Table
    columns: Array  # those in use
    tiles: Array

    def __init__(self, forest: Forest, table: Table, n_threads: int) -> None:
        super().__init__(forest)
        self.table, self.columns = table, used_columns(forest)
        self.column = np.searchsorted(self.columns, forest.nodes.column).astype(np.int32)
        self.tiles = np.empty((n_threads, max(1, len(self.columns)) * TILE))

    @kernel
    def read_tile(self, tile: int, thread: int) -> int:
        """Return the number of its rows."""
        n_rows = smaller(TILE, self.table.n_rows - tile * TILE)
        for i in range(len(self.columns)):
            self.table.read(self.columns[i], tile * TILE, self.tiles[thread][i * TILE :][:n_rows])
        return n_rows

    @inline
    def leaf_of(self, tree: int, row: int, thread: int) -> int:
        return self.find_leaf(tree, self.tiles[thread][row:], TILE)


class LeafSearch(Job):
    """Finds the number, within each tree, of the leaf that each row reaches."""

    walk: TileWalk
    leaves: Array  # (n_rows, n_trees)

    def __init__(self, forest: Forest, table: Table, n_threads: int) -> None:
        self.n_tasks, self.walk = -(-table.n_rows // TILE), TileWalk(forest, table, n_threads)
        self.leaves = np.empty((table.n_rows, forest.n_trees), np.int32)

    @kernel
    def run(self, task: int, thread: int) -> None:
        walk, leaves = self.walk, self.leaves[task * TILE :]
        n_rows = walk.read_tile(task, thread)
        for tree in range(leaves.shape[1]):
            for row in range(n_rows):
                leaves[row, tree] = walk.leaf_of(tree, row, thread) - walk.starts[tree]


def used_columns(forest: Forest) -> Array:
    return np.unique(forest.nodes.column[forest.nodes.left != LEAF]).astype(np.int64)
