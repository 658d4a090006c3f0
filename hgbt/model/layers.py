"""Rewrites any forest in *layers*, each of which has one tree for each output.

That is the one shape that prediction, explanation and export know. A shared tree S is copied for
each output, and a leaf of zero fills each gap. With a, b, c on output 0 and d on output 1:

    rounds        a b d | S  | c
    output 0      a b   | S0 | c
    output 1      d 0   | S1 | 0
    layer         0 1     2    3

Each output meets its trees in the same order as before, so no sum changes.
"""

from dataclasses import replace

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.forest import ALL_OUTPUTS, Forest, Nodes

GAP = -1


def in_layers(forest: Forest) -> Forest:
    """Return a forest of the same rounds, each of which is one or more layers."""
    return forest if forest.is_layered else forest.cached(_rewrite)


def _rewrite(forest: Forest) -> Forest:
    trees, layer_starts = _place_trees(forest)
    # The gaps copy one more tree, which is a single leaf.
    source = Forest.join([forest, _zero_tree(forest.n_outputs)])
    trees = np.where(trees == GAP, forest.n_trees, trees)
    copies = source.take_trees(trees, np.array(layer_starts) * forest.n_outputs)
    outputs = np.arange(len(trees), dtype=np.int32) % forest.n_outputs
    values, leaves = copies.nodes.value.copy(), np.flatnonzero(copies.has_vector)
    values[leaves] = copies.vectors[np.arange(len(leaves)), outputs[copies.tree_of_node[leaves]]]
    nodes = copies.nodes._replace(value=values)
    return replace(copies, outputs=outputs, nodes=nodes, vectors=copies.vectors[:0])


def _place_trees(forest: Forest) -> tuple[Array, list[int]]:
    """Return the tree of each output in each layer, and where each round's layers begin."""
    columns: list[list[int]] = [[] for _ in range(forest.n_outputs)]
    layer_starts, ends = [0], set(forest.round_starts.tolist())
    for tree, output in enumerate(forest.outputs.tolist()):
        for column in columns if output == ALL_OUTPUTS else [columns[output]]:
            column.append(tree)
        if tree + 1 in ends:
            layer_starts.append(max(map(len, columns)))
            for column in columns:
                column += [GAP] * (layer_starts[-1] - len(column))
    return np.array(columns, np.int64).T.ravel(), layer_starts


def _zero_tree(n_outputs: int) -> Forest:
    leaf, ends = Nodes.leaves(np.zeros(1)), np.array([0, 1])
    leaf.weight[0] = 1
    output, levels = np.zeros(1, np.int32), np.empty(0, np.int32)
    return Forest(np.zeros(n_outputs), ends, ends, output, leaf, levels, np.empty((0, n_outputs)))
