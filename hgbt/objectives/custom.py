"""A loss that the user gives by its derivatives."""

from collections.abc import Callable

import numpy as np

from hgbt.objectives.base import Labels, Loss
from hgbt.runtime.team import Team
from hgbt.runtime.views import Array


class CustomLoss(Loss):
    """`function(y_true, raw)` returns gradients and hessians in the shape of `raw`."""

    def __init__(self, function: Callable, n_outputs: int, bounds_steps: bool) -> None:
        self.function, self.n_outputs, self.bounds_steps = function, n_outputs, bounds_steps

    def baseline(self, labels: Labels, team: Team) -> Array:
        hessians = self.evaluate(labels, np.zeros((self.n_outputs, labels.n_rows)))[1]
        if not labels.cluster.max(hessians.max(initial=0)) > 0:
            raise ValueError(
                "The loss function returned no positive hessian; return ones for a loss with no "
                "curvature."
            )
        return self.descend(
            np.zeros(self.n_outputs), labels, team, 2.0 if self.bounds_steps else np.inf
        )

    def evaluate(self, labels: Labels, scores: Array) -> tuple[Array, Array]:
        """Call the function on copies, with rows first and no axis of length one."""
        y, raw = (
            array[0].copy() if len(array) == 1 else array.T.copy() for array in (labels.y, scores)
        )
        result = self.function(y, raw)
        shapes = [np.shape(part) for part in result] if isinstance(result, tuple | list) else []
        if len(shapes) != 2 or shapes[0] != raw.shape or shapes[1] not in (raw.shape, ()):
            raise ValueError(
                f"The loss function must return (gradients, hessians), each of shape {raw.shape}."
            )
        gradients, hessians = (np.asarray(part, np.float64).T for part in result)
        if np.any(hessians < 0):
            raise ValueError(
                "The loss function returned a negative hessian; clip it at zero or above."
            )
        if labels.weights is not None:
            return gradients * labels.weights, hessians * labels.weights
        return gradients, hessians

    def bind_gradients(
        self, labels: Labels, scores: Array, pairs: Array, team: Team
    ) -> Callable[[], None]:
        def fill() -> None:
            end = 2 * labels.n_rows
            pairs[:, 0:end:2], pairs[:, 1:end:2] = self.evaluate(labels, scores)

        return fill

    def bind_mean(self, labels: Labels, scores: Array, team: Team) -> Callable[[], float]:
        """Measure the loss from zero at the first scores, by integrating the gradients since."""
        unweighted = Labels(labels.y, cluster=labels.cluster)
        before, slope, total = scores.copy(), self.evaluate(unweighted, scores)[0], 0.0

        def mean() -> float:
            nonlocal before, slope, total
            new_slope = self.evaluate(unweighted, scores)[0]
            total += labels.mean(np.sum((scores - before) * (slope + new_slope) / 2, axis=0))
            before, slope = scores.copy(), new_slope
            return total

        return mean
