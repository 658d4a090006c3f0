"""LightGBM's text format: a header, then a block of `name=numbers` lines for each tree."""

import json
import warnings
from typing import Any
from urllib.parse import quote

import numpy as np

from hgbt.export.common import InputLayout
from hgbt.jit.views import Array
from hgbt.model.forest import LEVELS, Forest, Nodes
from hgbt.model.model import Model, ModelHolder, view_of
from hgbt.table.schema import Schema

ZERO = float(np.float32(1e-35))  # LightGBM reads any value of this magnitude or less as 0
SINGLE_ZERO = 2.0**-150  # the same for float32, so XGBoost's splits at zero are imported here
CATEGORICAL, MISSING_LEFT, NAN_IS_MISSING = 1, 2, 8  # the bits of a decision type
MAX_COUNT = 2**30  # counts of rows are int32
MAX_LISTED_LEVELS = 2**30  # over all splits, which makes about 370 MB of text


def to_lightgbm(model: Model | ModelHolder, *, raw_score: bool = False) -> str:
    """Write a model in LightGBM's text format, for `lightgbm.Booster(model_str=...)`.

    Parameters
    ----------
    model : fitted HistGBRegressor, HistGBClassifier or HistGBRanker
        The model.
    raw_score : bool, default=False
        Export the sum of the trees alone, with no offset, link or sorting of quantiles.

    Returns
    -------
    text : str
        A model that takes the numbers of `hgbt.export.encode`. It predicts what `predict` does or,
        for a classifier, `predict_proba` (the second column, if there are two).

    Raises
    ------
    ValueError
        If the format cannot express the model.
    """
    model = view_of(model).model
    layout, schema = InputLayout(model), model.features.schema
    forest = layout.make_forest("LightGBM")
    objective = _choose_objective(model, raw_score)
    names = schema.names or [f"Column_{column}" for column in range(schema.n_columns)]
    names = names + layout.derived_names()
    _check_splits(forest, schema, names)
    level_starts = forest.level_starts
    trees = [_write_tree(forest, tree, level_starts, schema) for tree in range(forest.n_trees)]
    for column in range(layout.n_columns, len(names)):
        trees.append(_write_linear_tree(len(trees), column))
    header = {
        "version": "v4",
        "num_class": forest.n_outputs,
        "num_tree_per_iteration": forest.n_outputs,
        "label_index": 0,
        "max_feature_idx": len(names) - 1,
        "objective": objective,
        "feature_names": [_escape(name) for name in names],
        "feature_infos": [_describe_values(schema, column) for column in range(len(names))],
        "tree_sizes": [len(tree) for tree in trees],
    }
    categories = _pandas_categories(forest, schema)
    return (
        f"tree\n{_lines(header)}\n{''.join(trees)}end of trees\n\n"
        f"parameters:\n[objective: {objective.split()[0]}]\n[num_class: {forest.n_outputs}]\n\n"
        f"end of parameters\n\npandas_categorical:{json.dumps(categories)}\n"
    )


def _pandas_categories(forest: Forest, schema: Schema) -> list[list]:
    """List the levels by which LightGBM finds a frame's codes, if it would find the right ones.

    It takes any value that is not listed for missing. Given no lists, it refuses category columns.
    """
    missing_left = forest.nodes.missing_left
    for column, levels in schema.levels.items():
        is_split = forest.splits_on(column)
        if levels.has_other and (forest.lists_code(len(levels)) != missing_left)[is_split].any():
            reason = "parts rare and new levels from missing values"
        elif is_split.any() and not levels.is_literal:
            reason = "has levels that are no plain strings or numbers"
        else:
            continue
        warnings.warn(
            f"Column {schema.names[column] if schema.names else column!r} {reason}, so LightGBM "
            "cannot find its codes and will refuse a frame. Give it hgbt.export.encode(model, X).",
            stacklevel=3,
        )
        return []
    return [schema.levels[column].values for column in sorted(schema.levels)]


def _refusal(reason: str) -> ValueError:
    return ValueError(f"Cannot export to LightGBM: {reason}")


def _check_splits(forest: Forest, schema: Schema, names: list[str]) -> None:
    nodes = forest.nodes
    is_split, size = nodes.is_split, np.abs(nodes.threshold)
    is_at_zero = (size == 0) | np.isclose(size, SINGLE_ZERO, atol=0)
    if len(tiny := np.flatnonzero(is_split & ~is_at_zero & (size < ZERO))):
        column = int(nodes.column[tiny[0]])
        raise _refusal(
            f"column {names[column] if schema.names else column!r} is split at "
            f"{nodes.threshold[tiny[0]]:.3g}, and LightGBM cannot tell values below 1e-35 from "
            "zero. Rescale the column, or use to_onnx."
        )
    inverted = nodes.column[(nodes.kind == LEVELS) & (nodes.missing_left == 1)]
    if sum(schema.levels[column].n_codes for column in inverted.tolist()) > MAX_LISTED_LEVELS:
        raise _refusal(
            "it needs a list of all levels that part ways with missing values, and the model's "
            f"splits would list more than {MAX_LISTED_LEVELS:,}. Use to_onnx."
        )


