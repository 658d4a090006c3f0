"""The user's `scoring` and `metrics`, as metrics of a fit."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.metrics import check_scoring, get_scorer_names

from hgbt.jit.views import Array
from hgbt.metrics.scorers import QueryScorer
from hgbt.model.link import RAW, Link
from hgbt.model.model import LOSS, TRAIN, Fitted, Model, Report
from hgbt.numeric.draws import Purpose, derive, spread
from hgbt.training.metrics import Metric, NegativeLoss, Scorer, WatchedSet
from hgbt.training.named_metrics import (
    MEASURES,
    METRICS,
    QueryMean,
    Rescaled,
    find_metric,
    list_metrics,
)
from hgbt.training.tasks.base import Task

SCORED_TRAINING_ROWS = 10_000
# The names of scikit-learn's scorers that are compiled. None stands for the estimator's `score`.
COMPILED: dict[str, dict[Any, str]] = {
    "regression": {
        None: "r2",
        "r2": "r2",
        "neg_mean_squared_error": "mse",
        "neg_root_mean_squared_error": "rmse",
        "neg_mean_absolute_error": "mae",
        "neg_mean_poisson_deviance": "poisson_deviance",
        "neg_mean_gamma_deviance": "gamma_deviance",
    },
    "classification": {None: "accuracy", "roc_auc": "auc", "roc_auc_ovr": "auc"}
    | {"neg_log_loss": "log_loss"}
    | {name: name for name in METRICS["classification"] if name in get_scorer_names()},
    "survival": {None: "concordance"},
}


def make_metrics(estimator: Any, task: Task, seed: int) -> dict[str, Metric]:
    """The first is the one that stops a fit."""
    metrics: dict[str, Metric] = {LOSS: NegativeLoss()}
    if (scoring := estimator.scoring) != LOSS:
        name = scoring if isinstance(scoring, str) else "score"
        metrics = {name: ScorerMetric(estimator, scoring, seed)}
    for name, given in _by_name(estimator.metrics).items():
        metrics.setdefault(name, _to_metric(given, estimator, task, seed))
    return metrics


def _by_name(given: Any) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    listed = (
        [] if given is None else [given] if isinstance(given, str) or callable(given) else given
    )
    named = {getattr(each, "__name__", str(each)): each for each in listed}
    if len(named) < len(listed):
        raise ValueError("Two of the metrics have the same name; give a dict of names instead.")
    return named


def _to_metric(given: Any, estimator: Any, task: Task, seed: int) -> Metric:
    if isinstance(given, str) and (metric := find_metric(given, task)):
        return metric
    if isinstance(given, str) and given == LOSS:
        return Rescaled(NegativeLoss(), -1)
    if callable(given) and "estimator" not in inspect.signature(given).parameters:
        return FunctionMetric(given)
    if callable(given) or given in get_scorer_names():
        return ScorerMetric(estimator, given, seed)
    raise ValueError(
        f"{given!r} is no metric of {type(estimator).__name__}. Use one of {list_metrics(task)}, "
        "a scorer of scikit-learn or its name, or a function f(y_true, predictions)."
    )


@dataclass(frozen=True)
class FunctionMetric:
    """Calls `function(y_true, predictions)`. Two classes have the second one's probability."""

    function: Callable[..., float]

    def bind(self, watched: WatchedSet) -> Scorer:
        rows, link = watched.rows, watched.start.link
        y, arguments = rows.select(rows.y), dict[str, Any]()
        if rows.labels.weights is not None:
            arguments["sample_weight"] = rows.labels.weights
        if "qid" in inspect.signature(self.function).parameters:
            arguments["qid"] = rows.labels.queries

        def score() -> float:
            found = watched.link().apply(watched.scored.scores.read())
            return float(
                self.function(y, found[:, 1] if link.name == "logit" else found, **arguments)
            )

        return score


@dataclass(frozen=True)
class ScorerMetric:
    """A scorer wants an estimator, so it is shown a growing one."""

    estimator: Any
    scoring: Any
    seed: int

    def bind(self, watched: WatchedSet) -> Scorer:
        labels = watched.rows.labels
        if (
            watched.name == TRAIN
            and labels.queries is None
            and labels.n_rows > SCORED_TRAINING_ROWS
        ):
            seed = derive(self.seed, Purpose.SCORING)
            watched = watched.take(spread(seed, SCORED_TRAINING_ROWS, labels.n_rows))
        if compiled := self._find_compiled(watched.start):
            return compiled.bind(watched)
        X, y = watched.rows.as_given()
        scorer = check_scoring(self.estimator, self.scoring)
        arguments = self.estimator._scorer_arguments(self.scoring, watched.rows.labels)
        growing = copy.copy(self.estimator)
        growing._keep(Fitted(watched.start, Report(self.seed, {}, {}, True, [])))
        growing._known = watched, X
        growing.__class__ = type(type(growing).__name__, (Growing, type(growing)), {})
        return lambda: float(scorer(growing, X, y, **arguments))

    def _find_compiled(self, model: Model) -> Metric | None:
        """Return a metric that is sure to give what the scorer would."""
        scoring = self.scoring
        if "_task" not in vars(type(self.estimator)):  # a subclass may predict otherwise
            return None
        if model.task == "ranking" and isinstance(scoring, QueryScorer):
            measure = MEASURES[scoring.metric.__name__.removesuffix("_score")]
            return QueryMean(measure, **scoring.options)
        if model.task == "ranking" and scoring is None:
            return QueryMean(MEASURES["ndcg"], None, self.estimator.gain)
        name = None if callable(scoring) else COMPILED.get(model.task, {}).get(scoring)
        if name is None or not _means_the_same(scoring or name, model):
            return None
        metric = METRICS[model.task][name]
        return Rescaled(metric, -1) if str(scoring).startswith("neg_") else metric


def _means_the_same(scoring: str, model: Model) -> bool:
    if model.classes is None:
        return not model.link.quantiles and ("deviance" not in scoring or model.link.name == "log")
    if model.link.name == "sigmoid":
        return scoring in ("roc_auc", "average_precision")
    if scoring in ("f1", "average_precision"):  # whose positive label is 1
        return model.classes[1:].tolist() == [1]
    return scoring != "roc_auc" or len(model.classes) == 2


class Growing:
    """Makes an estimator stand for the model as it grows, and know the scores of some rows."""

    _known: tuple[WatchedSet, Any]  # the set, and its rows as X

    @property
    def _fitted_model(self) -> Model:
        return self._known[0].model()

    def _link(self) -> Link:
        return self._known[0].link()

    def _predict(self, X: Any, offset: Any, n_iter: int | None, is_raw: bool) -> Array:
        watched, known_X = self._known
        if X is known_X and offset is None and n_iter is None:
            link = RAW if is_raw else self._link()
            return link.apply(watched.scored.scores.read())
        return super()._predict(X, offset, n_iter, is_raw)  # type: ignore[misc]
