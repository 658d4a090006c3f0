"""Sends Dask collections to `hgbt.distributed`, which is imported only then."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, cast

import numpy as np

from hgbt.estimators.callbacks import has_callbacks, open_bar
from hgbt.estimators.keywords import add_equivalents
from hgbt.jit.views import Array
from hgbt.model.model import Fitted
from hgbt.model.side_inputs import read_ids
from hgbt.table.sources import find_column, open_source
from hgbt.training.automatic import is_auto
from hgbt.training.config import Config
from hgbt.training.rows import Dataset
from hgbt.training.splits import is_splitter

SUMMED_LOSSES = {"squared_error", "poisson", "gamma", "tweedie", "cross_entropy", "log_loss"}
SUMMED_LOSSES |= {"lambdarank", "pairwise"}
# Parameters with values that need all rows in one process, and what to do instead.
LOCAL_ONLY: dict[str, tuple[Callable[[Any], bool], str]] = {
    "loss": (
        lambda loss: not (callable(loss) or loss in SUMMED_LOSSES),
        "its leaves or its calibration need all rows",
    ),
    "scoring": (lambda scoring: scoring != "loss", "use scoring='loss'"),
    "validation_fraction": (is_splitter, "give a number, or pass X_val"),
    "max_conflict_rate": (lambda rate: rate > 0, "features are not bundled there"),
    "target_statistics": (bool, "set it to False"),
    "text_features": (bool, "set it to False"),
    "arithmetic_features": (bool, "set it to False"),
    "linear_start": (bool, "set it to False"),
    "shared_trees": (lambda shared: shared and not is_auto(shared), "set it to False"),
    "linear_leaves": (bool, "set it to False"),
    "boosting": (lambda scheme: scheme != "gradient", "use boosting='gradient'"),
    "metrics": (lambda metrics: metrics is not None, "set it to None"),
    "ensemble": (lambda ensemble: ensemble is not None, "set it to None"),
}


def is_distributed(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__")


def fit_on_cluster(
    estimator: Any, config: Config, train: Dataset, evals: dict[str, Dataset], start: Fitted | None
) -> Fitted:
    from hgbt.distributed.shard import train_shard
    from hgbt.distributed.supervisor import Supervisor, current_client

    _refuse_local_options(estimator, train, evals)
    sets: dict[str, dict] = {}
    constants: dict[str, dict] = {}
    for given in train, *evals.values():
        sets[given.suffix], constants[given.suffix] = _sort_arguments(estimator, given)
    find_ids = partial(_query_ids, estimator.qid_column) if config.task.name == "ranking" else None
    with current_client() as client, _progress_bar(estimator) as show:
        job = partial(train_shard, config, start, constants)
        fitted, messages = Supervisor(client, job, sets, find_ids, show).run()
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return fitted


@contextmanager
def _progress_bar(estimator: Any) -> Iterator[Callable[[int], Any]]:
    if not estimator.verbose:
        yield lambda n_done: None
        return
    n_rounds = None if is_auto(estimator.max_iter) else estimator.max_iter
    with open_bar(type(estimator).__name__, n_rounds) as bar:
        yield lambda n_done: bar.update(max(0, n_done - bar.n))


def _refuse_local_options(estimator: Any, train: Dataset, evals: dict[str, Dataset]) -> None:
    for name, (is_local, advice) in LOCAL_ONLY.items():
        if is_local(value := getattr(estimator, name)):
            raise ValueError(f"{name}={value!r} is not supported on Dask: {advice}.")
    if train.groups is not None:
        raise ValueError("groups is not supported on Dask: hold the groups out, and pass X_val.")
    for name in "position", "loss_data":
        if getattr(train, name) is not None:
            raise ValueError(f"{name} is not supported on Dask.")
    if any(each.suffix != "_val" for each in evals.values()):
        raise ValueError("eval_sets is not supported on Dask: pass X_val.")
    if has_callbacks(estimator):
        raise ValueError("Callbacks are not supported on Dask; verbose=1 shows the progress.")


def _sort_arguments(estimator: Any, given: Dataset) -> tuple[dict, dict]:
    """Return the arguments that have an item for each row, and those that are one number."""
    if given.qid is None and getattr(estimator, "qid_column", "") is None:
        raise ValueError(f"On Dask the ranker needs qid{given.suffix} or qid_column.")
    per_row, constant = {}, {}
    for name, value in vars(given).items():
        is_number = np.isscalar(value) or getattr(value, "ndim", None) == 0
        if is_number and name in ("sample_weight", "offset"):
            constant[name] = value.compute() if is_distributed(value) else value
        elif name != "suffix" and value is not None:
            per_row[name] = value
    return per_row, constant


def _query_ids(qid_column: int | str | None, blocks: dict[str, Any]) -> Array:
    if "qid" in blocks:
        return np.asarray(blocks["qid"]).ravel()
    source = open_source(blocks["X"])
    return read_ids(source, find_column(source, qid_column, "qid_column"))


def lazy_on_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a method with a result for each row return a Dask collection if X is one."""

    @wraps(method)
    def dispatch(self: Any, X: Any, **options: Any) -> Any:
        if not is_distributed(X):
            try:
                return method(self, X, **options)
            except TypeError as error:
                add_equivalents(error, method, options)
                raise
        from hgbt.distributed.lazy import map_rows, missing_row

        offset = options.pop("offset", None)
        # A copy, as the estimator may be fitted again before the result is computed.
        function = partial(_call, copy.copy(self), method.__name__, options)
        has_offset = offset is not None or "offset" in self._fitted().model.side.columns
        example = function(missing_row(X), 0 if has_offset else None)  # errors show at once
        return map_rows(function, X, offset, example)

    return cast(Method, dispatch)


def _call(estimator: Any, method: str, options: dict, X: Any, offset: Any) -> Array:
    return getattr(estimator, method)(
        X, **options, **({} if offset is None else {"offset": offset})
    )
