"""Exact SHAP interaction values, by the integral of `quadrature.py`.

Two players' interaction is half the integral of the derivative by both their chances. So a leaf
gives them v * prod(f) * s * s' / 2. Each s is a sum of differences, one for each of its player's
edges, and so the product is a sum over pairs of edges. The lower edge of each pair settles it:

    a           coming up at c, the pair (c, a) gets  what c earns * a's s after its second edge
     b                       and the pair (c, b) gets  what c earns * b's s
      a         coming up at the second a, (a, b) gets what it earns * b's s
       c

A player's main effect is its SHAP value less its interactions.
"""

import numpy as np
from scipy.sparse import csr_array, vstack

from hgbt.explain.blocks import LANES, Shares
from hgbt.explain.paths import Paths
from hgbt.explain.quadrature import MOST_POINTS, Quadrature, cold_slope, hot_slope
from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Struct
from hgbt.jit.vectors import Numbers, load, store, where
from hgbt.jit.views import Array, copy
from hgbt.model.features import Features
from hgbt.model.forest import NO_CHILD, Forest
from hgbt.table.table import Table


class Pairs(Struct):
    """The pairs of players that meet on a path. Their credits follow those of the players."""

    starts: Array  # per node: its part of the two lists, which is empty for a leaf
    edges: Array  # the last edge of each other player above the split
    credit: Array  # that of the pair which that player makes with the split's

    def __init__(self, forest: Forest, features: Features) -> None:
        paths = forest.cached(Paths, features)
        n_players, n_nodes = len(paths.member_starts) - 1, len(paths.left)
        sizes = np.where(forest.nodes.is_split, paths.n_players, 0)
        edges, players = np.zeros((2, sizes.sum()), np.int64)
        _list_edges(paths, np.append(0, sizes.cumsum()), edges, players)
        splits = np.arange(n_nodes).repeat(sizes)
        is_other = players != paths.player[splits]
        splits, self.edges = splits[is_other], edges[is_other]
        low, high = np.sort([players[is_other], paths.player[splits]], axis=0)
        keys, numbers = np.unique(low * n_players + high, return_inverse=True)
        self.starts, self.credit = splits.searchsorted(np.arange(n_nodes + 1)), n_players + numbers
        self.shares = _share_out(paths, features.schema.n_columns, *divmod(keys, n_players))


def _share_out(paths: Paths, n_columns: int, first: Array, second: Array) -> Shares:
    """Spread each credit over the square of the user's columns.

    With p and q for two players' shares by column, a SHAP value goes to p p'. Half of a pair's
    credit goes to each of p q' and q p', and is taken from p p' and q q'. That is -(p-q)(p-q)'/2.
    """
    players = Shares.alike(paths.member_starts, paths.members).to_matrix(n_columns)
    rows = csr_array(vstack([players, players[first] - players[second]]))
    sizes = np.diff(rows.indptr).astype(np.int64)
    starts, owners = np.append(0, np.cumsum(sizes**2)), np.arange(len(sizes)).repeat(sizes**2)
    one, other = rows.indptr[owners] + divmod(np.arange(starts[-1]) - starts[owners], sizes[owners])
    shares = rows.data[one] * rows.data[other] * np.where(owners < players.shape[0], 1, -0.5)
    return Shares(starts, rows.indices[one] * np.int64(n_columns) + rows.indices[other], shares)


@kernel
def _list_edges(paths: Paths, starts: Array, edges: Array, players: Array) -> None:
    """List each player's last edge above each split, by rank. Parents come before children."""
    for node in range(len(paths.left)):
        if paths.left[node] == NO_CHILD:
            continue
        for child in range(paths.left[node], paths.left[node] + 2):
            if paths.left[child] != NO_CHILD:
                copy(edges[starts[child] :], edges[starts[node] : starts[node + 1]])
                copy(players[starts[child] :], players[starts[node] : starts[node + 1]])
                place = starts[child] + paths.rank[child]
                edges[place], players[place] = child, paths.player[node]


class Interactions(Quadrature):
    pairs: Pairs
    slopes: Array  # per thread and point

    def __init__(self, paths: Paths, table: Table, pairs: Pairs, values: Array) -> None:
        super().__init__(paths, table, pairs.shares, values)
        self.pairs = pairs

    def allocate(self, n_threads: int) -> None:
        super().allocate(n_threads)
        self.slopes = np.empty((n_threads, 2, MOST_POINTS))

    @inline
    def keep_earned(self, spent_terms: Array, row: int, earned: Numbers) -> None:
        store(spent_terms, row, earned)

    @inline
    def credit_pairs(self, node: int, points: Array, thread: int) -> None:
        paths, pairs = self.paths, self.pairs
        earned = self.terms[thread, paths.slot[paths.left[node]]]
        if_hot, if_cold = self.slopes[thread, 0], self.slopes[thread, 1]
        for point in range(len(points)):
            if_cold[point] = cold_slope(points[point])
        for i in range(pairs.starts[node], pairs.starts[node + 1]):
            edge, credit = pairs.edges[i], self.credits[thread, pairs.credit[i]]
            hot = self.hot[thread, paths.slot[edge]]
            for point in range(len(points)):
                if_hot[point] = hot_slope(paths.cover[edge], points[point])
            for row in range(0, len(credit), LANES):
                is_hot, total = load(hot, row, LANES) < 0, load(credit, row, LANES)
                for point in range(len(points)):
                    slope = where(is_hot, if_hot[point], if_cold[point])
                    total += slope * load(earned[point], row, LANES)
                store(credit, row, total)
