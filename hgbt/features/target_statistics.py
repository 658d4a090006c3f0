"""Adds numeric columns for categoricals of many levels, and for pairs of categoricals.

A level's "mean" is the shrunk Newton step from the baseline, -G / (H + prior), over its rows.
Under squared error that is its mean target, and it serves any loss, weights and offset.

A training row's statistics are made from other rows only; see `cross_fitting`. Some rows are
also shown as if their level were new, or the trees would never learn what to do with one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from hgbt.features.cross_fitting import CrossFitting, Strata
from hgbt.features.judging import MIN_EVIDENCE, Pilot, derivatives_at, find_evidence, unitless
from hgbt.jit.team import Team, lone_team
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.model.statistics import NEW, LookUp, Measure, Statistics, to_keys
from hgbt.numeric.draws import derive
from hgbt.table.labels import Labels
from hgbt.table.levels import Levels
from hgbt.table.table import Table

MANY_LEVELS = 64  # up to which trees do as well by splitting on the levels themselves
MANY_COMBINATIONS = 255  # up to which trees find a pair by themselves
NEW_SHARE = 0.1  # of the training rows, whose level is new or is shown as if it were
PRIOR_ROWS = 5.0  # a mean is shrunk as if its level had this many more rows, at the baseline
MAX_PAIRED = 12  # columns among which pairs are sought; those of the most levels are chosen
MAX_PAIR_MEANS = 32
MIN_PAIR_EVIDENCE = 4.0  # higher, since there are many to try
NOISY_SHARE = 0.5  # of the gradients, that the pilot leaves of a noisy target

PairRule = Callable[[int, int], bool]


@dataclass(frozen=True)
class Grouping:
    """The rows, grouped by the levels of one or two columns."""

    columns: tuple[int, ...]
    keys: Array
    strata: Strata  # per row: its key's place

    @cached_property
    def is_new(self) -> Array:
        """Which rows have a level that is not listed."""
        return self.keys[self.strata.of_row] == NEW


@dataclass(frozen=True)
class Candidate:
    """A column that statistics can be made of."""

    levels: Levels
    codes: Array  # per row
    unlisted_code: float | None  # what trees see of a new level; None if they split by threshold


class TargetStatistics:
    """Chooses the statistics of a training set. `learned` is what new rows look up."""

    def __init__(
        self,
        table: Table,
        labels: Labels,
        candidates: Mapping[int, Candidate],
        may_pair: PairRule,
        loss: Loss,
        pilot: Pilot,
        fitting: CrossFitting,
        team: Team,
    ) -> None:
        self._table, self._candidates, self._fitting = table, candidates, fitting
        scores = labels.starting_scores(loss.baseline(labels, team))
        self._derivatives = unitless(derivatives_at(scores, labels, loss, team))
        self._all_rows = np.ones(labels.n_rows, bool)
        self._hidden: set[int] = set()  # columns that the trees do not split on

        singles = team.map(lambda column: self._group((column,)), list(candidates))
        singles.sort(key=lambda single: -self._count_levels(single))
        large = [single for single in singles if self._count_levels(single) > MANY_LEVELS]
        self._groupings = self._screen(large, labels, scores, loss, pilot, team) if large else []
        pairs = self._choose_pairs(singles[:MAX_PAIRED], may_pair, team)
        self._groupings += team.map(self._group, pairs)
        used = {column for one in self._groupings for column in one.columns}
        levels = {column: candidates[column].levels for column in sorted(used)}
        self.learned = Statistics(levels, tuple(map(self._summarise, self._groupings)))
        self._shown_as_new = {
            one.columns[0]: self._draw_new(one) for one in large if one.columns[0] in used
        }

    def table(self, columns: Mapping[int, Array]) -> Table:
        """Return the training table with what `make_columns` has made."""
        return self._table.without(self._hidden).with_columns(columns)

    def make_columns(self, kept: Array | None = None) -> dict[int, Array]:
        """Return the columns that depend on which rows are `kept` for training; by default, all."""
        is_seen = self._all_rows if kept is None else np.isin(np.arange(self._table.n_rows), kept)
        # Not the held-out ones: a fit would be rewarded for telling their level by other columns.
        shown_as_new = {column: rows & is_seen for column, rows in self._shown_as_new.items()}
        columns = {}
        for column, is_new in shown_as_new.items():
            code = self._candidates[column].unlisted_code
            if code is not None and column not in self._hidden:
                columns[column] = self._table.to_numpy(np.array([column]), lone_team())[0]
                columns[column][is_new] = code
        added = []
        for grouping in self._groupings:
            is_new = np.zeros(len(is_seen), bool)
            for column in shown_as_new.keys() & grouping.columns:
                is_new |= shown_as_new[column]
            counts = self._count_others(grouping, is_seen)
            means = self._cross_means(grouping, self._derivatives, is_seen)
            added += [np.where(is_new, np.float32(0), each) for each in (*means, counts)]
        return columns | dict(enumerate(added, self._table.n_columns))

    def _group(self, columns: tuple[int, ...]) -> Grouping:
        codes = {column: self._candidates[column].codes for column in columns}
        levels = {column: self._candidates[column].levels for column in columns}
        keys, places = np.unique(to_keys(columns, codes, levels), return_inverse=True)
        return Grouping(columns, keys, Strata(places.astype(np.int32)))

    def _count_levels(self, grouping: Grouping) -> int:
        return int(np.count_nonzero(grouping.keys != NEW) + grouping.is_new.sum())

    def _draw_new(self, single: Grouping) -> Array:
        """Choose the rows that it takes for `NEW_SHARE` of all to have a new level."""
        share = np.mean(self._count_others(single, self._all_rows) == 0)
        # All columns share the draws, since a new customer often has a new address too.
        draws = self._fitting.draw(derive(self._fitting.seed, -1))
        is_missing = np.isnan(self._candidates[single.columns[0]].codes)  # which stays apart
        return (draws * (1 - share) < NEW_SHARE - share) & ~is_missing

    def _count_others(self, grouping: Grouping, is_seen: Array) -> Array:
        counts = self._fitting.count_others(grouping.strata, is_seen & ~grouping.is_new)
        return counts.astype(np.float32)

    def _cross_means(self, grouping: Grouping, outputs: Array, is_seen: Array) -> list[Array]:
        """For each output, give each row its level's mean over the rows that it may see."""
        series = outputs.reshape(-1, outputs.shape[2])
        sums = self._fitting.sum_others(grouping.strata, series, is_seen & ~grouping.is_new)
        return list(_step(sums[0::2], sums[1::2]))

    def _summarise(self, grouping: Grouping) -> LookUp:
        is_stored, places = grouping.keys != NEW, grouping.strata.of_row
        found = [
            ("mean", _step(*(np.bincount(places, terms) for terms in derivatives)))
            for derivatives in self._derivatives
        ]
        measures = tuple(
            Measure(name, values[is_stored].astype(np.float64), 0.0)
            for name, values in [*found, ("count", np.bincount(places))]
        )
        return LookUp(grouping.columns, grouping.keys[is_stored], measures)

    def _screen(
        self,
        singles: list[Grouping],
        labels: Labels,
        start: Array,
        loss: Loss,
        pilot: Pilot,
        team: Team,
    ) -> list[Grouping]:
        """Return the columns that deserve statistics, and hide those that trees would overfit."""
        doubtful = {
            one.columns[0] for one in singles if not self._tells_something(one, self._derivatives)
        }
        # Stronger columns may drown these, so look again at what a short fit on those leaves.
        table = self._table.without(self._split_by_levels(doubtful))
        left = derivatives_at(pilot.fit_scores(table, labels), labels, loss, team)
        useful = [
            one
            for one in singles
            if one.columns[0] not in doubtful or self._tells_something(one, unitless(left))
        ]
        # Where the fit leaves little, means are too coarse, and splits on levels are safe.
        before = derivatives_at(start, labels, loss, team)
        is_noisy = np.abs(left[:, 0]).sum() > NOISY_SHARE * np.abs(before[:, 0]).sum()
        hidden = {one.columns[0] for one in singles}
        if not is_noisy:
            hidden -= {one.columns[0] for one in useful}
        # No mean can stand for a slope of each level's own, so such a column keeps its splits.
        recurring = {
            one.columns[0] for one in singles if self._count_others(one, self._all_rows).any()
        }
        self._hidden = self._split_by_levels(hidden)
        if doubted := self._hidden & recurring:
            self._hidden -= pilot.find_joint(self._table, labels, doubted)
        return useful

    def _split_by_levels(self, columns: set[int]) -> set[int]:
        return {column for column in columns if self._candidates[column].unlisted_code is not None}

    def _tells_something(self, single: Grouping, outputs: Array) -> bool:
        """Test whether a column's means or counts go with the gradients."""
        sizes = np.log1p(self._count_others(single, self._all_rows), dtype=np.float64)
        sizes -= sizes[0]  # exactly zero, if all are equal
        found = self._cross_means(single, outputs, self._all_rows)
        return any(
            max(find_evidence(derivatives, means), abs(find_evidence(derivatives, sizes)))
            > MIN_EVIDENCE
            for derivatives, means in zip(outputs, found, strict=True)
        )

    def _choose_pairs(
        self, singles: list[Grouping], may_pair: PairRule, team: Team
    ) -> list[tuple[int, int]]:
        """Keep the pairs whose means tell most of the gradients, beyond their members' means."""
        sizes = {single.columns[0]: self._count_levels(single) for single in singles}
        means = {
            single.columns[0]: self._cross_means(single, self._derivatives, self._all_rows)
            for single in singles
        }

        def weigh(pair: tuple[int, int]) -> float:
            grouping = self._group(pair)
            if self._count_levels(grouping) <= max(
                MANY_COMBINATIONS, *map(sizes.__getitem__, pair)
            ):
                return 0.0
            joint = self._cross_means(grouping, self._derivatives, self._all_rows)
            return max(
                map(
                    find_evidence,
                    self._derivatives,
                    joint,
                    means[pair[0]],
                    means[pair[1]],
                    strict=True,
                )
            )

        pairs = [
            (first, second)
            for first, second in combinations(sorted(sizes), 2)
            if sizes[first] * sizes[second] > MANY_COMBINATIONS and may_pair(first, second)
        ]
        evidence = dict(zip(pairs, team.map(weigh, pairs), strict=True))
        pairs.sort(key=lambda pair: -evidence[pair])
        best = pairs[: MAX_PAIR_MEANS // len(self._derivatives)]
        return [pair for pair in best if evidence[pair] > MIN_PAIR_EVIDENCE]


def _step(gradients: Array, hessians: Array) -> Array:
    return (-gradients / (hessians + PRIOR_ROWS)).astype(np.float32)
