"""What a split on a column of many levels gains by chance alone.

Among hundreds of random ids, some always stand out, and they outbid real but modest effects. So
such a split is charged what chance would give it. The charge has two factors:

- the round's *dispersion*, which is what a split at random gains on average;
- the column's *noise share*: how much of the spread between its levels, before any tree, chance
  explains. It is 1 for random ids, and near 0 for a column whose levels clearly differ.
"""

import numpy as np

from hgbt.data.binned import BYTES, BinnedColumns
from hgbt.runtime.compiler import kernel
from hgbt.runtime.elementary import log
from hgbt.runtime.structs import Job
from hgbt.runtime.sums import add_chunks, from_fixed, merge_chunks, scale_below, to_fixed
from hgbt.runtime.team import Team
from hgbt.runtime.vectors import larger, load, vector_of
from hgbt.runtime.views import Array, reinterpret
from hgbt.tree.fixed_point import GRADIENT, HESSIAN, FixedPoint

MANY_LEVELS = 20  # up to which chance gives a categorical no more than it gives a number
CHANCE = 1.2  # the m most extreme of k random levels gain about this times m log(k / m)
NEGLIGIBLE_SHARE = 0.15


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

    def rate_features(self, team: Team) -> None:
        """Find the noise shares. The gradients must be those at the baseline."""
        self.update(team)
        for feature in self.features:
            share = self._noise_share(feature)
            self.rates[feature] = CHANCE * share**2 if share > NEGLIGIBLE_SHARE else 0
        self.features = np.flatnonzero(self.rates).tolist()

    def update(self, team: Team) -> None:
        if self.features:
            team.do(self)
            merge_chunks(self.squares, self.gradients.cluster)

    def _noise_share(self, feature: int) -> float:
        binned, gradients = self._binned, self.gradients
        record = binned.features[feature]
        bins = (binned.bytes if record["store"] == BYTES else binned.words)[record["place"]]
        cells = gradients.magnitudes.values.view(np.int64)[:, : 2 * binned.n_rows]
        sums = np.zeros((len(cells), 2, record["n_bins"] + 1), np.int64)
        for output, word in np.ndindex(len(cells), 2):
            np.add.at(sums[output, word], bins, cells[output, word::2])
        expected = found = 0.0
        for output, (own, packed) in enumerate(gradients.cluster.sum(sums)):
            hessians = packed >> gradients.count_bits
            own, hessians = own[hessians > 0].astype(float), hessians[hessians > 0]
            if len(own) and (dispersion := self.dispersion(output)):
                gain = (own**2 / hessians).sum() - own.sum() ** 2 / hessians.sum()
                expected, found = expected + len(own) - 1, found + gain / dispersion
        return expected / max(found, expected, 1)

    @kernel
    def charge(self, output: int, feature: int, n_chosen: int, n_levels: int) -> float:
        """Return the charge for parting some of a node's levels from the rest."""
        if self.rates[feature] == 0:
            return 0.0
        return self.rates[feature] * self.dispersion(output) * n_chosen * log(n_levels / n_chosen)

    @kernel
    def dispersion(self, output: int) -> float:
        squares = add_chunks(self.squares[output], 0) / self.scale(output)
        return squares / larger(1, self.gradients.total(output, HESSIAN))

    @kernel
    def scale(self, output: int) -> float:
        """Return the factor that lets integers hold the sum of the squares."""
        magnitudes = self.gradients.magnitudes
        peak = magnitudes.peak(output, GRADIENT) * self.gradients.scale(output, GRADIENT) + 1
        return scale_below(peak * peak, magnitudes.bits)

    @kernel
    def run(self, task: int, thread: int) -> None:
        output, chunk, pairs = self.gradients.magnitudes.chunk(task)
        cells, scale = reinterpret(pairs, np.int64), self.scale(output)
        total, is_gradient = vector_of(0, 0, 0, 0), vector_of(-1, 0, -1, 0)
        for i in range(0, len(cells), 4):
            gradients = from_fixed(load(cells, i, 4) & is_gradient)
            total += to_fixed(gradients * gradients * scale)
        self.squares[output, chunk, 0] = total[0] + total[2]
