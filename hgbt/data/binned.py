"""Bin numbers, stored by column so that rows can be sent left or right.

A feature lives in one of three stores: a column of bytes (alone or in a bundle), a column of 16-bit
words, or sparse entries for the rows where it is not at its default bin.
"""

import numpy as np
from scipy.sparse import csc_array

from hgbt.data.bin_mapper import BinMapper, BinSettings
from hgbt.data.bundling import BYTE_CODES, FIRST_CODE, UNBUNDLED, find_bundles
from hgbt.data.edges import Edges, narrow
from hgbt.data.table import TILE, Table, count_below
from hgbt.runtime.compiler import kernel
from hgbt.runtime.structs import Job, Struct
from hgbt.runtime.team import Team
from hgbt.runtime.vectors import smaller
from hgbt.runtime.views import Array

BYTES, WORDS, ENTRIES = range(3)
NO_DEFAULT = -1
FEATURE = np.dtype(
    [
        ("n_bins", np.int32),  # of values; bin n_bins is for missing ones
        ("n_codes", np.int32),  # bins that training rows can have, rounded up to an even number
        ("has_missing", np.int32),
        ("n_levels", np.int32),  # bins that are one level each; -1 for a numeric feature
        ("default_bin", np.int32),  # zero's, if rows in it are not stored
        ("store", np.int32),
        ("place", np.int32),  # the column within the store
        ("first_code", np.int32),  # what bin 0 is stored as
    ]
)


class BinnedColumns(Struct):
    n_rows: int
    features: Array
    bytes: Array  # (n_columns, n_rows)
    words: Array  # (n_columns, n_rows)
    starts: Array  # the entries, as CSC
    entry_rows: Array
    entry_bins: Array

    def __init__(
        self, table: Table, mapper: BinMapper, team: Team, nonzeros: csc_array | None = None
    ) -> None:
        """Bin a table without bundling. `nonzeros` are its sparse features, if already found."""
        self.n_rows = table.n_rows
        self.features = features = np.zeros(len(mapper.columns), FEATURE)
        features["n_bins"], features["n_levels"] = mapper.n_bins, mapper.n_levels
        features["n_codes"] = (mapper.n_bins + mapper.has_missing + 1) & ~1
        features["default_bin"], features["has_missing"] = NO_DEFAULT, mapper.has_missing
        is_wide = features["n_codes"] > BYTE_CODES
        features["store"] = np.where(mapper.is_sparse, ENTRIES, np.where(is_wide, WORDS, BYTES))
        sizes = [self._number(store) for store in (BYTES, WORDS, ENTRIES)]
        self.bytes = np.empty((sizes[BYTES], self.n_rows), np.uint8)
        self.words = np.empty((sizes[WORDS], self.n_rows), np.uint16)
        if nonzeros is None:
            nonzeros = table.to_sparse(mapper.columns[mapper.is_sparse], team)
        self._bin_entries(nonzeros, mapper.edges, team)
        team.do(_DenseBinning(self, table, mapper, team))

    def _number(self, store: int) -> int:
        members = np.flatnonzero(self.features["store"] == store)
        self.features["place"][members] = np.arange(len(members))
        return len(members)

    def _bin_entries(self, nonzeros: csc_array, edges: Edges, team: Team) -> None:
        self.starts = nonzeros.indptr.astype(np.int64)
        self.entry_rows = np.asarray(nonzeros.indices, np.int32)
        self.entry_bins = np.empty(nonzeros.nnz, np.uint16)
        if nonzeros.shape[1]:
            job = _SparseBinning()
            job.features = np.flatnonzero(self.features["store"] == ENTRIES)
            job.n_tasks, job.edges, job.values = len(job.features), edges, nonzeros.data
            job.records, job.starts, job.bins = self.features, self.starts, self.entry_bins
            job.scratch = np.empty((team.size, TILE), np.int64)
            team.do(job)

    def bundle(self, settings: BinSettings) -> list[Array]:
        """Move sparse features into shared bytes where that pays; return each bundle's members."""
        sparse = np.flatnonzero(self.features["store"] == ENTRIES)
        if not len(sparse) or not settings.bundle_features:
            return []
        n_codes = self.features["n_codes"][sparse].astype(np.int64)
        numbers = find_bundles(
            self.starts, self.entry_rows, n_codes, self.n_rows, settings.max_conflict_rate
        )
        bundles = [sparse[numbers == number] for number in range(numbers.max() + 1)]
        shared = np.zeros((len(bundles), self.n_rows), np.uint8)
        for number, members in enumerate(bundles):
            records = self.features[members]
            records["first_code"] = FIRST_CODE + np.cumsum(records["n_codes"]) - records["n_codes"]
            for place, first_code in records[["place", "first_code"]].tolist():
                entries = slice(self.starts[place], self.starts[place + 1])
                shared[number, self.entry_rows[entries]] = self.entry_bins[entries] + first_code
            records["store"], records["place"] = BYTES, len(self.bytes) + number
            self.features[members] = records
        if bundles:
            self.bytes = np.concatenate([self.bytes, shared]) if len(self.bytes) else shared
            counts, stays = np.diff(self.starts), numbers == UNBUNDLED
            is_kept = np.repeat(stays, counts)
            self.entry_rows, self.entry_bins = self.entry_rows[is_kept], self.entry_bins[is_kept]
            self.starts = np.append(0, np.cumsum(counts[stays]))
            self._number(ENTRIES)
        return bundles


class _DenseBinning(Job):
    binned: BinnedColumns
    table: Table
    columns: Array
    edges: Edges
    features: Array
    tiles: Array
    bins: Array

    def __init__(self, binned: BinnedColumns, table: Table, mapper: BinMapper, team: Team) -> None:
        self.n_tasks = -(-table.n_rows // TILE)
        self.binned, self.table, self.columns, self.edges = (
            binned,
            table,
            mapper.columns,
            mapper.edges,
        )
        self.features = np.flatnonzero(~mapper.is_sparse)
        self.tiles, self.bins = np.empty((team.size, TILE)), np.empty((team.size, TILE), np.int64)

    @kernel
    def run(self, task: int, thread: int) -> None:
        binned, begin = self.binned, task * TILE
        tile = self.tiles[thread][: smaller(TILE, binned.n_rows - begin)]
        bins = self.bins[thread][: len(tile)]
        for i in range(len(self.features)):
            feature = self.features[i]
            record = binned.features[feature]
            self.table.read(self.columns[feature], begin, tile)
            self.edges.find_bins(feature, tile, record.n_bins, bins)
            if record.store == BYTES:
                narrow(bins, 0, binned.bytes[record.place][begin:])
            else:
                narrow(bins, 0, binned.words[record.place][begin:])


class _SparseBinning(Job):
    features: Array
    records: Array
    edges: Edges
    starts: Array
    values: Array
    bins: Array
    scratch: Array

    @kernel
    def run(self, task: int, thread: int) -> None:
        feature, start, end = self.features[task], self.starts[task], self.starts[task + 1]
        record = self.records[feature]
        record.default_bin = count_below(self.edges.edges_of(feature), 0.0)
        for begin in range(start, end, TILE):
            bins = self.scratch[thread][: smaller(TILE, end - begin)]
            self.edges.find_bins(
                feature, self.values[begin : begin + len(bins)], record.n_bins, bins
            )
            narrow(bins, 0, self.bins[begin:])
