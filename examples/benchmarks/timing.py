"""Timing that a noisy machine cannot tilt: contestants take turns, and medians count."""

import statistics
import time


def interleaved(contestants, repeats=3):
    """Run a dict of functions in turn; return each one's median seconds and its last result."""
    seconds, results = {name: [] for name in contestants}, {}
    for _ in range(repeats):
        for name, contestant in contestants.items():
            start = time.perf_counter()
            results[name] = contestant()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}, results
