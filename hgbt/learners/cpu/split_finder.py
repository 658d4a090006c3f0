"""Builds, subtracts and searches the histograms of two siblings, a group of features at a time.

Only the small sibling is summed from its rows. The large one inherits its parent's histogram, less
the small one's. For each segment of a group, while its cells are in cache:

    small node's rows --add_rows--> own         4  3  5  2     sums by bin
                                      | accumulate
                                    own         4  7 12 14 --> search --> candidates[group, SMALL]
    parent's histogram              inherited   9 15 22 30     cumulative already
                                      | less own
                                    inherited   5  8 10 16 --> search --> candidates[group, LARGE]

Dense features are all searched. Sparse ones are so many and so small that `screen` first bounds
their gains, and only those that may still win are searched.
"""

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.vectors import Numbers, vector_of
from hgbt.jit.views import Array, clear
from hgbt.learners.cpu.gain import KEY_MASK
from hgbt.learners.cpu.histograms import SharedFill, accumulate, fill_default, spread_flags
from hgbt.learners.cpu.layout import Group
from hgbt.learners.cpu.records import NONE, SPLIT, Node, Trees
from hgbt.learners.cpu.search import ThresholdSearch, is_better

SMALL, LARGE = range(2)


class SplitFinder(Job):
    """Sums the node `small`. If `large` is given, its slot holds their parent's histogram."""

    trees: Trees
    fill: SharedFill
    search: ThresholdSearch
    histograms: Array  # the pool: (n_slots, n_planes, 2 * n_cells)
    allowed: Array  # (2, n_features): which features each sibling may split on
    candidates: Array  # (n_groups, 2): each group's best split for each sibling
    candidate_levels: Array
    gain_bounds: Array  # per thread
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
        longest = np.diff(fill.builder.layout.segment_cells).max(initial=0)
        self.gain_bounds = np.empty((len(fill.partial), longest + 16), np.int64)
        self.output = self.small = self.large = self.searches_small = self.is_filled = 0

    @kernel
    def run(self, task: int, thread: int) -> None:
        layout, nodes = self.fill.builder.layout, self.trees.nodes[self.output]
        group, small = layout.groups[task], nodes[self.small]
        large = small if self.large == NONE else nodes[self.large]
        own, inherited = self.histograms[small.slot], self.histograms[large.slot]
        self.sum_rows(group, own, thread)
        best, levels = self.candidates[task], self.candidate_levels[task]
        best[SMALL].gain_key = best[LARGE].gain_key = 0
        first_side, end_side = 1 - self.searches_small, 1 if self.large == NONE else 2
        search, owners = self.search, layout.owners
        for segment in range(group.first_segment, group.end_segment):
            members = layout.members[
                layout.segment_members[segment] : layout.segment_members[segment + 1]
            ]
            begin, end = layout.segment_cells[segment], layout.segment_cells[segment + 1]
            self.finish_cells(segment, members, small, own, inherited)
            for side in range(first_side, end_side):
                node, histogram = (large, inherited) if side else (small, own)
                allowed, gain_bounds = self.allowed[side], self.gain_bounds[thread]
                n_bounds = 0
                if layout.is_screened[segment]:
                    n_bounds = search.screen(
                        node, histogram, begin, end, best[side].gain_key, gain_bounds
                    )
                for i in range(len(members) + n_bounds):
                    if i < len(members):
                        feature = members[i]
                    else:
                        gain_bound = gain_bounds[i - len(members)]
                        feature = owners[(begin + (gain_bound & ~KEY_MASK)) >> 1]
                        if feature < 0 or not is_better(gain_bound & KEY_MASK, feature, best[side]):
                            continue
                    if allowed[feature]:
                        first = layout.first_cells[feature]
                        search.improve(
                            best[side], levels[side], node, feature, histogram, first, thread
                        )

    @kernel
    def finish_cells(
        self, segment: int, members: Array, node: Node, own: Array, inherited: Array
    ) -> None:
        """Make a segment cumulative for the small node, and subtract it for the large one."""
        layout = self.fill.builder.layout
        begin, end = layout.segment_cells[segment], layout.segment_cells[segment + 1]
        for plane in range(len(own)):
            cells, total = own[plane], self.total_cell(node, plane)
            if layout.has_flags[segment]:
                spread_flags(cells[2 * begin : 2 * end])
            for i in range(len(members)):
                record, first = layout.binned.features[members[i]], layout.first_cells[members[i]]
                if record.default_bin > 0:
                    fill_default(
                        cells[2 * first : 2 * (first + record.n_codes)], record.default_bin, total
                    )
            parent = inherited[plane][2 * begin : 2 * (begin if self.large == NONE else end)]
            accumulate(cells[2 * begin :], layout.carries[begin // 2 : end // 2], total, parent)

    @kernel
    def sum_rows(self, group: Group, histogram: Array, thread: int) -> None:
        builder = self.fill.builder
        for plane in range(len(histogram)):
            clear(histogram[plane][2 * group.first_cell : 2 * group.end_cell])
        if self.is_filled:
            self.fill.collect(group, histogram)
        else:
            for shard in range(self.fill.n_tasks):
                builder.add_rows(group, self.output, self.small, shard, histogram, thread)

    @kernel
    def total_cell(self, node: Node, plane: int) -> Numbers:
        if plane:
            return vector_of(0, node.count)
        bits = self.fill.builder.gradients.count_bits
        return vector_of(
            node.sum_gradients, (node.sum_hessians << bits) + (node.count if bits else 0)
        )
