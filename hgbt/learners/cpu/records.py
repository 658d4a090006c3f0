"""What a tree consists of while it grows."""

import numpy as np

from hgbt.jit.records import Int16, Int32, Record
from hgbt.jit.structs import Struct
from hgbt.jit.views import Array

NONE = -1


class Node(Record):
    """Until its tree is finished, its sums and values are in the tree's fixed-point units."""

    sum_gradients: int
    sum_hessians: int
    count: int
    value: float
    lower: float  # bounds on the values of the node and of all below it
    upper: float
    parent: Int32
    left: Int32  # NONE for a leaf; the right child is the next node
    depth: Int32
    slot: Int32  # of its histogram in the pool, or NONE


NODE = Node.dtype()


class Split(Record):
    """A way to split a node, with the sums of the left child."""

    gain_key: int  # the gain, coarsened so that rounding breaks no tie; 0 for none
    gain: float
    left_gradients: int
    left_hessians: int
    left_count: int
    feature: Int32
    last_bin: Int32  # that goes left, for a numeric feature
    n_levels: Int32  # that go left, for a categorical
    missing_left: Int16
    has_missing: Int16  # whether rows of the node decided that


SPLIT = Split.dtype()


class Trees(Struct):
    """The current round's trees, one for each output. Split k makes nodes 2k + 1 and 2k + 2."""

    n_nodes: Array  # (n_outputs,)
    nodes: Array  # (n_outputs, max_nodes)
    splits: Array  # (n_outputs, max_nodes)
    weights: Array  # (n_outputs, max_nodes): of each node's training rows, sampled or not
    levels: Array  # (n_outputs, max_nodes, max_levels): the bins that categorical splits send left

    def __init__(self, n_outputs: int, max_leaves: int, max_levels: int) -> None:
        shape = n_outputs, 2 * max_leaves - 1
        self.n_nodes = np.zeros(n_outputs, np.int64)
        self.nodes, self.splits = np.zeros(shape, NODE), np.zeros(shape, SPLIT)
        self.weights = np.zeros(shape, np.int64)
        self.levels = np.zeros((*shape, max_levels), np.uint16)
