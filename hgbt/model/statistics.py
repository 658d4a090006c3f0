"""Derived columns that are looked up from the levels of one or two categoricals."""

import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.features import Derived, DerivedColumn, Inputs, gather
from hgbt.model.stored import Stored, describe_levels, rebuild_levels, require
from hgbt.table.levels import Levels
from hgbt.table.schema import Schema

NEW = -1


class Measure(NamedTuple):
    name: str  # such as "mean" or "count"
    values: Array  # float64, one for each key
    default: float  # for any other key


class LookUp(NamedTuple):
    columns: tuple[int, ...]
    keys: Array  # int64, sorted: the levels, or pairs of levels, that have values; see `to_keys`
    measures: tuple[Measure, ...]


@dataclass(frozen=True, eq=False)
class Statistics(Derived):
    levels: dict[int, Levels]  # whose codes make the keys
    look_ups: tuple[LookUp, ...]

    kind = "statistics"

    @property
    def columns(self) -> list[DerivedColumn]:
        return [
            DerivedColumn(each.name, one.columns) for one in self.look_ups for each in one.measures
        ]

    @property
    def coded_columns(self) -> Mapping[int, Levels]:
        return self.levels

    def transform(self, inputs: Inputs) -> list[Array]:
        codes = {column: inputs.codes(column, levels) for column, levels in self.levels.items()}
        found = []
        for columns, known, measures in self.look_ups:
            keys = to_keys(columns, codes, self.levels)
            places = np.fmin(np.searchsorted(known, keys), len(known) - 1)
            is_known = gather(known, places) == keys
            found += [
                np.where(is_known, gather(each.values, places), each.default) for each in measures
            ]
        return found

    def describe(self) -> dict[str, Any]:
        look_ups = [
            {
                "columns": list(columns),
                "keys": keys,
                "measures": [each._asdict() for each in measures],
            }
            for columns, keys, measures in self.look_ups
        ]
        return {"levels": describe_levels(self.levels), "look_ups": look_ups}

    @classmethod
    def rebuild(cls, stored: Stored, schema: Schema) -> Self:
        levels = rebuild_levels(stored.records("levels"), schema.n_columns)
        require(levels.keys().isdisjoint(schema.ignored), "a statistic is of an ignored column")
        return cls(levels, tuple(_rebuild(each, levels) for each in stored.records("look_ups")))


def to_keys(
    columns: tuple[int, ...], codes: Mapping[int, Array], levels: Mapping[int, Sized]
) -> Array:
    """Give each row one integer, whose digits are its codes. Missing is the digit after the last.

    A row with an unlisted level has the key `NEW`, which has no value.
    """
    keys: Any = 0
    is_new: Any = False
    for column in columns:
        n_levels = len(levels[column])
        keys = keys * (n_levels + 1) + np.fmin(codes[column], n_levels).astype(np.int64)
        is_new = is_new | (codes[column] == n_levels)
    return np.where(is_new, NEW, keys)


def _rebuild(stored: Stored, levels: dict[int, Levels]) -> LookUp:
    columns, keys = tuple(stored.items("columns", int)), stored.array("keys", "int64")
    measures = tuple(
        Measure(each.get("name", str), each.array("values", "float64"), each.get("default", float))
        for each in stored.records("measures")
    )
    require(
        len(columns) in (1, 2) and set(columns) <= levels.keys(),
        "a statistic must be of one or two categorical columns",
    )
    require(
        len(keys) and all(len(each.values) == len(keys) for each in measures),
        "a statistic needs keys, each with a value",
    )
    n_keys = math.prod(len(levels[column]) + 1 for column in columns)
    require(
        (keys[1:] > keys[:-1]).all() and keys[0] >= 0 and keys[-1] < n_keys,
        "a statistic's keys are wrong",
    )
    return LookUp(columns, keys, measures)
