"""What the linear terms of leaves add to the scores. The other engines add the leaves' values."""

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team
from hgbt.jit.vectors import maximum, minimum, where
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.predict.walk import TileWalk, Walk
from hgbt.table.table import TILE, Table


class Terms(Struct):
    """The trees that have terms, of a forest in layers."""

    starts: Array  # per node
    columns: Array
    numbers: Array  # per term: its slope, centre and bounds
    outputs: Array  # per tree

    def __init__(self, forest: Forest) -> None:
        trees = np.unique(forest.tree_of_node[forest.terms.node])
        self.forest = own = forest.take_trees(trees, trees.searchsorted(forest.round_starts))
        self.n_before = trees.searchsorted  # given a number of the whole forest's trees
        self.starts = own.terms.node.searchsorted(np.arange(own.starts[-1] + 1))
        self.columns, self.outputs, terms = own.terms.column, own.outputs, own.terms
        self.numbers = np.column_stack([terms.slope, terms.centre, terms.low, terms.high])

    @inline
    def value(self, term: int, x: float) -> float:
        own = self.numbers[term]
        return where(x == x, own[0] * (maximum(own[2], minimum(own[3], x)) - own[1]), 0.0)


class LinearRows(Struct):
    """For a few rows of an array."""

    terms: Terms
    walk: Walk

    def __init__(self, forest: Forest) -> None:
        self.terms = Terms(in_layers(forest))
        self.walk = Walk(self.terms.forest)

    def sum_terms(self, rows: Array, n_rounds: int) -> Array:
        sums = np.zeros((self.terms.forest.n_outputs, len(rows)))
        self._add(rows, int(self.terms.forest.round_starts[n_rounds]), sums)
        return sums

    @kernel
    def _add(self, rows: Array, n_trees: int, sums: Array) -> None:
        terms = self.terms
        for tree in range(n_trees):
            for row in range(len(rows)):
                leaf = self.walk.find_leaf(tree, rows[row], 1)
                for term in range(terms.starts[leaf], terms.starts[leaf + 1]):
                    sums[terms.outputs[tree], row] += terms.value(
                        term, rows[row, terms.columns[term]]
                    )


class LinearPart(Job):
    """For a table, a tile at a time. The forest is in layers."""

    terms: Terms
    walk: TileWalk
    places: Array  # per term: where its column lies in a tile
    first_tree: int
    end_tree: int
    sums: Array  # (n_outputs, n_rows)

    def __init__(self, forest: Forest, table: Table, n_threads: int) -> None:
        self.n_tasks, self.terms = -(-table.n_rows // TILE), forest.cached(Terms)
        self.walk = TileWalk(self.terms.forest, table, n_threads)
        self.places = TILE * self.walk.columns.searchsorted(self.terms.columns)
        self.first_tree = self.end_tree = 0
        self.sums = np.zeros((forest.n_outputs, table.n_rows))

    def advance(self, n_layers: int, team: Team) -> Array:
        """Return the sums over the first layers, which are no fewer than in the last call."""
        self.first_tree = self.end_tree
        self.end_tree = int(self.terms.n_before(n_layers * len(self.sums)))
        if self.first_tree < self.end_tree:
            team.do(self)
        return self.sums

    @kernel
    def run(self, task: int, thread: int) -> None:
        walk, terms = self.walk, self.terms
        n_rows, tile = walk.read_tile(task, thread), walk.tiles[thread]
        for tree in range(self.first_tree, self.end_tree):
            sums, root = self.sums[terms.outputs[tree]][task * TILE :], walk.starts[tree]
            for term in range(terms.starts[root], terms.starts[root + 1]):  # a tree of one leaf
                values = tile[self.places[term] :]
                for row in range(n_rows):
                    sums[row] += terms.value(term, values[row])
            if walk.starts[tree + 1] > root + 1:
                for row in range(n_rows):
                    leaf = walk.leaf_of(tree, row, thread)
                    for term in range(terms.starts[leaf], terms.starts[leaf + 1]):
                        sums[row] += terms.value(term, tile[self.places[term] + row])
