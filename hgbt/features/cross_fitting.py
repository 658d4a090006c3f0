"""Which other rows a training row's statistics are made from.

A row must look like a new one, so it sees neither its own target nor those of its *unit*: its
query, or its group of the user's. The rows a to e of one level see these:

    row                 a    b    c    d    e
    unit                1    1    2    3    4
    in time order       -    -    ab   abc  abcd
    else, with folds    0    0    1    0    2
                        ce   ce   abde ce   abcd
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.views import Array
from hgbt.numeric.draws import uniform

N_FOLDS = 5
N_PERIODS = 8  # into which rows in time order are cut, for what must be learned anew for each


@dataclass(frozen=True)
class Strata:
    """Rows, numbered from 0 by what they have in common."""

    of_row: Array

    def totals(self, terms: Array) -> Array:
        return np.bincount(self.of_row, terms)[self.of_row]

    def running_totals(self, terms: Array) -> Array:
        """Give each row the sum over its stratum, up to and including itself."""
        sums, totals = np.empty(len(terms)), np.zeros(self.of_row.max() + 1)
        _accumulate(self.of_row.astype(np.int64), terms.astype(np.float64), totals, sums)
        return sums

    def within(self, others: Array) -> Strata:
        cells = self.of_row.astype(np.int64) * (others.max() + 1) + others
        is_compact = cells.max() < 8 * len(cells)
        return Strata(cells if is_compact else np.unique(cells, return_inverse=True)[1])


@dataclass(frozen=True)
class CrossFitting:
    n_rows: int
    units: Array | None  # integers from 0; None where each row is its own
    is_in_time_order: bool
    seed: int

    def draw(self, seed: int) -> Array:
        """Return a number from 0 to 1 for each row, which is equal within a unit."""
        draws = np.empty(self.n_rows)
        _draw(seed, np.arange(self.n_rows) if self.units is None else self.units, draws)
        return draws

    @cached_property
    def _folds(self) -> Array:
        return (N_FOLDS * self.draw(self.seed)).astype(np.int64)

    def splits(self) -> Iterator[tuple[Array, Array]]:
        """Yield masks of rows to learn from, and of the rows that may use what is learned."""
        if not self.is_in_time_order:
            yield from ((self._folds != fold, self._folds == fold) for fold in range(N_FOLDS))
            return
        places = np.arange(self.n_rows)
        if self.units is not None:  # a unit lies where its first row does
            places = np.unique(self.units, return_index=True)[1][self.units]
        periods = places * N_PERIODS // self.n_rows
        for period in range(1, N_PERIODS):
            is_earlier = np.arange(self.n_rows) * N_PERIODS // self.n_rows < period
            yield is_earlier & (periods < period), periods == period

    def count_others(self, strata: Strata, is_seen: Array) -> Array:
        """Count the rows of each row's stratum that are in other units. No folds are needed."""
        return self._sum_outside(strata, self.units, is_seen[None].astype(np.float64))[0]

    def sum_others(self, strata: Strata, series: Array, is_seen: Array) -> Array:
        """Sum each series over the rows of its stratum that a row may see.

        A sum over all rows but one would give that one's target away, hence the folds.
        """
        folds = np.where(is_seen, self._folds, N_FOLDS)
        return self._sum_outside(
            strata, self.units if self.is_in_time_order else folds, series * is_seen
        )

    def _sum_outside(self, strata: Strata, blocks: Array | None, series: Array) -> Array:
        add = Strata.running_totals if self.is_in_time_order else Strata.totals
        own = None if blocks is None else strata.within(blocks)
        return np.array([add(strata, each) - (add(own, each) if own else each) for each in series])


@kernel
def _draw(seed: int, units: Array, draws: Array) -> None:
    for row in range(len(units)):
        draws[row] = uniform(seed, units[row])


@kernel
def _accumulate(strata: Array, terms: Array, totals: Array, sums: Array) -> None:
    for row in range(len(terms)):
        totals[strata[row]] += terms[row]
        sums[row] = totals[strata[row]]
