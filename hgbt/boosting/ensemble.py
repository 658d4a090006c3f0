"""Boosters that grow side by side, and make one forest of their weighted trees.

Members need different numbers of rounds, so the shorter ones pause. All are then equally far along
after each round of the whole, and its first rounds are a model too:

    round of the ensemble     1  2  3  4  5  6
    a member of 6 rounds      1  2  3  4  5  6
    a member of 2 rounds      1        2
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from hgbt.boosting.booster import Booster
from hgbt.jit.views import Array
from hgbt.model.forest import Forest

MIXING_STEPS = 20
FIRST_STEPS = 0.5  # that each member starts with, so that the folds' chance has less to say


class Ensemble:
    def __init__(
        self, boosters: Sequence[Booster], weights: Sequence[float], lengths: Sequence[int]
    ) -> None:
        """`lengths` are the members' numbers of rounds."""
        self._boosters, self._weights, self._lengths = boosters, weights, lengths
        self.n_rounds, self._max_rounds = 0, max(lengths)
        self.sets = {
            name: rows.computed_by(partial(_read_mixed, boosters, weights, name))
            for name, rows in boosters[0].sets.items()
        }

    def step(self) -> None:
        for booster, length in zip(self._boosters, self._lengths, strict=True):
            if booster.n_rounds * self._max_rounds // length == self.n_rounds:
                booster.step()
        self.n_rounds += 1

    def forest(self, n_rounds: int | None = None) -> Forest:
        members = zip(self._boosters, self._weights, strict=True)
        forests = [booster.forest().scaled(weight) for booster, weight in members]
        rounds = np.concatenate(
            [
                np.repeat(
                    np.arange(each.n_rounds) * self._max_rounds // length,
                    np.diff(each.round_starts),
                )
                for each, length in zip(forests, self._lengths, strict=True)
            ]
        )
        round_starts = np.append(0, np.cumsum(np.bincount(rounds)))
        merged = Forest.join(forests).take_trees(np.argsort(rounds, kind="stable"), round_starts)
        merged = replace(merged, baseline=np.sum([each.baseline for each in forests], axis=0))
        return merged if n_rounds is None else merged.first_rounds(n_rounds)


def find_weights(
    scores: Sequence[Sequence[Array]], loss_of: Callable[[list[Array]], float]
) -> Array:
    """Weigh members by their held-out scores in each fold, a greedy step at a time."""
    steps = np.full(len(scores), FIRST_STEPS)
    for _ in range(MIXING_STEPS):
        trials = steps + np.eye(len(steps))
        losses = [
            loss_of([_mix(fold, each / each.sum()) for fold in zip(*scores, strict=True)])
            for each in trials
        ]
        steps = trials[np.argmin(losses)]
    return steps / steps.sum()


def _read_mixed(boosters: Sequence[Booster], weights: Sequence[float], name: str) -> Array:
    return _mix([each.sets[name].scores.read() for each in boosters], weights)


def _mix(scores: Sequence[Array], weights: Any) -> Array:
    return reduce(np.add, map(np.multiply, scores, weights, strict=True))
