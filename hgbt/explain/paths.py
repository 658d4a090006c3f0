"""A forest prepared for explaining: all that the kernels need which does not depend on the row.

The forest is in layers. Each node but the root also stands for the edge that leads to it.
"""

import numpy as np
from scipy.special import roots_legendre

from hgbt.explain.importances import Players
from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Struct
from hgbt.jit.vectors import maximum, where
from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import NO_CHILD, Forest


class Paths(Struct):
    starts: Array  # per tree: its root
    visits: Array  # depth first: a split going down, and its complement coming back up
    rule_starts: Array  # per tree: its part of `points` and `point_weights`
    rule_sizes: Array
    points: Array
    point_weights: Array
    # Per node:
    left: Array  # within the forest, or NO_CHILD
    parent: Array  # a root is its own
    player: Array
    column: Array  # a place in `columns`
    kind: Array
    threshold: Array
    missing_left: Array
    level_starts: Array
    levels: Array
    factor: Array  # a leaf's value, and 1 for a split
    share: Array  # of its parent's weight
    cover: Array  # the product of the shares of this edge and of its player's edges above
    earlier: Array  # the last edge above of this split's player, or else the root
    n_players: Array  # on the path to it
    rank: Array  # of this edge's player among those, in the order of their first splits
    slot: Array  # its place on the stack: 0 for the root, then two for each depth
    columns: Array  # those of the table that the forest reads

    def __init__(self, forest: Forest, features: Features) -> None:
        nodes, self.starts = forest.nodes, forest.starts
        n_nodes, splits = len(nodes.left), np.flatnonzero(nodes.is_split)
        self.left = np.full(n_nodes, NO_CHILD)
        roots = np.repeat(forest.starts[:-1], np.diff(forest.starts))
        self.left[splits] = roots[splits] + nodes.left[splits]
        self.player, self.column = np.zeros((2, n_nodes), np.int32)
        self.player[splits], self.member_starts, self.members = Players.find(forest, features)
        self.columns, self.column[splits] = np.unique(nodes.column[splits], return_inverse=True)
        self.kind, self.threshold, self.missing_left = (
            nodes.kind,
            nodes.threshold,
            nodes.missing_left,
        )
        self.level_starts, self.levels = forest.level_starts, forest.levels
        self.factor = np.where(nodes.is_split, 1.0, nodes.value)

        self.parent = parents = np.arange(n_nodes)
        parents[self.left[splits]] = parents[self.left[splits] + 1] = splits
        above = nodes.weight[parents]
        self.share = np.divide(nodes.weight, above, out=np.full(n_nodes, 0.5), where=above > 0)
        self.cover = np.ones(n_nodes)
        self.earlier, self.visits = np.zeros(n_nodes, np.int64), np.zeros(2 * len(splits), np.int64)
        self.slot, self.n_players, self.rank = np.zeros((3, n_nodes), np.int32)
        self.rule_starts, self.rule_sizes = np.zeros((2, forest.n_trees), np.int64)
        self.points = self.point_weights = np.empty(0)
        self.trace(*np.zeros((2, n_nodes), np.int64))
        self._choose_rules()
        self.n_slots = int(self.slot.max(initial=0)) + 1
        self.most_players = int(self.n_players.max(initial=0))
        self.n_codes = int(forest.levels.max(initial=0)) + 1

    @inline
    def visits_of(self, tree: int) -> Array:
        # A tree has one visit fewer than it has nodes.
        return self.visits[self.starts[tree] - tree : self.starts[tree + 1] - tree - 1]

    @kernel
    def trace(self, pending: Array, last_edges: Array) -> None:
        """Fill in `visits`, `earlier`, `cover`, `n_players`, `rank`, `slot` and `rule_sizes`.

        `last_edges` has each player's last edge on the way here, or else this or an earlier root.
        """
        left, n_players, n_visits = self.left, self.n_players, 0
        for tree in range(len(self.rule_sizes)):
            root = self.starts[tree]
            pending[0], n_pending, depth = root, 1, 0
            while n_pending:
                n_pending -= 1
                node = pending[n_pending]
                if node >= 0 and left[node] == NO_CHILD:
                    # A path of d players gives degree d - 1, and n points are exact to 2n - 1.
                    self.rule_sizes[tree] = maximum(self.rule_sizes[tree], n_players[node] + 1 >> 1)
                    continue
                self.visits[n_visits] = node
                n_visits += 1
                if node < 0:
                    last_edges[self.player[~node]], depth = self.earlier[~node], depth - 1
                    continue
                if node != root:
                    last_edges[self.player[self.parent[node]]] = node
                edge = maximum(root, last_edges[self.player[node]])
                self.earlier[node], pending[n_pending] = edge, ~node
                for side in range(2):
                    child = left[node] + side
                    self.cover[child] = self.cover[edge] * self.share[child]
                    self.slot[child] = 2 * depth + 1 + side
                    n_players[child] = n_players[node] + (edge == root)
                    self.rank[child] = where(edge == root, n_players[node], self.rank[edge])
                    pending[n_pending + 2 - side] = child
                n_pending, depth = n_pending + 3, depth + 1

    def _choose_rules(self) -> None:
        """Give each tree the smallest Gauss-Legendre rule on (0, 1) that is exact for it."""
        sizes, choices = np.unique(self.rule_sizes, return_inverse=True)
        rules = [roots_legendre(size) for size in sizes if size]
        points, weights = np.hstack([np.empty((2, 0)), *rules])
        self.points, self.point_weights = (points + 1) / 2, weights / 2
        self.rule_starts[:] = (np.cumsum(sizes) - sizes)[choices]
