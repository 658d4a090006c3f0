"""Small models of other libraries, which between them have every kind of part."""

from functools import cache

import lightgbm
import numpy as np
import xgboost

import hgbt
from tests.importers.tables import CODED, make_array, make_frame, make_target

LIGHTGBM = {"n_estimators": 3, "num_leaves": 6, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
XGBOOST = {"n_estimators": 3, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}
TYPES = ["q"] * CODED + ["c"]
GROUPS = {"group": [20] * 20}
# An estimator, the maker of its table, its kind of target, and more arguments of its `fit`.
SOURCES = {
    "lightgbm frame": (lightgbm.LGBMClassifier(**LIGHTGBM), make_frame, "grades", {}),
    "lightgbm zeros": (
        lightgbm.LGBMRegressor(objective="poisson", zero_as_missing=True, **LIGHTGBM),
        make_frame,
        "positive",
        {},
    ),
    "lightgbm linear": (
        lightgbm.LGBMClassifier(linear_tree=True, **LIGHTGBM),
        make_array,
        "binary",
        {"categorical_feature": [CODED]},
    ),
    "lightgbm ranker": (lightgbm.LGBMRanker(**LIGHTGBM), make_array, "grades", GROUPS),
    "xgboost frame": (xgboost.XGBClassifier(booster="dart", **XGBOOST), make_frame, "grades", {}),
    "xgboost marker": (
        xgboost.XGBRegressor(missing=0, feature_types=TYPES, num_parallel_tree=2, **XGBOOST),
        make_array,
        "real",
        {},
    ),
    "xgboost vectors": (
        xgboost.XGBRegressor(multi_strategy="multi_output_tree", **XGBOOST),
        make_array,
        "three",
        {},
    ),
    "xgboost quantiles": (
        xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.45, 0.5], **XGBOOST),
        make_array,
        "real",
        {},
    ),
    "xgboost ranker": (xgboost.XGBRanker(**XGBOOST), make_array, "grades", GROUPS),
}


@cache
def fitted(name):
    """Return the other library's estimator, X, y and the arguments of hgbt's `fit`."""
    estimator, make_table, target, arguments = SOURCES[name]
    X, signal = make_table(0)
    y = make_target(target, signal)
    ours = {"qid": np.arange(len(y)) // 20} if "group" in arguments else {}
    return estimator.fit(X, y, **arguments), X, y, ours


def importer_of(name):
    return hgbt.from_lightgbm if name.startswith("lightgbm") else hgbt.from_xgboost


def imported(name):
    return importer_of(name)(fitted(name)[0])
