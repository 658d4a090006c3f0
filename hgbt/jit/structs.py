"""Objects that both Python and kernels can use.

A `Struct` declares its fields as annotations: arrays, ints, floats and other structs. A kernel
receives one pointer, reads the fields through it and calls the `@kernel` methods. Kernels see what
Python assigns later, but no strings; Python sees only what kernels write into arrays.
"""

import inspect
import struct
from functools import cache, cached_property
from typing import Any

import numpy as np

from hgbt.jit.cache import digest
from hgbt.jit.compiler import Kernel, kernel, type_of
from hgbt.jit.intrinsics import pass_on
from hgbt.jit.numba_api import I64, Context, Emission, Type, call_entry, represent_as_pointer, types
from hgbt.jit.primitives import primitive
from hgbt.jit.stamps import stamp
from hgbt.jit.views import View, address_of_data, words_of

_GAP = [0] * 7  # words that keep other objects, and their writers, out of a struct's cache lines


class Struct:
    @cached_property
    def compiled_type(self) -> StructType:
        owner: Any = type(self)
        kinds = [
            _ANY_JOB if hint is Job else type_of(getattr(self, name))
            for name, hint in _fields(owner)
        ]
        key = owner, *map(id, kinds)  # Numba's types are unique objects, but slow to hash
        if key not in _TYPES:
            _TYPES[key] = StructType(owner, tuple(kinds))
        return _TYPES[key]

    @cached_property
    def address(self) -> int:
        words = [self._entry_address()]
        for name in self.compiled_type.fields:
            words += _words(getattr(self, name))
        self.__dict__["_memory"] = memory = np.array(_GAP + words + _GAP, np.int64)[len(_GAP) :]
        return address_of_data(memory)

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__[name] = value
        if "_memory" in self.__dict__ and name in self.compiled_type.fields:
            start, kind = self.compiled_type.fields[name]
            if kind is not _ANY_JOB and type_of(value) is not kind:
                raise TypeError(f"{name} was compiled as {kind}")
            for at, word in enumerate(_words(value), start):
                self.__dict__["_memory"][at] = word

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the packed addresses, which a copy must work out for itself."""
        packed = "address", "compiled_type", "_memory"
        return {name: value for name, value in vars(self).items() if name not in packed}

    def _entry_address(self) -> int:
        return 0


class Job(Struct):
    """Work in `n_tasks` independent parts, which a `Team` shares out.

    A field annotated as plain `Job` takes any job, and the job is compiled apart from its holder.
    """

    n_tasks: int

    def run(self, task: int, thread: int) -> None:
        """Do one task. No two tasks run at once with the same `thread`, which numbers scratch."""
        raise NotImplementedError

    def _entry_address(self) -> int:
        run: Any = type(self).run
        return int(run.entry(self.compiled_type, types.int64, types.int64).address)


@cache
def _fields(owner: type) -> tuple[tuple[str, Any], ...]:
    found: dict[str, Any] = {}
    for base in reversed(owner.__mro__):
        found |= inspect.get_annotations(base)
    return tuple((name, hint) for name, hint in found.items() if hint is not str)


def _words(value: Any) -> tuple[int, ...]:
    if type(value) is int:
        return (value,)
    if isinstance(value, np.ndarray):
        return words_of(value)
    if isinstance(value, float):
        return struct.unpack("q", struct.pack("d", value))
    return (int(getattr(value, "address", value)),)


class StructType(Type):
    def __init__(self, owner: type, kinds: tuple) -> None:
        self.fields: dict[str, tuple[int, Any]] = {}
        start = 1  # the first word is a job's machine code
        for (name, _), kind in zip(_fields(owner), kinds, strict=True):
            self.fields[name] = start, kind
            start += 1 + kind.ndim if isinstance(kind, View) else 1
        members = {name: getattr(owner, name) for name in dir(owner)}
        methods = {name: each for name, each in members.items() if isinstance(each, Kernel)}
        self.methods = {name: method.template for name, method in methods.items()}
        layout = [*self.fields], [kind.name for kind in kinds], [*methods]
        super().__init__(f"{owner.__qualname__}_{digest(layout, stamp(*methods.values()))}")


_TYPES: dict[tuple, StructType] = {}
_ANY_JOB = StructType(Job, (types.int64,))
represent_as_pointer(StructType)


@primitive
def address_of(job: StructType) -> Emission:
    return types.int64, lambda context, builder, pointer: builder.ptrtoint(pointer, I64)


@primitive
def run_task(address: Any, task: Any, thread: Any) -> Emission:
    """Call the `run` method of the job at an address; return whether it went out of bounds."""

    def emit(context: Context, builder: Any, job: Any, *numbers: Any) -> Any:
        entry = builder.load(builder.inttoptr(job, I64.as_pointer()))
        return call_entry(builder, entry, job, *numbers)

    return types.boolean, emit


@kernel
def call(address: int, task: int, thread: int) -> None:
    """Run one task of the job at an address, on this thread."""
    pass_on(run_task(address, task, thread))
