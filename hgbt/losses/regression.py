"""Losses on the residual `y - score`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hgbt.jit.compiler import inline
from hgbt.jit.team import Team
from hgbt.jit.vectors import maximum, minimum, where
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.numeric.selection import weighted_quantile
from hgbt.numeric.sums import fix_weights
from hgbt.table.labels import Labels

HUBER_MADS = 2.0  # 1.345 standard deviations of normal noise, which keeps 95% of the efficiency
TIE_BREAK = 1e-5
WILD = 1e9  # median deviations from the median


def _residuals(labels: Labels, n_outputs: int) -> Array:
    return np.broadcast_to(labels.residuals, (n_outputs, labels.n_rows))


def quantile_of(values: Array, labels: Labels, quantile: float) -> float:
    weights = np.ones(len(values), np.int64)
    if labels.weights is not None:
        weights = fix_weights(labels.weights, labels.cluster)[0]
    values, weights = labels.cluster.concatenate(values), labels.cluster.concatenate(weights)
    return weighted_quantile(values.copy(), weights, float(quantile))


def find_spreads(labels: Labels) -> Array:
    """Return each target's median absolute deviation or, if most are equal, the mean one."""
    spreads = []
    for residuals in labels.residuals:
        deviations = np.abs(residuals - quantile_of(residuals, labels, 0.5))
        spreads.append(quantile_of(deviations, labels, 0.5) or labels.mean(deviations))
    return np.array(spreads)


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


class RobustLoss(Loss):
    """A loss that is linear far from the target."""

    def bind_mean(self, labels: Labels, scores: Array, team: Team) -> Callable[[], float]:
        """Draw in targets such as 1e30, whose rounding would hide every other row's loss.

        That changes the loss by a constant, as long as no score is so far out.
        """
        drawn_in = []
        for y in labels.y:
            centre = quantile_of(y, labels, 0.5)
            distances = np.abs(y - centre)[y != centre]
            reach = WILD * np.median(distances) if len(distances) else 0
            drawn_in.append(y.clip(centre - reach, centre + reach))
        return super().bind_mean(replace(labels, y=np.array(drawn_in)), scores, team)


class Quantile(RobustLoss):
    """The pinball loss, times `slope`. Its hessian of one only stands for the row's weight.

    Where all rows lie on one side of their scores, their gradients are equal. No split would gain
    there, and an outer quantile would creep along a slope. So given the `spreads` of the targets,
    gradients grow a little with the residual, which breaks such ties and no more.
    """

    quantiles: Array
    slope: float
    spreads: Array

    def __init__(
        self, quantiles: Sequence[float], slope: float = 1.0, spreads: Array | float = np.inf
    ) -> None:
        self.quantiles = self.leaf_quantiles = np.array(quantiles, np.float64)
        self.n_outputs, self.slope = len(quantiles), slope
        self.spreads = np.full(self.n_outputs, np.where(spreads, spreads, 1.0))  # 0 for a constant

    @inline
    def weigh(self, y: float) -> float:
        return 1.0

    @inline
    def pull(self, y: float, score: float, output: int) -> float:
        # An exact fit pulls neither way, or it would look the same as the rows on one side.
        quantile = self.quantiles[output]
        return (
            self.slope
            * self.weigh(y)
            * where(score == y, 0.0, where(score > y, 1 - quantile, -quantile))
        )

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        return self.pull(y, score, output) * (score - y)

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        distance = abs(score - y)
        growth = TIE_BREAK * distance / (distance + self.spreads[output])
        return self.pull(y, score, output) * (1 + growth), self.weigh(y)

    def baseline(self, labels: Labels, team: Team) -> Array:
        pairs = zip(_residuals(labels, self.n_outputs), self.quantiles, strict=True)
        return np.array([quantile_of(residuals, labels, quantile) for residuals, quantile in pairs])


class PercentageError(Quantile):
    """The absolute error over |y|. A leaf is a median in which each row weighs 1 / |y|."""

    def __init__(self, spreads: Array) -> None:
        super().__init__([0.5] * len(spreads), 2.0, spreads)

    @inline
    def weigh(self, y: float) -> float:
        return 1 / abs(y)

    def check(self, labels: Labels, name: str) -> None:
        if not labels.y.all():
            raise ValueError(f"loss='mape' divides by {name}, which has a zero.")

    def hessian_unit(self, labels: Labels) -> float:
        return min(1 / quantile_of(np.abs(y), labels, 0.5) for y in labels.y)

    def baseline(self, labels: Labels, team: Team) -> Array:
        weights = (1 if labels.weights is None else labels.weights) / np.abs(labels.y)
        pairs = zip(labels.residuals, weights, strict=True)
        return np.array(
            [quantile_of(each, replace(labels, weights=own), 0.5) for each, own in pairs]
        )


class Huber(RobustLoss):
    """Squared error within `delta` of the target, and absolute error beyond."""

    delta: float

    def __init__(self, delta: float, n_outputs: int = 1) -> None:
        self.delta = self.leaf_clip = float(delta)
        self.n_outputs, self.leaf_quantiles = n_outputs, np.full(n_outputs, 0.5)

    @staticmethod
    def choose_delta(labels: Labels) -> float:
        return HUBER_MADS * float(find_spreads(labels).max()) or 1.0

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        pull = self.derivatives(y, score, output)[0]
        return pull * (score - y - 0.5 * pull)

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        return maximum(-self.delta, minimum(self.delta, score - y)), 1.0

    def baseline(self, labels: Labels, team: Team) -> Array:
        medians = Quantile([0.5] * self.n_outputs).baseline(labels, team)
        centred = replace(labels, y=labels.y - medians[:, None])  # or a shift would cost digits
        return medians + self.descend(np.zeros(self.n_outputs), centred, team)
