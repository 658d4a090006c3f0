"""Models of the user's own folds, which share their bins and grow in step."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from hgbt.model.model import TRAIN, VALIDATION, Fitted
from hgbt.training import automatic
from hgbt.training.automatic import is_auto
from hgbt.training.config import Config
from hgbt.training.data import TrainingData
from hgbt.training.fit import Context, make_team
from hgbt.training.inputs import read_inputs
from hgbt.training.monitor import boost
from hgbt.training.plan import Plan
from hgbt.training.progress import Progress
from hgbt.training.rows import Dataset
from hgbt.training.splits import Split
from hgbt.training.stopping import Patience
from hgbt.training.tables import learn_features
from hgbt.training.trainer import Trainer


def can_share_bins(config: Config) -> bool:
    """Whatever else is learned from the targets of all rows would leak into the held-out ones."""
    features = config.features
    is_learned = features.are_cross_fitted or features.arithmetic_features
    return not (is_learned or config.task.calibrates_on) and config.model.ensemble is None


def fit_folds(
    config: Config, train: Dataset, splits: Sequence[Split], context: Context
) -> list[Fitted]:
    """`splits` number the caller's rows. If the folds stop early, their mean score decides."""
    problem, sets, inference = read_inputs(config, train, {}, context.cluster, None)
    rows = sets[TRAIN]
    config = config.resolve(problem.loss, rows.labels, problem.n_features)
    rounds, stops = (
        config.rounds,
        config.rounds.early_stopping and not is_auto(config.rounds.early_stopping),
    )
    stops, limit = (
        (True, automatic.MAX_ROUNDS) if is_auto(rounds.max_iter) else (stops, rounds.max_iter)
    )

    with make_team(config, problem.loss, rows) as team, ExitStack() as stack:
        trainer = Trainer(config, problem, context.make_learner, team)
        tables = learn_features(trainer, Plan(), sets, inference)
        data = TrainingData(trainer.with_features(tables.features), Plan(), sets, tables)
        trainer, folds = data.trainer.keep_dominant_features(data.plain), []
        for number, split in enumerate(splits):
            kept, held = (rows.find(each) for each in split)
            if not (len(kept) and len(held)):
                raise ValueError(f"Fold {number} has no row of positive weight on one side.")
            booster = data.fold(trainer, number, (kept, held)).make_booster(problem.start.forest)
            watched = {TRAIN: rows.take(kept)} if context.watches_train else {}
            folds.append(trainer.watch(booster, watched | {VALIDATION: rows.take(held)}))

        patience = Patience(rounds.n_iter_no_change, rounds.tol, VALIDATION, may_doubt=False)
        monitor = trainer.make_monitor(folds, patience if stops else None)
        boosters = [each[VALIDATION].booster for each in folds]
        progress = [
            Progress(trainer, each, monitor, bool(stops), is_search=is_auto(rounds.max_iter))
            for each in boosters
        ]
        boost(
            boosters,
            monitor,
            limit,
            [stack.enter_context(each(progress[0])) for each in context.callbacks],
        )
    return [
        Fitted(model, replace(report, history=monitor.history_of(fold)))
        for fold, (model, report) in enumerate(each.finish() for each in progress)
    ]
