"""Prediction for many rows: a tree's splits are replayed, in order of growth, over a block of rows.

Each row holds the number of its leaf in one byte, so a step moves a vector's worth of rows at once:

    leaves   0 1 0 2 1 0      step 2 divides leaf 0 where code > 4
    codes    7 9 2 8 1 5
    leaves   3 1 0 2 1 3
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hgbt.data.edges import narrow
from hgbt.data.table import TILE, Table, count_below
from hgbt.model.program import LOWEST, MISSING, REPLAYED_STEPS, Program
from hgbt.runtime.compiler import inline, kernel, outlined
from hgbt.runtime.structs import Job
from hgbt.runtime.vectors import load, smaller, store, vector_of, where
from hgbt.runtime.views import Array, aligned_empty, flat, reinterpret

QUARTER = TILE // 4


class Replay(Job):
    """Adds the trees from `first_tree` up to `end_tree` to `scores`.

    With `keeps_codes`, the first run stores all rows' slots for the later ones.
    """

    program: Program
    table: Table
    scores: Array  # (n_outputs, n_rows)
    first_tree: int
    end_tree: int
    keeps_codes: int
    codes: Array  # (n_blocks or n_threads, n_slots, TILE)
    n_missing: Array  # per block
    values: Array  # per thread
    numbers: Array  # per thread: (3, TILE)
    leaves: Array  # per thread

    def __init__(
        self,
        program: Program,
        table: Table,
        scores: Array,
        n_threads: int,
        keeps_codes: bool = False,
    ) -> None:
        self.n_tasks = -(-table.n_rows // TILE)
        self.program, self.table, self.scores, self.keeps_codes = (
            program,
            table,
            scores,
            keeps_codes,
        )
        self.first_tree = self.end_tree = 0
        n_blocks = self.n_tasks if keeps_codes else n_threads
        self.codes = aligned_empty((n_blocks, program.n_slots, TILE), np.uint8)
        self.n_missing = np.empty(self.n_tasks, np.int64)
        self.values = aligned_empty((n_threads, TILE), np.float64)
        self.numbers = aligned_empty((n_threads, 3, TILE))
        self.leaves = aligned_empty((n_threads, TILE), np.uint8)

    @kernel
    def run(self, task: int, thread: int) -> None:
        program, begin = self.program, task * TILE
        n_rows = smaller(TILE, self.table.n_rows - begin)
        slots = self.codes[task if self.keeps_codes else thread]
        if self.first_tree == 0:
            values, numbers = self.values[thread][:n_rows], self.numbers[thread, 0][:n_rows]
            self.n_missing[task] = self.encode(begin, values, slots, numbers)
        is_plain = self.n_missing[task] + len(program.categorical_columns) == 0
        codes, leaves = reinterpret(flat(slots), np.int8), self.leaves[thread]
        for tree in range(self.first_tree, self.end_tree):
            first, end = program.step_starts[tree], program.step_starts[tree + 1]
            steps = program.steps[first : smaller(end, first + REPLAYED_STEPS)]
            replay(steps, codes, TILE, is_plain, reinterpret(leaves, np.int8))
            scores = self.scores[tree % len(self.scores)][begin : begin + n_rows]
            values = program.leaf_values[first + tree : end + tree + 1]
            if end - first <= REPLAYED_STEPS:
                add_values(values, leaves, scores)
            else:
                self.walk_on(
                    program.leaf_steps[first + tree :], codes, leaves[:n_rows], self.numbers[thread]
                )
                add_values(values, self.numbers[thread, 0], scores)

    @kernel
    def encode(self, begin: int, values: Array, slots: Array, entries: Array) -> int:
        program, n_missing = self.program, 0
        for slot in range(len(program.numeric_columns)):
            self.table.read(program.numeric_columns[slot], begin, values)
            n_missing += program.edges.find_bins(slot, values, MISSING, entries)
            narrow(entries, LOWEST, slots[slot])
        for i in range(len(program.categorical_columns)):
            self.table.read(program.categorical_columns[i], begin, values)
            first, end = program.slot_starts[i], program.slot_starts[i + 1]
            outcomes = program.outcomes[program.outcome_starts[i] : program.outcome_starts[i + 1]]
            size = len(outcomes) // (end - first)
            for row in range(len(values)):
                value = values[row]
                entries[row] = int(where(value == value, smaller(value, size - 2.0), size - 1.0))
            for slot in range(first, end):
                codes, table = slots[slot], outcomes[(slot - first) * size :]
                for row in range(len(values)):
                    codes[row] = table[entries[row]]
        return n_missing

    @kernel
    def walk_on(self, leaf_steps: Array, codes: Array, replayed: Array, scratch: Array) -> None:
        """Take rows through the steps of a large tree that were not replayed, a level at a time."""
        steps, next_steps = self.program.steps, flat(self.program.next_steps)
        leaves, rows, at_steps, n_walking = scratch[0], scratch[1], scratch[2], 0
        for row in range(len(replayed)):
            step = leaf_steps[replayed[row]]
            leaves[row], rows[n_walking], at_steps[n_walking] = replayed[row], row, step
            n_walking += step >= 0
        while n_walking:
            for i in range(n_walking):
                step = steps[at_steps[i]]
                code = np.int8((codes[step.slot * TILE + rows[i]] & step.mask) + step.shift)
                leaves[rows[i]] = ~next_steps[2 * at_steps[i] + (code > step.limit)]
            n_before, n_walking = n_walking, 0
            for i in range(
                n_before
            ):  # a loop of its own, or each row would wait for the one before
                row = rows[i]
                rows[n_walking], at_steps[n_walking] = row, ~leaves[row]
                n_walking += leaves[row] < 0


class SparseReplay(Replay):
    """Encodes a canonical CSR matrix entry by entry, where `Replay` reads every column."""

    row_starts: Array
    columns: Array
    data: Array

    def __init__(
        self,
        program: Program,
        table: Table,
        scores: Array,
        n_threads: int,
        keeps_codes: bool = False,
    ) -> None:
        matrix = table.matrix
        super().__init__(program, Table.of_nothing(table.n_rows, 1), scores, n_threads, keeps_codes)
        self.row_starts = np.ascontiguousarray(matrix.indptr, np.int64)
        self.columns = np.ascontiguousarray(matrix.indices, np.int32)
        self.data = np.ascontiguousarray(
            matrix.data, np.float32 if matrix.dtype == np.float32 else np.float64
        )

    @kernel
    def encode(self, begin: int, values: Array, slots: Array, entries: Array) -> int:
        program, starts, columns, n_missing = self.program, self.row_starts[begin:], self.columns, 0
        first_slots, codes = program.first_slots, reinterpret(flat(slots), np.int8)
        for slot in range(len(slots)):
            store(codes, slot * TILE, load(codes, 0, TILE) & 0 | program.zero_codes[slot])
        for row in range(len(values)):
            for entry in range(starts[row], starts[row + 1]):
                column = smaller(columns[entry], len(first_slots) - 2)
                for slot in range(first_slots[column], first_slots[column + 1]):
                    value = self.data[entry]
                    found = count_below(
                        program.edges.edges_of(slot)[: program.edges.counts[slot]], value
                    )
                    codes[slot * TILE + row] = where(value == value, found, MISSING) + LOWEST
                    n_missing += value != value
        return n_missing


def choose_replay(program: Program, table: Table) -> type[Replay]:
    matrix = table.matrix
    if matrix is None or matrix.format != "csr" or table.owners or len(program.categorical_columns):
        return Replay
    fresh = csr_array((matrix.data, matrix.indices, matrix.indptr), matrix.shape)  # no stale flags
    return SparseReplay if fresh.has_canonical_format else Replay


@outlined
def replay(steps: Array, codes: Array, stride: int, is_plain: bool, leaves: Array) -> None:
    """Find the leaves of TILE rows, whose codes for a slot begin at `slot * stride`."""
    if is_plain:  # a constant compiles to a loop with no test in it
        _replay_in_registers(steps, codes, stride, True, leaves)
    else:
        _replay_in_registers(steps, codes, stride, False, leaves)


@inline
def _replay_in_registers(
    steps: Array, codes: Array, stride: int, is_plain: bool, leaves: Array
) -> None:
    a = b = c = d = load(leaves, 0, QUARTER) & 0
    for k in range(len(steps)):
        step = steps[k]
        slot = codes[step.slot * stride :]
        a = _move(a, step, load(slot, 0, QUARTER), is_plain)
        b = _move(b, step, load(slot, QUARTER, QUARTER), is_plain)
        c = _move(c, step, load(slot, 2 * QUARTER, QUARTER), is_plain)
        d = _move(d, step, load(slot, 3 * QUARTER, QUARTER), is_plain)
    store(leaves, 0, a)
    store(leaves, QUARTER, b)
    store(leaves, 2 * QUARTER, c)
    store(leaves, 3 * QUARTER, d)


@inline
def _move(leaves: Any, step: Any, codes: Any, is_plain: bool) -> Any:
    goes_right = (
        codes > step.plain_limit if is_plain else (codes & step.mask) + step.shift > step.limit
    )
    return where((leaves == step.leaf) & goes_right, step.new_leaf, leaves)


@outlined
def add_values(values: Array, leaves: Array, scores: Array) -> None:
    whole = len(scores) & ~3
    for i in range(0, whole, 4):
        a, b, c, d = leaves[i], leaves[i + 1], leaves[i + 2], leaves[i + 3]
        store(scores, i, load(scores, i, 4) + vector_of(values[a], values[b], values[c], values[d]))
    for i in range(whole, len(scores)):
        scores[i] += values[leaves[i]]
