"""Builds an ONNX graph. Only this file imports the onnx package."""

import json
from typing import Any

import numpy as np

from hgbt.jit.views import Array

OPSETS = {"": 21, "ai.onnx.ml": 5}  # the first with float64 scores and sets of levels
IR_VERSION = 10


class Graph:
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

    def input(self, name: str, width: int | str) -> str:
        self._inputs.append(self._declare(name, [width], float))
        return name

    def output(self, name: str, value: str, row_shape: list[int], dtype: Any = float) -> None:
        self.add_node("Identity", [value], [name])
        self._outputs.append(self._declare(name, row_shape, dtype))

    def apply(self, operator: str, *inputs: str | Array, n_results: int = 1, **options: Any) -> str:
        """Add an operator on named values and constant arrays; return its first result's name."""
        names = [
            each if isinstance(each, str) else self.apply("Constant", value=each) for each in inputs
        ]
        results = [self.name_result(operator, place) for place in range(n_results)]
        options = {
            name: self._tensor(value) if isinstance(value, np.ndarray) else value
            for name, value in options.items()
        }
        self.add_node(operator, names, results, **options)
        return results[0]

    def add_node(
        self, operator: str, inputs: list[str], results: list[str], **options: Any
    ) -> None:
        self._nodes.append(self._helper.make_node(operator, inputs, results, **options))

    def name_result(self, operator: str, place: int) -> str:
        return f"{operator}_{len(self._nodes)}_{place}"

    def type_of(self, dtype: Any) -> int:
        """Return ONNX's number for one of NumPy's types."""
        return self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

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

    def _declare(self, name: str, row_shape: list, dtype: Any) -> Any:
        shape = ["n_samples", *row_shape]
        return self._helper.make_tensor_value_info(name, self.type_of(dtype), shape)
