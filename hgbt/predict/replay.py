"""Sends a tile of rows through a tree at once, by replaying its splits in order of growth.

A *set* of rows is a bit for each, so one instruction works on the whole tile:

    rows in leaf 0    1 0 1 0 0 1      step 2 divides leaf 0, and makes leaf 3
    rows that pass    1 1 0 1 0 1
    rows in leaf 0    0 0 1 0 0 0
    rows in leaf 3    1 0 0 0 0 1

The leaves' sets then become a leaf number for each row, by which its value is looked up.
"""

import numpy as np

from hgbt.jit.compiler import inline, kernel, outlined
from hgbt.jit.permutes import look_up
from hgbt.jit.records import Record, UInt32
from hgbt.jit.vectors import Numbers, bits_of, load, minimum, store, vector_of, where, widen
from hgbt.jit.views import Array, flat, reinterpret
from hgbt.table.table import TILE

WORD = 64  # rows
SET = TILE // WORD  # words. A set is known by where it begins in a flat array of them.
NO_ROWS = 0  # every such array begins with the empty set
FEW_LEAVES, BYTE_LEAVES, MAX_LEAVES = 32, 256, 2**14  # past the last, it is quicker to walk


class Step(Record):
    """Sends right the rows of `leaf` that are in `above`, or in the set before it and in `fine`."""

    above: UInt32
    fine: UInt32
    leaf: UInt32


STEP = Step.dtype()


def leaf_room(n_leaves: int) -> int:
    """Return the words for a tree's sets, which are read eight at a time."""
    return SET * (n_leaves + 7)


@inline
def place_of(row: int) -> int:
    """Return where a row's leaf is written. It is not worth putting them back in order."""
    return 32 * (row & 7) + (row >> 3)


@inline
def mark_above(codes: Array, mask: int, shift: int, limit: int, rows: Array) -> None:
    """Make the set of rows whose `(code & mask) + shift > limit`, in signed bytes."""
    for word in range(SET):
        rows[word] = bits_of((load(codes, word * WORD, WORD) & mask) + shift > limit)


@outlined
def divide_rows(steps: Array, sets: Array, leaf_sets: Array) -> None:
    """Share out a tile's rows. Step k makes leaf k + 1 of those that it sends right."""
    store(leaf_sets, 0, vector_of(-1, -1, -1, -1))
    for k in range(len(steps)):
        above, fine, leaf = steps[k].above, steps[k].fine, steps[k].leaf
        passing = load(sets, above, SET) | load(sets, above - SET, SET) & load(sets, fine, SET)
        rows = load(leaf_sets, leaf, SET)
        store(leaf_sets, leaf, rows ^ rows & passing)
        store(leaf_sets, SET * (k + 1), rows & passing)


@outlined
def number_leaves(leaf_sets: Array, n_leaves: int, leaves: Array) -> None:
    """Write the low byte of each row's leaf to its place.

    The union of the leaves whose number has a bit is the set of rows that get that bit:

        leaf 0             0 1 0 0
        leaf 1             0 0 0 1
        leaf 2             1 0 0 0
        leaf 3             0 0 1 0
        bit 0, of 1 | 3    0 0 1 1
        bit 1, of 2 | 3    1 0 1 0
        transposed         2 0 3 1
    """
    # The rows whose leaf has bit 0, bit 1, and so on.
    a = b = c = d = e = f = g = h = nothing = vector_of(0, 0, 0, 0)
    for leaf in range(n_leaves, n_leaves + 7 & -8):
        store(leaf_sets, SET * leaf, nothing)
    for first in range(0, n_leaves, 8):
        zero, one, two, three = _load_four(leaf_sets, first)
        four, five, six, seven = _load_four(leaf_sets, first + 4)
        upper = (four | five) | (six | seven)
        a, b, c = a | one | three | five | seven, b | two | three | six | seven, c | upper
        eight = (zero | one) | (two | three) | upper
        d, e = d | eight if first & 8 else d, e | eight if first & 16 else e
        if first >= 32:
            f, g = f | eight if first & 32 else f, g | eight if first & 64 else g
            h = h | eight if first & 128 else h
    # Transpose each eight by eight bits, so that a row's bits come together in a byte.
    a, b, c, d = _transpose_four(a, b, c, d)
    e, f, g, h = _transpose_four(e, f, g, h)
    halves, words = ((a, e), (b, f), (c, g), (d, h)), reinterpret(leaves, np.int64)
    for i in range(4):
        low, high = _swap(halves[i][0], halves[i][1], 4, 0x0F0F0F0F0F0F0F0F)
        store(words, SET * i, low)
        store(words, SET * (i + 4), high)


