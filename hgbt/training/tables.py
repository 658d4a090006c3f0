"""Turns each set of rows into a table of numbers, with the features that are learned for it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from hgbt.features.cross_fitting import CrossFitting
from hgbt.features.dates import learn_date_parts
from hgbt.features.judging import derivatives_at, unitless
from hgbt.features.target_statistics import MANY_LEVELS, Candidate, TargetStatistics
from hgbt.features.text import learn_text_scores
from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.dates import DateParts
from hgbt.model.features import Features, Inputs, derive
from hgbt.model.model import TRAIN
from hgbt.model.text_scores import TextScores
from hgbt.numeric import draws
from hgbt.table.inference import Inference
from hgbt.table.labels import Labels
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

    def for_fold(self, kept: Array) -> tuple[Table, Collection[int]]:
        """Return all training rows as a fit on the `kept` ones must see them, and what changed."""
        columns = self.statistics.make_columns(kept) if self.statistics else {}
        return self.by_set[TRAIN].with_columns(columns), columns.keys()


def learn_features(
    trainer: Trainer, plan: Plan, sets: Mapping[str, Rows], inference: Inference
) -> Tables:
    """Learn the derived features that all folds and members share. A warm start keeps its own."""
    start, train, settings = trainer.problem.start, sets[TRAIN], trainer.config.features
    features, schema, cluster = start.features, start.features.schema, train.labels.cluster
    whole = features.encode(train.source, inference.opened, cluster.warn)
    hidden = _find_group_names(table := train.select_table(whole), train, schema)
    table, statistics = table.without(hidden), None

    if not start.forest.n_rounds:
        if not settings.text_features:
            inference.warn_of_free_text(schema)
        if settings.date_features and "time" in schema.times.values():
            inputs = Inputs(train.source, table, {})
            dates = _learn_dates(trainer, inputs, inference, train.labels)
            features, table = features.plus(*dates), table.with_more(derive(dates, inputs))
        if settings.text_features:
            for scores, columns in _learn_texts(
                trainer.with_features(features), plan, table, train, inference
            ):
                features, table = features.plus(scores), table.with_more(columns)
        if settings.target_statistics and (
            statistics := _learn_statistics(
                trainer.with_features(features), plan, table, train, inference, hidden
            )
        ):
            features, table = (
                features.plus(statistics.learned),
                statistics.table(statistics.make_columns()),
            )

    tables = {TRAIN: table}
    for name, rows in sets.items():
        if name != TRAIN and rows.source is not train.source:
            tables[name] = rows.select_table(features.encode(rows.source, warn=cluster.warn))
        elif name != TRAIN:
            if features is not start.features:
                whole = features.encode(train.source, inference.opened, lambda _: None)
            tables[name] = rows.select_table(whole)
    return Tables(features, tables, statistics)


def make_cross_fitting(trainer: Trainer, plan: Plan, train: Rows) -> CrossFitting:
    if train.labels.cluster.size > 1:
        raise ValueError("Features that are learned from y need all rows in one process.")
    seed = draws.derive(draws.derive(trainer.config.seed, draws.Purpose.ROWS), -1)  # before round 0
    return CrossFitting(train.labels.n_rows, train.number_units(), plan.is_in_time_order, seed)


def _learn_dates(
    trainer: Trainer, inputs: Inputs, inference: Inference, labels: Labels
) -> list[DateParts]:
    problem, loss, team = trainer.problem, trainer.problem.loss, trainer.team
    scores = labels.starting_scores(loss.baseline(labels, team))
    derivatives = np.stack(loss.derivatives_at(labels, scores, team), axis=1)
    return [
        learn_date_parts(column, inference.zone_of(column), inputs, derivatives, labels.cluster)
        for column, kind in problem.start.features.schema.times.items()
        if kind == "time" and not problem.constraints.monotonic[column]
    ]


def _learn_texts(
    trainer: Trainer, plan: Plan, table: Table, train: Rows, inference: Inference
) -> Iterator[tuple[TextScores, list[Array]]]:
    if not (columns := inference.text_columns(trainer.problem.start.features.schema)):
        return
    labels, loss, team = train.labels, trainer.problem.loss, trainer.team
    scores = labels.starting_scores(loss.baseline(labels, team))
    if trainer.problem.start.classes is None:
        # A strong column would drown the words, so they learn what a short fit leaves. Under log
        # loss no column can, and scores of the target itself predict better.
        schema = trainer.problem.start.features.schema
        many = [each for each in schema.unordered_columns if len(schema.levels[each]) > MANY_LEVELS]
        scores = trainer.fit_scores(table.without([*columns, *many]), labels)
    derivatives = unitless(derivatives_at(scores, labels, loss, team))
    fitting = make_cross_fitting(trainer, plan, train)
    for column in columns:
        places, texts = inference.opened[column].to_levels()
        if found := learn_text_scores(column, train.select(places), texts, derivatives, fitting):
            yield found


def _learn_statistics(
    trainer: Trainer, plan: Plan, table: Table, train: Rows, inference: Inference, hidden: list[int]
) -> TargetStatistics | None:
    problem = trainer.problem
    if not (
        candidates := _list_candidates(inference, problem.start.features.schema, train, hidden)
    ):
        return None
    may_pair, fitting = (
        partial(may_combine, problem.constraints),
        make_cross_fitting(trainer, plan, train),
    )
    return TargetStatistics(
        table, train.labels, candidates, may_pair, problem.loss, trainer, fitting, trainer.team
    )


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
