"""XGBoost's model files, in JSON or its binary form."""

import json
import warnings
from collections.abc import Mapping
from itertools import pairwise
from math import isnan
from typing import Any, BinaryIO

import numpy as np

from hgbt.importers.assembly import Imported, Objective, assemble, find_objective
from hgbt.importers.categories import ADVICE, learn_levels, place_categories
from hgbt.importers.numbers import finite, one, wholes
from hgbt.importers.parameters import Settings, translate_xgboost
from hgbt.importers.ubjson import parse_ubjson
from hgbt.importers.xgboost_trees import highest_below, leaf_width, read_trees
from hgbt.jit.views import Array
from hgbt.model.forest import ALL_OUTPUTS
from hgbt.model.link import Link, UnsortedLink
from hgbt.model.stored import Stored, require
from hgbt.table.levels import Levels
from hgbt.table.schema import Schema
from hgbt.table.sources import MAX_COLUMNS

OBJECTIVES = {
    "reg:squarederror": Objective("regression", "identity", "squared_error"),
    "reg:linear": Objective("regression", "identity", "squared_error"),
    "reg:absoluteerror": Objective("regression", "identity", "absolute_error"),
    "reg:quantileerror": Objective("regression", "identity", "quantile"),
    "reg:pseudohubererror": Objective("regression", "identity", None),
    "reg:squaredlogerror": Objective("regression", "identity", None),
    "count:poisson": Objective("regression", "log", "poisson"),
    "reg:gamma": Objective("regression", "log", "gamma"),
    "reg:tweedie": Objective("regression", "log", "tweedie"),
    "survival:cox": Objective("regression", "log", None),
    "survival:aft": Objective("regression", "log", None),
    "binary:logistic": Objective("classification", "logit", "log_loss"),
    "reg:logistic": Objective("classification", "logit", "log_loss"),
    "binary:logitraw": Objective("classification", "logit", "log_loss"),
    "binary:hinge": Objective("classification", "logit", None),
    "multi:softprob": Objective("classification", "softmax", "log_loss"),
    "multi:softmax": Objective("classification", "softmax", "log_loss"),
    "rank:ndcg": Objective("ranking", "identity", "lambdarank"),
    "rank:pairwise": Objective("ranking", "identity", "pairwise"),
    "rank:map": Objective("ranking", "identity", None),
}
# Its splits send an unknown category against the listed ones, wherever a missing one goes.
CODES = Levels([], has_other=True, rounding="down_from_float32")
UNSIGNED_BITS = {12: 16, 14: 32, 16: 64}  # by type of category; they may be stored as signed
LEAST_PROBABILITY = 1e-6  # of a base score
# From this version on, XGBoost sorts quantiles, and stores categories that are not ASCII intact.
MENDED = [3, 4]


