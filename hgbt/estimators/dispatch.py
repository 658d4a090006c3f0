"""Sends Dask collections to `hgbt.distributed`, which is imported only then."""

from collections.abc import Callable
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


def is_distributed(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def fit_on_cluster(estimator: Any, train: Any, validation: Any) -> Any:
    raise TypeError("Dask collections are not supported; compute X first.")


def lazy_on_dask(method: Method) -> Method:
    return method
