"""LightGBM's parameters as hgbt's. One that would have no effect here is an error."""

import inspect
import json
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hgbt.estimators.keywords import LIGHTGBM

# Those that are no parameter of hgbt's estimators, but that the translation reads.
OWN = {
    "alpha": "alpha",
    "scale_pos_weight": "scale_pos_weight",
    "is_unbalance": "is_unbalance unbalance unbalanced_sets",
    "poisson_max_delta_step": "poisson_max_delta_step",
    "num_class": "num_class num_classes",
    "eval_at": "eval_at ndcg_eval_at ndcg_at map_eval_at map_at",
    "first_metric_only": "first_metric_only",
    "min_delta": "early_stopping_min_delta",
    "verbose": "verbosity verbose",
    "class_weight": "class_weight",
    "importance_type": "importance_type",
}
NAMES = {name: own for own, names in (LIGHTGBM | OWN).items() for name in names.split()}
SEEDS = {"bagging_seed", "bagging_fraction_seed", "feature_fraction_seed", "extra_seed"}
SEEDS |= {"drop_seed", "data_random_seed", "data_seed", "objective_seed"}
# They say how LightGBM should work, and not what model it should make.
MOOT = {"force_col_wise", "force_row_wise", "deterministic", "feature_pre_filter", "metric_freq"}
MOOT |= {"histogram_pool_size", "hist_pool_size", "is_enable_sparse", "enable_sparse"}
MOOT |= {"silent", "verbose_eval", "save_binary"}
# Only these values are accepted. hgbt finds bins and splits on levels by its own rules.
FIXED: dict[str, Any] = {
    **dict.fromkeys(["subsample_for_bin", "bin_construct_sample_cnt"], 200_000),
    **dict.fromkeys(["device", "device_type"], "cpu"),
    **dict.fromkeys(["boost_from_average", "use_missing"], True),
    **dict.fromkeys(["zero_as_missing", "reg_sqrt", "uniform_drop", "xgboost_dart_mode"], False),
    **dict.fromkeys(["use_quantized_grad", "bagging_by_query"], False),
    **dict.fromkeys(["linear_lambda", "monotone_penalty", "cegb_penalty_split"], 0),
    **dict.fromkeys(["sigmoid", "pos_bagging_fraction", "neg_bagging_fraction"], 1),
    **{"min_data_in_bin": 3, "min_data_per_group": 100, "cat_l2": 10, "max_cat_to_onehot": 4},
    **{"tree_learner": "serial", "task": "train", "monotone_constraints_method": "basic"},
    "multi_error_top_k": 1,
}
OBJECTIVES = {
    "regression": {
        "squared_error": "regression regression_l2 l2 mean_squared_error mse l2_root "
        "root_mean_squared_error rmse",
        "absolute_error": "regression_l1 l1 mean_absolute_error mae",
        **{name: name for name in ("huber", "quantile", "poisson", "gamma", "tweedie")},
    },
    "classification": {"log_loss": "binary multiclass softmax"},
    "ranking": {"lambdarank": "lambdarank"},
}
SCHEMES = {"gbdt": "gradient", "gbrt": "gradient", "goss": "gradient", "dart": "dart"}
SCHEMES |= {"rf": "forest", "random_forest": "forest"}
ONLY_FOR = {
    "regression": ["tweedie_power"],
    "ranking": ["gain", "truncation", "normalize", "position_regularization"],
}
SPELLINGS = {"true": True, "+": True, "false": False, "-": False}
DEFAULT_ALPHA, POISSON_MARGIN = 0.9, 0.7


