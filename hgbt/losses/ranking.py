"""Ranking losses: the log loss of each pair of rows of a query, weighted by what is at stake."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.custom import CustomLoss, ResidualLoss, aims_at_targets
from hgbt.losses.pairs import LambdaPairs, PairPass, PlainPairs
from hgbt.losses.positions import DEFAULT_BIASES, BiasSettings, bind_with_biases
from hgbt.metrics.gains import find_gains
from hgbt.metrics.measures import DiscountedGain
from hgbt.numeric.sums import exact_sum
from hgbt.table.labels import Labels
from hgbt.table.queries import Queries


def queries_of(labels: Labels) -> Queries:
    assert labels.queries is not None
    return Queries(labels.queries)


class RankingLoss(Loss):
    """Early stopping watches one minus the NDCG, as the pairs that count change each round."""

    bounds_steps = True

    def __init__(self, gain: Any) -> None:
        self.gain = gain

    def baseline(self, labels: Labels, team: Team) -> Array:
        return np.zeros(1)  # a constant changes no order

    def bind_mean(self, labels: Labels, scores: Array, team: Team) -> Callable[[], float]:
        queries, cluster = queries_of(labels), labels.cluster
        gains = find_gains(labels.y[0], self.gain, queries)
        ideal = DiscountedGain.ideal(queries, gains, None, team)
        ndcg = DiscountedGain(queries, queries.divide(gains, ideal), scores[0], None, team)
        weights = np.ones(len(queries)) if labels.weights is None else queries.mean(labels.weights)
        total_weight, at_stake = exact_sum(weights, cluster), weights * (ideal > 0)
        return lambda: exact_sum(at_stake * (1 - ndcg.compute()), cluster) / total_weight


class PairLoss(RankingLoss):
    """A pair counts if one of its rows is among the first `truncation` of the query."""

    def __init__(
        self,
        gain: Any,
        truncation: int | None,
        normalize: bool,
        biases: BiasSettings = DEFAULT_BIASES,
    ) -> None:
        self.gain, self.truncation, self.normalize, self.biases = (
            gain,
            truncation,
            normalize,
            biases,
        )

    def prepare(self, y: Array, queries: Queries, team: Team) -> tuple[type[PairPass], Array]:
        """Return the job that weighs the pairs, and the merit by which it compares rows."""
        raise NotImplementedError

    def bind_gradients(
        self, labels: Labels, scores: Array, grad_hess: Array, team: Team
    ) -> Callable[[], None]:
        bind = partial(self._bind_pairs, labels, grad_hess, team)
        if labels.positions is None:
            return bind(scores)
        return bind_with_biases(bind, labels.positions, scores, grad_hess, self.biases)

    def _bind_pairs(
        self, labels: Labels, grad_hess: Array, team: Team, scores: Array
    ) -> Callable[[], None]:
        queries = queries_of(labels)
        kind, merits = self.prepare(labels.y[0], queries, team)
        truncation = self.truncation or queries.longest
        arrays = merits, labels.weights, scores[0], grad_hess[0]
        job = kind(queries, *arrays, truncation, self.normalize, team)
        return lambda: team.do(job)


class LambdaRank(PairLoss):
    def prepare(self, y: Array, queries: Queries, team: Team) -> tuple[type[PairPass], Array]:
        gains = find_gains(y, self.gain, queries)
        ideal = DiscountedGain.ideal(queries, gains, self.truncation, team)
        return LambdaPairs, queries.divide(gains, ideal)


class Pairwise(PairLoss):
    def prepare(self, y: Array, queries: Queries, team: Team) -> tuple[type[PairPass], Array]:
        return PlainPairs, y


class CustomRankingLoss(RankingLoss):
    """`function(y_true, raw)` returns the derivatives. It may take a parameter `qid` too."""

    is_custom = True

    def __init__(self, gain: Any, function: Callable, labels: Labels) -> None:
        self.gain, self.function = gain, function
        self.bounds_steps = not aims_at_targets(self._function_for(labels), labels)

    def _function_for(self, labels: Labels) -> Callable:
        if "qid" in inspect.signature(self.function).parameters:
            return partial(self.function, qid=queries_of(labels).of_row)
        return self.function

    def bind_gradients(
        self, labels: Labels, scores: Array, grad_hess: Array, team: Team
    ) -> Callable[[], None]:
        kind = CustomLoss if self.bounds_steps else ResidualLoss
        return kind(self._function_for(labels), 1).bind_gradients(labels, scores, grad_hess, team)
