"""Histogram gradient boosting in Python and Numba, behind scikit-learn estimators."""

from importlib import import_module
from typing import Any

from hgbt import metrics
from hgbt.estimators.classifier import HistGBClassifier
from hgbt.estimators.cross_fit import cross_fit
from hgbt.estimators.importing import from_lightgbm, from_xgboost
from hgbt.estimators.presets import preset
from hgbt.estimators.pruning import OptunaPruning
from hgbt.estimators.ranker import HistGBRanker
from hgbt.estimators.regressor import HistGBRegressor
from hgbt.estimators.storing import load
from hgbt.estimators.survival import HistGBSurvival

__version__ = "0.1.0"
__all__ = [
    "HistGBClassifier",
    "HistGBRanker",
    "HistGBRegressor",
    "HistGBSurvival",
    "OptunaPruning",
    "cross_fit",
    "from_lightgbm",
    "from_xgboost",
    "load",
    "metrics",
    "preset",
]


def __getattr__(name: str) -> Any:
    if name in ("export", "lightgbm", "plot"):  # few need them, or they need optional libraries
        return import_module(f"hgbt.{name}")
    raise AttributeError(f"module 'hgbt' has no attribute {name!r}")
