"""Position bias: rows that are shown first get more clicks, whatever their relevance.

In training, a row's score is that of the trees plus a bias for its position. Both learn from the
same gradients, and the model keeps only the trees.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hgbt.jit.views import Array

LEAST_CURVATURE = 1e-3


class BiasSettings(NamedTuple):
    learning_rate: float
    regularization: float  # for each row


DEFAULT_BIASES = BiasSettings(0.1, 0.0)


def bind_with_biases(
    bind: Callable[[Array], Callable[[], None]],
    positions: Array,
    scores: Array,
    grad_hess: Array,
    settings: BiasSettings,
) -> Callable[[], None]:
    """Return a function that fills `grad_hess`, and then takes a Newton step with the biases."""
    penalties = settings.regularization * np.bincount(positions)
    biases, biased, end = np.zeros(len(penalties)), scores.copy(), 2 * len(positions)
    fill = bind(biased)

    def fill_and_step() -> None:
        np.add(scores, biases.take(positions), biased)
        fill()
        gradients, hessians = (np.bincount(positions, grad_hess[0, i:end:2]) for i in (0, 1))
        steps = (gradients + penalties * biases) / (hessians + penalties + LEAST_CURVATURE)
        biases[:] -= (settings.learning_rate * steps).clip(-1, 1)

    return fill_and_step
