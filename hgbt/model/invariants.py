"""What prediction takes for granted. Kernels check no bounds, so a stored model is held to it."""

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.forest import LEAF, Forest
from hgbt.model.link import Link
from hgbt.table.levels import MAX_BINS
from hgbt.table.schema import MAX_LEVELS, Schema
from hgbt.table.sources import MAX_COLUMNS


def require(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(f"it is damaged: {rule}")


def check_schema(schema: Schema) -> None:
    n_columns = schema.n_columns
    require(1 <= n_columns <= MAX_COLUMNS, f"there must be 1 to {MAX_COLUMNS:,} columns")
    for names in schema.names, schema.printed_names:
        require(names is None or len(names) == n_columns, "each column needs one name")
    keyed = schema.statistic_levels
    special = [*schema.levels, *schema.times, *schema.ignored, *schema.parsed, *keyed]
    require(all(0 <= column < n_columns for column in special), "a listed column does not exist")
    require(schema.levels.keys().isdisjoint(schema.times), "a column is both categorical and time")
    require(set(schema.times.values()) <= {"time", "duration"}, "a kind of time is unknown")
    require(keyed.keys().isdisjoint(schema.ignored), "a statistic is of an ignored column")
    for levels in [*schema.levels.values(), *keyed.values()]:
        n_distinct = len(set(levels.values))
        require(n_distinct == len(levels) <= MAX_LEVELS, "levels repeat or are too many")
    for statistic in schema.statistics:
        columns, keys = statistic.columns, statistic.keys
        require(
            len(columns) in (1, 2) and set(columns) <= keyed.keys(),
            "a statistic must be of one or two categorical columns",
        )
        require(0 < len(keys) == len(statistic.values), "a statistic needs keys, each with a value")
        n_keys = np.prod([len(keyed[column]) + 1 for column in columns])
        require(_within(keys, 0, n_keys) and _rises(keys).all(), "a statistic's keys are wrong")


def check_forest(forest: Forest, schema: Schema) -> None:
    nodes, starts, n_nodes = forest.nodes, forest.starts, len(forest.nodes.left)
    require(all(len(array) == n_nodes for array in nodes), "the nodes' arrays differ in length")
    require(
        0 < forest.n_outputs <= forest.n_trees and forest.n_trees % forest.n_outputs == 0,
        "the trees must make whole rounds",
    )
    require(
        starts[0] == 0 and starts[-1] == n_nodes and _rises(starts).all(),
        "the trees' starts must rise from 0 to the number of nodes",
    )
    _check_growth_order(nodes.left, starts)
    n_columns = schema.n_columns + len(schema.statistics)
    require(_within(nodes.column, 0, n_columns), "a node's column does not exist")
    require(_within(nodes.missing_left, 0, 2), "missing_left must be 0 or 1")
    _check_levels(forest, schema)
    for column, levels in schema.levels.items():
        if levels.is_ordered:
            cuts = nodes.threshold[forest.splits_on(column)]
            require(_within(cuts[cuts != np.inf], 0, len(levels)), "a split is outside the order")


def check_link(link: Link, n_outputs: int) -> None:
    fits = {"identity": True, "log": True, "logit": n_outputs == 1, "softmax": n_outputs > 2}
    require(fits.get(link.name), f"the link {link.name!r} does not fit {n_outputs} outputs")
    require(
        not link.quantiles or (link.name == "identity" and len(link.quantiles) == n_outputs),
        "the quantiles do not fit the outputs",
    )


def _check_growth_order(left: Array, starts: Array) -> None:
    """Nodes 2k + 1 and 2k + 2 have one parent, which comes before them. So every walk ends."""
    sizes = np.diff(starts)
    inner = np.flatnonzero(left != LEAF)
    roots, ends = (np.repeat(edges, sizes)[inner] for edges in (starts[:-1], starts[1:]))
    children = roots + left[inner]
    require(
        ((left[inner] & 1 == 1) & (children > inner) & (children + 1 < ends)).all(),
        "a node's children must be a later pair in its tree",
    )
    n_parents = np.bincount(np.concatenate([starts[:-1], children, children + 1]), None, len(left))
    require((n_parents == 1).all(), "each node but a root needs exactly one parent")


def _check_levels(forest: Forest, schema: Schema) -> None:
    nodes, codes = forest.nodes, forest.levels
    splits = np.flatnonzero((nodes.left != LEAF) & np.isnan(nodes.threshold))
    counts = nodes.n_levels[splits]
    require(
        (nodes.n_levels >= 0).all()
        and nodes.n_levels.sum(dtype=np.int64) == counts.sum(dtype=np.int64) == len(codes),
        "the categorical splits' counts must add up to the number of level codes",
    )
    columns, places = np.unique(nodes.column[splits], return_inverse=True)
    require(
        schema.levels.keys() >= set(columns.tolist()), "a categorical split is on a numeric column"
    )
    # A split lists only levels that had a bin. This also bounds the size of `Program.outcomes`.
    limits = np.array([min(schema.levels[column].n_codes, MAX_BINS) for column in columns.tolist()])
    require(_within(codes, 0, np.repeat(limits[places], counts)), "a level code does not exist")
    require((_rises(codes) | _rises(np.repeat(splits, counts))).all(), "level codes must be sorted")


def _within(values: Array, low: int, end: object) -> bool:
    return bool(((values >= low) & (values < end)).all())


def _rises(values: Array) -> Array:
    return values[1:] > values[:-1]
