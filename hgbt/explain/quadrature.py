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

from hgbt.explain.blocks import HOT, LANES, Blocks, divide, send_left
from hgbt.explain.paths import Paths
from hgbt.jit.compiler import inline, kernel
from hgbt.jit.vectors import Numbers, load, minimum, store, where
from hgbt.jit.views import Array, aligned_empty, flat

MOST_ROWS = 128  # in a block: enough to repay a split's divisions, and few enough for the cache
MOST_POINTS = 32  # in one pass over a tree, or scratch would grow as the square of its depth


class Quadrature(Blocks):
    """Credits each player with its SHAP value."""

    # Per thread, with a block's rows along the last axis:
    terms: Array  # per slot and point: the product going down, and the leaves' sum coming up
    hot: Array  # per slot: HOT or 0

    def allocate(self, n_threads: int) -> None:
        n_slots, n_points = self.paths.n_slots, min(MOST_POINTS, int(self.paths.rule_sizes.max()))
        size = self.size_blocks(n_threads, MOST_ROWS, n_slots * (n_points + 1))
        self.terms = aligned_empty((n_threads, n_slots, n_points, size), np.float64)
        self.hot = aligned_empty((n_threads, n_slots, size))
        self.hot[:, 0] = HOT

    @kernel
    def explain_tree(self, tree: int, n_rows: int, thread: int) -> None:
        end = self.paths.rule_starts[tree] + self.paths.rule_sizes[tree]
        for first in range(self.paths.rule_starts[tree], end, MOST_POINTS):
            self.integrate(tree, first, minimum(first + MOST_POINTS, end), thread)

    @kernel
    def integrate(self, tree: int, first: int, end: int, thread: int) -> None:
        """Add to the credits what a range of a tree's points contributes to the integral."""
        paths, terms, hot = self.paths, self.terms[thread], self.hot[thread]
        points, weights = paths.points[first:end], paths.point_weights[first:end]
        products, visits = flat(terms[0][: len(points)]), paths.visits_of(tree)
        for i in range(len(products)):
            products[i] = 1.0
        for visit in range(len(visits)):
            node = visits[visit]
            if node >= 0:
                slot = paths.slot[paths.left[node]]
                send_left(paths, node, self.tiles[thread], self.is_listed[thread], hot[slot])
                divide(hot[paths.slot[paths.earlier[node]]], hot[slot], hot[slot + 1])
                _go_down(paths, node, points, hot, terms)
            else:
                self.come_up(~node, points, weights, thread)
                self.credit_pairs(~node, points, thread)

    @inline
    def come_up(self, node: int, points: Array, weights: Array, thread: int) -> None:
        paths, terms, hot = self.paths, self.terms[thread], self.hot[thread]
        earlier, child = paths.earlier[node], paths.left[node]
        slot, credit = paths.slot[child], self.credits[thread, paths.player[node]]
        was_hot, hot_left = hot[paths.slot[earlier]], hot[slot]
        for point in range(len(points)):
            t, weight = points[point], weights[point]
            before = hot_slope(paths.cover[earlier], t)
            if_left = weight * (hot_slope(paths.cover[child], t) - before)
            if_right = weight * (hot_slope(paths.cover[child + 1], t) - before)
            if_cold = weight * (cold_slope(t) - before)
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
                self.keep_earned(lefts, row, earned)

    @inline
    def keep_earned(self, spent_terms: Array, row: int, earned: Numbers) -> None:
        """This and `credit_pairs` are for `Interactions`."""

    @inline
    def credit_pairs(self, node: int, points: Array, thread: int) -> None:
        pass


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
def hot_slope(cover: float, t: float) -> float:
    return (1 - cover) / (t + cover * (1 - t))


@inline
def cold_slope(t: float) -> float:
    """It is the same whatever z is, so an edge on which a row stays cold earns nothing."""
    return -1 / (1 - t)
