"""Decides which columns are worth splitting, and on which bins.

Every decision rests on the values alone, so a dense and a sparse copy of a table get the same bins.
"""

from dataclasses import dataclass

import numpy as np

from hgbt.binning.compression import compress
from hgbt.binning.edges import Edges, find_edges
from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.numeric.cluster import ALONE, Cluster
from hgbt.numeric.draws import spread
from hgbt.table.levels import FEW_LEVELS, MAX_BINS
from hgbt.table.table import Table

SAMPLE_ROWS = 50_000
PROBE_ROWS = 1000
SPARSE_SHARE = 0.1  # a column with fewer non-zeros than this is handled by its non-zeros
ONE_HOT_SHARE = 0.75  # and so is one with fewer than this, if it never meets its neighbour's
BATCH_VALUES = 2**18  # of the columns that are sorted together


@dataclass(frozen=True)
class BinMapper:
    """The bins of the features, which are the columns that can be split, in the user's order.

    A feature with n edges has the value bins 0 to n, and missing values go to bin n + 1.
    A categorical's bins are its level codes, except that the rare levels share the last.
    """

    columns: Array
    edges: Edges
    is_sparse: Array
    has_missing: Array  # False only where training rows are known to have no missing value
    n_levels: Array  # bins that are one level each; -1 for a numeric feature

    @property
    def n_bins(self) -> Array:
        return self.edges.counts + 1

    def compress(self, table: Table, team: Team) -> Table:
        return compress(table, self.columns[self.is_sparse], team)


@dataclass(frozen=True)
class BinSettings:
    max_bins: int
    min_samples_leaf: int
    min_samples_category: int
    bundle_features: bool
    max_conflict_rate: float
    seed: int


def fit_bins(
    table: Table,
    weights: Array | None,
    is_categorical: Array,
    settings: BinSettings,
    team: Team,
    cluster: Cluster = ALONE,
) -> tuple[BinMapper, Table]:
    """Return the mapper, and a copy of the table in which its sparse features are compressed."""
    first_row, n_total = cluster.position(table.n_rows)

    def sample(size: int) -> Array:
        return spread(settings.seed, size, n_total, first_row, table.n_rows)

    is_sparse = _Probe(table.take(sample(PROBE_ROWS)), team).find_sparse(cluster) & ~is_categorical
    table = compress(table, np.flatnonzero(is_sparse), team)
    dense = np.flatnonzero(~is_sparse & ~is_categorical)
    rows = sample(max(SAMPLE_ROWS, 4 * settings.max_bins))
    edges = _cut_dense(table, dense, rows, weights, settings.max_bins, team, cluster)

    has_missing, sparse = np.ones(table.n_columns, bool), np.flatnonzero(is_sparse)
    if len(sparse):
        counts = np.diff(table.spans(sparse)).ravel()
        sparse = sparse[cluster.sum(counts) >= settings.min_samples_leaf]
        found, has_missing[sparse] = _cut_sparse(table, sparse, weights, settings, team, cluster)
        edges |= dict(zip(sparse.tolist(), found, strict=True))

    n_levels = np.full(table.n_columns, -1)
    for column in np.flatnonzero(is_categorical).tolist():
        codes = table.to_numpy(np.array([column]), team)[0]
        n_levels[column], n_bins = _count_levels(codes, settings.min_samples_category, cluster)
        if n_bins:
            edges[column] = np.arange(n_bins - 1) + 0.5

    columns = np.array(sorted(edges), np.int64)
    cuts = [edges[column] for column in columns.tolist()]
    all_edges = Edges(np.concatenate([[], *cuts]), np.array([len(each) for each in cuts]))
    mapper = BinMapper(
        columns, all_edges, is_sparse[columns], has_missing[columns], n_levels[columns]
    )
    return mapper, table


class _Probe(Job):
    """Counts each column's non-zeros in a few rows, and those that it shares with the next."""

    table: Table
    counts: Array
    values: Array

    def __init__(self, table: Table, team: Team) -> None:
        self.n_tasks, self.table = min(team.size, table.n_columns), table
        self.counts = np.zeros((2, table.n_columns), np.int64)
        self.values = np.empty((team.size, 2, table.n_rows))
        team.do(self)

    def find_sparse(self, cluster: Cluster) -> Array:
        (counts, shared), n_rows = cluster.sum(self.counts), cluster.position(self.table.n_rows)[1]
        is_apart = (shared[:-1] == 0) & (counts[:-1] > 0) & (counts[1:] > 0)
        is_one_hot = np.append(is_apart, False) | np.append(False, is_apart)
        return counts <= np.where(is_one_hot, ONE_HOT_SHARE, SPARSE_SHARE) * n_rows

    @kernel
    def run(self, task: int, thread: int) -> None:
        n_columns = self.counts.shape[1]
        values = self.values[thread, 0]
        following = self.values[thread, 1]
        begin, end = task * n_columns // self.n_tasks, (task + 1) * n_columns // self.n_tasks
        self.table.read(begin, 0, values)
        for column in range(begin, end):
            self.table.read((column + 1) % n_columns, 0, following)
            count = shared = 0
            for i in range(len(values)):
                count += values[i] != 0
                shared += (values[i] != 0) & (following[i] != 0)
            self.counts[0, column], self.counts[1, column] = count, shared
            values, following = following, values


