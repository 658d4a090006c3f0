"""ONNX: one `TreeEnsemble` operator in float64, then the link in standard operators."""

import json
from typing import Any

import numpy as np

from hgbt.export.common import forest_to_export
from hgbt.jit.views import Array
from hgbt.model.forest import LEVELS, Forest
from hgbt.model.link import Link
from hgbt.model.model import Model, ModelHolder, view_of

OPSETS = {"": 21, "ai.onnx.ml": 5}  # the first with float64 scores and sets of levels
IR_VERSION = 10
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
        classifier, "label" and "probabilities".

    Raises
    ------
    ValueError
        If the format cannot express the model.
    """
    model = view_of(model).model
    forest, schema = forest_to_export(model, "ONNX"), model.features.schema
    graph = _Graph()
    X = graph.input("X", schema.n_columns)
    scores = graph.apply("TreeEnsemble", X, domain="ai.onnx.ml", **_ensemble_attributes(forest))
    if model.side.has_offset:
        scores = graph.apply("Add", scores, graph.input("offset", forest.n_outputs))
    if model.classes is not None:
        _add_classes(graph, scores, _labels(model.classes))
    else:
        _add_prediction(graph, scores, model.link, forest.n_outputs)
    categories = {column: levels.values for column, levels in schema.levels.items()}
    others = {column: len(levels) for column, levels in schema.levels.items() if levels.has_other}
    return graph.finish(
        model.name,
        {"feature_names": schema.names, "categories": categories, "unlisted_codes": others},
    )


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


def _labels(classes: Array) -> Array:
    if classes.dtype.kind in "biuf":
        return classes
    if all(isinstance(label, str) for label in classes.tolist()):
        return classes.astype(object)
    raise ValueError(
        f"Cannot export to ONNX: its labels are numbers or strings, and the class {classes[0]!r} "
        "is neither."
    )


def _add_classes(graph: "_Graph", scores: str, classes: Array) -> None:
    if len(classes) == 2:  # the logistic function is the softmax of 0 and the score
        scores = graph.apply("Pad", scores, np.array([0, 1, 0, 0]))
    best = graph.apply("ArgMax", scores, axis=1, keepdims=0)
    graph.output("label", graph.apply("Gather", classes, best), [], classes.dtype)
    graph.output("probabilities", graph.apply("Softmax", scores, axis=1), [len(classes)])


def _add_prediction(graph: "_Graph", scores: str, link: Link, n_outputs: int) -> None:
    if link.name == "log":
        scores = graph.apply("Exp", scores)
    if link.quantiles:
        ordered = graph.apply("TopK", scores, np.array([n_outputs]), n_results=2, largest=0)
        scores = graph.apply("Gather", ordered, np.argsort(np.argsort(link.quantiles)), axis=1)
    if link.quantiles or n_outputs > 1:
        graph.output("prediction", scores, [n_outputs])
    else:
        graph.output("prediction", graph.apply("Squeeze", scores, np.array([1])), [])


class _Graph:
    """Collects operators, and names the values that pass between them."""

    def __init__(self) -> None:
        try:
            from onnx import helper, numpy_helper
        except ImportError as error:
            raise ImportError("to_onnx needs the onnx package: pip install onnx") from error
        self._helper, self._tensor = helper, numpy_helper.from_array
        self._nodes: list = []
        self._inputs: list = []
        self._outputs: list = []

    def input(self, name: str, width: int) -> str:
        self._inputs.append(self._declare(name, [width], float))
        return name

    def output(self, name: str, value: str, row_shape: list[int], dtype: Any = float) -> None:
        self._nodes.append(self._helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._declare(name, row_shape, dtype))

    def apply(self, operator: str, *inputs: str | Array, n_results: int = 1, **options: Any) -> str:
        """Add an operator on named values and constant arrays; return its first result's name."""
        names = [
            each if isinstance(each, str) else self.apply("Constant", value=each) for each in inputs
        ]
        results = [f"{operator}_{len(self._nodes)}_{i}" for i in range(n_results)]
        options = {
            name: self._tensor(value) if isinstance(value, np.ndarray) else value
            for name, value in options.items()
        }
        self._nodes.append(self._helper.make_node(operator, names, results, **options))
        return results[0]

    def finish(self, name: str, metadata: dict[str, Any]) -> Any:
        helper = self._helper
        proto = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs),
            opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="hgbt",
        )
        helper.set_model_props(proto, {key: json.dumps(item) for key, item in metadata.items()})
        return proto

    def _declare(self, name: str, row_shape: list[int], dtype: Any) -> Any:
        element = self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._helper.make_tensor_value_info(name, element, ["n_samples", *row_shape])
