"""Makes a program's sets for a tile of rows."""

import numpy as np
from scipy.sparse import csr_array

from hgbt.binning.edges import narrow
from hgbt.jit.compiler import kernel, outlined
from hgbt.jit.structs import Job
from hgbt.jit.vectors import load, maximum, minimum, store, vector_of, where
from hgbt.jit.views import Array, aligned_empty, clear, reinterpret
from hgbt.numeric.sums import to_fixed
from hgbt.predict.program import MISSING, Program, Slot
from hgbt.predict.replay import SET, mark_above
from hgbt.table.table import TILE, Table, count_below

LOWEST = -128  # what code 0 is stored as, since bytes are compared with their signs


class Marking(Job):
    """Reads the table a column at a time. A task is a tile."""

    program: Program
    table: Table
    sets: Array  # per thread
    scratch: Array  # per thread: a tile of values, of bins and of codes

    def __init__(self, program: Program, table: Table, n_threads: int) -> None:
        self.n_tasks, self.program, self.table = -(-table.n_rows // TILE), program, table
        self.sets = aligned_empty((n_threads, SET * program.n_sets))
        self.scratch = aligned_empty((n_threads, 3, TILE))

    @kernel
    def run(self, task: int, thread: int) -> None:
        program, begin = self.program, task * TILE
        n_rows, sets = minimum(TILE, self.table.n_rows - begin), self.sets[thread]
        tile, bins = reinterpret(self.scratch[thread, 0], np.float64), self.scratch[thread, 1]
        codes = reinterpret(self.scratch[thread, 2], np.int8)
        clear(sets[:SET])
        for i in range(len(program.slots)):
            self.table.read(program.slots[i].column, begin, tile[:n_rows])
            program.edges.find_bins(i, tile, n_rows, MISSING, bins)
            narrow(bins[:n_rows], LOWEST, codes)
            _mark_codes(codes, program.slots[i], sets)
        for word in range(SET * program.n_numeric_sets, len(sets)):
            sets[word] = -int(word < SET * program.n_step_sets)
        for i in range(len(program.categorical_columns)):
            self.table.read(program.categorical_columns[i], begin, tile[:n_rows])
            level_sets = program.level_sets[program.level_starts[i] : program.level_starts[i + 1]]
            _mark_levels(tile, level_sets, bins, reinterpret(sets, np.uint8))
        removals = program.removals
        for i in range(len(removals)):
            split, level = removals[i, 0], removals[i, 1]
            store(sets, split, load(sets, split, SET) ^ load(sets, level, SET))


class SparseMarking(Marking):
    """Reads a canonical CSR matrix entry by entry."""

    row_starts: Array
    columns: Array
    data: Array
    absent_codes: Array  # per slot
    codes: Array  # (n_threads, n_slots, TILE)
    used: Array  # per thread: those of a row's entries that some tree reads

    def __init__(self, program: Program, table: Table, n_threads: int) -> None:
        super().__init__(program, Table.of_nothing(table.n_rows, 1), n_threads)
        matrix = table.matrix
        self.row_starts = np.ascontiguousarray(matrix.indptr, np.int64)
        self.columns = np.ascontiguousarray(matrix.indices, np.int32)
        number = np.float32 if matrix.dtype == np.float32 else np.float64
        self.data = np.ascontiguousarray(matrix.data, number)
        zero_codes = program.slots["zero_code"]
        self.absent_codes = np.where(table.is_incomplete, MISSING, zero_codes)
        self.codes = aligned_empty((n_threads, len(program.slots), TILE), np.int8)
        self.used = np.empty((n_threads, len(program.slots) + 8), np.int64)

    @kernel
    def run(self, task: int, thread: int) -> None:
        program, starts, codes = self.program, self.row_starts[task * TILE :], self.codes[thread]
        slots, first_slots, edges = program.slots, program.first_slots, program.edges
        columns, used = self.columns, self.used[thread]
        for i in range(len(slots)):
            store(codes[i], 0, load(codes[i], 0, TILE) & 0 | self.absent_codes[i] + LOWEST)
        for row in range(minimum(TILE, len(starts) - 1)):
            n_used = 0
            for entry in range(starts[row], starts[row + 1]):  # with no branch to mispredict
                column, used[n_used] = minimum(columns[entry], len(first_slots) - 2), entry
                n_used += first_slots[column] < first_slots[column + 1]
            for j in range(n_used):
                column, value = columns[used[j]], self.data[used[j]]
                for i in range(first_slots[column], first_slots[column + 1]):
                    found = count_below(edges.edges_of(i)[: edges.counts[i]], value)
                    codes[i, row] = where(value == value, found, MISSING) + LOWEST
        sets = self.sets[thread]
        clear(sets[:SET])
        for i in range(len(slots)):
            _mark_codes(codes[i], slots[i], sets)


def choose_marking(program: Program, table: Table) -> type[Marking]:
    matrix = table.matrix
    if matrix is None or matrix.format != "csr" or table.owners or len(program.categorical_columns):
        return Marking
    fresh = csr_array((matrix.data, matrix.indices, matrix.indptr), matrix.shape)  # no stale flags
    return SparseMarking if fresh.has_canonical_format else Marking


@outlined
def _mark_codes(codes: Array, slot: Slot, sets: Array) -> None:
    base, n_coarse, own = slot.base, slot.n_coarse, sets[slot.first_set :]
    store(own, 0, vector_of(-1, -1, -1, -1))
    without_missing = own[SET * n_coarse :]
    mark_above(codes, -1, 1, LOWEST, without_missing)  # the shift wraps the highest code round
    for i in range(1, n_coarse):
        mark_above(codes, -1, 0, minimum(i * base, MISSING) - 1 + LOWEST, own[SET * i :])
    for i in range(base - 1):
        mark_above(codes, base - 1, 0, i, own[SET * (2 * n_coarse + i) :])
    for word in range(SET, SET * n_coarse):
        without_missing[word] = own[word] & without_missing[word & SET - 1]


@outlined
def _mark_levels(codes: Array, level_sets: Array, places: Array, set_bytes: Array) -> None:
    higher, missing = len(level_sets) - 2.0, len(level_sets) - 1.0
    for row in range(TILE):
        code = codes[row]
        places[row] = to_fixed(where(code == code, minimum(maximum(code, 0.0), higher), missing))
    for bit in range(8):  # not row by row, or each would wait for the byte of the row before
        for byte in range(TILE // 8):
            set_bytes[8 * level_sets[places[8 * byte + bit]] + byte] |= 1 << bit
