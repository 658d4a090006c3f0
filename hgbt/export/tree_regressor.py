"""Trees as ONNX's older operator, `TreeEnsembleRegressor`, which is the latest that skl2onnx takes.

It compares and adds in float64, and rounds each sum to float32. It has no sets of levels, so such a
split becomes a chain of thresholds around each run of codes. For the codes {1, 2, 5}:

    x <= 0.5  -no->  x <= 2.5  -no->  x <= 4.5  -no->  x <= 5.5  -no->  right
      | yes            | yes            | yes            | yes
    right            left             right            left

A chain of equalities would do too, but onnxruntime can take very long to load those.
"""

import numpy as np

from hgbt.export.tracing import Traced
from hgbt.jit.views import Array
from hgbt.model.forest import LEVELS, Forest


def add_tree_regressor(X: Traced, forest: Forest) -> Traced:
    nodes, (owners, cuts) = forest.nodes, _cuts_around_runs(forest)
    sizes = np.maximum(1, np.bincount(owners, minlength=len(nodes.kind)))
    firsts = np.cumsum(sizes) - sizes  # of each node's chain
    roots = forest.starts[forest.tree_of_node]
    numbers = firsts - firsts[roots]  # which start anew in each tree

    # From here on, an item for each step of a chain. Other nodes are chains of one step.
    node = np.repeat(np.arange(len(sizes)), sizes)
    step, is_split = np.arange(len(node)) - firsts[node], nodes.is_split[node]
    lefts, rights = (numbers[((roots + nodes.left)[node] + side) * is_split] for side in (0, 1))
    has_levels, trees = nodes.n_levels[node] > 0, forest.tree_of_node[node]
    leads_left = ~has_levels | (step % 2 == 1)
    thresholds = np.where(nodes.kind == LEVELS, -np.inf, nodes.threshold)[node]
    thresholds[has_levels] = cuts
    own = numbers[node] + step
    is_last = (step == sizes[node] - 1) | ~is_split

    sums = X.apply(
        "TreeEnsembleRegressor",
        X,
        domain="ai.onnx.ml",
        n_targets=forest.n_outputs,
        nodes_treeids=trees.tolist(),
        nodes_nodeids=own.tolist(),
        nodes_modes=np.where(is_split, "BRANCH_LEQ", "LEAF").tolist(),
        nodes_featureids=(nodes.column[node] * is_split).tolist(),
        nodes_values_as_tensor=np.where(is_split, thresholds, 0),
        nodes_truenodeids=np.where(leads_left, lefts, rights).tolist(),
        nodes_falsenodeids=np.where(is_last, rights, own + 1).tolist(),
        nodes_missing_value_tracks_true=(nodes.missing_left[node] == leads_left).tolist(),
        target_treeids=trees[~is_split].tolist(),
        target_nodeids=own[~is_split].tolist(),
        target_ids=(trees[~is_split] % forest.n_outputs).tolist(),
        target_weights_as_tensor=nodes.value[~nodes.is_split],
    )
    return sums.cast(np.float64)


def _cuts_around_runs(forest: Forest) -> tuple[Array, Array]:
    """Return the thresholds of all chains, and before those the node that each belongs to."""
    levels, counts = forest.levels, forest.nodes.n_levels
    owners = np.repeat(np.arange(len(counts)), counts)
    begins = (np.diff(owners, prepend=-1) != 0) | (np.diff(levels, prepend=-2) != 1)
    cuts = np.column_stack([levels[begins] - 0.5, levels[np.roll(begins, -1)] + 0.5])
    return owners[begins].repeat(2), cuts.ravel()
