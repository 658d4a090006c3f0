"""Checks the sets of rows, and learns what their columns and their targets are."""

import inspect
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hgbt.jit.views import Array
from hgbt.learners.recipe import Constraints
from hgbt.losses.base import Loss
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.model import NAMES, TRAIN, VALIDATION, Fitted, History, Model
from hgbt.model.recoding import recode
from hgbt.model.side_inputs import SideInputs, for_mean_alone
from hgbt.numeric.cluster import Cluster
from hgbt.table.checks import check_columns, check_length, check_weights
from hgbt.table.inference import ColumnSettings, Inference
from hgbt.table.labels import Labels
from hgbt.table.queries import Queries, encode_positions
from hgbt.table.sources import Source, find_column, open_source
from hgbt.training.automatic import is_auto
from hgbt.training.config import Config
from hgbt.training.constraints import check_directions, find_constraints
from hgbt.training.rows import Dataset, Rows
from hgbt.training.tasks.base import Task

MAX_SCORES = 2**33  # rows times outputs


@dataclass(frozen=True)
class Problem:
    """What the rows have settled. It holds none of them."""

    start: Model  # a warm start's, or one with no trees
    history: History  # of the start
    task: Task
    loss: Loss
    constraints: Constraints  # on the user's columns
    n_rows: int  # over the cluster, before any are held out
    n_events: Array  # see `Loss.count_events`
    complete_columns: list[int]  # the categoricals in which no value is missing

    @property
    def n_features(self) -> int:
        return self.start.features.schema.n_columns - len(self.start.side.columns)


def read_inputs(
    config: Config,
    train: Dataset,
    evals: Mapping[str, Dataset],
    cluster: Cluster,
    start: Fitted | None,
) -> tuple[Problem, dict[str, Rows], Inference]:
    """Return the problem, each set's rows by name, and what is known of the training columns."""
    if TRAIN in evals:
        raise ValueError(f"{TRAIN!r} is the name of the training rows; give this set another.")
    source, parameters, task = open_source(train.X), config.parameters, config.task
    task = task.reading(train.y)
    earlier, history = (start.model, start.report.history) if start else (None, {})
    if earlier:
        _check_warm_start(config, earlier, source)
        task = task.continuing(earlier)
    side = _find_side_inputs(config, train, source, earlier)
    task, rows = check_rows(task, train, source, side, cluster)
    labels, sets = rows.labels, {TRAIN: rows}

    constraints = find_constraints(parameters, source)
    settings = ColumnSettings(
        parameters["categorical_features"],
        int(parameters["min_samples_category"]),
        ignored=list(side.columns.values()),
        monotone=np.flatnonzero(constraints.monotonic).tolist(),
    )
    inference = Inference(source, settings, rows.numbers, cluster)
    schema = inference.extend(earlier.features.schema) if earlier else inference.learn()
    check_directions(constraints, schema, source)
    for name, given in evals.items():
        check_columns(schema, other := open_source(given.X), NAMES[task.name])
        sets[name] = check_rows(task, given, other, side, cluster)[1]

    loss = task.make_loss(labels)
    link = task.make_link(loss)
    if earlier and not link.means_the_same(earlier.link):
        raise ValueError("warm_start cannot change to a loss whose scores mean something else.")
    if loss.n_outputs * labels.n_rows > MAX_SCORES:
        raise ValueError(f"Rows times classes or outputs exceed the limit of {MAX_SCORES:,}.")
    for name, given in {TRAIN: train, **evals}.items():
        loss.check(sets[name].labels, f"y{given.suffix}")

    forest = Forest.empty(loss.n_outputs)
    if earlier:
        forest = recode(earlier.forest, earlier.features.schema, schema)
    features = Features(schema, earlier.features.derived if earlier else ())
    model = Model(task.name, features, forest, link, task.known_classes, side)
    if task.calibrates_on == VALIDATION and parameters["warm_start"] and VALIDATION not in evals:
        model = replace(model, calibration=_remember_rows(labels, earlier))
    n_rows = cluster.position(labels.n_rows)[1]
    n_events, complete = loss.count_events(labels), inference.complete_columns(n_rows)
    problem = Problem(model, history, task, loss, constraints, n_rows, n_events, complete)
    return problem, sets, inference


