"""Checks on what comes with X: its column names, weights and offsets."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from hgbt.jit.views import Array
from hgbt.table.columns import is_missing
from hgbt.table.schema import Schema
from hgbt.table.sources import DictSource, Source, naming

MAGNITUDE_RANGE = 1e100  # either side of one, so that a weight times a squared target is a float


def check_columns(schema: Schema, source: Source, owner: str) -> None:
    """Hold X to the columns of training, with scikit-learn's errors and warnings about `owner`.

    Dicts are given those columns.
    """
    if type(source) is DictSource:
        if not (keys := schema.names or schema.printed_names):
            raise ValueError(
                f"{owner} was fitted without column names, so it cannot take a dict. Pass rows of "
                "values in the order of training, or fit it on a data frame."
            )
        return source.select(keys, schema.ignored, schema.zones)
    if source.n_columns == schema.n_columns and source.names == (
        schema.names or schema.printed_names
    ):
        return
    names = source.string_names
    if names and schema.has_underscored_names:
        names = [name.replace(" ", "_") for name in names]
    if names == schema.names and source.n_columns == schema.n_columns:
        if schema.printed_names and (printed := source.printed_names):
            _check_printed_names(printed, schema.printed_names)
        return
    expected: dict[str, Any] = {"n_features_in_": schema.n_columns}
    if schema.names is not None:
        expected["feature_names_in_"] = np.array(schema.names, object)
    try:
        validate_data(
            type(owner, (BaseEstimator,), expected)(),
            source.data,
            reset=False,
            skip_check_array=True,
        )
    except ValueError as error:
        if not names or not schema.names or sorted(names) != sorted(schema.names):
            raise
        raise ValueError(f"{error}{_list_changes(names, schema.names)}") from None


def _check_printed_names(now: list, then: list) -> None:
    """Such names may shift, as the dates of a moving window do, but never change their order."""
    if now == then:
        return
    shared, changes = set(now).intersection(then), _list_changes(now, then)
    if [name for name in now if name in shared] != [name for name in then if name in shared]:
        raise ValueError(f"X's columns must be in the same order as they were in fit.\n{changes}")
    message = f"X's columns have other names than in fit, and go by position.\n{changes}"
    warnings.warn(message, stacklevel=2)


def _list_changes(now: list, then: list) -> str:
    pairs = [pair for pair in zip(now, then, strict=True) if pair[0] != pair[1]]
    return "".join(f"- {new!r} stands where {old!r} was\n" for new, old in pairs[:10])


def is_list(value: Any) -> bool:
    return (
        isinstance(value, Collection)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


def finite_numbers(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
        if sparse.issparse(values):
            raise TypeError("a sparse matrix is not supported, so make it dense")
        if array.dtype.kind == "O" and any(map(is_missing, array.flat)):
            raise ValueError("it contains NaN or another missing value")
        if array.dtype.kind in "cmM":
            raise TypeError(f"{array.dtype} is not supported")
        if np.ma.is_masked(values):
            raise ValueError("some are masked")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"Input {name} contains {'NaN' if np.isnan(array).any() else 'infinity'}.")
    return array


def numbers_with_gaps(values: Any, name: str) -> Array:
    """Read targets. If they have several columns, some may be missing, and are NaN."""
    if sparse.issparse(values) or (array := np.asarray(values)).ndim != 2 or array.shape[1] < 2:
        return finite_numbers(values, name)
    is_gap = (
        np.frompyfunc(is_missing, 1, 1)(array).astype(bool)
        if array.dtype.kind == "O"
        else array != array
    )
    if not (is_gap := is_gap | np.ma.getmask(values)).any():
        return finite_numbers(array, name)
    return np.where(is_gap, np.nan, finite_numbers(np.where(is_gap, 0, array), name))


def check_magnitude(values: Array, name: str) -> None:
    largest = max(np.nanmax(values, initial=0), -np.nanmin(values, initial=0))
    if largest and not 1 / MAGNITUDE_RANGE <= largest <= MAGNITUDE_RANGE:
        size = "large" if largest > 1 else "small"
        raise ValueError(f"{name} reaches {largest:g}, which is too {size}; rescale it.")


def check_length(array: Array, n_rows: int, name: str) -> None:
    if len(array) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"and {name} has {len(array)}."
        )


def check_weights(weights: Any, n_rows: int, name: str) -> Array | None:
    if weights is None:
        return None
    weights = finite_numbers(weights, name)
    if weights.ndim > 1:
        raise ValueError(f"{name} must have one dimension; got shape {weights.shape}.")
    weights = np.full(n_rows, weights) if weights.ndim == 0 else np.ascontiguousarray(weights)
    check_length(weights, n_rows, name)
    if (weights < 0).any():
        raise ValueError(f"Negative values in {name}: weights must be zero or positive.")
    check_magnitude(weights, name)
    return weights


def check_offset(offset: Any, n_rows: int, n_outputs: int, name: str) -> Array | None:
    """Return an offset with shape (1 or n_outputs, n_rows)."""
    if offset is None:
        return None
    offset = finite_numbers(offset, name)
    if offset.shape not in ((), (n_rows,), (n_rows, 1), (n_rows, n_outputs)):
        wanted = (n_rows,) if n_outputs == 1 else (n_rows, n_outputs)
        raise ValueError(f"{name} must be a number or have shape {wanted}; got {offset.shape}.")
    return np.full((1, n_rows), offset) if offset.ndim == 0 else offset.reshape(n_rows, -1).T


def offset_from(source: Source, column: int) -> Array:
    with naming(source, column):
        found = source.column(column)
        if found.kind in ("time", "duration"):
            raise ValueError(f"offset_column must hold numbers, not {found.kind}s")
        return finite_numbers(found.to_numbers(), "offset_column")