def read_xgboost(
    file: BinaryIO,
    categories: Any = None,
    missing: float = np.nan,
    config: str = "{}",
    stops_at_best: bool | None = None,
) -> Imported:
    """`config` is a booster's. By default, a file stops at its best round if an estimator's."""
    document = _parse(file)
    learner, version = document.record("learner"), document.fields.get("version")
    is_mended = wholes(version, "version").tolist() >= MENDED
    name = learner.record("objective").get("name", str)
    objective, shape = find_objective(OBJECTIVES, name), learner.named("learner_model_param")
    n_columns = one(wholes, shape, "num_feature", 1, MAX_COLUMNS)
    n_outputs = max(1, *map(Settings(shape).whole, ["num_class", "num_target"]))
    if objective.link == "logit" and n_outputs > 1:
        raise ValueError(f"it has {n_outputs} binary labels, and hgbt's classifier predicts one")

    model, records, weights = _open_booster(learner.record("gradient_booster"))
    outputs, round_starts = _read_rounds(model, records, n_outputs)
    attributes = learner.named("attributes")
    if stops_at_best is None:
        stops_at_best = "scikit_learn" in attributes
    if stops_at_best and "best_iteration" in attributes:
        round_starts = round_starts[: 2 + one(wholes, attributes, "best_iteration")]
    trees = read_trees(records[: round_starts[-1]], weights, n_columns)

    names = _read_texts(learner, "feature_names", n_columns)
    types = _read_texts(learner, "feature_types", n_columns)
    if names == [*map(str, range(len(names or ())))]:  # as a frame without names has
        names = None
    if categories is None:
        named = _read_categories(model, n_columns, is_mended)
    else:
        named = place_categories(categories, names, n_columns)
    declared = [*named, *(at for at, kind in enumerate(types or ()) if kind == "c")]
    if names and categories is None and (unnamed := sorted({*declared} - named.keys())):
        warnings.warn(
            f"The model does not store the categories of {names[unnamed[0]]!r}, so it takes that "
            f"column as codes. {ADVICE}. If it did hold codes, pass categories={{}}.",
            stacklevel=3,
        )
    missing_code = None if isnan(missing) else missing
    trees, levels = learn_levels(trees, dict.fromkeys(declared, ()), named, CODES, missing_code)
    schema = Schema(
        n_columns,
        names,
        levels,
        times={},
        ignored=(),
        missing_range=() if isnan(missing) else _rounding_to(missing),
        absent_is_missing=True,
    )

    baseline = _read_baseline(Settings(shape), name, n_outputs)
    forest = trees.to_forest(baseline, round_starts, outputs[: round_starts[-1]])
    settings = _find_settings(learner.named("objective"), json.loads(config))
    parameters, link = translate_xgboost(name, settings), Link(objective.link)
    if isinstance(quantiles := parameters.get("quantile"), list):
        link = (Link if is_mended else UnsortedLink)(link.name, tuple(quantiles))
    return assemble(name, objective, schema, forest, link, parameters)


def _parse(file: BinaryIO) -> Stored:
    start = file.read(2)
    if not start.startswith(b"{"):
        raise ValueError(
            "it is not a JSON or UBJSON file written by the save_model method of XGBoost. Load a "
            "pickle or an old binary file with XGBoost, and pass the model"
        )
    content = start + file.read()
    if start[1:] in b'" \t\r\n}':
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is truncated or damaged: {error}") from None
    else:
        document = parse_ubjson(content)
    if "learner" not in document:
        raise ValueError("it is JSON, but not written by the save_model method of XGBoost")
    return Stored(document)


def _open_booster(booster: Stored) -> tuple[Stored, list[Stored], Array]:
    """Return the record of all trees, each tree's own, and DART's factor on each."""
    if (kind := booster.get("name", str)) not in ("gbtree", "dart"):
        raise ValueError(f"its booster is {kind[:50]!r}, and hgbt imports only trees")
    model = (booster.record("gbtree") if "gbtree" in booster.fields else booster).record("model")
    if not (records := model.records("trees")):
        raise ValueError("it has no trees")
    weights = finite((model.fields | booster.fields).get("weight_drop", []), "weight_drop")
    if kind == "gbtree" and not len(weights):
        weights = np.ones(len(records))
    require(len(weights) == len(records), "'weight_drop' needs an item for each tree")
    return model, records, weights.astype(np.float32).astype(np.float64)


