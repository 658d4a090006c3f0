"""A loss that the user gives by its derivatives.

Nothing says that its Newton steps are safe, so a few calls find out what kind of loss it is.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from hgbt.jit.team import Team, lone_team
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.classification import count_members
from hgbt.numeric.sums import exact_sum
from hgbt.table.labels import Labels

NUDGE = 1e-6  # of a target's size: how far from it the gradient is asked for its sign
FARTHEST = 1e100  # that a constant is sought
BEND = 0.05  # the change in hessians, over one unit of score, that marks a log or logit link


class CustomLoss(Loss):
    """`function(y_true, raw)` returns gradients and hessians in the shape of `raw`."""

    is_custom = True

    def __init__(self, function: Callable, n_outputs: int) -> None:
        self.function, self.n_outputs = function, n_outputs

    def call(self, labels: Labels, scores: Array) -> tuple[Array, Array]:
        """Call the function on copies, with rows first and no axis of length one."""
        y, raw = (
            array[0].copy() if len(array) == 1 else array.T.copy() for array in (labels.y, scores)
        )
        result = self.function(
            y, raw, **({} if labels.data is None else {"data": labels.data.copy()})
        )
        shapes = [np.shape(part) for part in result] if isinstance(result, tuple | list) else []
        if len(shapes) != 2 or shapes[0] != raw.shape or shapes[1] not in (raw.shape, ()):
            raise ValueError(
                f"The loss function must return (gradients, hessians), each of shape {raw.shape}."
            )
        gradients, hessians = (np.asarray(part, np.float64).T for part in result)
        return gradients.reshape(scores.shape), np.broadcast_to(hessians, scores.shape)

    def probe(self, labels: Labels, scores: Array) -> tuple[Array, Array]:
        """Call it at scores that the fit may never reach, and where it may overflow."""
        with np.errstate(all="ignore"):
            return self.call(labels, scores)

    def evaluate(self, labels: Labels, scores: Array) -> tuple[Array, Array]:
        """Return the unweighted derivatives that trees are grown on."""
        gradients, hessians = self.call(labels, scores)
        if np.any(hessians < 0):
            raise ValueError(
                "The loss function returned a negative hessian; clip it at zero or above."
            )
        return gradients, hessians

    def baseline(self, labels: Labels, team: Team) -> Array:
        constants = self.find_constants(labels, team)
        hessians = self.evaluate(labels, labels.starting_scores(constants))[1]
        if labels.cluster.max(hessians.max(initial=0)) == 0:
            raise ValueError(
                "The loss function returned no positive hessian; return ones for a loss with no "
                "curvature."
            )
        return constants

    def find_constants(self, labels: Labels, team: Team) -> Array:
        """Find where each output's mean gradient changes its sign. No hessian can mislead this."""
        constants = self.first_guess(labels)
        for output in range(self.n_outputs):

            def slope(constant: float, output: int = output) -> float:
                trial = np.where(np.arange(self.n_outputs) == output, constant, constants)
                return labels.mean(self.probe(labels, labels.starting_scores(trial))[0][output])

            constants[output] = _find_root(slope, constants[output])
        return constants

    def first_guess(self, labels: Labels) -> Array:
        return np.zeros(self.n_outputs)

    def bind_gradients(
        self, labels: Labels, scores: Array, grad_hess: Array, team: Team
    ) -> Callable[[], None]:
        def fill() -> None:
            for word, values in enumerate(self.evaluate(labels, scores)):
                weighted = values if labels.weights is None else values * labels.weights
                grad_hess[:, word : 2 * labels.n_rows : 2] = weighted

        return fill

    def bind_terms(self, labels: Labels, scores: Array, team: Team) -> Callable[[], Array]:
        """Measure the loss from zero at the first scores, by integrating the gradients since."""
        before, slope, total = scores.copy(), self.call(labels, scores)[0], np.zeros(labels.n_rows)

        def terms() -> Array:
            nonlocal before, slope, total
            new_slope = self.call(labels, scores)[0]
            total = total + np.sum((scores - before) * (slope + new_slope) / 2, axis=0)
            before, slope = scores.copy(), new_slope
            return total if labels.weights is None else total * labels.weights

        return terms

    def bind_mean(self, labels: Labels, scores: Array, team: Team) -> Callable[[], float]:
        terms, total_weight = self.bind_terms(labels, scores, team), labels.total_weight
        return lambda: exact_sum(terms(), labels.cluster) / total_weight


