"""What prediction takes for granted. Kernels check no bounds, so a stored model is held to it."""

from collections.abc import Mapping

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.forest import ALL_OUTPUTS, LEAF, LEVELS, NO_CHILD, THRESHOLD, Forest
from hgbt.model.link import Link
from hgbt.model.model import Model
from hgbt.model.stored import require
from hgbt.model.survival import LOG_HAZARDS, SCALE, TIMES
from hgbt.table.columns import ZONE_KINDS
from hgbt.table.levels import MAX_BINS
from hgbt.table.schema import Schema
from hgbt.table.sources import MAX_COLUMNS


def check_schema(schema: Schema) -> None:
    n_columns = schema.n_columns
    require(1 <= n_columns <= MAX_COLUMNS, f"there must be 1 to {MAX_COLUMNS:,} columns")
    for names in schema.names, schema.printed_names:
        require(names is None or len(names) == n_columns, "each column needs one name")
    special = [*schema.times, *schema.ignored, *schema.parsed]
    require(all(0 <= column < n_columns for column in special), "a listed column does not exist")
    require(schema.levels.keys().isdisjoint(schema.times), "a column is both categorical and time")
    require(set(schema.times.values()) <= {"time", "duration"}, "a kind of time is unknown")
    require(set(schema.zones.values()) <= set(ZONE_KINDS), "a kind of zone is unknown")
    require(len(schema.missing_range) in (0, 2), "a range of missing values has two ends")


def check_model(model: Model) -> None:
    _check_forest(model.forest, model.features.schema, model.features.n_columns)
    _check_link(model.link, model.forest.n_outputs)
    link, classes, n_outputs = model.link, model.classes, model.forest.n_outputs
    n_classes = len(link.ranks) or max(2, n_outputs)
    has_classes = isinstance(classes, np.ndarray) and classes.shape == (n_classes,)
    is_ordinal = link.family == "ordinal"
    fits = {
        "regression": link.name in ("identity", "log", "sigmoid")
        and classes is None
        and not is_ordinal,
        "classification": (link.name in ("logit", "softmax", "sigmoid") or is_ordinal)
        and has_classes,
        "ranking": link == Link() and n_outputs == 1 and classes is None,
    }
    fits["survival"] = fits["ranking"] and _has_curves(model.calibration)
    require(fits.get(model.task), "the outputs, the link and the classes do not fit the task")
    ignored = model.features.schema.ignored
    require(
        all(type(column) is int and column in ignored for column in model.side.columns.values()),
        "a side column must be an ignored column",
    )


def _has_curves(found: Mapping[str, Array]) -> bool:
    """A model that a callback saved during its fit has none yet."""
    shapes = {name: each.shape for name, each in found.items()}
    times = shapes.get(TIMES)
    return shapes in ({}, {TIMES: times, LOG_HAZARDS: times}, {TIMES: times, SCALE: (1,)})


def _check_forest(forest: Forest, schema: Schema, n_columns: int) -> None:
    nodes, starts, n_nodes = forest.nodes, forest.starts, len(forest.nodes.left)
    require(all(len(array) == n_nodes for array in nodes), "the nodes' arrays differ in length")
    require(_runs_through(starts, n_nodes), "the trees' starts must rise to the number of nodes")
    _check_rounds(forest)
    is_leaf, has_no_threshold = nodes.left == NO_CHILD, np.isnan(nodes.threshold)
    _check_growth_order(nodes.left, starts)
    require(
        (nodes.kind == np.select([is_leaf, has_no_threshold], [LEAF, LEVELS], THRESHOLD)).all(),
        "a node's kind does not fit its children or its threshold",
    )
    require(_within(nodes.column, 0, n_columns), "a node's column does not exist")
    _check_leaves(forest, n_columns)
    require(_within(nodes.missing_left, 0, 2), "missing_left must be 0 or 1")
    _check_levels(forest, schema)
    for column, levels in schema.levels.items():
        if levels.is_ordered:
            cuts = nodes.threshold[forest.splits_on(column)]
            require(_within(cuts[cuts != np.inf], 0, len(levels)), "a split is outside the order")


def _check_link(link: Link, n_outputs: int) -> None:
    fits = dict.fromkeys(["identity", "log", "sigmoid"], True) | {
        "logit": n_outputs == 1,
        "softmax": n_outputs > 2,
    }
    require(fits.get(link.name), f"the link {link.name!r} does not fit {n_outputs} outputs")
    require(
        not link.quantiles or (link.name == "identity" and len(link.quantiles) == n_outputs),
        "the quantiles do not fit the outputs",
    )
    needs = {"": (link.name, n_outputs), "ordinal": ("identity", 1)}
    needs |= {"normal": ("identity", 2), "negative_binomial": ("log", 2)}
    require(needs.get(link.family) == (link.name, n_outputs), "the family does not fit the link")
    n_ranks = len(link.cuts) + 1 if link.family == "ordinal" else 0
    require(
        sorted(link.ranks) == [*range(n_ranks)] and _rises(np.array(link.cuts)).all(),
        "ordered classes need a rank each, and rising cuts between them",
    )


def _check_rounds(forest: Forest) -> None:
    n_trees, n_outputs = forest.n_trees, forest.n_outputs
    require(_runs_through(forest.round_starts, n_trees), "the trees must make whole rounds")
    require(
        len(forest.outputs) == n_trees and _within(forest.outputs, ALL_OUTPUTS, n_outputs),
        "each tree must add to an output that exists",
    )


def _check_leaves(forest: Forest, n_columns: int) -> None:
    terms, has_vector = forest.terms, forest.has_vector
    require(
        len(forest.vectors) == np.count_nonzero(has_vector),
        "each leaf of a shared tree needs one vector",
    )
    require(len(set(map(len, terms))) == 1, "the linear terms' arrays differ in length")
    require(
        _within(terms.node, 0, len(has_vector))
        and (np.diff(terms.node) >= 0).all()
        and not (forest.nodes.is_split | has_vector)[terms.node].any(),
        "linear terms must be in the order of their leaves, each of which has one output",
    )
    require(_within(terms.column, 0, n_columns), "a linear term's column does not exist")


def _check_growth_order(left: Array, starts: Array) -> None:
    """Nodes 2k + 1 and 2k + 2 have one parent, which comes before them. So every walk ends."""
    sizes = np.diff(starts)
    inner = np.flatnonzero(left != NO_CHILD)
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
    splits = np.flatnonzero(nodes.kind == LEVELS)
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


def _runs_through(starts: Array, end: int) -> bool:
    return len(starts) > 1 and starts[0] == 0 and starts[-1] == end and bool(_rises(starts).all())


def _rises(values: Array) -> Array:
    return values[1:] > values[:-1]
