"""How a candidate feature is judged: against the gradients, or by a short fit."""

from typing import Protocol

import numpy as np

from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.table.labels import Labels
from hgbt.table.table import Table

MAX_OUTPUTS = 8  # that get features of their own; those of the largest hessians are chosen
MIN_EVIDENCE = 3.0  # the t statistic that a feature must reach


class Pilot(Protocol):
    """Runs short fits, by which columns are judged."""

    def fit_scores(self, table: Table, labels: Labels) -> Array:
        """Return the rows' raw scores once trees have learned the plain effects."""

    def find_joint(self, table: Table, labels: Labels, columns: set[int]) -> set[int]:
        """Return those of some columns by whose level another column's effect differs."""

    def find_gains(self, table: Table, labels: Labels, seed: int) -> Array:
        """Return each column's share of the gain of a few coarse trees."""


def derivatives_at(scores: Array, labels: Labels, loss: Loss, team: Team) -> Array:
    """Return gradients and hessians as (n_outputs, 2, n_rows)."""
    gradients, hessians = loss.derivatives_at(labels, scores, team)
    hessians = hessians.clip(min=0)
    chosen = np.argsort(-hessians.sum(axis=1), kind="stable")[:MAX_OUTPUTS]
    return np.stack([gradients[chosen], hessians[chosen]], axis=1)


def unitless(derivatives: Array) -> Array:
    sizes = np.abs(derivatives).mean(axis=2, keepdims=True)
    return derivatives / np.where(sizes > 0, sizes, 1)


def find_evidence(
    derivatives: Array, candidate: Array, *rivals: Array, units: Array | None = None
) -> float:
    """Return the t statistic of `candidate` in a regression of the gradients on it and `rivals`.

    The rows of one of the `units` may err together, so they count as one.
    This is Gram-Schmidt with plain sums, since a BLAS rounds differently on more threads.
    """
    gradients, hessians = derivatives
    earlier: list[tuple[Array, Array]] = []
    for values in (np.ones(len(gradients)), *rivals, candidate):
        for direction, projector in earlier:
            values = values - direction * (values * projector).sum()
        weighted = values * hessians
        earlier.append((values, weighted / ((values * weighted).sum() or 1.0)))
    terms = -values * gradients
    terms = terms if units is None else np.bincount(units, terms)
    return float(terms.sum() / (np.sqrt((terms * terms).sum()) or 1.0))
