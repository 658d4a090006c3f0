"""Converts the states of earlier versions of the format to today's."""

from typing import Any

import numpy as np

from hgbt.model.forest import LEAF, LEVELS, NO_CHILD, NO_TERMS, THRESHOLD
from hgbt.model.model import LOSS, TRAIN, VALIDATION
from hgbt.model.stored import LEVEL_FLAGS, Stored, require

VERSION = 2


def upgrade(state: Stored, task: str) -> Stored:
    """Return a state in today's version. Version 1 leaves the `task` to the estimator's class."""
    version = state.get("version", int)
    if version > VERSION:
        raise ValueError(
            f"it is in version {version} of the format, from a newer hgbt "
            f"({state.fields.get('release')}); this one reads up to version {VERSION}. Upgrade hgbt"
        )
    require(version > 0, "versions start at 1")
    if version == 1 and state.get("model", dict, type(None)) is not None:
        return Stored(state.fields | _from_version_1(state, task))
    return state


def _from_version_1(state: Stored, task: str) -> dict[str, Any]:
    model = state.record("model")
    attributes = dict(model.named("attributes"))
    for name in "n_outputs_", "n_trees_per_iteration_":  # which follow from the forest
        attributes.pop(name, None)
    scoring = state.named("parameters").get("scoring", LOSS)
    metric = scoring if isinstance(scoring, str) and scoring.isidentifier() else "score"
    scores = {name: attributes.pop(f"{name}_score_", ()) for name in (TRAIN, VALIDATION)}
    report = {
        "seed": model.get("seed", int),
        "chosen": attributes.pop("auto_params_", None),
        "history": {name: {metric: each} for name, each in scores.items() if np.size(each)},
        "stops_early": bool(attributes.pop("do_early_stopping_", False)),
        "bundles": attributes.pop("feature_bundles_", None),
        "weights": [1.0],
    }
    converted = {
        "task": task,
        "forest": _forest_from_version_1(model.record("forest")),
        "link": model.record("link").fields
        | {"sorts": True, "family": "", "cuts": [], "ranks": []},
        "calibration": {},
        "classes": attributes.pop("classes_", None),
        "needs_qid": model.fields.get("needs_qid", False),
        **_features_from_version_1(model.record("columns")),
    }
    return {"model": model.fields | converted, "report": report, "attributes": attributes}


def _forest_from_version_1(forest: Stored) -> dict[str, Any]:
    """There, the trees take the outputs in turn, and a NaN threshold marks a split on levels."""
    left, threshold = forest.array("left", "int32"), forest.array("threshold", "float64")
    require(len(left) == len(threshold), "the nodes' arrays differ in length")
    kind = np.select([left == NO_CHILD, np.isnan(threshold)], [LEAF, LEVELS], THRESHOLD)
    n_outputs = max(1, len(forest.array("baseline", "float64")))
    n_trees = len(forest.array("starts", "int64")) - 1
    return forest.fields | {
        "kind": kind.astype(np.uint8),
        "round_starts": np.arange(0, n_trees + 1, n_outputs),
        "outputs": np.arange(n_trees, dtype=np.int32) % n_outputs,
        "vectors": np.empty(0),
        "terms": NO_TERMS._asdict(),
    }


def _features_from_version_1(columns: Stored) -> dict[str, Any]:
    """There, any value that is not exactly a listed level is missing, also to statistics."""
    categorical = [
        each.fields
        | dict.fromkeys(LEVEL_FLAGS, False)
        | {"is_literal": _seem_literal(each), "rounding": None, "missing_level": None}
        for each in columns.records("categorical")
    ]
    keyed = [at for each in columns.records("statistics") for at in each.items("columns", int)]
    statistics = {
        "kind": "statistics",
        "levels": [each for each in categorical if each.get("column") in keyed],
        "look_ups": columns.fields["statistics"],
    }
    added = {name: list[Any]() for name in ("parsed", "zones", "missing_range")}
    flags = {"absent_is_missing": False, "has_underscored_names": False}
    return {
        "columns": columns.fields | added | flags | {"categorical": categorical},
        "derived": [statistics] if keyed else [],
    }


def _seem_literal(categorical: Stored) -> bool:
    """Floats may have been dates, 0 and 1 booleans, and "(0, 3]" an interval."""
    levels = categorical.items("levels", str, int, float)
    return not {0, 1}.issuperset(levels) and not any(
        type(level) is float or str(level).startswith(("(", "[")) for level in levels
    )
