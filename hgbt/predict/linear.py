"""What the linear terms of leaves add to the scores. The other engines add the leaves' values."""

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team
from hgbt.jit.vectors import Numbers, load, maximum, minimum, vector_of, where
from hgbt.jit.views import Array, aligned_empty, clear
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.predict.replay import place_of
from hgbt.predict.tiles import TilePrediction, choose_engine, number_nodes
from hgbt.predict.walk import TileWalk, Walk
from hgbt.table.table import TILE, Table


@inline
def term_value(x: Numbers, slope: Numbers, centre: Numbers, low: Numbers, high: Numbers) -> Numbers:
    return where(x == x, slope * (maximum(low, minimum(high, x)) - centre), 0.0)


class Terms(Struct):
    """The trees that have terms, of a forest in layers."""

    starts: Array  # per node
    columns: Array
    numbers: Array  # the terms' slopes, centres and bounds, with room for a vector past the end
    outputs: Array  # per tree

    def __init__(self, forest: Forest) -> None:
        trees = np.unique(forest.tree_of_node[forest.terms.node])
        self.forest = own = forest.take_trees(trees, trees.searchsorted(forest.round_starts))
        self.n_before = trees.searchsorted  # given a number of the whole forest's trees
        self.starts = own.terms.node.searchsorted(np.arange(own.starts[-1] + 1))
        self.columns, self.outputs, terms = own.terms.column, own.outputs, own.terms
        self.numbers = np.pad([terms.slope, terms.centre, terms.low, terms.high], [(0, 0), (0, 8)])

    @inline
    def value(self, term: int, x: float) -> float:
        own = self.numbers
        return term_value(x, own[0, term], own[1, term], own[2, term], own[3, term])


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
    walk: TileWalk  # which reads the tiles
    engine: TilePrediction  # which finds the leaves
    leaves: Array  # per thread: (1, TILE)
    places: Array  # per term: where its column lies in a tile
    first_tree: int
    end_tree: int
    sums: Array  # (n_outputs, n_rows)

    def __init__(self, forest: Forest, table: Table, n_threads: int) -> None:
        self.n_tasks, self.terms = -(-table.n_rows // TILE), forest.cached(Terms)
        self.walk = TileWalk(self.terms.forest, table, n_threads)
        self.places = TILE * np.pad(self.walk.columns.searchsorted(self.terms.columns), (0, 8))
        numbered = self.terms.forest.cached(number_nodes, 1)
        self.engine = choose_engine(numbered)(numbered, table, None, n_threads, False)
        self.leaves = aligned_empty((n_threads, 1, TILE), np.float64)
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
        self.engine.read_tile(task, thread)
        for tree in range(self.first_tree, self.end_tree):
            sums, root = self.sums[terms.outputs[tree]][task * TILE :], walk.starts[tree]
            for term in range(terms.starts[root], terms.starts[root + 1]):  # a tree of one leaf
                values = tile[self.places[term] :]
                for row in range(n_rows):
                    sums[row] += terms.value(term, values[row])
            if walk.starts[tree + 1] > root + 1:
                self.add_by_leaf(task, thread, tree, sums[:n_rows])

    @kernel
    def add_by_leaf(self, task: int, thread: int, tree: int, sums: Array) -> None:
        """A row takes eight terms at a time, so that few branches are mispredicted."""
        places, tile, leaves = self.places, self.walk.tiles[thread], self.leaves[thread]
        numbers, starts = self.terms.numbers, self.terms.starts[self.walk.starts[tree] :]
        slopes, centres, lows, highs = numbers[0], numbers[1], numbers[2], numbers[3]
        clear(leaves[0])
        self.engine.add_trees(task, thread, tree, tree + 1, leaves)
        for row in range(len(sums)):
            leaf, total = int(leaves[0, place_of(row)]), sums[row]
            for i in range(starts[leaf], starts[leaf + 1], 8):
                x, slope, centre = (
                    _gather(tile[row:], places[i:]),
                    load(slopes, i, 8),
                    load(centres, i, 8),
                )
                parts = term_value(x, slope, centre, load(lows, i, 8), load(highs, i, 8))
                v = where(vector_of(0, 1, 2, 3, 4, 5, 6, 7) < starts[leaf + 1] - i, parts, 0.0)
                total = total + v[0] + v[1] + v[2] + v[3] + v[4] + v[5] + v[6] + v[7]
            sums[row] = total


@inline
def _gather(x: Array, at: Array) -> Numbers:
    return vector_of(x[at[0]], x[at[1]], x[at[2]], x[at[3]], x[at[4]], x[at[5]], x[at[6]], x[at[7]])
