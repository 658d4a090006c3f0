"""The trees in the user's own terms: names for columns, and levels for codes."""

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.table.schema import Schema


def left_levels(forest: Forest, schema: Schema, node: int, start: int) -> tuple:
    """Return the levels that a split sends left, with `...` for all that are not listed.

    `start` is where the node's codes begin in `forest.levels`.
    """
    known = schema.levels[forest.nodes.column[node]]
    if known.is_ordered:
        return tuple(known.values[: int(min(forest.nodes.threshold[node], len(known))) + 1])
    codes = forest.levels[start : start + forest.nodes.n_levels[node]].tolist()
    return tuple(known.values[code] if code < len(known) else ... for code in codes)


def tabulate(forest: Forest, features: Features) -> dict[str, Array]:
    """Return one array for each property of a node, over all trees of the forest in layers."""
    forest, schema = in_layers(forest), features.schema
    nodes, level_starts = forest.nodes, forest.level_starts
    n_nodes, is_split = len(nodes.left), nodes.is_split
    trees = forest.tree_of_node
    numbers, splits = np.arange(n_nodes) - forest.starts[trees], np.flatnonzero(is_split)
    lefts = forest.starts[trees[splits]] + nodes.left[splits]

    parents, depths = np.full(n_nodes, -1), np.zeros(n_nodes, np.int64)
    parents[lefts] = parents[lefts + 1] = numbers[splits]
    level = forest.starts[:-1]
    while len(level := level[is_split[level]]):
        children = (forest.starts[trees[level]] + nodes.left[level])[:, None] + [0, 1]
        depths[children] = depths[level, None] + 1
        level = children.ravel()

    names, levels = np.full((2, n_nodes), None)
    used, places = np.unique(nodes.column[splits], return_inverse=True)
    names[splits] = np.array([features.name_of(column) for column in used], object)[places]
    on_levels = is_split & np.isin(nodes.column, list(schema.levels))
    for node in np.flatnonzero(on_levels).tolist():
        levels[node] = left_levels(forest, schema, node, level_starts[node])

    return {
        "tree": trees,
        "round": forest.round_starts.searchsorted(trees, "right") - 1,
        "output": trees % forest.n_outputs,
        "node": numbers,
        "depth": depths,
        "parent": parents,
        "left": np.where(is_split, nodes.left, -1),
        "right": np.where(is_split, nodes.left + 1, -1),
        "feature": names,
        "threshold": np.where(is_split & ~on_levels, nodes.threshold, np.nan),
        "levels": levels,
        "missing_left": is_split & (nodes.missing_left != 0),
        "gain": np.where(is_split, nodes.gain, np.nan),
        "weight": nodes.weight.copy(),
        "value": np.where(is_split, np.nan, nodes.value),
    }
