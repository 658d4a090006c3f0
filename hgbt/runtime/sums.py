"""Sums of floats that come out the same in any order, because they are done in fixed point."""

import math
from typing import Any

import numpy as np

from hgbt.runtime.cluster import ALONE, Cluster
from hgbt.runtime.compiler import inline, kernel
from hgbt.runtime.structs import Job
from hgbt.runtime.team import Team
from hgbt.runtime.vectors import as_bits, as_float, larger, load, smaller, vector_of
from hgbt.runtime.views import Array

# Adding this to a number below 2**51 rounds it to an integer, held in the low bits of the float.
# Unlike a conversion, that is a vector instruction on every processor.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
MAX_BITS = 50
MAGNITUDE, ALL_BITS = 2**63 - 1, -1
CHUNK = 8192  # numbers per task


@inline
def to_fixed(value: Any) -> Any:
    """Round a float, or a vector of them, to the nearest integer."""
    return as_bits(value + ROUNDER) - ROUNDER_BITS


@inline
def from_fixed(value: Any) -> Any:
    return as_float(value + ROUNDER_BITS) - ROUNDER


@kernel
def scale_below(value: float, bits: int) -> float:
    """Return the largest power of two that keeps a positive value below 2**bits, within reason."""
    exponent = (as_bits(value) >> 52) - 1022
    return as_float((smaller(bits - exponent, 1000) + 1023) << 52)


def padded(n_items: int) -> int:
    """Round a length up to whole vectors."""
    return -(-n_items // 4) * 4


class Summation(Job):
    """Sums series of numbers in two passes: one finds the peaks, which set the scales of the other.

    `values` has a row for each series, `padded` with zeros. With `width=2` a row interleaves two
    series. With `magnitudes`, signs are dropped.
    """

    values: Array
    width: int
    peaks: Array  # (n_rows, n_chunks, width): magnitudes as bits, among which NaN is the largest
    totals: Array  # (n_rows, n_chunks, width)
    scales: Array  # (n_rows, width)
    sums: Array  # (n_rows, width)
    bits: int
    kept_bits: int
    adding: int

    def __init__(
        self,
        values: Array,
        n_terms: int,
        cluster: Cluster,
        width: int = 1,
        magnitudes: bool = False,
    ) -> None:
        n_chunks = max(1, -(-values.shape[1] // CHUNK))
        self.n_tasks, self.values, self.width = len(values) * n_chunks, values, width
        self.peaks, self.totals = np.zeros((2, len(values), n_chunks, width), np.int64)
        self.scales, self.sums = np.zeros((2, len(values), width))
        self.bits = min(MAX_BITS, 62 - int(n_terms).bit_length())
        self.kept_bits, self.adding = MAGNITUDE if magnitudes else ALL_BITS, False
        self.cluster = cluster

    def find_peaks(self, team: Team) -> None:
        self.adding = False
        team.do(self)
        if self.cluster.size > 1:
            self.peaks[:, 0] = self.cluster.max(self.peaks.max(axis=1))

    def compute(self, team: Team) -> Array:
        """Return the sums. A term that is not finite makes its sum NaN."""
        self.find_peaks(team)
        self.choose_scales()
        self.adding = True
        team.do(self)
        if self.cluster.size > 1:
            self.totals[:, 0], self.totals[:, 1:] = self.cluster.sum(self.totals.sum(axis=1)), 0
        self.add_chunks()
        return self.sums

    @kernel
    def run(self, task: int, thread: int) -> None:
        row, chunk = divmod(task, self.peaks.shape[1])
        values, last = self.values[row], self.width - 1
        values = values[chunk * CHUNK : smaller(len(values), (chunk + 1) * CHUNK)]
        found = vector_of(0, 0, 0, 0)
        if self.adding:
            even, odd, kept_bits = self.scales[row, 0], self.scales[row, last], self.kept_bits
            scale = vector_of(even, odd, even, odd)
            for i in range(0, len(values), 4):
                found += to_fixed(as_float(as_bits(load(values, i, 4)) & kept_bits) * scale)
            totals = self.totals[row, chunk]
            totals[last] = 0
            totals[0] = found[0] + found[2]
            totals[last] += found[1] + found[3]
        else:
            for i in range(0, len(values), 4):
                found = larger(found, as_bits(load(values, i, 4)) & MAGNITUDE)
            peaks = self.peaks[row, chunk]
            peaks[last] = 0
            peaks[0] = larger(found[0], found[2])
            peaks[last] = larger(peaks[last], larger(found[1], found[3]))

    @kernel
    def peak(self, row: int, series: int) -> float:
        bits = 0
        for chunk in range(self.peaks.shape[1]):
            bits = larger(bits, self.peaks[row, chunk, series])
        return as_float(bits)

    @kernel
    def choose_scales(self) -> None:
        for row in range(len(self.scales)):
            for series in range(self.width):
                peak = self.peak(row, series)
                self.scales[row, series] = (
                    scale_below(peak, self.bits) if peak < math.inf else math.nan
                )

    @kernel
    def add_chunks(self) -> None:
        for row in range(len(self.sums)):
            for series in range(self.width):
                total = 0
                for chunk in range(self.totals.shape[1]):
                    total += self.totals[row, chunk, series]
                self.sums[row, series] = total / self.scales[row, series]


def exact_sum(terms: Array, cluster: Cluster = ALONE) -> float:
    """Sum a flat array over the cluster."""
    values = np.zeros((1, padded(len(terms))))
    values[0, : len(terms)] = terms
    return float(Summation(values, cluster.position(len(terms))[1], cluster).compute(Team())[0, 0])


def fix_weights(weights: Array, cluster: Cluster = ALONE) -> tuple[Array, float]:
    """Return positive weights as integers that any sum can hold, and the weight of one unit."""
    unit = 2.0 ** (math.frexp(exact_sum(weights, cluster))[1] - 60)
    return np.ceil(weights / unit).astype(np.int64), unit