def _cut_dense(
    table: Table,
    columns: Array,
    rows: Array,
    weights: Array | None,
    max_bins: int,
    team: Team,
    cluster: Cluster,
) -> dict[int, Array]:
    """Find edges on a sample of rows, leaving out the columns that hold one value only."""
    n_sampled, found = cluster.position(len(rows))[1], {}
    is_whole = n_sampled == cluster.position(table.n_rows)[1]
    sample = table if is_whole or not len(columns) else table.take(rows)
    if weights is not None:
        weights = cluster.concatenate(weights[rows])
    batch = team.size * max(1, BATCH_VALUES // (n_sampled * team.size))
    for start in range(0, len(columns), batch):
        chosen = columns[start : start + batch]
        samples = cluster.concatenate(sample.to_numpy(chosen, team), axis=1)
        n_missing = np.isnan(samples).sum(axis=1)
        repeated = None if weights is None else np.tile(weights, len(chosen))
        starts = n_sampled * np.arange(len(chosen) + 1)
        cuts = find_edges(samples.ravel(), repeated, starts, max_bins, team)
        del samples, repeated  # before the next batch is made
        for column, edges, n_nan in zip(chosen.tolist(), cuts, n_missing.tolist(), strict=True):
            is_mixed = 0 < n_nan < n_sampled
            if not is_whole and len(edges) + 1 < max_bins:
                # The sample leaves bins unused, so give them to the values that it missed.
                whole = table.to_numpy(np.array([column]), team)[0]
                values, joined = np.unique(cluster.concatenate(np.unique(whole))), None
                is_mixed = len(values) > 1
                if len(values) - np.isnan(values[-1]) > max_bins:
                    if weights is not None:
                        joined = np.append(np.full(len(values), weights.min()), weights)
                    values = np.append(values, cluster.concatenate(whole[rows]))
                (edges,) = find_edges(values, joined, np.array([0, len(values)]), max_bins, team)
            if len(edges) or is_mixed:
                found[column] = edges
    return found


def _cut_sparse(
    table: Table,
    columns: Array,
    weights: Array | None,
    settings: BinSettings,
    team: Team,
    cluster: Cluster,
) -> tuple[list[Array], list[bool]]:
    """Find edges on each column's own non-zeros, which a sample of rows would mostly miss.

    Also tell which columns have missing values.
    """
    spans, entries = table.spans(columns), table.entries
    before, totals = cluster.position(spans[:, 1] - spans[:, 0])
    sizes = np.minimum(totals, SAMPLE_ROWS) + 1  # with a zero

    def sample(i: int) -> tuple[Array, Array | None]:
        begin, end = spans[i].tolist()
        chosen: slice | Array = slice(begin, end)
        if totals[i] > SAMPLE_ROWS:
            chosen = begin + spread(
                settings.seed, SAMPLE_ROWS, int(totals[i]), int(before[i]), end - begin
            )
        return entries.values[chosen], None if weights is None else weights[entries.rows[chosen]]

    found, zero = [], (np.zeros(1), np.ones(1))
    for batch in np.split(
        np.arange(len(columns)), np.flatnonzero(np.diff(sizes.cumsum() // BATCH_VALUES)) + 1
    ):
        shares = zip(*cluster.gather([sample(i) for i in batch.tolist()]), strict=True)
        if pieces := [piece for share in shares for piece in (zero, *share)]:
            values, value_weights = zip(*pieces, strict=True)
            joined = None if weights is None else np.concatenate(value_weights)
            starts = np.append(0, sizes[batch].cumsum())
            found += find_edges(np.concatenate(values), joined, starts, settings.max_bins, team)
    n_missing = np.diff(np.flatnonzero(np.isnan(entries.values)).searchsorted(spans)).ravel()
    return found, (cluster.sum(n_missing) > 0).tolist()


def _count_levels(codes: Array, min_count: int, cluster: Cluster) -> tuple[int, int]:
    """Return how many of the leading codes get a bin each, and the number of bins."""
    present = codes[~np.isnan(codes)].astype(np.int64)
    n_codes = int(cluster.max(present.max(initial=-1))) + 1
    counts = cluster.sum(np.bincount(present, minlength=n_codes))
    if n_codes <= FEW_LEVELS:
        return n_codes, n_codes
    n_levels = min(int(np.flatnonzero(counts >= min_count).max(initial=-1)) + 1, MAX_BINS - 1)
    return n_levels, min(n_levels + 1, n_codes)
