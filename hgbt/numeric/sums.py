"""Sums of floats that come out the same in any order, because they are done in fixed point."""

import math
import weakref

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team, lone_team
from hgbt.jit.vectors import Numbers, as_bits, as_float, load, maximum, minimum, vector_of
from hgbt.jit.views import Array, clear
from hgbt.numeric.cluster import ALONE, Cluster

# Adding this to a number below 2**51 rounds it to an integer, held in the low bits of the float.
# Unlike a conversion, that is a vector instruction on every processor.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
MAX_BITS = 50
MAGNITUDE, ALL_BITS = 2**63 - 1, -1
MIN_CHUNK, MAX_CHUNKS = 8192, 64  # numbers in a task, and tasks in a series


@inline
def to_fixed(value: Numbers) -> Numbers:
    """Round a float, or a vector of them, to the nearest integer."""
    return as_bits(value + ROUNDER) - ROUNDER_BITS


@inline
def from_fixed(value: Numbers) -> Numbers:
    return as_float(value + ROUNDER_BITS) - ROUNDER


@kernel
def scale_below(value: float, bits: int) -> float:
    """Return the largest power of two that keeps a positive value below 2**bits, within reason."""
    exponent = (as_bits(value) >> 52) - 1022
    return as_float((minimum(bits - exponent, 1000) + 1023) << 52)


def padded(n_items: int) -> int:
    """Round a length up to whole vectors."""
    return -(-n_items // 8) * 8


def cut_into_chunks(length: int) -> tuple[int, int]:
    """Return the number and the size of the tasks for a `padded` run of numbers."""
    size = max(MIN_CHUNK, padded(-(-length // MAX_CHUNKS)))
    return max(1, -(-length // size)), size


class Summation(Struct):
    """Sums series of numbers in two passes: one finds the peaks, which set the scales of the other.

    `values` has a row for each series, `padded` with zeros. With `width=2` a row interleaves two
    series. With `magnitudes`, signs are dropped.
    """

    values: Array
    chunk_size: int
    peaks: Array  # (n_rows, n_chunks, width): magnitudes as bits, among which NaN is the largest
    totals: Array  # (n_rows, n_chunks, width)
    sums: Array  # (n_rows, width)
    bits: int
    kept_bits: int

    def __init__(
        self,
        values: Array,
        n_terms: int,
        cluster: Cluster,
        width: int = 1,
        magnitudes: bool = False,
    ) -> None:
        self.values, self.cluster = values, cluster
        n_chunks, self.chunk_size = cut_into_chunks(values.shape[1])
        self.peaks, self.totals = np.zeros((2, len(values), n_chunks, width), np.int64)
        self.sums = np.zeros((len(values), width))
        self.bits = min(MAX_BITS, 62 - int(n_terms).bit_length())
        self.kept_bits = MAGNITUDE if magnitudes else ALL_BITS
        self.n_tasks = len(values) * n_chunks
        self._passes = _Peaks(self), _Totals(self), _Sums(self)

    def find_peaks(self, team: Team) -> None:
        team.do(self._passes[0])
        if self.cluster.size > 1:
            self.peaks[:, 0] = self.cluster.max(self.peaks.max(axis=1))

    def add_up(self, team: Team) -> None:
        self.find_peaks(team)
        team.do(self._passes[1])
        merge_chunks(self.totals, self.cluster)

    def compute(self, team: Team) -> Array:
        """Return the sums, of shape (n_rows, width)."""
        self.add_up(team)
        team.do(self._passes[2])
        return self.sums.copy()

    @kernel
    def chunk(self, task: int) -> tuple[int, int, Array]:
        row, chunk = divmod(task, self.peaks.shape[1])
        values, begin = self.values[row], chunk * self.chunk_size
        return row, chunk, values[begin : minimum(len(values), begin + self.chunk_size)]

    @kernel
    def peak(self, row: int, series: int) -> float:
        bits = 0
        for chunk in range(self.peaks.shape[1]):
            bits = maximum(bits, self.peaks[row, chunk, series])
        return as_float(bits)

    @kernel
    def scale(self, row: int, series: int) -> float:
        peak = self.peak(row, series)
        return scale_below(peak, self.bits) if peak < math.inf else math.nan

    @kernel
    def sum(self, row: int, series: int) -> float:
        """Return a sum that `add_up` has made. A term that is not finite makes it NaN."""
        return add_chunks(self.totals[row], series) / self.scale(row, series)


def merge_chunks(totals: Array, cluster: Cluster) -> None:
    """Make the chunks, on the second axis, add up to the sum over the whole cluster."""
    if cluster.size > 1:
        totals[:, 0], totals[:, 1:] = cluster.sum(totals.sum(axis=1)), 0


@kernel
def add_chunks(totals: Array, series: int) -> int:
    total = 0
    for chunk in range(len(totals)):
        total += totals[chunk, series]
    return total


class _Pass(Job):
    summation: Summation

    def __init__(self, summation: Summation) -> None:
        # A proxy, since a cycle would keep the values alive until the next garbage collection.
        self.n_tasks, self.summation = summation.n_tasks, weakref.proxy(summation)


class _Peaks(_Pass):
    @kernel
    def run(self, task: int, thread: int) -> None:
        row, chunk, values = self.summation.chunk(task)
        found = other = vector_of(0, 0, 0, 0)
        for i in range(0, len(values), 8):
            found = maximum(found, as_bits(load(values, i, 4)) & MAGNITUDE)
            other = maximum(other, as_bits(load(values, i + 4, 4)) & MAGNITUDE)
        found, peaks = maximum(found, other), self.summation.peaks[row, chunk]
        clear(peaks)
        for lane in range(4):
            peaks[lane % len(peaks)] = maximum(peaks[lane % len(peaks)], found[lane])


class _Totals(_Pass):
    @kernel
    def run(self, task: int, thread: int) -> None:
        summation = self.summation
        row, chunk, values = summation.chunk(task)
        totals, kept_bits = summation.totals[row, chunk], summation.kept_bits
        even, odd = summation.scale(row, 0), summation.scale(row, len(totals) - 1)
        found, scale = vector_of(0, 0, 0, 0), vector_of(even, odd, even, odd)
        for i in range(0, len(values), 4):
            found += to_fixed(as_float(as_bits(load(values, i, 4)) & kept_bits) * scale)
        clear(totals)
        for lane in range(4):
            totals[lane % len(totals)] += found[lane]


class _Sums(_Pass):
    def __init__(self, summation: Summation) -> None:
        super().__init__(summation)
        self.n_tasks = 1

    @kernel
    def run(self, task: int, thread: int) -> None:
        sums = self.summation.sums
        for row in range(len(sums)):
            for series in range(sums.shape[1]):
                sums[row, series] = self.summation.sum(row, series)


def exact_sum(terms: Array, cluster: Cluster = ALONE) -> float:
    """Sum a flat array over the cluster."""
    values = np.zeros((1, padded(len(terms))))
    values[0, : len(terms)] = terms
    summation = Summation(values, cluster.position(len(terms))[1], cluster)
    return float(summation.compute(lone_team())[0, 0])


def fix_weights(weights: Array, cluster: Cluster = ALONE) -> tuple[Array, float]:
    """Return positive weights as integers that any sum can hold, and the weight of one unit."""
    unit = 2.0 ** (math.frexp(exact_sum(weights, cluster))[1] - 60)
    return np.ceil(weights / unit).astype(np.int64), unit
