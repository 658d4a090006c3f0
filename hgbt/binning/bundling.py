"""Exclusive feature bundling: sparse features that are seldom non-zero together share a byte.

Each member of a bundle has its own range of codes, and code 0 says that all are at their default:

    feature a, 2 bins    1 0 0 0 1         a's codes are 2 and 3
    feature b, 3 bins    0 0 2 1 0         b's codes are 4, 5 and 6
    bundle               3 0 6 5 3

A *flag* has only one bin beside its default. A bundle of many flags spends one code on each.

This is greedy graph colouring, but the graph is never built. A feature is tried on a bounded number
of bundles, against a bitset of the rows that each has taken.
"""

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Struct
from hgbt.jit.views import Array

BYTE_CODES = 256
FIRST_CODE = 2  # even, since histograms are summed up two cells at a time
MAX_TRIED = 64  # bundles open at a time, so that one word per row says which have taken it
ENTRIES_PER_BYTE = 0.25  # a byte per row costs as much to add up as this many sparse entries
FREE_BYTES = 8  # and walking a row's sparse entries, however few, as much as this many bytes
UNBUNDLED = -1


def find_bundles(
    spans: Array,
    rows: Array,
    n_codes: Array,
    can_be_flag: Array,
    n_rows: int,
    max_conflict_rate: float,
) -> Array:
    """Give each feature a bundle number, or UNBUNDLED where its sparse entries are quicker.

    Each feature's span of `rows` lists where it is not at its default.
    """
    counts = np.diff(spans).ravel()
    colouring = _Colouring()
    colouring.spans, colouring.rows = spans, rows
    colouring.n_codes, colouring.can_be_flag = n_codes, can_be_flag.view(np.uint8)
    colouring.taken = np.zeros(n_rows, np.int64)
    colouring.open_bundles = np.zeros((MAX_TRIED, 5), np.int64)
    colouring.bundles = bundles = np.full(len(counts), UNBUNDLED)
    colouring.max_conflicts = int(max_conflict_rate * n_rows)
    # The columns of one encoded variable are neighbours, so the user's order colours them best.
    colouring.colour(np.flatnonzero(n_codes <= BYTE_CODES - FIRST_CODE))

    sizes = np.bincount(bundles + 1, counts, minlength=1)[1:]
    is_kept = sizes >= ENTRIES_PER_BYTE * n_rows
    left_over = sizes[~is_kept]
    if len(left_over) <= FREE_BYTES + left_over.sum() / (ENTRIES_PER_BYTE * n_rows):
        is_kept[:] = True
    return np.append(np.where(is_kept, np.cumsum(is_kept) - 1, UNBUNDLED), UNBUNDLED)[bundles]


NUMBER, FREE_CODES, CONFLICTS, FIRST_MEMBER, ALL_FLAGS = range(5)


class _Colouring(Struct):
    spans: Array
    rows: Array
    n_codes: Array
    can_be_flag: Array
    taken: Array  # per row, a bit for each open bundle that has a member there
    open_bundles: Array
    bundles: Array
    max_conflicts: int

    @kernel
    def colour(self, features: Array) -> None:
        n_bundles = 0
        for i in range(len(features)):
            feature = features[i]
            rows = self.rows[self.spans[feature, 0] : self.spans[feature, 1]]
            place = self.find_place(rows, feature, n_bundles)
            if place < 0:
                place = n_bundles % MAX_TRIED
                if n_bundles >= MAX_TRIED:
                    self.close(place, feature)
                bundle = self.open_bundles[place]
                bundle[NUMBER], bundle[FREE_CODES] = n_bundles, BYTE_CODES - FIRST_CODE
                bundle[CONFLICTS], bundle[FIRST_MEMBER], bundle[ALL_FLAGS] = 0, feature, 1
                n_bundles += 1
            bundle = self.open_bundles[place]
            self.bundles[feature] = bundle[NUMBER]
            bundle[FREE_CODES] -= self.n_codes[feature]
            bundle[ALL_FLAGS] &= self.can_be_flag[feature]
            for j in range(len(rows)):
                bundle[CONFLICTS] += self.taken[rows[j]] >> place & 1
                self.taken[rows[j]] |= 1 << place

    @kernel
    def find_place(self, rows: Array, feature: int, n_bundles: int) -> int:
        """Return the place of the newest open bundle that can take a feature, or -1."""
        clashing = 0
        for j in range(len(rows)):
            clashing |= self.taken[rows[j]]
        for age in range(min(n_bundles, MAX_TRIED)):
            place = (n_bundles - 1 - age) % MAX_TRIED
            bundle = self.open_bundles[place]
            saved = BYTE_CODES * (bundle[ALL_FLAGS] & self.can_be_flag[feature])
            if bundle[FREE_CODES] + saved < self.n_codes[feature]:
                continue
            if not clashing >> place & 1:
                return place
            # A rare feature must not lose most of its rows to conflicts.
            allowed, j = min(self.max_conflicts - bundle[CONFLICTS], len(rows) // 2), 0
            while allowed >= 0 and j < len(rows):
                allowed -= self.taken[rows[j]] >> place & 1
                j += 1
            if allowed >= 0:
                return place
        return -1

    @kernel
    def close(self, place: int, next_feature: int) -> None:
        bundle = self.open_bundles[place]
        for feature in range(bundle[FIRST_MEMBER], next_feature):
            if self.bundles[feature] == bundle[NUMBER]:
                for entry in range(self.spans[feature, 0], self.spans[feature, 1]):
                    self.taken[self.rows[entry]] &= ~(1 << place)
