"""Turns each set of rows into a table of numbers, with the features that are learned for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.features.cross_fitting import CrossFitting
from hgbt.features.target_statistics import Candidate, TargetStatistics
from hgbt.jit.team import Team, lone_team
from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.model import TRAIN
from hgbt.numeric.draws import Purpose, derive
from hgbt.table.inference import Inference
from hgbt.table.schema import Schema, to_codes
from hgbt.table.table import Table
from hgbt.training.constraints import may_combine
from hgbt.training.plan import Plan
from hgbt.training.rows import Rows
from hgbt.training.trainer import Trainer


@dataclass(frozen=True)
class Tables:
    features: Features
    by_set: dict[str, Table]
    statistics: TargetStatistics | None = None

    def for_fold(self, data: BinnedData, kept: Array, team: Team) -> BinnedData:
        """Return all training rows as a fit on the `kept` ones must see them."""
        if self.statistics is None or not (columns := self.statistics.make_columns(kept)):
            return data
        return data.rebinned(self.statistics.table(columns), columns, team)


def learn_features(
    trainer: Trainer, plan: Plan, sets: Mapping[str, Rows], inference: Inference
) -> Tables:
    features, train = trainer.problem.start.features, sets[TRAIN]
    schema, warn = features.schema, train.labels.cluster.warn
    whole = schema.encode(train.source, inference.opened, warn)
    tables = {
        name: rows.select_table(
            whole if rows.source is train.source else features.encode(rows.source, warn)
        )
        for name, rows in sets.items()
    }
    hidden = _find_group_names(tables[TRAIN], train, schema)
    tables[TRAIN] = tables[TRAIN].without(hidden)
    is_warm = trainer.problem.start.forest.n_rounds > 0
    if not trainer.config.parameters["target_statistics"] or is_warm:
        return Tables(features, tables)
    if train.labels.cluster.size > 1:
        raise ValueError("target_statistics=True needs all rows in one process; set it False.")
    if not (candidates := _list_candidates(inference, schema, train, hidden)):
        return Tables(features, tables)

    seed = derive(derive(trainer.config.seed, Purpose.ROWS), -1)  # a draw of rows before round 0
    fitting = CrossFitting(train.labels.n_rows, train.number_units(), plan.is_in_time_order, seed)
    may_pair, loss = partial(may_combine, trainer.problem.constraints), trainer.problem.loss
    statistics = TargetStatistics(
        tables[TRAIN], train.labels, candidates, may_pair, loss, trainer, fitting, trainer.team
    )
    features = Features(schema, (statistics.learned,) if statistics.learned.look_ups else ())
    tables = {
        name: statistics.table(statistics.make_columns())
        if name == TRAIN
        else rows.select_table(features.encode(rows.source, warn=lambda _: None))
        for name, rows in sets.items()
    }
    return Tables(features, tables, statistics)


def _find_group_names(table: Table, train: Rows, schema: Schema) -> list[int]:
    """List the categoricals whose every level lies in one group: new groups have none of them."""
    if train.groups is None or (groups := train.number_units()) is None or not groups.any():
        return []
    found = []
    for column in schema.unordered_columns:
        codes = table.to_numpy(np.array([column]), lone_team())[0]
        has_level = ~np.isnan(codes)
        pairs = np.unique(codes[has_level] * len(groups) + groups[has_level])
        if len(pairs) == len(np.unique(codes[has_level])):
            found.append(column)
    return found


def _list_candidates(
    inference: Inference, schema: Schema, train: Rows, hidden: list[int]
) -> dict[int, Candidate]:
    candidates = {}
    for column, levels in inference.statistic_levels(schema).items():
        if column not in hidden:
            codes = train.select(to_codes(inference.opened[column], levels))
            own = schema.levels.get(column)
            unlisted = own.unlisted_code if own is not None and not own.is_ordered else None
            candidates[column] = Candidate(levels, codes, unlisted)
    return candidates
