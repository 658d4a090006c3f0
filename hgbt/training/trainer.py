"""Makes the bins, boosters and monitors of one fit: the final ones, the folds' and the pilots'."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.boosting.booster import Booster, Growing, offset_by
from hgbt.boosting.evidence import explained_share
from hgbt.boosting.linear_start import fit_linear_start
from hgbt.boosting.schemes import SCHEMES
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.learners.protocol import LearnerFactory
from hgbt.learners.recipe import Constraints, Recipe
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.model import TRAIN
from hgbt.table.labels import Labels
from hgbt.table.table import Table
from hgbt.training import automatic
from hgbt.training.config import Config
from hgbt.training.constraints import extend_to_derived
from hgbt.training.inputs import Problem
from hgbt.training.metrics import WatchedSet
from hgbt.training.monitor import Monitor, boost
from hgbt.training.rows import Rows
from hgbt.training.stopping import Patience

SLOWEST_PILOT = 0.02  # the learning rate below which a pilot gets no more rounds

SCREENING_TREES = 12
SCREENING = {
    "max_bins": 31,
    "max_leaf_nodes": 12,
    "learning_rate": 0.4,
    "max_features": 1.0,
    "max_features_per_tree": 1.0,
    "extra_trees": False,
    "sampling": None,
}


@dataclass(frozen=True)
class Trainer:
    config: Config
    problem: Problem
    make_learner: LearnerFactory
    team: Team

    @cached_property
    def recipe(self) -> Recipe:
        config, problem = self.config, self.problem
        l2_shares = automatic.l2_shares(problem.n_events, problem.n_rows)
        return Recipe(
            problem.loss,
            config.sampling.make_sampler(),
            config.trees,
            extend_to_derived(problem.constraints, problem.start.features),
            l2_shares * config.parameters["damps_rare_events"],
            config.tree_seed,
            config.model.boosting,
            config.parameters.get("schedule"),
            config.dropout if config.model.boosting == "dart" else None,
        )

    def with_features(self, features: Features) -> Trainer:
        start = replace(self.problem.start, features=features)
        return replace(self, problem=replace(self.problem, start=start))

    def with_values(self, **values: object) -> Trainer:
        return replace(self, config=self.config.with_values(**values))

    def bin(self, table: Table, labels: Labels) -> BinnedData:
        is_categorical = np.zeros(table.n_columns, bool)
        is_categorical[self.problem.start.features.schema.unordered_columns] = True
        return BinnedData.fit(table, labels, is_categorical, self.config.bins, self.team)

    def make_booster(
        self, sets: Mapping[str, BinnedData], table_of: Callable[[str], Table], start: Forest
    ) -> Booster:
        recipe, team, linear = self.recipe, self.team, None
        if self.config.model.linear_start and not start.n_rounds:
            train = sets[TRAIN]
            columns = train.mapper.columns[train.mapper.n_levels < 0]
            linear = fit_linear_start(table_of(TRAIN), train.labels, columns, recipe, team)
            sets = {
                name: offset_by(linear, data, table_of(name), team) for name, data in sets.items()
            }
        if recipe.trees.linear_leaves:
            sets = {name: replace(data, table=table_of(name)) for name, data in sets.items()}
        return SCHEMES[recipe.boosting](sets, recipe, start, self.make_learner, team, linear)

    def watch(self, booster: Growing, sets: Mapping[str, Rows]) -> dict[str, WatchedSet]:
        return {
            name: WatchedSet(name, rows, booster, self.problem.start, booster.sets[name])
            for name, rows in sets.items()
        }

    def make_monitor(
        self, folds: Sequence[Mapping[str, WatchedSet]], patience: Patience | None
    ) -> Monitor:
        sets, problem = {name: [each[name] for each in folds] for name in folds[0]}, self.problem
        n_rounds = problem.start.forest.n_rounds
        return Monitor(n_rounds, sets, self.config.metrics, patience, problem.history)

    # Pilots: short fits from the baseline, which settle a question before the real one.

    def run_pilot(self, data: BinnedData, n_rounds: int, recipe: Recipe | None = None) -> Booster:
        sets = {TRAIN: data.bundled(self.config.bins)}
        start = Forest.empty(self.problem.loss.n_outputs)
        recipe = recipe or self.recipe
        trees = replace(recipe.trees, linear_leaves=False, shared_trees=False)
        recipe = replace(recipe, trees=trees, boosting="gradient", schedule=None)
        booster = Booster(sets, recipe, start, self.make_learner, self.team)
        boost([booster], Monitor(), n_rounds)
        return booster

    def fit_scores(self, table: Table, labels: Labels) -> Array:
        n_rounds = math.ceil(automatic.REACH / max(SLOWEST_PILOT, self.config.trees.learning_rate))
        return self.run_pilot(self.bin(table, labels), n_rounds).sets[TRAIN].scores.read()

    def find_joint(self, table: Table, labels: Labels, columns: set[int]) -> set[int]:
        return set(filter(self.run_pilot(self.bin(table, labels), 0).learner.acts_jointly, columns))

    def find_gains(self, table: Table, labels: Labels, seed: int) -> Array:
        coarse, loss = self.with_values(**SCREENING), self.problem.loss
        free = Constraints(np.zeros(table.n_columns, np.int8), None)
        recipe = replace(coarse.recipe, constraints=free, seed=seed)
        n_rounds = max(2, SCREENING_TREES // loss.n_outputs)
        try:
            nodes = coarse.run_pilot(coarse.bin(table, labels), n_rounds, recipe).forest().nodes
        except ValueError:  # a sample may lack what the loss needs, such as an event
            return np.zeros(table.n_columns)
        gains = np.bincount(nodes.column, nodes.gain, table.n_columns)
        return gains / (gains.sum() or 1.0)

    def keep_dominant_features(self, data_of: Callable[[Trainer], BinnedData]) -> Trainer:
        """If `max_features` was "auto", sample none where one tree on all explains nearly all."""
        if "max_features" not in self.config.chosen:
            return self
        pilot = self.with_values(max_features=1.0, sampling=None, extra_trees=False).run_pilot(
            data_of(self), 1
        )
        if explained_share(pilot) <= automatic.DOMINANT_SHARE:
            return self
        return replace(self, config=self.config.with_chosen(max_features=1.0))