def _remember_rows(labels: Labels, earlier: Model | None) -> dict[str, Array]:
    """The same rows give the same held-out ones, which no earlier tree has then seen."""
    checksum = np.array([float(zlib.crc32(labels.y.tobytes()))])
    if earlier and not np.array_equal(earlier.calibration.get("y_checksum", ()), checksum):
        raise ValueError(
            "warm_start cannot calibrate intervals on these rows, since the earlier trees may have "
            "seen them. Pass X_val with rows that they have not, or set calibrate_intervals=False."
        )
    return {"y_checksum": checksum}


def _check_warm_start(config: Config, earlier: Model, source: Source) -> None:
    check_columns(earlier.features.schema, source, earlier.name)
    max_iter, n_rounds = config.parameters["max_iter"], earlier.forest.n_rounds
    if is_auto(max_iter):
        raise ValueError(
            "warm_start needs a number as max_iter: 'auto' would judge the earlier trees on "
            "rows that they may have been fitted to."
        )
    if any(each.knows_targets for each in earlier.features.derived):
        raise ValueError(
            "warm_start cannot continue a model with target_statistics, text_features or "
            "arithmetic_features: they may hold the targets of these very rows."
        )
    if config.model.ensemble is not None:
        raise ValueError("warm_start cannot add to each member of an ensemble; set ensemble=None.")
    if max_iter < n_rounds:
        raise ValueError(
            f"max_iter={max_iter} must be larger than or equal to n_iter_={n_rounds} when "
            "warm_start==True"
        )


def _find_side_inputs(
    config: Config, train: Dataset, source: Source, earlier: Model | None
) -> SideInputs:
    if earlier:
        return replace(earlier.side, needs_qid=earlier.side.needs_qid or train.qid is not None)
    columns = {
        role: find_column(source, key, f"{role}_column")
        for role in ("offset", "qid")
        if (key := config.parameters.get(f"{role}_column")) is not None
    }
    if train.offset is not None and "offset" in columns:
        raise ValueError("Give either offset or offset_column, not both.")
    return SideInputs(columns, train.offset is not None, train.qid is not None)


def check_rows(
    task: Task, given: Dataset, source: Source, side: SideInputs, cluster: Cluster
) -> tuple[Task, Rows]:
    """Check a set's labels, and drop its rows of weight zero."""
    n_rows, suffix = source.n_rows, given.suffix
    y = task.check_target(given.y, f"y{suffix}")
    check_length(y, n_rows, f"y{suffix}")
    weights = check_weights(given.sample_weight, n_rows, f"sample_weight{suffix}")
    unlabelled = Labels(np.empty((0, n_rows)), weights, cluster=cluster)
    task, labels = task.encode_target(y, unlabelled, f"y{suffix}")
    offset = side.find_offset(source, given.offset, task.n_outputs, f"offset{suffix}")
    offset = offset if offset is None else for_mean_alone(offset, task.family)
    queries = task.find_queries(source, given, side)
    if (groups := given.groups) is not None:
        check_length(groups := np.asarray(groups), n_rows, "groups")
    positions = None if given.position is None else encode_positions(given.position, n_rows)
    labels = replace(
        labels,
        offset=offset,
        queries=queries,
        positions=positions,
        data=_check_loss_data(task, given, n_rows),
    )
    rows = Rows(source, y, labels, groups)
    if labels.weights is not None and not labels.weights.all():
        rows = rows.take(np.flatnonzero(labels.weights))
    if rows.labels.queries is not None:
        # Draws go by a row's place, and a cluster has to keep each query's rows together.
        by_query = Queries(rows.labels.queries).rows
        if (np.diff(by_query) < 0).any():
            rows = rows.take(by_query)
    if not cluster.position(rows.labels.n_rows)[1]:
        raise ValueError(
            f"sample_weight{suffix} is zero for every row; some weight must be non-zero."
        )
    return task, rows


def _check_loss_data(task: Task, given: Dataset, n_rows: int) -> Array | None:
    name = f"loss_data{given.suffix}"
    wanted = inspect.signature(task.loss).parameters.get("data") if callable(task.loss) else None
    if given.loss_data is None:
        if wanted and wanted.default is wanted.empty:
            raise ValueError(f"The loss function has a parameter `data`, so fit needs {name}.")
        return None
    if not wanted:
        raise ValueError(f"{name} is for a function as loss that has a parameter `data`.")
    check_length(data := np.array(given.loss_data, ndmin=1), n_rows, name)
    return data
