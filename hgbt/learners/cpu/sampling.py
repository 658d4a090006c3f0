"""Draws a round's rows by a sampler's chances, each row by its own hash."""

import numpy as np

from hgbt.jit.compiler import kernel, outlined
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.vectors import as_bits, load, maximum, minimum, store
from hgbt.jit.views import Array, clear, flat
from hgbt.learners.cpu.partition import RowSample
from hgbt.learners.sampling import BUCKET_SHIFT, FIRST_BUCKET, N_BUCKETS, Sampler
from hgbt.numeric.cluster import Cluster
from hgbt.numeric.draws import Purpose, derive
from hgbt.numeric.sums import Summation

TILE = 512
DROPPED, DRAWN, CERTAIN = range(3)
ROUND, IS_CHOOSING = range(2)  # the state; a pass over the rows either counts them or chooses


class RowSampling(Job):
    """Lists the chosen rows in `sample`, reweights their `grad_hess`, and zeroes the rest."""

    grad_hess: Array
    sample: RowSample
    factors: Array  # (n_outputs, 2): what gradients and hessians count for in the importance
    buckets: Array  # per row
    counts: Array  # per shard
    limits: Array  # per bucket and fate: a row is certain, or else drawn, if its hash is below
    weights: Array  # per bucket and fate
    scratch: Array
    state: Array
    seed: int
    first_row: int

    def __init__(
        self,
        sampler: Sampler,
        seed: int,
        grad_hess: Array,
        sample: RowSample,
        team: Team,
        cluster: Cluster,
    ) -> None:
        self.sampler, self.team, self.cluster = sampler, team, cluster
        self.n_tasks, self.grad_hess, self.sample = len(sample.sizes), grad_hess, sample
        self.summation = Summation(grad_hess, sample.n_total, cluster, width=2, magnitudes=True)
        self.factors = np.zeros((len(grad_hess), 2))
        self.buckets = np.zeros(sample.bounds[-1], np.uint16)
        self.counts = np.zeros((self.n_tasks, N_BUCKETS), np.int64)
        self.limits, self.weights = np.zeros((N_BUCKETS, 4), np.int64), np.zeros((N_BUCKETS, 4))
        self.weights[:, CERTAIN] = 1
        self.scratch = np.empty((team.size, TILE))
        self.seed, self.state = derive(seed, Purpose.ROWS), np.zeros(2, np.int64)
        self.first_row = cluster.position(len(self.buckets))[0]

    def draw(self, round_number: int) -> None:
        if self.sampler.hessian_share is not None:
            self._choose_factors(self.sampler.hessian_share)
            self.state[IS_CHOOSING] = False
            self.team.do(self)
        certain, drawn = self.sampler.chances(self.cluster.sum(self.counts.sum(axis=0)))
        self.limits[:, CERTAIN] = certain * 2.0**62
        self.limits[:, DRAWN] = (certain + (1 - certain) * drawn) * 2.0**62
        np.divide(1, drawn, self.weights[:, DRAWN], where=drawn > 0)
        self.state[:] = round_number // self.sampler.period, True
        self.team.do(self)
        self.sample.n_total = int(self.cluster.sum(self.sample.sizes.sum()))

    def _choose_factors(self, hessian_share: float) -> None:
        """Put hessians in the units of gradients, and keep every importance below one."""
        self.factors[:] = 1, 0
        if hessian_share:
            gradients, hessians = self.summation.compute(self.team).T
            np.divide(hessian_share * gradients, hessians, self.factors[:, 1], where=hessians > 0)
        else:
            self.summation.find_peaks(self.team)
        peaks = self.summation.peaks.max(axis=1).view(np.float64)
        # The odd factor keeps the largest importance off a bucket's edge, where rounding decides.
        self.factors /= 1.01 * float(np.hypot.reduce((peaks * self.factors).ravel())) or 1.0

    @kernel
    def run(self, task: int, thread: int) -> None:
        begin, end = self.sample.bounds[task], self.sample.bounds[task + 1]
        n_chosen, is_choosing = 0, self.state[IS_CHOOSING]
        if not is_choosing:
            clear(self.counts[task])
        for start in range(begin, end, TILE):
            tile = self.scratch[thread][: minimum(TILE, end - start)]
            if is_choosing:
                n_chosen += self.choose(start, tile, self.sample.rows[begin + n_chosen :])
            else:
                self.count(start, tile, self.counts[task])
        self.sample.sizes[task] = n_chosen

    @outlined
    def count(self, start: int, squares: Array, counts: Array) -> None:
        clear(squares)
        for output in range(len(self.grad_hess)):
            grad_hess = self.grad_hess[output][2 * start :]
            per_gradient, per_hessian = self.factors[output, 0], self.factors[output, 1]
            for i in range(len(squares)):
                gradient, hessian = (
                    per_gradient * grad_hess[2 * i],
                    per_hessian * grad_hess[2 * i + 1],
                )
                squares[i] += gradient * gradient + hessian * hessian
        buckets = self.buckets[start:]
        for i in range(len(squares)):
            bucket = (as_bits(squares[i]) >> BUCKET_SHIFT) - FIRST_BUCKET
            buckets[i] = maximum(0, minimum(N_BUCKETS - 1, bucket))
        for i in range(len(squares)):
            counts[buckets[i]] += 1

    @outlined
    def choose(self, start: int, weights: Array, chosen: Array) -> int:
        buckets, limits, table = self.buckets[start:], flat(self.limits), flat(self.weights)
        seed, first, n_chosen = derive(self.seed, self.state[ROUND]), self.first_row + start, 0
        for i in range(len(weights)):
            bits, entry = derive(seed, first + i) >> 1, 4 * buckets[i]
            is_chosen = bits < limits[entry + DRAWN]
            weights[i] = table[entry + is_chosen + (bits < limits[entry + CERTAIN])]
            chosen[n_chosen] = start + i
            n_chosen += is_chosen
        for output in range(len(self.grad_hess)):
            grad_hess = self.grad_hess[output][2 * start :]
            for i in range(len(weights)):
                store(grad_hess, 2 * i, load(grad_hess, 2 * i, 2) * weights[i])
        return n_chosen
