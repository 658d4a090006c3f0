"""Finds formulas of two or three columns that trees gain from.

There are far too many to try, so the search goes in stages. Each is a few coarse trees on a sample
of the rows, in which the candidates compete with each other and with the plain columns:

    0. the plain columns     their gains say how often each is drawn
    1. random pairs          the best go on
    2. those, each with a random third column or an operand scaled anew
"""

from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from random import Random

import numpy as np

from hgbt.features.cross_fitting import CrossFitting
from hgbt.features.judging import Pilot
from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.formulas import Formula, Formulas, Operand
from hgbt.numeric.draws import Purpose, derive
from hgbt.table.labels import Labels
from hgbt.table.schema import Schema
from hgbt.table.table import Table

SAMPLE_ROWS = 3000
MAX_COLUMNS = 48  # of the most gain, that compete and make formulas
STAGES = 220, 80  # candidates in each
MAX_FORMULAS = 40
MIN_VALUES = 5  # distinct ones; of fewer, trees find any arithmetic by themselves
MAX_GROUPS = 1000
GROUP_SHARE, SCALED_SHARE = 0.15, 0.4  # of the candidates
PRIOR_ROWS = 5.0  # a group's mean is shrunk as if it had this many more rows, of the overall mean
LEAST_SHARE = 0.002  # of all gain, that a formula needs

Gains = dict[Formula, float]


class Screening:
    def __init__(
        self,
        table: Table,
        labels: Labels,
        schema: Schema,
        excluded: Collection[int],
        may_combine: Callable[..., bool],
        pilot: Pilot,
        fitting: CrossFitting,
    ) -> None:
        self._table, self._labels, self._schema = table, labels, schema
        self._may_combine, self._pilot, self._fitting = may_combine, pilot, fitting
        self._seed = derive(fitting.seed, Purpose.FORMULAS)
        self._excluded = {*excluded, *schema.times, *range(schema.n_columns, table.n_columns)}
        self._read = cache(lambda column: table.to_numpy(np.array([column]), lone_team())[0])
        self._group_means = cache(self._find_group_means)

    def find(self, table: Table, rows: Array | None, number: int) -> Gains:
        """Return the gains of the best formulas on some rows. `table` is as those rows see it."""
        seed = derive(self._seed, number)
        rows = np.arange(table.n_rows) if rows is None else rows
        rows = rows[self._fitting.draw(seed)[rows] * len(rows) < SAMPLE_ROWS]
        if not len(rows):
            return {}
        table, labels = table.take(rows), self._labels.take(rows)
        gains = self._pilot.find_gains(table, labels, seed)
        columns = np.argsort(-gains, kind="stable")[: min(MAX_COLUMNS, np.count_nonzero(gains))]
        plain = dict(zip(columns.tolist(), table.to_numpy(columns, lone_team()), strict=True))
        drawing = _Drawing(plain, gains, self._schema, self._excluded, self._group_means, seed)
        if not drawing.can_draw:
            return {}
        # Only the columns that compete are binned again.
        base = Table.of_nothing(len(rows), min(table.n_columns, self._schema.n_columns))
        base = base.with_columns({c: v for c, v in plain.items() if c < base.n_columns})
        base = base.with_more(v for c, v in plain.items() if c >= self._schema.n_columns)

        best: Gains = {}
        for size in STAGES:
            drawn = drawing.vary(best, size) if best else drawing.pairs(size)
            allowed = [each for each in drawn if self._may_combine(*each.origins)]
            candidates = tuple(dict.fromkeys([*best, *allowed]))
            values = Formulas(candidates).evaluate(plain.__getitem__)
            found = self._pilot.find_gains(base.with_more(values), labels, seed)[base.n_columns :]
            best = _keep_best(dict(zip(candidates, found.tolist(), strict=True)))
        return best

    def _find_group_means(self, column: int, group: int) -> Operand:
        values, n_codes = self._read(column), self._schema.levels[group].n_codes
        is_known = np.isfinite(values)
        codes = np.fmin(self._read(group), n_codes).astype(np.intp)[is_known]
        mean = values[is_known].mean()
        sums = np.bincount(codes, values[is_known] - mean, n_codes + 1)
        means = mean + sums / (np.bincount(codes, None, n_codes + 1) + PRIOR_ROWS)
        return Operand(group, by_level=tuple(means.tolist()))


