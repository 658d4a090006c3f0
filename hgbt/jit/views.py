"""What a NumPy array is inside a kernel: a pointer and a shape, in C order.

Indices never wrap and slices are never clamped, so `values[i]` is one machine instruction. Narrow
numbers widen to int64 or float64 when read. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

import ctypes
import math
import operator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from hgbt.jit.numba_api import (
    I64,
    Context,
    Emission,
    Type,
    config,
    from_dtype,
    memset,
    pack_array,
    raw_memcpy,
    represent_as_compound,
    types,
    unpack_tuple,
)
from hgbt.jit.primitives import extend, primitive

Array = np.ndarray[Any, np.dtype[Any]]
OBJECT_HEADER = object.__basicsize__  # in an array, the data, rank and shape come next
CHECKED = bool(config.BOUNDSCHECK)


class View(Type):
    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"View({dtype}, {ndim})", dtype, ndim)

    def members(self) -> dict[str, Any]:
        return {"data": types.CPointer(self.dtype), "shape": types.UniTuple(types.int64, self.ndim)}


represent_as_compound(View, View.members, visible="shape")


@cache
def view_type(dtype: np.dtype, ndim: int) -> View:
    return View(from_dtype(dtype), ndim)


def address_of_data(array: Array) -> int:
    """Read what `array.ctypes.data` gives, far quicker, from where NumPy's C interface has it."""
    return ctypes.c_int64.from_address(id(array) + OBJECT_HEADER).value


