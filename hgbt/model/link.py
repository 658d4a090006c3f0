"""How raw scores become predictions."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hgbt.jit.compiler import kernel
from hgbt.jit.vectors import maximum
from hgbt.jit.views import Array, flat
from hgbt.numeric.elementary import exp

NAMES = "identity", "log", "logit", "softmax", "sigmoid"
IDENTITY, LOG, LOGIT, SOFTMAX, SIGMOID = range(5)
# Families whose two outputs are the mean, under the link, and the logarithm of a spread.
DISTRIBUTIONS = "normal", "negative_binomial"


class Link(NamedTuple):
    name: str = "identity"  # one of NAMES
    quantiles: tuple[float, ...] = ()  # if the outputs are these quantiles of one target
    family: str = ""  # one of DISTRIBUTIONS, or "ordinal"
    cuts: tuple[float, ...] = ()  # the scores at which each ordered class gives way to the next
    ranks: tuple[int, ...] = ()  # of each ordered class

    def means_the_same(self, other: Link) -> bool:
        return self._replace(cuts=()) == other._replace(cuts=())

    @property
    def sorts(self) -> bool:
        return True

    def make_room(self, n_rows: int, n_outputs: int) -> tuple[int, Array]:
        """Return the arguments of `apply_link`. "logit" gives both classes, unlike "sigmoid"."""
        return NAMES.index(self.name), np.empty((n_rows, n_outputs + (self.name == "logit")))

    def finish(self, results: Array) -> Array:
        """Give what `apply_link` leaves the user's shape, which is flat for one number a row."""
        if self.quantiles and self.sorts:  # so they do not cross; it never raises their loss
            return np.sort(results, axis=1).take(np.argsort(np.argsort(self.quantiles)), axis=1)
        if self.family == "ordinal":
            return self._share_out(results)
        if self.family in DISTRIBUTIONS:
            return results[:, 0].copy()
        return results.ravel() if results.shape[1] == 1 else results

    def find_bounds(self) -> tuple[Array, Array]:
        """Return the cuts below and above each ordered class."""
        cuts, ranks = np.array([-np.inf, *self.cuts, np.inf]), np.array(self.ranks)
        return cuts[ranks], cuts[ranks + 1]

    def _share_out(self, scores: Array) -> Array:
        """A class has the difference of two sigmoids. As a product, that never rounds to zero."""
        low, high = self.find_bounds()
        return expit(high - scores) * expit(scores - low) * -np.expm1(low - high)

    def apply(self, scores: Array) -> Array:
        """Map scores of shape (n_outputs, n_rows)."""
        kind, results = self.make_room(scores.shape[1], len(scores))
        results[:, : len(scores)] = scores.T
        apply_link(kind, results)
        return self.finish(results)


class UnsortedLink(Link):
    """Lets quantiles cross, as an imported model's did. It equals the `Link` of a warm start."""

    @property
    def sorts(self) -> bool:
        return False


RAW = Link()


@kernel
def apply_link(kind: int, results: Array) -> None:
    """Overwrite each row, which begins with its raw scores."""
    cells = flat(results)
    if kind == LOGIT:
        for row in range(len(results)):
            odds = exp(-cells[2 * row])
            positive = 1 / (1 + odds)
            cells[2 * row], cells[2 * row + 1] = odds * positive, positive
    elif kind == SIGMOID:
        for i in range(len(cells)):
            cells[i] = 1 / (1 + exp(-cells[i]))
    elif kind != IDENTITY:
        if kind == SOFTMAX:
            for row in range(len(results)):
                _subtract_top(results[row])
        for i in range(len(cells)):
            root = exp(0.5 * cells[i])  # whose square reaches zero and infinity, unlike `exp`
            cells[i] = root * root
        if kind == SOFTMAX:
            for row in range(len(results)):
                _normalise(results[row])


@kernel
def _subtract_top(scores: Array) -> None:
    top = -np.inf
    for i in range(len(scores)):
        top = maximum(top, scores[i])
    for i in range(len(scores)):
        scores[i] -= top


@kernel
def _normalise(shares: Array) -> None:
    total = 0.0
    for i in range(len(shares)):
        total += shares[i]
    for i in range(len(shares)):
        shares[i] /= total
