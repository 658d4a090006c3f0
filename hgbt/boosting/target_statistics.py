"""Adds numeric columns for categoricals of many levels, and for pairs of categoricals.

A level's "mean" is the shrunk Newton step from the baseline, -G / (H + prior), over its rows.
Under squared error that is its mean target, and it serves any loss, weights and offset.

No row may see its own target. So the rows are dealt into folds, a query's rows together, and each
gets the mean over the other folds. New rows get the mean over all folds.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hgbt.boosting.booster import Booster, Dataset, Recipe
from hgbt.data.statistics import Statistic, to_keys
from hgbt.data.table import Table
from hgbt.metrics.queries import Queries
from hgbt.objectives.base import Labels, Loss
from hgbt.runtime.compiler import kernel
from hgbt.runtime.draws import derive
from hgbt.runtime.sums import padded
from hgbt.runtime.team import Team
from hgbt.runtime.views import Array

MANY_LEVELS = 64  # up to which trees do as well by splitting on the levels themselves
MANY_COMBINATIONS = 255  # up to which trees find a pair by themselves
N_FOLDS = 5
HELD_OUT = N_FOLDS  # a further fold, whose targets nobody sees
PRIOR_ROWS = 5.0  # a mean is shrunk as if its level had this many more rows, at the baseline
MAX_OUTPUTS = 8  # that get means; those of the largest hessians are chosen
MAX_PAIRED = 12  # columns among which pairs are sought; those of the most levels are chosen
MAX_PAIR_MEANS = 32
MIN_EVIDENCE = 3.0  # the t statistic that a column must reach
MIN_PAIR_EVIDENCE = 4.0  # higher, since there are many to try
PILOT_REACH = 3.0  # the pilot model's rounds, times the learning rate
NOISY_SHARE = 0.5  # of the gradients, that the pilot leaves of a noisy target

PairRule = Callable[[int, int], bool]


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
        may_pair: PairRule,
        recipe: Recipe,
        seed: int,
        team: Team,
    ) -> None:
        self._table, self._levels, labels = train.table, levels, train.labels
        scores = labels.starting_scores(recipe.loss.baseline(labels, team))
        self._derivatives = _unitless(_derivatives_at(scores, labels, recipe.loss, team))
        queries = labels.queries
        self._folds = np.empty(labels.n_rows, np.int64)
        units = np.arange(labels.n_rows) if queries is None else Queries(queries).of_row
        _deal(seed, units, self._folds)

        columns = train.table.to_numpy(np.array([*levels]), team)
        codes = dict(zip(levels, columns, strict=True))
        singles = team.map(lambda column: self._group((column,), codes), list(levels))
        singles.sort(key=lambda single: -len(single.keys))
        large = [single for single in singles if len(single.keys) > MANY_LEVELS]
        self._groupings = self._screen(large, labels, scores, recipe, team) if large else []
        pairs = self._choose_pairs(singles[:MAX_PAIRED], codes, may_pair, team)
        self._groupings += team.map(lambda pair: self._group(pair, codes), pairs)
        self.learned = tuple(each for one in self._groupings for each in self._summarise(one))

    def table(self, held_out: Array | None = None) -> Table:
        """Return the training table with its statistics, blind to the targets of `held_out`."""
        folds, added = self._folds.copy(), []
        if held_out is not None:
            folds[held_out] = HELD_OUT
        for grouping in self._groupings:
            # Like a new row, a training row counts the other rows of its level.
            n_others = (np.bincount(grouping.groups) - 1).astype(np.float32)
            added += [
                *self._cross_means(grouping, folds, self._derivatives),
                n_others[grouping.groups],
            ]
        return self._table.with_columns(dict(enumerate(added, self._table.n_columns)))

    def _group(self, columns: tuple[int, ...], codes: Mapping[int, Array]) -> Grouping:
        keys, groups = np.unique(to_keys(columns, codes, self._levels), return_inverse=True)
        return Grouping(columns, keys, groups.astype(np.int32))

    def _cross_means(self, grouping: Grouping, folds: Array, outputs: Array) -> list[Array]:
        """For each output, give each row its group's mean over the other folds."""
        shape, means = (N_FOLDS + 1, len(grouping.keys)), []
        cells = folds * shape[1] + grouping.groups
        for derivatives in outputs:
            sums = np.array([np.bincount(cells, terms, np.prod(shape)) for terms in derivatives])
            sums = sums.reshape(2, *shape)
            sums[:, HELD_OUT] = 0
            means.append(_step(*(sums.sum(axis=1, keepdims=True) - sums)).ravel()[cells])
        return means

    def _summarise(self, grouping: Grouping) -> Iterator[Statistic]:
        columns, keys, groups = grouping.columns, grouping.keys, grouping.groups
        for derivatives in self._derivatives:
            means = _step(*(np.bincount(groups, terms) for terms in derivatives))
            yield Statistic("mean", columns, keys, means.astype(np.float64), 0.0)
        yield Statistic("count", columns, keys, np.bincount(groups).astype(np.float64), 0.0)

    def _screen(
        self, singles: list[Grouping], labels: Labels, start: Array, recipe: Recipe, team: Team
    ) -> list[Grouping]:
        """Return the columns that deserve statistics, and hide those that trees would overfit."""
        doubtful = {
            one.columns[0] for one in singles if not self._tells_something(one, self._derivatives)
        }
        # Stronger columns may drown these, so look again at what a short fit on those leaves.
        pilot = Booster(Dataset(_without(self._table, doubtful), labels), None, recipe, None, team)
        for _ in range(math.ceil(PILOT_REACH / max(0.02, recipe.trees.learning_rate))):
            pilot.add_round()
        left = _derivatives_at(pilot.train.scores, labels, recipe.loss, team)
        useful = [
            one
            for one in singles
            if one.columns[0] not in doubtful or self._tells_something(one, _unitless(left))
        ]
        # Where the fit leaves little, means are too coarse, and splits on levels are safe.
        before = _derivatives_at(start, labels, recipe.loss, team)
        is_noisy = np.abs(left[:, 0]).sum() > NOISY_SHARE * np.abs(before[:, 0]).sum()
        hidden = {one.columns[0] for one in singles}
        if not is_noisy:
            hidden -= {one.columns[0] for one in useful}
        self._table = _without(self._table, hidden)
        return useful

    def _tells_something(self, single: Grouping, outputs: Array) -> bool:
        """Test whether a column's means or counts go with the gradients."""
        sizes = np.log(np.bincount(single.groups))
        sizes = (sizes - sizes[0])[single.groups]  # exactly zero, if all are equal
        found = self._cross_means(single, self._folds, outputs)
        return any(
            max(_evidence(derivatives, means), abs(_evidence(derivatives, sizes))) > MIN_EVIDENCE
            for derivatives, means in zip(outputs, found, strict=True)
        )

    def _choose_pairs(
        self, singles: list[Grouping], codes: Mapping[int, Array], may_pair: PairRule, team: Team
    ) -> list[tuple[int, int]]:
        """Keep the pairs whose means tell most of the gradients, beyond their members' means."""
        sizes = {single.columns[0]: len(single.keys) for single in singles}
        means = {
            single.columns[0]: self._cross_means(single, self._folds, self._derivatives)
            for single in singles
        }

        def weigh(pair: tuple[int, int]) -> float:
            grouping = self._group(pair, codes)
            if len(grouping.keys) <= max(MANY_COMBINATIONS, sizes[pair[0]], sizes[pair[1]]):
                return 0.0
            joint = self._cross_means(grouping, self._folds, self._derivatives)
            return max(map(_evidence, self._derivatives, joint, means[pair[0]], means[pair[1]]))

        pairs = [
            (first, second)
            for first, second in combinations(sorted(sizes), 2)
            if sizes[first] * sizes[second] > MANY_COMBINATIONS and may_pair(first, second)
        ]
        evidence = dict(zip(pairs, team.map(weigh, pairs), strict=True))
        pairs.sort(key=lambda pair: -evidence[pair])
        best = pairs[: MAX_PAIR_MEANS // len(self._derivatives)]
        return [pair for pair in best if evidence[pair] > MIN_PAIR_EVIDENCE]


def _without(table: Table, columns: set[int]) -> Table:
    return table.with_columns(dict.fromkeys(columns, np.broadcast_to(np.nan, table.n_rows)))


def _derivatives_at(scores: Array, labels: Labels, loss: Loss, team: Team) -> Array:
    """Return gradients and hessians as (n_outputs, 2, n_rows)."""
    pairs = np.zeros((loss.n_outputs, padded(2 * labels.n_rows)))
    loss.bind_gradients(labels, scores, pairs, team)()
    gradients, hessians = pairs[:, 0::2], pairs[:, 1::2].clip(min=0)
    chosen = np.argsort(-hessians.sum(axis=1), kind="stable")[:MAX_OUTPUTS]
    return np.stack([gradients[chosen], hessians[chosen]], axis=1)[..., : labels.n_rows]


def _unitless(derivatives: Array) -> Array:
    sizes = np.abs(derivatives).mean(axis=2, keepdims=True)
    return derivatives / np.where(sizes > 0, sizes, 1)


@kernel
def _deal(seed: int, units: Array, folds: Array) -> None:
    for row in range(len(units)):
        folds[row] = derive(seed, units[row]) % N_FOLDS


def _step(gradients: Array, hessians: Array) -> Array:
    return (-gradients / (hessians + PRIOR_ROWS)).astype(np.float32)


def _evidence(derivatives: Array, candidate: Array, *rivals: Array) -> float:
    """Return the t statistic of `candidate` in a regression of the gradients on it and `rivals`.

    This is Gram-Schmidt with plain sums, since a BLAS rounds differently on more threads.
    """
    gradients, hessians = derivatives
    earlier: list[tuple[Array, Array]] = []
    for values in (np.ones(len(gradients)), *rivals, candidate):
        for direction, projector in earlier:
            values = values - direction * (values * projector).sum()
        weighted = values * hessians
        earlier.append((values, weighted / ((values * weighted).sum() or 1.0)))
    terms = -values * gradients
    return float(terms.sum() / (np.sqrt((terms * terms).sum()) or 1.0))
