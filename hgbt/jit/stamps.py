"""All that a kernel's machine code depends on, for the names of files in the cache.

A kernel is described as the compiler sees it: by its bytecode and by the values that it reads from
globals, closures and modules. So it does not matter how a name was imported, or where from.
"""

import hashlib
import inspect
import opcode
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumType
from functools import cached_property
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding

from hgbt.jit.cache import PACKAGE, UNCACHED, digest
from hgbt.jit.numba_api import VERSION as NUMBA_VERSION
from hgbt.jit.numba_api import config

_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
_LIBRARIES = sys.stdlib_module_names | {"numba", "numpy"}  # for which their versions stand
# Any other setting of Numba's may change the code.
_IDLE_SETTING = re.compile("CACHE|COLOR|CUDA|DUMP|THREAD|TRACE|WARN")
_SETTINGS = [key for key in dir(config) if key.isupper() and not _IDLE_SETTING.search(key)]


def _settings() -> str:
    return digest([getattr(config, key) for key in _SETTINGS])


# Read now: Numba keeps some settings from its start, and an upgrade replaces the files.
_FIXED = digest(
    [path.read_bytes() for path in sorted(PACKAGE.glob("jit/*.py"))] or UNCACHED,
    (sys.version_info[:2], np.__version__, NUMBA_VERSION),
    (llvmlite.__version__, binding.llvm_version_info),
    _settings(),
)


def toolchain() -> tuple[str, str]:
    """Describe this package's primitives, and the versions and settings of the compiler."""
    return _FIXED, _settings()


class Definition:
    """The Python function behind a kernel."""

    def __init__(self, function: Any, inlining: str | None) -> None:
        self.function, self.inlining = function, inlining

    @property
    def declared_result(self) -> Any:
        return inspect.get_annotations(self.function).get("return")

    @cached_property
    def description(self) -> tuple[str, list[Definition]]:
        """A digest of the function when it was first used, and the kernels that it calls."""
        return self.describe()

    def describe(self) -> tuple[str, list[Definition]]:
        function, callees = self.function, list[Definition]()
        codes = list(_with_nested(function.__code__))
        names = [name for code in codes for name in _global_names(code)]
        values = [function.__code__, *map(function.__globals__.get, dict.fromkeys(names))]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not filled yet
                values.append(cell.cell_contents)

        def portray(value: Any, modules: tuple = ()) -> Any:
            if isinstance(value, Definition):
                callees.append(value)
                return Definition.__name__
            if isinstance(value, tuple):
                return getattr(value, "_fields", None), [portray(each) for each in value]
            if not isinstance(value, ModuleType):
                return _portray_constant(value)
            if value in modules or _is_library(value.__name__):
                return "module", value.__name__
            members = [getattr(value, name, None) for code in codes for name in code.co_names]
            return [portray(member, (*modules, value)) for member in members]

        return digest([*map(portray, values)], self.declared_result, self.inlining), callees


def stamp(*kernels: Definition) -> str:
    """Digest some kernels with all that they call, however deep."""
    found, parts = list(kernels), []
    places = {each: place for place, each in enumerate(found)}
    for each in found:
        own, callees = each.description
        for callee in callees:
            if callee not in places:
                places[callee] = len(found)
                found.append(callee)
        parts.append((own, [places[callee] for callee in callees]))
    return digest(parts)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _global_names(code: CodeType) -> list[str]:
    """Tell globals from attributes as `dis` would, but far quicker."""
    if len(code.co_names) > 128:  # an instruction's last byte no longer says which
        return list(code.co_names)
    instructions = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    return [code.co_names[arg >> 1] for operation, arg in instructions if operation == _LOAD_GLOBAL]


def _portray_constant(value: Any) -> Any:
    """Return something whose `repr` is the same in another process only if the value is."""
    if value is None or type(value) in (bool, int, float, complex, str, bytes):
        return value
    if isinstance(value, CodeType):
        constants = [
            _portray_constant(c) if isinstance(c, CodeType) else c for c in value.co_consts
        ]
        return value.co_code, value.co_exceptiontable, value.co_names, constants
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, np.dtype):
        return value
    if isinstance(value, EnumType):
        return [*value.__members__.items()]
    if isinstance(type(value), EnumType):
        return value
    return (callable(value) and _library_name(value)) or (UNCACHED, id(value))


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _library_name(function: Callable[..., Any]) -> tuple[str, str] | None:
    """Name a function that the toolchain stands for. Its own name may be that of its maker."""
    module = getattr(function, "__module__", None) or "numpy"  # older ufuncs do not say
    if _is_library(module) or module.startswith("hgbt.jit."):
        for name, found in vars(sys.modules[module]).items():
            if found is function:
                return module, name
    return None
