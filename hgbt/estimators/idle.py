"""Warns of parameters that were set, but that the others leave without effect."""

import warnings
from collections.abc import Callable, Collection
from typing import Any

from hgbt.estimators.presets import PRESETS
from hgbt.learners.sampling import DEFAULT_SUBSAMPLE

# A parameter, the one that decides whether it is used, and the test of that one's value.
RULES: list[tuple[str, str, Callable[[Any], bool]]] = [
    ("quantile", "loss", lambda loss: loss == "quantile"),
    ("class_order", "loss", lambda loss: loss == "ordinal"),
    ("huber_delta", "loss", lambda loss: loss == "huber"),
    ("tweedie_power", "loss", lambda loss: loss == "tweedie"),
    ("truncation", "loss", lambda loss: not callable(loss)),
    ("normalize", "loss", lambda loss: not callable(loss)),
    ("top_rate", "sampling", lambda sampling: sampling == "goss"),
    ("other_rate", "sampling", lambda sampling: sampling == "goss"),
    ("subsample", "sampling", lambda sampling: sampling not in ("goss", None)),
    ("subsample_period", "sampling", lambda sampling: sampling in ("auto", "uniform")),
    ("learning_rate", "boosting", lambda boosting: boosting != "forest"),
    ("drop_rate", "boosting", lambda boosting: boosting == "dart"),
    ("max_drop", "boosting", lambda boosting: boosting == "dart"),
    ("skip_drop", "boosting", lambda boosting: boosting == "dart"),
    ("max_conflict_rate", "bundle_features", bool),
    ("scoring", "early_stopping", bool),
    ("validation_fraction", "early_stopping", bool),
    ("n_iter_no_change", "early_stopping", bool),
    ("tol", "early_stopping", bool),
]


def warn_of_idle_parameters(estimator: Any, used: Collection[str] = ()) -> None:
    """`used` are those that the fit is known to need."""
    for name, decider, is_used in RULES:
        value = None if name in used else getattr(estimator, name, None)
        if value is None or is_used(choice := getattr(estimator, decider)):
            continue
        unchosen = [getattr(type(estimator), name), *(each.get(name) for each in PRESETS.values())]
        unchosen += [DEFAULT_SUBSAMPLE] * (name == "subsample")
        if not isinstance(value, str | float | int) or value not in unchosen:
            message = f"{name}={value!r} has no effect, since {decider}={choice!r}."
            warnings.warn(message, stacklevel=6)  # the caller of `fit`
