"""Builds, subtracts and searches the histograms of two siblings, a group of features at a time."""

from typing import Any

import numpy as np

from hgbt.data.binned import NO_DEFAULT
from hgbt.runtime.compiler import kernel
from hgbt.runtime.structs import Job
from hgbt.runtime.vectors import vector_of
from hgbt.runtime.views import Array, clear
from hgbt.tree.histograms import SharedFill, accumulate, fill_default
from hgbt.tree.records import NONE, SPLIT, Trees
from hgbt.tree.search import ThresholdSearch

SMALL, LARGE = range(2)


class Evaluation(Job):
    """Sums the node `small`. If `large` is given, its slot holds their parent's histogram."""

    trees: Trees
    fill: SharedFill
    search: ThresholdSearch
    histograms: Array  # the pool: (n_slots, n_planes, 2 * n_cells)
    allowed: Array  # (2, n_features): which features each sibling may split on
    candidates: Array  # (n_groups, 2): each group's best split for each sibling
    candidate_levels: Array
    output: int
    small: int
    large: int
    searches_small: int
    is_filled: int  # whether `fill` has summed the rows already

    def __init__(self, trees: Trees, fill: SharedFill, search: ThresholdSearch, histograms: Array):
        self.n_tasks = len(fill.builder.layout.groups)
        self.trees, self.fill, self.search, self.histograms = trees, fill, search, histograms
        self.allowed = np.ones((2, len(search.features)), np.uint8)
        self.candidates = np.zeros((self.n_tasks, 4), SPLIT)  # two are a gap between threads
        self.candidate_levels = np.zeros((self.n_tasks, 2, trees.levels.shape[2]), np.uint16)
        self.output = self.small = self.large = self.searches_small = self.is_filled = 0

    @kernel
    def run(self, task: int, thread: int) -> None:
        layout, nodes = self.fill.builder.layout, self.trees.nodes[self.output]
        group, small = layout.groups[task], nodes[self.small]
        large = small if self.large == NONE else nodes[self.large]
        own, inherited = self.histograms[small.slot], self.histograms[large.slot]
        self.sum_rows(group, own, thread)
        best, levels = self.candidates[task], self.candidate_levels[task]
        best[SMALL].rank = best[LARGE].rank = 0
        first_side, end_side = 1 - self.searches_small, 1 if self.large == NONE else 2
        for member in range(group.first_member, group.end_member):
            feature = layout.members[member]
            record, first = layout.binned.features[feature], layout.first_cells[feature]
            begin, end = 2 * first, 2 * (first + record.n_codes)
            for plane in range(len(own)):
                cells = own[plane][begin:end]
                if record.default_bin != NO_DEFAULT:
                    fill_default(cells, record.default_bin, self.total_cell(small, plane))
                accumulate(cells, inherited[plane][begin : begin if self.large == NONE else end])
            for side in range(first_side, end_side):
                if self.allowed[side, feature]:
                    node, histogram = (large, inherited) if side else (small, own)
                    self.search.improve(
                        best[side], levels[side], node, feature, histogram, first, thread
                    )

    @kernel
    def sum_rows(self, group: Any, histogram: Array, thread: int) -> None:
        builder = self.fill.builder
        for plane in range(len(histogram)):
            clear(histogram[plane][2 * group.first_cell : 2 * group.end_cell])
        if self.is_filled:
            self.fill.collect(group, histogram)
        else:
            for shard in range(self.fill.n_tasks):
                builder.add_rows(group, self.output, self.small, shard, histogram, thread)

    @kernel
    def total_cell(self, node: Any, plane: int) -> Any:
        if plane:
            return vector_of(0, node.count)
        bits = self.fill.builder.gradients.count_bits
        return vector_of(node.gradient, (node.hessian << bits) + (node.count if bits else 0))
