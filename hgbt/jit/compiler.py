"""The one kernel decorator.

`@kernel` compiles a function with Numba, without the GIL, allocation or `fastmath`. It differs from
`numba.njit` in what compiling costs: a kernel that other kernels call is only translated, and
optimised once as part of its caller. One that Python calls becomes machine code, cached on disk.
"""

import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any, cast

import numpy as np

from hgbt.jit.cache import digest, load, store
from hgbt.jit.numba_api import (
    Context,
    Emission,
    Entry,
    MachineCode,
    compile_function,
    compiler_lock,
    define_function,
    processor,
    translate,
    types,
)
from hgbt.jit.stamps import Definition, stamp, toolchain
from hgbt.jit.views import View, view_type, widened, words_of

_INTEGERS = int, np.integer, np.bool_
_announced = threading.Event()
_outdated = threading.Event()  # a kernel has read other values than it was stamped with


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function or a method of a `Struct` on first use, once for each set of types."""
    return cast(Function, Kernel(function, None))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a kernel that is always merged into its callers, as the body of a hot loop must be."""
    return cast(Function, Kernel(function, "alwaysinline"))


def outlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a kernel that is never merged into its callers, so its loop has every register."""
    return cast(Function, Kernel(function, "noinline"))


def type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return view_type(value.dtype, value.ndim)
    if isinstance(value, float):
        return types.float64
    return types.int64 if isinstance(value, _INTEGERS) else value.compiled_type


class Kernel(Definition):
    def __init__(self, function: Any, inlining: str | None) -> None:
        super().__init__(function, inlining)
        self.__doc__ = function.__doc__
        self.template = define_function(self, self._call_from_kernel)
        self._translations: dict[tuple, Any] = {}
        self._entries: dict[tuple, Entry] = {}

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any) -> Any:
        words: list = []
        for arg in args:
            words += (
                words_of(arg) if isinstance(arg, np.ndarray) else [getattr(arg, "address", arg)]
            )
        return self.entry(*map(type_of, args))(*words)

    def entry(self, *kinds: Any) -> Entry:
        """Return the machine code for these types of argument."""
        key = tuple(map(id, kinds))  # Numba's types are unique objects, but slow to hash
        if key not in self._entries:
            with compiler_lock:
                if key not in self._entries:
                    self._entries[key] = self._load_or_compile(kinds)
        return self._entries[key]

    def _load_or_compile(self, kinds: tuple) -> Entry:
        key = digest(stamp(self), [kind.name for kind in kinds], toolchain(), processor())
        # Not every file system takes the brackets of "<locals>".
        name = f"{self.function.__qualname__.rpartition('>.')[2].strip('<>')}-{key}"
        if stored := load(name):
            code = MachineCode.restore(stored)
        else:
            _announce()
            with _collector_paused():
                code = compile_function(self._source(), kinds, self._result_type(), name)
            if not _outdated.is_set() and (stored := code.serialize()):
                store(name, stored)
        words: list = []
        for kind in kinds:
            word = ctypes.c_double if kind == types.float64 else ctypes.c_int64
            words += [word] * (1 + kind.ndim if isinstance(kind, View) else 1)
        return Entry(code, words)

    def _call_from_kernel(self, *given: Any) -> Emission:
        # Literals and narrow numbers would each compile a copy.
        plain = [types.unliteral(kind) for kind in given]
        kinds = tuple(kind if kind == types.uint64 else widened(kind) for kind in plain)
        if kinds not in self._translations:
            self._translations[kinds] = translate(
                self._source(), kinds, self._result_type(), self.inlining
            )
        result, callee = self._translations[kinds]

        def emit(context: Context, builder: Any, *values: Any) -> Any:
            args = [context.cast(builder, *each) for each in zip(values, given, kinds, strict=True)]
            return context.call(builder, callee, args)

        return result, emit

    def _source(self) -> Any:
        """Return the function, for the compiler to read now."""
        if self.description != self.describe():
            _outdated.set()
        return self.function

    def _result_type(self) -> Any:
        return {int: types.int64, float: types.float64}.get(self.declared_result)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that collecting them would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _announce() -> None:
    if not _announced.is_set():
        _announced.set()
        print("hgbt: compiling kernels for this machine; later runs reuse them.", file=sys.stderr)


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a compiling thread
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )
