"""Says in hgbt's parameters how a model was trained. As always, `fit` checks their values."""

import re
from collections.abc import Mapping
from typing import Any

from hgbt.importers.numbers import finite, one, reals, wholes
from hgbt.model.stored import require
from hgbt.table.levels import MAX_BINS

# The parameters that mean the same, by their names there.
LIGHTGBM = {
    "learning_rate": "learning_rate",
    "lambda_l1": "l1_regularization",
    "lambda_l2": "l2_regularization",
    "min_gain_to_split": "min_split_gain",
    "min_sum_hessian_in_leaf": "min_hessian_leaf",
    "feature_fraction": "max_features_per_tree",
    "feature_fraction_bynode": "max_features",
    "cat_smooth": "category_smoothing",
}
LIGHTGBM_COUNTS = {
    "num_leaves": "max_leaf_nodes",
    "min_data_in_leaf": "min_samples_leaf",
    "max_cat_threshold": "max_categories_per_split",
}
LIGHTGBM_OBJECTIVES = {
    "huber": {"alpha": "huber_delta"},
    "quantile": {"alpha": "quantile"},
    "tweedie": {"tweedie_variance_power": "tweedie_power"},
}
XGBOOST = {
    "eta": "learning_rate",
    "alpha": "l1_regularization",
    "lambda": "l2_regularization",
    "gamma": "min_split_gain",
    "min_child_weight": "min_hessian_leaf",
    "colsample_bytree": "max_features_per_tree",
}
# A model file holds none of these, and XGBoost itself goes on with its defaults.
XGBOOST_DEFAULTS = {
    "eta": "0.3",
    "lambda": "1",
    "min_child_weight": "1",
    "max_depth": "6",
    "max_bin": "256",
}


class Settings:
    """Another library's parameters, all of which are text."""

    def __init__(self, texts: Mapping[str, Any]) -> None:
        self.texts = texts

    def text(self, name: str) -> str:
        text = self.texts.get(name, "")
        require(isinstance(text, str), f"{name!r} must be text")
        return text

    def real(self, name: str, default: float = 0.0) -> float:
        """XGBoost prints 0.3 in float32 as 0.300000012."""
        return float(f"{one(reals, self.texts, name):.7g}") if name in self.texts else default

    def whole(self, name: str, default: int = 0) -> int:
        return one(wholes, self.texts, name, -(2**32), 2**32) if name in self.texts else default

    def numbers(self, name: str) -> list[float]:
        return finite(re.sub(r"[][(),]", " ", self.text(name)), name).tolist()

    def rename(self, names: Mapping[str, str]) -> dict[str, Any]:
        return {ours: self.real(name) for name, ours in names.items() if name in self.texts}


def translate_lightgbm(objective: str, texts: Mapping[str, str]) -> dict[str, Any]:
    given = Settings(texts)
    ours = given.rename(LIGHTGBM | LIGHTGBM_OBJECTIVES.get(objective, {})) | _limits(given)
    ours |= {
        own: max(1, given.whole(name)) for name, own in LIGHTGBM_COUNTS.items() if name in texts
    }
    ours["extra_trees"] = bool(given.whole("extra_trees"))
    if "goss" in (given.text("data_sample_strategy"), given.text("boosting")):
        ours |= given.rename({name: name for name in ("top_rate", "other_rate")})
        ours["sampling"] = "goss"
    elif given.whole("bagging_freq") > 0 and given.real("bagging_fraction", 1) < 1:
        ours["subsample"] = given.real("bagging_fraction")
    if objective == "lambdarank":
        ours["truncation"] = given.whole("lambdarank_truncation_level", 30)
        ours["normalize"] = bool(given.whole("lambdarank_norm", 1))
        ours["gain"] = given.numbers("label_gain") or "exponential"
    return ours


def translate_xgboost(objective: str, texts: Mapping[str, Any]) -> dict[str, Any]:
    given = Settings({**XGBOOST_DEFAULTS, **texts})
    ours = given.rename(XGBOOST) | _limits(given)
    ours["max_leaf_nodes"], ours["min_samples_leaf"] = given.whole("max_leaves") or None, 1
    ours["grow_policy"] = "leafwise" if given.text("grow_policy") == "lossguide" else "depthwise"
    ours["max_features"] = given.real("colsample_bylevel", 1) * given.real("colsample_bynode", 1)
    if given.real("subsample", 1) < 1:
        ours["subsample"] = given.real("subsample")
    if objective == "reg:tweedie":
        ours |= given.rename({"tweedie_variance_power": "tweedie_power"})
    elif objective == "reg:quantileerror":
        quantiles = [float(f"{each:.7g}") for each in given.numbers("quantile_alpha")]
        ours["quantile"] = quantiles[0] if len(quantiles) == 1 else quantiles
    elif objective == "rank:ndcg" and not given.whole("ndcg_exp_gain", 1):
        ours["gain"] = "linear"
    return ours


def _limits(given: Settings) -> dict[str, Any]:
    """Both libraries have these names, and take zero for no limit."""
    ours: dict[str, Any] = {"max_bins": min(given.whole("max_bin", 255), MAX_BINS)}
    if given.whole("max_depth") > 0:
        ours["max_depth"] = given.whole("max_depth")
    if given.real("max_delta_step") > 0:
        ours["max_delta_step"] = given.real("max_delta_step")
    if any(directions := given.numbers("monotone_constraints")):
        ours["monotonic_cst"] = dict(enumerate(map(int, directions)))
    if groups := re.findall(r"\[([\d, ]+)\]", given.text("interaction_constraints")):
        ours["interaction_cst"] = [
            wholes(group.replace(",", " "), "interaction_constraints").tolist() for group in groups
        ]
    return ours
