"""Decides which columns are worth splitting, and on which bins.

Every decision rests on the values alone, so a dense and a sparse copy of a table get the same bins.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from hgbt.data.edges import Edges, find_edges
from hgbt.data.table import Table
from hgbt.runtime.cluster import ALONE, Cluster
from hgbt.runtime.draws import spread
from hgbt.runtime.team import Team
from hgbt.runtime.views import Array

SAMPLE_ROWS = 200_000
PROBE_ROWS = 1000
SPARSE_SHARE = 0.1  # a column with fewer non-zeros than this is handled by its non-zeros
SAMPLE_BYTES = 2**24  # of the columns that are sampled at once
MAX_BINS = 2**16 - 1
FEW_LEVELS = 4  # up to which each level is tried against the rest, however rare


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


@dataclass(frozen=True)
class BinSettings:
    max_bins: int = 255
    min_samples_leaf: int = 20
    min_samples_category: int = 10
    bundle_features: bool = True
    max_conflict_rate: float = 0.0
    seed: int = 0


def fit_bins(
    table: Table,
    weights: Array | None,
    is_categorical: Array,
    settings: BinSettings,
    team: Team,
    cluster: Cluster = ALONE,
) -> tuple[BinMapper, csc_array]:
    """Return the mapper, and the non-zeros of its sparse features, which it had to find."""
    first_row, n_total = cluster.position(table.n_rows)

    def sample(size: int) -> Array:
        return spread(settings.seed, size, n_total, first_row, table.n_rows)

    n_probed = cluster.sum(table.take(sample(PROBE_ROWS)).count_nonzero(team))
    is_sparse = (n_probed <= SPARSE_SHARE * min(PROBE_ROWS, n_total)) & ~is_categorical
    edges: dict[int, Array] = {}

    dense = np.flatnonzero(~is_sparse & ~is_categorical)
    rows = sample(max(SAMPLE_ROWS, 4 * settings.max_bins))
    edges |= _cut_dense(table, dense, rows, weights, settings.max_bins, team, cluster)

    sparse = np.flatnonzero(is_sparse)
    nonzeros = table.to_sparse(sparse, team)
    is_frequent = cluster.sum(np.diff(nonzeros.indptr)) >= settings.min_samples_leaf
    if not is_frequent.all():
        sparse, nonzeros = sparse[is_frequent], nonzeros[:, is_frequent]
    found = _cut_sparse(nonzeros, weights, settings, cluster)
    edges |= dict(zip(sparse.tolist(), found, strict=True))
    has_missing = np.ones(table.n_columns, bool)
    owners = np.searchsorted(nonzeros.indptr, np.flatnonzero(np.isnan(nonzeros.data)), "right") - 1
    has_missing[sparse] = cluster.sum(np.bincount(owners, minlength=len(sparse))) > 0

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
    return mapper, nonzeros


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
    sample, n_sampled = table.take(rows), cluster.position(len(rows))[1]
    sample_weights = None if weights is None else cluster.concatenate(weights[rows])
    is_whole = n_sampled == cluster.position(table.n_rows)[1]

    def cut(values: Array) -> Array:
        return find_edges(values, sample_weights, max_bins)

    found = {}
    batch = max(team.size, SAMPLE_BYTES // (8 * n_sampled))
    for start in range(0, len(columns), batch):
        chosen = columns[start : start + batch]
        samples = cluster.concatenate(sample.to_numpy(chosen, team), axis=1)
        cuts = team.map(cut, samples) if n_sampled > 10 * PROBE_ROWS else map(cut, samples)
        for column, values, edges in zip(chosen.tolist(), samples, cuts, strict=True):
            if not is_whole and len(edges) + 1 < max_bins:
                values, edges = _add_rare_values(
                    table, column, values, sample_weights, max_bins, team, cluster
                )
            if len(edges) or 0 < np.isnan(values).sum() < len(values):
                found[column] = edges
    return found


def _add_rare_values(
    table: Table,
    column: int,
    sampled: Array,
    weights: Array | None,
    max_bins: int,
    team: Team,
    cluster: Cluster,
) -> tuple[Array, Array]:
    """Where the sample leaves bins unused, give them to the values that it missed."""
    distinct = cluster.concatenate(np.unique(table.to_numpy(np.array([column]), team)[0]))
    missed = np.setdiff1d(distinct, sampled)
    values = np.concatenate([sampled, missed])
    if weights is not None:
        weights = np.append(weights, np.full(len(missed), weights.min()))
    return values, find_edges(values, weights, max_bins)


def _cut_sparse(
    nonzeros: csc_array, weights: Array | None, settings: BinSettings, cluster: Cluster
) -> list[Array]:
    """Find edges on each column's own non-zeros, which a sample of rows would mostly miss."""
    counts = np.diff(nonzeros.indptr).astype(np.int64)
    before, totals = cluster.position(counts)
    samples = []
    for column, start in enumerate(nonzeros.indptr[:-1].tolist()):
        entries: slice | Array = slice(start, start + counts[column])
        if totals[column] > SAMPLE_ROWS:
            where = int(totals[column]), int(before[column]), int(counts[column])
            entries = start + spread(settings.seed, SAMPLE_ROWS, *where)
        rows = nonzeros.indices[entries]
        samples.append((nonzeros.data[entries], None if weights is None else weights[rows]))
    found = []
    for shares in zip(*cluster.gather(samples), strict=True):
        values, value_weights = zip(*shares, strict=True)
        joined = None if weights is None else np.concatenate([*value_weights, [1.0]])
        found.append(find_edges(np.concatenate([*values, [0.0]]), joined, settings.max_bins))
    return found


def _count_levels(codes: Array, min_count: int, cluster: Cluster) -> tuple[int, int]:
    """Return how many of the leading codes get a bin each, and the number of bins."""
    present = codes[~np.isnan(codes)].astype(np.int64)
    n_codes = int(cluster.max(present.max(initial=-1))) + 1
    counts = cluster.sum(np.bincount(present, minlength=n_codes))
    if n_codes <= FEW_LEVELS:
        return n_codes, n_codes
    n_levels = min(int(np.flatnonzero(counts >= min_count).max(initial=-1)) + 1, MAX_BINS - 1)
    return n_levels, min(n_levels + 1, n_codes)
