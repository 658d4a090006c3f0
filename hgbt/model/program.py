"""A forest rewritten as comparisons of bytes, for `replay`.

A *slot* is one byte per row, derived from one column. For a numeric column it is the number of the
forest's own thresholds below the value, or 255 for a missing one; a column with more thresholds
than a byte can count has several slots. For a categorical it holds the outcomes of eight splits.

A *step* is a split. It sends a row right if `(code & mask) + shift > limit`, in signed bytes, so
numeric codes start from -128. A shift of one wraps "missing" from the top to the bottom. Where no
value is missing and no column categorical, `code > plain_limit` says the same.
"""

import numpy as np

from hgbt.data.edges import Edges
from hgbt.model.forest import LEAF, Forest
from hgbt.runtime.structs import Struct
from hgbt.runtime.views import Array

MISSING, LOWEST = 255, -128
SLOT_THRESHOLDS, SLOT_SPLITS = 254, 8
REPLAYED_STEPS = 255  # a byte numbers the leaves that these make; rows walk any later steps
STEP = np.dtype(
    [
        ("slot", np.int32),
        ("mask", np.int8),
        ("shift", np.int8),
        ("limit", np.int8),
        ("plain_limit", np.int8),
        ("leaf", np.uint8),  # that the step divides
        ("new_leaf", np.uint8),  # k + 1 for step k: where the rows that go right move to
    ],
    align=True,
)


class Program(Struct):
    step_starts: Array  # per tree
    steps: Array
    leaf_values: Array  # tree t's begin at step_starts[t] + t
    leaf_steps: Array  # like the values: the step that walks on from a replayed leaf, or -1
    next_steps: Array  # (n_steps, 2): after going left or right, a step or the complement of a leaf
    numeric_columns: Array  # per numeric slot
    edges: Edges  # per numeric slot
    zero_codes: Array  # per numeric slot
    first_slots: Array  # per column, up to two past the last one used
    categorical_columns: Array
    slot_starts: Array  # per categorical column
    outcome_starts: Array  # per categorical column
    outcomes: Array  # per categorical slot: a byte for each code, for higher codes, and for missing

    def __init__(self, forest: Forest) -> None:
        nodes = forest.nodes
        trees = np.repeat(np.arange(forest.n_trees), np.diff(forest.starts))
        self.step_starts = (forest.starts - np.arange(forest.n_trees + 1)) // 2
        inner = np.flatnonzero(nodes.left != LEAF)
        step_of = np.full(len(trees), -1)
        step_of[inner] = self.step_starts[trees[inner]] + nodes.left[inner] // 2
        split_nodes = np.empty(len(inner), np.int64)
        split_nodes[step_of[inner]] = inner
        self.steps = np.zeros(len(inner), STEP)
        self._number_leaves(forest, trees, step_of, split_nodes)
        is_numeric = ~np.isnan(nodes.threshold[split_nodes])
        self._compile_thresholds(forest, np.flatnonzero(is_numeric), split_nodes[is_numeric])
        self._compile_levels(forest, np.flatnonzero(~is_numeric), split_nodes[~is_numeric])
        self.n_slots = int(self.slot_starts[-1])

    def _number_leaves(
        self, forest: Forest, trees: Array, step_of: Array, split_nodes: Array
    ) -> None:
        nodes, roots = forest.nodes, forest.starts[trees]
        index = np.arange(len(trees))
        lefts = roots[split_nodes] + nodes.left[split_nodes]
        # A left child keeps its parent's number, so follow parents up to a right child or a root.
        origin = index.copy()
        origin[lefts] = split_nodes
        while not np.array_equal(origin, further := origin[origin]):
            origin = further
        numbers = (origin - roots) // 2
        self.steps["leaf"], self.steps["new_leaf"] = numbers[split_nodes], numbers[lefts + 1]
        places = self.step_starts[trees] + trees + numbers
        is_leaf = step_of < 0
        self.leaf_values = np.empty(np.count_nonzero(is_leaf))
        self.leaf_values[places[is_leaf]] = nodes.value[is_leaf]
        self.leaf_steps = np.full(len(self.leaf_values), -1, np.int32)
        walks_on = (index - roots <= 2 * REPLAYED_STEPS) & (nodes.left > 2 * REPLAYED_STEPS)
        self.leaf_steps[places[walks_on]] = step_of[walks_on]
        self.next_steps = np.where(is_leaf, ~numbers, step_of)[lefts[:, None] + [0, 1]].astype(
            np.int32
        )

    def _compile_thresholds(self, forest: Forest, steps: Array, splits: Array) -> None:
        columns, thresholds = forest.nodes.column[splits], forest.nodes.threshold[splits]
        order = np.argsort(thresholds)
        order = order[np.argsort(columns[order], kind="stable")]
        steps, columns, thresholds = steps[order], columns[order], thresholds[order]
        is_new = np.ones(len(steps), bool)
        is_new[1:] = (columns[1:] != columns[:-1]) | (thresholds[1:] != thresholds[:-1])
        distinct, columns = np.cumsum(is_new) - 1, columns[is_new]
        ranks = (np.arange(len(columns)) - np.searchsorted(columns, columns)) % SLOT_THRESHOLDS
        slots = np.cumsum(ranks == 0) - 1
        self.numeric_columns = columns[ranks == 0].astype(np.int64)
        self.edges = Edges(thresholds[is_new], np.bincount(slots))
        self.zero_codes = np.bincount(slots, thresholds[is_new] < 0).astype(np.int64) + LOWEST
        self.first_slots = self.numeric_columns.searchsorted(np.arange(columns.max(initial=0) + 3))
        wrap = forest.nodes.missing_left[splits[order]].astype(np.int64)
        self._set_steps(steps, slots[distinct], -1, wrap, ranks[distinct] + wrap + LOWEST)
        self.steps["plain_limit"][steps] = ranks[distinct] + LOWEST

    def _compile_levels(self, forest: Forest, steps: Array, splits: Array) -> None:
        nodes, level_starts = forest.nodes, forest.level_starts
        self.categorical_columns = np.unique(nodes.column[splits]).astype(np.int64)
        slot_starts, tables = [len(self.numeric_columns)], []
        for column in self.categorical_columns:
            is_own = nodes.column[splits] == column
            own = splits[is_own]
            slots, bits = np.divmod(np.arange(len(own)), SLOT_SPLITS)
            masks, counts = (1 << bits).astype(np.uint8), nodes.n_levels[own]
            shifts = np.repeat(level_starts[own] - (np.cumsum(counts) - counts), counts)
            codes = forest.levels[shifts + np.arange(counts.sum())]
            goes_left = np.zeros((slots[-1] + 1, codes.max(initial=-1) + 3), np.uint8)
            np.add.at(goes_left, (np.repeat(slots, counts), codes), np.repeat(masks, counts))
            np.add.at(goes_left[:, -1], slots, masks * nodes.missing_left[own])
            self._set_steps(
                steps[is_own], slot_starts[-1] + slots, masks.view(np.int8), LOWEST, LOWEST
            )
            slot_starts.append(slot_starts[-1] + len(goes_left))
            tables.append(~goes_left.ravel())
        self.slot_starts = np.array(slot_starts)
        self.outcome_starts = np.cumsum([0, *map(len, tables)])
        self.outcomes = np.concatenate([np.empty(0, np.uint8), *tables])

    def _set_steps(self, steps: Array, *values: Array | int) -> None:
        for name, value in zip(["slot", "mask", "shift", "limit"], values, strict=True):
            self.steps[name][steps] = value
