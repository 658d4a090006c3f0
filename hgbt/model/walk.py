"""Prediction as the forest defines it: each row walks down each tree. Quickest for a few rows."""

import numpy as np

from hgbt.data.table import TILE, Table, count_below
from hgbt.model.forest import LEAF, Forest
from hgbt.runtime.compiler import inline, kernel
from hgbt.runtime.structs import Job, Struct
from hgbt.runtime.vectors import smaller
from hgbt.runtime.views import Array


class Walk(Struct):
    starts: Array
    left: Array
    column: Array
    threshold: Array
    missing_left: Array
    value: Array
    level_starts: Array
    levels: Array

    def __init__(self, forest: Forest, columns: Array | None = None) -> None:
        """Rows hold all of the model's columns or, if given, only the sorted `columns`."""
        nodes = forest.nodes
        self.starts, self.left, self.threshold = forest.starts, nodes.left, nodes.threshold
        self.missing_left, self.value = nodes.missing_left, nodes.value
        self.level_starts, self.levels = forest.level_starts, forest.levels
        self.column = nodes.column
        if columns is not None:
            self.column = np.searchsorted(columns, nodes.column).astype(np.int32)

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

    @kernel
    def add_trees(self, rows: Array, n_trees: int, scores: Array) -> None:
        """Add the first trees to `scores` (n_outputs, n_rows), for float64 `rows`."""
        for first in range(0, n_trees, len(scores)):
            for output in range(len(scores)):
                for row in range(len(rows)):
                    scores[output, row] += self.value[self.find_leaf(first + output, rows[row], 1)]


class LeafSearch(Job):
    """Finds the number, within each tree, of the leaf that each row reaches."""

    walk: Walk
    table: Table
    columns: Array
    tiles: Array
    leaves: Array  # (n_rows, n_trees)

    def __init__(self, forest: Forest, table: Table, n_threads: int) -> None:
        self.n_tasks, self.table = -(-table.n_rows // TILE), table
        self.columns = used_columns(forest)
        self.walk = Walk(forest, self.columns)
        self.tiles = np.empty((n_threads, max(1, len(self.columns)) * TILE))
        self.leaves = np.empty((table.n_rows, forest.n_trees), np.int32)

    @kernel
    def run(self, task: int, thread: int) -> None:
        tile, begin = self.tiles[thread], task * TILE
        n_rows = smaller(TILE, self.table.n_rows - begin)
        for i in range(len(self.columns)):
            self.table.read(self.columns[i], begin, tile[i * TILE : i * TILE + n_rows])
        for tree in range(self.leaves.shape[1]):
            for row in range(n_rows):
                leaf = self.walk.find_leaf(tree, tile[row:], TILE)
                self.leaves[begin + row, tree] = leaf - self.walk.starts[tree]


def used_columns(forest: Forest) -> Array:
    return np.unique(forest.nodes.column[forest.nodes.left != LEAF]).astype(np.int64)
