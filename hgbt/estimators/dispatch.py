"""Sends Dask collections to `hgbt.distributed`, which is imported only then."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils import check_random_state

from hgbt.estimators.automatic import is_auto
from hgbt.estimators.parameters import is_splitter
from hgbt.estimators.shard_training import train_shard
from hgbt.estimators.training import Given
from hgbt.jit.views import Array
from hgbt.table.sources import find_column, naming, open_source

Method = TypeVar("Method", bound=Callable[..., Any])

# Parameters with values that need all rows in one process, and what to do instead.
LOCAL_ONLY: dict[str, tuple[Callable[[Any], bool], str]] = {
    "loss": (
        lambda loss: loss in ("absolute_error", "quantile", "huber"),
        "its leaves take quantiles of their rows",
    ),
    "scoring": (lambda scoring: scoring != "loss", "use scoring='loss'"),
    "validation_fraction": (is_splitter, "give a number, or pass X_val"),
    "max_conflict_rate": (lambda rate: rate > 0, "features are not bundled there"),
    "target_statistics": (bool, "set it to False"),
}


def is_distributed(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__")


def fit_on_cluster(estimator: Any, train: Given, validation: Given) -> Any:
    from hgbt.distributed.supervisor import Supervisor, current_client

    _refuse_local_options(estimator, train)
    sets: dict[str, dict] = {}
    constants: dict[str, dict] = {}
    for given in [train] if validation.X is None else [train, validation]:
        sets[given.suffix], constants[given.suffix] = _sort_arguments(estimator, given)

    stale = {} if estimator.warm_start else estimator._fitted_state()
    draft = object.__new__(type(estimator))
    vars(draft).update(
        {name: value for name, value in vars(estimator).items() if name not in stale}
    )
    # Every attempt draws the same seed, and the user's generator moves on as in a local fit.
    generator = check_random_state(estimator.random_state)
    draft.random_state, draft.verbose = copy.deepcopy(generator), 0
    generator.randint(2**31)

    ranks = hasattr(estimator, "qid_column")
    find_ids = partial(_query_ids, estimator.qid_column) if ranks else None
    with current_client() as client, _progress_bar(estimator) as show:
        job = partial(train_shard, draft, constants)
        fitted, messages = Supervisor(client, job, sets, find_ids, show).run()
    for message in messages:
        warnings.warn(message, stacklevel=2)
    for name in stale:
        delattr(estimator, name)
    vars(estimator).update(fitted)
    return estimator


@contextmanager
def _progress_bar(estimator: Any) -> Iterator[Callable[[int], Any]]:
    if not estimator.verbose:
        yield lambda n_done: None
        return
    from tqdm import tqdm

    n_rounds = None if is_auto(estimator.max_iter) else estimator.max_iter
    with tqdm(total=n_rounds, desc=type(estimator).__name__, unit="round") as bar:
        yield lambda n_done: bar.update(max(0, n_done - bar.n))


def _refuse_local_options(estimator: Any, train: Given) -> None:
    for name, value in estimator.get_params(deep=False).items():
        if name in LOCAL_ONLY and LOCAL_ONLY[name][0](value):
            raise ValueError(f"{name}={value!r} is not supported on Dask: {LOCAL_ONLY[name][1]}.")
    if train.groups is not None:
        raise ValueError("groups is not supported on Dask: hold the groups out, and pass X_val.")
    if getattr(estimator, "_skl_callbacks", None):
        raise ValueError("Callbacks are not supported on Dask; verbose=1 shows the progress.")


def _sort_arguments(estimator: Any, given: Given) -> tuple[dict, dict]:
    """Return the arguments that have an item for each row, and those that are one number."""
    if given.y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y{given.suffix} to be passed, but the target y "
            "is None."
        )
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
    index = find_column(source, qid_column, "qid_column")
    with naming(source, index):
        column = source.column(index)
    if column.distinct is None:
        return column.values
    return np.fromiter([*column.distinct, None], object)[column.values]


def lazy_on_dask(method: Method) -> Method:
    """Make a method with a result for each row return a Dask collection if X is one."""

    @wraps(method)
    def dispatch(self: Any, X: Any, **options: Any) -> Any:
        if not is_distributed(X):
            return method(self, X, **options)
        from hgbt.distributed.lazy import map_rows, missing_row

        offset = options.pop("offset", None)
        # A copy, as the estimator may be fitted again before the result is computed.
        function = partial(_call, copy.copy(self), method.__name__, options)
        has_offset = offset is not None or "offset" in getattr(self, "_side_columns", ())
        example = function(missing_row(X), 0 if has_offset else None)  # errors show at once
        return map_rows(function, X, offset, example)

    return cast(Method, dispatch)


def _call(estimator: Any, method: str, options: dict, X: Any, offset: Any) -> Array:
    return getattr(estimator, method)(
        X, **options, **({} if offset is None else {"offset": offset})
    )