def _read_rounds(model: Stored, records: list[Stored], n_outputs: int) -> tuple[Array, Array]:
    """Return each tree's output, and where the rounds begin."""
    outputs = wholes(model.fields.get("tree_info"), "tree_info", 0, n_outputs - 1)
    widths, n_trees = {*map(leaf_width, records)}, len(records)
    require(len(outputs) == n_trees, "'tree_info' needs an item for each tree")
    if widths not in ({1}, {n_outputs}):
        raise ValueError("its leaves must all hold one value, or all a value for each output")
    if "iteration_indptr" in model.fields:
        starts = wholes(model.fields["iteration_indptr"], "iteration_indptr", 0, n_trees)
    else:  # before XGBoost 2
        stated = Settings(model.named("gbtree_model_param")).whole("num_parallel_tree")
        n_parallel = max(1, stated, int(np.argmax(outputs > 0)))
        starts = np.arange(0, n_trees + 1, n_outputs * n_parallel)
    sizes, rule = np.diff(starts), "the trees must make whole rounds"
    require(len(sizes) and (starts[0], starts[-1]) == (0, n_trees) and sizes.min() > 0, rule)
    if widths != {1}:
        return np.full(n_trees, ALL_OUTPUTS), starts
    # A round has the parallel trees of the first output, then those of the second, and so on.
    require(not (sizes % n_outputs).any(), rule)
    in_turn = np.tile(np.arange(n_outputs), len(sizes))
    require((outputs == in_turn.repeat((sizes // n_outputs).repeat(n_outputs))).all(), rule)
    return outputs, starts


def _read_baseline(shape: Settings, name: str, n_outputs: int) -> Array:
    """The base score is a prediction, for one output or for each, except where that is a class."""
    scores = np.array(shape.numbers("base_score"), np.float32)
    require(len(scores) in (1, n_outputs), "'base_score' needs an item for each output")
    if name in ("binary:logistic", "reg:logistic"):
        require(((scores >= 0) & (scores <= 1)).all(), "'base_score' must be a probability")
        # In float32, whose rounding matters near 1.
        scores = -np.log(1 / scores.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY) - 1)
    elif OBJECTIVES[name].link == "log":
        scores = np.log(scores)
    return np.broadcast_to(scores, n_outputs).astype(np.float64)


def _read_texts(learner: Stored, name: str, n_columns: int) -> list[str] | None:
    texts = learner.items(name, str) if name in learner.fields else []
    require(len(texts) in (0, n_columns), f"{name!r} needs an item for each column")
    return texts or None


def _read_categories(model: Stored, n_columns: int, is_mended: bool) -> dict[int, list]:
    """Since XGBoost 3.1, a frame's categories are stored: integers, or strings end to end."""
    records = model.record("cats").records("enc") if "cats" in model.fields else []
    require(len(records) in (0, n_columns), "'cats' needs an item for each column")
    named: dict[int, list] = {}
    for column, record in enumerate(records):
        values = record.get("values", list, np.ndarray)
        values = values if isinstance(values, list) else values.tolist()
        require({int} >= {*map(type, values)}, "a category is neither an integer nor a string")
        if "offsets" in record.fields:
            text = wholes(values, "values", -128, 255).astype(np.uint8).tobytes()
            if not (is_mended or text.isascii()):  # it took their characters for their bytes
                raise ValueError(
                    f"column {column} has categories that are not ASCII, which its version of "
                    f"XGBoost stores garbled. {ADVICE}"
                )
            offsets = wholes(record.fields["offsets"], "offsets", 0, len(text))
            require((np.diff(offsets) >= 0).all(), "'offsets' must rise")
            values = [text[begin:end].decode() for begin, end in pairwise(offsets.tolist())]
        elif bits := UNSIGNED_BITS.get(record.get("type", int)):
            values = [value % 2**bits for value in values]
        if values:
            named[column] = values
    return named


def _rounding_to(value: float) -> tuple[float, float]:
    """Return the range of float64 that is equal to a value in float32."""
    single = np.array([value], np.float32)
    if np.isinf(single[0]):
        return single.item(), single.item()
    below, above = highest_below(single), -highest_below(-single)
    return np.nextafter(below, np.inf).item(), np.nextafter(above, -np.inf).item()


def _find_settings(objective: dict[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """Gather the parameters of the trees, and over them those of the objective."""
    booster = config.get("learner", {}).get("gradient_booster", {})
    settings = dict(booster.get("gbtree", booster).get("tree_train_param", {}))
    for section in objective.values():
        if isinstance(section, dict):
            settings |= section
    return settings
