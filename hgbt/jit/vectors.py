"""Short vectors of numbers that live in registers.

They take Python's operators, mixed with scalars, so one formula serves both. LLVM maps them to
whatever instructions the processor has. Integers are signed, but `>>` shifts zeros in.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hgbt.jit.numba_api import (
    I8,
    I32,
    I64,
    Context,
    Emission,
    Type,
    alloca_once,
    represent_as_value,
    types,
)
from hgbt.jit.primitives import extend, primitive
from hgbt.jit.views import View, indices_of, locate

Numbers = Any  # in a kernel: a vector or a scalar, for formulas that serve both


class Vector(Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector_{dtype}_{lanes}")


def _machine_type(kind: Any) -> Any:
    if isinstance(kind, Vector):
        return ir.VectorType(_machine_type(kind.dtype), kind.lanes)
    if isinstance(kind, types.Float):
        return ir.DoubleType() if kind == types.float64 else ir.FloatType()
    return ir.IntType(1 if kind == types.boolean else kind.bitwidth)


represent_as_value(Vector, _machine_type)


def pick_lanes(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def _convert(context: Context, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """Cast a scalar, and copy it to every lane if a vector is wanted."""
    if isinstance(given, Vector):
        return value
    if not isinstance(wanted, Vector):
        return context.cast(builder, value, given, wanted)
    scalar = context.cast(builder, value, given, wanted.dtype)
    single = builder.insert_element(_machine_type(wanted)(None), scalar, I32(0))
    return pick_lanes(builder, single, single, [0] * wanted.lanes)


def _common(*kinds: Any) -> Any:
    for kind in kinds:
        if isinstance(kind, Vector):
            return kind
    return types.float64 if any(isinstance(kind, types.Float) for kind in kinds) else types.int64


def _define_operator(names: list[str], for_ints: str | None, for_floats: str | None) -> None:
    def rule(left: Any, right: Any) -> Emission:
        kind = _common(left, right)
        is_float = kind.dtype == types.float64
        instruction = for_floats if is_float else for_ints
        compares = instruction in ("<", "<=", "==", "!=", ">=", ">")

        def emit(context: Context, builder: Any, a: Any, b: Any) -> Any:
            a, b = (
                _convert(context, builder, a, left, kind),
                _convert(context, builder, b, right, kind),
            )
            if compares:
                return (builder.fcmp_ordered if is_float else builder.icmp_signed)(
                    instruction, a, b
                )
            return getattr(builder, str(instruction))(a, b)

        result = Vector(types.boolean, kind.lanes) if compares else kind
        return None if instruction is None else (result, emit)

    for name in names:
        extend(getattr(operator, name), Vector, types.Any)(rule)
        extend(getattr(operator, name), types.Number, Vector)(rule)


_define_operator(["add", "iadd"], "add", "fadd")
_define_operator(["sub", "isub"], "sub", "fsub")
_define_operator(["mul"], "mul", "fmul")
_define_operator(["truediv"], None, "fdiv")
_define_operator(["and_", "iand"], "and_", None)
_define_operator(["or_"], "or_", None)
_define_operator(["xor"], "xor", None)
_define_operator(["rshift"], "lshr", None)
_define_operator(["lshift"], "shl", None)
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define_operator([_name], _sign, _sign)


@extend(operator.getitem, Vector, types.Integer)
def _lane(vector: Vector, index: Any) -> Emission:
    return vector.dtype, lambda context, builder, value, at: builder.extract_element(value, at)


def _point_at(context: Context, builder: Any, array: Any, index: Any, at: Any, kind: Vector) -> Any:
    indices = indices_of(context, builder, index, at)
    place = locate(context, builder, array, indices, I64(kind.lanes))
    return builder.bitcast(place, _machine_type(kind).as_pointer())


@primitive
def load(view: View, index: Any, lanes: Any) -> Emission:
    """Read a constant number of items of a flat view."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = Vector(view.dtype, lanes.literal_value)

    def emit(context: Context, builder: Any, array: Any, at: Any, _: Any) -> Any:
        return builder.load(_point_at(context, builder, array, index, at, kind), align=1)

    return kind, emit


@primitive
def store(view: View, index: Any, vector: Vector) -> Emission:
    def emit(context: Context, builder: Any, array: Any, at: Any, value: Any) -> None:
        builder.store(value, _point_at(context, builder, array, index, at, vector), align=1)

    return (types.none, emit) if view.dtype == vector.dtype else None


