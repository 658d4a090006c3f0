"""Columns in Arrow's memory, whether an Arrow table or a pandas frame holds them."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pyarrow

from hgbt.jit.views import Array
from hgbt.table.columns import Order, merge_orders


def is_usual(chunks: Any) -> bool:
    """Tell whether Arrow's functions, such as `take`, work on a chunked array as it is."""
    pa, kind = get_pyarrow(), chunks.type
    if not pa.types.is_dictionary(kind):
        return _usual_type(kind) == kind
    # Arrow cannot join dictionaries that hold nulls, and it garbles those of float16.
    return (
        _usual_type(kind.value_type) == kind.value_type
        and kind.value_type != pa.float16()
        and not any(chunk.dictionary.null_count for chunk in chunks.chunks)
    )


def to_usual(chunks: Any) -> Any:
    """Return the same values in an encoding that `is_usual`."""
    if is_usual(chunks):
        return chunks
    pa = get_pyarrow()
    if not pa.types.is_dictionary(chunks.type):
        return pa.chunked_array(map(_decode, chunks.chunks), _usual_type(chunks.type))
    values = pa.chunked_array(_decode(each.dictionary).take(each.indices) for each in chunks.chunks)
    if values.type == pa.float16():
        values = values.cast(pa.float32())
    return values.dictionary_encode()


def _usual_type(kind: Any) -> Any:
    pa = get_pyarrow()
    if pa.types.is_run_end_encoded(kind):
        return _usual_type(kind.value_type)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return views.get(kind, kind)


def _decode(array: Any) -> Any:
    if not get_pyarrow().types.is_run_end_encoded(array.type):
        return array.cast(_usual_type(array.type))
    rows = np.arange(array.offset, array.offset + len(array))
    return _decode(array.values).take(array.run_ends.to_numpy().searchsorted(rows, "right"))


def factorize(chunks: Any) -> tuple[Array, list]:
    coded = chunks.dictionary_encode().combine_chunks()
    return coded.indices.cast("int64").fill_null(-1).to_numpy(), coded.dictionary.to_pylist()


def declared_order(chunks: Any) -> Order | None:
    """Return the values of an ordered dictionary. Chunks may each list only some of them."""
    if not getattr(chunks.type, "ordered", False):
        return None
    values = merge_orders([chunk.dictionary.to_pylist() for chunk in chunks.chunks])
    return None if values is None else Order.of(values)
