"""Makes the bins, boosters and monitors of one fit: the final ones, the folds' and the pilots'."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.boosting.booster import Booster
from hgbt.boosting.evidence import explained_share
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.learners.protocol import LearnerFactory
from hgbt.learners.recipe import Recipe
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
            config.seed,
        )

    def with_features(self, features: Features) -> "Trainer":
        start = replace(self.problem.start, features=features)
        return replace(self, problem=replace(self.problem, start=start))

    def with_values(self, **values: object) -> "Trainer":
        return replace(self, config=self.config.with_values(**values))

    def bin(self, table: Table, labels: Labels) -> BinnedData:
        is_categorical = np.zeros(table.n_columns, bool)
        is_categorical[self.problem.start.features.schema.unordered_columns] = True
        return BinnedData.fit(table, labels, is_categorical, self.config.bins, self.team)

    def make_booster(self, sets: Mapping[str, BinnedData], start: Forest) -> Booster:
        return Booster(sets, self.recipe, start, self.make_learner, self.team)

    def make_monitor(
        self,
        boosters: Sequence[Booster],
        rows: Sequence[Mapping[str, Rows]],
        patience: Patience | None,
    ) -> Monitor:
        """Watch the sets that `rows` lists for each booster."""
        start, pairs = self.problem.start, list(zip(boosters, rows, strict=True))
        sets = {
            name: [WatchedSet(name, own[name], booster, start) for booster, own in pairs]
            for name in rows[0]
        }
        metrics, history = self.config.metrics, self.problem.history
        return Monitor(start.forest.n_rounds, sets, metrics, patience, history)

    # Pilots: short fits from the baseline, which settle a question before the real one.

    def run_pilot(self, data: BinnedData, n_rounds: int) -> Booster:
        sets = {TRAIN: data.bundled(self.config.bins)}
        booster = self.make_booster(sets, Forest.empty(self.problem.loss.n_outputs))
        boost([booster], Monitor(), n_rounds)
        return booster

    def fit_scores(self, table: Table, labels: Labels) -> Array:
        n_rounds = math.ceil(automatic.REACH / max(SLOWEST_PILOT, self.config.trees.learning_rate))
        return self.run_pilot(self.bin(table, labels), n_rounds).sets[TRAIN].scores.read()

    def find_joint(self, table: Table, labels: Labels, columns: set[int]) -> set[int]:
        return set(filter(self.run_pilot(self.bin(table, labels), 0).learner.acts_jointly, columns))

    def keep_dominant_features(self, data: BinnedData) -> "Trainer":
        """If `max_features` was "auto", sample none where one tree on all explains nearly all."""
        if "max_features" not in self.config.chosen:
            return self
        pilot = self.with_values(max_features=1.0, sampling=None).run_pilot(data, 1)
        if explained_share(pilot) <= automatic.DOMINANT_SHARE:
            return self
        return replace(self, config=self.config.with_chosen(max_features=1.0))
