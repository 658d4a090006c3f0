"""Derived columns that say where a time lies in the day, the week, the month and the year."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.features import Derived, DerivedColumn, Inputs, gather
from hgbt.model.stored import Stored, require
from hgbt.table.schema import Schema

HOUR, DAY = 3600, 86_400  # seconds
YEAR = 365.2425 * DAY
PERIODS = {"hour": DAY, "weekday": 7 * DAY, "day": YEAR / 12, "day_of_year": YEAR}
CYCLE_MONTHS, CYCLE_DAYS = 4800, 146_097  # after 400 years, the calendar repeats
THURSDAY = 3  # the weekday of 1 January 1970, counted from Monday
FARTHEST = 2.0**50  # seconds from 1970, beyond which a time has no parts


@dataclass(frozen=True, eq=False)
class DateParts(Derived):
    """The zone's rules are stored, so that no machine's own list of zones changes a prediction."""

    column: int
    parts: tuple[str, ...]
    changes: Array  # the times at which the zone's clocks change
    offsets: Array  # from UTC, before each change and after the last

    kind = "date_parts"
    knows_targets = False

    @property
    def columns(self) -> list[DerivedColumn]:
        return [DerivedColumn(part, (self.column,)) for part in self.parts]

    def transform(self, inputs: Inputs) -> list[Array]:
        times = inputs.numbers(self.column)
        times = np.where(abs(times) < FARTHEST, times, np.nan)
        local = times + gather(self.offsets, np.searchsorted(self.changes, times, "right"))
        days = np.floor(local / DAY)
        found = {"hour": (local - DAY * days) / HOUR, "weekday": _modulo(days + THURSDAY, 7)}
        if not found.keys() >= set(self.parts):
            starts, days_before = _months()
            days = _modulo(days, CYCLE_DAYS)
            months = np.searchsorted(starts[1:], days, "right")
            found["day"] = days - gather(starts, months) + 1
            found["day_of_year"] = found["day"] + gather(days_before, months)
        return [found[part] for part in self.parts]

    def describe(self) -> dict[str, Any]:
        zone = {"changes": self.changes, "offsets": self.offsets}
        return {"column": self.column, "parts": list(self.parts)} | zone

    @classmethod
    def rebuild(cls, stored: Stored, schema: Schema) -> Self:
        parts = tuple(stored.items("parts", str))
        changes, offsets = stored.array("changes", "float64"), stored.array("offsets", "float64")
        require(PERIODS.keys() >= set(parts), "a part of a date is unknown")
        require(
            len(offsets) == len(changes) + 1 and (np.diff(changes) > 0).all(),
            "a zone's changes must rise, each between two offsets",
        )
        require(stored.get("column", int) in schema.times, "parts of a date need a column of times")
        return cls(stored.get("column", int), parts, changes, offsets)


@cache
def _months() -> tuple[Array, Array]:
    """Return each month's first day, and the days before it in a leap year.

    So a date has the same number in every year.
    """
    months = np.arange(CYCLE_MONTHS)
    starts = months.astype("M8[M]").astype("M8[D]").astype(np.float64)
    return starts, starts[24 + months % 12] - starts[24]


def _modulo(values: Array, period: int) -> Array:
    return values - period * np.floor(values / period)