class ClassLoss(CustomLoss):
    """For scores that go through a sigmoid or a softmax."""

    bounds_steps = True

    def __init__(self, function: Callable, n_outputs: int) -> None:
        super().__init__(function, n_outputs)
        self.link = "logit" if n_outputs == 1 else "softmax"

    def find_constants(self, labels: Labels, team: Team) -> Array:
        if self.n_outputs == 1:
            return super().find_constants(labels, team)
        return self.descend(np.zeros(self.n_outputs), labels, team, max_step=2.0)

    def count_events(self, labels: Labels) -> Array:
        return count_members(labels, self.n_outputs)


class ResidualLoss(CustomLoss):
    """For a loss that is least where the score is the target, so each row's best step is known.

    A hessian near zero, as pseudo-Huber's is far out, would carry a row far past its target. It is
    raised to gradient / residual, as in reweighted least squares. That also replaces hessians of
    one where they make steps too short, as they do for the absolute error of large numbers.
    """

    def first_guess(self, labels: Labels) -> Array:
        return np.array([labels.mean(each) for each in labels.residuals])

    def hessian_unit(self, labels: Labels) -> float:
        scores = labels.starting_scores(self.baseline(labels, lone_team()))
        return min(1.0, *map(labels.mean, self.evaluate(labels, scores)[1]))

    def evaluate(self, labels: Labels, scores: Array) -> tuple[Array, Array]:
        gradients, given = super().evaluate(labels, scores)
        rows = zip(np.abs(gradients), given, np.abs(scores - labels.y), strict=True)
        return gradients, np.array([_safe_hessians(*each, labels) for each in rows])


def regression_loss(function: Callable, labels: Labels) -> CustomLoss:
    if aims_at_targets(function, labels):
        return ResidualLoss(function, len(labels.y))
    loss = CustomLoss(function, len(labels.y))
    scores = labels.starting_scores(loss.baseline(labels, lone_team()))
    here, further = (labels.mean(loss.probe(labels, scores + at)[1].sum(axis=0)) for at in (0, 1))
    loss.bounds_steps = not abs(further - here) <= BEND * here
    return loss


def aims_at_targets(function: Callable, labels: Labels) -> bool:
    """Tell whether every row's gradient changes its sign where its score is its target."""
    loss, nudges = CustomLoss(function, len(labels.y)), NUDGE * np.abs(labels.y)
    below, above = (loss.probe(labels, labels.y + side * nudges)[0] for side in (-1, 1))
    return not labels.cluster.max(np.array(not ((below <= 0) & (above >= 0)).all()))


def _safe_hessians(pulls: Array, hessians: Array, distances: Array, labels: Labels) -> Array:
    reaches = hessians * distances  # the pull whose Newton step would just reach the target
    flags = (pulls > 1.001 * reaches).any(), (pulls < reaches / 2).any(), (hessians != 1).any()
    overshoots, falls_short, is_curved = labels.cluster.max(np.array(flags))
    if not overshoots and (is_curved or not falls_short):
        return hessians
    is_off = distances > 0
    logs = np.log(distances, np.zeros(len(distances)), where=is_off)
    typical = np.exp(labels.mean(logs) / (labels.mean(is_off) or 1))
    least = pulls / np.maximum(distances, typical)  # or a row at its target would pin its leaf
    return np.maximum(hessians, least) if is_curved else least


def _find_root(slope: Callable[[float], float], start: float) -> float:
    """Walk downhill in growing steps until the slope turns, and then close in."""
    first, near, step = slope(start), start, max(1.0, NUDGE * abs(start))
    while first and step < FARTHEST:
        far = near - np.sign(first) * step
        if not np.isfinite(found := slope(far)):
            break
        if np.sign(found) != np.sign(first):
            return float(brentq(slope, near, far, xtol=1e-300, rtol=1e-12, disp=False))
        near, step = far, 2 * step
    return start
