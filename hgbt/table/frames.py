"""Reads data frames. narwhals sorts out their types; each library adds what it does far quicker."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress, count
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    get_pandas,
    get_polars,
    get_pyarrow,
    is_into_series,
    is_pandas_dataframe,
    is_polars_dataframe,
    is_pyarrow_table,
)
from scipy.sparse import csc_array

from hgbt.jit.views import Array
from hgbt.table import arrow
from hgbt.table.columns import Column, Order, outgrows_floats
from hgbt.table.table import readable_type

FEW_COLUMNS = 12
COPIED_COLUMN, COPIED_FRAME = 2**16, 2**25  # bytes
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
        """Return columns of numbers by position, or as one array if they are all."""
        raise NotImplementedError

    def sparse_columns(self) -> csc_array | None:
        return None

    def cells(self, are_numbers: bool) -> Array | list:
        """Return a few rows, as an array or as sequences of Python values."""
        raise NotImplementedError

    def factorize(self, series: Any) -> tuple[Array, list]:
        """Return a native column's codes, -1 where it is null, and its distinct values."""
        raise NotImplementedError

    def order(self, index: int) -> Order | None:
        """Return the order of the levels, if the column's type declares one."""
        raise NotImplementedError

    def take(self, rows: Array) -> Any:
        return self.common[rows].to_native()

    def _series(self, index: int) -> nw.Series:
        # polars takes a name such as "^a$" for a pattern.
        return self.common.get_column(self.names[index]).alias("values")

    def column(self, index: int) -> Column:
        series = self._series(index)
        dtype = series.dtype
        if dtype.is_nested():
            raise TypeError(f"values of type {dtype} are neither numbers nor categories")
        if dtype in WORD_TYPES:
            return Column("level", *self.factorize(series.to_native()))
        if dtype == nw.Decimal or (dtype == nw.Boolean and series.null_count()):
            return Column("number", series.cast(nw.Float64).to_numpy())
        if getattr(dtype, "time_zone", None) and len(present := series.drop_nulls()):
            return replace(Column.of_array(np.asarray(series.to_numpy())), zone=present[0].tzinfo)
        if dtype not in (nw.Int128, nw.UInt128):
            values = np.asarray(series.to_numpy())
            is_rounded = dtype.is_integer() and values.dtype.kind == "f"  # by its nulls
            if not is_rounded or not outgrows_floats(values):
                return Column.of_array(values)
        return Column.of_array(np.array(series.to_list(), object))


