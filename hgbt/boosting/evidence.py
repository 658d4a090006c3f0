"""What the gradients and losses of some rows can tell, and what is only their noise.

All sums are exact, so every worker of a cluster comes to the same verdict.
"""

import math
from collections.abc import Sequence

import numpy as np

from hgbt.boosting.booster import Growing, ScoredRows
from hgbt.jit.views import Array
from hgbt.model.model import TRAIN
from hgbt.numeric.cluster import Cluster
from hgbt.numeric.sums import exact_sum

ENOUGH_ROWS = 100  # that a mean loss must rest on to be trusted
CONCENTRATED = 0.05  # the share of rows below which those that matter are a rare few
EXTREME = 0.03  # the share of rows that the bulk leaves out for each reason
STANDARD_ERRORS = 3.0
SPLIT_NOISE = 6.0  # what the best split gains by chance, in units of what a random one does


def rests_on_few_rows(sets: Sequence[ScoredRows]) -> bool:
    """Tell whether a few extreme rows make up most of the loss, as under a heavy tail."""
    squares, cluster = _squared_gradients(sets), sets[0].labels.cluster
    n_effective = exact_sum(squares, cluster) ** 2 / (exact_sum(squares**2, cluster) or 1.0)
    return 0 < n_effective < min(ENOUGH_ROWS, CONCENTRATED * cluster.position(len(squares))[1])


class Bulk:
    """Follows the loss of some rows, leaving out those whose errors or targets are most extreme."""

    def __init__(self, sets: Sequence[ScoredRows]) -> None:
        self._cluster = cluster = sets[0].labels.cluster
        self._is_kept = np.ones(sum(each.labels.n_rows for each in sets), bool)
        n_extreme = math.ceil(EXTREME * cluster.position(len(self._is_kept))[1])
        for squares in map(_squared_gradients, (sets, [each.at_baseline() for each in sets])):
            largest = cluster.concatenate(np.sort(squares)[-n_extreme:])
            self._is_kept &= squares <= np.sort(largest)[-n_extreme]
        self._sources = [each.bind_row_losses() for each in sets]
        self._earlier = self._losses()

    def _losses(self) -> Array:
        return np.concatenate([source() for source in self._sources])[self._is_kept]

    def has_gained(self) -> bool:
        """Tell whether the loss has clearly fallen since it last had."""
        losses = self._losses()
        if is_gain := _in_standard_errors(self._earlier - losses, self._cluster) > STANDARD_ERRORS:
            self._earlier = losses
        return is_gain


def has_shifted(rows: ScoredRows) -> bool:
    """Tell whether the model is clearly too high or too low for some rows as a whole."""
    errors = [_in_standard_errors(each, rows.labels.cluster) for each in rows.derivatives()[0]]
    return max(map(abs, errors)) > STANDARD_ERRORS


def explained_share(booster: Growing) -> float:
    """Return the share of the gradients' variance that the first round explains, beyond chance."""
    forest, labels = booster.forest().first_rounds(1), booster.sets[TRAIN].labels
    n_rows, shares = labels.cluster.position(labels.n_rows)[1], []
    for output, pair in enumerate(
        zip(*booster.sets[TRAIN].at_baseline().derivatives(), strict=True)
    ):
        nodes = slice(*forest.starts[output : output + 2])
        gains = forest.nodes.gain[nodes][forest.nodes.is_split[nodes]]
        squares, curvature = (exact_sum(each, labels.cluster) for each in (pair[0] ** 2, pair[1]))
        dispersion = squares / (curvature or math.inf)
        explained = np.maximum(gains - SPLIT_NOISE * dispersion, 0).sum()
        shares.append(explained / (dispersion * n_rows) if dispersion else 1.0)
    return float(np.mean(shares))


def _squared_gradients(sets: Sequence[ScoredRows]) -> Array:
    gradients = np.hstack([each.derivatives()[0] for each in sets])
    peak = float(sets[0].labels.cluster.max(np.abs(gradients).max(initial=0))) or 1.0
    return np.square(gradients / peak).sum(axis=0)


def _in_standard_errors(terms: Array, cluster: Cluster) -> float:
    terms = terms / (float(cluster.max(np.abs(terms).max(initial=0))) or 1.0)
    return exact_sum(terms, cluster) / (math.sqrt(exact_sum(terms * terms, cluster)) or 1.0)
