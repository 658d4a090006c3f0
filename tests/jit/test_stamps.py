"""Kernels share a stamp only if they would compile to the same code."""

import gc
import math
import sys
from types import ModuleType

import numba
import numpy as np
import pytest

from hgbt.jit.cache import UNCACHED
from hgbt.jit.compiler import Kernel, kernel
from hgbt.jit.stamps import stamp
from hgbt.jit.structs import Struct
from hgbt.jit.vectors import maximum, minimum


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path


def define(source, **names):
    names |= {"kernel": kernel, "__name__": __name__}
    exec(source, names)
    return names


@pytest.mark.parametrize(
    ("statement", "call"),
    [
        ("from package.callee import step", "step"),
        ("from package import callee", "callee.step"),
        ("import package.callee", "package.callee.step"),
        ("import package.callee as other", "other.step"),
        ("if True:\n    from package.callee import step", "step"),
    ],
)
def test_a_callee_counts_however_it_is_imported(statement, call, monkeypatch):
    package, callee = ModuleType("package"), ModuleType("package.callee")
    package.callee, callee.package = callee, package
    for module in package, callee:
        monkeypatch.setitem(sys.modules, module.__name__, module)
    for size in 1, 2:
        callee.step = define("@kernel\ndef step(x): return x + SIZE", SIZE=size)["step"]
        total = define(f"{statement}\n@kernel\ndef total(x): return {call}(x)")["total"]
        assert total(10) == 10 + size
        assert UNCACHED not in stamp(total)


@pytest.mark.parametrize(
    ("use", "values", "expected"),
    [
        ("x * given", [2, 3, 3.5], [8, 12, 14]),
        ("given[1][0]", [(0, (1,)), (0, (2,))], [1, 2]),
        ("given[1000]", [np.zeros(2000), np.eye(1, 2000, 1000)[0]], [0, 1]),
        ("given(x, 5)", [maximum, minimum], [5, 4]),
        ("given(x / 8)", [math.floor, math.ceil], [0, 1]),
    ],
)
@pytest.mark.parametrize("is_closure", [False, True])
def test_globals_and_closures_count_by_value(use, values, expected, is_closure, folder):
    source = f"def make({'given' * is_closure}): return kernel(lambda x: {use})"
    for _ in range(2):
        made = [define(source, given=value)["make"](*[value] * is_closure) for value in values]
        assert [each(4) for each in made] == expected
        assert len(list(folder.glob("hgbt/*"))) == len(values)


def test_classes_of_one_name_keep_their_own_methods():
    def make(size):
        class Stepping(Struct):
            @kernel
            def step(self, x):
                return x + size

        class Walking(Stepping):
            @kernel
            def walk(self, x):
                return self.step(x)

        return Walking()

    assert [make(size).walk(10) for size in (1, 2)] == [11, 12]


def test_what_cannot_be_described_is_not_cached(folder):
    def make(size):
        step = numba.njit(lambda x: x + size)
        return kernel(lambda x: step(x))

    assert [make(size)(10) for size in (1, 2)] == [11, 12]
    assert not list(folder.glob("hgbt/*"))


def test_only_what_the_compiler_reads_counts():
    def stamp_of(source, **names):
        return stamp(define(f"@kernel\ndef size{source}", **names)["size"])

    plain = stamp_of("(x): return x.shape[0]")
    assert plain == stamp_of("(x):\n    return x.shape[0]  # rows", shape=object())
    assert plain != stamp_of("(x) -> float: return x.shape[0]")
    assert plain != stamp_of("(x): return x.shape[1]")


def test_every_kernel_of_the_package_can_be_cached():
    kernels = [each for each in gc.get_objects() if type(each) is Kernel]
    ours = [each for each in kernels if each.function.__module__.startswith("hgbt.")]
    assert len(ours) > 100
    assert [each.function for each in ours if UNCACHED in stamp(each)] == []