class PandasFrame(Frame):
    """Asking pandas for a column is slow, so a frame of many short ones is copied instead."""

    @cached_property
    def dtypes(self) -> list:
        return self.native.dtypes.tolist()

    @cached_property
    def is_dense(self) -> list[bool]:
        return [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in self.dtypes]

    @cached_property
    def is_plain(self) -> list[bool]:
        pairs = zip(self.is_dense, self.dtypes, strict=True)
        return [is_dense or _is_sparse(dtype) for is_dense, dtype in pairs]

    @cached_property
    def series(self) -> list:
        return [series for _, series in self.native.items()]

    @cached_property
    def copied_type(self) -> np.dtype | None:
        """Return the type to copy the dense columns as, or None if it is better to ask for each."""
        dense = list(compress(self.dtypes, self.is_dense))
        if len(dense) <= FEW_COLUMNS or self.is_plain != self.is_dense:
            return None
        dtype = readable_type(np.result_type(*set(dense)))
        size = len(self.native) * dtype.itemsize
        return dtype if size <= min(COPIED_COLUMN, COPIED_FRAME // len(dense)) else None

    def plain_columns(self) -> Mapping[int, Array] | Array:
        is_dense, dtype = self.is_dense, self.copied_type
        if all(is_dense) and (dtype is not None or self._is_one_block()):
            return self.native.to_numpy(dtype)
        if dtype is None:
            arrays = [series.values for series in compress(self.series, is_dense)]
        else:
            arrays = self.native.iloc[:, is_dense].to_numpy(dtype).T
        return dict(zip(compress(count(), is_dense), arrays, strict=True))

    def _is_one_block(self) -> bool:
        """Tell whether `to_numpy` gives a view, by trying it on one row."""
        if len(set(self.dtypes)) > 1:
            return False
        first = self.native.iloc[:1]
        return np.may_share_memory(first.to_numpy(), first.to_numpy())

    def sparse_columns(self) -> csc_array | None:
        if self.is_plain == self.is_dense:
            return None
        is_sparse = np.not_equal(self.is_plain, self.is_dense)
        arrays = [series.array for series in compress(self.series, is_sparse)]
        counts = np.zeros(len(self.names), np.int64)
        counts[is_sparse] = [array.npoints for array in arrays]
        values = np.concatenate([array.sp_values for array in arrays], dtype=np.float64)
        rows = np.concatenate([array.sp_index.indices for array in arrays])
        return csc_array((values, rows, np.append(0, counts.cumsum())), self.native.shape)

    def column(self, index: int) -> Column:
        pd = get_pandas()
        if (chunks := self._arrow_chunks(index)) is not None:
            return ArrowFrame(get_pyarrow().table([chunks], ["values"]), ["values"]).column(0)
        if not isinstance(self.dtypes[index], pd.CategoricalDtype | pd.StringDtype):
            return super().column(index)
        series = self.series[index] if self.copied_type is None else self.native.iloc[:, index]
        return Column("level", *self.factorize(series))

    def _arrow_chunks(self, index: int) -> Any:
        if isinstance(self.dtypes[index], get_pandas().ArrowDtype):
            return self.native.iloc[:, index].array.__arrow_array__()
        return None

    def order(self, index: int) -> Order | None:
        if (chunks := self._arrow_chunks(index)) is not None:
            return arrow.declared_order(chunks)
        dtype = self.dtypes[index]
        return Order.of(dtype.categories) if getattr(dtype, "ordered", False) else None

    def take(self, rows: Array) -> Any:
        return self._with_usual_types().take(rows)

    def _with_usual_types(self) -> Any:
        frame = self.native.copy(deep=False)
        for index in range(len(self.names)):
            if (chunks := self._arrow_chunks(index)) is not None:
                frame.isetitem(
                    index, get_pandas().arrays.ArrowExtensionArray(arrow.to_usual(chunks))
                )
        return frame

    def cells(self, are_numbers: bool) -> Array | list:
        if are_numbers:
            return self.native.to_numpy(object)  # the type that pandas would choose can lose nulls
        cell, columns = self.native.iat, range(len(self.names))
        return [[cell[row, index] for index in columns] for row in range(len(self.native))]

    def factorize(self, series: Any) -> tuple[Array, list]:
        array = series.array
        is_coded = hasattr(array, "categories") and len(array.categories) <= len(array)
        codes, distinct = (array.codes, array.categories.array) if is_coded else array.factorize()
        return codes, distinct.tolist()


def _is_sparse(dtype: Any) -> bool:
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, int | float | np.number) and bool(fill == 0) and dtype.kind in "biuf"


class PolarsFrame(Frame):
    @cached_property
    def series(self) -> list:
        return self.native.get_columns()

    def plain_columns(self) -> Mapping[int, Array]:
        columns = enumerate(self.series)
        return {index: series.to_numpy() for index, series in columns if self.is_plain[index]}

    @cached_property
    def is_plain(self) -> list[bool]:
        pl = get_polars()
        plain = {pl.Boolean, pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64}
        plain |= {pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
        return [
            (kind := type(series.dtype)) in plain
            and not (kind is pl.Boolean and series.has_nulls())
            for series in self.series
        ]

    def cells(self, are_numbers: bool) -> list:
        return self.native.rows()

    def order(self, index: int) -> Order | None:
        dtype = self.series[index].dtype
        is_listed = isinstance(dtype, get_polars().Enum)
        return Order.of(dtype.categories.to_list(), is_meant=False) if is_listed else None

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

    def _series(self, index: int) -> nw.Series:
        return nw.from_native(arrow.to_usual(self.native.column(index)), series_only=True)

    def order(self, index: int) -> Order | None:
        return arrow.declared_order(self.native.column(index))

    def take(self, rows: Array) -> Any:
        columns = list(map(arrow.to_usual, self.native.columns))
        return get_pyarrow().table(columns, self.names).take(rows)

    def factorize(self, series: Any) -> tuple[Array, list]:
        return arrow.factorize(arrow.to_usual(series))


def open_frame(X: Any) -> Frame | None:
    """Return None if X is no data frame."""
    if is_pandas_dataframe(X):
        return PandasFrame(X, X.columns.tolist())
    if is_polars_dataframe(X):
        return PolarsFrame(X, X.columns)
    if is_pyarrow_table(X):
        return ArrowFrame(X, X.column_names)
    if (pa := get_pyarrow()) and isinstance(X, pa.RecordBatch):
        return open_frame(pa.table(X))
    other = nw.from_native(X, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first.")
    return open_frame(other.to_pandas()) if isinstance(other, nw.DataFrame) else None


def order_of(series: Any) -> list | None:
    """Return the levels of a series in order, if its type declares one."""
    if getattr(getattr(series, "dtype", None), "ordered", False):
        return list(series.dtype.categories)
    if not is_into_series(series):
        return None
    frame = open_frame(nw.from_native(series, series_only=True).alias("y").to_frame().to_native())
    return order.values if frame and (order := frame.order(0)) else None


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
