"""Opens X, whatever holds it, without copying it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from hgbt.jit.views import Array
from hgbt.table import records
from hgbt.table.columns import Column, Order, outgrows_floats
from hgbt.table.frames import Frame, open_frame
from hgbt.table.table import MAX_ROWS, Table

MAX_COLUMNS = 2**24


class Source:
    """An array. Subclasses are the other holders of X."""

    names: list | None = None
    infers_categories = False

    def __init__(self, data: Any) -> None:
        self.data = data
        self.n_rows, self.n_columns = shape = data.shape
        if not (0 < self.n_rows <= MAX_ROWS and 0 < self.n_columns <= MAX_COLUMNS):
            _refuse_shape(shape)

    @property
    def irregular(self) -> Sequence[int]:
        """The columns that are not plain numbers, which only `column` can read."""
        return () if self.data.dtype.kind in "biuf" else range(self.n_columns)

    def numeric_table(self) -> Table:
        """Return all columns at once, with missing values in place of the `irregular` ones."""
        if self.irregular:
            return Table.of_nothing(self.n_rows, self.n_columns)
        return Table.of_array(self.data)

    @property
    def string_names(self) -> list[str] | None:
        names = self.names
        return names if names is not None and all(isinstance(name, str) for name in names) else None

    @property
    def printed_names(self) -> list[str | int] | None:
        """The names of a frame that has no `string_names`, as text unless they are ints."""
        if self.names is None or self.string_names:
            return None
        return [name if type(name) is int else str(name) for name in self.names]

    def cells(self, are_numbers: bool) -> Array | list:
        """Return a few rows, as an array or as sequences of Python values."""
        return self.data

    def order(self, index: int) -> Order | None:
        return None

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
        if matrix.ndim != 2 or matrix.format not in ("csr", "csc") or self.irregular:
            self.data = check_array(matrix, accept_sparse=["csr", "csc"], ensure_all_finite=False)

    def numeric_table(self) -> Table:
        matrix = type(self.data)(self.data)
        matrix.check_format()  # nothing after this checks that its indices are within its shape
        return Table.of_sparse(matrix)

    def cells(self, are_numbers: bool) -> Array:
        return self.data.toarray()

    def column(self, index: int) -> Column:
        return Column.of_array(self.data[:, [index]].toarray().ravel())


class FrameSource(Source):
    infers_categories = True

    def __init__(self, frame: Frame) -> None:
        super().__init__(frame.native)
        self._frame, self.names = frame, frame.names
        if len(set(frame.names)) < len(frame.names):
            repeated = [name for name, count in Counter(frame.names).items() if count > 1]
            raise ValueError(f"X has more than one column named {repeated[0]!r}.")

    @cached_property
    def irregular(self) -> Sequence[int]:
        return [index for index, is_plain in enumerate(self._frame.is_plain) if not is_plain]

    def numeric_table(self) -> Table:
        columns = self._frame.plain_columns()
        if isinstance(columns, np.ndarray):
            return Table.of_array(columns)
        if (matrix := self._frame.sparse_columns()) is None:
            return Table.of_nothing(self.n_rows, self.n_columns).with_columns(columns)
        missing = dict.fromkeys(self.irregular, np.broadcast_to(np.nan, self.n_rows))
        return Table.of_sparse(matrix).with_columns({**missing, **columns})

    def cells(self, are_numbers: bool) -> Array | list:
        return self._frame.cells(are_numbers)

    def column(self, index: int) -> Column:
        return self._frame.column(index)

    def order(self, index: int) -> Order | None:
        return self._frame.order(index)

    def take(self, rows: Array) -> Any:
        return self._frame.take(rows)


class DictSource(Source):
    """Dicts have no order of columns. They take a model's from `select`, or else their keys'."""

    infers_categories = True
    _times: Collection[int] = ()

    def __init__(self, data: Any) -> None:
        self.data = data

    def select(
        self, names: list, optional: Collection[int] = (), times: Collection[int] = ()
    ) -> None:
        """Read these keys. By position, some are `optional`, and some hold `times`."""
        self._values, self._times = records.read_dicts(self.data, names, optional), times
        self.names, self.n_rows, self.n_columns = names, self._values.n_rows, len(names)
        if not self.n_rows:
            _refuse_shape((0, len(names)))

    @cached_property
    def names(self) -> list:  # type: ignore[override]
        return records.list_keys(self.data) or _refuse_shape((1, 0))

    def __getattr__(self, name: str) -> Any:
        """Read all keys, if rows are asked for before any were selected."""
        if name not in ("n_rows", "n_columns", "_values"):
            raise AttributeError(name)
        self.select(self.names)
        return getattr(self, name)

    @cached_property
    def _numbers(self) -> dict[int, Array]:
        return {
            index: records.as_array(values, float)
            for index in range(self.n_columns)
            if records.are_numbers(values := self._values.column(index))
        }

    @property
    def irregular(self) -> Sequence[int]:
        return [index for index in range(self.n_columns) if index not in self._numbers]

    def numeric_table(self) -> Table:
        return Table.of_nothing(self.n_rows, self.n_columns).with_columns(self._numbers)

    def cells(self, are_numbers: bool) -> list:
        return self._values.rows()

    def column(self, index: int) -> Column:
        values = self._values.column(index)
        if index in self._times and isinstance(values, list):
            return records.read_times(values)
        return Column.of_array(records.as_array(values, object))

    def take(self, rows: Array) -> list[dict]:
        cells = self._values.rows()
        return [dict(zip(self.names, cells[row], strict=True)) for row in rows]


def _refuse_shape(shape: tuple[int, ...]) -> NoReturn:
    if all(shape):
        raise ValueError(f"X has shape {shape}; the limit is ({MAX_ROWS:,}, {MAX_COLUMNS:,}).")
    what = "feature" if shape[0] else "sample"
    raise ValueError(f"Found X with 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")


def open_source(X: Any) -> Source:
    if isinstance(X, np.ma.MaskedArray):
        is_plain = X.dtype.kind in "bf" or (X.dtype.kind in "iu" and not outgrows_floats(X.data))
        data = X.data if is_plain else X.data.astype(object)
        X = np.where(np.ma.getmaskarray(X), np.nan, data)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind != "c":
        return Source(np.asarray(X))
    if sparse.issparse(X):
        return SparseSource(X)
    is_listed = isinstance(X, (list, tuple))
    if not (is_listed or type(X) is dict) and (frame := open_frame(X)):
        return FrameSource(frame)
    if isinstance(X[0] if is_listed and X else X, Mapping):
        return DictSource(X)
    array = np.asarray(X) if is_listed else None
    if array is None or array.ndim != 2 or array.dtype.kind == "c":
        array = check_array(X, dtype=None, ensure_all_finite=False)
    # One string in a list makes NumPy turn its numbers into strings, and one float into floats.
    is_changed = array.dtype.kind in "SU" or (array.dtype.kind == "f" and outgrows_floats(array))
    return Source(np.array(X, object) if is_changed else array)


@contextmanager
def naming(source: Source, index: int) -> Iterator[None]:
    """Say which column an error is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{source.describe(index)} cannot be used: {error}.") from None


def find_column(source: Source, key: Any, parameter: str) -> int:
    """Return the position of a column that a parameter gives by position or by name."""
    if isinstance(key, str):
        if source.names is None:
            raise ValueError(f"{parameter} names the column {key!r}, but X has no column names.")
        if key not in source.names:
            raise ValueError(f"{parameter} names the column {key!r}, which X does not have.")
        return source.names.index(key)
    if (
        isinstance(key, bool)
        or not isinstance(key, int | np.integer)
        or not 0 <= key < source.n_columns
    ):
        raise ValueError(
            f"{parameter} must give columns by name or by a position from 0 to "
            f"{source.n_columns - 1}; got {key!r}."
        )
    return int(key)
