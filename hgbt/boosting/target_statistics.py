"""Turns categoricals of many levels, and pairs of categoricals, into numeric columns.

A level's "mean" is the smoothed Newton step from the baseline, -G / (H + prior), over its rows.
Under squared error that is its shrunk mean target, and it serves any loss, weights and offset.

No row may see its own target. So the rows take turns in a random order, and each is given the mean
of those before it, as in CatBoost (Prokhorenkova et al., 2018). A query's rows share one turn.
"""

from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hgbt.boosting.booster import Dataset
from hgbt.data.statistics import Statistic, to_keys
from hgbt.data.table import Table
from hgbt.model.prediction import starting_scores
from hgbt.objectives.base import Labels, Loss
from hgbt.runtime.compiler import kernel
from hgbt.runtime.draws import derive
from hgbt.runtime.sums import padded
from hgbt.runtime.team import Team
from hgbt.runtime.views import Array

MANY_LEVELS = 64  # up to which trees do as well with splits on the levels themselves
PRIOR_ROWS = 5.0  # a mean is shrunk as if its level had this many more rows, at the baseline
MAX_OUTPUTS = 8  # that get means; those of the largest hessians are chosen
MAX_PAIRED = 12  # columns among which pairs are sought
MAX_PAIR_MEANS = 32
MIN_EVIDENCE = 3.0  # the t statistic that a pair must reach
COUNT_PAIRS = True
DROP = True
PAIRLEV = 255


@dataclass(frozen=True)
class Grouping:
    """The rows, grouped by the levels of one or two columns."""

    columns: tuple[int, ...]
    keys: Array
    groups: Array  # per row: its key's place


