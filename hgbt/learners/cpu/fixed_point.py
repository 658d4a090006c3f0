"""Gradients and hessians as integers, whose sums are exact and so the same in any order.

A row, like a histogram's cell, is two 64-bit words that one vector instruction adds:

    [ gradient ]  [ hessian | count ]

Each tree's scales are powers of two, as large as the sums of magnitudes allow. Where the count
would leave the hessian too few bits, it is summed apart, in a second *plane* of the histogram.

A row with a whole weight is rounded once and then multiplied, as if it were repeated. Otherwise two
splits that tie on repeated rows would differ by rounding, and the other one might win.
"""

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.vectors import Numbers, load, maximum, minimum, store, vector_of, where
from hgbt.jit.views import Array, reinterpret
from hgbt.numeric.cluster import Cluster
from hgbt.numeric.sums import (
    MAX_BITS,
    Summation,
    add_chunks,
    exact_sum,
    merge_chunks,
    scale_below,
    to_fixed,
)

GRADIENT, HESSIAN = range(2)
MIN_ROW_BITS = 12  # of a typical row's hessian
MAX_REPEATS, MIN_REPEAT_BITS = 256, 24  # repeats cost bits, and a hessian must keep this many


class FixedPoint(Job):
    """Converts `grad_hess`, which interleave each output's gradients and hessians, in place."""

    magnitudes: Summation  # of `grad_hess`: (n_outputs, 2 * n_rows, padded)
    repeats: Array  # for each item of a row of `grad_hess`; empty if all are one
    is_finite: Array
    totals: Array  # (n_outputs, n_chunks, 2)
    count_bits: int
    count_mask: int
    n_planes: int

    def __init__(
        self, grad_hess: Array, n_total: int, weights: Array | None, cluster: Cluster
    ) -> None:
        self.magnitudes = Summation(grad_hess, n_total, cluster, width=2, magnitudes=True)
        self.n_tasks, self.totals = self.magnitudes.n_tasks, np.zeros_like(self.magnitudes.totals)
        self.is_finite, self.cluster = np.ones(1, np.int64), cluster
        needed = int(n_total).bit_length()
        typical_share, self.repeats = np.log2(n_total), np.empty(0)
        if weights is not None:
            typical_share = np.log2(exact_sum(weights, cluster))
            if min(MAX_BITS, 62 - needed) - typical_share >= MIN_REPEAT_BITS:
                self.repeats = _repeats(weights, grad_hess.shape[1])
            typical_share -= exact_sum(np.log2(weights), cluster) / n_total
        is_packed = 62 - needed - typical_share >= MIN_ROW_BITS
        self.n_planes, self.count_bits = (1, needed) if is_packed else (2, 0)
        self.count_mask = 2**needed - 1

    def convert(self, team: Team) -> None:
        self.magnitudes.add_up(team)
        team.do(self)
        if not self.is_finite[0]:
            raise ValueError(
                "The loss's gradients are not finite: y, the weights or the offset are too large, "
                "or the fit diverged, which a lower learning_rate prevents."
            )
        merge_chunks(self.totals, self.cluster)

    @kernel
    def scale(self, output: int, which: int) -> float:
        """Return the integer units in a gradient or a hessian of one."""
        bits = minimum(MAX_BITS, 62 - which * self.count_bits)
        return scale_below(self.magnitudes.sum(output, which), bits)

    @kernel
    def total(self, output: int, which: int) -> int:
        return add_chunks(self.totals[output], which)

    @kernel
    def cells(self, output: int) -> Array:
        return reinterpret(self.magnitudes.values[output], np.int64)

    @kernel
    def run(self, task: int, thread: int) -> None:
        output, chunk, grad_hess = self.magnitudes.chunk(task)
        cells, bits = reinterpret(grad_hess, np.int64), self.count_bits
        if (
            not self.magnitudes.sum(output, GRADIENT) + self.magnitudes.sum(output, HESSIAN)
            < np.inf
        ):
            self.is_finite[0] = False
        per_gradient, per_hessian = self.scale(output, GRADIENT), self.scale(output, HESSIAN)
        scales = vector_of(per_gradient, per_hessian, per_gradient, per_hessian)
        shifts, is_hessian = vector_of(0, bits, 0, bits), vector_of(0, 1, 0, 1)
        counts = is_hessian & int(bits > 0)
        total, repeats = vector_of(0, 0, 0, 0), self.repeats
        first = chunk * self.magnitudes.chunk_size
        for i in range(0, len(grad_hess), 4):
            values = load(grad_hess, i, 4)
            if len(repeats):
                times = load(repeats, first + i, 4)
                fixed = _round(values * scales / times, values, is_hessian) * to_fixed(times)
            else:
                fixed = _round(values * scales, values, is_hessian)
            total += fixed
            store(cells, i, (fixed << shifts) + counts)
        self.totals[output, chunk, GRADIENT] = total[0] + total[2]
        self.totals[output, chunk, HESSIAN] = total[1] + total[3]


@inline
def _round(units: Numbers, values: Numbers, is_hessian: Numbers) -> Numbers:
    """Round to integers, but never a positive hessian to zero."""
    fixed = to_fixed(units)
    return where(values > 0.0, maximum(fixed, is_hessian), fixed)


def _repeats(weights: Array, length: int) -> Array:
    is_repeated = (weights == weights.round()) & (weights > 1) & (weights <= MAX_REPEATS)
    if not is_repeated.any():
        return np.empty(0)
    repeats = np.ones(length)
    repeats[: 2 * len(weights)] = np.where(is_repeated, weights, 1).repeat(2)
    return repeats
