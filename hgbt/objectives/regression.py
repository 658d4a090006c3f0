"""Losses on the residual `y - score`."""

from collections.abc import Sequence

import numpy as np

from hgbt.objectives.base import Labels, Loss
from hgbt.runtime.compiler import inline
from hgbt.runtime.selection import weighted_quantile
from hgbt.runtime.sums import fix_weights
from hgbt.runtime.team import Team
from hgbt.runtime.vectors import larger, smaller, where
from hgbt.runtime.views import Array

HUBER_MADS = 2.0  # 1.345 standard deviations of normal noise, which keeps 95% of the efficiency


def _residuals(labels: Labels, n_outputs: int) -> Array:
    residuals = labels.y if labels.offset is None else labels.y - labels.offset
    return np.broadcast_to(residuals, (n_outputs, labels.n_rows))


def _quantile(values: Array, labels: Labels, level: float) -> float:
    weights = np.ones(len(values), np.int64)
    if labels.weights is not None:
        weights = fix_weights(labels.weights, labels.cluster)[0]
    values, weights = labels.cluster.concatenate(values), labels.cluster.concatenate(weights)
    return weighted_quantile(values.copy(), weights, float(level))


class SquaredError(Loss):
    def __init__(self, n_outputs: int = 1) -> None:
        self.n_outputs = n_outputs

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        return 0.5 * (score - y) * (score - y)

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        return score - y, 1.0

    def baseline(self, labels: Labels, team: Team) -> Array:
        return np.array([labels.mean(each) for each in _residuals(labels, self.n_outputs)])


class Quantile(Loss):
    """The pinball loss, times `slope`. Its hessian of one only stands for the row's weight."""

    levels: Array
    slope: float

    def __init__(self, levels: Sequence[float], slope: float = 1.0) -> None:
        self.levels = self.refit_levels = np.array(levels, np.float64)
        self.n_outputs, self.slope = len(levels), slope

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        return self.derivatives(y, score, output)[0] * (score - y)

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        # An exact fit pulls neither way, or it would look the same as the rows on one side.
        level = self.levels[output]
        return self.slope * where(score == y, 0.0, where(score > y, 1 - level, -level)), 1.0

    def baseline(self, labels: Labels, team: Team) -> Array:
        pairs = zip(_residuals(labels, self.n_outputs), self.levels, strict=True)
        return np.array([_quantile(residuals, labels, level) for residuals, level in pairs])


class Huber(Loss):
    """Squared error within `delta` of the target, and absolute error beyond."""

    delta: float

    def __init__(self, delta: float, n_outputs: int = 1) -> None:
        self.delta = self.refit_reach = float(delta)
        self.n_outputs, self.refit_levels = n_outputs, np.full(n_outputs, 0.5)

    @staticmethod
    def choose_delta(labels: Labels) -> float:
        """Scale by the median absolute deviation or, if most targets are equal, the mean one."""
        spreads = []
        for residuals in _residuals(labels, len(labels.y)):
            deviations = np.abs(residuals - _quantile(residuals, labels, 0.5))
            spreads.append(_quantile(deviations, labels, 0.5) or labels.mean(deviations))
        return HUBER_MADS * max(spreads) or 1.0

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        pull = self.derivatives(y, score, output)[0]
        return pull * (score - y - 0.5 * pull)

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        return larger(-self.delta, smaller(self.delta, score - y)), 1.0

    def baseline(self, labels: Labels, team: Team) -> Array:
        medians = Quantile([0.5] * self.n_outputs).baseline(labels, team)
        return self.descend(medians, labels, team)
