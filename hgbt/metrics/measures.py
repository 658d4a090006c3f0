"""How good each query's order is, on average over all the orders of its tied rows."""

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.team import Team
from hgbt.jit.vectors import maximum, minimum
from hgbt.jit.views import Array
from hgbt.metrics.ordering import QueryPass, discounts_of
from hgbt.table.queries import Queries


class Measure(QueryPass):
    """Adds up the `credit` of each run of tied rows that begins in the first `k` positions."""

    gains: Array
    k: int
    discounts: Array
    results: Array

    def __init__(
        self, queries: Queries, gains: Array, scores: Array, k: int | None, team: Team
    ) -> None:
        super().__init__(queries, scores, team)
        self.gains, self.k = gains, min(int(k or queries.longest), queries.longest)
        self.discounts, self.results = discounts_of(self.k), np.zeros(len(queries))
        self.team = team

    @classmethod
    def ideal(cls, queries: Queries, gains: Array, k: int | None, team: Team) -> Array:
        """Return each query's result in the best order."""
        return cls(queries, gains, gains, k, team).compute()

    def compute(self) -> Array:
        self.team.do(self)
        return self.results

    def credit(self, begin: int, end: int, gain: float, gain_above: float) -> float:
        """Value the tied positions from `begin` to `end`, whose gains sum to `gain`."""
        raise NotImplementedError

    @kernel
    def visit(self, query: int, thread: int) -> None:
        rows, scores, gains = self.ranked(query, thread), self.scores, self.gains
        begin, total, gain_above = 0, 0.0, 0.0
        while begin < minimum(self.k, len(rows)):
            end, gain = begin + 1, gains[rows[begin]]
            while end < len(rows) and scores[rows[end]] == scores[rows[begin]]:
                end, gain = end + 1, gain + gains[rows[end]]
            total += self.credit(begin, end, gain, gain_above)
            begin, gain_above = end, gain_above + gain
        self.results[query] = total


class DiscountedGain(Measure):
    @inline
    def credit(self, begin: int, end: int, gain: float, gain_above: float) -> float:
        discount = 0.0
        for position in range(begin, minimum(end, self.k)):
            discount += self.discounts[position]
        return discount * gain / (end - begin)


class SummedPrecision(Measure):
    """The precision at each relevant row. Gains are zero or one."""

    @inline
    def credit(self, begin: int, end: int, gain: float, gain_above: float) -> float:
        # If one tied row is relevant, this is the chance that another is.
        chance, total = (gain - 1) / maximum(end - begin - 1, 1), 0.0
        for position in range(begin, minimum(end, self.k)):
            total += (gain_above + 1 + chance * (position - begin)) / (position + 1)
        return total * gain / (end - begin)


class ReciprocalRank(Measure):
    """One over the rank of the first relevant row. Gains are zero or one."""

    @inline
    def credit(self, begin: int, end: int, gain: float, gain_above: float) -> float:
        none_yet, total = 1.0 if gain_above == 0 else 0.0, 0.0
        for position in range(begin, minimum(end, self.k)):
            first_here = none_yet * gain / (end - position)
            total += first_here / (position + 1)
            none_yet -= first_here
        return total
