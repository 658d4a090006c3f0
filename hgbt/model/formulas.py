"""Derived columns that are arithmetic of two or three of the user's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.features import Derived, DerivedColumn, Inputs, gather
from hgbt.model.stored import Stored, require
from hgbt.table.schema import Schema

OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


class Operand(NamedTuple):
    """A column as `scale * (x - centre)` or, for a categorical, a number for each level."""

    column: int
    centre: float = 0.0
    scale: float = 1.0
    by_level: tuple[float, ...] = ()  # the last is for missing values

    def read(self, values: Array) -> Array:
        if self.by_level:
            return gather(self.by_level, np.fmin(values, len(self.by_level) - 1).astype(np.intp))
        return (
            values if (self.centre, self.scale) == (0, 1) else self.scale * (values - self.centre)
        )

    @property
    def around(self) -> tuple[str, str]:
        """The text before and after the column's name."""
        if self.by_level:
            return "mean by ", ""
        factor = "" if self.scale == 1 else f"{self.scale:.3g}*"
        return (f"{factor}(", f" {-self.centre:+.3g})") if self.centre else (factor, "")


class Formula(NamedTuple):
    """It is worked from left to right. A result that is not finite is missing."""

    operands: tuple[Operand, ...]
    operators: str

    @property
    def origins(self) -> tuple[int, ...]:
        return tuple(each.column for each in self.operands)

    def evaluate(self, read: Callable[[Operand], Array]) -> Array:
        result = read(self.operands[0])
        for operator, operand in zip(self.operators, self.operands[1:], strict=True):
            result = OPERATORS[operator](result, read(operand))
        return result + (result - result)

    def describe_column(self) -> DerivedColumn:
        before, after = self.operands[0].around
        between = ["(" * (len(self.operators) - 1) + before]
        for place, operator in enumerate(self.operators):
            before, following = self.operands[place + 1].around
            between.append(f"{after}{')' * (place > 0)} {operator} {before}")
            after = following
        return DerivedColumn("formula", self.origins, (*between, after))


@dataclass(frozen=True, eq=False)
class Formulas(Derived):
    formulas: tuple[Formula, ...] = ()

    kind = "formulas"

    @property
    def columns(self) -> list[DerivedColumn]:
        return [each.describe_column() for each in self.formulas]

    def transform(self, inputs: Inputs) -> list[Array]:
        return self.evaluate(inputs.numbers)

    def evaluate(self, numbers_of: Callable[[int], Array]) -> list[Array]:
        numbers_of = cache(numbers_of)
        with np.errstate(all="ignore"):
            return [
                each.evaluate(lambda one: one.read(numbers_of(one.column)))
                for each in self.formulas
            ]

    def describe(self) -> dict[str, Any]:
        formulas = [
            {"operators": operators, "operands": [_describe(each) for each in operands]}
            for operands, operators in self.formulas
        ]
        return {"formulas": formulas}

    @classmethod
    def rebuild(cls, stored: Stored, schema: Schema) -> Self:
        formulas = []
        for each in stored.records("formulas"):
            operands = tuple(_rebuild(operand, schema) for operand in each.records("operands"))
            operators = each.get("operators", str)
            require(
                len(operators) == len(operands) - 1 and OPERATORS.keys() >= set(operators),
                "a formula needs a known operator between each two operands",
            )
            formulas.append(Formula(operands, operators))
        return cls(tuple(formulas))


def _describe(operand: Operand) -> dict[str, Any]:
    return operand._asdict() | {"by_level": np.array(operand.by_level, np.float64)}


def _rebuild(stored: Stored, schema: Schema) -> Operand:
    column, by_level = stored.get("column", int), stored.array("by_level", "float64")
    require(not len(by_level) or column in schema.levels, "means by level need a categorical")
    centre, scale = stored.get("centre", float), stored.get("scale", float)
    return Operand(column, centre, scale, tuple(by_level.tolist()))
