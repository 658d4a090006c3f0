"""hgbt and its peers, set up from hgbt's parameters. A peer that lacks one is left out."""

import json

import lightgbm
import xgboost
from scipy import sparse
from sklearn import ensemble
from sklearn.model_selection import train_test_split

import hgbt

DEFAULTS = {"max_iter": 100, "max_leaf_nodes": 31, "early_stopping": False, "random_state": 0}
QUANTIZED = "lightgbm quantized"  # reported beside the peers, since it changes the method
LIGHTGBM_LOSSES = {"squared_error": "l2", "absolute_error": "l1"}
XGBOOST_LOSSES = {
    "squared_error": "reg:squarederror",
    "absolute_error": "reg:absoluteerror",
    "huber": "reg:pseudohubererror",
    "quantile": "reg:quantileerror",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
}


def make_lightgbm(given, is_regression, n_threads, **style):
    chosen = {
        "n_estimators": given["max_iter"],
        "num_leaves": given["max_leaf_nodes"],
        "feature_fraction_bynode": given.get("max_features"),
        "monotone_constraints": given.get("monotonic_cst"),
        "interaction_constraints": given.get("interaction_cst"),
        "objective": LIGHTGBM_LOSSES.get(given.get("loss"), given.get("loss")),
        "alpha": given.get("quantile", given.get("huber_delta")),
        "early_stopping_round": 10 if given["early_stopping"] else None,
    }
    if given.get("sampling") == "goss":
        chosen["data_sample_strategy"] = "goss"
    elif given.get("sampling"):  # its nearest to MVS is a uniform sample of the same size
        chosen |= {"subsample": given["subsample"], "subsample_freq": 1}
    kind = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
    chosen = {name: value for name, value in chosen.items() if value is not None}
    return kind(**chosen, **style, n_jobs=n_threads, verbose=-1)


def make_xgboost(given, is_regression, n_threads):
    """It has no GOSS, so takes all rows, and its Huber loss is a smoothed one."""
    chosen = {
        "colsample_bynode": given.get("max_features"),
        "monotone_constraints": tuple(given.get("monotonic_cst", ())) or None,
        "interaction_constraints": json.dumps(given["interaction_cst"])
        if "interaction_cst" in given
        else None,
        "objective": XGBOOST_LOSSES.get(given.get("loss")),
        "quantile_alpha": given.get("quantile"),
        "huber_slope": given.get("huber_delta"),
        "subsample": given.get("subsample"),
        "early_stopping_rounds": 10 if given["early_stopping"] else None,
    }
    return (xgboost.XGBRegressor if is_regression else xgboost.XGBClassifier)(
        **{name: value for name, value in chosen.items() if value is not None},
        n_estimators=given["max_iter"],
        max_leaves=given["max_leaf_nodes"],
        learning_rate=0.1,
        max_depth=0,
        grow_policy="lossguide",
        tree_method="hist",
        reg_lambda=0,
        enable_categorical=True,
        n_jobs=n_threads,
    )


def make_sklearn(given, is_regression, X):
    levels = [len(getattr(dtype, "categories", ())) for dtype in getattr(X, "dtypes", ())]
    lacks_loss = given.get("loss") in ("huber", "tweedie")
    if lacks_loss or "sampling" in given or sparse.issparse(X) or max(levels, default=0) > 255:
        return None
    if is_regression:
        return ensemble.HistGradientBoostingRegressor(**given)
    return ensemble.HistGradientBoostingClassifier(**given)


def make_models(parameters, is_regression, n_threads, X):
    """scikit-learn's threads are set by `threadpoolctl`."""
    given = DEFAULTS | parameters
    ours = hgbt.HistGBRegressor if is_regression else hgbt.HistGBClassifier
    models = {
        "hgbt": ours(**given, n_jobs=n_threads),
        "lightgbm rows": make_lightgbm(given, is_regression, n_threads, force_row_wise=True),
        "lightgbm columns": make_lightgbm(given, is_regression, n_threads, force_col_wise=True),
        "xgboost": make_xgboost(given, is_regression, n_threads),
        "scikit-learn": make_sklearn(given, is_regression, X),
        QUANTIZED: make_lightgbm(given, is_regression, n_threads, use_quantized_grad=True),
    }
    return {name: model for name, model in models.items() if model is not None}


def fit(model, X, y, weights):
    """Fit, holding out a tenth of the rows for a peer that needs them to stop early."""
    settings = model.get_params()
    if not (settings.get("early_stopping_round") or settings.get("early_stopping_rounds")):
        return model.fit(X, y, sample_weight=weights)
    X, X_val, y, y_val = train_test_split(X, y, test_size=0.1, random_state=0)
    quiet = {"verbose": False} if isinstance(model, xgboost.XGBModel) else {}
    return model.fit(X, y, eval_set=[(X_val, y_val)], **quiet)
