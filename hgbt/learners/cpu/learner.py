"""The tree learner: given a round's gradients, it grows the trees and updates the scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hgbt.binning.columns import BinnedColumns
from hgbt.binning.mapper import BinMapper
from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job, call
from hgbt.jit.team import Team, lone_team
from hgbt.jit.views import Array, aligned_empty
from hgbt.learners.cpu.exchange import Exchange
from hgbt.learners.cpu.feature_choice import FeatureChoice
from hgbt.learners.cpu.fixed_point import FixedPoint
from hgbt.learners.cpu.forest_builder import ForestBuilder
from hgbt.learners.cpu.gain import Criterion
from hgbt.learners.cpu.grower import Grower
from hgbt.learners.cpu.histograms import HistogramBuilder, SharedFill
from hgbt.learners.cpu.layout import Layout
from hgbt.learners.cpu.level_noise import LevelNoise
from hgbt.learners.cpu.level_search import LevelSearch
from hgbt.learners.cpu.partition import Partition, RowSample, Splitting, shard_bounds
from hgbt.learners.cpu.queues import POOL_BYTES, HistogramPool, LeafQueue
from hgbt.learners.cpu.records import Trees, TreeSettings
from hgbt.learners.cpu.refit import BoundsRepair, LeafRefit
from hgbt.learners.cpu.score_update import ScoreUpdate, TraversingScoreUpdate
from hgbt.learners.cpu.search import ThresholdSearch
from hgbt.learners.cpu.split_finder import SplitFinder
from hgbt.numeric.cluster import Cluster
from hgbt.numeric.sums import fix_weights, padded

NEVER = 2**62
MAX_HISTOGRAM_BYTES = 2**31


@dataclass(frozen=True)
class ScoredRows:
    binned: BinnedColumns
    scores: Array  # (n_outputs, n_rows), which the learner adds each tree to
    weights: Array | None


@dataclass(frozen=True)
class Refit:
    """Leaves take a quantile of their residuals; see `LeafRefit`."""

    targets: Array
    quantiles: Array
    reach: float


class TreeLearner:
    """Before each `grow`, the caller fills `grad_hess` and, if it samples rows, `sample`.

    `grad_hess[output]` interleaves the rows' gradients and hessians, zero for rows left out.
    """

    def __init__(
        self,
        train: ScoredRows,
        validation: ScoredRows | None,
        mapper: BinMapper,
        settings: TreeSettings,
        *,
        refit: Refit | None,
        samples_rows: bool,
        seed: int,
        team: Team,
        cluster: Cluster,
    ) -> None:
        self._train = train
        self._validation = validation
        self._mapper = mapper
        self._settings = settings
        self._refit, self._seed, self._team, self._cluster = refit, seed, team, cluster
        self._samples_rows = samples_rows
        n_outputs, n_rows = train.scores.shape
        n_total = cluster.position(n_rows)[1]
        # Threads that each grow whole trees never wait for one another.
        n_turns = -(-n_outputs // team.size)
        is_apart = cluster.size == 1 and team.size > 1 and n_outputs >= 0.8 * n_turns * team.size
        teams = [lone_team()] * team.size if is_apart else [team]

        self._layout = Layout(train.binned, team, teams[0].size)
        self.grad_hess = aligned_empty((n_outputs, padded(2 * n_rows)), np.float64)
        self._padding = self.grad_hess[:, 2 * n_rows :]
        self._padding[:] = 0
        self.sample = RowSample(n_rows, n_total, teams[0].size, samples_rows)
        self._gradients = FixedPoint(self.grad_hess, n_total, train.weights, cluster)
        self._noise = LevelNoise(self._gradients, train.binned)
        self._check_memory()
        max_leaves = min(settings.max_leaf_nodes, 2 ** min(settings.max_depth, 40))
        max_leaves = max(1, min(max_leaves, n_total // settings.min_samples_leaf))
        max_levels = min(settings.max_categories_per_split, int(mapper.n_levels.max(initial=0)))
        self._trees = Trees(n_outputs, max_leaves, max_levels)
        self._weights, weight_unit = np.empty(0, np.int64), 1.0
        if train.weights is not None:
            self._weights, weight_unit = fix_weights(train.weights, cluster)
        self.history = ForestBuilder(self._trees, mapper, weight_unit)
        self._growers = [self._assemble(each, POOL_BYTES // len(teams)) for each in teams]
        self._job = _Dispatch(self._growers, n_outputs) if is_apart else self._growers[0]
        self._runner = team if is_apart else lone_team()

    def weigh_levels(self, fill_gradients: Callable[[], None]) -> None:
        """Judge the columns of many levels, if any."""
        if self._noise.features:
            fill_gradients()
            self._gradients.convert(self._team)
            self._noise.rate_features(self._team)
            self._padding[:] = 0

    def acts_jointly(self, column: int) -> bool:
        """Tell whether another column's effect differs by this one's level. Ask before `grow`."""
        features = np.flatnonzero(self._mapper.columns == column).tolist()
        return any(map(self._noise.acts_jointly, features))

    def grow(self, round_number: int) -> None:
        self._gradients.convert(self._team)
        self._noise.update(self._team)
        for grower in self._growers:
            grower.state[0] = round_number
        self._runner.do(self._job)
        self._exchange.check()
        self.history.record()
        self._padding[:] = 0

    def _check_memory(self) -> None:
        size = 16 * self._gradients.n_planes * self._layout.n_cells
        if size > MAX_HISTOGRAM_BYTES:
            raise ValueError(
                f"One histogram would take {size / 2**30:.1f} GiB, and the limit is "
                f"{MAX_HISTOGRAM_BYTES // 2**30} GiB. Lower max_bins, or use fewer features."
            )

    def _assemble(self, team: Team, pool_bytes: int) -> Grower:
        settings = self._settings
        trees = self._trees
        layout = self._layout
        gradients = self._gradients
        train, features = self._train, self._train.binned.features
        directions = settings.monotonic[self._mapper.columns].astype(np.int64)
        partition = Partition(train.binned, trees, self.sample.bounds, team.size)
        fill = SharedFill(HistogramBuilder(layout, partition, gradients, team.size), team.size)

        grower = Grower()
        grower.n_tasks, grower.team, grower.trees = len(trees.nodes), team, trees
        grower.state = state = np.zeros(2, np.int64)
        grower.max_depth, grower.learning_rate = settings.max_depth, settings.learning_rate
        grower.shared_fill_rows = self._shared_fill_rows(team.size)
        grower.criterion = criterion = Criterion(settings, gradients)
        grower.queue = LeafQueue(trees, settings.depthwise)
        grower.pool = HistogramPool(grower.queue, fill.partial.shape[1:], pool_bytes)
        grower.splitting = Splitting(partition, self.sample)
        search = ThresholdSearch(criterion, features, directions)
        if (features["n_levels"] >= 0).any():
            noise = self._noise
            search = LevelSearch(criterion, features, directions, settings, noise, state, team.size)
        grower.finder = SplitFinder(trees, fill, search, grower.pool.histograms)
        exchanged = [fill.partial, *trees.weights[:, None]]
        grower.exchange = self._exchange = Exchange(exchanged, self._cluster)
        grower.samples_rows = self._samples_rows
        scoring = TraversingScoreUpdate if self._samples_rows else ScoreUpdate
        grower.scoring = scoring(partition, train.scores, self._weights, state)

        grower.feature_choice = grower.refit = grower.repair = grower.validation = _Nothing()
        if FeatureChoice.is_needed(settings):
            columns, allowed = self._mapper.columns, grower.finder.allowed
            grower.feature_choice = FeatureChoice(
                settings, columns, trees, allowed, state, self._seed
            )
        if rule := self._refit:
            grower.refit = refit = LeafRefit(
                partition, gradients, rule.targets, train.scores, rule.quantiles, rule.reach, state
            )
            grower.repair = BoundsRepair(refit, directions, settings.max_delta_step)
        if held_out := self._validation:
            bounds = shard_bounds(held_out.binned.n_rows, team.size)
            followers = Partition(held_out.binned, trees, bounds, team.size)
            grower.validation = TraversingScoreUpdate(followers, held_out.scores, None, state)
        return grower

    def _shared_fill_rows(self, n_threads: int) -> int:
        """Return the size of node that repays the merging of a histogram per thread."""
        layout = self._layout
        if self._cluster.size > 1:
            return 0
        if n_threads == 1 or len(layout.blocks) >= 4 * n_threads or not layout.updates_per_row:
            return NEVER
        # Updates for each cell merged. Fewer will do where threads would otherwise have no task.
        n_updates = 16 if len(layout.groups) >= n_threads else 4
        return n_threads * max(1024, int(n_updates * layout.n_cells / layout.updates_per_row))


class _Nothing(Job):
    def __init__(self) -> None:
        self.n_tasks = 0

    def _entry_address(self) -> int:
        return 0


class _Dispatch(Job):
    """Gives each output to the grower of the thread that takes it."""

    growers: Array

    def __init__(self, growers: list[Grower], n_outputs: int) -> None:
        self.n_tasks, self.growers = n_outputs, np.array([grower.address for grower in growers])

    @kernel
    def run(self, task: int, thread: int) -> None:
        call(self.growers[thread], task, 0)
