"""Negative log-likelihoods of a target whose mean and spread both depend on the row.

The first output is the mean, under the link. The second is the logarithm of the spread. Its hessian
is no true one, which could be zero: it mixes the expected hessian with the row's own gradient, so
that no step is much more than one.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.team import Team
from hgbt.jit.vectors import maximum, minimum
from hgbt.jit.views import Array
from hgbt.losses.base import Loss, RowPass, weight_of
from hgbt.losses.log_link import Poisson
from hgbt.numeric.elementary import HALF_LOG_2_PI, digamma, exp, log, log_gamma
from hgbt.table.labels import Labels

Derivatives = tuple[float, float, float, float]  # the gradient and the hessian of each output
LEAST_DISPERSION, MOST_DISPERSION = -12.0, 12.0  # as logarithms


class Likelihood(Loss):
    n_outputs = 2

    def row_value(self, y: float, mean: float, spread: float) -> float:
        raise NotImplementedError

    def row_derivatives(self, y: float, mean: float, spread: float) -> Derivatives:
        raise NotImplementedError

    def floor(self, labels: Labels) -> float:
        return -math.inf

    @kernel
    def fill_gradients(self, rows: RowPass, begin: int, end: int, thread: int) -> None:
        y, means, spreads, weights = rows.y[0], rows.scores[0], rows.scores[1], rows.weights
        first, second = rows.results[0], rows.results[1]
        for row in range(begin, end):
            a, b, c, d = self.row_derivatives(y[row], means[row], spreads[row])
            weight = weight_of(weights, row)
            first[2 * row], first[2 * row + 1] = weight * a, weight * b
            second[2 * row], second[2 * row + 1] = weight * c, weight * d

    @kernel
    def fill_terms(self, rows: RowPass, begin: int, end: int, thread: int) -> None:
        y, means, spreads, terms = rows.y[0], rows.scores[0], rows.scores[1], rows.results[0]
        for row in range(begin, end):
            terms[row] = weight_of(rows.weights, row) * self.row_value(
                y[row], means[row], spreads[row]
            )


class Normal(Likelihood):
    """The spread is the standard deviation.

    For the mean, a row weighs 1 / spread. The likelihood's 1 / spread**2 would let the mean neglect
    the rows that it fits badly, and so keep their spread wide.
    """

    family = "normal"
    log_unit: float  # of y's own standard deviation

    def __init__(self, labels: Labels, is_rescaled: bool) -> None:
        residuals = labels.residuals[0]
        variance = labels.mean(np.square(residuals - labels.mean(residuals)))
        self.log_unit, self.is_rescaled = math.log(variance or 1.0) / 2, is_rescaled

    @inline
    def row_value(self, y: float, mean: float, spread: float) -> float:
        z = (mean - y) * exp(-spread)
        return 0.5 * z * z + spread + HALF_LOG_2_PI

    @inline
    def row_derivatives(self, y: float, mean: float, spread: float) -> Derivatives:
        z, weight = (mean - y) * exp(-spread), exp(self.log_unit - spread)
        return weight * (mean - y), weight, 1 - z * z, 2 * (1 + z * z)

    def baseline(self, labels: Labels, team: Team) -> Array:
        return np.array([labels.mean(labels.residuals[0]), self.log_unit])

    def bind_mean(self, labels: Labels, scores: Array, team: Team) -> Callable[[], float]:
        """If calibration will put the best factor on all spreads, judge the model with it."""
        plain = super().bind_mean(labels, scores, team)
        if not self.is_rescaled:
            return plain

        def rescaled() -> float:
            rest = labels.mean(scores[1]) + HALF_LOG_2_PI
            return rest + 0.5 + 0.5 * math.log(max(2 * (plain() - rest), 1e-12))

        return rescaled


class NegativeBinomial(Likelihood):
    """The spread is the dispersion: the variance is mean + dispersion * mean**2."""

    family, link, bounds_steps = "negative_binomial", "log", True

    @inline
    def row_value(self, y: float, mean: float, spread: float) -> float:
        spread = maximum(LEAST_DISPERSION, minimum(MOST_DISPERSION, spread))
        size = exp(-spread)
        orderings = log_gamma(y + size) - log_gamma(size) - log_gamma(y + 1)
        return (y + size) * log(1 + exp(mean + spread)) - y * (mean + spread) - orderings

    @inline
    def row_derivatives(self, y: float, mean: float, spread: float) -> Derivatives:
        spread = maximum(LEAST_DISPERSION, minimum(MOST_DISPERSION, spread))
        size, excess = exp(-spread), exp(mean + spread)  # of the variance over the mean
        share = excess / (1 + excess)
        pull = (y + size) * share - y
        widening = pull + size * (digamma(y + size) - digamma(size) - log(1 + excess))
        expected = 0.5 * share * share  # as for a normal target of the same variance
        return pull, (y + size) * share * (1 - share), widening, expected + abs(widening)

    @inline
    def shorten(self, step: float, mean: float) -> float:
        return log(1 + step) if step > 0 else -log(1 - step)

    def check(self, labels: Labels, name: str) -> None:
        if len(others := labels.y[(labels.y < 0) | (labels.y % 1 > 0) | (labels.y > 2**53)]):
            raise ValueError(
                f"loss='negative_binomial' requires counts as {name}; found {others[0]}."
            )

    def baseline(self, labels: Labels, team: Team) -> Array:
        if not labels.mean(labels.y[0]):
            raise ValueError("loss='negative_binomial' requires some y above zero.")
        plain = replace(labels, offset=None if labels.offset is None else labels.offset[:1])
        start = Poisson().baseline(plain, team)
        y, means = labels.y[0], np.exp(plain.starting_scores(start)[0])
        dispersion = labels.mean(np.square(y - means) - means) / labels.mean(np.square(means))
        return self.descend(np.append(start, math.log(max(dispersion, 1e-3))), labels, team, 1.0)

    def hessian_unit(self, labels: Labels) -> float:
        return Poisson().hessian_unit(labels)

    def count_events(self, labels: Labels) -> Array:
        return Poisson().count_events(labels).repeat(2)
