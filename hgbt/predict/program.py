"""A forest rewritten as steps on sets of rows, for `replay`.

A *slot* is a numeric column with up to 254 of its thresholds, and a row's *code* counts those below
its value. Codes are compared a digit at a time, so that in base 8 some 8 *coarse* and 8 *fine* sets
answer 64 thresholds:

    code > 29   is   code >= 32   or   code >= 24  and  code % 8 > 5

Missing values have the highest code. For the splits that send them left, the coarse sets come a
second time, without them.

A categorical has a set for each level in use, and a split's set is all rows but its levels'.
"""

import numpy as np

from hgbt.binning.edges import Edges
from hgbt.jit.records import Record
from hgbt.jit.structs import Struct
from hgbt.jit.views import Array
from hgbt.model.forest import THRESHOLD, Forest
from hgbt.predict.replay import FEW_LEAVES, NO_ROWS, SET, STEP

SLOT_THRESHOLDS, MISSING = 254, 255


class Slot(Record):
    """A numeric column with some of its thresholds."""

    column: int
    base: int  # of the digits; there are one fewer fine sets
    n_coarse: int  # sets, of which the first is "code >= 0"
    first_set: int  # the coarse sets, the same without missing rows, the fine ones
    zero_code: int


SLOT = Slot.dtype()


class Program(Struct):
    step_starts: Array  # per tree
    steps: Array
    leaf_values: Array  # tree t's begin at step_starts[t] + t
    slots: Array
    edges: Edges  # per slot
    first_slots: Array  # per column, up to two past the last one used
    categorical_columns: Array
    level_starts: Array  # per categorical column
    level_sets: Array  # per categorical column: for each code, for higher codes, and for missing
    removals: Array  # pairs of a split's set and of a level's that goes left
    n_numeric_sets: int  # with the empty one
    n_step_sets: int  # and with the categorical splits'

    def __init__(self, forest: Forest) -> None:
        nodes = forest.nodes
        trees = forest.tree_of_node
        self.step_starts = (forest.starts - np.arange(forest.n_trees + 1)) // 2
        inner = np.flatnonzero(nodes.is_split)
        splits = np.empty(len(inner), np.int64)  # the node of each step
        splits[self.step_starts[trees[inner]] + nodes.left[inner] // 2] = inner
        self.steps = np.full(len(inner), NO_ROWS, STEP)
        self._number_leaves(forest, trees, splits)
        is_numeric = nodes.kind[splits] == THRESHOLD
        self._compile_thresholds(forest, np.flatnonzero(is_numeric), splits[is_numeric])
        self._compile_levels(forest, np.flatnonzero(~is_numeric), splits[~is_numeric])

    def _number_leaves(self, forest: Forest, trees: Array, splits: Array) -> None:
        nodes, roots = forest.nodes, forest.starts[trees]
        # A left child keeps its parent's number, so follow parents up to a right child or a root.
        origin = np.arange(len(trees))
        origin[roots[splits] + nodes.left[splits]] = splits
        while not np.array_equal(origin, further := origin[origin]):
            origin = further
        numbers, is_leaf = (origin - roots) // 2, ~nodes.is_split
        self.steps["leaf"] = SET * numbers[splits]
        self.leaf_values = np.zeros(np.count_nonzero(is_leaf) + FEW_LEAVES)  # read so many at once
        places = self.step_starts[trees] + trees + numbers
        self.leaf_values[places[is_leaf]] = nodes.value[is_leaf]

    def _compile_thresholds(self, forest: Forest, steps: Array, splits: Array) -> None:
        columns, thresholds = forest.nodes.column[splits], forest.nodes.threshold[splits]
        order = np.argsort(thresholds)
        order = order[np.argsort(columns[order], kind="stable")]
        steps, columns, thresholds = steps[order], columns[order], thresholds[order]
        is_new = np.ones(len(steps), bool)
        is_new[1:] = (columns[1:] != columns[:-1]) | (thresholds[1:] != thresholds[:-1])
        distinct, columns, thresholds = np.cumsum(is_new) - 1, columns[is_new], thresholds[is_new]
        ranks = (np.arange(len(columns)) - np.searchsorted(columns, columns)) % SLOT_THRESHOLDS
        owners = np.cumsum(ranks == 0) - 1
        self._lay_out_slots(columns[ranks == 0], thresholds, owners)

        slots = self.slots[owners[distinct]]
        coarse, fine = np.divmod(ranks[distinct], slots["base"])
        skipped = slots["n_coarse"] * forest.nodes.missing_left[splits[order]]
        self.steps["above"][steps] = slots["first_set"] + SET * (skipped + coarse + 1)
        fine_sets = slots["first_set"] + SET * (2 * slots["n_coarse"] + fine)
        self.steps["fine"][steps] = np.where(fine < slots["base"] - 1, fine_sets, NO_ROWS)

    def _lay_out_slots(self, columns: Array, thresholds: Array, owners: Array) -> None:
        counts = np.bincount(owners)
        self.edges = Edges(thresholds, counts)
        self.slots = slots = np.zeros(len(counts), SLOT)
        slots["column"], slots["zero_code"] = columns, np.bincount(owners, thresholds < 0)
        slots["base"] = 2 ** np.round(np.log2(counts) / 2)
        slots["n_coarse"] = 1 - (-counts // slots["base"])
        sizes = 2 * slots["n_coarse"] + slots["base"] - 1
        slots["first_set"] = SET * (1 + np.cumsum(sizes) - sizes)
        self.n_numeric_sets = 1 + int(sizes.sum())
        self.first_slots = columns.searchsorted(np.arange(columns.max(initial=0) + 3))

    def _compile_levels(self, forest: Forest, steps: Array, splits: Array) -> None:
        nodes, counts = forest.nodes, forest.nodes.n_levels[splits]
        columns, owners = np.unique(nodes.column[splits], return_inverse=True)
        self.categorical_columns = columns.astype(np.int64)
        listers = np.repeat(np.arange(len(splits)), counts)
        shifts = forest.level_starts[splits] - (np.cumsum(counts) - counts)
        codes = forest.levels[shifts[listers] + np.arange(len(listers))]
        sizes = np.full(len(columns), 2)
        np.maximum.at(sizes, owners[listers], codes + 3)
        self.level_starts = np.append(0, np.cumsum(sizes))
        with_missing = np.flatnonzero(nodes.missing_left[splits])
        levels = np.append(
            self.level_starts[owners[listers]] + codes,
            self.level_starts[owners[with_missing] + 1] - 1,
        )
        is_used = np.bincount(levels, minlength=self.level_starts[-1]) > 0
        # After the splits' sets come one for the levels that no split names, and the levels' own.
        split_sets = SET * (self.n_numeric_sets + np.arange(len(splits)))
        self.n_step_sets = unnamed = self.n_numeric_sets + len(splits)
        self.level_sets = (SET * (unnamed + is_used * np.cumsum(is_used))).astype(np.uint32)
        self.n_sets = unnamed + 1 + int(is_used.sum())
        pairs = split_sets[np.append(listers, with_missing)], self.level_sets[levels]
        self.removals = np.column_stack(pairs).astype(np.uint32)
        self.steps["above"][steps] = split_sets
