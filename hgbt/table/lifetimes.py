"""Reads the targets of survival: whether each row had its event, and when it left and entered."""

from typing import Any

import narwhals as nw
import numpy as np

from hgbt.jit.views import Array
from hgbt.table.checks import finite_numbers

LIFETIME = np.dtype([("event", bool), ("time", float), ("entry", float)])


def read_lifetimes(y: Any, name: str) -> Array:
    """Return a structured array. Without late entry, `entry` is minus infinity."""
    columns = _split_columns(y, name)
    if set(columns) <= set(LIFETIME.names or ()):
        columns = {field: columns[field] for field in LIFETIME.names or () if field in columns}
    if len(columns) not in (2, 3):
        raise ValueError(
            f"{name} needs the columns event, time and perhaps entry; got {[*columns]}."
        )
    if "censor" in str(first := next(iter(columns))).lower():
        raise ValueError(
            f"Column {first!r} of {name} may be true where a row is censored, but must be true "
            "where its event happened. Make sure that it is, and name it event."
        )
    events, times, *entries = (
        finite_numbers(values, f"column {key!r} of {name}") for key, values in columns.items()
    )
    if len(others := events[(events != 0) & (events != 1)]):
        raise ValueError(
            f"Column {first!r} of {name} must say whether the event happened, as "
            f"True or False; found {others[0]:g}. Put the event first, or name the columns event "
            "and time."
        )
    if min(each.min(initial=0) for each in (times, *entries)) < 0:
        raise ValueError(f"{name} has a negative time.")
    if entries and (entries[0] >= times).any():
        raise ValueError(
            f"{name} has a row whose entry is not before its time. Its columns {[*columns]} "
            "are read as event, time and entry."
        )
    lifetimes = np.empty(len(times), LIFETIME)
    lifetimes["event"], lifetimes["time"] = events, times
    lifetimes["entry"] = entries[0] if entries else -np.inf
    return lifetimes


def _split_columns(y: Any, name: str) -> dict[Any, Array]:
    columns: dict[Any, Array]
    if isinstance(frame := nw.from_native(y, pass_through=True), nw.DataFrame):
        columns = {key: frame.get_column(key).to_numpy() for key in frame.columns}
    elif (array := np.asarray(y)).dtype.names and array.ndim == 1:
        columns = {key: array[key] for key in array.dtype.names}
    elif array.ndim == 2:
        columns = dict(enumerate(array.T))
    else:
        raise ValueError(f"{name} must be a structured array or a frame of event and time.")
    if any(each.dtype.kind in "mM" for each in columns.values()):
        raise ValueError(f"{name} must hold its times as numbers, such as days since the start.")
    if "entry" in columns and np.all(columns["entry"] == -np.inf):  # as this module writes it
        del columns["entry"]
    return columns