@inline
def _load_four(sets: Array, first: int) -> tuple[Numbers, ...]:
    own = sets[SET * first :]
    return load(own, 0, SET), load(own, SET, SET), load(own, 2 * SET, SET), load(own, 3 * SET, SET)


@inline
def _transpose_four(a: Numbers, b: Numbers, c: Numbers, d: Numbers) -> tuple[Numbers, ...]:
    a, b = _swap(a, b, 1, 0x5555555555555555)
    c, d = _swap(c, d, 1, 0x5555555555555555)
    a, c = _swap(a, c, 2, 0x3333333333333333)
    b, d = _swap(b, d, 2, 0x3333333333333333)
    return a, b, c, d


@inline
def _swap(low: Numbers, high: Numbers, distance: int, mask: int) -> tuple[Numbers, Numbers]:
    """Exchange the bits of `high` that are in the mask for those of `low` that are not."""
    change = (low >> distance ^ high) & mask
    return low ^ change << distance, high ^ change


@outlined
def add_values(values: Array, starts: Array, leaves: Array, scores: Array) -> None:
    """Add small trees, in order, to scores by place. Tree t's values begin at `starts[t]`."""
    words = reinterpret(flat(leaves), np.int64)
    for eight in range(TILE // 8):
        sums = scores[8 * eight :]
        a, b, c, d = sums[0], sums[1], sums[2], sums[3]
        e, f, g, h = sums[4], sums[5], sums[6], sums[7]
        for tree in range(len(starts)):
            own, word = values[starts[tree] :], words[TILE // 8 * tree + eight]
            a, b = a + own[word & 255], b + own[word >> 8 & 255]
            c, d = c + own[word >> 16 & 255], d + own[word >> 24 & 255]
            e, f = e + own[word >> 32 & 255], f + own[word >> 40 & 255]
            g, h = g + own[word >> 48 & 255], h + own[word >> 56 & 255]
        sums[0], sums[1], sums[2], sums[3] = a, b, c, d
        sums[4], sums[5], sums[6], sums[7] = e, f, g, h


@outlined
def add_few_values(values: Array, starts: Array, leaves: Array, scores: Array) -> None:
    """Do as `add_values`, for trees whose values fit in registers."""
    for tree in range(len(starts)):
        low, high = load(values, starts[tree], 16), load(values, starts[tree] + 16, 16)
        for place in range(0, TILE, 8):
            eight = widen(load(leaves[tree], place, 8))
            found = where(eight > 15, look_up(high, eight), look_up(low, eight))
            store(scores, place, load(scores, place, 8) + found)


@kernel
def add_large_tree(values: Array, leaf_sets: Array, leaves: Array, scores: Array) -> None:
    """Add a tree whose leaves take two bytes to number, and spoil its sets."""
    low, high, n_runs = leaves[0], leaves[1], (len(values) + BYTE_LEAVES - 1) // BYTE_LEAVES
    number_leaves(leaf_sets, len(values), low)
    for run in range(n_runs):
        rows = vector_of(0, 0, 0, 0)
        for leaf in range(run * BYTE_LEAVES, minimum((run + 1) * BYTE_LEAVES, len(values))):
            rows = rows | load(leaf_sets, SET * leaf, SET)
        store(leaf_sets, SET * run, rows)
    number_leaves(leaf_sets, n_runs, high)
    for place in range(TILE):
        scores[place] += values[BYTE_LEAVES * high[place] + low[place]]
