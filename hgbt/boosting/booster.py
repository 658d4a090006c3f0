"""Gradient boosting, one round at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.learners.host_scores import ComputedScores, HostScores
from hgbt.learners.protocol import LearnerFactory, Scores
from hgbt.learners.recipe import Recipe
from hgbt.losses.base import Loss
from hgbt.model.forest import Forest
from hgbt.model.link import RAW
from hgbt.model.model import TRAIN
from hgbt.predict.engines import predict
from hgbt.table.labels import Labels
from hgbt.table.table import Table


@dataclass(frozen=True)
class ScoredRows:
    """A set of rows whose scores follow the model as it grows."""

    labels: Labels
    loss: Loss
    baseline: Array
    scores: Scores
    team: Team

    def at_baseline(self) -> ScoredRows:
        return self._at(self.labels.starting_scores(self.baseline))

    def frozen(self) -> ScoredRows:
        return self._at(self.scores.read().copy())

    def take(self, rows: Array) -> ScoredRows:
        taken = replace(self, labels=self.labels.take(rows))
        return taken.computed_by(lambda: self.scores.read().take(rows, axis=1))

    def computed_by(self, read: Callable[[], Array]) -> ScoredRows:
        return replace(self, scores=ComputedScores(read, self.labels, self.loss, self.team))

    def _at(self, values: Array) -> ScoredRows:
        return replace(self, scores=HostScores(values, self.labels, self.loss, self.team))

    def bind_row_losses(self) -> Callable[[], Array]:
        values = self.scores.read().copy()
        terms = self.loss.bind_terms(self.labels, values, self.team)

        def row_losses() -> Array:
            values[:] = self.scores.read()
            return terms()

        return row_losses

    def derivatives(self) -> tuple[Array, Array]:
        return self.loss.derivatives_at(self.labels, self.scores.read(), self.team)


class Growing(Protocol):
    """A model that gains a round with each step: a booster, or an ensemble of them."""

    n_rounds: int
    sets: dict[str, ScoredRows]

    def step(self) -> None: ...

    def forest(self, n_rounds: int | None = None) -> Forest:
        """Return the model as it stands, or as it stood after some rounds."""


class Booster:
    """Adds rounds to the forest `start`. If that has none, it begins at the loss's best constant.

    It learns from the set `TRAIN`, and scores all `sets`. They have been `scored_by` the start.
    If there is a `linear_start`, it is in their offsets, and becomes part of the first round.
    """

    def __init__(
        self,
        sets: Mapping[str, BinnedData],
        recipe: Recipe,
        start: Forest,
        make_learner: LearnerFactory,
        team: Team,
        linear_start: Forest | None = None,
    ) -> None:
        self._linear_start, self._recipe, self._first_round = linear_start, recipe, start.n_rounds
        loss, labels = recipe.loss, sets[TRAIN].labels
        self.n_rounds, self._earlier = start.n_rounds, [start] if start.n_rounds else []
        baseline = start.baseline if start.n_rounds else loss.baseline(labels, team)
        self.learner = make_learner(sets, baseline, _in_units_of_hessian(recipe, labels), team)
        self.sets = {
            name: ScoredRows(data.labels, loss, baseline, self.learner.scores[name], team)
            for name, data in sets.items()
        }

    def step(self) -> None:
        self.learner.grow_round(self.n_rounds, self._recipe.rate_of(self.n_rounds))
        self.n_rounds += 1

    def forest(self, n_rounds: int | None = None) -> Forest:
        n_rounds = self.n_rounds if n_rounds is None else min(n_rounds, self.n_rounds)
        own = self._own_rounds(max(0, n_rounds - self._first_round))
        trees = Forest.join([*self._earlier, own]).first_rounds(n_rounds)
        if self._linear_start is None:
            return trees
        joined = Forest.join([self._linear_start, trees])
        round_starts = np.delete(joined.round_starts, 1) if trees.n_rounds else joined.round_starts
        return replace(joined, baseline=trees.baseline, round_starts=round_starts)

    def _own_rounds(self, n_rounds: int) -> Forest:
        return self.learner.forest().first_rounds(n_rounds)


def find_scores(forest: Forest, table: Table, offset: Array | None, n_threads: int) -> Array:
    """Return raw scores as a learner keeps them, of shape (n_outputs, n_rows)."""
    found = predict(forest, table, offset, forest.n_rounds, RAW, n_threads)
    return np.ascontiguousarray(np.atleast_2d(found.T))


def scored_by(forest: Forest, data: BinnedData, table: Table, team: Team) -> BinnedData:
    """Give binned rows the scores of earlier trees, whose thresholds need not lie between bins."""
    if not forest.n_rounds:
        return data
    return replace(data, scores=find_scores(forest, table, data.labels.offset, team.size))


def offset_by(forest: Forest, data: BinnedData, table: Table, team: Team) -> BinnedData:
    offset = scored_by(forest, data, table, team).scores
    return replace(data, labels=replace(data.labels, offset=offset))


def _in_units_of_hessian(recipe: Recipe, labels: Labels) -> Recipe:
    """Scale the defaults that are sums of hessians, so that no unit of y or weight matters."""
    unit, smallest = recipe.loss.hessian_unit(labels), 1.0
    if labels.known is not None and recipe.loss.link == "identity":
        # A row whose target is missing counts towards min_samples_leaf, but has no hessian.
        least = max(recipe.trees.min_hessian_leaf, recipe.trees.min_samples_leaf - 0.5)
        recipe = replace(recipe, trees=replace(recipe.trees, min_hessian_leaf=least))
    if labels.weights is not None:
        smallest = -float(labels.cluster.max(-labels.weights.min(initial=np.inf)))
    elif unit == 1:
        return recipe
    trees = replace(
        recipe.trees,
        min_hessian_leaf=recipe.trees.min_hessian_leaf * unit * smallest,
        category_smoothing=recipe.trees.category_smoothing * unit * labels.mean_weight,
    )
    return replace(recipe, trees=trees)
