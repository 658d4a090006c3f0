"""Losses for non-negative targets, whose score is the logarithm of the mean.

Values are half the deviance, less a term that depends on y alone.
"""

from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from hgbt.jit.compiler import inline
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.numeric.elementary import exp, log
from hgbt.table.labels import Labels


class LogLink(Loss):
    link = "log"
    bounds_steps = True
    power: float = 1.0  # of the mean, to which the variance is proportional

    def __init__(self, n_outputs: int = 1) -> None:
        self.n_outputs = n_outputs

    def check(self, labels: Labels, name: str) -> None:
        allows_zero = self.power < 2
        if np.any(labels.y < 0 if allows_zero else labels.y <= 0):
            needed = "non-negative" if allows_zero else "strictly positive"
            loss = type(self).__name__.lower()
            raise ValueError(f"loss={loss!r} requires {needed} {name}; found {labels.y.min()}.")

    def baseline(self, labels: Labels, team: Team) -> Array:
        means = np.array([labels.mean(y) for y in labels.y])
        if not means.all():
            raise ValueError(f"loss={type(self).__name__.lower()!r} requires some y above zero.")
        if labels.offset is None:
            return np.log(means)
        start = np.log(means) - [labels.mean(offset) for offset in labels.offset]
        return self.descend(start, labels, team, max_step=2.0)

    def hessian_unit(self, labels: Labels) -> float:
        return float(min(1, *(labels.mean(y) for y in labels.y)) ** (2 - self.power))

    def count_events(self, labels: Labels) -> Array:
        plain = replace(labels, weights=None)
        variances = [plain.mean(np.square(y / (plain.mean(y) or 1) - 1)) for y in labels.y]
        return plain.total_weight / np.maximum(variances, 1e-9)

    @inline
    def shorten(self, step: float, mean: float) -> float:
        rising, falling = 1 + step * (2 - self.power), 1 + step * (1 - self.power)
        exact = log(rising / falling) if rising * falling > 0 else step  # zeros have no least loss
        return exact if abs(exact) < abs(step) else step

    def floor(self, labels: Labels) -> float:
        return float(np.mean([labels.mean(self.least(y)) for y in labels.y]))

    def least(self, y: Array) -> Array:
        """Return `value` where the prediction is y."""
        raise NotImplementedError


class Poisson(LogLink):
    @inline
    def value(self, y: float, score: float, output: int) -> float:
        return exp(score) - y * score

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        mean = exp(score)
        return mean - y, mean

    def least(self, y: Array) -> Array:
        return y - xlogy(y, y)


class Gamma(LogLink):
    power = 2.0

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        return score + y * exp(-score)

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        ratio = y * exp(-score)
        return 1 - ratio, ratio

    def least(self, y: Array) -> Array:
        return np.log(y) + 1


class Tweedie(LogLink):
    """For a power strictly between Poisson's 1 and gamma's 2."""

    def __init__(self, power: float, n_outputs: int = 1) -> None:
        self.power, self.n_outputs = float(power), n_outputs

    @inline
    def terms(self, y: float, score: float) -> tuple[float, float]:
        return exp((2 - self.power) * score), y * exp((1 - self.power) * score)

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        rising, falling = self.terms(y, score)
        return rising / (2 - self.power) + falling / (self.power - 1)

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        rising, falling = self.terms(y, score)
        return rising - falling, (2 - self.power) * rising + (self.power - 1) * falling

    def least(self, y: Array) -> Array:
        return y ** (2 - self.power) / ((2 - self.power) * (self.power - 1))
