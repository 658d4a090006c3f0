"""Rewrites any forest in *layers*, each of which has one tree for each output.

That is the one shape that prediction, explanation and export know. A shared tree S is copied for
each output, and a leaf of zero fills each gap. With a, b, c on output 0 and d on output 1:

    rounds        a b d | S  | c
    output 0      a b   | S0 | c
    output 1      d 0   | S1 | 0
    layer         0 1     2    3

Each output meets its trees in the same order as before, so no sum changes.
"""

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.forest import ALL_OUTPUTS, Forest, Nodes

GAP = -1


def in_layers(forest: Forest) -> Forest:
    return forest if forest.is_layered else forest.cached(_rewrite)[0]


def count_layers(forest: Forest, n_rounds: int) -> int:
    """Return how many layers the first rounds take."""
    return n_rounds if forest.is_layered else forest.cached(_rewrite)[1][n_rounds]


def _rewrite(forest: Forest) -> tuple[Forest, list[int]]:
    trees, layer_starts = _place_trees(forest)
    # The gaps copy one more tree, which is a single leaf.
    source = Forest.join([forest, _zero_tree(forest.n_outputs)])
    trees = np.where(trees == GAP, forest.n_trees, trees)
    sizes = np.diff(source.starts)[trees]
    origins = _ranges(source.starts[trees], sizes)
    nodes = source.nodes.take(origins)

    has_vector = source.has_vector
    rows, is_copied = np.cumsum(has_vector)[origins] - 1, has_vector[origins]
    outputs = np.repeat(np.arange(len(trees)) % forest.n_outputs, sizes)
    nodes.value[is_copied] = source.vectors[rows[is_copied], outputs[is_copied]]

    levels = source.levels[_ranges(source.level_starts[origins], nodes.n_levels)]
    term_starts = source.terms.node.searchsorted(np.arange(source.starts[-1] + 1))
    n_terms = np.diff(term_starts)[origins]
    terms = source.terms.take(_ranges(term_starts[origins], n_terms))
    terms = terms._replace(node=np.repeat(np.arange(len(origins)), n_terms))
    starts = np.append(0, np.cumsum(sizes))
    return Forest.layered(forest.baseline, starts, nodes, levels, terms), layer_starts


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


def _ranges(starts: Array, sizes: Array) -> Array:
    """Put some ranges of integers end to end."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
