"""How raw scores become predictions."""

from typing import Literal, NamedTuple

import numpy as np

from hgbt.runtime.compiler import kernel
from hgbt.runtime.elementary import exp
from hgbt.runtime.views import Array


class Link(NamedTuple):
    name: Literal["identity", "log", "logit", "softmax"] = "identity"
    quantiles: tuple[float, ...] = ()  # if the outputs are these quantiles of one target

    def apply(self, scores: Array) -> Array:
        """Map scores of shape (n_outputs, n_rows), overwriting them. "logit" gives both classes."""
        if self.name == "logit":
            shares = np.empty((scores.shape[1], 2))
            _fill_shares(np.ascontiguousarray(scores[0]), shares)
            return shares.T
        if self.name == "softmax":
            scores -= scores.max(axis=0)
            np.exp(scores, out=scores)
            scores /= scores.cumsum(axis=0)[-1]  # in order, so that one row and many round alike
        elif self.name == "log":
            np.exp(scores, out=scores)
        elif self.quantiles:  # sorting keeps them from crossing, and never raises their loss
            return np.sort(scores, axis=0)[np.argsort(np.argsort(self.quantiles))]
        return scores


@kernel
def _fill_shares(scores: Array, shares: Array) -> None:
    for row in range(len(scores)):
        odds = exp(-scores[row])
        positive = 1 / (1 + odds)
        shares[row, 0], shares[row, 1] = odds * positive, positive
