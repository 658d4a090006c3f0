"""The parser and the converter that skl2onnx asks an estimator for. Nothing else imports it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import (
    DictionaryType,
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    SequenceType,
    StringTensorType,
)
from sklearn.base import is_classifier

from hgbt.export.common import InputLayout
from hgbt.export.graph import Graph
from hgbt.export.onnx_encoding import Tensors, add_encoding
from hgbt.export.onnx_graph import add_classes, add_link, add_scores, labels_of
from hgbt.export.tracing import Traced, columns_of
from hgbt.export.tree_regressor import add_tree_regressor
from hgbt.jit.views import Array
from hgbt.model.link import DISTRIBUTIONS
from hgbt.model.model import Model, ModelHolder, view_of

LEAST_OPSETS = {"": 13, "ai.onnx.ml": 3}
CLASSIFIER_OPTIONS = {"zipmap": [True, False], "raw_scores": [True, False]}


class ContainerGraph(Graph):
    """Adds its operators to the graph that skl2onnx is building."""

    def __init__(self, scope: Any, container: Any) -> None:
        super().__init__()
        self._scope, self._container = scope, container

    def add_node(
        self, operator: str, inputs: list[str], results: list[str], **options: Any
    ) -> None:
        domain = options.pop("domain", "")
        name = self._scope.get_unique_operator_name(results[0])
        version = LEAST_OPSETS[domain] if domain else None  # None is the target's
        self._container.add_node(operator, inputs, results, domain, version, name, **options)

    def name_result(self, operator: str, place: int) -> str:
        return self._scope.get_unique_variable_name(f"hgbt_{operator}_{len(self._container.nodes)}")


def register(estimator: ModelHolder) -> Callable:
    """Return the parser, and register the class, without which skl2onnx refuses any option."""
    kind, options = type(estimator), CLASSIFIER_OPTIONS if is_classifier(estimator) else {}
    update_registered_converter(
        kind, _alias(kind), set_shapes, convert, parser=_parse, options=options
    )
    return partial(_declare_outputs, estimator)


def _parse(scope: Any, model: ModelHolder, inputs: list, custom_parsers: Any = None) -> list:
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    operator.outputs.extend(_declare_outputs(model, scope, inputs))
    return operator.outputs


def _alias(kind: type) -> str:
    return f"Hgbt{kind.__name__}"


def _declare_outputs(estimator: ModelHolder, scope: Any, inputs: list) -> list:
    """Return the outputs that scikit-learn's own estimators have."""
    model, declare = view_of(estimator).model, scope.declare_local_variable
    is_double = any(isinstance(each.type, DoubleTensorType) for each in inputs)
    Real = DoubleTensorType if is_double else FloatTensorType
    if model.classes is None:
        return [declare("variable", Real())]
    label = declare("label", _label_type(model)())
    if not scope.get_options(estimator, {"zipmap": True})["zipmap"] or model.n_targets > 1:
        return [label, declare("probabilities", Real())]
    return _add_zipmap(scope, estimator, [label, declare("probabilities", FloatTensorType())])


def _add_zipmap(scope: Any, estimator: ModelHolder, tensors: list) -> list:
    """Turn the estimator's operator into a ZipMap, and declare it again in front of that.

    skl2onnx adds a ZipMap only for a class that was registered beforehand. For any other, the
    outputs must be those of the operator that it has just declared.
    """
    model, zipmap = view_of(estimator).model, list(scope.operators.values())[-1]
    trees = scope.declare_local_operator(_alias(type(estimator)), estimator)
    trees.inputs, trees.outputs = list(zipmap.inputs), tensors
    zipmap.type, zipmap.raw_operator, zipmap.inputs = "SklearnZipMap", None, tensors
    Label = _label_type(model)
    kind = "strings" if Label is StringTensorType else "int64s"
    setattr(zipmap, f"classlabels_{kind}", _labels(model).tolist())
    maps = SequenceType(DictionaryType(Label([None]), FloatTensorType([])))
    declare = scope.declare_local_variable
    return [declare("output_label", Label()), declare("output_probability", maps)]


