"""Bin numbers, stored by column so that rows can be sent left or right.

A feature lives in one of three stores: a column of bytes (alone or in a bundle), a column of 16-bit
words, or sparse entries for the rows where it is not at its default bin.
"""

import copy
from collections.abc import Collection

import numpy as np

from hgbt.binning.bundling import BYTE_CODES, FIRST_CODE, UNBUNDLED, find_bundles
from hgbt.binning.edges import Edges, narrow
from hgbt.binning.mapper import BinMapper, BinSettings
from hgbt.jit.compiler import kernel
from hgbt.jit.records import Int32, Record
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team
from hgbt.jit.vectors import minimum
from hgbt.jit.views import Array, aligned_empty
from hgbt.table.table import TILE, Table, count_below, read_source

BYTES, WORDS, ENTRIES = range(3)
NO_DEFAULT = -1


class Feature(Record):
    """Which bins a feature has, and where its rows' bin numbers are stored."""

    n_bins: Int32  # of values; bin n_bins is for missing ones
    n_codes: Int32  # bins that training rows can have, rounded up to an even number
    has_missing: Int32
    n_levels: Int32  # bins that are one level each; -1 for a numeric feature
    default_bin: Int32  # zero's, if rows in it are not stored
    store: Int32
    place: Int32  # the column within the store
    first_code: Int32  # what bin 0 is stored as
    is_flag: Int32  # whether it is in a bundle that gives each member only one code


FEATURE = Feature.dtype()


class BinnedColumns(Struct):
    n_rows: int
    features: Array
    bytes: Array  # (n_columns, n_rows)
    words: Array  # (n_columns, n_rows)
    spans: Array  # (n_columns, 2): where each sparse column's entries begin and end
    entry_rows: Array
    entry_bins: Array

    def __init__(self, table: Table, mapper: BinMapper, team: Team) -> None:
        """Bin a table, in which the sparse features are compressed, without bundling."""
        self.n_rows = table.n_rows
        self.features = features = np.zeros(len(mapper.columns), FEATURE)
        features["n_bins"], features["n_levels"] = mapper.n_bins, mapper.n_levels
        features["n_codes"] = (mapper.n_bins + mapper.has_missing + 1) & ~1
        features["default_bin"], features["has_missing"] = NO_DEFAULT, mapper.has_missing
        is_wide = mapper.n_bins >= BYTE_CODES
        features["store"] = np.where(mapper.is_sparse, ENTRIES, np.where(is_wide, WORDS, BYTES))
        sizes = [self._number(store) for store in (BYTES, WORDS, ENTRIES)]
        self.bytes = np.empty((sizes[BYTES], self.n_rows), np.uint8)
        self.words = np.empty((sizes[WORDS], self.n_rows), np.uint16)
        self._bin_sparse(table, mapper, team)
        team.do(_DenseBinning(self, table, mapper, np.flatnonzero(~mapper.is_sparse), team))

    def _bin_sparse(self, table: Table, mapper: BinMapper, team: Team) -> None:
        sparse = np.flatnonzero(mapper.is_sparse)
        self.spans, self.entry_rows = table.spans(mapper.columns[sparse]), table.entries.rows
        is_wide = (mapper.n_bins[sparse] >= BYTE_CODES).any()
        self.entry_bins = np.empty(len(self.entry_rows), np.uint16 if is_wide else np.uint8)
        if len(sparse):
            team.do(_SparseBinning(self, table, mapper, sparse, team))

    def take(self, rows: Array) -> BinnedColumns:
        """Copy some rows, which are distinct and in order."""
        part = copy.copy(self)
        part.n_rows = len(rows)
        part.bytes, part.words = self.bytes.take(rows, axis=1), self.words.take(rows, axis=1)
        if len(self.entry_rows):
            numbers = np.full(self.n_rows, -1, np.int32)
            numbers[rows] = np.arange(len(rows))
            kept = np.flatnonzero((renumbered := numbers[self.entry_rows]) >= 0)
            part.spans = kept.searchsorted(self.spans)
            part.entry_rows, part.entry_bins = renumbered[kept], self.entry_bins[kept]
        return part

    def rebinned(
        self, table: Table, mapper: BinMapper, columns: Collection[int], team: Team
    ) -> BinnedColumns:
        """Return the bins of a table that differs from this one's in some columns only."""
        other, is_changed = copy.copy(self), np.isin(mapper.columns, list(columns))
        other.bytes, other.words = self.bytes.copy(), self.words.copy()
        if (is_changed & mapper.is_sparse).any():
            other._bin_sparse(mapper.compress(table, team), mapper, team)
        dense = np.flatnonzero(is_changed & ~mapper.is_sparse)
        team.do(_DenseBinning(other, table, mapper, dense, team))
        return other

    def _number(self, store: int) -> int:
        members = np.flatnonzero(self.features["store"] == store)
        self.features["place"][members] = np.arange(len(members))
        return len(members)

    def bundled(self, settings: BinSettings) -> tuple[BinnedColumns, list[Array]]:
        """Move sparse features into shared bytes where that pays, and list each one's members."""
        if not len(self.spans) or not settings.bundle_features:
            return self, []
        other = copy.copy(self)
        other.features = self.features.copy()
        return other, other._bundle(settings)

    def _bundle(self, settings: BinSettings) -> list[Array]:
        sparse = np.flatnonzero(self.features["store"] == ENTRIES)
        records = self.features[sparse]
        n_codes = records["n_codes"].astype(np.int64)
        can_be_flag = (n_codes == 2) & (records["default_bin"] == 0)
        numbers = find_bundles(
            self.spans,
            self.entry_rows,
            n_codes,
            can_be_flag,
            self.n_rows,
            settings.max_conflict_rate,
        )
        bundles = [sparse[numbers == number] for number in range(numbers.max() + 1)]
        if not bundles:
            return []
        n_plain, plain = len(self.bytes), self.bytes
        self.bytes = np.zeros((n_plain + len(bundles), self.n_rows), np.uint8)
        self.bytes[:n_plain] = plain
        for place, members in enumerate(bundles, n_plain):
            records = self.features[members]
            ends = FIRST_CODE + np.cumsum(records["n_codes"])
            records["is_flag"] = is_flag = ends[-1] > BYTE_CODES
            records["first_code"] = (
                np.arange(len(members)) if is_flag else ends - records["n_codes"]
            )
            self.move_entries(records, self.bytes[place])
            records["store"], records["place"] = BYTES, place
            self.features[members] = records
        kept = [slice(*span) for span in self.spans[numbers == UNBUNDLED].tolist()]
        self.entry_rows, self.entry_bins = (
            np.concatenate([array[:0], *(array[part] for part in kept)])
            for array in (self.entry_rows, self.entry_bins)
        )
        counts = np.diff(self.spans[numbers == UNBUNDLED])
        self.spans = counts.cumsum()[:, None] - counts * [1, 0]
        self._number(ENTRIES)
        return bundles

    @kernel
    def move_entries(self, members: Array, codes: Array) -> None:
        for i in range(len(members)):
            for entry in range(self.spans[members[i].place, 0], self.spans[members[i].place, 1]):
                codes[self.entry_rows[entry]] = members[i].first_code + self.entry_bins[entry]


