"""Rows as a learner takes them. They are binned once, and a fold is a subset of them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from hgbt.binning.columns import BinnedColumns
from hgbt.binning.mapper import BinMapper, BinSettings, fit_bins
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.table.labels import Labels
from hgbt.table.table import Table


@dataclass(frozen=True, eq=False)
class BinnedData:
    mapper: BinMapper
    columns: BinnedColumns
    labels: Labels
    scores: Array | None = None  # (n_outputs, n_rows), if there are earlier trees
    bundles: list[Array] = field(default_factory=list)  # the table's columns in each
    table: Table | None = None  # the same rows as numbers, for linear leaves

    @staticmethod
    def fit(
        table: Table, labels: Labels, is_categorical: Array, settings: BinSettings, team: Team
    ) -> BinnedData:
        """Find the bins of a table, and bin it."""
        mapper, table = fit_bins(
            table, labels.weights, is_categorical, settings, team, labels.cluster
        )
        return BinnedData(mapper, BinnedColumns(table, mapper, team), labels)

    def bin(self, table: Table, labels: Labels, team: Team) -> BinnedData:
        """Put other rows into the same bins."""
        columns = BinnedColumns(self.mapper.compress(table, team), self.mapper, team)
        return BinnedData(self.mapper, columns, labels)

    def take(self, rows: Array) -> BinnedData:
        scores = None if self.scores is None else self.scores.take(rows, axis=1)
        columns, labels = self.columns.take(rows), self.labels.take(rows)
        return replace(self, columns=columns, labels=labels, scores=scores)

    def rebinned(self, table: Table, columns: Collection[int], team: Team) -> BinnedData:
        """Take some columns from another table of the same rows."""
        return replace(self, columns=self.columns.rebinned(table, self.mapper, columns, team))

    def bundled(self, settings: BinSettings) -> BinnedData:
        """Prepare rows to grow trees on. With conflicts, bundles are not exact enough to score."""
        if self.labels.cluster.size > 1:  # processes must agree on the histogram's layout
            return self
        columns, bundles = self.columns.bundled(settings)
        shared = [self.mapper.columns[members] for members in bundles if len(members) > 1]
        return self if columns is self.columns else replace(self, columns=columns, bundles=shared)

    def starting_scores(self, baseline: Array) -> Array:
        return self.labels.starting_scores(baseline) if self.scores is None else self.scores.copy()
