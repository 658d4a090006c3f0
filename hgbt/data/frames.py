"""Reads data frames. narwhals sorts out their types; each library adds what it does far quicker."""

from collections.abc import Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    get_polars,
    get_pyarrow,
    is_into_series,
    is_pandas_dataframe,
    is_polars_dataframe,
    is_pyarrow_table,
)
from scipy.sparse import csc_array

from hgbt.data.columns import EXACT_INTEGERS, Column
from hgbt.runtime.views import Array

COPIED_ROWS = 8192  # up to which copying a pandas column is quicker than asking for it
COPIED_CELLS = 2**22
WORD_TYPES = nw.String, nw.Categorical, nw.Enum


class Frame:
    def __init__(self, native: Any, names: list) -> None:
        self.native, self.names = native, names

    @cached_property
    def common(self) -> nw.DataFrame:
        return nw.from_native(self.native, eager_only=True)

    @cached_property
    def is_plain(self) -> list[bool]:
        """Tell for each column whether `plain_columns` or `sparse_columns` has it."""
        raise NotImplementedError

    def plain_columns(self) -> Mapping[int, Array] | Array:
        """Return columns of numbers by position, or as one array with anything in the others."""
        raise NotImplementedError

    def sparse_columns(self) -> csc_array | None:
        return None

    def cells(self, are_numbers: bool) -> Array | list:
        """Return a few rows, as an array or as sequences of Python values."""
        raise NotImplementedError

    def factorize(self, series: Any) -> tuple[Array, list]:
        """Return a native column's codes, -1 where it is null, and its distinct values."""
        raise NotImplementedError

    def take(self, rows: Array) -> Any:
        return self.common[rows].to_native()

    def column(self, index: int) -> Column:
        # polars takes a name such as "^a$" for a pattern.
        series = self.common.get_column(self.names[index]).alias("values")
        dtype = series.dtype
        if dtype.is_nested():
            raise TypeError(f"values of type {dtype} are neither numbers nor categories")
        if dtype in WORD_TYPES:
            return Column("level", *self.factorize(series.to_native()))
        if dtype == nw.Decimal or (dtype == nw.Boolean and series.null_count()):
            return Column("number", series.cast(nw.Float64).to_numpy())
        if dtype not in (nw.Int128, nw.UInt128):
            values = np.asarray(series.to_numpy())
            is_rounded = dtype.is_integer() and values.dtype.kind == "f"  # by its nulls
            if not is_rounded or not (np.abs(values) >= EXACT_INTEGERS).any():
                return Column.of_array(values)
        return Column.of_array(np.array(series.to_list(), object))


class PandasFrame(Frame):
    @cached_property
    def dtypes(self) -> list:
        return self.native.dtypes.tolist()

    @cached_property
    def is_dense(self) -> list[bool]:
        return [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in self.dtypes]

    @cached_property
    def is_sparse(self) -> list[bool]:
        return [
            isinstance(fill := getattr(dtype, "fill_value", None), int | float | np.number)
            and fill == 0
            and dtype.kind in "biuf"
            for dtype in self.dtypes
        ]

    @cached_property
    def is_plain(self) -> list[bool]:
        return np.logical_or(self.is_dense, self.is_sparse).tolist()

    def plain_columns(self) -> Mapping[int, Array] | Array:
        if all(self.is_dense) and self._is_one_block():
            return self.native.to_numpy()
        if len(self.native) > COPIED_ROWS or self.native.size > COPIED_CELLS or any(self.is_sparse):
            columns = enumerate(self.native.items())
            return {index: series.values for index, (_, series) in columns if self.is_dense[index]}
        if all(self.is_dense):
            return self.native.to_numpy(np.float64)
        numbers = np.full(self.native.shape, np.nan, order="F")
        numbers[:, self.is_dense] = self.native.iloc[:, self.is_dense].to_numpy(np.float64)
        return numbers

    def _is_one_block(self) -> bool:
        """Tell whether `to_numpy` gives a view, by trying it on one row."""
        first = self.native.iloc[:1]
        return np.may_share_memory(first.to_numpy(), first.to_numpy())

    def sparse_columns(self) -> csc_array | None:
        if not any(self.is_sparse):
            return None
        arrays = [series.array for _, series in compress(self.native.items(), self.is_sparse)]
        counts = np.zeros(len(self.names), np.int64)
        counts[self.is_sparse] = [array.npoints for array in arrays]
        values = np.concatenate([array.sp_values for array in arrays], dtype=np.float64)
        rows = np.concatenate([array.sp_index.indices for array in arrays])
        return csc_array((values, rows, np.append(0, counts.cumsum())), self.native.shape)

    def cells(self, are_numbers: bool) -> Array | list:
        if are_numbers:
            return self.native.to_numpy(object)  # the type that pandas would choose can lose nulls
        cell, columns = self.native.iat, range(len(self.names))
        return [[cell[row, index] for index in columns] for row in range(len(self.native))]

    def factorize(self, series: Any) -> tuple[Array, list]:
        array = series.array
        is_coded = hasattr(array, "categories") and len(array.categories) <= len(array)
        codes, distinct = (array.codes, array.categories) if is_coded else array.factorize()
        return codes, distinct.tolist()


