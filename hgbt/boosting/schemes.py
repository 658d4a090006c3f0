"""Other ways to combine trees than adding each to those before: DART, and a random forest.

In both, a new round changes the weights of earlier ones. The learner keeps its trees as they grew,
and the weights are put on them when the forest is read.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hgbt.boosting.booster import Booster
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.model.model import TRAIN
from hgbt.numeric.draws import Purpose, derive


class DartBooster(Booster):
    """Each round is fitted without some earlier ones (Rashmi and Gilad-Bachrach, 2015).

    It stands in for the k that it dropped, so it gets 1 / (k + 1) of the learning rate, and they
    shrink to k / (k + 1). Heavier rounds are likelier to be dropped.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._replay = self.learner.make_replay()
        self._rates, self._factors = np.empty(0), np.empty(0)  # as each round grew, and since
        self._drops: list[Array] = []

    def step(self) -> None:
        dropped = self._draw()
        if n_dropped := len(dropped):
            parts = self._replay.sum_rounds(dropped, self._factors[dropped])
            self._add(TRAIN, -parts[TRAIN])
        rate = self._recipe.rate_of(self.n_rounds) / (n_dropped + 1)
        self.learner.grow_round(self.n_rounds, rate)
        self._replay.keep_round()
        if n_dropped:
            for name, part in parts.items():
                self._add(name, part * ((name == TRAIN) - 1 / (n_dropped + 1)))
        self._rates, self._factors = np.append(self._rates, rate), np.append(self._factors, 1.0)
        _shrink(self._factors, dropped)
        self._drops.append(dropped)
        self.n_rounds += 1

    def _draw(self) -> Array:
        settings, weights = self._recipe.dropout, self._rates * self._factors
        assert settings
        seed = derive(derive(self._recipe.seed, Purpose.DROPOUT), self.n_rounds)
        if not weights.any() or seed < settings.skip_drop * 2**63:
            return np.empty(0, np.intp)
        expected = min(settings.drop_rate * len(weights), settings.max_drop)
        draws = np.random.default_rng(seed).random(len(weights))
        return np.flatnonzero(draws < expected * weights / weights.sum())[: settings.max_drop]

    def _add(self, name: str, values: Array) -> None:
        self.learner.write_scores(name, self.learner.scores[name].read() + values)

    def _own_rounds(self, n_rounds: int) -> Forest:
        factors = np.ones(n_rounds)
        for dropped in self._drops[:n_rounds]:
            _shrink(factors, dropped)
        forest = super()._own_rounds(n_rounds)
        by_node, nodes = factors.repeat(np.diff(forest.starts[forest.round_starts])), forest.nodes
        return replace(forest, nodes=nodes._replace(value=by_node * nodes.value))


def _shrink(factors: Array, dropped: Array) -> None:
    factors[dropped] *= len(dropped) / (len(dropped) + 1)


class ForestBooster(Booster):
    """Every round takes a whole step from the start, on its own sample. The model is their mean."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._starts = {name: rows.scores.read().copy() for name, rows in self.sets.items()}
        self._sums = {name: np.zeros_like(start) for name, start in self._starts.items()}
        self._count = [0]  # of rounds, which the scores can see without holding the booster
        self.sets = {
            name: rows.computed_by(
                partial(_mean, self._starts[name], self._sums[name], self._count)
            )
            for name, rows in self.sets.items()
        }

    def step(self) -> None:
        self.learner.grow_round(self.n_rounds, 1.0)
        for name, start in self._starts.items():
            self._sums[name] += self.learner.scores[name].read() - start
            self.learner.write_scores(name, start)
        self.n_rounds = self._count[0] = self.n_rounds + 1

    def _own_rounds(self, n_rounds: int) -> Forest:
        forest = super()._own_rounds(n_rounds)
        values = forest.nodes.value / max(1, n_rounds)
        return replace(forest, nodes=forest.nodes._replace(value=values))


def _mean(start: Array, total: Array, count: list[int]) -> Array:
    return start + total / max(1, count[0])


SCHEMES: dict[str, type[Booster]] = {
    "gradient": Booster,
    "dart": DartBooster,
    "forest": ForestBooster,
}
