"""The derivatives of a ranking loss, summed over the pairs of each query.

With a query's rows in order of score, each of the first `truncation` meets all below it:

    upper 0   . x x x | x x x x | x x      four lower rows at a time, from a multiple of four
    upper 1   . . x x | x x x x | x x
    upper 2   . . . x | x x x x | x x

The odds of the lower row against the upper are exp(lower score) / exp(upper score). So a query
takes one exponential for each row, and a pair takes one division.
"""

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.team import Team
from hgbt.jit.vectors import Numbers, as_bits, as_float, load, minimum, store, vector_of, where
from hgbt.jit.views import Array, aligned_empty
from hgbt.losses.base import weight_of
from hgbt.metrics.ordering import QueryPass, discounts_of
from hgbt.numeric.elementary import LOG_2, exp, log
from hgbt.numeric.sums import MAGNITUDE, padded
from hgbt.table.queries import Queries

SCORE, POWER, MERIT, ROOT_WEIGHT, GRADIENT, HESSIAN = range(6)  # the lines of a thread's sheet
CLOSEST = 0.01  # added to the distance between two scores before dividing by it
REACH = 300.0  # how far below their anchor scores may fall before the powers are taken anew


class PairPass(QueryPass):
    """Fills `grad_hess`. A pair's weight is the geometric mean of its rows' weights."""

    merits: Array
    root_weights: Array  # empty if all are one
    is_mixed: Array  # by query: whether its rows differ in merit
    truncation: int
    normalize: int
    discounts: Array
    sheets: Array  # per thread: the rows of a query, in order of score
    grad_hess: Array

    def __init__(
        self,
        queries: Queries,
        merits: Array,
        weights: Array | None,
        scores: Array,
        grad_hess: Array,
        truncation: int,
        normalize: bool,
        team: Team,
    ) -> None:
        super().__init__(queries, scores, team)
        self.merits, self.grad_hess = merits, grad_hess
        self.root_weights = np.empty(0) if weights is None else np.sqrt(weights)
        self.is_mixed = (queries.highest(merits) > -queries.highest(-merits)).view(np.uint8)
        self.truncation, self.normalize = int(truncation), int(normalize)
        width = padded(queries.longest) + 8
        self.discounts = discounts_of(width)
        self.sheets = aligned_empty((team.size, 6, width), np.float64)
        self.sheets[:] = 0

    def stake(self, merit_gap: Numbers, discount_gap: Numbers) -> Numbers:
        """Return how much pairs count: positive where the upper row is the better."""
        raise NotImplementedError

    def damps(self, scores: Array) -> bool:
        """Say whether to divide a query's stakes by the distances between the scores."""
        raise NotImplementedError

    @kernel
    def visit(self, query: int, thread: int) -> None:
        grad_hess, sheet = self.grad_hess, self.sheets[thread]
        if not self.is_mixed[query]:
            for i in range(self.starts[query], self.starts[query + 1]):
                grad_hess[2 * self.rows[i]] = grad_hess[2 * self.rows[i] + 1] = 0.0
            return
        rows = self.ranked(query, thread)
        self.lay_out(rows, sheet)
        force = self.add_pairs(sheet, len(rows))
        # A query with many wrong pairs pulls harder than one with few, but only by the logarithm.
        scale = _log_ratio(force) if self.normalize else 1.0
        gradients, hessians, roots = sheet[GRADIENT], sheet[HESSIAN], sheet[ROOT_WEIGHT]
        for i in range(len(rows)):
            row, factor = rows[i], scale * roots[i]
            grad_hess[2 * row], grad_hess[2 * row + 1] = factor * gradients[i], factor * hessians[i]

    @kernel
    def lay_out(self, rows: Array, sheet: Array) -> None:
        scores, merits, roots = self.scores, self.merits, self.root_weights
        for i in range(len(rows)):
            row = rows[i]
            sheet[SCORE, i], sheet[MERIT, i] = scores[row], merits[row]
            sheet[ROOT_WEIGHT, i] = weight_of(roots, row)
        for i in range(0, len(rows), 4):
            store(sheet[GRADIENT], i, vector_of(0.0, 0.0, 0.0, 0.0))
            store(sheet[HESSIAN], i, vector_of(0.0, 0.0, 0.0, 0.0))

    @kernel
    def add_pairs(self, sheet: Array, n_rows: int) -> float:
        """Add each pair's derivatives to both of its rows; return the sum of unweighted pulls."""
        scores, powers, merits, roots = sheet[SCORE], sheet[POWER], sheet[MERIT], sheet[ROOT_WEIGHT]
        gradients, hessians, discounts = sheet[GRADIENT], sheet[HESSIAN], self.discounts
        damps, anchor = self.damps(scores[:n_rows]), np.inf
        lanes, zeros = vector_of(0, 1, 2, 3), vector_of(0.0, 0.0, 0.0, 0.0)
        force = zeros
        for upper in range(minimum(self.truncation, n_rows - 1)):
            score, merit, root = scores[upper], merits[upper], roots[upper]
            if anchor - score > REACH:
                anchor = score
                for i in range(upper, n_rows):
                    powers[i] = exp(scores[i] - anchor)
            inverse_power, discount = 1 / powers[upper], discounts[upper]
            gradient = hessian = zeros
            for lower in range((upper + 1) & -4, n_rows, 4):
                odds = load(powers, lower, 4) * inverse_power
                divisor = (1 + odds) * (1 + odds)
                if damps:
                    divisor = divisor * (score - load(scores, lower, 4) + CLOSEST)
                stake = self.stake(
                    merit - load(merits, lower, 4), discount - load(discounts, lower, 4)
                )
                is_pair = (lanes + lower > upper) & (lanes + lower < n_rows)
                share = where(is_pair, stake / divisor, 0.0)
                # With p the chance of the wrong order: stake * p, and |stake| * p * (1 - p).
                pull = share * (1 + odds) * where(stake > 0.0, odds, 1.0)
                curve = _magnitude(share) * odds
                force += _magnitude(pull)
                gradient += pull * load(roots, lower, 4)
                hessian += curve * load(roots, lower, 4)
                store(gradients, lower, load(gradients, lower, 4) + pull * root)
                store(hessians, lower, load(hessians, lower, 4) + curve * root)
            gradients[upper] -= _total(gradient)
            hessians[upper] += _total(hessian)
        return 2 * _total(force)


class LambdaPairs(PairPass):
    """The stake is the change in NDCG if the two rows swapped. Merits are gains over the ideal."""

    @inline
    def stake(self, merit_gap: Numbers, discount_gap: Numbers) -> Numbers:
        return merit_gap * discount_gap

    @inline
    def damps(self, scores: Array) -> bool:
        return self.normalize > 0 and scores[0] > scores[len(scores) - 1]


class PlainPairs(PairPass):
    """All pairs of different labels count alike."""

    @inline
    def stake(self, merit_gap: Numbers, discount_gap: Numbers) -> Numbers:
        return where(merit_gap > 0.0, 1.0, where(merit_gap < 0.0, -1.0, 0.0))

    @inline
    def damps(self, scores: Array) -> bool:
        return False


@inline
def _magnitude(values: Numbers) -> Numbers:
    return as_float(as_bits(values) & MAGNITUDE)


@inline
def _total(values: Numbers) -> float:
    return (values[0] + values[2]) + (values[1] + values[3])


@inline
def _log_ratio(x: float) -> float:
    """Return log2(1 + x) / x. Dividing by x as the sum rounded it keeps a small x accurate."""
    more = 1 + x
    return (log(more) / (more - 1) if more > 1 else 1.0) / LOG_2