def gather(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values under one name each. An alias overrides a default of the constructor."""
    found = {NAMES[name]: value for name, value in defaults.items() if name in NAMES}
    sources: dict[str, str] = {}
    for name, value in given.items():
        if isinstance(value, str):
            value = SPELLINGS.get(value.lower(), value)
        if name in FIXED and value is not None and value != FIXED[name]:
            raise ValueError(f"hgbt cannot honour {name}={value!r}; leave it out.")
        if value is None or name in FIXED or name in MOOT or name in SEEDS:
            continue
        if name not in NAMES:
            raise ValueError(f"hgbt cannot honour the parameter {name!r}, if LightGBM has it.")
        if name in defaults and np.array_equal(value, defaults[name]):
            continue
        if (own := NAMES[name]) in sources and found[own] is not value and found[own] != value:
            raise ValueError(f"{sources[own]} and {name} are one parameter, but differ in value.")
        found[own], sources[own] = value, name
    seeds = [(name, int(given[name])) for name in sorted(SEEDS) if given.get(name) is not None]
    found["random_state"] = _to_seed(found["random_state"], seeds)
    return found


def _to_seed(state: Any, others: list[tuple[str, int]]) -> int:
    """Without a seed, LightGBM too always makes the same model."""
    if isinstance(state, np.random.RandomState | np.random.Generator):
        state = int.from_bytes(state.bytes(4))
    state = int(state or 0) % 2**32
    return zlib.crc32(repr(others).encode(), state) if others else state


def translate(found: Mapping[str, Any], task: str, n_classes: int) -> dict[str, Any]:
    """Return the parameters of hgbt's estimator."""
    own = {name: value for name, value in found.items() if name in LIGHTGBM}
    own |= _translate_loss(found, task, n_classes) | _translate_sampling(found)
    for name in "max_depth", "max_delta_step":
        own[name] = own[name] if own.get(name, 0) > 0 else None
    if own.get("max_drop", 1) <= 0:
        own["max_drop"] = 2**31 - 1
    own["min_samples_leaf"], own["n_jobs"] = max(1, own["min_samples_leaf"]), own["n_jobs"] or None
    for name in "monotonic_cst", "interaction_cst", "gain":
        if isinstance(text := own.get(name), str):
            own[name] = json.loads(f"[{text.strip('()')}]")
    if not any(own.get("monotonic_cst", [1])):
        del own["monotonic_cst"]
    for name in "extra_trees", "linear_leaves", "bundle_features", "normalize":
        if own.get(name) in (0, 1):
            own[name] = bool(own[name])
    # LightGBM, too, has no use for the parameters of another kind of model.
    unused = {name for other, names in ONLY_FOR.items() if other != task for name in names}
    unused |= {"n_iter_no_change", "metrics"}  # which callbacks see to
    own = {name: value for name, value in own.items() if name not in unused}
    return {"early_stopping": False, "max_categories_per_split": 32} | _match_sums(
        own, found, n_classes
    )


def _translate_loss(found: Mapping[str, Any], task: str, n_classes: int) -> dict[str, Any]:
    objective = found["loss"]
    if callable(objective):
        return {"loss": Objective(objective)}
    losses = {name: own for own, names in OBJECTIVES[task].items() for name in names.split()}
    if objective not in losses:
        raise ValueError(f"hgbt cannot honour objective={objective!r}; it has {list(losses)}.")
    if objective == "binary" and n_classes > 2:
        raise ValueError(f"objective='binary' needs two classes, but y has {n_classes}.")
    if found.get("num_class", 1) not in (1, n_classes):
        raise ValueError(f"num_class is {found['num_class']}, but y has {n_classes} classes.")
    own = {"loss": losses[objective]}
    if objective in ("huber", "quantile"):
        own["huber_delta" if objective == "huber" else "quantile"] = found.get(
            "alpha", DEFAULT_ALPHA
        )
    return own


def _translate_sampling(found: Mapping[str, Any]) -> dict[str, Any]:
    scheme, strategy = found["boosting"], found.get("sampling", "bagging")
    if scheme not in SCHEMES or strategy not in ("bagging", "goss"):
        raise ValueError(
            f"hgbt cannot honour boosting_type={scheme!r} with data_sample_strategy={strategy!r}."
        )
    is_bagged = found["subsample_period"] > 0 and found["subsample"] < 1
    if (is_goss := "goss" in (scheme, strategy)) and is_bagged:
        raise ValueError("GOSS cannot be combined with subsample and subsample_freq.")
    if SCHEMES[scheme] == "forest" and not (
        is_bagged or is_goss or found["max_features_per_tree"] < 1
    ):
        raise ValueError("A random forest needs subsample and subsample_freq, or colsample_bytree.")
    return {
        "boosting": SCHEMES[scheme],
        "sampling": "goss" if is_goss else "uniform" if is_bagged else None,
        "subsample": found["subsample"] if is_bagged else None,
        "subsample_period": found["subsample_period"] if is_bagged else 1,
    }


def _find_factors(own: Mapping[str, Any], found: Mapping[str, Any], n_classes: int) -> tuple:
    """LightGBM enlarges some hessians, and does not weigh a bagged row for those left out."""
    factor, share = 1.0, own["subsample"] or 1.0
    if own["loss"] == "poisson":
        factor = math.exp(found.get("poisson_max_delta_step", POISSON_MARGIN))
    elif own["loss"] == "log_loss" and n_classes > 2:
        factor = n_classes / (n_classes - 1)
    return factor, share


def unit_of_gains(own: Mapping[str, Any], found: Mapping[str, Any], n_classes: int) -> float:
    factor, share = _find_factors(own, found, n_classes)
    return share / factor


def _match_sums(own: dict[str, Any], found: Mapping[str, Any], n_classes: int) -> dict[str, Any]:
    factor, share = _find_factors(own, found, n_classes)
    rate = own["learning_rate"]
    return own | {
        "learning_rate": [each / factor for each in rate]
        if isinstance(rate, Sequence)
        else rate / factor,
        "max_delta_step": own["max_delta_step"] and own["max_delta_step"] * factor,
        "l1_regularization": own["l1_regularization"] / share,
        "l2_regularization": own["l2_regularization"] / share / factor,
        "min_hessian_leaf": own["min_hessian_leaf"] / share / factor,
        "min_split_gain": own["min_split_gain"] / share * factor,
    }


class Objective:
    """A user's `f(y_true, y_pred[, weight[, group]])`. hgbt applies the weights to its results."""

    def __init__(self, function: Callable) -> None:
        self.function, self.n_arguments = function, len(inspect.signature(function).parameters)

    def __call__(self, y: Any, raw: Any, qid: Any = None) -> Any:
        sizes = None if qid is None else np.bincount(qid)
        return self.function(*(y, raw, np.ones(len(y)), sizes)[: self.n_arguments])
