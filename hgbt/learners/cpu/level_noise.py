"""What a split on a column of many levels gains by chance alone.

Among hundreds of random ids, some always stand out, and they outbid real but modest effects. So
such a split is charged what chance would give it. The charge has two factors:

- the round's *dispersion*, which is what a split at random gains on average;
- the column's *noise share*: how much of the spread between its levels, before any tree, chance
  explains. It is 1 for random ids, and near 0 for a column whose levels clearly differ,
  whether in their means or in the effect that another column has within them.
"""

from math import sqrt

import numpy as np

from hgbt.binning.columns import BYTES, BinnedColumns
from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.vectors import load, maximum, store, vector_of
from hgbt.jit.views import Array, reinterpret
from hgbt.learners.cpu.fixed_point import GRADIENT, HESSIAN, FixedPoint
from hgbt.numeric.elementary import log
from hgbt.numeric.sums import add_chunks, from_fixed, merge_chunks, scale_below, to_fixed

MANY_LEVELS = 20  # up to which chance gives a categorical no more than it gives a number
CHANCE = 1.2  # the m most extreme of k random levels gain about this times m log(k / m)
NEGLIGIBLE_SHARE = 0.15
CLEAR_SHARE = 0.7  # below which levels clearly differ
STANDARD_ERRORS = 2.0
MAX_PARTNERS = 32


class LevelNoise(Job):
    """The job sums the squares of the fixed-point gradients."""

    gradients: FixedPoint
    squares: Array  # (n_outputs, n_chunks, 1)
    rates: Array  # per feature: what its splits are charged, per unit of dispersion

    def __init__(self, gradients: FixedPoint, binned: BinnedColumns) -> None:
        self.n_tasks, self.gradients, self._binned = gradients.n_tasks, gradients, binned
        self.squares = np.zeros((*gradients.totals.shape[:2], 1), np.int64)
        self.rates = np.zeros(len(binned.features))
        self.features = np.flatnonzero(binned.features["n_levels"] > MANY_LEVELS).tolist()
        self._is_needed = bool(self.features)

    def rate_features(self, team: Team) -> None:
        """Find the noise shares. The gradients must be those at the baseline."""
        self.update(team)
        for feature in self.features:
            share = self._noise_share(feature, None)
            if share > CLEAR_SHARE and self.acts_jointly(feature):
                share = 0
            self.rates[feature] = CHANCE * share**2 if share > NEGLIGIBLE_SHARE else 0
        self._is_needed = bool(self.rates.any())

    def update(self, team: Team) -> None:
        if self._is_needed:
            team.do(self)
            merge_chunks(self.squares, self.gradients.cluster)

    def acts_jointly(self, feature: int) -> bool:
        """Tell whether another feature's effect differs by level, as when each has its slope."""
        records = self._binned.features
        partners = np.flatnonzero((records["store"] == BYTES) & (records["default_bin"] < 0))
        return feature in self.features and any(
            self._noise_share(feature, partner) < CLEAR_SHARE
            for partner in partners[partners != feature][:MAX_PARTNERS].tolist()
        )

    def _noise_share(self, feature: int, partner: int | None) -> float:
        """Compare the levels' means or, given a partner, the differences between its halves."""
        expected = found = 0.0
        for output, cells in enumerate(self._sum_by_level(feature, partner)):
            gradients, hessians = cells[..., 0], cells[..., 1] >> self.gradients.count_bits
            if partner is None:
                gradients, hessians = gradients[:, 0], hessians[:, 0]
                n_free = np.count_nonzero(hessians) - 1
            else:
                n_free = np.count_nonzero(hessians.all(axis=1)) - 1
            gain = _gain(gradients, hessians).sum()
            if partner is not None:
                gain -= _gain(gradients.sum(axis=0), hessians.sum(axis=0))
            if n_free > 0 and (dispersion := self.dispersion(output)):
                expected, found = expected + n_free, found + gain / dispersion
        if partner is not None:  # of many partners, one stands out by chance
            expected += STANDARD_ERRORS * sqrt(2 * expected) + STANDARD_ERRORS**2
        return expected / max(found, expected, 1)

    def _sum_by_level(self, feature: int, partner: int | None) -> Array:
        """Return the cells' sums by output, level, half of the partner's bins, and word."""
        binned, record = self._binned, self._binned.features[feature]
        levels = (binned.bytes if record["store"] == BYTES else binned.words)[record["place"]]
        others, last_low = np.empty(0, np.uint8), 0
        if partner is not None:
            others = binned.bytes[binned.features["place"][partner]]
            last_low = int(binned.features["n_bins"][partner] - 1) // 2
        cells = self.gradients.magnitudes.values.view(np.int64)
        sums = np.zeros((len(cells), record["n_bins"] + 1, 2, 2), np.int64)
        for own, totals in zip(cells, sums, strict=True):
            _add_by_level(own, levels, others, last_low, totals.ravel())
        return self.gradients.cluster.sum(sums)

    @kernel
    def charge(self, output: int, feature: int, n_chosen: int, n_levels: int) -> float:
        """Return the charge for parting some of a node's levels from the rest."""
        if self.rates[feature] == 0:
            return 0.0
        return self.rates[feature] * self.dispersion(output) * n_chosen * log(n_levels / n_chosen)

    @kernel
    def dispersion(self, output: int) -> float:
        squares = add_chunks(self.squares[output], 0) / self.scale(output)
        return squares / maximum(1, self.gradients.total(output, HESSIAN))

    @kernel
    def scale(self, output: int) -> float:
        """Return the factor that lets integers hold the sum of the squares."""
        magnitudes = self.gradients.magnitudes
        peak = magnitudes.peak(output, GRADIENT) * self.gradients.scale(output, GRADIENT) + 1
        return scale_below(peak * peak, magnitudes.bits)

    @kernel
    def run(self, task: int, thread: int) -> None:
        output, chunk, grad_hess = self.gradients.magnitudes.chunk(task)
        cells, scale = reinterpret(grad_hess, np.int64), self.scale(output)
        total, is_gradient = vector_of(0, 0, 0, 0), vector_of(-1, 0, -1, 0)
        for i in range(0, len(cells), 4):
            gradients = from_fixed(load(cells, i, 4) & is_gradient)
            total += to_fixed(gradients * gradients * scale)
        self.squares[output, chunk, 0] = total[0] + total[2]


def _gain(gradients: Array, hessians: Array) -> Array:
    """Return what a leaf for each item along the last axis gains over one for them all."""
    apart = (gradients.astype(float) ** 2 / np.maximum(hessians, 1)).sum(axis=-1)
    return apart - gradients.sum(axis=-1).astype(float) ** 2 / np.maximum(hessians.sum(axis=-1), 1)


@kernel
def _add_by_level(cells: Array, levels: Array, others: Array, last_low: int, sums: Array) -> None:
    for row in range(len(levels)):
        place = 4 * levels[row] + (2 * (others[row] > last_low) if len(others) else 0)
        store(sums, place, load(sums, place, 2) + load(cells, 2 * row, 2))
