"""Histogram gradient boosting in Python and Numba, behind scikit-learn estimators."""

from importlib import import_module
from typing import Any

from hgbt.estimators.classifier import HistGBClassifier
from hgbt.estimators.regressor import HistGBRegressor

__version__ = "0.1.0"
__all__ = ["HistGBClassifier", "HistGBRegressor"]
_HOMES = {"HistGBRanker": "ranker", "load": "storing", "preset": "presets"}


def __getattr__(name: str) -> Any:
    if name in ("export", "metrics", "plot"):
        return import_module(f"hgbt.{name}")
    if name in _HOMES:
        return getattr(import_module(f"hgbt.estimators.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hgbt' has no attribute {name!r}")
