"""Look-ups within registers, which only some processors have. Callers need a plain way too."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hgbt.jit.numba_api import Context, Emission, processor, types
from hgbt.jit.primitives import call_symbol, primitive
from hgbt.jit.vectors import Vector, pick_lanes


def _has(feature: str) -> bool:
    return f"+{feature}" in processor()[2].split(",")


def _feature_test(feature: str) -> Callable[..., Any]:
    def rule() -> Emission:
        return types.boolean, lambda context, builder: ir.IntType(1)(_has(feature))

    return primitive(rule)


can_permute, can_look_up = _feature_test("avx2"), _feature_test("avx512f")


@primitive
def permute(vector: Vector, lanes: Vector) -> Emission:
    """Pick from eight 32-bit lanes by a vector of their numbers. Call it only if `can_permute`."""

    def emit(context: Context, builder: Any, items: Any, numbers: Any) -> Any:
        if not _has("avx2"):
            return items
        return call_symbol(builder, "llvm.x86.avx2.permd", items.type, items, numbers)

    return vector, emit


@primitive
def look_up(table: Vector, lanes: Vector) -> Emission:
    """Pick from 16 floats by the low bits of eight integers. Call it only if `can_look_up`."""

    def emit(context: Context, builder: Any, items: Any, numbers: Any) -> Any:
        low, high = (pick_lanes(builder, items, items, range(first, first + 8)) for first in (0, 8))
        if not _has("avx512f"):
            return low
        name = "llvm.x86.avx512.vpermi2var.pd.512"
        return call_symbol(builder, name, low.type, low, numbers, high)

    return Vector(types.float64, 8), emit
