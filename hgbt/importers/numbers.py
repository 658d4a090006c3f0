"""Checks the numbers of a model file, whether they come as text, as lists or as arrays."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.stored import require

MAX_INT32 = 2**31 - 1


def reals(values: Any, name: str) -> Array:
    """Return a flat float64 array. Text is numbers between spaces."""
    array = None
    with suppress(TypeError, ValueError, OverflowError):
        array = np.array(values.split() if isinstance(values, str) else values, np.float64)
    require(array is not None and array.ndim == 1, f"{name!r} is missing or is no list of numbers")
    return np.asarray(array)


def finite(values: Any, name: str) -> Array:
    array = reals(values, name)
    require(np.isfinite(array).all(), f"{name!r} holds NaN or infinity")
    return array


def wholes(values: Any, name: str, low: Any = 0, high: Any = MAX_INT32) -> Array:
    """Return a flat int64 array. Each bound is a number, or an array of one for each value."""
    array = reals(values, name)
    is_valid = (low <= array) & (array <= high) & (array == np.floor(array))
    require(is_valid.all(), f"{name!r} holds a number that is out of range or not whole")
    return array.astype(np.int64)


def one(read: Callable[..., Array], fields: Mapping[str, Any], name: str, *bounds: int) -> Any:
    """Read a field of text that holds one number, with one of the functions above."""
    array = read(fields.get(name), name, *bounds)
    require(len(array) == 1, f"{name!r} must be one number")
    return array.item()


def starts_of(sizes: Any) -> Array:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))
