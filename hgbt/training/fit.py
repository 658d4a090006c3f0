"""One fit, from the caller's rows to a model. On a cluster, every worker runs it on its own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from hgbt.boosting.booster import Growing
from hgbt.jit.team import Team
from hgbt.learners.cpu import shared
from hgbt.learners.protocol import LearnerFactory
from hgbt.losses.base import Loss
from hgbt.model.model import TRAIN, Fitted
from hgbt.numeric.cluster import ALONE, Cluster
from hgbt.training.automatic import is_auto
from hgbt.training.calibration import bind_calibration
from hgbt.training.config import Config
from hgbt.training.data import Prepared, TrainingData
from hgbt.training.inputs import read_inputs
from hgbt.training.members import Members
from hgbt.training.monitor import Monitor, boost
from hgbt.training.plan import Plan, plan_rows
from hgbt.training.progress import Callback, Checkpoint, Progress
from hgbt.training.rounds import Watch, search_if_weak, unwatched
from hgbt.training.rows import Dataset, Rows
from hgbt.training.stopping import Patience
from hgbt.training.tables import learn_features
from hgbt.training.trainer import Trainer

THREAD_WORK = 2000  # rows times columns times outputs that keep a thread busy


@dataclass(frozen=True)
class Context:
    """Where a fit runs, and who watches it."""

    cluster: Cluster = ALONE
    make_learner: LearnerFactory = shared.make_learner
    callbacks: Sequence[Callback] = ()  # of the final booster
    search_callbacks: Sequence[Callback] = ()  # of the folds that find max_iter="auto"
    watches_train: bool = True  # whenever it watches any rows
    watches_alone: bool = False  # the training rows, even without other sets or metrics
    checkpoint: Checkpoint | None = None  # of an interrupted run of the same fit


LOCAL = Context()


def fit(
    config: Config,
    train: Dataset,
    evals: Mapping[str, Dataset] = {},
    context: Context = LOCAL,
    start: Fitted | None = None,
) -> Fitted:
    """Fit a model, or add rounds to `start`. `plan_rows` says which of the `evals` stops it."""
    problem, sets, inference = read_inputs(config, train, evals, context.cluster, start)
    config, *configs = (
        each.resolve(problem.loss, sets[TRAIN].labels, problem.n_features)
        for each in [config, *config.list_members()]
    )
    plan, sets = plan_rows(config, problem, sets)

    with make_team(config, problem.loss, sets[TRAIN]) as team, ExitStack() as stack:
        trainer = Trainer(config, problem, context.make_learner, team)
        tables = learn_features(trainer, plan, sets, inference)
        data = TrainingData(trainer.with_features(tables.features), plan, sets, tables)
        members = Members.find(configs or [config], data, _watch_search(config, context))

        checkpoint = context.checkpoint
        forest = checkpoint.forest if checkpoint else problem.start.forest
        prepared = [data.whole(each, forest) for each in members.trainers]
        kept_data = data if plan.checks_signal else None
        del data  # a large fit must not keep its bins twice, bundled and not
        booster = members.make_booster(prepared, forest)

        trainer = _trainer_of_whole(config, plan, prepared)
        watched = trainer.watch(booster, _choose_watched(config, plan, sets, context))
        monitor = trainer.make_monitor([watched], _find_patience(config, plan))
        if checkpoint:
            monitor.resume(checkpoint.n_rounds, checkpoint.history)
        weights, bundles = members.list_weights(len(configs)), prepared[0].sets[TRAIN].bundles
        progress = Progress(
            trainer, booster, monitor, bool(plan.stops_by), bundles, weights, members.search
        )
        calibrate = bind_calibration(plan, sets, members, prepared)
        del train, evals, sets, watched, inference, tables, prepared  # so a worker frees its rows

        callbacks = [stack.enter_context(callback(progress)) for callback in context.callbacks]
        if kept_data:  # most small fits need no folds, and their first round tells which do
            boost([booster], monitor, 1, callbacks)
            progress.search = search_if_weak(kept_data, trainer, booster)  # may lower `max_rounds`
        boost([booster], monitor, progress.max_rounds, callbacks)
    model, report = progress.finish()
    return Fitted(calibrate(model), report)


def make_team(config: Config, loss: Loss, train: Rows) -> Team:
    work = train.labels.n_rows * train.source.n_columns * loss.n_outputs
    return Team.for_work(work // THREAD_WORK, config.parameters["n_jobs"])


def _trainer_of_whole(config: Config, plan: Plan, prepared: Sequence[Prepared]) -> Trainer:
    """Return a trainer with all the members' features, and with what the fit has chosen."""
    trainers = [each.trainer for each in prepared]
    trainer = max(trainers, key=lambda each: each.problem.start.features.n_columns)
    config = trainer.config if config.model.ensemble is None else config
    return replace(
        trainer, config=config.with_chosen(max_iter=plan.max_iter) if plan.max_iter else config
    )


def _watch_search(config: Config, context: Context) -> Watch:
    """A fit that was given its number of rounds keeps any folds to itself."""

    @contextmanager
    def watch(trainer: Trainer, booster: Growing, monitor: Monitor) -> Iterator[list]:
        progress = Progress(trainer, booster, monitor, stops=True, is_search=True)
        with ExitStack() as stack:
            yield [stack.enter_context(each(progress)) for each in context.search_callbacks]

    return watch if is_auto(config.rounds.max_iter) else unwatched


def _choose_watched(
    config: Config, plan: Plan, sets: Mapping[str, Rows], context: Context
) -> Mapping[str, Rows]:
    if not (
        plan.stops_by or len(sets) > 1 or config.parameters["metrics"] or context.watches_alone
    ):
        return {}
    return {name: rows for name, rows in sets.items() if context.watches_train or name != TRAIN}


def _find_patience(config: Config, plan: Plan) -> Patience | None:
    if not plan.stops_by:
        return None
    rounds = config.rounds
    # The user's own held-out rows are taken at their word.
    return Patience(rounds.n_iter_no_change, rounds.tol, plan.stops_by, may_doubt=plan.holds_out)
