"""Exact interventional SHAP values: an unknown player takes its value from a background row.

At a leaf, all that matters of a row is its *pattern*: a bit for each player on the path, which is
set if the player's splits turn the row away. A mixture of a row and a background row can reach the
leaf only if no bit is set in both.

    player        age  city  rent  job
    row            0    1     0     0      c = 1 player must be unknown
    background     1    0     0     1      a = 2 players must be known, and rent may be either

Each of the a players then earns v * (a - 1)! c! / (a + c)!, where v is the leaf's value. The c
players share the loss of all that, and of v if the background row reaches the leaf by itself.

Rows of one pattern are worked out once, on both sides. So a leaf costs about the sum of the two
numbers of rows, and not their product. Sums over the background are integers, so that the grouping
changes no bit.
"""

import math
from functools import cache

import numpy as np

from hgbt.explain.blocks import LANES, MOST_SCRATCH, Blocks, Shares, in_lanes, send_left
from hgbt.explain.paths import Paths
from hgbt.jit.compiler import inline, kernel, outlined
from hgbt.jit.intrinsics import count_bits, shift_right, wrapping_multiply
from hgbt.jit.team import Team
from hgbt.jit.vectors import Numbers, bits_of, load, minimum, store, vector_of, where
from hgbt.jit.views import Array, aligned_empty, clear, flat
from hgbt.model.forest import NO_CHILD
from hgbt.table.table import Table

MOST_PLAYERS = 64  # on a path: the bits of a pattern
MOST_ROWS = 2**11  # in a block, and in a part of the background
ONE = 2**51  # the unit of weights, so that a part's sum fits an integer
FEW_ROWS = 8  # up to which grouping the background takes longer than it saves
HASH_BITS, GOLDEN = 13, -0x61C8864680B583EB  # Fibonacci hashing, into four places for each row
WIDTH = 2 * LANES  # players that are summed in one pass
LEADER, LEADERS, PATTERN, COUNT = range(4)