def choose_formulas(findings: Sequence[Gains]) -> Formulas:
    totals: Gains = {}
    for gains in findings:
        totals |= {formula: totals.get(formula, 0) + gain for formula, gain in gains.items()}
    return Formulas(tuple(_keep_best(totals)))


def _keep_best(gains: Gains) -> Gains:
    best = sorted(gains, key=lambda formula: -gains[formula])[:MAX_FORMULAS]
    return {formula: gains[formula] for formula in best if gains[formula] > LEAST_SHARE}


class _Drawing:
    """Draws candidates. A column's chance goes with the root of its gain."""

    def __init__(
        self,
        plain: dict[int, Array],
        gains: Array,
        schema: Schema,
        excluded: Collection[int],
        group_means: Callable[[int, int], Operand],
        seed: int,
    ) -> None:
        self._group_means, self._uniform = group_means, Random(seed).random
        self._standard: dict[int, Operand] = {}
        self._groups = []
        for column, values in plain.items():
            if column in excluded:
                continue
            if column in schema.levels:
                self._groups += [column] * (2 < schema.levels[column].n_codes <= MAX_GROUPS)
            elif len(np.unique(values := values[np.isfinite(values)])) >= MIN_VALUES:
                low, centre, high = np.quantile(values, [0.05, 0.5, 0.95]).tolist()
                if 0 < high - low < np.inf:
                    self._standard[column] = Operand(column, centre, 3 / (high - low))
        self._columns = list(self._standard)
        self._cumulative = np.sqrt(gains[self._columns]).cumsum().tolist()
        self.can_draw = bool(self._columns) and len(self._columns) + len(self._groups) > 1

    def pairs(self, size: int) -> list[Formula]:
        return self._distinct(self._pair() for _ in range(size))

    def vary(self, parents: Gains, size: int) -> list[Formula]:
        formulas, cumulative = list(parents), np.sqrt([*parents.values()]).cumsum().tolist()
        return self._distinct(self._vary(self._pick(formulas, cumulative)) for _ in range(size))

    def _pair(self) -> Formula:
        first, second = sorted(self._pick(self._columns, self._cumulative) for _ in range(2))
        if self._groups and self._uniform() < GROUP_SHARE:
            means = self._group_means(first, self._pick(self._groups))
            return Formula((Operand(first), means), self._pick("-/"))
        if self._uniform() < SCALED_SHARE:
            operands = self._standard[first], self._standard[second]
            return Formula(operands, self._pick("+-+-*"))
        return Formula((Operand(first), Operand(second)), self._pick("+-*/"))

    def _vary(self, parent: Formula) -> Formula:
        *others, last = parent.operands
        is_scaled = last.scale != 1
        if len(others) == 2 or (is_scaled and self._uniform() < 0.3):
            last = last._replace(scale=last.scale * self._pick([0.5, 2.0]))
            return Formula((*others, last), parent.operators) if is_scaled else parent
        column = self._pick(self._columns, self._cumulative)
        if is_scaled:  # a projection
            operand, operator = self._standard[column], self._pick("+-")
            operand = operand._replace(scale=operand.scale * self._pick([0.5, 1.0]))
        else:
            operand, operator = Operand(column), self._pick("+-*/")
        return Formula((*parent.operands, operand), parent.operators + operator)

    def _distinct(self, formulas: Iterable[Formula]) -> list[Formula]:
        return [each for each in formulas if len(set(each.origins)) == len(each.origins)]

    def _pick[Item](self, items: Sequence[Item], cumulative: list[float] | None = None) -> Item:
        if cumulative is None:
            return items[int(self._uniform() * len(items))]
        return items[bisect(cumulative, self._uniform() * cumulative[-1], hi=len(items) - 1)]
