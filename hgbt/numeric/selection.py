"""Order statistics in linear time, without branches that depend on the data."""

import math

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.vectors import Numbers, count_true, load, maximum, minimum, where
from hgbt.jit.views import Array
from hgbt.numeric.draws import derive

LARGEST = 2**63 - 1
RANKED_DIRECTLY = 16  # keys beyond those wanted that are cheaper to rank than to weed out


@inline
def _pivot(values: Array) -> Numbers:
    """Return the median of three items, from places that no regular pattern can foresee."""
    n = len(values)
    bits = derive(n, 0)
    a, b, c = values[bits % n], values[(bits >> 16) % n], values[(bits >> 32) % n]
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@kernel
def weighted_quantile(values: Array, weights: Array, quantile: float) -> float:
    """Return the value at which the integer weights reach a share of their sum; spoil both arrays.

    Where they reach it exactly, the result is midway to the next value, as a median is.
    """
    total = 0
    for i in range(len(weights)):
        total += weights[i]
    wanted, slack = quantile * total, 1e-12 * total
    n, passed, ceiling = len(values), 0, math.inf
    while True:
        pivot = _pivot(values[:n])
        below = up_to = passed
        for i in range(n):
            below += where(values[i] < pivot, weights[i], 0)
            up_to += where(values[i] <= pivot, weights[i], 0)
        if below > passed and below >= wanted - slack:
            sign, ceiling = -1.0, pivot
        elif up_to < wanted - slack:
            sign, passed = 1.0, up_to
        else:
            break
        n_kept = 0
        for i in range(n):
            value = values[i]
            values[n_kept], weights[n_kept] = value, weights[i]
            n_kept += sign * value > sign * pivot
        if n_kept == 0:  # only NaN can do this
            return math.nan
        n = n_kept
    if up_to > wanted + slack or up_to == total:
        return pivot
    for i in range(n):
        ceiling = minimum(ceiling, where(values[i] > pivot, values[i], math.inf))
    return 0.5 * pivot + 0.5 * ceiling


@kernel
def sort_smallest(keys: Array, n_keys: int, n_wanted: int, ranked: Array) -> None:
    """Put the smallest of some distinct integers in order into `ranked`, and shuffle `keys`.

    Both arrays need room for eight more than `n_keys`.
    """
    begin, end = 0, n_keys
    while end > n_wanted + RANKED_DIRECTLY:
        pivot, middle = _pivot(keys[begin:end]), begin
        for i in range(begin, end):
            key = keys[i]
            keys[i], keys[middle] = keys[middle], key
            middle += key <= pivot
        if middle == end:  # the pivot was the largest, so set it aside
            for i in range(begin, end):
                keys[i] = where(keys[i] == pivot, keys[end - 1], keys[i])
            end -= 1
        elif middle < n_wanted:
            begin = middle
        else:
            end = middle
    for i in range(end, end + 8):
        keys[i] = LARGEST
    for i in range(end):
        key, rank = keys[i], 0
        for j in range(0, end, 8):
            rank += count_true(load(keys, j, 8) < key)
        ranked[rank] = key
