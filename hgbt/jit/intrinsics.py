"""The few scalar machine operations that Numba has no spelling for."""

import platform
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hgbt.jit.numba_api import F64, I8, I32, Context, Emission, types
from hgbt.jit.primitives import call_symbol, primitive
from hgbt.jit.views import CHECKED, View, locate, parts, widened


def _prefetch(builder: Any, place: Any, nearness: int) -> None:
    call_symbol(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(nearness), I32(1))


@primitive
def prefetch(view: View, index: Any) -> Emission:
    """Start to load an item of a flat view. The index may lie outside it."""

    def emit(context: Context, builder: Any, array: Any, at: Any) -> None:
        place = builder.gep(parts(builder, array)[0], [at])
        _prefetch(builder, builder.bitcast(place, I8.as_pointer()), 3)

    return types.none, emit


@primitive
def prefetch_at(address: Any) -> Emission:
    """Start to load from any address, valid or not, into the second level of cache."""
    return types.none, lambda context, builder, at: _prefetch(
        builder, builder.inttoptr(at, I8.as_pointer()), 2
    )


@primitive
def peek(address: Any, number: Any) -> Emission:
    """Read a number of the given type, such as `np.float32`, from any address."""
    kind = number.instance_type

    def emit(context: Context, builder: Any, at: Any, _: Any) -> Any:
        value = builder.load(builder.inttoptr(at, context.value_type(kind).as_pointer()), align=1)
        return context.cast(builder, value, kind, widened(kind))

    return widened(kind), emit


@primitive
def shift_right(value: Any, bits: Any) -> Emission:
    """Shift zeros in from the left, where `>>` would copy the sign."""
    return types.int64, lambda context, builder, word, by: builder.lshr(word, by)


@primitive
def wrapping_multiply(first: Any, second: Any) -> Emission:
    """Multiply modulo 2**64, where the overflow of `*` would be undefined."""
    return types.int64, lambda context, builder, a, b: builder.mul(a, b)


@primitive
def count_bits(value: Any) -> Emission:
    return types.int64, lambda context, builder, word: builder.ctpop(word)


@primitive
def multiply_add(first: Any, second: Any, third: Any) -> Emission:
    """Return `first * second + third`, fused if the processor can."""
    return types.float64, lambda context, builder, *values: call_symbol(
        builder, "llvm.fmuladd.f64", F64, *values
    )


def _atomic(operation: str) -> Callable[..., Any]:
    def update(view: View, index: Any, value: Any) -> Emission:
        def emit(context: Context, builder: Any, array: Any, at: Any, operand: Any) -> Any:
            place = locate(context, builder, array, [at])
            return builder.atomic_rmw(operation, place, operand, "seq_cst")

        return types.int64, emit

    return primitive(update)


fetch_add, exchange = _atomic("add"), _atomic("xchg")


@primitive
def atomic_load(view: View, index: Any) -> Emission:
    def emit(context: Context, builder: Any, array: Any, at: Any) -> Any:
        return builder.load_atomic(locate(context, builder, array, [at]), "seq_cst", 8)

    return types.int64, emit


@primitive
def pass_on(failed: Any) -> Emission:
    """End this kernel as out of bounds, if a job that it ran went out of bounds."""

    def emit(context: Context, builder: Any, condition: Any) -> None:
        if CHECKED:
            with builder.if_then(condition, likely=False):
                context.raise_out_of_bounds(builder)

    return types.none, emit


@primitive
def relax() -> Emission:
    """Tell the processor that this is a waiting loop."""

    def emit(context: Context, builder: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            call_symbol(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.none, emit


@primitive
def yield_core() -> Emission:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    return types.none, lambda context, builder: call_symbol(builder, name, I32)


# CPython's own locks need no GIL, and exist wherever Python does.
@primitive
def acquire(lock: Any) -> Emission:
    return types.none, lambda context, builder, address: call_symbol(
        builder, "PyThread_acquire_lock", I32, address, I32(1)
    )


@primitive
def release(lock: Any) -> Emission:
    return types.none, lambda context, builder, address: call_symbol(
        builder, "PyThread_release_lock", ir.VoidType(), address
    )
