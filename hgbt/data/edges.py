"""Where one numeric feature is cut into bins, and which bin a value falls in.

Bin b holds the values above edge b - 1, up to and including edge b.
"""

import math
import sys

import numpy as np

from hgbt.data.table import count_below
from hgbt.runtime.compiler import kernel
from hgbt.runtime.structs import Struct
from hgbt.runtime.vectors import count_true, larger, load, smaller, where
from hgbt.runtime.views import Array

FAN = 16  # edges compared at once
FEW = 4
HUGE = sys.float_info.max
SLACK = 1 + 1e-9  # keeps the rounding of weights from deciding an exact tie


def find_edges(values: Array, weights: Array | None, max_bins: int) -> Array:
    """Cut a feature into bins of about equal weight, ignoring NaN.

    Zero, whatever its weight, and any value heavy enough to fill a bin gets a bin to itself.
    """
    if weights is None:
        values, weights = np.sort(values), np.ones(len(values))
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    edges = np.empty(min(len(values), max_bins))
    return edges[: _cut(values.astype(np.float64, copy=False), weights, edges)]


@kernel
def _cut(values: Array, weights: Array, edges: Array) -> int:
    """Write the edges of at most `len(edges)` bins over sorted values, and return their number."""
    n_values = _merge_repeats(values, weights)
    values, weights = values[:n_values], weights[:n_values]
    zero = count_below(values, 0.0)
    if zero < n_values and values[zero] == 0:
        weights[zero] = math.inf
    n_bins = len(edges)
    heavy, light_weight, n_heavy = _weigh(weights, n_bins)
    n_edges, in_bin = 0, 0.0
    for i in range(n_values - 1):
        is_heavy, next_is_heavy = weights[i] >= heavy, weights[i + 1] >= heavy
        n_heavy -= is_heavy
        in_bin += 0.0 if is_heavy else weights[i]
        n_free = n_bins - n_edges - n_heavy  # bins for light values, the open one among them
        is_full = (in_bin + 0.5 * weights[i + 1]) * n_free * SLACK >= light_weight
        has_room = n_values - i <= n_bins - n_edges
        wants_cut = is_heavy or (n_free > 1 and (next_is_heavy or is_full))
        if has_room or (wants_cut and n_edges + 1 < n_bins):
            edges[n_edges] = _between(values[i], values[i + 1])
            n_edges, light_weight, in_bin = n_edges + 1, light_weight - in_bin, 0.0
    return n_edges


@kernel
def _merge_repeats(values: Array, weights: Array) -> int:
    last, previous, weight = -1, math.nan, 0.0
    for i in range(len(values)):
        if values[i] != values[i]:  # NaN sorts last
            break
        is_new = values[i] != previous
        last, previous = last + is_new, values[i]
        weight = where(is_new, 0.0, weight) + weights[i]
        values[last], weights[last] = previous, weight
    return last + 1


@kernel
def _weigh(weights: Array, n_bins: int) -> tuple[float, float, int]:
    """Find the weight from which a value fills a bin; sum the lighter ones and count the others."""
    heavy, n_before = math.inf, -1
    while True:
        light_weight, heaviest, n_heavy = 0.0, 0.0, 0
        for i in range(len(weights)):
            light = where(weights[i] < heavy, weights[i], 0.0)
            light_weight, heaviest = light_weight + light, larger(light, heaviest)
            n_heavy += weights[i] >= heavy
        share = light_weight / larger(1, n_bins - n_heavy) * SLACK
        if n_heavy == n_before or heaviest < share or light_weight == 0:
            return heavy, light_weight, n_heavy
        heavy, n_before = share, n_heavy


@kernel
def _between(low: float, high: float) -> float:
    middle = 0.5 * larger(low, -HUGE) + 0.5 * smaller(high, HUGE)
    return middle if low <= middle < high else low


class Edges(Struct):
    """The edges of many features, laid out for quick search."""

    counts: Array
    starts: Array
    values: Array  # each feature's edges, then infinities up to a multiple of FAN
    coarse: Array  # (n_features, FAN): every FAN-th edge

    def __init__(self, edges: Array, counts: Array) -> None:
        """Take all features' edges end to end, and the number that each has."""
        self.counts = np.asarray(counts, np.int64)
        ends = np.cumsum((self.counts // FAN + 1) * FAN)
        self.starts = np.append(0, ends)
        self.values = np.full(self.starts[-1], np.inf)
        shifts = self.starts[:-1] - (np.cumsum(self.counts) - self.counts)
        self.values[np.arange(len(edges)) + np.repeat(shifts, self.counts)] = edges
        places = self.starts[:-1, None] + np.arange(FAN - 1, FAN * FAN, FAN)
        self.coarse = self.values[np.minimum(places, ends[:, None] - 1)]

    @kernel
    def find_bin(self, feature: int, value: float) -> int:
        return count_below(self.values[self.starts[feature] : self.starts[feature + 1]], value)

    @kernel
    def find_bins(self, feature: int, values: Array, missing_bin: int, bins: Array) -> None:
        n_edges, start = self.counts[feature], self.starts[feature]
        edges = self.values[start : self.starts[feature + 1]]
        if n_edges <= FEW:
            a, b, c, d = edges[0], edges[1], edges[2], edges[3]
            for i in range(len(values)):
                value = values[i]
                found = int(a < value) + int(b < value) + int(c < value) + int(d < value)
                bins[i] = where(value == value, found, missing_bin)
        elif n_edges < FAN:
            fine = load(edges, 0, FAN)
            for i in range(len(values)):
                value = values[i]
                bins[i] = where(value == value, count_true(fine < value), missing_bin)
        elif n_edges < FAN * FAN:
            coarse = load(self.coarse[feature], 0, FAN)
            for i in range(len(values)):
                value = values[i]
                found = FAN * count_true(coarse < value)
                found += count_true(load(edges, found, FAN) < value)
                bins[i] = where(value == value, found, missing_bin)
        else:
            for i in range(len(values)):
                value = values[i]
                bins[i] = where(value == value, self.find_bin(feature, value), missing_bin)
