"""Named sets of parameters."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "accurate": {
        "max_iter": "auto",
        "learning_rate": "auto",
        "max_leaf_nodes": "auto",
        "min_samples_leaf": "auto",
        "validation_fraction": "auto",
        "sampling": "mvs",
        "subsample": "auto",
        "max_features": "auto",
        "l2_regularization": "auto",
        "tol": 1e-4,
        "target_statistics": True,
    },
}


def preset(name: str) -> dict[str, Any]:
    """Return a set of parameters for any of the estimators.

    Parameters
    ----------
    name : {"accurate"}
        "accurate" spends several times a default fit's time for a lower test loss, with no tuning.

    Returns
    -------
    parameters : dict
        A new dict. Use it as in ``HistGBClassifier(**preset("accurate"))``, or change some of it
        as in ``preset("accurate") | {"learning_rate": 0.02}``.
    """
    if not isinstance(name, str) or name not in PRESETS:
        raise ValueError(f"There is no preset {name!r}; choose from {list(PRESETS)}.")
    return dict(PRESETS[name])
