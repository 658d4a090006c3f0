"""Opens X, whatever holds it, without copying it."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from hgbt.data.columns import Column
from hgbt.data.table import MAX_ROWS, Table
from hgbt.runtime.views import Array

MAX_COLUMNS = 2**24


class Source:
    """An array. Subclasses are the other holders of X."""

    names: list | None = None
    infers_categories = False

    def __init__(self, data: Any) -> None:
        self.data = data
        self.n_rows, self.n_columns = shape = data.shape
        if not self.n_rows or not self.n_columns:
            what = "feature" if self.n_rows else "sample"
            raise ValueError(
                f"Found X with 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
            )
        if self.n_rows > MAX_ROWS or self.n_columns > MAX_COLUMNS:
            raise ValueError(f"X has shape {shape}; the limit is ({MAX_ROWS:,}, {MAX_COLUMNS:,}).")

    def table(self) -> Table | None:
        """Return all columns at once, if they are known to be numbers."""
        return Table.of_array(self.data) if self.data.dtype.kind in "biuf" else None

    def numbers(self) -> Array | None:
        """Return a dense array of all columns, if they are known to be numbers. For a few rows."""
        return self.data if self.data.dtype.kind in "biuf" else None

    def column(self, index: int) -> Column:
        return Column.of_array(self.data[:, index])

    def take(self, rows: Array) -> Any:
        """Return some rows in the user's own kind of holder."""
        return self.data[rows]

    def describe(self, index: int) -> str:
        return f"Column {index if self.names is None else self.names[index]!r}"


class SparseSource(Source):
    def __init__(self, matrix: Any) -> None:
        if matrix.ndim == 2:
            super().__init__(matrix)  # which refuses a shape past the limits before any conversion
        self.data = check_array(matrix, accept_sparse=["csr", "csc"], ensure_all_finite=False)

    def table(self) -> Table:
        matrix = sparse.csc_array(self.data)
        if not matrix.has_canonical_format or not matrix.data.all():
            matrix = matrix.copy()  # its arrays may be the caller's
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        return Table.of_sparse(matrix.astype(np.float64, copy=False))

    def numbers(self) -> Array:
        return self.data.toarray()

    def column(self, index: int) -> Column:
        return Column.of_array(self.data[:, [index]].toarray().ravel())


class FrameSource(Source):
    """A pandas, polars or Arrow table, or any other that narwhals knows."""

    infers_categories = True

    def __init__(self, frame: nw.DataFrame) -> None:
        super().__init__(frame)
        self.names = list(frame.columns)

    def table(self) -> None:
        return None

    def numbers(self) -> None:
        return None

    def column(self, index: int) -> Column:
        assert self.names is not None
        series = self.data.get_column(self.names[index])
        dtype = series.dtype
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            return Column("level", *_factorize(series))
        if dtype.is_nested() or dtype == nw.Time:
            raise TypeError(f"values of type {dtype} are neither numbers nor categories")
        if dtype == nw.Decimal or (dtype == nw.Boolean and series.null_count()):
            series = series.cast(nw.Float64)
        return Column.of_array(np.asarray(series.to_numpy()))

    def take(self, rows: Array) -> Any:
        return self.data[rows].to_native()


def _factorize(series: nw.Series) -> tuple[Array, list]:
    """Number the distinct values, which narwhals has no call for."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        is_coded = hasattr(native, "cat")
        codes, distinct = (
            (native.array.codes, native.array.categories) if is_coded else native.array.factorize()
        )
        return codes, distinct.tolist()
    if series.implementation.is_pyarrow():
        coded = native.combine_chunks().dictionary_encode()
        return coded.indices.cast("int64").fill_null(-1).to_numpy(), coded.dictionary.to_pylist()
    strings = series.cast(nw.String)
    distinct = strings.drop_nulls().unique().to_list()
    return strings.cast(nw.Enum(distinct)).to_native().to_physical().cast(int).fill_null(
        -1
    ).to_numpy(), distinct


def open_source(X: Any) -> Source:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind != "c":
        return Source(X)
    if sparse.issparse(X):
        return SparseSource(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first.")
    if isinstance(frame, nw.DataFrame):
        return FrameSource(frame)
    array = check_array(X, dtype=None, ensure_all_finite=False)
    # NumPy turns a list's numbers into strings if there is one string among them.
    return Source(np.array(X, object) if array.dtype.kind == "U" else array)
