"""What the linear terms of leaves add to the scores. The other engines add the leaves' values."""

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.predict.walk import TileWalk
from hgbt.table.table import TILE, Table


class LinearPart(Job):
    """Walks only the trees that have terms. The forest is in layers."""

    walk: TileWalk
    trees: Array  # those to add next
    term_starts: Array  # per node
    places: Array  # per term: where its column lies in a tile
    centres: Array
    slopes: Array
    sums: Array  # (n_outputs, n_rows)

    def __init__(self, forest: Forest, table: Table, n_threads: int) -> None:
        terms = forest.terms
        self.n_tasks, self.walk = -(-table.n_rows // TILE), TileWalk(forest, table, n_threads)
        self.trees = self._waiting = np.unique(forest.tree_of_node[terms.node])
        self.term_starts = terms.node.searchsorted(np.arange(forest.starts[-1] + 1))
        self.places = TILE * self.walk.columns.searchsorted(terms.column)
        self.centres, self.slopes = terms.centre, terms.slope
        self.sums = np.zeros((forest.n_outputs, table.n_rows))

    def advance(self, n_layers: int, team: Team) -> Array:
        """Return the sums over the first layers, which are no fewer than in the last call."""
        n_due = self._waiting.searchsorted(n_layers * len(self.sums))
        self.trees, self._waiting = self._waiting[:n_due], self._waiting[n_due:]
        if n_due:
            team.do(self)
        return self.sums

    @kernel
    def run(self, task: int, thread: int) -> None:
        walk = self.walk
        n_rows, tile = walk.read_tile(task, thread), walk.tiles[thread]
        for i in range(len(self.trees)):
            sums = self.sums[self.trees[i] % len(self.sums)][task * TILE :]
            for row in range(n_rows):
                leaf = walk.leaf_of(self.trees[i], row, thread)
                for term in range(self.term_starts[leaf], self.term_starts[leaf + 1]):
                    value = tile[self.places[term] + row]
                    if abs(value) < np.inf:
                        sums[row] += self.slopes[term] * (value - self.centres[term])
