"""All that hgbt knows of Numba's insides. No other module imports Numba.

When a new Numba breaks hgbt, this is the file to mend. A hook that Numba had dropped would be
overridden in silence, so each is looked for at import.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
from llvmlite import binding, ir
from numba import config, from_dtype, types
from numba.core import codegen, compiler
from numba.core.cgutils import (
    alloca_once,
    create_struct_proxy,
    get_or_insert_function,
    memset,
    pack_array,
    raw_memcpy,
    unpack_tuple,
)
from numba.core.compiler_lock import global_compiler_lock as compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    make_attribute_wrapper,
    models,
    register_model,
)

__all__ = [  # what is passed on as it is
    "alloca_once",
    "compiler_lock",
    "config",
    "from_dtype",
    "get_or_insert_function",
    "memset",
    "pack_array",
    "raw_memcpy",
    "types",
    "unpack_tuple",
]

VERSION = numba.__version__
I8, I32, I64, F64 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()

# What this file overrides, or calls although it is private.
HOOKS = {
    codegen.JITCodeLibrary: [
        "add_ir_module",
        "_optimize_functions",
        "_optimize_final_module",
        "_finalize_final_module",
    ],
    codegen.JITCPUCodegen: ["_module_pass_manager"],
    templates.AbstractTemplate: ["prefer_literal"],
    templates.AttributeTemplate: ["generic_resolve"],
    types.BoundFunction: ["key"],
    types.Type: ["mangling_args"],
}
for _owner, _names in HOOKS.items():
    if _lacking := [name for name in _names if not hasattr(_owner, name)]:
        raise ImportError(
            f"hgbt cannot work with Numba {VERSION}, whose {_owner.__name__} lacks {_lacking}. "
            "Install a version of Numba that hgbt's requirements allow."
        )


# Operations and types.


class Context:
    """What code that emits LLVM instructions may ask of Numba."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def value_type(self, kind: Any) -> Any:
        return self._context.get_value_type(kind)

    def cast(self, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
        return self._context.cast(builder, value, given, wanted)

    def read_item(self, builder: Any, kind: Any, place: Any) -> Any:
        return self._context.unpack_value(builder, kind, place)

    def write_item(self, builder: Any, kind: Any, value: Any, place: Any) -> None:
        self._context.pack_value(builder, kind, value, place)

    def make_compound(self, builder: Any, kind: Any, **members: Any) -> Any:
        compound = create_struct_proxy(kind)(self._context, builder)
        for name, value in members.items():
            setattr(compound, name, value)
        return compound._getvalue()

    def raise_out_of_bounds(self, builder: Any) -> None:
        self._context.call_conv.return_user_exc(builder, IndexError, ())

    def call(self, builder: Any, callee: Any, args: list) -> Any:
        """Call what `translate` has made."""
        self._context.add_linking_libs([callee.library])
        return self._context.call_internal(builder, callee.fndesc, callee.signature, args)


# A rule takes the Numba types of the arguments. It returns None if it does not apply to them, or
# else the result's type and a function (context, builder, *values) that emits the code.
Emission = tuple[Any, Callable[..., Any]] | None
Rule = Callable[..., Emission]


def define(key: Any, rule: Rule, *pattern: Any) -> type:
    """Say, by `rule`, what a call of `key` does on arguments whose types match `pattern`."""

    class Template(templates.AbstractTemplate):
        prefer_literal = True

        def generic(self, args: tuple, kwargs: dict) -> Any:
            bound = getattr(self, "this", None)
            found = None if kwargs else rule(*(args if bound is None else (bound, *args)))
            return found and templates.signature(found[0], *args, recvr=bound)

    def lower(context: Any, builder: Any, call: Any, values: tuple) -> Any:
        found = rule(*call.args)
        assert found is not None
        result = found[1](Context(context), builder, *values)
        return context.get_dummy_value() if call.return_type == types.none else result

    Template.key = key
    lower_builtin(key, *(pattern or [types.VarArg(types.Any)]))(lower)
    return Template


def define_function(function: Any, rule: Rule) -> type:
    """Let kernels call an object of ours."""
    template = define(function, rule)
    function._numba_type_ = types.Function(template)
    return template


def define_builtin(operation: Any, rule: Rule, *pattern: Any) -> None:
    templates.infer_global(operation)(define(operation, rule, *pattern))


class Type(types.Type):
    """A type of ours, which its `key_types` tell apart in the names of symbols."""

    def __init__(self, name: str, *key_types: Any) -> None:
        super().__init__(name)
        self._symbol = (type(self).__name__, key_types) if key_types else (name, ())

    @property
    def mangling_args(self) -> tuple:
        return self._symbol


def represent_as_value(kind: type, machine_type: Callable[[Any], Any]) -> None:
    @register_model(kind)
    class Model(models.PrimitiveModel):
        def __init__(self, manager: Any, own: Any) -> None:
            super().__init__(manager, own, machine_type(own))


def represent_as_compound(kind: type, members: Callable[[Any], dict], visible: str) -> None:
    """Hold a type's `members` side by side. Kernels can read the `visible` one."""

    @register_model(kind)
    class Model(models.StructModel):
        def __init__(self, manager: Any, own: Any) -> None:
            super().__init__(manager, own, list(members(own).items()))

    make_attribute_wrapper(kind, visible, visible)


class _Method(types.BoundFunction):
    @property
    def key(self) -> tuple:
        return self.typing_key, self.this


register_model(_Method)(models.OpaqueModel)


def represent_as_pointer(kind: type) -> None:
    """Let kernels use the attributes of a type that points at 64-bit words.

    Its `fields` map names to a first word and a type, and its `methods` to what `define` returns.
    """
    register_model(kind)(models.OpaqueModel)

    @templates.infer_getattr
    class Attributes(templates.AttributeTemplate):
        key = kind

        def generic_resolve(self, own: Any, name: str) -> Any:
            if name in own.fields:
                return own.fields[name][1]
            return _Method(own.methods[name], own) if name in own.methods else None

    def locate(context: Any, builder: Any, own: Any, pointer: Any, name: str) -> Any:
        start, field = own.fields[name]
        word = builder.gep(builder.bitcast(pointer, I64.as_pointer()), [I64(start)])
        return builder.bitcast(word, context.get_value_type(field).as_pointer())

    @lower_getattr_generic(kind)
    def read(context: Any, builder: Any, own: Any, pointer: Any, name: str) -> Any:
        if name not in own.fields:
            return context.get_bound_function(builder, pointer, own)
        return builder.load(locate(context, builder, own, pointer, name))

    @lower_setattr_generic(kind)
    def write(context: Any, builder: Any, call: Any, values: tuple, name: str) -> None:
        own, given = call.args
        value = context.cast(builder, values[1], given, own.fields[name][1])
        builder.store(value, locate(context, builder, own, values[0], name))


# Compiling.


class MachineCode(NamedTuple):
    library: Any
    result: str  # the name of its type

    def serialize(self) -> tuple | None:
        """Return None for code that refers to a large global array, which is by its address."""
        if self.library.has_dynamic_globals:
            return None
        return self.library.serialize_using_object_code(), self.result

    @staticmethod
    def restore(stored: tuple) -> MachineCode:
        return MachineCode(_generator().unserialize_library(stored[0]), stored[1])


def translate(function: Any, kinds: tuple, result: Any, inlining: str | None) -> tuple[Any, Any]:
    """Turn a function into LLVM code that is left for its callers to optimise.

    Returns the type of its result, which is inferred if `result` is None, and the code.
    """
    library = _Fragment(_generator(), function.__qualname__)
    library.inlining = inlining
    compiled = _compile(function, kinds, result, library)
    return compiled.signature.return_type, compiled


def compile_function(function: Any, kinds: tuple, result: Any, name: str) -> MachineCode:
    library = _Executable(_generator(), name)
    compiled = _compile(function, kinds, result, library)
    library.export(compiled.fndesc.llvm_func_name)
    return MachineCode(library, str(compiled.signature.return_type))


@cache
def processor() -> tuple[str, str, str]:
    """Return the platform, the name and the features of the processor that code is made for."""
    return _generator().magic_tuple()


def _generator() -> Any:
    return cpu_target.target_context.codegen()


def _compile(function: Any, kinds: tuple, result: Any, library: Any) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites, flags.nrt, flags.error_model = True, False, "numpy"
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, kinds, result, flags, {}, library)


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


