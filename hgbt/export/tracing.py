"""Turns a derived feature's own NumPy code into ONNX operators, so that it is written only once.

The code runs on `Traced` columns, which add an operator to the graph for each thing done to them.
All are float64 or bool. Whole numbers stay floats, and are cast only where they index.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hgbt.export.graph import Graph
from hgbt.jit.views import Array
from hgbt.model.features import Inputs
from hgbt.table.levels import Levels

OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.floor: "Floor",
    np.absolute: "Abs",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.bitwise_or: "Or",
}


class Traced(NDArrayOperatorsMixin):
    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def apply(self, operator: str, *inputs: Any, **options: Any) -> Traced:
        names = [each.name if isinstance(each, Traced) else _constant(each) for each in inputs]
        return Traced(self.graph, self.graph.apply(operator, *names, **options))

    def astype(self, _: Any) -> Traced:
        return self

    def cast(self, dtype: type) -> Traced:
        return self.apply("Cast", self, to=self.graph.type_of(dtype))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Traced:
        if ufunc is np.fmin:  # of values that may be NaN, and a limit
            return self.apply("Where", inputs[0] < inputs[1], *inputs)
        return self.apply(OPERATORS[ufunc], *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: tuple, _: Any) -> Traced:
        if function is np.where:
            return self.apply("Where", *inputs)
        if function is np.take_along_axis:
            return self._index(inputs[0])
        return self._search(*inputs) if function is np.searchsorted else NotImplemented

    def _index(self, values: Any) -> Traced:
        return self.apply("Gather", values, self.cast(np.int64))

    def _search(self, ordered: Array, _: Any, side: str = "left") -> Traced:
        n_steps = len(ordered).bit_length()
        padded = self.apply("Identity", np.append(ordered, [np.inf] * (2**n_steps - len(ordered))))
        n_before = self.apply("Where", self == self, 0, 0)
        for step in 2 ** np.arange(n_steps)[::-1]:
            last = (n_before + (step - 1))._index(padded)
            is_before = last < self if side == "left" else last <= self
            n_before = n_before + self.apply("Where", is_before, step, 0)
        return n_before


class TracedInputs(Inputs):
    """The columns of the graph's input. `coded` says which hold codes among other levels."""

    def __init__(self, X: Traced, coded: Mapping[tuple[int, Levels], int]) -> None:
        self._X, self._coded = X, coded

    def numbers(self, column: int) -> Any:
        return columns_of(self._X, np.array([column]))

    def codes(self, column: int, levels: Levels) -> Any:
        return self.numbers(self._coded[column, levels])


def columns_of(matrix: Traced, columns: Array) -> Traced:
    graph = matrix.graph
    return Traced(graph, graph.apply("Gather", matrix.name, columns.astype(np.int64), axis=1))


def _constant(value: Any) -> Array:
    value = np.asarray(value)
    return value if value.dtype == bool else value.astype(np.float64)