@primitive
def peek_eight(address: Any, stride: Any, number: Any) -> Emission:
    """Read numbers of the given type, `stride` bytes apart, as float64."""
    given, kind = Vector(number.instance_type, 8), Vector(types.float64, 8)

    def emit(context: Context, builder: Any, at: Any, step: Any, _: Any) -> Any:
        first, narrow = builder.inttoptr(at, I8.as_pointer()), _machine_type(given)

        def read(offset: Any, what: Any) -> Any:
            place = builder.bitcast(builder.gep(first, [offset]), what.as_pointer())
            return builder.load(place, align=1)

        found = alloca_once(builder, narrow)
        are_adjacent = builder.icmp_signed("==", step, I64(given.dtype.bitwidth // 8))
        with builder.if_else(are_adjacent) as (adjacent, apart):
            with adjacent:
                builder.store(read(I64(0), narrow), found)
            with apart:
                vector = narrow(None)
                for lane in range(8):
                    item = read(builder.mul(step, I64(lane)), narrow.element)
                    vector = builder.insert_element(vector, item, I32(lane))
                builder.store(vector, found)
        vector = builder.load(found)
        if isinstance(given.dtype, types.Float):
            return builder.fpext(vector, _machine_type(kind))
        convert = builder.sitofp if given.dtype.signed else builder.uitofp
        return convert(vector, _machine_type(kind))

    return kind, emit


@primitive
def widen(unsigned: Vector) -> Emission:
    kind = Vector(types.int64, unsigned.lanes)
    return kind, lambda context, builder, value: builder.zext(value, _machine_type(kind))


@primitive
def vector_of(*items: Any) -> Emission:
    kind = Vector(_common(*items), len(items))

    def emit(context: Context, builder: Any, *values: Any) -> Any:
        vector = _machine_type(kind)(None)
        for lane, (value, given) in enumerate(zip(values, items, strict=True)):
            item = context.cast(builder, value, given, kind.dtype)
            vector = builder.insert_element(vector, item, I32(lane))
        return vector

    return kind, emit


@primitive
def shuffle(first: Vector, second: Vector, *lanes: Any) -> Emission:
    """Pick constant lanes, numbered through the first vector and on through the second."""
    if not all(isinstance(lane, types.IntegerLiteral) for lane in lanes):
        return None
    numbers = [lane.literal_value for lane in lanes]
    kind = Vector(first.dtype, len(numbers))
    return kind, lambda context, builder, a, b, *_: pick_lanes(builder, a, b, numbers)


@primitive
def where(condition: Any, if_true: Any, if_false: Any) -> Emission:
    """Choose without a branch, lane by lane or between scalars."""
    kind = _common(if_true, if_false)
    if isinstance(condition, Vector) and not isinstance(kind, Vector):
        kind = Vector(kind, condition.lanes)

    def emit(context: Context, builder: Any, test: Any, yes: Any, no: Any) -> Any:
        yes = _convert(context, builder, yes, if_true, kind)
        return builder.select(test, yes, _convert(context, builder, no, if_false, kind))

    return kind, emit


def _extreme(sign: str) -> Callable[..., Any]:
    def rule(first: Any, second: Any) -> Emission:
        kind = _common(first, second)
        is_float = getattr(kind, "dtype", kind) == types.float64

        def emit(context: Context, builder: Any, a: Any, b: Any) -> Any:
            a, b = (
                _convert(context, builder, a, first, kind),
                _convert(context, builder, b, second, kind),
            )
            wins = (builder.fcmp_ordered if is_float else builder.icmp_signed)(sign, a, b)
            return builder.select(wins, a, b)

        return kind, emit

    return primitive(rule)


# For scalars too, where they compile faster than `max` and `min`. A NaN yields the second argument.
maximum, minimum = _extreme(">"), _extreme("<")


def _bit_cast(number: Any) -> Callable[..., Any]:
    def rule(given: Any) -> Emission:
        kind = Vector(number, given.lanes) if isinstance(given, Vector) else number
        return kind, lambda context, builder, value: builder.bitcast(value, _machine_type(kind))

    return primitive(rule)


as_float, as_bits = _bit_cast(types.float64), _bit_cast(types.int64)


def _to_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), I64)


@primitive
def bits_of(mask: Vector) -> Emission:
    """Return an integer with a bit for each of up to 64 lanes."""
    return types.int64, lambda context, builder, value: _to_bits(builder, value)


@primitive
def count_true(mask: Vector) -> Emission:
    return types.int64, lambda context, builder, value: builder.ctpop(_to_bits(builder, value))
