"""Finds a node's best split on a categorical feature."""

import numpy as np

from hgbt.binning.columns import Feature
from hgbt.jit.compiler import kernel
from hgbt.jit.vectors import load, maximum, minimum, store, vector_of, where
from hgbt.jit.views import Array
from hgbt.learners.cpu.cuts import AllCuts
from hgbt.learners.cpu.gain import Criterion, key_of
from hgbt.learners.cpu.level_noise import LevelNoise
from hgbt.learners.cpu.records import NONE, SPLIT, Node, Split
from hgbt.learners.cpu.search import LAST_BIN, ThresholdSearch, is_better
from hgbt.numeric.selection import sort_smallest
from hgbt.table.levels import FEW_LEVELS


class LevelSearch(ThresholdSearch):
    """Splits categorical features too, by lining their levels up and trying cuts along the line."""

    max_levels: int
    min_level_count: int
    keys: Array  # per thread: (3, n_levels)
    lines: Array  # per thread: a histogram of the levels as lined up
    trials: Array  # per thread: a split that may not beat the best once it is charged for noise
    noise: LevelNoise
    state: Array  # the round's number, and the output's

    def __init__(
        self,
        criterion: Criterion,
        cuts: AllCuts,
        features: Array,
        directions: Array,
        noise: LevelNoise,
        state: Array,
        n_threads: int,
    ) -> None:
        super().__init__(criterion, cuts, features, directions)
        settings, n_levels = criterion.settings, int(features["n_levels"].max()) + 1
        self.max_levels = min(settings.max_categories_per_split, n_levels)
        self.min_level_count = settings.min_samples_category
        self.keys = np.zeros((n_threads, 3, n_levels + 16), np.int64)
        shape = n_threads, criterion.gradients.n_planes, 2 * self.max_levels + 16
        self.lines = np.zeros(shape, np.int64)
        self.trials, self.noise, self.state = np.zeros((n_threads, 4), SPLIT), noise, state

    @kernel
    def improve(
        self,
        best: Split,
        levels: Array,
        node: Node,
        feature: int,
        histogram: Array,
        first: int,
        thread: int,
    ) -> None:
        record = self.features[feature]
        if record.n_levels < 0:
            self.try_thresholds(best, node, feature, histogram, first)
            return
        keys, shuffled, ranked = self.keys[thread, 0], self.keys[thread, 1], self.keys[thread, 2]
        is_few = record.n_bins <= FEW_LEVELS
        n_keys = self.list_levels(
            record, histogram, first, 1 if is_few else self.min_level_count, keys
        )
        n_cuts = 1 if is_few else minimum(self.max_levels, (n_keys + 1) // 2)
        for attempt in range(n_keys if is_few else 2):
            if is_few:  # one level against the rest
                ranked[0] = keys[attempt]
            else:  # the lowest levels, then the highest
                for i in range(n_keys):
                    shuffled[i] = keys[i] ^ (-attempt & ~LAST_BIN)
                sort_smallest(shuffled, n_keys, n_cuts, ranked)
            line = self.lines[thread]
            _line_up(histogram, first, ranked[:n_cuts], line)
            trial = self.trials[thread, 0]
            trial.gain_key, trial.gain, trial.feature = best.gain_key, best.gain, best.feature
            cut = self.try_cuts(trial, node, feature, line, 0, n_cuts, (0, 0, 0))
            if cut == NONE:
                continue
            charge = self.noise.charge(self.state[1], feature, cut + 1, n_keys)
            if charge > 0:
                trial.gain = maximum(trial.gain - charge, 0.0)
                trial.gain_key = key_of(trial.gain)
            if is_better(trial.gain_key, feature, best):
                best.gain_key, best.gain, best.feature = trial.gain_key, trial.gain, feature
                best.left_gradients, best.left_hessians = trial.left_gradients, trial.left_hessians
                best.left_count = trial.left_count
                has_missing = self.sums_at(histogram, first + record.n_bins - 1)[2] < node.count
                best.missing_left = not has_missing and 2 * best.left_count > node.count
                best.last_bin, best.n_levels, best.has_missing = NONE, 0, has_missing
                for i in range(cut + 1):
                    if ranked[i] & LAST_BIN == record.n_bins:
                        best.missing_left = True
                    else:
                        levels[best.n_levels] = ranked[i] & LAST_BIN
                        best.n_levels += 1

    @kernel
    def list_levels(
        self, record: Feature, histogram: Array, first: int, min_count: int, keys: Array
    ) -> int:
        """List the levels with enough rows, missing among them, as keys that order by G/H."""
        n_keys, before, smoothing = 0, (0, 0, 0), self.criterion.smoothing
        for level in range(record.n_bins + 1):
            sums = self.sums_at(histogram, first + level)
            is_shared = record.n_levels <= level < record.n_bins
            if sums[2] - before[2] >= min_count and not is_shared:
                ratio = (sums[0] - before[0]) / (sums[1] - before[1] + smoothing + 1.0)
                size = key_of(abs(ratio))
                keys[n_keys] = where(ratio < 0, -size, size) | level
                n_keys += 1
            before = sums
        return n_keys


@kernel
def _line_up(histogram: Array, first: int, keys: Array, line: Array) -> None:
    for plane in range(len(histogram)):
        cells, running = histogram[plane][2 * first :], vector_of(0, 0)
        for i in range(len(keys)):
            level = keys[i] & LAST_BIN
            running += load(cells, 2 * level, 2)
            if level:
                running -= load(cells, 2 * level - 2, 2)
            store(line[plane], 2 * i, running)
