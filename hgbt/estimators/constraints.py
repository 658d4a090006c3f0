"""The values that each parameter may take."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer_names

from hgbt.table.checks import is_list
from hgbt.training.splits import is_splitter

MAX_THREADS, MAX_MEMBERS = 1024, 100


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


def key_of(table: Mapping[str, Any]) -> Constraint:
    return Constraint(", ".join(map(repr, table)), lambda v: isinstance(v, str) and v in table)


def one_of(*options: str) -> Constraint:
    return key_of(dict.fromkeys(options))


NONE = Constraint("None", lambda v: v is None)
AUTO = one_of("auto")
BOOL = Constraint("a bool", _is_bool)
FUNCTION = Constraint("a function", callable)
NAME = Constraint("a name", lambda v: isinstance(v, str))
LIST = Constraint("a list", is_list)
DICT = Constraint("a dict", lambda v: isinstance(v, Mapping))
COLUMN = Constraint("a column's name or position", lambda v: isinstance(v, str | Integral))
NON_NEGATIVE, SHARE, QUANTILE = real("[0, inf)"), real("(0, 1]"), real("(0, 1)")
QUANTILES = Constraint(
    "a list of such numbers", lambda v: is_list(v) and len(v) > 0 and all(map(QUANTILE.fits, v))
)
RATES = Constraint(
    "a list of rates", lambda v: is_list(v) and len(v) > 0 and all(map(NON_NEGATIVE.fits, v))
)
MEMBERS = Constraint(
    f"a list of 1 to {MAX_MEMBERS} dicts",
    lambda v: is_list(v) and 0 < len(v) <= MAX_MEMBERS and all(map(DICT.fits, v)),
)
SCORER = Constraint(
    "'loss', the name of a scorer",
    lambda v: isinstance(v, str) and (v == "loss" or v in get_scorer_names()),
)
JOBS = Constraint(
    f"a non-zero int up to {MAX_THREADS}",
    lambda v: integer(-MAX_THREADS, MAX_THREADS).fits(v) and v != 0,
)

SPLITTER = Constraint("a splitter", is_splitter)
GENERATOR = Constraint("a RandomState", lambda v: isinstance(v, np.random.RandomState))
