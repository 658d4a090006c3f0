"""The distributions and intervals that a model's raw scores stand for."""

from typing import Any

import numpy as np
from scipy.special import expit, ndtr, ndtri

from hgbt.jit.views import Array
from hgbt.model.model import Model

NORMAL_SCORES = "normal_scores"  # in `Model.calibration`: those of held-out rows, at even LEVELS
LEVELS = np.linspace(0, 1, 2001)


def make_distribution(family: str, scores: Array) -> Any:
    """Given the two scores of each row, return a frozen distribution of SciPy."""
    from scipy.stats import nbinom, norm

    if family == "normal":
        return norm(scores[:, 0], np.exp(scores[:, 1]))
    spreads = scores[:, 1].clip(min=-20)  # a Poisson distribution, but for rounding
    return nbinom(np.exp(-spreads), expit(-scores[:, 0] - spreads))


def find_interval(model: Model, scores: Array, coverage: float) -> Array:
    """Return both ends for each row, with the same chance beyond each."""
    shares = np.array([1 - coverage, 1 + coverage]) / 2
    table = model.calibration.get(NORMAL_SCORES, ())
    z = np.interp(shares, np.linspace(0, 1, len(table)), table) if len(table) else ndtri(shares)
    if model.link.family == "normal":
        return scores[:, :1] + np.exp(scores[:, 1:]) * z
    return make_distribution(model.link.family, scores).ppf(ndtr(z)[:, None]).T
