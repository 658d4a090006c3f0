"""Targets, weights, offsets and queries, as the engine takes them."""

from dataclasses import dataclass, replace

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

    def of_target(self, target: int) -> Labels:
        """Keep one of several targets, for its loss alone."""
        return replace(self, y=self.y[target : target + 1], offset=None)

    def take(self, rows: Array) -> Labels:
        names = "y", "weights", "offset", "queries", "positions"
        arrays = {name: getattr(self, name) for name in names}
        taken = {
            name: array.take(rows, axis=-1) for name, array in arrays.items() if array is not None
        }
        return replace(self, **taken)