class _DenseBinning(Job):
    binned: BinnedColumns
    table: Table
    columns: Array
    edges: Edges
    features: Array
    tiles: Array
    bins: Array

    def __init__(
        self, binned: BinnedColumns, table: Table, mapper: BinMapper, features: Array, team: Team
    ) -> None:
        self.n_tasks, self.binned, self.table = -(-table.n_rows // TILE), binned, table
        self.columns, self.edges = mapper.columns, mapper.edges
        self.features = features
        self.tiles, self.bins = (aligned_empty((team.size, TILE), kind) for kind in (float, int))

    @kernel
    def run(self, task: int, thread: int) -> None:
        binned, begin = self.binned, task * TILE
        tile, bins = self.tiles[thread], self.bins[thread]
        n_rows = minimum(TILE, binned.n_rows - begin)
        for i in range(len(self.features)):
            feature = self.features[i]
            record = binned.features[feature]
            self.table.read(self.columns[feature], begin, tile[:n_rows])
            self.edges.find_bins(feature, tile, n_rows, record.n_bins, bins)
            if record.store == BYTES:
                narrow(bins[:n_rows], 0, binned.bytes[record.place][begin:])
            else:
                narrow(bins[:n_rows], 0, binned.words[record.place][begin:])


class _SparseBinning(_DenseBinning):
    def __init__(
        self, binned: BinnedColumns, table: Table, mapper: BinMapper, features: Array, team: Team
    ) -> None:
        super().__init__(binned, table, mapper, features, team)
        self.n_tasks = len(self.features)

    @kernel
    def run(self, task: int, thread: int) -> None:
        binned, feature = self.binned, self.features[task]
        record, end = binned.features[feature], binned.spans[task, 1]
        record.default_bin = count_below(self.edges.edges_of(feature), 0.0)
        tile, bins = self.tiles[thread], self.bins[thread]
        for begin in range(binned.spans[task, 0], end, TILE):
            n_entries = minimum(TILE, end - begin)
            read_source(self.table.entries.source, begin, tile[:n_entries])
            self.edges.find_bins(feature, tile, n_entries, record.n_bins, bins)
            narrow(bins[:n_entries], 0, binned.entry_bins[begin:])