def set_shapes(operator: Any) -> None:
    model, n_rows = view_of(operator.raw_operator).model, operator.inputs[0].get_first_dimension()
    if model.classes is None:
        operator.outputs[0].type.shape = [n_rows, len(model.link.quantiles) or model.n_targets]
        return
    label, probabilities = operator.outputs
    label.type = _label_type(model)([n_rows] + [model.n_targets] * (model.n_targets > 1))
    probabilities.type.shape = [n_rows, len(model.classes)]


def convert(scope: Any, operator: Any, container: Any) -> None:
    estimator = operator.raw_operator
    model, graph = view_of(estimator).model, ContainerGraph(scope, container)
    if any(container.target_opset_any_domain(each) < LEAST_OPSETS[each] for each in LEAST_OPSETS):
        raise ValueError(f"Cannot convert to ONNX: target_opset must be at least {LEAST_OPSETS}.")
    if model.side.needs_offset:
        raise ValueError(
            "Cannot convert to ONNX: skl2onnx has no input for the offset. Fit with offset_column, "
            "or use hgbt.export.to_onnx."
        )
    schema = model.features.schema
    if schema.missing_range or any(
        each.missing_level is not None for each in schema.levels.values()
    ):
        raise ValueError(
            "Cannot convert to ONNX: the imported model takes some value for missing. Use "
            "hgbt.export.to_onnx, with hgbt.export.encode."
        )
    layout, tensors = InputLayout(model), _read_inputs(graph, operator.inputs, model)
    scores = add_scores(add_encoding(tensors, layout), layout, add_tree_regressor)
    if "offset" in model.side.columns:
        offset = columns_of(tensors.numbers, np.array([model.side.columns["offset"]]))
        scores = scores + (offset * [1, 0] if model.link.family in DISTRIBUTIONS else offset)
    if model.classes is None:
        results = add_link(scores, model.link, model.forest.n_outputs)
    else:
        label, results = add_classes(scores, _labels(model), model.link)
        graph.add_node("Identity", [label.name], [operator.outputs[0].full_name])
        # A pipeline sets options on the scope, and a stack of models on the container.
        options = scope.get_options(estimator) | container.get_options(estimator)
        if options.get("raw_scores"):
            results = scores * [-1, 1] if model.link.name == "logit" else scores
    last = operator.outputs[-1]
    results = results.cast(np.float64 if isinstance(last.type, DoubleTensorType) else np.float32)
    graph.add_node("Identity", [results.name], [last.full_name])


def _label_type(model: Model) -> type:
    return StringTensorType if _labels(model).dtype == object else Int64TensorType


def _labels(model: Model) -> Array:
    """Return strings or integers, which is what skl2onnx makes of booleans and floats too."""
    assert model.classes is not None
    labels = labels_of(model.classes)
    if labels.dtype != object and (labels != labels.astype(np.int64)).any():
        raise ValueError("Cannot convert to ONNX: skl2onnx needs strings or integers as classes.")
    return labels if labels.dtype == object else labels.astype(np.int64)


def _read_inputs(graph: Graph, inputs: list, model: Model) -> Tensors:
    """A frame gives an input for each column, and those are matched by name."""
    schema, by_name = model.features.schema, {each.raw_name: each for each in inputs}
    if schema.names and by_name.keys() >= set(schema.names):
        inputs = [by_name[name] for name in schema.names]
    shapes = [each.type.shape for each in inputs]
    if any(len(shape) != 2 for shape in shapes):
        raise ValueError(f"Cannot convert to ONNX: inputs must have two dimensions; got {shapes}.")
    widths = [shape[1] for shape in shapes]
    if widths == [None]:
        widths = [schema.n_columns]
    if None in widths or sum(widths) != schema.n_columns:
        raise ValueError(
            f"Cannot convert to ONNX: {model.name} has {schema.n_columns} columns, but its inputs "
            f"have the shapes {shapes}."
        )
    tensors = [Traced(graph, each.full_name) for each in inputs]
    are_text = [isinstance(each.type, StringTensorType) for each in inputs]
    return Tensors(list(zip(tensors, widths, are_text, strict=True)))
