"""One fit, from the caller's rows to a model. On a cluster, every worker runs it on its own."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from hgbt.binning.data import BinnedData
from hgbt.boosting.booster import scored_by
from hgbt.jit.team import Team
from hgbt.learners.cpu.learner import CpuLearner
from hgbt.learners.protocol import LearnerFactory
from hgbt.model.forest import Forest
from hgbt.model.model import TRAIN, Fitted
from hgbt.numeric.cluster import ALONE, Cluster
from hgbt.training.config import Config
from hgbt.training.inputs import Problem, read_inputs
from hgbt.training.monitor import boost
from hgbt.training.plan import Plan, plan_rows
from hgbt.training.progress import Callback, Checkpoint, Progress
from hgbt.training.rounds import Folds
from hgbt.training.rows import Dataset, Rows
from hgbt.training.stopping import Patience
from hgbt.training.tables import Tables, learn_features
from hgbt.training.trainer import Trainer

THREAD_WORK = 2000  # rows times columns times outputs that keep a thread busy


@dataclass(frozen=True)
class Context:
    """Where a fit runs, and who watches it."""

    cluster: Cluster = ALONE
    make_learner: LearnerFactory = CpuLearner
    callbacks: Sequence[Callback] = ()
    checkpoint: Checkpoint | None = None  # of an interrupted run of the same fit


LOCAL = Context()


def fit(
    config: Config,
    train: Dataset,
    evals: Mapping[str, Dataset] = {},
    context: Context = LOCAL,
    start: Fitted | None = None,
) -> Fitted:
    """Fit a model, or add rounds to `start`. The last of the `evals` decides when to stop."""
    problem, sets, inference = read_inputs(config, train, evals, context.cluster, start)
    config = config.resolve(problem.loss, sets[TRAIN].labels, problem.n_features)
    plan, sets = plan_rows(config, problem, sets)
    if plan.max_iter:
        config = config.with_chosen(max_iter=plan.max_iter)

    with _make_team(config, problem, sets[TRAIN]) as team, ExitStack() as stack:
        trainer = Trainer(config, problem, context.make_learner, team)
        tables = learn_features(trainer, plan, sets, inference)
        trainer = trainer.with_features(tables.features)
        data = trainer.bin(tables.by_set[TRAIN], sets[TRAIN].labels)
        trainer = trainer.keep_dominant_features(data)

        folds = Folds(trainer, plan, sets[TRAIN], tables, data)
        search = folds.search(plan.folds) if plan.folds else None
        later_folds = folds if plan.checks_signal else None
        del folds  # a large fit must not keep its bins twice, bundled and not
        data = data.bundled(config.bins)

        checkpoint = context.checkpoint
        forest = checkpoint.forest if checkpoint else problem.start.forest
        booster = trainer.make_booster(_bin_sets(data, sets, tables, forest, team), forest)
        watched = sets if plan.stops or evals else {}
        monitor = trainer.make_monitor([booster], [watched], _find_patience(config, plan, sets))
        if checkpoint:
            monitor.resume(checkpoint.n_rounds, checkpoint.history)
        progress = Progress(trainer, booster, monitor, plan.stops, data.bundles, search)
        del train, evals, sets, watched, inference, tables  # a worker so frees its raw rows

        callbacks = [stack.enter_context(callback(progress)) for callback in context.callbacks]
        if later_folds:  # most small fits need no folds, and their first round tells which do
            boost([booster], monitor, 1, callbacks)
            progress.search = later_folds.search_if_weak(booster)  # which may lower `max_rounds`
        boost([booster], monitor, progress.max_rounds, callbacks)
    return progress.finish()


def _make_team(config: Config, problem: Problem, train: Rows) -> Team:
    work = train.labels.n_rows * train.source.n_columns * problem.loss.n_outputs
    return Team.for_work(work // THREAD_WORK, config.parameters["n_jobs"])


def _bin_sets(
    train: BinnedData, sets: Mapping[str, Rows], tables: Tables, start: Forest, team: Team
) -> dict[str, BinnedData]:
    """Put the other sets into the training rows' bins, and give all the earlier trees' scores."""
    binned = {}
    for name, table in tables.by_set.items():
        data = train if name == TRAIN else train.bin(table, sets[name].labels, team)
        binned[name] = scored_by(start, data, table, team)
    return binned


def _find_patience(config: Config, plan: Plan, sets: Mapping[str, Rows]) -> Patience | None:
    if not plan.stops:
        return None
    rounds = config.rounds
    # The user's own held-out rows are taken at their word.
    return Patience(rounds.n_iter_no_change, rounds.tol, len(sets) > 1, may_doubt=plan.holds_out)
