"""The members of a model: their rounds and their weights. Without an ensemble there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hgbt.boosting.booster import Growing
from hgbt.boosting.ensemble import Ensemble, find_weights
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.training.config import Config
from hgbt.training.data import Prepared, TrainingData
from hgbt.training.metrics import NegativeLoss
from hgbt.training.rounds import Search, Watch, search_rounds
from hgbt.training.trainer import Trainer

LEAST_WEIGHT = 0.06  # that repays a member's fit on all rows


@dataclass(frozen=True)
class Members:
    """Those that are worth fitting, the heaviest first."""

    trainers: list[Trainer]
    weights: list[float]
    searches: list[Search]  # none if the plan has no folds

    @staticmethod
    def find(configs: Sequence[Config], data: TrainingData, watch: Watch) -> Members:
        trainers = [replace(data.trainer, config=config) for config in configs]
        trainers = [each.keep_dominant_features(data.plain) for each in trainers]
        if not (folds := data.plan.folds):
            return Members(trainers, [1 / len(trainers)] * len(trainers), [])

        # Members that differ only in their seeds share the first one's search, and its weight.
        firsts = [
            next(i for i, other in enumerate(configs) if _are_same(own, other)) for own in configs
        ]
        searches = {
            first: search_rounds(data, trainers[first], folds, watch)
            for first in sorted(set(firsts))
        }
        data.forget_folds()
        shared = dict(zip(searches, _weigh(list(searches.values())).tolist(), strict=True))
        weights = [shared[first] / firsts.count(first) for first in firsts]
        kept = sorted(np.flatnonzero(weights).tolist(), key=lambda place: -weights[place])
        return Members(
            [trainers[place] for place in kept],
            [weights[place] for place in kept],
            [searches[firsts[place]] for place in kept],
        )

    @property
    def search(self) -> Search | None:
        """The rounds of the whole, with the scores of its heaviest member."""
        if not self.searches:
            return None
        return Search(max(each.n_rounds for each in self.searches), self.searches[0].history, [])

    def list_weights(self, n_members: int) -> tuple[float, ...]:
        """Return the weights in the user's order, with zeros for those left out."""
        places = [each.config.member for each in self.trainers]
        return tuple(np.bincount(places, self.weights, n_members).tolist())

    def make_booster(self, prepared: Sequence[Prepared], start: Forest) -> Growing:
        boosters = [each.make_booster(start) for each in prepared]
        if len(boosters) == 1:
            return boosters[0]
        lengths = [each.n_rounds for each in self.searches] or [1] * len(boosters)
        return Ensemble(boosters, self.weights, lengths)


def _are_same(first: Config, second: Config) -> bool:
    pairs = ((value, second.parameters[name]) for name, value in first.parameters.items())
    return all(own is other or (np.isscalar(own) and own == other) for own, other in pairs)


def _weigh(searches: list[Search]) -> Array:
    if len(searches) == 1:
        return np.ones(1)
    mixed = [each.frozen() for each in searches[0].held_out]
    score = NegativeLoss().bind_rows(mixed)

    def loss_of(scores: list[Array]) -> float:
        for rows, values in zip(mixed, scores, strict=True):
            rows.scores.read()[:] = values
        return -score()

    weights = find_weights(
        [[each.scores.read() for each in one.held_out] for one in searches], loss_of
    )
    weights *= weights >= min(LEAST_WEIGHT, weights.max())
    return weights / weights.sum()
