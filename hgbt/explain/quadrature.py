"""Exact path-dependent TreeSHAP as an integral, for a block of rows at a time.

On the path to a leaf of value v, let z be the share of the training weight that a player's splits
let through, and h be 1 if they all let the row through (it is *hot*), or else 0. If each player is
known with chance t, the leaf adds v * prod(f) to the expected score, where f = h t + z (1 - t).
A Shapley value is the integral, over t from 0 to 1, of the derivative by that player's chance:

    v * prod(f) * s,   where s = (h - z) / f

That is a polynomial in t, so a few Gauss-Legendre points give its integral exactly. No polynomial
is ever expanded, which is why deep trees lose no digits. All leaves share the work:

    going down    an edge multiplies the product by (f after it) / (f before it)
    coming up     it gives its player (the sum of its leaves' terms) * (s after it - s before it)

Where a player splits twice on a path, the differences add up to its s at the leaf.
"""

import numpy as np

from hgbt.explain.paths import Paths
from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job
from hgbt.jit.vectors import load, minimum, store, where
from hgbt.jit.views import Array, aligned_empty, clear, flat
from hgbt.model.forest import THRESHOLD
from hgbt.table.table import Table

LANES = 8
MOST_ROWS = 128  # in a block: enough to repay a split's divisions, and few enough for the cache
MOST_POINTS = 32  # in one pass over a tree, or scratch would grow as the square of its depth
MOST_SCRATCH = 2**21  # numbers per thread; very deep or very wide models get smaller blocks
HOT = -1  # all bits, as a vector's comparison gives


