"""One column of the user's X, as numbers or as codes into its distinct values."""

import datetime
import decimal
import numbers
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from narwhals.dependencies import get_pandas

from hgbt.jit.views import Array

Kind = Literal["number", "time", "duration", "level"]
Level = str | int | float
EPOCH = datetime.datetime(1970, 1, 1)
ZONE_KINDS = "naive", "UTC", "local"
EXACT_INTEGERS = 2**53  # below which float64 tells them apart
NUMBER_TYPES = {float, int, bool, type(None), *(np.dtype(code).type for code in "?bhilqBHILQefd")}


@dataclass(frozen=True)
class Column:
    """If `distinct` is given, `values` index it, and -1 is missing. Times are in seconds."""

    kind: Kind
    values: Array
    distinct: list | None = None
    zone: datetime.tzinfo | None = None  # if the column's type has one

    @classmethod
    def of_array(cls, values: Array) -> Column:
        if values.dtype.kind == "M":
            return cls("time", (values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
        if values.dtype.kind == "m":
            return cls("duration", values / np.timedelta64(1, "s"))
        if values.dtype.kind in "biuf":
            return cls("number", values)
        if values.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if values.dtype.kind == "O" and NUMBER_TYPES.issuperset(map(type, values)):
            floats = values.astype(np.float64)
            if not outgrows_floats(floats):  # or identifiers would merge
                return cls("number", floats)
        return cls.of_objects(*factorize(values))

    @classmethod
    def of_objects(cls, codes: Array, distinct: list) -> Column:
        kinds = {kind_of(value) for value in distinct if not is_missing(value)}
        return cls(
            kinds.pop() if len(kinds) == 1 else "level" if kinds else "number", codes, distinct
        )

    def to_numbers(self) -> Array:
        if self.distinct is None:
            return self.values
        return np.array([*map(to_number, self.distinct), np.nan])[self.values]

    def to_levels(self) -> tuple[Array, list[Level | None]]:
        """Return codes and what each stands for. None, and the code -1, stand for missing."""
        codes, distinct = (
            factorize(self.values) if self.distinct is None else (self.values, self.distinct)
        )
        is_plain = {str, int}.issuperset(map(type, distinct))
        return codes, distinct if is_plain else list(map(to_level, distinct))

    def find_zone(self) -> datetime.tzinfo | None:
        zones = (getattr(each, "tzinfo", None) for each in self.distinct or ())
        return self.zone or next(filter(None, zones), None)

    def is_literal(self) -> bool:
        """Tell whether its levels are the values themselves, and stand for no other objects."""
        if self.distinct is None:
            return self.kind == "number" and self.values.dtype != bool
        others = set(map(type, self.distinct)) - {str, int, float}
        return not others or all(is_missing(each) for each in self.distinct if type(each) in others)

    def is_empty(self) -> bool:
        if self.distinct is None:
            return bool(np.isnan(self.values).all())
        return bool(np.array([*map(is_missing, self.distinct), True])[self.values].all())


def describe_zone(zone: datetime.tzinfo | None) -> str:
    """Return one of `ZONE_KINDS`."""
    return "naive" if zone is None else "UTC" if str(zone) in ("UTC", "Etc/UTC") else "local"


class Order(NamedTuple):
    """The levels as a column's type lists them."""

    values: list[Level]
    is_meant: bool  # False where the type has an order whether or not the levels do

    @classmethod
    def of(cls, values: Iterable, is_meant: bool = True) -> Order:
        levels = dict.fromkeys(map(to_level, values))
        return cls([level for level in levels if level is not None], is_meant)


def outgrows_floats(values: Array) -> bool:
    """Tell whether some are so large that whole numbers would merge as float64."""
    return bool((np.abs(values) >= EXACT_INTEGERS).any())


def factorize(values: Array) -> tuple[Array, list]:
    """Return a code for each item, and the distinct items."""
    if (
        values.dtype.kind in "biu"
        and len(values)
        and 0 <= values.min() <= (top := int(values.max())) < 2**16
    ):
        small = values.astype(np.intp, copy=False)
        is_used = np.zeros(top + 1, bool)
        is_used[small] = True
        distinct = np.flatnonzero(is_used).astype(values.dtype)
        return (np.cumsum(is_used) - 1).take(small), distinct.tolist()
    if values.dtype.kind in "biuf":
        distinct = np.unique(values)
        return np.searchsorted(distinct, values), distinct.tolist()
    items = values.tolist()
    try:
        codes = {item: code for code, item in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise TypeError(f"each argument must be a string or a number, not an {error}") from None
    return np.fromiter(map(codes.__getitem__, items), np.intp, len(items)), list(codes)


def is_missing(value: Any) -> bool:
    """Recognise None, and NaN, NaT and pandas' NA, none of which equals itself."""
    same = value == value
    return value is None or not (same is True or same is np.True_)


def is_null(value: Any) -> bool:
    """Like `is_missing`, for a value that may be anything, an array too."""
    return isinstance(value, Hashable) and is_missing(value)


def kind_of(value: Any) -> Kind:
    if type(value) is str:
        return "level"
    if isinstance(value, datetime.date | np.datetime64) or _is_period(value):
        return "time"
    if isinstance(value, datetime.timedelta | np.timedelta64 | datetime.time):
        return "duration"
    return "number" if isinstance(value, numbers.Real | decimal.Decimal | np.bool_) else "level"


def _is_period(value: Any) -> bool:
    return (pandas := get_pandas()) is not None and isinstance(value, pandas.Period)


def to_number(value: Any) -> float:
    if is_missing(value):
        return np.nan
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(Column.of_array(np.array([value])).values[0])
    if _is_period(value):
        value = value.start_time
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(EPOCH, value)
    if isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None) - (value.utcoffset() or datetime.timedelta()) - EPOCH
    elif isinstance(value, datetime.date):
        value = value - EPOCH.date()
    return (
        value / datetime.timedelta(seconds=1)
        if isinstance(value, datetime.timedelta)
        else float(value)
    )


def to_level(value: Any) -> Level | None:
    """Reduce a value to a string or a number, so that it matches however it is held."""
    if type(value) is str:
        return value
    if is_missing(value):
        return None
    if isinstance(value, numbers.Integral | np.bool_) and kind_of(value) == "number":
        return int(value)
    return str(value) if kind_of(value) == "level" else to_number(value)


def merge_orders(orders: Sequence[list]) -> list | None:
    """Return the one order that agrees with all of several, or None if there is not just one."""
    if all(order == orders[0] for order in orders):
        return orders[0]
    sorter: TopologicalSorter = TopologicalSorter({value: () for each in orders for value in each})
    for order in orders:
        for earlier, later in pairwise(order):
            sorter.add(later, earlier)
    merged: list = []
    with suppress(CycleError):
        sorter.prepare()
    while len(ready := sorter.get_ready()) == 1:
        merged += ready
        sorter.done(*ready)
    return merged if len(merged) == len(set().union(*orders)) else None
