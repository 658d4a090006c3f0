"""Ordered classes by cumulative logits: one score, and a cut between each two classes.

    class        low    |  middle  |    high          P(at most a class) = sigmoid(its cut - score)
    score    ---------cut 0------cut 1--------->

With `low` and `high` the cuts around a row's class, its loss has three parts:

    softplus(low - score) + softplus(score - high) - log(1 - exp(low - high))

Trees learn the score. Each set of rows has its own cuts, which follow it by Newton's method.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_banded
from scipy.special import logit

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.losses.base import Loss, weight_of
from hgbt.numeric.elementary import exp, log, softplus
from hgbt.table.labels import Labels

FAR = 1e6  # the cuts before the first class and after the last
PRIOR_ROWS = 0.1  # of each class, which keep the cuts of an absent one apart
NEWTON_STEPS, TOLERANCE = 50, 1e-3
WEIGHT, BELOW, BELOW_CURVE, ABOVE, ABOVE_CURVE = range(5)  # the sums for each class


class Ordinal(Loss):
    family, bounds_steps = "ordinal", True
    ranks: Array  # of each class
    cuts: Array  # with FAR at each end

    def __init__(self, ranks: Array, cuts: Array) -> None:
        self.ranks, self.cuts = ranks, np.array([-FAR, *cuts, FAR])

    @staticmethod
    def of(ranks: Array, labels: Labels) -> Ordinal:
        """Start from the cuts that give each class its share."""
        totals = np.bincount(ranks[labels.y[0].astype(np.intp)], labels.weights, len(ranks))
        below = np.cumsum(totals + PRIOR_ROWS * labels.mean_weight)
        return Ordinal(ranks, logit(below[:-1] / below[-1]))

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        rank = self.ranks[int(y)]
        low, high = self.cuts[rank], self.cuts[rank + 1]
        return softplus(low - score) + softplus(score - high) - log(1 - exp(low - high))

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        below, above = self.tails(y, score)
        return above - below, above * (1 - above) + below * (1 - below)

    @inline
    def tails(self, y: float, score: float) -> tuple[float, float]:
        """Return the chances of a lower class than y, and of a higher one."""
        rank = self.ranks[int(y)]
        return 1 / (1 + exp(score - self.cuts[rank])), 1 / (1 + exp(self.cuts[rank + 1] - score))

    def baseline(self, labels: Labels, team: Team) -> Array:
        return np.array([0.0 if labels.offset is None else -labels.mean(labels.offset[0])])

    def bind_gradients(
        self, labels: Labels, scores: Array, grad_hess: Array, team: Team
    ) -> Callable[[], None]:
        own = Ordinal(self.ranks, self.cuts[1:-1])
        fill = Loss.bind_gradients(own, labels, scores, grad_hess, team)

        def move_and_fill() -> None:
            own.move_cuts(labels, scores, enough=0.1)
            fill()

        return move_and_fill

    def bind_mean(self, labels: Labels, scores: Array, team: Team) -> Callable[[], float]:
        own = Ordinal(self.ranks, self.cuts[1:-1])
        mean = Loss.bind_mean(own, labels, scores, team)

        def move_and_measure() -> float:
            own.move_cuts(labels, scores, enough=0.03)
            return mean()

        return move_and_measure

    def find_cuts(self, labels: Labels, scores: Array) -> tuple[float, ...]:
        own = Ordinal(self.ranks, self.cuts[1:-1])
        own.move_cuts(labels, scores, TOLERANCE)
        return tuple(own.cuts[1:-1].tolist())

    def move_cuts(self, labels: Labels, scores: Array, enough: float) -> None:
        """Take Newton steps until one is short enough. A cut meets only its two neighbours."""
        weights = np.empty(0) if labels.weights is None else labels.weights
        prior = PRIOR_ROWS * (weights.mean() if len(weights) else 1.0)
        for _ in range(NEWTON_STEPS):
            sums, gaps = np.zeros((5, len(self.ranks))), np.diff(self.cuts)
            self._sum_by_class(labels.y[0], scores[0], weights, sums)
            odds = np.exp(-gaps) / -np.expm1(-gaps)
            push = (sums[WEIGHT] + prior) * odds  # apart, on the two cuts of each class
            bend = push * (1 + odds)
            gradient = sums[BELOW, 1:] - sums[ABOVE, :-1] + np.diff(push)
            diagonal = sums[BELOW_CURVE, 1:] + sums[ABOVE_CURVE, :-1] + bend[1:] + bend[:-1] + prior
            step = -solve_banded(
                (1, 1), [-bend[:-1], diagonal, -bend[1:]], gradient, check_finite=False
            )
            length, closing = np.abs(step).max(), (-np.diff(step) / gaps[1:-1]).max(initial=0)
            self.cuts[1:-1] += step / max(1.0, length, 2 * closing)  # no gap loses over half
            if not length > enough:
                break

    @kernel
    def _sum_by_class(self, y: Array, scores: Array, weights: Array, sums: Array) -> None:
        for row in range(len(y)):
            rank, weight = self.ranks[int(y[row])], weight_of(weights, row)
            below, above = self.tails(y[row], scores[row])
            sums[WEIGHT, rank] += weight
            sums[BELOW, rank] += weight * below
            sums[BELOW_CURVE, rank] += weight * below * (1 - below)
            sums[ABOVE, rank] += weight * above
            sums[ABOVE_CURVE, rank] += weight * above * (1 - above)
