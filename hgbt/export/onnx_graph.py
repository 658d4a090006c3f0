"""ONNX: one `TreeEnsemble` operator in float64, then the link in standard operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hgbt.export.common import InputLayout
from hgbt.export.graph import Graph
from hgbt.export.tracing import Traced, TracedInputs, columns_of
from hgbt.jit.views import Array
from hgbt.model.features import derive
from hgbt.model.forest import LEVELS, Forest
from hgbt.model.link import DISTRIBUTIONS, Link
from hgbt.model.model import Model, ModelHolder, view_of

AT_MOST, BELOW, MEMBER = 0, 1, 6  # the modes of a split
# Older onnxruntimes take a root for a leaf if its children have equal numbers, even where one is a
# leaf's and one a split's. Two unused leaves put a tree's first leaf past its second split.
N_UNUSED_LEAVES = 2


def to_onnx(model: Model | ModelHolder) -> Any:
    """Convert a model to ONNX. This needs the `onnx` extra.

    Parameters
    ----------
    model : fitted HistGBRegressor, HistGBClassifier or HistGBRanker
        The model.

    Returns
    -------
    graph : onnx.ModelProto
        Its input "X" takes the numbers of `hgbt.export.encode`. A model fitted with an offset also
        takes "offset", of shape (n_samples, n_outputs). The output is "prediction" or, for a
        classifier, "label" and "probabilities". A distribution also has "spread".

    Raises
    ------
    ValueError
        If the format cannot express the model.
    """
    model = view_of(model).model
    layout, schema, graph = InputLayout(model), model.features.schema, Graph()
    n_outputs = model.forest.n_outputs
    # Where `encode` gives more than the graph reads, either width will do.
    is_all = not (layout.traced_kinds or model.forest.is_linear)
    X = Traced(graph, graph.input("X", layout.n_read if is_all else "n_columns"))
    scores = add_scores(X, layout, _add_ensemble)
    if model.side.has_offset:
        scores = scores + Traced(graph, graph.input("offset", n_outputs))
    if model.classes is not None:
        label, probabilities = add_classes(scores, classes := labels_of(model.classes), model.link)
        shape = [n_outputs] * (model.link.name == "sigmoid")
        graph.output("label", label.name, shape, classes.dtype)
        graph.output("probabilities", probabilities.name, [len(classes)])
    elif model.link.quantiles or model.n_targets > 1:
        graph.output("prediction", add_link(scores, model.link, n_outputs).name, [n_outputs])
    else:
        results = {"prediction": add_link(scores, model.link, n_outputs)}
        if model.link.family in DISTRIBUTIONS:
            results["spread"] = scores.apply("Exp", columns_of(scores, np.array([1])))
        for name, result in results.items():
            graph.output(name, graph.apply("Squeeze", result.name, np.array([1])), [])
    categories = {column: levels.values for column, levels in schema.levels.items()}
    others = {column: len(levels) for column, levels in schema.levels.items() if levels.has_other}
    return graph.finish(
        model.name,
        {"feature_names": schema.names, "categories": categories, "unlisted_codes": others}
        | {"further_inputs": layout.derived_names()[: layout.n_read - schema.n_columns]},
    )


def add_scores(
    X: Traced, layout: InputLayout, add_trees: Callable[[Traced, Forest], Traced]
) -> Traced:
    """Return the raw scores, without an offset, for the numbers of `encode`."""
    forest = layout.make_forest("ONNX")
    if layout.traced_kinds:
        derived = derive(layout.traced_kinds, TracedInputs(X, layout.coded))
        X = X.apply("Concat", columns_of(X, np.arange(layout.n_read)), *derived, axis=1)
    scores = add_trees(X, forest)
    return scores + _add_terms(X, forest) if forest.is_linear else scores


def _add_ensemble(X: Traced, forest: Forest) -> Traced:
    return X.apply("TreeEnsemble", X, domain="ai.onnx.ml", **_ensemble_attributes(forest))


def _ensemble_attributes(forest: Forest) -> dict[str, Any]:
    """The operator numbers splits and leaves apart. A tree of one leaf is a split to two copies."""
    nodes, starts = forest.nodes, forest.starts
    trees = forest.tree_of_node
    is_leaf = ~nodes.is_split
    is_listed = ~is_leaf
    is_listed[starts[:-1]] = True
    splits, split_numbers = np.flatnonzero(is_listed), np.cumsum(is_listed) - 1
    copies = is_leaf * (1 + is_listed)
    leaves, unused = np.repeat(np.arange(len(copies)), copies), (N_UNUSED_LEAVES, 0)
    numbers = np.where(is_leaf, N_UNUSED_LEAVES + np.cumsum(copies) - copies, split_numbers)
    lefts = np.where(is_leaf[splits], splits, starts[trees[splits]] + nodes.left[splits])
    rights = lefts + ~is_leaf[splits]
    thresholds, counts = nodes.threshold[splits], nodes.n_levels[splits]
    on_levels = nodes.kind[splits] == LEVELS
    # A set may not be empty, so a split that lists no level asks for values below -inf.
    modes = np.select([counts > 0, on_levels], [MEMBER, BELOW], AT_MOST)
    attributes = {
        "n_targets": forest.n_outputs,
        "tree_roots": split_numbers[starts[:-1]].tolist(),
        "nodes_featureids": nodes.column[splits].tolist(),
        "nodes_modes": modes.astype(np.uint8),
        "nodes_splits": np.where(on_levels, -np.inf, thresholds),
        "nodes_missing_value_tracks_true": nodes.missing_left[splits].tolist(),
        "nodes_truenodeids": numbers[lefts].tolist(),
        "nodes_trueleafs": is_leaf[lefts].astype(int).tolist(),
        "nodes_falsenodeids": (numbers[rights] + is_leaf[splits]).tolist(),
        "nodes_falseleafs": is_leaf[rights].astype(int).tolist(),
        "leaf_targetids": np.pad(trees[leaves] % forest.n_outputs, unused).tolist(),
        "leaf_weights": np.pad(nodes.value[leaves], unused),
    }
    if len(forest.levels):
        ends = np.cumsum(counts[counts > 0])
        attributes["membership_values"] = np.insert(forest.levels.astype(float), ends, np.nan)
    return attributes


def _add_terms(X: Traced, forest: Forest) -> Traced:
    terms = forest.terms
    properties = np.column_stack([terms.column, terms.centre, terms.low, terms.high])
    distinct, places = np.unique(properties, axis=0, return_inverse=True)
    slopes = np.zeros((len(distinct), forest.n_outputs))
    np.add.at(
        slopes, (places.ravel(), forest.outputs[forest.tree_of_node[terms.node]]), terms.slope
    )
    columns, centres, lows, highs = distinct.T
    values = columns_of(X, columns)
    held = X.apply("Max", X.apply("Min", values, highs), lows)
    return X.apply("MatMul", X.apply("Where", values == values, held - centres, 0), slopes)


def labels_of(classes: Array) -> Array:
    if classes.dtype.kind in "biuf":
        return classes
    if all(isinstance(label, str) for label in classes.tolist()):
        return classes.astype(object)
    raise ValueError(
        f"Cannot export to ONNX: its labels are numbers or strings, and the class {classes[0]!r} "
        "is neither."
    )


def add_classes(scores: Traced, classes: Array, link: Link) -> tuple[Traced, Traced]:
    """Return the labels and the probabilities."""
    graph, name = scores.graph, scores.name
    if link.name == "sigmoid":
        return scores.apply("Greater", scores, np.zeros(1)).cast(np.int64), _add_sigmoid(scores)
    if link.family == "ordinal":
        low, high = link.find_bounds()
        shares = (
            _add_sigmoid(scores * -1 + high) * _add_sigmoid(scores - low) * -np.expm1(low - high)
        )
        best = graph.apply("ArgMax", shares.name, axis=1, keepdims=0)
        return Traced(graph, graph.apply("Gather", classes, best)), shares
    if len(classes) == 2:  # the logistic function is the softmax of 0 and the score
        name = graph.apply("Pad", name, np.array([0, 1, 0, 0]))
    label = graph.apply("Gather", classes, graph.apply("ArgMax", name, axis=1, keepdims=0))
    return Traced(graph, label), Traced(graph, graph.apply("Softmax", name, axis=1))


def add_link(scores: Traced, link: Link, n_outputs: int) -> Traced:
    if link.family in DISTRIBUTIONS:
        scores = columns_of(scores, np.array([0]))
    if link.name == "log":
        scores = scores.apply("Exp", scores)
    elif link.name == "sigmoid":
        scores = _add_sigmoid(scores)
    if link.quantiles and link.sorts:
        graph = scores.graph
        ordered = graph.apply("TopK", scores.name, np.array([n_outputs]), n_results=2, largest=0)
        scores = columns_of(Traced(graph, ordered), np.argsort(np.argsort(link.quantiles)))
    return scores


def _add_sigmoid(scores: Traced) -> Traced:
    return scores.apply("Sigmoid", scores)