class PolarsFrame(Frame):
    def plain_columns(self) -> Mapping[int, Array]:
        columns = enumerate(self.native.get_columns())
        return {index: series.to_numpy() for index, series in columns if self.is_plain[index]}

    @cached_property
    def is_plain(self) -> list[bool]:
        pl = get_polars()
        plain = {pl.Boolean, pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64}
        plain |= {pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
        return [
            type(dtype := series.dtype) in plain
            and not (dtype == pl.Boolean and series.has_nulls())
            for series in self.native.get_columns()
        ]

    def cells(self, are_numbers: bool) -> list:
        return self.native.rows()

    def factorize(self, series: Any) -> tuple[Array, list]:
        pl, distinct = get_polars(), series.unique().drop_nulls()
        if series.dtype == pl.String:
            series, distinct = (each.cast(pl.Enum(distinct)) for each in (series, distinct))
        used = distinct.to_physical().to_numpy()
        codes = np.full(int(used.max(initial=0)) + 2, -1)
        codes[used] = np.arange(len(used))
        return codes[series.to_physical().cast(int).fill_null(-1).to_numpy()], distinct.to_list()


class ArrowFrame(Frame):
    def plain_columns(self) -> Mapping[int, Array]:
        columns = enumerate(self.native.columns)
        return {index: chunks.to_numpy() for index, chunks in columns if self.is_plain[index]}

    @cached_property
    def is_plain(self) -> list[bool]:
        types = get_pyarrow().types
        return [
            types.is_floating(kind := chunks.type)
            or types.is_integer(kind)
            or (types.is_boolean(kind) and not chunks.null_count)
            for chunks in self.native.columns
        ]

    def cells(self, are_numbers: bool) -> list:
        return list(zip(*(chunks.to_pylist() for chunks in self.native.columns), strict=True))

    def take(self, rows: Array) -> Any:
        pa, schema = get_pyarrow(), self.native.schema
        takeable = [  # Arrow cannot take rows of string views
            field.with_type(pa.large_string()) if field.type == pa.string_view() else field
            for field in schema
        ]
        return self.native.cast(pa.schema(takeable)).take(rows)

    def factorize(self, series: Any) -> tuple[Array, list]:
        coded = series.dictionary_encode().combine_chunks()
        return coded.indices.cast("int64").fill_null(-1).to_numpy(), coded.dictionary.to_pylist()


def open_frame(X: Any) -> Frame | None:
    """Return None if X is no data frame."""
    if is_pandas_dataframe(X):
        return PandasFrame(X, X.columns.tolist())
    if is_polars_dataframe(X):
        return PolarsFrame(X, X.columns)
    if is_pyarrow_table(X):
        return ArrowFrame(X, X.column_names)
    if (arrow := get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        return open_frame(arrow.table(X))
    other = nw.from_native(X, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first.")
    return open_frame(other.to_pandas()) if isinstance(other, nw.DataFrame) else None


def words_of(series: Any) -> Array | None:
    """Return a series of strings as an array that has one object for each distinct string.

    That is far quicker to make and to factorize than an object for each row.
    """
    if not is_into_series(series):
        return None
    common = nw.from_native(series, series_only=True).alias("words")
    frame = open_frame(common.to_frame().to_native())
    if frame is None or common.dtype not in WORD_TYPES:
        return None
    codes, distinct = frame.factorize(common.to_native())
    is_text = all(isinstance(value, str) for value in distinct)
    return np.array([*distinct, None], object)[codes] if is_text else None
