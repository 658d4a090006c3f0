"""What the gradients and losses of some rows can tell, and what is only their noise.

All sums are exact, so every worker of a cluster comes to the same verdict.
"""

import math
from collections.abc import Sequence

import numpy as np

from hgbt.boosting.booster import Booster, Tracked
from hgbt.model.forest import LEAF
from hgbt.objectives.ranking import queries_of
from hgbt.runtime.cluster import Cluster
from hgbt.runtime.sums import exact_sum
from hgbt.runtime.views import Array

ENOUGH_ROWS = 100  # that a mean loss must rest on to be trusted
ENOUGH_QUERIES = 200
CONCENTRATED = 0.05  # the share of rows below which those that matter are a rare few
STANDARD_ERRORS = 2.0
SHIFT_ERRORS = 4.0
SPLIT_NOISE = 6.0  # what the best split gains by chance, in units of what a random one does


def rests_on_few_rows(sets: Sequence[Tracked]) -> bool:
    """Tell whether a few queries, or the few extreme rows of a heavy tail, make up the loss."""
    cluster = sets[0].labels.cluster
    if sets[0].labels.queries is not None:
        n_queries = sum(len(queries_of(each.labels)) for each in sets)
        return cluster.position(n_queries)[1] < ENOUGH_QUERIES
    if sets[0].loss.bounds_steps:  # going on would only learn that rare events never happen
        return False
    gradients = np.hstack([each.derivatives()[0] for each in sets])
    peak = float(cluster.max(np.abs(gradients).max(initial=0))) or 1.0
    squares = np.square(gradients / peak).sum(axis=0)
    n_effective = exact_sum(squares, cluster) ** 2 / (exact_sum(squares**2, cluster) or 1.0)
    return 0 < n_effective < min(ENOUGH_ROWS, CONCENTRATED * cluster.position(len(squares))[1])


class PairedTest:
    """Compares the model with an earlier one, row by row."""

    def __init__(self, sets: Sequence[Tracked]) -> None:
        self._cluster = sets[0].labels.cluster
        self._sources = [each.bind_row_losses() for each in sets]
        self.remember()

    def _losses(self) -> Array:
        return np.concatenate([source() for source in self._sources])

    def remember(self) -> None:
        self._earlier = self._losses()

    def is_worse(self) -> bool:
        return _in_standard_errors(self._losses() - self._earlier, self._cluster) > STANDARD_ERRORS


def has_shifted(rows: Tracked) -> bool:
    """Tell whether the model is clearly too high or too low for some rows as a whole."""
    errors = [_in_standard_errors(each, rows.labels.cluster) for each in rows.derivatives()[0]]
    return max(map(abs, errors)) > SHIFT_ERRORS


def explained_share(booster: Booster) -> float:
    """Return the share of the gradients' variance that the first round explains, beyond chance."""
    forest, labels = booster.forest().first_rounds(1), booster.train.labels
    start = labels.starting_scores(forest.baseline)
    n_rows, explained, total = labels.cluster.position(labels.n_rows)[1], 0.0, 0.0
    for output, pair in enumerate(zip(*booster.train.derivatives(start), strict=True)):
        nodes = slice(*forest.starts[output : output + 2])
        gains = forest.nodes.gain[nodes][forest.nodes.left[nodes] != LEAF]
        squares, curvature = (exact_sum(each, labels.cluster) for each in (pair[0] ** 2, pair[1]))
        dispersion = squares / (curvature or math.inf)
        explained += np.maximum(gains - SPLIT_NOISE * dispersion, 0).sum()
        total += dispersion * n_rows
    return float(explained / total) if total else 1.0


def _in_standard_errors(terms: Array, cluster: Cluster) -> float:
    terms = terms / (float(cluster.max(np.abs(terms).max(initial=0))) or 1.0)
    return exact_sum(terms, cluster) / (math.sqrt(exact_sum(terms * terms, cluster)) or 1.0)
