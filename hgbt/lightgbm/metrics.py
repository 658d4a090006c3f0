"""LightGBM's metrics, with its names and its values."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hgbt.lightgbm.parameters import DEFAULT_ALPHA, OBJECTIVES
from hgbt.losses.base import Loss
from hgbt.losses.log_link import Gamma, Poisson, Tweedie
from hgbt.losses.regression import Huber, Quantile
from hgbt.model.link import RAW
from hgbt.training.metrics import Metric, Scorer, WatchedSet
from hgbt.training.named_metrics import METRICS, Rescaled, bind_loss, find_metric
from hgbt.training.tasks.base import Task

ALIASES = {
    "l2": "regression regression_l2 mean_squared_error mse",
    "rmse": "l2_root root_mean_squared_error",
    "l1": OBJECTIVES["regression"]["absolute_error"],
    "mape": "mean_absolute_percentage_error",
    "logloss": "binary binary_logloss multiclass softmax multi_logloss",
    "error": "binary_error multi_error",
    "ndcg": "lambdarank",
    "map": "mean_average_precision",
    "none": "None na null custom",
}
MAIN_NAMES = {alias: name for name, aliases in ALIASES.items() for alias in aliases.split()}
RISING = "auc", "average_precision", "r2", "ndcg", "map"


class EvalResult(NamedTuple):
    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool

    # LightGBM's own callbacks read these.

    @property
    def metric_std_dev(self) -> None:
        return None

    def is_cv_result(self) -> bool:
        return False


Evaluation = Callable[[], list[tuple[str, float, bool]]]


@dataclass(frozen=True)
class MeanLoss:
    make_loss: Callable[[], Loss]

    def bind(self, watched: WatchedSet) -> Scorer:
        loss, labels = self.make_loss(), watched.scored.labels
        excess, floor = bind_loss(watched, loss, labels, slice(None)), loss.floor(labels)
        return lambda: excess() + floor


class Mape:
    def bind(self, watched: WatchedSet) -> Scorer:
        rows, link = watched.scored, watched.start.link
        y, scale = rows.labels.y[0], np.maximum(1, np.abs(rows.labels.y[0]))
        return lambda: rows.labels.mean(np.abs(link.apply(rows.scores.read()) - y) / scale)


class SummedGammaDeviance:
    def bind(self, watched: WatchedSet) -> Scorer:
        mean = METRICS["regression"]["gamma_deviance"]
        return Rescaled(mean, watched.scored.labels.total_weight).bind(watched)


def list_metrics(given: Any) -> list[Any]:
    """Make a list of a name, names with commas between them, a function, or a list of those."""
    if isinstance(given, str):
        return [MAIN_NAMES.get(name, name) for name in given.replace(" ", "").split(",") if name]
    return (
        [given]
        if callable(given)
        else [each for item in given or () for each in list_metrics(item)]
    )


def bind_metrics(
    metrics: list[Any], watched: WatchedSet, task: Task, found: Mapping[str, Any]
) -> list[Evaluation]:
    """As in LightGBM, the built-in metrics come first."""
    names = dict.fromkeys(each for each in metrics if isinstance(each, str) and each != "none")
    built_in = [
        partial(_evaluate, label, metric.bind(watched), name in RISING)
        for name in names
        for label, metric in _look_up(name, task, found)
    ]
    is_raw = callable(found["loss"])
    return [
        *built_in,
        *(_bind_function(each, watched, is_raw) for each in metrics if callable(each)),
    ]


def _evaluate(label: str, scorer: Scorer, rises: bool) -> list[tuple[str, float, bool]]:
    return [(label, scorer(), rises)]


def _look_up(name: str, task: Task, found: Mapping[str, Any]) -> Iterator[tuple[str, Metric]]:
    ours, labels = METRICS[task.name], [name]
    table: dict[str, Metric | None]
    if task.name == "ranking":
        cuts = found["eval_at"]
        cuts = cuts.split(",") if isinstance(cuts, str) else np.ravel(cuts)
        labels = [f"{name}@{k}" for k in sorted(map(int, cuts))]
        table = {each: find_metric(each, task) for each in labels if name in RISING}
    elif task.name == "classification":
        kind = "binary" if task.n_outputs == 1 else "multi"
        table = {
            f"{kind}_logloss": ours["log_loss"],
            f"{kind}_error": Rescaled(ours["accuracy"], -1, 1),
        }
        if kind == "binary":
            table |= {each: ours[each] for each in ("auc", "average_precision")}
            table |= {
                "l2": Probabilities(2, 1),
                "rmse": Probabilities(2, 0.5),
                "l1": Probabilities(1, 1),
            }
        labels = [f"{kind}_{name}" if name in ("logloss", "error") else name]
    else:
        alpha, power = found.get("alpha", DEFAULT_ALPHA), found.get("tweedie_power", 1.5)
        table = {"l2": ours["mse"], "rmse": ours["rmse"], "l1": ours["mae"], "r2": ours["r2"]}
        table |= {"mape": Mape(), "gamma_deviance": SummedGammaDeviance()}
        table |= {
            "quantile": MeanLoss(partial(Quantile, [alpha])),
            "huber": MeanLoss(partial(Huber, alpha)),
        }
        table |= {"poisson": MeanLoss(Poisson), "gamma": MeanLoss(Gamma)}
        table["tweedie"] = MeanLoss(Poisson if power == 1 else partial(Tweedie, power))
    for label in labels:
        if (metric := table.get(label)) is None:
            known = ["ndcg", "map"] if task.name == "ranking" else list(table)
            raise ValueError(f"hgbt cannot honour the metric {name!r} here; it has {known}.")
        yield label, metric


@dataclass(frozen=True)
class Probabilities:
    """A power of the mean of a power of the errors in the probability of the second class."""

    inner: int
    outer: float

    def bind(self, watched: WatchedSet) -> Scorer:
        labels, read, link = watched.scored.labels, watched.scored.scores.read, watched.start.link
        return lambda: (
            labels.mean(np.abs(link.apply(read())[:, 1] - labels.y[0]) ** self.inner) ** self.outer
        )


def _bind_function(function: Callable, watched: WatchedSet, is_raw: bool) -> Evaluation:
    labels, link = watched.scored.labels, RAW if is_raw else watched.start.link
    sizes = None if labels.queries is None else np.bincount(labels.queries)
    others = (labels.weights, sizes)[: max(0, len(inspect.signature(function).parameters) - 2)]

    def evaluate() -> list[tuple[str, float, bool]]:
        found = link.apply(watched.scored.scores.read())
        result = function(
            labels.y[0].copy(), found[:, 1] if link.name == "logit" else found, *others
        )
        return result if isinstance(result, list) else [result]

    return evaluate
