"""Prediction as the forest defines it: each row walks down each tree. Quickest for a few rows."""

from typing import Any

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.intrinsics import prefetch
from hgbt.jit.numba_api import types
from hgbt.jit.records import Int32, Record
from hgbt.jit.structs import Struct
from hgbt.jit.vectors import minimum
from hgbt.jit.views import Array, matrix_at
from hgbt.model.forest import NO_CHILD, Forest
from hgbt.model.layers import in_layers
from hgbt.model.link import apply_link
from hgbt.table.table import TILE, Table, count_below

AHEAD = 2  # trees by which prefetching leads


class PackedNode(Record):
    """All that most steps read, in a quarter of a cache line."""

    number: float  # a leaf's value or a split's threshold; a split on levels has neither, so NaN
    left: Int32
    column: Int32


PACKED_NODE = PackedNode.dtype()


class Walk(Struct):
    baseline: Array
    starts: Array
    nodes: Array
    missing_left: Array
    level_starts: Array
    levels: Array

    def __init__(self, forest: Forest) -> None:
        given, self.nodes = forest.nodes, np.empty(forest.starts[-1], PACKED_NODE)
        self.nodes["number"] = np.where(given.is_split, given.threshold, given.value)
        self.nodes["left"], self.nodes["column"] = given.left, given.column
        self.baseline, self.starts = forest.baseline, forest.starts
        self.missing_left = given.missing_left
        self.level_starts, self.levels = forest.level_starts, forest.levels

    @inline
    def goes_left(self, node: int, value: float) -> bool:
        threshold = self.nodes[node].number
        if value != value:
            return self.missing_left[node] != 0
        if threshold == threshold:
            return value <= threshold
        levels = self.levels[self.level_starts[node] : self.level_starts[node + 1]]
        place = count_below(levels, value)
        return place < len(levels) and levels[place] == value

    @inline
    def find_leaf(self, tree: int, values: Array, stride: int) -> int:
        nodes = self.nodes
        root = node = self.starts[tree]
        while nodes[node].left != NO_CHILD:
            is_left = self.goes_left(node, values[stride * nodes[node].column])
            node = root + nodes[node].left + 1 - is_left
        return node

    @inline
    def value_of(self, leaf: int) -> float:
        return self.nodes[leaf].number


class RowWalk(Walk):
    """Walks the rows of a C-ordered float64 array."""

    def __init__(self, forest: Forest) -> None:
        super().__init__(layers := in_layers(forest))
        self._n_layers = (layers.round_starts // layers.n_outputs).tolist()
        method: Any = RowWalk._predict
        # Working out the types at each call would take as long as a row does.
        self._entry = method.entry(self.compiled_type, *[types.int64] * 5)

    def predict(
        self, rows: Array, results: Array, n_rounds: int, has_offset: bool, link: int
    ) -> None:
        """Overwrite `results`, whose rows begin with their offsets if they have any."""
        self._entry(self.address, id(rows), id(results), self._n_layers[n_rounds], has_offset, link)

    @kernel
    def _predict(
        self, rows_id: int, results_id: int, n_layers: int, has_offset: int, link: int
    ) -> None:
        rows, results, n_outputs = matrix_at(rows_id), matrix_at(results_id), len(self.baseline)
        for output in range(n_outputs):
            for row in range(len(rows)):
                offset = results[row, output] if has_offset else 0.0
                results[row, output] = self.baseline[output] + offset
        for first in range(0, n_layers * n_outputs, n_outputs):
            for output in range(n_outputs):
                later = self.starts[minimum(first + output + AHEAD, len(self.starts) - 1)]
                for line in range(16):  # the top of a later tree, which a lone call finds cold
                    prefetch(self.nodes, later + 4 * line)
                for row in range(len(rows)):
                    leaf = self.find_leaf(first + output, rows[row], 1)
                    results[row, output] += self.value_of(leaf)
        apply_link(link, results)


class TileWalk(Walk):
    """Walks the rows of a table, of which each thread holds a tile."""

    table: Table
    columns: Array  # those in use
    tiles: Array

    def __init__(self, forest: Forest, table: Table, n_threads: int) -> None:
        super().__init__(forest)
        self.table, self.columns = table, forest.used_columns
        self.nodes["column"] = np.searchsorted(self.columns, forest.nodes.column)
        self.tiles = np.empty((n_threads, max(1, len(self.columns)) * TILE))

    @kernel
    def read_tile(self, tile: int, thread: int) -> int:
        """Return the number of its rows."""
        n_rows = minimum(TILE, self.table.n_rows - tile * TILE)
        for i in range(len(self.columns)):
            self.table.read(self.columns[i], tile * TILE, self.tiles[thread][i * TILE :][:n_rows])
        return n_rows

    @inline
    def leaf_of(self, tree: int, row: int, thread: int) -> int:
        return self.find_leaf(tree, self.tiles[thread][row:], TILE)
