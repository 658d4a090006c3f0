"""The leaves that wait to be split, and the histograms that are kept for them."""

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Struct
from hgbt.jit.views import Array, aligned_empty
from hgbt.learners.cpu.records import NONE, Node, Trees

POOL_BYTES = 2**28


class LeafQueue(Struct):
    """A binary heap of leaves: the best gain first, among the shallowest if `depthwise`."""

    trees: Trees
    depthwise: int
    is_reversed: int
    heap: Array
    size: int
    output: int

    def __init__(self, trees: Trees, depthwise: bool, is_reversed: bool = False) -> None:
        self.trees, self.depthwise, self.is_reversed = trees, depthwise, is_reversed
        self.heap, self.size, self.output = np.zeros(trees.nodes.shape[1], np.int64), 0, 0

    @kernel
    def reset(self, output: int) -> None:
        self.size, self.output = 0, output

    @kernel
    def precedes(self, first: int, second: int) -> bool:
        nodes, splits = self.trees.nodes[self.output], self.trees.splits[self.output]
        if self.is_reversed:
            first, second = second, first
        if self.depthwise and nodes[first].depth != nodes[second].depth:
            return nodes[first].depth < nodes[second].depth
        if splits[first].gain_key != splits[second].gain_key:
            return splits[first].gain_key > splits[second].gain_key
        return first < second

    @kernel
    def push(self, leaf: int) -> None:
        heap, place = self.heap, self.size
        self.size += 1
        while place and self.precedes(leaf, heap[(place - 1) >> 1]):
            heap[place] = heap[(place - 1) >> 1]
            place = (place - 1) >> 1
        heap[place] = leaf

    @kernel
    def pop(self) -> int:
        self.size -= 1
        heap, place, child = self.heap, 0, 1
        top, last = heap[0], heap[self.size]
        while child < self.size:
            child += child + 1 < self.size and self.precedes(heap[child + 1], heap[child])
            if self.precedes(last, heap[child]):
                break
            heap[place] = heap[child]
            place, child = child, 2 * child + 1
        heap[place] = last
        return top


class HistogramPool(Struct):
    """Lends slots to nodes. When none is free, the leaf that is last in the queue loses its own."""

    holders: LeafQueue  # last first, with the nodes that have been split since they were queued
    free: Array  # a stack, so that the slot last used, and still in cache, is used next
    n_free: int

    def __init__(self, queue: LeafQueue, shape: tuple[int, int], max_bytes: int) -> None:
        # After k splits, k + 1 leaves compete for max_leaves - k - 1 splits: half can ever matter.
        n_useful = queue.trees.nodes.shape[1] // 4 + 3
        n_slots = max(2, min(n_useful, max_bytes // (8 * shape[0] * shape[1])))
        self.histograms = aligned_empty((n_slots, *shape))
        self.holders = LeafQueue(queue.trees, bool(queue.depthwise), is_reversed=True)
        self.free, self.n_free = np.zeros(n_slots, np.int64), 0

    @kernel
    def reset(self, output: int) -> None:
        self.holders.reset(output)
        self.n_free = len(self.free)
        for i in range(self.n_free):
            self.free[i] = self.n_free - 1 - i

    @kernel
    def lend(self, node: Node) -> None:
        holders = self.holders
        while not self.n_free:
            loser = holders.trees.nodes[holders.output, holders.pop()]
            if loser.left == NONE:
                self.take_back(loser)
        self.n_free -= 1
        node.slot = self.free[self.n_free]

    @kernel
    def take_back(self, node: Node) -> None:
        if node.slot != NONE:
            self.free[self.n_free] = node.slot
            self.n_free += 1
            node.slot = NONE
