"""Timing that a noisy machine cannot tilt: contestants take turns, and medians count."""

import ctypes
import gc
import re
import statistics
import sys
import time
from pathlib import Path


def interleaved(contestants, repeats=3):
    """Run a dict of functions in turn; return each one's median seconds and its last result."""
    seconds, results = {name: [] for name in contestants}, {}
    for _ in range(repeats):
        for name, contestant in contestants.items():
            start = time.perf_counter()
            results[name] = contestant()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}, results


def peak_growth(function):
    """Run a function; return by how many MB the process's memory grew at most meanwhile (Linux)."""
    if sys.platform != "linux":
        function()
        return float("nan")
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _peak_memory()
    function()
    return _peak_memory() - before


def _peak_memory():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
