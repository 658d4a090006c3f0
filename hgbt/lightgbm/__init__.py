"""LightGBM's scikit-learn interface, on hgbt's engine: `import hgbt.lightgbm as lgb`."""

from typing import Any

from hgbt.lightgbm.callbacks import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from hgbt.lightgbm.estimators import LGBMClassifier, LGBMRanker, LGBMRegressor

__all__ = [
    "EarlyStopException",
    "LGBMClassifier",
    "LGBMRanker",
    "LGBMRegressor",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]

_INSTEAD = {
    "train": "LGBMRegressor, LGBMClassifier or LGBMRanker",
    "Dataset": "the arguments of an estimator's fit",
    "cv": "hgbt.cross_fit",
    "Booster": "hgbt.from_lightgbm",
    "plot_importance": "hgbt.plot.importances",
    "plot_metric": "hgbt.plot.learning_curves",
    "plot_tree": "hgbt.plot.tree",
}


def __getattr__(name: str) -> Any:
    advice = f"; use {_INSTEAD[name]}" if name in _INSTEAD else ""
    raise AttributeError(f"module 'hgbt.lightgbm' has no attribute {name!r}{advice}")
