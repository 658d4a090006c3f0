"""Puts the parts together that grow trees on the processor's threads."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job, call
from hgbt.jit.team import JobList, Team, lone_team
from hgbt.jit.views import Array, aligned_empty
from hgbt.learners.cpu.cuts import AllCuts, RandomCut
from hgbt.learners.cpu.earlier_rounds import EarlierRounds
from hgbt.learners.cpu.exchange import Exchange
from hgbt.learners.cpu.feature_choice import FeatureChoice
from hgbt.learners.cpu.fixed_point import FixedPoint
from hgbt.learners.cpu.forest_builder import ForestBuilder
from hgbt.learners.cpu.gain import Criterion, SmoothedCriterion
from hgbt.learners.cpu.grower import Grower
from hgbt.learners.cpu.histograms import HistogramBuilder, SharedFill
from hgbt.learners.cpu.layout import Layout
from hgbt.learners.cpu.level_noise import LevelNoise
from hgbt.learners.cpu.level_search import LevelSearch
from hgbt.learners.cpu.linear_leaves import (
    MAX_TERMS,
    N_LINES,
    LinearScoreUpdate,
    SlopeFit,
    read_values,
)
from hgbt.learners.cpu.partition import Partition, RowSample, Splitting, shard_bounds
from hgbt.learners.cpu.queues import POOL_BYTES, HistogramPool, LeafQueue
from hgbt.learners.cpu.records import Trees
from hgbt.learners.cpu.refit import LeafRefit, Refitting
from hgbt.learners.cpu.sampling import RowSampling
from hgbt.learners.cpu.score_update import ScoreUpdate, TraversingScoreUpdate
from hgbt.learners.cpu.search import ThresholdSearch
from hgbt.learners.cpu.shortening import Shortening
from hgbt.learners.cpu.split_finder import SplitFinder
from hgbt.learners.host_scores import HostScores
from hgbt.learners.recipe import Recipe
from hgbt.model.forest import Forest
from hgbt.model.model import TRAIN
from hgbt.numeric.sums import fix_weights, padded

NEVER = 2**62
MAX_HISTOGRAM_BYTES = 2**31


class Sharing(NamedTuple):
    """How the threads that work on one tree divide it."""

    n_shards: int  # of the rows
    shared_fill_rows: int  # from which they share a node's rows rather than its features


class CpuLearner:
    def __init__(
        self, sets: Mapping[str, BinnedData], baseline: Array, recipe: Recipe, team: Team
    ) -> None:
        train, loss, settings = sets[TRAIN], recipe.loss, recipe.trees
        labels, cluster = train.labels, train.labels.cluster
        self._sets, self._recipe, self._team = dict(sets), recipe, team
        self.scores = {
            name: HostScores(data.starting_scores(baseline), data.labels, loss, team)
            for name, data in sets.items()
        }
        n_outputs, n_total = len(baseline), cluster.position(labels.n_rows)[1]
        # Threads that each grow whole trees never wait for one another.
        n_turns = -(-n_outputs // team.size)
        is_apart = cluster.size == 1 and team.size > 1 and n_outputs >= 0.8 * n_turns * team.size
        teams = [lone_team()] * team.size if is_apart else [team]

        self._layout = Layout(train.columns, team, teams[0].size)
        grad_hess = aligned_empty((n_outputs, padded(2 * labels.n_rows)), np.float64)
        self._padding = grad_hess[:, 2 * labels.n_rows :]
        self._padding[:] = 0
        self._sample = RowSample(labels.n_rows, n_total, teams[0].size, bool(recipe.sampler))
        self._gradients = FixedPoint(grad_hess, n_total, labels.weights, cluster)
        self._noise = LevelNoise(self._gradients, train.columns)
        self._check_memory()
        self.sharing = Sharing(len(self._sample.sizes), self._shared_fill_rows(teams[0].size))

        max_leaves = min(settings.max_leaf_nodes, 2 ** min(settings.max_depth, 40))
        max_leaves = max(1, min(max_leaves, n_total // settings.min_samples_leaf))
        n_levels = int(train.mapper.n_levels.max(initial=0))
        self._trees = Trees(n_outputs, max_leaves, min(settings.max_categories_per_split, n_levels))
        self._weights, weight_unit = np.empty(0, np.int64), 1.0
        if labels.weights is not None:
            self._weights, weight_unit = fix_weights(labels.weights, cluster)
        self._baseline, self._rate, self._terms, self._values = baseline, np.zeros(1), None, {}
        if settings.linear_leaves:
            self._terms = np.zeros((*self._trees.nodes.shape, N_LINES, MAX_TERMS))
            self._values = {name: read_values(data, team) for name, data in sets.items()}
        self._builder = ForestBuilder(self._trees, train.mapper, baseline, weight_unit, self._terms)
        self._exchanges: list[Exchange] = []
        self._growers = [self._assemble(each, POOL_BYTES // len(teams)) for each in teams]
        self._job = _Dispatch(self._growers, n_outputs) if is_apart else self._growers[0]
        self._runner = team if is_apart else lone_team()

        if self._noise.features:
            # At the baseline also in a warm start, which so goes on as one fit would.
            loss.bind_gradients(labels, labels.starting_scores(baseline), grad_hess, team)()
            self._gradients.convert(team)
            self._noise.rate_features(team)
            self._padding[:] = 0
        self._fill_gradients = loss.bind_gradients(
            labels, self.scores[TRAIN].values, grad_hess, team
        )
        self._sampling = recipe.sampler and RowSampling(
            recipe.sampler, recipe.seed, grad_hess, self._sample, team, cluster
        )

    def grow_round(self, number: int, learning_rate: float) -> None:
        self._rate[0] = learning_rate
        self._fill_gradients()
        if self._sampling:
            self._sampling.draw(number)
        self._gradients.convert(self._team)
        self._noise.update(self._team)
        for grower in self._growers:
            grower.state[0] = number
        self._runner.do(self._job)
        for exchange in self._exchanges:
            exchange.check()
        self._builder.record()
        self._padding[:] = 0

    def forest(self) -> Forest:
        return self._builder.forest()

    def write_scores(self, name: str, values: Array) -> None:
        self.scores[name].values[:] = values

    def make_replay(self) -> EarlierRounds:
        return EarlierRounds(self._trees, self._sets, self._team)

    def acts_jointly(self, column: int) -> bool:
        features = np.flatnonzero(self._sets[TRAIN].mapper.columns == column).tolist()
        return any(map(self._noise.acts_jointly, features))

    def _check_memory(self) -> None:
        size = 16 * self._gradients.n_planes * self._layout.n_cells
        if size > MAX_HISTOGRAM_BYTES:
            raise ValueError(
                f"One histogram would take {size / 2**30:.1f} GiB, and the limit is "
                f"{MAX_HISTOGRAM_BYTES // 2**30} GiB. Lower max_bins, or use fewer features."
            )

    def _assemble(self, team: Team, pool_bytes: int) -> Grower:
        recipe, trees, gradients = self._recipe, self._trees, self._gradients
        train, settings, state = self._sets[TRAIN], recipe.trees, np.zeros(2, np.int64)
        features = train.columns.features
        directions = recipe.constraints.monotonic[train.mapper.columns].astype(np.int64)

        partition = Partition(train.columns, trees, self._sample.bounds, team.size)
        fill = SharedFill(
            HistogramBuilder(self._layout, partition, gradients, team.size), team.size
        )
        kind = SmoothedCriterion if settings.path_smoothing else Criterion
        criterion = kind(settings, recipe.l2_shares, gradients)
        queue = LeafQueue(trees, settings.grow_policy == "depthwise")
        pool = HistogramPool(queue, fill.partial.shape[1:], pool_bytes)
        cuts = RandomCut(recipe.seed, state) if settings.extra_trees else AllCuts()
        search = ThresholdSearch(criterion, cuts, features, directions)
        if (features["n_levels"] >= 0).any():
            search = LevelSearch(
                criterion, cuts, features, directions, self._noise, state, team.size
            )
        finder = SplitFinder(trees, fill, search, pool.histograms)

        feature_choices = []
        if FeatureChoice.is_needed(recipe):
            columns = train.mapper.columns
            feature_choices.append(FeatureChoice(recipe, columns, trees, finder.allowed, state))
        if (cluster := train.labels.cluster).size > 1:
            self._exchanges.append(Exchange([fill.partial, *trees.weights[:, None]], cluster))
        updates = {name: self._make_update(name, partition, team, state) for name in self._sets}
        train_update = updates.pop(TRAIN)

        return Grower(
            n_tasks=len(trees.nodes),
            team=team,
            settings=settings,
            trees=trees,
            criterion=criterion,
            queue=queue,
            pool=pool,
            splitting=Splitting(partition, self._sample),
            finder=finder,
            feature_choices=JobList.of(feature_choices),
            exchanges=JobList.of(self._exchanges),
            leaf_rules=JobList.of(
                self._list_leaf_rules(partition, criterion, team, directions, state)
            ),
            train_update=train_update,
            other_updates=JobList.of(list(updates.values())),
            rate=self._rate,
            state=state,
            samples_rows=bool(recipe.sampler),
            shared_fill_rows=self.sharing.shared_fill_rows,
        )

    def _list_leaf_rules(
        self,
        partition: Partition,
        criterion: Criterion,
        team: Team,
        directions: Array,
        state: Array,
    ) -> list[Job]:
        recipe, loss = self._recipe, self._recipe.loss
        if len(loss.leaf_quantiles):
            y, scores = self._sets[TRAIN].labels.y, self.scores[TRAIN].values
            refit = LeafRefit(loss, y, scores, partition, self._gradients, state)
            return [Refitting(refit, team, directions, recipe.trees.max_delta_step)]
        if self._terms is not None:
            values = self._values[TRAIN]
            return [SlopeFit(partition, criterion, values, self._terms, self._rate, state)]
        if recipe.boosting == "forest" and loss.link != "identity" and not loss.is_custom:
            return [Shortening(self._trees, loss, self._baseline, state)]
        return []

    def _make_update(self, name: str, partition: Partition, team: Team, state: Array) -> Job:
        """`partition` is that of the training rows."""
        weights, data = self._weights if name == TRAIN else None, self._sets[name]
        if name != TRAIN:
            bounds = shard_bounds(data.labels.n_rows, team.size)
            partition = Partition(data.columns, self._trees, bounds, team.size)
        arguments = partition, self.scores[name].values, weights, state
        is_partitioned = name == TRAIN and not self._recipe.sampler
        if self._terms is not None:
            return LinearScoreUpdate(*arguments, self._values[name], self._terms, is_partitioned)
        return (ScoreUpdate if is_partitioned else TraversingScoreUpdate)(*arguments)

    def _shared_fill_rows(self, n_threads: int) -> int:
        """Return the size of node that repays the merging of a histogram per thread."""
        layout = self._layout
        if self._gradients.cluster.size > 1:
            return 0
        if n_threads == 1 or len(layout.blocks) >= 4 * n_threads or not layout.updates_per_row:
            return NEVER
        # Updates for each cell merged. Fewer will do where threads would otherwise have no task.
        n_updates = 16 if len(layout.groups) >= n_threads else 4
        return n_threads * max(1024, int(n_updates * layout.n_cells / layout.updates_per_row))


class _Dispatch(Job):
    """Gives each output to the grower of the thread that takes it."""

    growers: Array

    def __init__(self, growers: list[Grower], n_outputs: int) -> None:
        self.n_tasks, self.growers = n_outputs, np.array([grower.address for grower in growers])

    @kernel
    def run(self, task: int, thread: int) -> None:
        call(self.growers[thread], task, 0)
