"""Finds the rows on which a task calibrates its finished model, and their scores."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hgbt.boosting.booster import find_scores
from hgbt.jit.views import Array
from hgbt.model.model import TRAIN, VALIDATION, Model
from hgbt.training.data import Prepared
from hgbt.training.members import Members
from hgbt.training.plan import Plan
from hgbt.training.rows import Rows
from hgbt.training.tasks.intervals import shrink_errors


def bind_calibration(
    plan: Plan, sets: Mapping[str, Rows], members: Members, prepared: Sequence[Prepared]
) -> Callable[[Model], Model]:
    """The function holds on to no rows, unless it needs them."""
    widest = max(prepared, key=lambda each: each.trainer.problem.start.features.n_columns)
    problem, n_jobs = widest.trainer.problem, widest.trainer.team.size
    task, loss, name = problem.task, problem.loss, problem.task.calibrates_on
    if has_folds := name == VALIDATION and members.searches:
        name = TRAIN
    elif name == VALIDATION and plan.stops_by not in (None, TRAIN):
        name = plan.stops_by
    if name is None or name not in sets:
        return lambda model: model
    table, labels = widest.table_of(name), sets[name].labels

    def score(model: Model) -> Array:
        return find_scores(model.forest, table, labels.offset, n_jobs)

    def calibrate_on_folds(model: Model) -> Model:
        scores = _mix_folds(members)
        if task.family:
            # The level of all spreads differs from fit to fit, as when one has an outlier.
            spreads = score(model)[1]
            for own, (_, held) in zip(scores, plan.folds, strict=True):
                own[1] += np.median(spreads[held] - own[1])
        held_out = labels.take(np.concatenate([held for _, held in plan.folds]))
        joined = np.hstack(scores)
        if task.family == "normal" and not plan.is_in_time_order:
            kept_share = np.mean([len(kept) for kept, _ in plan.folds]) / labels.n_rows
            held_out = shrink_errors(held_out, joined[0], float(kept_share))
        return task.calibrate(model, loss, held_out, joined)

    if has_folds:
        return calibrate_on_folds
    return lambda model: task.calibrate(model, loss, labels, score(model))


def _mix_folds(members: Members) -> list[Array]:
    """Return the whole model's scores of each fold's held-out rows."""
    return [
        np.average([each.scores.read() for each in fold], axis=0, weights=members.weights)
        for fold in zip(*(search.held_out for search in members.searches), strict=True)
    ]