class TargetStatistics:
    """Chooses the statistics of a training set. `learned` are those that new rows look up."""

    def __init__(
        self,
        train: Dataset,
        levels: Mapping[int, Sized],
        may_pair: Callable[[int, int], bool],
        loss: Loss,
        seed: int,
        team: Team,
    ) -> None:
        self._table, n_rows = train.table, train.labels.n_rows
        self._pairs = _first_derivatives(train.labels, loss, team)
        queries = train.labels.queries
        units = np.arange(n_rows) if queries is None else np.unique(queries, return_inverse=True)[1]
        self._turns = np.empty(n_rows, np.int64)
        _draw_turns(seed, units, self._turns)
        self._order = np.argsort(self._turns, kind="stable")

        self._levels = levels
        self._codes = dict(
            zip(levels, train.table.to_numpy(np.array([*levels]), team), strict=True)
        )
        singles = [self._group((column,)) for column in levels]
        singles.sort(key=lambda single: -len(single.keys))
        self._groupings = [single for single in singles if len(single.keys) > MANY_LEVELS]
        self._replaced = [single.columns[0] for single in self._groupings] if DROP else []
        self._groupings += self._choose_pairs(singles[:MAX_PAIRED], may_pair, team)
        self.learned = tuple(each for one in self._groupings for each in self._summarise(one))

    def table(self, held_out: Array | None = None) -> Table:
        """Return the training table with the statistics, in which `held_out` rows have no part."""
        order, turns = self._order, self._turns
        if held_out is not None:
            turns = turns.copy()
            turns[held_out] = -1
            order = np.append(order[turns[order] >= 0], held_out)
        added = []
        for grouping in self._groupings:
            added += list(self._running_means(grouping, order, turns))
            if COUNT_PAIRS or len(grouping.columns) == 1:
                # Like a new row, a training row counts the others of its level.
                added.append((np.bincount(grouping.groups) - 1).astype(np.float32)[grouping.groups])
        hidden = dict.fromkeys(self._replaced, np.broadcast_to(np.nan, len(order)))
        return self._table.with_columns(hidden | dict(enumerate(added, self._table.n_columns)))

    def _group(self, columns: tuple[int, ...]) -> Grouping:
        keys, groups = np.unique(to_keys(columns, self._codes, self._levels), return_inverse=True)
        return Grouping(columns, keys, groups.astype(np.int32))

    def _running_means(self, grouping: Grouping, order: Array, turns: Array) -> Array:
        means = np.empty((len(self._pairs), len(order)), np.float32)
        for pairs, output_means in zip(self._pairs, means, strict=True):
            sums = np.tile([0.0, PRIOR_ROWS], (len(grouping.keys), 1))
            _take_turns(order, turns, grouping.groups, pairs, sums, output_means)
        return means

    def _summarise(self, grouping: Grouping) -> Iterator[Statistic]:
        columns, keys, groups = grouping.columns, grouping.keys, grouping.groups
        for pairs in self._pairs:
            gradients, hessians = (np.bincount(groups, terms) for terms in pairs.T)
            means = (-gradients / (hessians + PRIOR_ROWS)).astype(np.float32)
            yield Statistic("mean", columns, keys, means.astype(np.float64), 0.0)
        if COUNT_PAIRS or len(grouping.columns) == 1:
            yield Statistic("count", columns, keys, np.bincount(groups).astype(np.float64), 0.0)

    def _choose_pairs(
        self,
        singles: list[Grouping],
        may_pair: Callable[[int, int], bool],
        team: Team,
    ) -> list[Grouping]:
        """Keep the pairs whose means tell most of the gradients, beyond their members' means."""
        n_levels = {single.columns[0]: len(single.keys) for single in singles}
        means = {
            single.columns[0]: self._running_means(single, self._order, self._turns)
            for single in singles
        }

        def weigh(columns: tuple[int, int]) -> tuple[float, Grouping]:
            pair = self._group(columns)
            if len(pair.keys) <= max(PAIRLEV, *map(n_levels.__getitem__, columns)):
                return 0.0, pair
            joint = self._running_means(pair, self._order, self._turns)
            outputs = zip(self._pairs, joint, *map(means.__getitem__, columns), strict=True)
            return max(_evidence(*output) for output in outputs), pair

        candidates = [
            (first, second)
            for first, second in combinations(sorted(n_levels), 2)
            if n_levels[first] * n_levels[second] > MANY_LEVELS and may_pair(first, second)
        ]
        ranked = sorted(team.map(weigh, candidates), key=lambda weighed: -weighed[0])
        best = ranked[: MAX_PAIR_MEANS // len(self._pairs)]
        return [pair for evidence, pair in best if evidence > MIN_EVIDENCE]


def _first_derivatives(labels: Labels, loss: Loss, team: Team) -> Array:
    """Return gradients and hessians at the baseline, as (n_outputs, n_rows, 2), free of units."""
    scores = starting_scores(loss.baseline(labels, team), labels.n_rows, labels.offset)
    pairs = np.zeros((loss.n_outputs, padded(2 * labels.n_rows)))
    loss.bind_gradients(labels, scores, pairs, team)()
    pairs = pairs[:, : 2 * labels.n_rows].reshape(loss.n_outputs, -1, 2)
    pairs = pairs[np.argsort(-pairs[:, :, 1].sum(axis=1), kind="stable")[:MAX_OUTPUTS]]
    pairs[:, :, 1] = pairs[:, :, 1].clip(min=0)
    sizes = np.abs(pairs).mean(axis=1, keepdims=True)
    return np.ascontiguousarray(pairs / np.where(sizes > 0, sizes, 1))


def _evidence(pairs: Array, candidate: Array, *rivals: Array) -> float:
    """Return the t statistic of `candidate` in a regression of the gradients on it and `rivals`."""
    hessians, earlier = pairs[:, 1], []
    for values in (np.ones(len(pairs)), *rivals, candidate):
        for other, weighted, norm in earlier:
            values = values - other * ((values * weighted).sum() / norm)
        weighted = values * hessians
        earlier.append((values, weighted, (values * weighted).sum() or 1.0))
    terms = -values * pairs[:, 0]
    return float(terms.sum() / (np.sqrt((terms * terms).sum()) or 1.0))


@kernel
def _draw_turns(seed: int, units: Array, turns: Array) -> None:
    for row in range(len(units)):
        turns[row] = derive(seed, units[row])


@kernel
def _take_turns(
    order: Array, turns: Array, groups: Array, pairs: Array, sums: Array, means: Array
) -> None:
    """Give each row its group's mean over earlier turns, adding the rows to `sums` on the way."""
    n_added = 0
    for i in range(len(order)):
        row = order[i]
        while turns[order[n_added]] != turns[row]:
            earlier = order[n_added]
            sums[groups[earlier], 0] += pairs[earlier, 0]
            sums[groups[earlier], 1] += pairs[earlier, 1]
            n_added += 1
        means[row] = -sums[groups[row], 0] / sums[groups[row], 1]
