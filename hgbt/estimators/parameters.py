"""The values that each parameter may take."""

from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer_names

from hgbt.table.levels import MAX_BINS

MAX_LEAVES = 2**24
MAX_THREADS = 1024


class Constraint(NamedTuple):
    description: str
    fits: Callable[[Any], bool]


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def integer(low: int, high: int = 2**31 - 1) -> Constraint:
    span = f"of at least {low}" if high == 2**31 - 1 else f"from {low} to {high}"
    return Constraint(
        f"an int {span}",
        lambda v: isinstance(v, Integral) and not _is_bool(v) and low <= int(v) <= high,
    )


def real(interval: str) -> Constraint:
    """Accept the numbers of an interval that is written as in `(0, 1]`."""
    low, high = map(float, interval[1:-1].split(","))
    ends = [end for end, sign in ((low, interval[0]), (high, interval[-1])) if sign in "[]"]
    return Constraint(
        f"a number in {interval}",
        lambda v: isinstance(v, Real) and not _is_bool(v) and (low < float(v) < high or v in ends),
    )


def one_of(*options: str) -> Constraint:
    return Constraint(", ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options)


def is_splitter(value: Any) -> bool:
    return hasattr(value, "get_n_splits")


def _is_list(value: Any) -> bool:
    return (
        isinstance(value, Collection)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


NONE = Constraint("None", lambda v: v is None)
AUTO = one_of("auto")
BOOL = Constraint("a bool", _is_bool)
FUNCTION = Constraint("a function", callable)
LIST = Constraint("a list", _is_list)
DICT = Constraint("a dict", lambda v: isinstance(v, Mapping))
COLUMN = Constraint("a column's name or position", lambda v: isinstance(v, str | Integral))
NON_NEGATIVE, SHARE, QUANTILE = real("[0, inf)"), real("(0, 1]"), real("(0, 1)")
QUANTILES = Constraint(
    "a list of such numbers", lambda v: _is_list(v) and len(v) > 0 and all(map(QUANTILE.fits, v))
)
SCORER = Constraint(
    "'loss', the name of a scorer",
    lambda v: isinstance(v, str) and (v == "loss" or v in get_scorer_names()),
)
JOBS = Constraint(
    f"a non-zero int up to {MAX_THREADS}",
    lambda v: integer(-MAX_THREADS, MAX_THREADS).fits(v) and v != 0,
)

COMMON_CONSTRAINTS = {
    "learning_rate": [real("(0, inf)"), AUTO],
    "max_iter": [integer(1), AUTO],
    "max_leaf_nodes": [integer(2, MAX_LEAVES), AUTO, NONE],
    "max_depth": [integer(1), NONE],
    "min_samples_leaf": [integer(1), AUTO],
    "l2_regularization": [NON_NEGATIVE, AUTO],
    "max_features": [SHARE, AUTO],
    "max_bins": [integer(2, MAX_BINS)],
    "categorical_features": [one_of("from_dtype"), LIST, NONE],
    "monotonic_cst": [LIST, DICT, NONE],
    "interaction_cst": [one_of("pairwise", "no_interactions"), LIST, NONE],
    "warm_start": [BOOL],
    "early_stopping": [AUTO, BOOL],
    "scoring": [SCORER, FUNCTION, NONE],
    "validation_fraction": [
        QUANTILE,
        integer(1),
        Constraint("a splitter", is_splitter),
        AUTO,
        NONE,
    ],
    "n_iter_no_change": [integer(1)],
    "tol": [NON_NEGATIVE],
    "verbose": [integer(0), BOOL],
    "random_state": [
        integer(0, 2**32 - 1),
        Constraint("a RandomState", lambda v: isinstance(v, np.random.RandomState)),
        NONE,
    ],
    "n_jobs": [JOBS, NONE],
    "grow_policy": [one_of("leafwise", "depthwise")],
    "l1_regularization": [NON_NEGATIVE],
    "min_split_gain": [NON_NEGATIVE],
    "min_hessian_leaf": [NON_NEGATIVE],
    "max_delta_step": [AUTO, real("(0, inf]"), NONE],
    "sampling": [one_of("auto", "goss", "mvs", "uniform"), NONE],
    "top_rate": [real("[0, 1]")],
    "other_rate": [real("[0, 1]")],
    "subsample": [SHARE, AUTO, NONE],
    "max_features_per_tree": [SHARE],
    "bundle_features": [BOOL],
    "max_conflict_rate": [real("[0, 1)")],
    "category_smoothing": [NON_NEGATIVE],
    "max_categories_per_split": [integer(1, MAX_BINS)],
    "min_samples_category": [integer(1)],
    "target_statistics": [BOOL],
    "offset_column": [COLUMN, NONE],
}


def check_parameters(estimator: Any, constraints: Mapping[str, list[Constraint]]) -> None:
    for name, accepted in constraints.items():
        value = getattr(estimator, name)
        if not any(constraint.fits(value) for constraint in accepted):
            wanted = " or ".join(constraint.description for constraint in accepted)
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {wanted}. "
                f"Got {value!r} instead."
            )
