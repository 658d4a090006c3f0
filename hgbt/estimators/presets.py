"""Named sets of parameters."""

from copy import deepcopy
from typing import Any

SHARED: dict[str, Any] = {
    "max_iter": "auto",
    "max_leaf_nodes": "auto",
    "min_samples_leaf": "auto",
    "validation_fraction": "auto",
    "max_features": "auto",
    "l2_regularization": "auto",
    "max_bins": "auto",
    "shared_trees": "auto",
    "tol": 1e-3,
    "target_statistics": True,
    "text_features": True,
    "arithmetic_features": True,
    "linear_start": True,
}

# Members only ever turn those last two off, so that a user who does has turned them off for all.
NO_START, NO_FORMULAS = {"linear_start": False}, {"arithmetic_features": False}
COARSE = {"max_bins": 63}
RANDOM = {"extra_trees": True}
DEEP = NO_START | NO_FORMULAS | COARSE | RANDOM | {"max_leaf_nodes": 100, "max_features": 0.7}
RANDOM_WITH_FORMULAS = NO_START | COARSE | RANDOM | {"max_leaf_nodes": 64}
MEMBERS = [NO_FORMULAS, NO_START | COARSE, DEEP]

PRESETS: dict[str, dict[str, Any]] = {
    "accurate": SHARED | {"learning_rate": 0.1, "ensemble": MEMBERS},
    "best": SHARED | {"learning_rate": 0.06, "ensemble": [*MEMBERS, RANDOM_WITH_FORMULAS]},
}


def preset(name: str) -> dict[str, Any]:
    """Return a set of parameters for any of the estimators.

    Parameters
    ----------
    name : {"accurate", "best"}
        Both derive features and fit an ensemble, for a lower test loss with no tuning. "best" takes
        two to three times as long as "accurate".

    Returns
    -------
    parameters : dict
        A new dict. Use it as in ``HistGBClassifier(**preset("accurate"))``, or change some of it
        as in ``preset("accurate") | {"learning_rate": 0.02}``.
    """
    if not isinstance(name, str) or name not in PRESETS:
        raise ValueError(f"There is no preset {name!r}; choose from {list(PRESETS)}.")
    return deepcopy(PRESETS[name])
