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
from functools import cache
from types import MethodType
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from hgbt.jit.cache import digest, load, store
from hgbt.jit.primitives import Emission, define
from hgbt.jit.stamps import Definition, stamp, toolchain
from hgbt.jit.views import View, view_type, widened, words_of

Function = TypeVar("Function", bound=Callable[..., Any])
_INTEGERS = int, np.integer, np.bool_
_announced = threading.Event()
_outdated = threading.Event()  # a kernel has read other values than it was stamped with


def kernel(function: Function) -> Function:
    """Compile a function or a method of a `Struct` on first use, once for each set of types."""
    return cast(Function, Kernel(function, None))


def inline(function: Function) -> Function:
    """Make a kernel that is always merged into its callers, as the body of a hot loop must be."""
    return cast(Function, Kernel(function, "alwaysinline"))


def outlined(function: Function) -> Function:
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
        self.template = define(self, self._call_from_kernel)
        self._numba_type_ = types.Function(self.template)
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

    def entry(self, *kinds: Any) -> "Entry":
        """Return the machine code for these types of argument."""
        key = tuple(map(id, kinds))  # Numba's types are unique objects, but slow to hash
        if key not in self._entries:
            with global_compiler_lock:
                if key not in self._entries:
                    self._entries[key] = self._load_or_compile(kinds)
        return self._entries[key]

    def _load_or_compile(self, kinds: tuple) -> "Entry":
        key = digest(stamp(self), [kind.name for kind in kinds], toolchain(), _processor())
        # Not every file system takes the brackets of "<locals>".
        name = f"{self.function.__qualname__.rpartition('>.')[2].strip('<>')}-{key}"
        stored = load(name)
        if stored is None:
            _announce()
            library = _Executable(_generator(), name)
            with _collector_paused():
                compiled = self._compile(kinds, library)
            library.export(compiled.fndesc.llvm_func_name)
            result = compiled.signature.return_type
            stored = library.serialize_using_object_code(), str(result)
            # Numba refers to a large global array by its address.
            if not (_outdated.is_set() or library.has_dynamic_globals):
                store(name, stored)
            return Entry(library, kinds, stored[1])
        return Entry(_generator().unserialize_library(stored[0]), kinds, stored[1])

    def _call_from_kernel(self, *given: Any) -> Emission:
        # Literals and narrow numbers would each compile a copy.
        plain = [types.unliteral(kind) for kind in given]
        kinds = tuple(kind if kind == types.uint64 else widened(kind) for kind in plain)
        if kinds not in self._translations:
            library = _Fragment(_generator(), self.function.__qualname__)
            library.inlining = self.inlining
            self._translations[kinds] = self._compile(kinds, library)
        compiled = self._translations[kinds]

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            args = [context.cast(builder, *each) for each in zip(values, given, kinds, strict=True)]
            context.add_linking_libs([compiled.library])
            return context.call_internal(builder, compiled.fndesc, compiled.signature, args)

        return compiled.signature.return_type, emit

    def _compile(self, kinds: tuple, library: Any) -> Any:
        if self.description != self.describe():
            _outdated.set()
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.no_rewrites, flags.nrt, flags.error_model = True, False, "numpy"
        result = {int: types.int64, float: types.float64}.get(self.declared_result)
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, self.function, kinds, result, flags, {}, library)


class Entry:
    """Machine code that Python calls with machine words, releasing the GIL meanwhile."""

    def __init__(self, library: Any, kinds: tuple, result: str) -> None:
        self._library, self._kinds = library, kinds
        self.address = library.get_pointer_to_function(library.name)
        self._Places = (ctypes.c_double if result == "float64" else ctypes.c_int64) * 1
        self._unread = self._Places() if result == "none" else None  # which all calls can share
        words: list = []
        for kind in kinds:
            word = ctypes.c_double if kind == types.float64 else ctypes.c_int64
            words += [word] * (1 + kind.ndim if isinstance(kind, View) else 1)
        # Numba's convention: places for the result and an exception come first.
        place = ctypes.c_void_p
        self._call = ctypes.CFUNCTYPE(ctypes.c_int, place, place, *words)(self.address)

    def __call__(self, *words: Any) -> Any:
        places = self._Places() if self._unread is None else self._unread
        if self._call(places, places, *words) > 0:
            raise IndexError("a kernel went out of bounds")
        return None if places is self._unread else places[0]


class _Fragment(codegen.JITCodeLibrary):
    """LLVM code that is linked into its callers as it stands."""

    inlining: str | None

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if self.inlining and not function.is_declaration:
                function.attributes.add(self.inlining)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Executable(codegen.JITCodeLibrary):
    """LLVM code with one public function, named as the library is."""

    _optimize_functions = _Fragment._optimize_functions

    def export(self, function: str) -> None:
        self.enable_object_caching()
        self._exported = function
        self.finalize()

    def _optimize_final_module(self) -> None:
        self._final_module.get_function(self._exported).name = self.name
        for function in self._final_module.functions:
            if not function.is_declaration and function.name != self.name:
                function.linkage = binding.Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def _generator() -> Any:
    return cpu_target.target_context.codegen()


@cache
def _processor() -> tuple:
    return _generator().magic_tuple()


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
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
