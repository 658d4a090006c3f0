"""Reads the records of a stored model, which are not to be trusted."""

from types import NoneType
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.table.levels import ROUNDINGS, Levels
from hgbt.table.schema import MAX_LEVELS

LEVEL_FLAGS = "has_other", "is_ordered", "matches_spellings", "has_digests", "is_literal"


def require(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(f"it is damaged: {rule}")


class Stored:
    """A dict of a stored state, whose fields are checked as they are read."""

    def __init__(self, fields: Any) -> None:
        require(type(fields) is dict, "a record is expected")
        self.fields = fields

    def get(self, name: str, *types: type) -> Any:
        value = self.fields.get(name, ...)
        require(type(value) in types, f"{name!r} is missing or of the wrong type")
        return value

    def items(self, name: str, *types: type) -> list:
        values = self.get(name, list)
        require(set(map(type, values)) <= set(types), f"{name!r} holds a value of the wrong type")
        return values

    def named(self, name: str) -> dict[str, Any]:
        values = self.get(name, dict)
        require(all(type(key) is str for key in values), f"the keys of {name!r} must be strings")
        return values

    def record(self, name: str) -> Stored:
        return Stored(self.get(name, dict))

    def records(self, name: str) -> list[Stored]:
        return [Stored(fields) for fields in self.get(name, list)]

    def array(self, name: str, dtype: str) -> Array:
        array = self.fields.get(name)
        require(
            isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype.name == dtype,
            f"{name!r} must be a flat array of {dtype}",
        )
        return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def describe_levels(columns: dict[int, Levels]) -> list[dict[str, Any]]:
    return [
        {"column": int(column), "levels": levels.values}
        | {flag: bool(getattr(levels, flag)) for flag in LEVEL_FLAGS}
        | {"rounding": levels.rounding, "missing_level": levels.missing_level}
        for column, levels in columns.items()
    ]


def rebuild_levels(records: list[Stored], n_columns: int) -> dict[int, Levels]:
    columns = {}
    for each in records:
        column, values = each.get("column", int), each.items("levels", str, int, float)
        require(0 <= column < n_columns, "a listed column does not exist")
        require(len(set(values)) == len(values) <= MAX_LEVELS, "levels repeat or are too many")
        rounding = each.get("rounding", str, NoneType)
        require(rounding in (*ROUNDINGS, None), "a kind of rounding is unknown")
        columns[column] = Levels(
            values,
            **{flag: each.get(flag, bool) for flag in LEVEL_FLAGS},
            rounding=rounding,
            missing_level=each.get("missing_level", str, int, float, NoneType),
        )
    return columns