# The calling convention. Places for the result and for an exception come before the arguments, and
# the function returns a status, which is positive if it raised.

N_PLACES = 2


def _prototype(*words: Any) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * N_PLACES, *words)


class Entry:
    """Machine code that Python calls with machine words, releasing the GIL meanwhile."""

    def __init__(self, code: MachineCode, words: list) -> None:
        self._code = code
        self.address = code.library.get_pointer_to_function(code.library.name)
        self._Place = (ctypes.c_double if code.result == "float64" else ctypes.c_int64) * 1
        self._unread = self._Place() if code.result == "none" else None  # which all calls can share
        self._call = _prototype(*words)(self.address)

    def __call__(self, *words: Any) -> Any:
        place = self._Place() if self._unread is None else self._unread
        if self._call(place, place, *words) > 0:
            raise IndexError("a kernel went out of bounds")
        return None if place is self._unread else place[0]


class PythonEntry:
    """A Python function of integers, at an address that kernels can call. It must not raise."""

    def __init__(self, function: Callable[..., None], n_words: int) -> None:
        def call(*arguments: int) -> int:
            function(*arguments[N_PLACES:])
            return 0

        self._call = _prototype(*[ctypes.c_int64] * n_words)(call)
        self.address = ctypes.cast(self._call, ctypes.c_void_p).value


def call_entry(builder: Any, address: Any, *words: Any) -> Any:
    """Emit a call of either kind of entry, on integers; return whether it raised."""
    pointer = I8.as_pointer()
    prototype = ir.FunctionType(I32, [pointer] * N_PLACES + [I64] * len(words))
    with builder.goto_entry_block():
        place = builder.bitcast(builder.alloca(I64), pointer)
    code = builder.inttoptr(address, prototype.as_pointer())
    return builder.icmp_signed(">", builder.call(code, [*[place] * N_PLACES, *words]), I32(0))
