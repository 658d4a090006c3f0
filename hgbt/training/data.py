"""The binned rows of a fit, for each of its members and folds. What they can share is made once."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.binning.mapper import BinSettings
from hgbt.boosting.booster import Booster, scored_by
from hgbt.features.arithmetic import Screening, choose_formulas
from hgbt.jit.team import lone_team
from hgbt.model.forest import Forest
from hgbt.model.formulas import Formulas
from hgbt.model.model import TRAIN, VALIDATION
from hgbt.table.table import Table
from hgbt.training.constraints import may_combine
from hgbt.training.plan import Plan
from hgbt.training.rows import Rows
from hgbt.training.splits import Split
from hgbt.training.tables import Tables, make_cross_fitting
from hgbt.training.trainer import Trainer

NO_FORMULAS = Formulas()


class Prepared(NamedTuple):
    """What a booster is made from."""

    trainer: Trainer  # which knows the formulas, if there are any
    sets: dict[str, BinnedData]
    table_of: Callable[[str], Table]

    def make_booster(self, start: Forest) -> Booster:
        return self.trainer.make_booster(self.sets, self.table_of, start)


class TrainingData:
    """Formulas are chosen by the targets, so each fold has its own, from its training rows."""

    def __init__(
        self, trainer: Trainer, plan: Plan, sets: Mapping[str, Rows], tables: Tables
    ) -> None:
        self.trainer, self.plan, self.sets, self._tables = trainer, plan, sets, tables
        self._made: dict[Hashable, Any] = {}

    def plain(self, trainer: Trainer) -> BinnedData:
        """Return the training rows without formulas."""
        table, labels = self._tables.by_set[TRAIN], self.sets[TRAIN].labels
        return self._once(trainer.config.bins, lambda: trainer.bin(table, labels))

    def whole(self, trainer: Trainer, start: Forest) -> Prepared:
        formulas = self._find_formulas(trainer, None)
        tables = self._once(
            formulas,
            lambda: {name: _append(formulas, each) for name, each in self._tables.by_set.items()},
        )

        def bin_sets() -> dict[str, BinnedData]:
            labels, team = {name: rows.labels for name, rows in self.sets.items()}, trainer.team
            train = (
                trainer.bin(tables[TRAIN], labels[TRAIN])
                if formulas.formulas
                else self.plain(trainer)
            )
            sets = {
                name: train.bundled(trainer.config.bins)
                if name == TRAIN
                else train.bin(table, labels[name], team)
                for name, table in tables.items()
            }
            return {name: scored_by(start, data, tables[name], team) for name, data in sets.items()}

        sets = self._once((trainer.config.bins, formulas), bin_sets)
        return Prepared(
            trainer.with_features(self._tables.features.plus(formulas)), sets, tables.__getitem__
        )

    def fold(self, trainer: Trainer, number: int, split: Split) -> Prepared:
        formulas, (kept, held) = self._find_formulas(trainer, number), split
        table, changed = self._once(number, lambda: self._tables.for_fold(kept))
        table = self._once((number, formulas), lambda: _append(formulas, table))

        def bin_sets() -> dict[str, BinnedData]:
            if formulas.formulas:
                data = trainer.bin(table, self.sets[TRAIN].labels)
            else:
                data = self.plain(trainer)
                data = data.rebinned(table, changed, trainer.team) if changed else data
            data = scored_by(trainer.problem.start.forest, data, table, trainer.team)
            return {
                TRAIN: data.take(kept).bundled(trainer.config.bins),
                VALIDATION: data.take(held),
            }

        return Prepared(
            trainer.with_features(self._tables.features.plus(formulas)),
            self._once((trainer.config.bins, formulas, number), bin_sets),
            lambda name: table.take(kept if name == TRAIN else held),
        )

    def forget_folds(self) -> None:
        self._made = {
            key: each
            for key, each in self._made.items()
            if key == "formulas" or isinstance(key, BinSettings)
        }

    def _find_formulas(self, trainer: Trainer, fold: int | None) -> Formulas:
        if not trainer.config.features.arithmetic_features or trainer.problem.start.forest.n_rounds:
            return NO_FORMULAS
        return self._once("formulas", self._screen)[fold]

    def _screen(self) -> dict[int | None, Formulas]:
        """Return each fold's formulas, and under None the best of them all."""
        trainer, train, table = self.trainer, self.sets[TRAIN], self._tables.by_set[TRAIN]
        constraints = trainer.problem.constraints
        screening = Screening(
            table,
            train.labels,
            self._tables.features.schema,
            np.flatnonzero(constraints.monotonic).tolist(),
            partial(may_combine, constraints),
            trainer,
            make_cross_fitting(trainer, self.plan, train),
        )
        found = [
            screening.find(
                self._once(number, partial(self._tables.for_fold, kept))[0], kept, number
            )
            for number, (kept, _) in enumerate(self.plan.folds)
        ]
        chosen: dict[int | None, Formulas] = {
            number: choose_formulas([each]) for number, each in enumerate(found)
        }
        return chosen | {None: choose_formulas(found or [screening.find(table, None, 0)])}

    def _once[Made](self, key: Hashable, make: Callable[[], Made]) -> Made:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


def _append(formulas: Formulas, table: Table) -> Table:
    return table.with_more(
        formulas.evaluate(lambda column: table.to_numpy(np.array([column]), lone_team())[0])
    )