class Quadrature(Job):
    """Adds the SHAP values of `n_tasks` blocks of rows, from `first_row` on, to `values`."""

    paths: Paths
    table: Table
    places: Array  # for each member of each player: its column of `values`
    values: Array  # (n_rows, n_columns, n_outputs)
    first_row: int
    block_size: int
    # Per thread, with a block's rows along the last axis:
    tiles: Array  # per column in use
    credits: Array  # per player
    terms: Array  # per slot and point: the product going down, and the leaves' sum coming up
    hot: Array  # per slot: HOT or 0
    is_listed: Array  # per level code; all zero between splits

    def __init__(
        self, paths: Paths, table: Table, places: Array, values: Array, n_threads: int
    ) -> None:
        self.paths, self.table, self.places, self.values = paths, table, places, values
        self.n_tasks = self.first_row = 0
        n_slots, n_points = int(paths.slot.max()) + 1, min(MOST_POINTS, int(paths.rule_sizes.max()))
        n_players = len(paths.member_starts) - 1
        per_row = len(paths.columns) + n_players + n_slots * (n_points + 1)
        n_rows = min(MOST_ROWS, MOST_SCRATCH // per_row + 1, -(-table.n_rows // n_threads))
        self.block_size = size = -(-n_rows // LANES) * LANES
        self.tiles = aligned_empty((n_threads, len(paths.columns), size), np.float64)
        self.credits = aligned_empty((n_threads, n_players, size), np.float64)
        self.terms = aligned_empty((n_threads, n_slots, n_points, size), np.float64)
        self.hot = aligned_empty((n_threads, n_slots, size))
        self.is_listed = np.zeros((n_threads, int(paths.levels.max(initial=0)) + 2), np.int8)
        self.tiles[:], self.hot[:, 0] = 0, HOT  # spare lanes compute too, and need valid codes

    @kernel
    def run(self, task: int, thread: int) -> None:
        paths, begin = self.paths, self.first_row + task * self.block_size
        n_rows = minimum(self.block_size, self.table.n_rows - begin)
        for i in range(len(paths.columns)):
            self.table.read(paths.columns[i], begin, self.tiles[thread, i][:n_rows])
        credits, places, values = self.credits[thread], self.places, self.values[begin:]
        for output in range(values.shape[2]):
            clear(flat(credits))
            for tree in range(output, len(paths.rule_sizes), values.shape[2]):
                end = paths.rule_starts[tree] + paths.rule_sizes[tree]
                for first in range(paths.rule_starts[tree], end, MOST_POINTS):
                    self.explain_tree(tree, first, minimum(first + MOST_POINTS, end), thread)
            for row in range(n_rows):
                for player in range(len(credits)):
                    first, end = paths.member_starts[player], paths.member_starts[player + 1]
                    for member in range(first, end):
                        values[row, places[member], output] += credits[player, row] / (end - first)

    @kernel
    def explain_tree(self, tree: int, first: int, end: int, thread: int) -> None:
        """Add to the credits what a range of a tree's points contributes to the integral."""
        paths, terms, hot = self.paths, self.terms[thread], self.hot[thread]
        points, weights = paths.points[first:end], paths.point_weights[first:end]
        products = flat(terms[0][: len(points)])
        for i in range(len(products)):
            products[i] = 1.0
        # A tree has one visit fewer than it has nodes.
        for visit in range(paths.starts[tree] - tree, paths.starts[tree + 1] - tree - 1):
            node = paths.visits[visit]
            if node >= 0:
                _route(paths, node, self.tiles[thread], self.is_listed[thread], hot)
                _go_down(paths, node, points, hot, terms)
            else:
                _come_up(paths, ~node, points, weights, hot, terms, self.credits[thread])


@inline
def _route(paths: Paths, node: int, tile: Array, is_listed: Array, hot: Array) -> None:
    """Find the rows that are hot on each edge of a split."""
    values, was_hot = tile[paths.column[node]], hot[paths.slot[paths.earlier[node]]]
    slot = paths.slot[paths.left[node]]
    hot_left, hot_right = hot[slot], hot[slot + 1]
    threshold, if_missing = paths.threshold[node], HOT * (paths.missing_left[node] != 0)
    if paths.kind[node] == THRESHOLD:
        for row in range(0, len(values), LANES):
            value = load(values, row, LANES)
            store(hot_left, row, where(value <= threshold, HOT, 0))
    else:
        levels = paths.levels[paths.level_starts[node] : paths.level_starts[node + 1]]
        for i in range(len(levels)):
            is_listed[levels[i]] = HOT
        for row in range(len(values)):
            hot_left[row] = is_listed[int(minimum(values[row], len(is_listed) - 1.0))]
        for i in range(len(levels)):
            is_listed[levels[i]] = 0
    for row in range(0, len(values), LANES):
        value, before = load(values, row, LANES), load(was_hot, row, LANES)
        left = where(value == value, load(hot_left, row, LANES), if_missing) & before
        store(hot_left, row, left)
        store(hot_right, row, before - left)


@inline
def _go_down(paths: Paths, node: int, points: Array, hot: Array, terms: Array) -> None:
    earlier = paths.earlier[node]
    was_hot, cover_before = hot[paths.slot[earlier]], paths.cover[earlier]
    for child in range(paths.left[node], paths.left[node] + 2):
        is_hot, cover, factor = hot[paths.slot[child]], paths.cover[child], paths.factor[child]
        above, below = terms[paths.slot[node]], terms[paths.slot[child]]
        stays_cold = factor * paths.share[child]
        for point in range(len(points)):
            t, given, product = points[point], above[point], below[point]
            scale = factor / (t + cover_before * (1 - t))
            stays_hot, turns_cold = scale * (t + cover * (1 - t)), scale * cover * (1 - t)
            for row in range(0, len(is_hot), LANES):
                if_cold = where(load(was_hot, row, LANES) < 0, turns_cold, stays_cold)
                ratio = where(load(is_hot, row, LANES) < 0, stays_hot, if_cold)
                store(product, row, load(given, row, LANES) * ratio)


@inline
def _come_up(
    paths: Paths, node: int, points: Array, weights: Array, hot: Array, terms: Array, credits: Array
) -> None:
    earlier, child, credit = paths.earlier[node], paths.left[node], credits[paths.player[node]]
    slot = paths.slot[child]
    was_hot, hot_left = hot[paths.slot[earlier]], hot[slot]
    for point in range(len(points)):
        t, weight = points[point], weights[point]
        before = _hot_slope(paths.cover[earlier], t)
        if_left = weight * (_hot_slope(paths.cover[child], t) - before)
        if_right = weight * (_hot_slope(paths.cover[child + 1], t) - before)
        if_cold = weight * (-1 / (1 - t) - before)  # whatever z is, so staying cold earns nothing
        lefts, rights = terms[slot, point], terms[slot + 1, point]
        totals = terms[paths.slot[node], point]
        for row in range(0, len(credit), LANES):
            left, right = load(lefts, row, LANES), load(rights, row, LANES)
            store(totals, row, left + right)
            is_left = load(hot_left, row, LANES) < 0
            earned = left * where(is_left, if_left, if_cold)
            earned += right * where(is_left, if_cold, if_right)
            earned = where(load(was_hot, row, LANES) < 0, earned, 0.0)
            store(credit, row, load(credit, row, LANES) + earned)


@inline
def _hot_slope(cover: float, t: float) -> float:
    return (1 - cover) / (t + cover * (1 - t))
