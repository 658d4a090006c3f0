"""The parameters that the three estimators share. `HistGBRegressor`'s docstring explains them."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, Field, dataclass, field, fields
from functools import cache
from typing import Any, dataclass_transform

from hgbt.boosting.schemes import SCHEMES
from hgbt.estimators.constraints import (
    AUTO,
    BOOL,
    COLUMN,
    DICT,
    FUNCTION,
    GENERATOR,
    JOBS,
    LIST,
    MAX_MEMBERS,
    MEMBERS,
    NAME,
    NON_NEGATIVE,
    NONE,
    RATES,
    SCORER,
    SHARE,
    SPLITTER,
    Constraint,
    InvalidParameterError,
    integer,
    key_of,
    one_of,
    real,
)
from hgbt.estimators.keywords import names_equivalents
from hgbt.learners.recipe import TreeSettings
from hgbt.learners.sampling import SamplingSettings
from hgbt.table.checks import is_list
from hgbt.table.levels import MAX_BINS
from hgbt.training.config import MAX_LEAVES


@dataclass_transform(eq_default=False)
def estimator[Class: type](kind: Class) -> Class:
    """A dataclass writes scikit-learn's kind of constructor, so a parameter is listed once."""
    made: Any = dataclass(repr=False, eq=False)(kind)
    made.__init__ = names_equivalents(made.__init__)
    return made


def parameter(default: Any, *accepted: Constraint) -> Any:
    """Declare a parameter, whose value must meet one of some constraints."""
    return field(default=default, metadata={"accepted": accepted})


@estimator
class Parameters:
    loss: Any
    _: KW_ONLY
    learning_rate: Any = parameter(0.1, real("(0, inf)"), AUTO, RATES, FUNCTION)
    max_iter: int | str = parameter(100, integer(1), AUTO)
    max_leaf_nodes: int | str | None = parameter(31, integer(2, MAX_LEAVES), AUTO, NONE)
    max_depth: int | None = parameter(None, integer(1), NONE)
    min_samples_leaf: int | str = parameter(20, integer(1), AUTO)
    l2_regularization: float | str = parameter(0.0, NON_NEGATIVE, AUTO)
    max_features: float | str = parameter(1.0, SHARE, AUTO)
    max_bins: int | str = parameter(255, integer(2, MAX_BINS), AUTO)
    categorical_features: Any = parameter("from_dtype", one_of("from_dtype"), LIST, NONE)
    monotonic_cst: Any = parameter(None, LIST, DICT, NONE)
    interaction_cst: Any = parameter(None, one_of("pairwise", "no_interactions"), LIST, NONE)
    warm_start: bool = parameter(False, BOOL)
    early_stopping: bool | str = parameter("auto", AUTO, BOOL)
    scoring: Any = parameter("loss", SCORER, FUNCTION, NONE)
    metrics: Any = parameter(None, NAME, FUNCTION, LIST, DICT, NONE)
    validation_fraction: Any = parameter(0.1, real("(0, 1)"), integer(1), SPLITTER, AUTO, NONE)
    n_iter_no_change: int = parameter(10, integer(1))
    tol: float = parameter(1e-7, NON_NEGATIVE)
    verbose: int = parameter(0, integer(0), BOOL)
    random_state: Any = parameter(None, integer(0, 2**32 - 1), GENERATOR, NONE)
    n_jobs: int | None = parameter(None, JOBS, NONE)
    grow_policy: str = parameter("leafwise", one_of("leafwise", "depthwise"))
    l1_regularization: float = parameter(0.0, NON_NEGATIVE)
    min_split_gain: float = parameter(0.0, NON_NEGATIVE)
    min_hessian_leaf: float = parameter(1e-3, NON_NEGATIVE)
    max_delta_step: float | str | None = parameter("auto", AUTO, real("(0, inf]"), NONE)
    sampling: str | None = parameter("auto", one_of("auto", "goss", "mvs", "uniform"), NONE)
    top_rate: float = parameter(0.2, real("[0, 1]"))
    other_rate: float = parameter(0.1, real("[0, 1]"))
    subsample: float | str | None = parameter(None, SHARE, AUTO, NONE)
    subsample_period: int = parameter(1, integer(1))
    max_features_per_tree: float = parameter(1.0, SHARE)
    bundle_features: bool = parameter(True, BOOL)
    max_conflict_rate: float = parameter(0.0, real("[0, 1)"))
    category_smoothing: float = parameter(10.0, NON_NEGATIVE)
    max_categories_per_split: int = parameter(8, integer(1, MAX_BINS))
    min_samples_category: int = parameter(10, integer(1))
    target_statistics: bool = parameter(False, BOOL)
    date_features: bool = parameter(True, BOOL)
    text_features: bool = parameter(False, BOOL)
    arithmetic_features: bool = parameter(False, BOOL)
    extra_trees: bool = parameter(False, BOOL)
    shared_trees: bool | str = parameter(False, BOOL, AUTO)
    linear_start: bool = parameter(False, BOOL)
    linear_leaves: bool = parameter(False, BOOL)
    path_smoothing: float = parameter(0.0, NON_NEGATIVE)
    boosting: str = parameter("gradient", key_of(SCHEMES))
    drop_rate: float = parameter(0.1, real("[0, 1]"))
    max_drop: int = parameter(50, integer(1))
    skip_drop: float = parameter(0.5, real("[0, 1]"))
    ensemble: Any = parameter(None, integer(1, MAX_MEMBERS), MEMBERS, NONE)
    offset_column: int | str | None = parameter(None, COLUMN, NONE)


def declarations(kind: type) -> dict[str, Field]:
    """Return the parameters of one of our estimators or, for a user's subclass, of its base."""
    return _fields_of(next(base for base in kind.__mro__ if "_task" in vars(base)))


@cache
def _fields_of(kind: Any) -> dict[str, Field]:
    return {each.name: each for each in fields(kind)}


def check_parameters(kind: type, values: Mapping[str, Any]) -> None:
    declared = declarations(kind)
    for name, value in values.items():
        if value is declared[name].default:
            continue
        accepted = declared[name].metadata["accepted"]
        if not any(constraint.fits(value) for constraint in accepted):
            wanted = " or ".join(constraint.description for constraint in accepted)
            raise InvalidParameterError(
                f"The {name!r} parameter of {kind.__name__} must be {wanted}. "
                f"Got {value!r} instead."
            )


def check_members(kind: type, ensemble: Any) -> None:
    """Members share their rows, their loss and their constraints, so they may differ in no more."""
    sections = TreeSettings, SamplingSettings
    allowed = {each.name for section in sections for each in fields(section)}
    allowed |= {"max_bins", "linear_start", "arithmetic_features"}
    for changes in ensemble if is_list(ensemble) else ():
        if others := sorted(map(str, changes.keys() - allowed)):
            raise InvalidParameterError(
                f"A member of the ensemble sets {others}, but members may differ only in "
                f"{sorted(allowed)}."
            )
        check_parameters(kind, changes)
