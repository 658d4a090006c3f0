"""Compiles one source both as hgbt's kernels and with `numba.njit`: python kernel_language.py

The source is the search for a feature's bin edges: five functions of plain loops, which both can
compile. Each turn is a new process, first with an empty cache and then with the one that it left.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from types import FunctionType

import numba
import numpy as np

from hgbt.binning.edges import cut_feature
from hgbt.jit.compiler import Kernel

N_TURNS, N_VALUES = 7, 50_000
PLAIN = {
    "where": lambda condition, yes, no: yes if condition else no,
    "maximum": lambda first, second: first if first > second else second,
    "minimum": lambda first, second: first if first < second else second,
}


def with_njit(kernel):
    function = kernel.function
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if name in PLAIN:
            scope[name] = numba.njit(PLAIN[name], inline="always")
        elif isinstance(scope.get(name), Kernel):
            scope[name] = with_njit(scope[name])
    copy = FunctionType(function.__code__, scope)
    return numba.njit(copy, cache=True, nogil=True, error_model="numpy")


def measure(way):
    """Return the seconds of the first call, and the least of the later ones."""
    cut = cut_feature if way == "hgbt" else with_njit(cut_feature)
    sample, times = np.sort(np.random.default_rng(0).normal(size=N_VALUES)), []
    for _ in range(200):
        values, weights = sample.copy(), np.ones(N_VALUES)
        start = time.perf_counter()
        n_edges = cut(values, weights, 255)
        times.append(time.perf_counter() - start)
    assert n_edges == 254
    return times[0], min(times)


def take_turn(way):
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
        command = [sys.executable, __file__, way]
        cold, cached = (subprocess.run(command, check=True, **options).stdout for _ in range(2))
    return json.loads(cold)[0], *json.loads(cached)


def main():
    ways = "hgbt", "numba.njit"
    medians = np.median([[take_turn(way) for way in ways] for _ in range(N_TURNS)], axis=0)
    print("| | First call (ms) | First call, cached (ms) | Later calls (ms) |\n|---|--:|--:|--:|")
    for way, (cold, cached, later) in zip(ways, 1000 * medians, strict=True):
        print(f"| {way} | {cold:.0f} | {cached:.0f} | {later:.2f} |")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1]))) if sys.argv[1:] else main()
