"""The search for the number of rounds: folds grow in step, until their mean score stops rising."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from hgbt.boosting.booster import Growing, ScoredRows
from hgbt.boosting.evidence import explained_share, has_shifted
from hgbt.losses.ranking import queries_of
from hgbt.model.forest import Forest
from hgbt.model.model import LOSS, TRAIN, VALIDATION, History
from hgbt.training import automatic
from hgbt.training.automatic import is_auto
from hgbt.training.data import Prepared, TrainingData
from hgbt.training.monitor import Monitor, RoundCallback, boost
from hgbt.training.plan import Plan, draw_folds
from hgbt.training.splits import Split, is_splitter
from hgbt.training.stopping import Patience
from hgbt.training.trainer import Trainer

ENOUGH_QUERIES = 200


class Search(NamedTuple):
    n_rounds: int  # for a fit on all rows
    history: History  # the folds' mean scores
    held_out: list[ScoredRows]  # of each fold, after the round of least loss


# Given the first fold and the monitor of all, provides the callbacks of a search.
Watch = Callable[[Trainer, Growing, Monitor], AbstractContextManager[Sequence[RoundCallback]]]


def unwatched(*_: object) -> AbstractContextManager[Sequence[RoundCallback]]:
    return nullcontext([])


def search_if_weak(data: TrainingData, trainer: Trainer, booster: Growing) -> Search | None:
    """Search only if a booster's first round has explained little."""
    n_rows = trainer.problem.n_rows
    if explained_share(booster) >= automatic.weak_share(n_rows):
        return None
    n_folds = automatic.count_folds(n_rows, automatic.FOLD_SHARE)
    splits = draw_folds(trainer.config, trainer.problem, data.sets[TRAIN], n_folds)
    return search_rounds(data, trainer, splits)


def search_rounds(
    data: TrainingData, trainer: Trainer, splits: list[Split], watch: Watch = unwatched
) -> Search:
    rows, rounds, trees = data.sets[TRAIN], trainer.config.rounds, trainer.config.trees
    n_kept = rows.labels.cluster.position(sum(len(kept) for kept, _ in splits))[1] / len(splits)
    kept_share, start = n_kept / trainer.problem.n_rows, trainer.problem.start.forest
    is_open_ended, n_patient = is_auto(rounds.max_iter), rounds.n_iter_no_change
    reach, least = math.ceil(automatic.REACH / trees.learning_rate), trees.min_samples_leaf
    if not is_open_ended and not is_splitter(rounds.validation_fraction):
        # The user asked for no folds, so they must not miss what a fit on all rows would find:
        # a cluster of just enough rows for a leaf, or an interaction that takes some rounds.
        least, n_patient = max(1, int(kept_share * least)), max(n_patient, reach)

    folds, trainers, finds_rounds = [], [], data.plan.finds_rounds
    for number, (kept, held) in enumerate(splits):
        prepared = data.fold(trainer, number, (kept, held))
        prepared = prepared._replace(trainer=prepared.trainer.with_values(min_samples_leaf=least))
        watched = {} if is_open_ended or not finds_rounds else {TRAIN: rows.take(kept)}
        trainers.append(prepared.trainer)
        folds.append(
            prepared.trainer.watch(
                _make_booster(prepared, start), watched | {VALIDATION: rows.take(held)}
            )
        )
    patience = Patience(n_patient, rounds.tol, VALIDATION, may_doubt=True)
    monitor = trainer.make_monitor(folds, patience if finds_rounds else None)
    held_out = [each[VALIDATION].scored for each in folds]
    best = _BestScores(monitor, held_out)
    limit = data.plan.max_iter or automatic.MAX_ROUNDS if is_open_ended else int(rounds.max_iter)
    calibrates = trainer.problem.task.calibrates_on == VALIDATION
    is_read = finds_rounds and (trainer.config.model.ensemble is not None or calibrates)
    boosters = [each[VALIDATION].booster for each in folds]
    with watch(trainers[0], boosters[0], monitor) as others:
        boost(boosters, monitor, limit, [best, *others] if is_read else others)
    if not finds_rounds:
        return Search(limit, {}, [each.frozen() for each in held_out])

    n_rounds = automatic.rounds_for_all_rows(monitor.best_round - start.n_rounds, kept_share)
    if _may_stop_too_soon(held_out, data.plan):
        n_rounds = max(n_rounds, reach)
    n_rounds += start.n_rounds
    return Search(
        n_rounds if is_open_ended else min(n_rounds, limit), monitor.history, best.held_out
    )


class _BestScores(RoundCallback):
    def __init__(self, monitor: Monitor, held_out: list[ScoredRows]) -> None:
        self._scores, self._live = monitor.history[VALIDATION][LOSS], held_out
        self._best, self.held_out = self._scores[-1], [each.frozen() for each in held_out]

    def end_round(self) -> bool:
        if self._scores[-1] > self._best:
            self._best = self._scores[-1]
            for kept, live in zip(self.held_out, self._live, strict=True):
                kept.scores.read()[:] = live.scores.read()
        return False


def _make_booster(prepared: Prepared, start: Forest) -> Growing:
    try:
        return prepared.make_booster(start)
    except ValueError as error:
        raise ValueError(
            "The search for the number of rounds cannot fit one of its folds, so give max_iter "
            f"a number and set early_stopping=False: {error}"
        ) from error


def _may_stop_too_soon(held_out: list[ScoredRows], plan: Plan) -> bool:
    # No fold trains on the newest rows, so none can tell how long they take to learn.
    if plan.is_in_time_order and has_shifted(held_out[-1]):
        return True
    if (labels := held_out[0].labels).queries is None:
        return False
    n_judged = sum(len(queries_of(each.labels)) for each in held_out)
    # The best round of a few queries is mostly chance.
    return bool(labels.cluster.position(n_judged)[1] < ENOUGH_QUERIES)
