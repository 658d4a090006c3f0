"""Moves a model's leaves towards new rows, round by round, and keeps its splits."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hgbt.jit.views import Array
from hgbt.learners.leaf_sums import sum_by_leaf
from hgbt.model.forest import Forest
from hgbt.model.model import Model
from hgbt.numeric.cluster import ALONE
from hgbt.numeric.sums import padded
from hgbt.predict.engines import find_leaves
from hgbt.table.table import Table
from hgbt.training import automatic
from hgbt.training.config import Config
from hgbt.training.fit import make_team
from hgbt.training.inputs import check_rows
from hgbt.training.rows import Dataset

BATCH_LEAVES = 2**25  # rows times trees whose leaves are found together


def refit_leaves(config: Config, model: Model, given: Dataset, decay_rate: float) -> Model:
    forest, source = model.forest, model.open(given.X)
    task, rows = check_rows(config.task.continuing(model), given, source, model.side, ALONE)
    labels, loss = rows.labels, task.make_loss(rows.labels)
    _check(config, model, len(loss.leaf_quantiles) > 0)
    if task.make_link(loss) != model.link:
        raise ValueError("refit_leaves cannot change to a loss whose scores mean something else.")
    loss.check(labels, "y")
    config = config.resolve(loss, labels, source.n_columns)
    trees, schedule = config.trees, config.parameters.get("schedule")
    l2_shares = automatic.l2_shares(loss.count_events(labels), labels.n_rows)
    l2_shares *= config.parameters["damps_rare_events"]
    table, values = rows.select_table(model.features.encode(source)), forest.nodes.value.copy()

    with make_team(config, loss, rows) as team:
        baseline = decay_rate * forest.baseline + (1 - decay_rate) * loss.baseline(labels, team)
        scores = labels.starting_scores(baseline)
        grad_hess = np.zeros((forest.n_outputs, padded(2 * labels.n_rows)))
        fill, sums = (
            loss.bind_gradients(labels, scores, grad_hess, team),
            np.empty((2 * forest.max_leaves, 2)),
        )
        for tree, leaves in enumerate(_leaves_by_tree(forest, table, team.size)):
            number, output = divmod(tree, forest.n_outputs)
            if not output:
                fill()
            own = values[forest.starts[tree] : forest.starts[tree + 1]]
            sum_by_leaf(leaves, grad_hess[output], sums.ravel())
            gradients, hessians = sums[: len(own)].T
            l2 = trees.l2_regularization + l2_shares[output] * hessians.sum()
            pulls = gradients.clip(-trees.l1_regularization, trees.l1_regularization) - gradients
            is_seen = hessians > 0
            steps = (pulls[is_seen] / (hessians[is_seen] + l2)).clip(
                -trees.max_delta_step, trees.max_delta_step
            )
            rate = schedule(number) if schedule else trees.learning_rate
            own[is_seen] = decay_rate * own[is_seen] + (1 - decay_rate) * rate * steps
            scores[output] += own.take(leaves)
    return replace(
        model, forest=replace(forest, baseline=baseline, nodes=forest.nodes._replace(value=values))
    )


def _check(config: Config, model: Model, takes_quantiles: bool) -> None:
    forest, settings = model.forest, config.model
    reasons = {
        "shared_trees": len(forest.vectors),
        "an ensemble": settings.ensemble is not None
        or forest.n_trees != forest.n_rounds * forest.n_outputs,
        "linear terms": forest.is_linear,
        f"boosting={settings.boosting!r}": settings.boosting != "gradient",
        "monotonic_cst": config.parameters["monotonic_cst"] is not None,
        "path_smoothing": config.parameters["path_smoothing"],
        f"loss={config.task.loss!r}": takes_quantiles
        or config.task.calibrates_on
        or model.link.family,
        "several labels": model.classes is not None and model.n_targets > 1,
    }
    if found := [reason for reason, applies in reasons.items() if applies]:
        raise ValueError(f"refit_leaves takes plain Newton steps, so it cannot refit {found[0]}.")


def _leaves_by_tree(forest: Forest, table: Table, n_threads: int) -> Iterator[Array]:
    size = max(1, BATCH_LEAVES // table.n_rows)
    for first in range(0, forest.n_trees, size):
        trees = np.arange(first, min(first + size, forest.n_trees))
        batch = forest.take_trees(trees, np.array([0, len(trees)]))
        yield from np.ascontiguousarray(find_leaves(batch, table, n_threads).T)
