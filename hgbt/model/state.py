"""A model as plain dicts, lists and arrays: the state that files and pickles share.

Every field is spelled out, since stored models outlive the classes. docs/storage.md defines them.
"""

from typing import Any

import numpy as np

from hgbt.model.dates import DateParts
from hgbt.model.features import Derived, Features
from hgbt.model.forest import NODE_DTYPES, TERM_DTYPES, Forest, LinearTerms, Nodes
from hgbt.model.formulas import Formulas
from hgbt.model.invariants import check_model, check_schema
from hgbt.model.link import Link, UnsortedLink
from hgbt.model.model import Model, Report
from hgbt.model.side_inputs import SideInputs
from hgbt.model.statistics import Statistics
from hgbt.model.stored import Stored, describe_levels, rebuild_levels, require
from hgbt.model.text_scores import TextScores
from hgbt.table.schema import Schema

KINDS: list[type[Derived]] = [DateParts, Formulas, Statistics, TextScores]
DERIVED = {each.kind: each for each in KINDS}


def describe_model(model: Model) -> dict[str, Any]:
    link, side = model.link, model.side
    return {
        "task": model.task,
        "columns": _describe_schema(model.features.schema),
        "derived": [{"kind": each.kind} | each.describe() for each in model.features.derived],
        "forest": _describe_forest(model.forest),
        "link": {
            "name": link.name,
            "quantiles": [*map(float, link.quantiles)],
            "sorts": link.sorts,
            "family": link.family,
            "cuts": [*map(float, link.cuts)],
            "ranks": [*map(int, link.ranks)],
        },
        "calibration": dict(model.calibration),
        "classes": model.classes,
        "side_columns": side.columns,
        "needs_offset": side.needs_offset,
        "needs_qid": side.needs_qid,
    }


def rebuild_model(stored: Stored) -> Model:
    """Undo `describe_model`. The model is safe to predict with, or a ValueError says why not."""
    schema = _rebuild_schema(stored.record("columns"))
    check_schema(schema)
    calibration = stored.record("calibration")
    needs = stored.get("needs_offset", bool), stored.get("needs_qid", bool)
    model = Model(
        stored.get("task", str),
        Features(
            schema, tuple(_rebuild_derived(each, schema) for each in stored.records("derived"))
        ),
        _rebuild_forest(stored.record("forest")),
        _rebuild_link(stored.record("link")),
        stored.fields.get("classes"),
        SideInputs(stored.named("side_columns"), *needs),
        {name: calibration.array(name, "float64") for name in stored.named("calibration")},
    )
    check_model(model)
    return model


def describe_report(report: Report) -> dict[str, Any]:
    history = {
        name: {metric: np.array(scores, np.float64) for metric, scores in series.items()}
        for name, series in report.history.items()
    }
    return {
        "seed": int(report.seed),
        "chosen": report.chosen,
        "history": history,
        "stops_early": report.stops_early,
        "bundles": report.bundles,
        "weights": list(report.weights),
    }


def rebuild_report(stored: Stored) -> Report:
    seed, history = stored.get("seed", int), {}
    require(0 <= seed < 2**63, "the seed is out of range")
    for name in stored.named("history"):
        series = stored.record("history").record(name)
        history[name] = {each: series.array(each, "float64").tolist() for each in series.fields}
    chosen, stops_early = stored.named("chosen"), stored.get("stops_early", bool)
    bundles, weights = stored.get("bundles", list), tuple(stored.items("weights", float))
    return Report(seed, chosen, history, stops_early, bundles, weights)


def _rebuild_link(stored: Stored) -> Link:
    kind = Link if stored.get("sorts", bool) else UnsortedLink
    quantiles, cuts = (tuple(stored.items(name, float)) for name in ("quantiles", "cuts"))
    family, ranks = stored.get("family", str), tuple(stored.items("ranks", int))
    return kind(stored.get("name", str), quantiles, family, cuts, ranks)


def _describe_forest(forest: Forest) -> dict[str, Any]:
    return {
        "baseline": forest.baseline,
        "round_starts": forest.round_starts,
        "starts": forest.starts,
        "outputs": forest.outputs,
        **{name: getattr(forest.nodes, name) for name in NODE_DTYPES},
        "levels": forest.levels,
        "vectors": forest.vectors.ravel(),
        "terms": {name: getattr(forest.terms, name) for name in TERM_DTYPES},
    }


def _rebuild_forest(stored: Stored) -> Forest:
    baseline, vectors = stored.array("baseline", "float64"), stored.array("vectors", "float64")
    require(len(baseline), "there must be an output")
    require(len(vectors) % len(baseline) == 0, "a vector needs a value for each output")
    terms = stored.record("terms")
    return Forest(
        baseline,
        stored.array("round_starts", "int64"),
        stored.array("starts", "int64"),
        stored.array("outputs", "int32"),
        Nodes(**{name: stored.array(name, dtype) for name, dtype in NODE_DTYPES.items()}),
        stored.array("levels", "int32"),
        vectors.reshape(-1, len(baseline)),
        LinearTerms(**{name: terms.array(name, dtype) for name, dtype in TERM_DTYPES.items()}),
    )


def _describe_schema(schema: Schema) -> dict[str, Any]:
    return {
        "count": int(schema.n_columns),
        "names": schema.names and [str.__str__(name) for name in schema.names],
        "printed_names": schema.printed_names,
        "categorical": describe_levels(schema.levels),
        "parsed": [int(column) for column in schema.parsed],
        "times": [{"column": int(column), "kind": kind} for column, kind in schema.times.items()],
        "zones": [{"column": int(column), "kind": kind} for column, kind in schema.zones.items()],
        "ignored": [int(column) for column in schema.ignored],
        "missing_range": list(schema.missing_range),
        "absent_is_missing": schema.absent_is_missing,
        "has_underscored_names": schema.has_underscored_names,
    }


def _rebuild_schema(stored: Stored) -> Schema:
    return Schema(
        n_columns=stored.get("count", int),
        names=_rebuild_names(stored, "names", str),
        printed_names=_rebuild_names(stored, "printed_names", str, int),
        levels=rebuild_levels(stored.records("categorical"), stored.get("count", int)),
        parsed=tuple(stored.items("parsed", int)),
        times={each.get("column", int): each.get("kind", str) for each in stored.records("times")},
        zones={each.get("column", int): each.get("kind", str) for each in stored.records("zones")},
        ignored=tuple(stored.items("ignored", int)),
        missing_range=tuple(stored.items("missing_range", float)),
        absent_is_missing=stored.get("absent_is_missing", bool),
        has_underscored_names=stored.get("has_underscored_names", bool),
    )


def _rebuild_names(stored: Stored, name: str, *types: type) -> list | None:
    return None if stored.fields.get(name) is None else stored.items(name, *types)


def _rebuild_derived(stored: Stored, schema: Schema) -> Derived:
    kind = stored.get("kind", str)
    if kind not in DERIVED:
        raise ValueError(f"it has features of the kind {kind!r}, from a newer hgbt. Upgrade hgbt")
    derived = DERIVED[kind].rebuild(stored, schema)
    origins = [each.origins for each in derived.columns]
    require(
        all(own and min(own) >= 0 and max(own) < schema.n_columns for own in origins),
        "a derived feature's column does not exist",
    )
    return derived
