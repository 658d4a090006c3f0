"""Gradient boosting, one round at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hgbt.binning.columns import BinnedColumns
from hgbt.binning.mapper import BinMapper, BinSettings, fit_bins
from hgbt.boosting.sampling import RowSampling, Sampler
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.learners.cpu.learner import Refit, ScoredRows, TreeLearner
from hgbt.learners.cpu.records import TreeSettings
from hgbt.losses.base import Loss
from hgbt.model.forest import Forest
from hgbt.model.link import RAW
from hgbt.numeric.draws import Purpose, derive
from hgbt.predict.engines import predict
from hgbt.table.labels import Labels
from hgbt.table.table import Table


@dataclass(frozen=True)
class Dataset:
    table: Table
    labels: Labels

    def take(self, rows: Array) -> "Dataset":
        return Dataset(self.table.take(rows), self.labels.take(rows))


@dataclass(frozen=True)
class Recipe:
    loss: Loss
    sampler: Sampler | None
    bins: BinSettings
    trees: TreeSettings
    is_categorical: Array
    seed: int

    def find_bins(self, train: Dataset, team: Team) -> tuple[BinMapper, Table]:
        labels = train.labels
        return fit_bins(
            train.table, labels.weights, self.is_categorical, self.bins, team, labels.cluster
        )


@dataclass(frozen=True)
class Tracked:
    """Rows whose scores follow the model as it grows."""

    labels: Labels
    loss: Loss
    baseline: Array
    scores: Array
    team: Team

    def of_target(self, target: int) -> "Tracked":
        """Follow one of several targets, for its loss alone."""
        own = slice(target, target + 1)
        labels = replace(self.labels, y=self.labels.y[own], offset=None)
        return replace(self, labels=labels, scores=self.scores[own])

    def at_start(self) -> "Tracked":
        return replace(self, scores=self.labels.starting_scores(self.baseline))

    def bind_mean_loss(self) -> Callable[[], float]:
        return self.loss.bind_mean(self.labels, self.scores, self.team)

    def bind_row_losses(self) -> Callable[[], Array]:
        return self.loss.bind_terms(self.labels, self.scores, self.team)

    def derivatives(self) -> tuple[Array, Array]:
        return self.loss.derivatives_at(self.labels, self.scores, self.team)


class Booster:
    """Adds rounds to the forest `start` or, if there is none, to the loss's best constant.

    It finds the bins, unless it is given the `mapper` of a set that includes these rows.
    """

    def __init__(
        self,
        train: Dataset,
        validation: Dataset | None,
        recipe: Recipe,
        start: Forest | None,
        team: Team,
        mapper: BinMapper | None = None,
    ) -> None:
        loss, labels, cluster = recipe.loss, train.labels, train.labels.cluster
        self._start, self._seed = start, recipe.seed
        self._baseline = loss.baseline(labels, team) if start is None else start.baseline
        self.n_rounds = 0 if start is None else start.n_rounds

        compressed = None
        if mapper is None:
            mapper, compressed = recipe.find_bins(train, team)
        self.mapper = mapper
        binned = BinnedColumns(train.table, mapper, team, compressed)
        del compressed
        # Processes must agree on the histogram's layout, so a cluster keeps sparse entries.
        bundles = binned.bundle(recipe.bins) if cluster.size == 1 else []
        self.bundles = [mapper.columns[members] for members in bundles if len(members) > 1]

        self.train = Tracked(labels, loss, self._baseline, self._first_scores(train, team), team)
        self.validation = held_out = None
        if validation is not None:
            scores = self._first_scores(validation, team)
            self.validation = Tracked(validation.labels, loss, self._baseline, scores, team)
            held_out = ScoredRows(
                BinnedColumns(validation.table, mapper, team), self.validation.scores, None
            )
        refit = Refit(labels.y, loss.leaf_quantiles, loss.leaf_clip)
        self._learner = learner = TreeLearner(
            ScoredRows(binned, self.train.scores, labels.weights),
            held_out,
            mapper,
            _in_units_of_hessian(recipe.trees, loss, labels),
            refit=refit if len(refit.quantiles) else None,
            samples_rows=recipe.sampler is not None,
            seed=derive(recipe.seed, Purpose.FEATURES),
            team=team,
            cluster=cluster,
        )

        def fill_at_baseline() -> None:  # also in a warm start, which so goes on as one fit would
            loss.bind_gradients(labels, self.train.at_start().scores, learner.grad_hess, team)()

        learner.weigh_levels(fill_at_baseline)
        self._fill_gradients = loss.bind_gradients(
            labels, self.train.scores, learner.grad_hess, team
        )
        self._sampling = recipe.sampler and RowSampling(
            recipe.sampler, learner.grad_hess, learner.sample, team, cluster
        )

    def _first_scores(self, data: Dataset, team: Team) -> Array:
        if self._start is None:
            return data.labels.starting_scores(self._baseline)
        found = predict(self._start, data.table, data.labels.offset, self.n_rounds, RAW, team.size)
        return np.ascontiguousarray(np.atleast_2d(found.T))

    def acts_jointly(self, column: int) -> bool:
        return self._learner.acts_jointly(column)

    def add_round(self) -> None:
        self._fill_gradients()
        if self._sampling:
            self._sampling.draw(derive(derive(self._seed, Purpose.ROWS), self.n_rounds))
        self._learner.grow(self.n_rounds)
        self.n_rounds += 1

    def forest(self) -> Forest:
        earlier = [] if self._start is None else [self._start]
        return Forest.join(self._baseline, earlier + self._learner.history.forests())


def mean_weight(labels: Labels) -> float:
    return float(labels.total_weight / labels.cluster.position(labels.n_rows)[1])


def _in_units_of_hessian(settings: TreeSettings, loss: Loss, labels: Labels) -> TreeSettings:
    """Scale the defaults that are sums of hessians, so that no unit of y or weight matters."""
    unit, smallest = loss.hessian_unit(labels), 1.0
    if labels.weights is not None:
        smallest = -float(labels.cluster.max(-labels.weights.min(initial=np.inf)))
    return replace(
        settings,
        min_hessian_leaf=settings.min_hessian_leaf * unit * smallest,
        category_smoothing=settings.category_smoothing * unit * mean_weight(labels),
    )
