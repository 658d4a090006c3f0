"""The leaves that wait to be split, and the histograms that are kept for them."""

from typing import Any

import numpy as np

from hgbt.runtime.compiler import kernel
from hgbt.runtime.structs import Struct
from hgbt.runtime.views import Array, aligned_empty
from hgbt.tree.records import NONE, Trees

POOL_BYTES = 2**28


class LeafQueue(Struct):
    """A binary heap of leaves: the best gain first, among the shallowest if `depthwise`."""

    trees: Trees
    depthwise: int
    heap: Array
    size: int
    output: int

    def __init__(self, trees: Trees, depthwise: bool) -> None:
        self.trees, self.depthwise, self.size, self.output = trees, depthwise, 0, 0
        self.heap = np.zeros(trees.nodes.shape[1], np.int64)

    @kernel
    def precedes(self, first: int, second: int) -> bool:
        nodes, splits = self.trees.nodes[self.output], self.trees.splits[self.output]
        if self.depthwise and nodes[first].depth != nodes[second].depth:
            return nodes[first].depth < nodes[second].depth
        if splits[first].rank != splits[second].rank:
            return splits[first].rank > splits[second].rank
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

    queue: LeafQueue
    free: Array  # a stack, so that the slot last used, and still in cache, is used next
    n_free: int

    def __init__(self, queue: LeafQueue, shape: tuple[int, int], max_bytes: int) -> None:
        # After k splits, k + 1 leaves compete for max_leaves - k - 1 splits: half can ever matter.
        n_useful = queue.trees.nodes.shape[1] // 4 + 3
        n_slots = max(2, min(n_useful, max_bytes // (8 * shape[0] * shape[1])))
        self.histograms = aligned_empty((n_slots, *shape))
        self.queue, self.free, self.n_free = queue, np.zeros(n_slots, np.int64), 0

    @kernel
    def reset(self) -> None:
        self.n_free = len(self.free)
        for i in range(self.n_free):
            self.free[i] = self.n_free - 1 - i

    @kernel
    def lend(self, node: Any) -> None:
        queue = self.queue
        if not self.n_free:
            nodes, loser = queue.trees.nodes[queue.output], NONE
            for i in range(queue.size):
                leaf = queue.heap[i]
                if nodes[leaf].slot != NONE and (loser == NONE or queue.precedes(loser, leaf)):
                    loser = leaf
            self.take_back(nodes[loser])
        self.n_free -= 1
        node.slot = self.free[self.n_free]

    @kernel
    def take_back(self, node: Any) -> None:
        if node.slot != NONE:
            self.free[self.n_free] = node.slot
            self.n_free += 1
            node.slot = NONE
