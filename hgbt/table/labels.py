"""Targets, weights, offsets and queries, as the engine takes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hgbt.jit.views import Array
from hgbt.numeric.cluster import ALONE, Cluster
from hgbt.numeric.sums import exact_sum


@dataclass(frozen=True, eq=False)
class Labels:
    """All that is known of some rows but their features."""

    y: Array  # float64, (n_targets, n_rows); classes are 0, 1, ...
    weights: Array | None = None  # positive
    offset: Array | None = None  # (n_outputs or 1, n_rows)
    queries: Array | None = None  # integers that are equal within a query
    cluster: Cluster = ALONE
    positions: Array | None = None  # codes of the places at which ranked rows were shown
    known: Array | None = None  # like y, if some targets are missing; y has a typical value there
    events: Array | None = None  # 1 where y is the time of an event, and 0 where it is censored
    entries: Array | None = None  # the times from which rows were at risk
    data: Array | None = None  # for a user's loss, with the rows first

    @property
    def n_rows(self) -> int:
        return int(self.y.shape[1])

    @property
    def residuals(self) -> Array:
        """What the offset leaves of the targets."""
        return self.y if self.offset is None else self.y - self.offset

    @property
    def total_weight(self) -> float:
        if self.weights is None:
            return float(self.cluster.position(self.n_rows)[1])
        return exact_sum(self.weights, self.cluster)

    @property
    def mean_weight(self) -> float:
        return float(self.total_weight / self.cluster.position(self.n_rows)[1])

    def mean(self, values: Array) -> float:
        if self.weights is None and values.dtype == bool:
            return float(self.cluster.sum(values.sum())) / self.total_weight
        terms = values if self.weights is None else values * self.weights
        return exact_sum(terms, self.cluster) / self.total_weight

    def starting_scores(self, baseline: Array) -> Array:
        """Return the scores before any tree, of shape (n_outputs, n_rows)."""
        scores = baseline.repeat(self.n_rows).reshape(len(baseline), self.n_rows)
        if self.offset is not None:
            scores += self.offset
        return scores

    def list_targets(self) -> list[int]:
        """Leave out any that is missing in all of these rows."""
        return [each for each in range(len(self.y)) if self.known is None or self.known[each].any()]

    def of_target(self, target: int) -> Labels:
        """Keep one of several targets, for its loss alone."""
        weights = self.weights
        if self.known is not None:
            weights = self.known[target] * (1.0 if weights is None else weights)
        return replace(
            self, y=self.y[target : target + 1], weights=weights, offset=None, known=None
        )

    def take(self, rows: Array) -> Labels:
        names = "y", "weights", "offset", "queries", "positions", "known", "events", "entries"
        arrays = {name: getattr(self, name) for name in names}
        taken = {
            name: array.take(rows, axis=-1) for name, array in arrays.items() if array is not None
        }
        return replace(self, **taken, data=None if self.data is None else self.data[rows])

    def with_gaps_filled(self, typical: Callable[[Array, Labels], float], name: str) -> Labels:
        """Mark the targets that are NaN as not `known`, and give them a harmless value."""
        if len(self.y) == 1 or not self.cluster.max(np.array(np.isnan(self.y).any())):
            return self
        labels = replace(self, y=np.nan_to_num(self.y), known=~np.isnan(self.y))
        for target, y in enumerate(labels.y):
            if (own := labels.of_target(target)).total_weight:
                y[np.isnan(self.y[target])] = typical(y, own)
            elif name == "y":
                raise ValueError(f"Column {target} of y is missing in every row.")
            else:
                y[:] = 1
        return labels