class Interventional(Blocks):
    """Credits each player with its SHAP value."""

    weights: Array  # by c and a
    scale: float
    background: Array  # a tile, of the part that is being used
    n_background: int
    # Per thread:
    patterns: Array  # per slot and row
    background_patterns: Array
    groups: Array  # for the rows and for the background: see `_group`
    places: Array  # a hash table of rows, by their patterns
    earned: Array  # per leader and rank, at one leaf
    sums: Array  # per row and rank; all zero between trees

    def __init__(
        self, paths: Paths, table: Table, shares: Shares, values: Array, background: Table
    ) -> None:
        super().__init__(paths, table, shares, values)
        self.weights, self.scale = _weights(), 1 / (ONE * background.n_rows)
        self._whole = background

    def allocate(self, n_threads: int) -> None:
        paths, width = self.paths, in_lanes(self.paths.most_players)
        size = self.size_blocks(n_threads, MOST_ROWS, paths.n_slots + width)
        most_rows = min(MOST_ROWS, MOST_SCRATCH // (len(paths.columns) + paths.n_slots) + 1)
        part = in_lanes(min(self._whole.n_rows, most_rows))
        self.background, self.n_background = np.zeros((len(paths.columns), part)), 0
        self.patterns = aligned_empty((n_threads, paths.n_slots, size))
        self.background_patterns = aligned_empty((n_threads, paths.n_slots, part))
        self.groups = np.ones((n_threads, 2, 4, max(size, part) + LANES), np.int64)
        self.places = np.zeros((n_threads, 2**HASH_BITS), np.int16)
        self.earned = aligned_empty((n_threads, size, WIDTH), np.float64)
        self.sums = aligned_empty((n_threads, size, width), np.float64)
        self.patterns[:, 0] = self.background_patterns[:, 0] = self.sums[:] = 0

    def do_batch(self, team: Team) -> None:
        for first in range(0, self._whole.n_rows, part := self.background.shape[1]):
            self.n_background = min(part, self._whole.n_rows - first)
            _read(self._whole, self.paths.columns, first, self.n_background, self.background)
            team.do(self)

    @kernel
    def explain_tree(self, tree: int, n_rows: int, thread: int) -> None:
        paths, is_listed = self.paths, self.is_listed[thread]
        visits, sums = paths.visits_of(tree), self.sums[thread]
        for visit in range(len(visits)):
            node = visits[visit]
            if node >= 0:
                _go_down(paths, node, self.tiles[thread], is_listed, self.patterns[thread])
                _go_down(paths, node, self.background, is_listed, self.background_patterns[thread])
                for child in range(paths.left[node], paths.left[node] + 2):
                    if paths.left[child] == NO_CHILD:
                        self.explain_leaf(child, n_rows, thread)
            elif paths.earlier[~node] == paths.starts[tree]:  # another player may take this rank
                credit, rank = self.credits[thread, paths.player[~node]], paths.n_players[~node]
                for row in range(n_rows):
                    credit[row] += sums[row, rank]
                    sums[row, rank] = 0.0

    @kernel
    def explain_leaf(self, leaf: int, n_rows: int, thread: int) -> None:
        slot, n_players = self.paths.slot[leaf], self.paths.n_players[leaf]
        ours, theirs, places = self.groups[thread, 0], self.groups[thread, 1], self.places[thread]
        patterns = self.patterns[thread, slot][:n_rows]
        n_groups = _group(patterns, places, ours)
        others, n_others = self.background_patterns[thread, slot], self.n_background
        if self.block_size > FEW_ROWS:
            others, n_others = theirs[PATTERN], _count(others[:n_others], places, theirs)
        earned, sums, counts = self.earned[thread], self.sums[thread], theirs[COUNT][:n_others]
        value = self.scale * self.paths.factor[leaf]
        for first in range(0, n_players, WIDTH):
            for group in range(n_groups):
                leader = ours[LEADERS, group]
                pattern = patterns[leader]
                weights = flat(self.weights[count_bits(pattern)])
                low, high = _weigh(pattern, others, counts, weights, first)
                store(earned[leader], 0, value * _as_floats(low))
                store(earned[leader], LANES, value * _as_floats(high))
            for lane in range(0, minimum(WIDTH, n_players - first), LANES):
                for row in range(n_rows):
                    found = load(earned[ours[LEADER, row]], lane, LANES)
                    store(sums[row], first + lane, load(sums[row], first + lane, LANES) + found)


@cache
def _weights() -> Array:
    """By c and a: what each of the a players earns, and what each of the c players loses."""
    weights = np.zeros((MOST_PLAYERS + 1, MOST_PLAYERS + 1, 2), np.int64)
    for c, a in np.ndindex(weights.shape[:2]):
        weights[c, a] = [round(ONE / (n * math.comb(a + c, a))) if n else 0 for n in (a, c)]
    return weights


@kernel
def _read(table: Table, columns: Array, first: int, n_rows: int, tile: Array) -> None:
    for i in range(len(columns)):
        table.read(columns[i], first, tile[i][:n_rows])


@inline
def _go_down(paths: Paths, node: int, tile: Array, is_listed: Array, patterns: Array) -> None:
    child = paths.left[node]
    above, bit = patterns[paths.slot[node]], 1 << paths.rank[child]
    lefts, rights = patterns[paths.slot[child]], patterns[paths.slot[child] + 1]
    send_left(paths, node, tile, is_listed, lefts)
    for row in range(0, len(above), LANES):
        before, if_left = load(above, row, LANES), load(lefts, row, LANES) & bit
        store(lefts, row, before | (if_left ^ bit))
        store(rights, row, before | if_left)


@outlined
def _group(patterns: Array, places: Array, groups: Array) -> int:
    """Find each row's LEADER, the last of its pattern, and list the LEADERS. Return their number.

    A row whose place another pattern took leads itself. That costs only time, and saves a branch.
    """
    leader_of, leaders, n_groups = groups[LEADER], groups[LEADERS], 0
    for row in range(len(patterns)):
        leader_of[row] = shift_right(wrapping_multiply(patterns[row], GOLDEN), 64 - HASH_BITS)
    for row in range(len(patterns)):
        places[leader_of[row]] = row
    for row in range(len(patterns)):
        last = places[leader_of[row]]
        leader_of[row] = leader = where(patterns[last] == patterns[row], last, row)
        leaders[n_groups] = row
        n_groups += leader == row
    return n_groups


@outlined
def _count(patterns: Array, places: Array, groups: Array) -> int:
    """Group some rows, and list each group's PATTERN and COUNT too."""
    n_groups, counts = _group(patterns, places, groups), groups[COUNT]
    clear(counts[: len(patterns)])
    for row in range(len(patterns)):
        counts[groups[LEADER, row]] += 1
    for group in range(n_groups):
        leader = groups[LEADERS, group]
        groups[PATTERN, group], counts[group] = patterns[leader], counts[leader]
    return n_groups


@inline
def _weigh(pattern: int, others: Array, counts: Array, weights: Array, first: int) -> tuple:
    """Sum over the background what WIDTH players earn, from the rank `first` on."""
    low_bits = vector_of(1, 2, 4, 8, 16, 32, 64, 128) << first
    high_bits = low_bits << LANES
    low = high = low_bits & 0
    lost = 0
    for begin in range(0, len(counts), 64):
        n_others, fitting = minimum(64, len(counts) - begin), 0
        for i in range(0, n_others, LANES):
            fitting |= bits_of((load(others, begin + i, LANES) & pattern) == 0) << i
        fitting &= shift_right(-1, 64 - n_others)
        while fitting:
            i = begin + count_bits(~fitting & (fitting - 1))
            fitting &= fitting - 1
            other = others[i]
            place = 2 * count_bits(other)
            earned = counts[i] * weights[place]
            lost += counts[i] * weights[place + 1]
            low += where((low_bits & other) != 0, earned, 0)
            high += where((high_bits & other) != 0, earned, 0)
    low = where((low_bits & pattern) != 0, -lost, low)
    return low, where((high_bits & pattern) != 0, -lost, high)


@inline
def _as_floats(v: Numbers) -> Numbers:
    return vector_of(float(v[0]), v[1], v[2], v[3], v[4], v[5], v[6], v[7])