def _choose_objective(model: Model, raw_score: bool) -> str:
    """Name an objective with the model's link. Under "custom", LightGBM predicts raw scores."""
    link, n_outputs = model.link, model.forest.n_outputs
    if raw_score:
        return "regression" if n_outputs == 1 else "custom"
    for applies, lack in [
        (model.side.has_offset, "add an offset"),
        (len(link.quantiles) > 1 and link.sorts, "sort several quantiles"),
        (bool(link.family), f"give what a model of the family {link.family!r} predicts"),
        (
            link.name in ("log", "sigmoid") and n_outputs > 1,
            f"apply the {link.name} link to several targets",
        ),
    ]:
        if applies:
            raise _refusal(
                f"its models cannot {lack}. Pass raw_score=True for the sum of the trees alone, "
                "or use to_onnx."
            )
    if link.name == "softmax":
        return f"multiclass num_class:{n_outputs}"
    if n_outputs > 1:
        return "custom"
    identity = "lambdarank" if model.task == "ranking" else "regression"
    return {
        "logit": "binary sigmoid:1",
        "log": "poisson",
        "sigmoid": "cross_entropy",
        "identity": identity,
    }[link.name]


def _write_tree(forest: Forest, tree: int, level_starts: Array, schema: Schema) -> str:
    """LightGBM numbers splits from 0 and leaves from -1 downwards."""
    begin, end = forest.starts[tree : tree + 2]
    nodes = forest.nodes.take(slice(begin, end))
    is_leaf = ~nodes.is_split
    splits, leaves = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf)
    numbers = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)
    thresholds, missing_left = nodes.threshold[splits], nodes.missing_left[splits] == 1
    is_categorical = nodes.kind[splits] == LEVELS
    # Its categorical splits send missing values right, so ours that do not are turned round.
    is_inverted = is_categorical & missing_left
    bitsets = [
        _bitset(
            forest.levels[level_starts[begin + node] : level_starts[begin + node + 1]],
            schema.levels[nodes.column[node]].n_codes if nodes.missing_left[node] else None,
        )
        for node in splits[is_categorical]
    ]
    cuts = thresholds.astype(object)
    cuts[is_categorical] = range(len(bitsets))
    counts, means = _summarise(nodes, splits)
    fields = {
        "num_leaves": len(leaves),
        "num_cat": len(bitsets),
        "split_feature": nodes.column[splits],
        "split_gain": nodes.gain[splits],
        "threshold": cuts,
        "decision_type": NAN_IS_MISSING
        + np.where(is_categorical, CATEGORICAL, MISSING_LEFT * missing_left),
        "left_child": numbers[nodes.left[splits] + is_inverted],
        "right_child": numbers[nodes.left[splits] + ~is_inverted],
        "leaf_value": nodes.value[leaves],
        "leaf_weight": nodes.weight[leaves],
        "leaf_count": counts[leaves],
        "internal_value": means[splits],
        "internal_weight": nodes.weight[splits],
        "internal_count": counts[splits],
    }
    if bitsets:
        fields["cat_boundaries"] = np.cumsum([0, *map(len, bitsets)])
        fields["cat_threshold"] = np.concatenate(bitsets)
    return f"Tree={tree}\n{_lines(fields)}is_linear=0\nshrinkage=1\n\n\n"


def _write_linear_tree(tree: int, column: int) -> str:
    """Write one leaf that adds a column as it is."""
    no_splits = dict.fromkeys(["split_feature", "threshold", "left_child", "right_child"], ())
    fields = {"num_leaves": 1, "num_cat": 0, **no_splits, "leaf_value": 0, "is_linear": 1}
    fields |= {"leaf_const": 0, "num_features": 1, "leaf_features": column, "leaf_coeff": 1}
    return f"Tree={tree}\n{_lines(fields)}shrinkage=1\n\n\n"


def _bitset(codes: Array, n_levels: int | None) -> Array:
    """Pack the codes or, given the number of levels, all the others into 32-bit words."""
    size = n_levels or codes.max(initial=0) + 1
    bits = np.zeros(-(-size // 32) * 32, bool)
    bits[codes] = True
    if n_levels:
        bits[:size] ^= True
    return np.packbits(bits, bitorder="little").view("<u4")


def _summarise(nodes: Nodes, splits: Array) -> tuple[Array, Array]:
    """Return each node's count and mean value.

    LightGBM's SHAP values weigh nodes by whole counts, so other weights are scaled up to be such.
    """
    weights, total = nodes.weight, nodes.weight[0]
    if total > MAX_COUNT or (weights % 1).any():
        weights = weights / total * MAX_COUNT
    counts = np.maximum(1, np.rint(weights)).astype(np.int64).tolist()
    sums = (nodes.value * counts).tolist()
    for node, left in zip(splits[::-1].tolist(), nodes.left[splits[::-1]].tolist(), strict=True):
        counts[node], sums[node] = counts[left] + counts[left + 1], sums[left] + sums[left + 1]
    return np.array(counts), np.divide(sums, counts)


def _describe_values(schema: Schema, column: int) -> str:
    """An importer tells by these which column each list of categories is for."""
    if (levels := schema.levels.get(column)) is None:
        return "[-inf:inf]"
    if levels.is_ordered:
        return f"[0:{len(levels) - 1}]"
    return ":".join(map(str, range(-1, len(levels))))


def _escape(name: str) -> str:
    """Percent-encode what would end a name or a line, or break LightGBM's JSON dump."""
    escaped = (
        each if each.isprintable() and each not in ' "\\=%' else quote(each, errors="surrogatepass")
        for each in name
    )
    return "".join(escaped) or "%"


def _lines(fields: dict[str, Any]) -> str:
    """Python prints a float with the fewest digits that read back as the same bits."""
    words = {name: np.array(value, object).ravel().tolist() for name, value in fields.items()}
    return "".join(f"{name}={' '.join(map(str, items))}\n" for name, items in words.items())
