"""Conformal calibration: makes quantiles and distributions fit rows that the trees did not see."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtri

from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.model.distributions import LEVELS, NORMAL_SCORES, make_distribution
from hgbt.model.model import Model
from hgbt.table.labels import Labels

SORTING_PASSES = 4
MOST_RESCALING = 20.0  # of the spreads, as a logarithm
LEARNING_POWER = 0.15  # errors fall as this power of the rows, times the share that is explained


def shrink_errors(labels: Labels, means: Array, kept_share: float) -> Labels:
    """Draw the folds' targets in, since a model of all rows errs less than one of `kept_share`."""
    errors, deviations = labels.y[0] - means, labels.y[0] - labels.mean(labels.y[0])
    explained = max(0, 1 - labels.mean(errors**2) / (labels.mean(deviations**2) or 1.0))
    return replace(labels, y=(means + errors * kept_share ** (LEARNING_POWER * explained))[None])


def shift_quantiles(model: Model, labels: Labels, scores: Array) -> Model:
    """Move each quantile by a constant, until it has its share of the rows below it.

    Sorting may hand a row's value to another quantile, so that takes a few passes.
    """
    shifts, quantiles = np.zeros(len(scores)), model.link.quantiles
    for _ in range(SORTING_PASSES):
        errors = labels.y - model.link.apply(scores + shifts[:, None]).T
        shifts += [
            _conformal(own, labels, share) for own, share in zip(errors, quantiles, strict=True)
        ]
    return _shifted(model, shifts)


def rescale_spread(model: Model, loss: Loss, labels: Labels, scores: Array) -> Model:
    """Put the likeliest factor on all spreads, and keep how the rows then lie in their tails."""
    moved = scores.copy()
    mean_loss = Loss.bind_mean(loss, labels, moved, lone_team())

    def loss_at(shift: float) -> float:
        moved[1] = scores[1] + shift
        return mean_loss()

    shift = minimize_scalar(loss_at, bounds=(-MOST_RESCALING, MOST_RESCALING)).x
    moved[1] = scores[1] + shift
    table = _conformal(_normal_scores(model.link.family, labels.y[0], moved), labels, LEVELS)
    calibration = {**model.calibration, NORMAL_SCORES: table}
    return replace(_shifted(model, np.array([0, shift])), calibration=calibration)


def _normal_scores(family: str, y: Array, scores: Array) -> Array:
    """Return values that are standard normal if the distributions are right."""
    distribution = make_distribution(family, scores.T)
    if family == "normal":
        return (y - distribution.mean()) / distribution.std()
    within = np.random.default_rng(0).random(len(y))  # a count spans a range of shares
    shares = distribution.cdf(y) - within * distribution.pmf(y)
    return ndtri(shares.clip(1e-15, 1 - 1e-15))


def _conformal(values: Array, labels: Labels, shares: Array | float) -> Array:
    """A new row falls below the k-th of n values with the chance k / (n + 1)."""
    weights = np.ones(len(values)) if labels.weights is None else labels.weights
    order, typical = np.argsort(values), np.square(weights).sum() / weights.sum()
    places = weights[order].cumsum() + (typical - weights[order]) / 2
    return np.interp(shares * (weights.sum() + typical), places, values[order])


def _shifted(model: Model, shifts: Array) -> Model:
    return replace(model, forest=replace(model.forest, baseline=model.forest.baseline + shifts))
