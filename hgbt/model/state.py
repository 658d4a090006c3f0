"""A model's parts as plain dicts, lists and arrays: the state that files and pickles share.

Every field is spelled out, since stored models outlive the classes. docs/storage.md defines them.
"""

from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.forest import Forest, Nodes
from hgbt.model.invariants import check_forest, check_link, check_schema, require
from hgbt.model.link import Link
from hgbt.table.levels import Levels
from hgbt.table.schema import Schema
from hgbt.table.statistics import Statistic

VERSION = 2
LEVEL_FLAGS = "has_other", "is_ordered", "matches_spellings", "has_digests", "is_literal"
NODE_DTYPES = {
    "left": "int32",
    "column": "int32",
    "threshold": "float64",
    "n_levels": "int32",
    "missing_left": "uint8",
    "value": "float64",
    "weight": "float64",
    "gain": "float64",
}


class Record:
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

    def record(self, name: str) -> "Record":
        return Record(self.get(name, dict))

    def records(self, name: str) -> list["Record"]:
        return [Record(fields) for fields in self.get(name, list)]

    def array(self, name: str, dtype: str) -> Array:
        array = self.fields.get(name)
        require(
            isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype.name == dtype,
            f"{name!r} must be a flat array of {dtype}",
        )
        return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def check_version(state: Record) -> None:
    version = state.get("version", int)
    if version > VERSION:
        raise ValueError(
            f"it is in version {version} of the format, from a newer hgbt "
            f"({state.fields.get('release')}); this one reads up to version {VERSION}. Upgrade hgbt"
        )
    require(version > 0, "versions start at 1")


def describe(forest: Forest, schema: Schema, link: Link) -> dict[str, Any]:
    return {
        "columns": _describe_schema(schema),
        "link": {"name": link.name, "quantiles": [float(each) for each in link.quantiles]},
        "forest": {
            "baseline": forest.baseline,
            "starts": forest.starts,
            "levels": forest.levels,
            **{name: getattr(forest.nodes, name) for name in NODE_DTYPES},
        },
    }


def rebuild(model: Record, version: int) -> tuple[Forest, Schema, Link]:
    """Undo `describe`. The parts are safe to predict with, or a ValueError says why not."""
    columns = model.record("columns")
    schema = _rebuild_schema(_columns_from_version_1(columns) if version == 1 else columns)
    check_schema(schema)
    stored = model.record("forest")
    forest = Forest(
        stored.array("baseline", "float64"),
        stored.array("starts", "int64"),
        Nodes(**{name: stored.array(name, dtype) for name, dtype in NODE_DTYPES.items()}),
        stored.array("levels", "int32"),
    )
    check_forest(forest, schema)
    stored = model.record("link")
    link = Link(stored.get("name", str), tuple(stored.items("quantiles", float)))
    check_link(link, forest.n_outputs)
    return forest, schema, link


def _describe_schema(schema: Schema) -> dict[str, Any]:
    return {
        "count": int(schema.n_columns),
        "names": schema.names and [str.__str__(name) for name in schema.names],
        "printed_names": schema.printed_names,
        "categorical": _describe_levels(schema.levels),
        "parsed": [int(column) for column in schema.parsed],
        "times": [{"column": int(column), "kind": kind} for column, kind in schema.times.items()],
        "ignored": [int(column) for column in schema.ignored],
        "statistics": _describe_statistics(schema.statistics),
        "statistic_levels": _describe_levels(schema.statistic_levels),
    }


def _rebuild_schema(stored: Record) -> Schema:
    return Schema(
        n_columns=stored.get("count", int),
        names=_rebuild_names(stored, "names", str),
        printed_names=_rebuild_names(stored, "printed_names", str, int),
        levels=_rebuild_levels(stored.records("categorical")),
        parsed=tuple(stored.items("parsed", int)),
        times={each.get("column", int): each.get("kind", str) for each in stored.records("times")},
        ignored=tuple(stored.items("ignored", int)),
        statistics=_rebuild_statistics(stored.records("statistics")),
        statistic_levels=_rebuild_levels(stored.records("statistic_levels")),
    )


def _rebuild_names(stored: Record, name: str, *types: type) -> list | None:
    return None if stored.fields.get(name) is None else stored.items(name, *types)


def _describe_levels(columns: dict[int, Levels]) -> list[dict[str, Any]]:
    return [
        {"column": int(column), "levels": levels.values}
        | {flag: bool(getattr(levels, flag)) for flag in LEVEL_FLAGS}
        for column, levels in columns.items()
    ]


def _rebuild_levels(records: list[Record]) -> dict[int, Levels]:
    return {
        each.get("column", int): Levels(
            each.items("levels", str, int, float),
            **{flag: each.get(flag, bool) for flag in LEVEL_FLAGS},
        )
        for each in records
    }


def _columns_from_version_1(stored: Record) -> Record:
    """There, any value that is not exactly a listed level is missing, also to statistics."""
    categorical = [
        each.fields | dict.fromkeys(LEVEL_FLAGS, False) | {"is_literal": _seem_literal(each)}
        for each in stored.records("categorical")
    ]
    keyed = [at for each in stored.records("statistics") for at in each.items("columns", int)]
    return Record(
        stored.fields
        | {
            "categorical": categorical,
            "parsed": [],
            "statistic_levels": [each for each in categorical if each.get("column") in keyed],
        }
    )


def _seem_literal(categorical: Record) -> bool:
    """Floats may have been dates, 0 and 1 booleans, and "(0, 3]" an interval."""
    levels = categorical.items("levels", str, int, float)
    return not {0, 1}.issuperset(levels) and not any(
        type(level) is float or str(level).startswith(("(", "[")) for level in levels
    )


def _describe_statistics(statistics: tuple[Statistic, ...]) -> list[dict[str, Any]]:
    """Neighbours that share their keys are stored together, and so are still searched once."""
    groups: list[dict[str, Any]] = []
    for each in statistics:
        columns = [int(column) for column in each.columns]
        if not groups or groups[-1]["columns"] != columns or groups[-1]["keys"] is not each.keys:
            groups.append({"columns": columns, "keys": each.keys, "measures": []})
        measure = {"name": each.name, "values": each.values, "default": float(each.default)}
        groups[-1]["measures"].append(measure)
    return groups


def _rebuild_statistics(groups: list[Record]) -> tuple[Statistic, ...]:
    statistics = []
    for group in groups:
        columns, keys = tuple(group.items("columns", int)), group.array("keys", "int64")
        for each in group.records("measures"):
            name, default = each.get("name", str), each.get("default", float)
            statistics.append(
                Statistic(name, columns, keys, each.array("values", "float64"), default)
            )
    return tuple(statistics)
