"""How an operation that is written in LLVM's terms becomes callable from kernels."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hgbt.jit.numba_api import (
    Emission,
    Rule,
    define_builtin,
    define_function,
    get_or_insert_function,
    types,
)


def extend(operation: Any, *pattern: Any) -> Callable[[Rule], Rule]:
    """Teach one of Python's operators or builtins a type of ours."""

    def register(rule: Rule) -> Rule:
        def guarded(*args: Any) -> Emission:
            fits = len(args) == len(pattern) and all(
                kind is types.Any or isinstance(arg, kind)
                for arg, kind in zip(args, pattern, strict=True)
            )
            return rule(*args) if fits else None

        define_builtin(operation, guarded, *pattern)
        return rule

    return register


def primitive(rule: Rule) -> Callable[..., Any]:
    """Turn a rule into a function that only kernels can call."""

    @functools.wraps(rule)
    def stand_in(*args: Any) -> Any:
        raise TypeError(f"{rule.__name__} exists only in compiled code")

    define_function(stand_in, rule)
    return stand_in


def call_symbol(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call an LLVM intrinsic or a C function. A name, unlike an address, can be cached."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, kind, name), args)
