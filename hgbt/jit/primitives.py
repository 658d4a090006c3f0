"""How an operation that is written in LLVM's terms becomes callable from kernels."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

I8, I32, I64, F64 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()

# A rule takes the Numba types of the arguments. It returns None if it does not apply to them, or
# else the result's type and a function (context, builder, *values) that emits the code.
Emission = tuple[Any, Callable[..., Any]] | None
Rule = Callable[..., Emission]


def define(key: Any, rule: Rule, *pattern: Any) -> type:
    """Let kernels call `key` on arguments whose types match `pattern`, as `rule` says."""

    class Template(AbstractTemplate):
        prefer_literal = True

        def generic(self, args: tuple, kwargs: dict) -> Any:
            bound = getattr(self, "this", None)
            found = None if kwargs else rule(*(args if bound is None else (bound, *args)))
            return found and signature(found[0], *args, recvr=bound)

    def lower(context: Any, builder: Any, call: Any, values: tuple) -> Any:
        found = rule(*call.args)
        assert found is not None
        result = found[1](context, builder, *values)
        return context.get_dummy_value() if call.return_type == types.none else result

    Template.key = key
    lower_builtin(key, *(pattern or [types.VarArg(types.Any)]))(lower)
    return Template


def extend(operation: Any, *pattern: Any) -> Callable[[Rule], Rule]:
    """Teach one of Python's operators or builtins a type of ours."""

    def register(rule: Rule) -> Rule:
        def guarded(*args: Any) -> Emission:
            fits = len(args) == len(pattern) and all(
                kind is types.Any or isinstance(arg, kind)
                for arg, kind in zip(args, pattern, strict=True)
            )
            return rule(*args) if fits else None

        infer_global(operation)(define(operation, guarded, *pattern))
        return rule

    return register


def primitive(rule: Rule) -> Callable[..., Any]:
    """Turn a rule into a function that only kernels can call."""

    @functools.wraps(rule)
    def stand_in(*args: Any) -> Any:
        raise TypeError(f"{rule.__name__} exists only in compiled code")

    stand_in.__dict__["_numba_type_"] = types.Function(define(stand_in, rule))
    return stand_in


def call_symbol(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call an LLVM intrinsic or a C function. A name, unlike an address, can be cached."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)
