"""Rewrites where trees send the levels that are not listed, or that were not."""

from dataclasses import replace

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.table.levels import Levels
from hgbt.table.schema import Schema


def recode(forest: Forest, then: Schema, now: Schema) -> Forest:
    """Fit trees to a schema that has gained levels, so that rows reach the same leaves."""
    for column, old in then.levels.items():
        if (new := now.levels[column]) is not old:
            rewrite = _move_thresholds if old.is_ordered else _list_new_levels
            forest = rewrite(forest, forest.splits_on(column), old, new)
    return forest


def _move_thresholds(forest: Forest, is_split: Array, old: Levels, new: Levels) -> Forest:
    thresholds = forest.nodes.threshold.copy()
    is_moved = is_split & np.isfinite(thresholds)
    places = {level: place for place, level in enumerate(new.values)}
    codes = np.array([places[level] for level in old.values])
    thresholds[is_moved] = codes[thresholds[is_moved].astype(np.intp)] + 0.5
    return replace(forest, nodes=forest.nodes._replace(threshold=thresholds))


def _list_new_levels(forest: Forest, is_split: Array, old: Levels, new: Levels) -> Forest:
    """Send the new codes left wherever unlisted values went left.

    New codes are the highest, so they go at the end of a list. The first was that of "other".
    """
    nodes, ends = forest.nodes, forest.level_starts[1:]
    if old.has_other:
        splits = np.flatnonzero(is_split & forest.lists_code(len(old)))
    else:
        splits = np.flatnonzero(is_split & (nodes.missing_left == 1))
    added = np.arange(old.n_codes, new.n_codes, dtype=np.int32)
    levels = np.insert(forest.levels, ends[splits].repeat(len(added)), np.tile(added, len(splits)))
    n_levels = nodes.n_levels.copy()
    n_levels[splits] += len(added)
    return replace(forest, nodes=nodes._replace(n_levels=n_levels), levels=levels)


def send_missing_with_other(
    forest: Forest, schema: Schema, columns: list[int], first: int
) -> Forest:
    """From node `first` on, let the columns' missing values go as their unlisted levels do.

    That suits columns in which training had none, and lets an export take one for the other.
    """
    nodes, missing_left = forest.nodes, forest.nodes.missing_left.copy()
    for column in columns:
        if column in schema.levels and schema.levels[column].has_other:
            is_split = forest.splits_on(column)
            is_split[:first] = False
            missing_left[is_split] = forest.lists_code(len(schema.levels[column]))[is_split]
    return replace(forest, nodes=nodes._replace(missing_left=missing_left))