def words_of(array: Array) -> tuple[int, ...]:
    """Return the machine words of an array's view."""
    if not array.flags.c_contiguous:
        raise TypeError("kernels take only C-contiguous arrays")
    return address_of_data(array), *array.shape


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.int64) -> Array:
    """Allocate on a cache line, with a spare line behind for vectors that read past the end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 128, np.uint8)
    skip = -address_of_data(memory) % 64
    return np.ndarray(shape, dtype, memory, skip)


def make_view(context: Context, builder: Any, kind: View, data: Any, shape: list) -> Any:
    data = builder.bitcast(data, context.value_type(kind.members()["data"]))
    return context.make_compound(builder, kind, data=data, shape=pack_array(builder, shape, I64))


def parts(builder: Any, view: Any) -> tuple[Any, list]:
    shape = unpack_tuple(builder, builder.extract_value(view, 1))
    return builder.extract_value(view, 0), shape


def locate(context: Context, builder: Any, view: Any, indices: list, extent: Any = None) -> Any:
    """Point at `view[*indices]`, of which the last index begins a run of `extent` items."""
    data, shape = parts(builder, view)
    offset = I64(0)
    for axis, size in enumerate(shape):
        offset = builder.mul(offset, size)
        if axis < len(indices):
            offset = builder.add(offset, indices[axis])
            if CHECKED:
                run = extent if extent is not None and axis == len(indices) - 1 else I64(1)
                _check_bounds(context, builder, indices[axis], run, size)
    return builder.gep(data, [offset], inbounds=True)


def _check_bounds(context: Context, builder: Any, start: Any, run: Any, size: Any) -> None:
    negative = builder.icmp_signed("<", builder.or_(start, run), I64(0))
    beyond = builder.icmp_signed(">", builder.add(start, run), size)
    with builder.if_then(builder.or_(negative, beyond), likely=False):
        context.raise_out_of_bounds(builder)


def indices_of(context: Context, builder: Any, kind: Any, index: Any) -> list:
    if not isinstance(kind, types.BaseTuple):
        return [context.cast(builder, index, kind, types.int64)]
    values = unpack_tuple(builder, index)
    return [context.cast(builder, v, k, types.int64) for v, k in zip(values, kind, strict=True)]


def widened(kind: Any) -> Any:
    if isinstance(kind, types.Integer):
        return types.int64
    return types.float64 if isinstance(kind, types.Float) else kind


@extend(operator.getitem, View, types.Any)
def _get(view: View, index: Any) -> Emission:
    if isinstance(index, types.SliceType):
        return _slice(view)
    depth = len(index) if isinstance(index, types.BaseTuple) else 1
    result = widened(view.dtype) if depth == view.ndim else View(view.dtype, view.ndim - depth)

    def emit(context: Context, builder: Any, array: Any, at: Any) -> Any:
        place = locate(context, builder, array, indices_of(context, builder, index, at))
        if isinstance(result, View):
            return make_view(context, builder, result, place, parts(builder, array)[1][depth:])
        return context.cast(
            builder, context.read_item(builder, view.dtype, place), view.dtype, result
        )

    return result, emit


def _slice(view: View) -> Emission:
    def emit(context: Context, builder: Any, array: Any, bounds: Any) -> Any:
        start, stop = builder.extract_value(bounds, 0), builder.extract_value(bounds, 1)
        shape = parts(builder, array)[1]
        is_open = builder.icmp_signed("==", stop, I64(2**63 - 1))
        length = builder.sub(builder.select(is_open, shape[0], stop), start)
        place = locate(context, builder, array, [start], length)
        return make_view(context, builder, view, place, [length, *shape[1:]])

    return view, emit


@extend(operator.setitem, View, types.Any, types.Any)
def _set(view: View, index: Any, item: Any) -> Emission:
    def emit(context: Context, builder: Any, array: Any, at: Any, value: Any) -> None:
        place = locate(context, builder, array, indices_of(context, builder, index, at))
        context.write_item(
            builder, view.dtype, context.cast(builder, value, item, view.dtype), place
        )

    return types.none, emit


@extend(len, View)
def _length(view: View) -> Emission:
    return types.int64, lambda context, builder, array: parts(builder, array)[1][0]


@primitive
def matrix_at(identity: Any) -> Emission:
    """See a C-ordered float64 matrix by its `id`, the quickest thing for Python to pass."""
    result = View(types.float64, 2)

    def emit(context: Context, builder: Any, address: Any) -> Any:
        def word(start: Any, offset: int) -> Any:
            return builder.load(builder.inttoptr(builder.add(start, I64(offset)), I64.as_pointer()))

        data = builder.inttoptr(word(address, OBJECT_HEADER), I64.as_pointer())
        shape = word(address, OBJECT_HEADER + 16)
        return make_view(context, builder, result, data, [word(shape, 0), word(shape, 8)])

    return result, emit


@primitive
def flat(view: View) -> Emission:
    """See all items of a view along one axis."""
    result = View(view.dtype, 1)

    def emit(context: Context, builder: Any, array: Any) -> Any:
        data, shape = parts(builder, array)
        size = I64(1)
        for length in shape:
            size = builder.mul(size, length)
        return make_view(context, builder, result, data, [size])

    return result, emit


@primitive
def reinterpret(view: View, number: Any) -> Emission:
    """See the bytes of a flat view as another type of number, such as `np.float64`."""
    result = View(number.instance_type, 1)

    def emit(context: Context, builder: Any, array: Any, _: Any) -> Any:
        data, (length,) = parts(builder, array)
        bits = builder.mul(length, I64(view.dtype.bitwidth))
        size = builder.udiv(bits, I64(result.dtype.bitwidth))
        return make_view(context, builder, result, data, [size])

    return result, emit


@primitive
def clear(view: View) -> Emission:
    """Set all items of a flat view to zero."""

    def emit(context: Context, builder: Any, array: Any) -> None:
        data, (length,) = parts(builder, array)
        size = builder.mul(length, I64(view.dtype.bitwidth // 8))
        memset(builder, data, size, ir.IntType(8)(0))

    return types.none, emit


@primitive
def copy(target: View, source: View) -> Emission:
    """Copy a flat view to the start of another of the same type."""

    def emit(context: Context, builder: Any, to: Any, origin: Any) -> None:
        data, (length,) = parts(builder, origin)
        place = locate(context, builder, to, [I64(0)], length)
        raw_memcpy(builder, place, data, length, source.dtype.bitwidth // 8)

    return (types.none, emit) if target == source else None
