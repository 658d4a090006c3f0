"""The metrics that have names. They read a set's raw scores, and call only compiled code."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.classification import Logistic, Softmax
from hgbt.losses.log_link import Gamma, Poisson, Tweedie
from hgbt.losses.regression import Quantile, SquaredError
from hgbt.metrics import classes
from hgbt.metrics.concordance import bind_concordance
from hgbt.metrics.measures import DiscountedGain, Measure, ReciprocalRank, SummedPrecision
from hgbt.metrics.ranking import bind_average
from hgbt.model.link import Link
from hgbt.table.labels import Labels
from hgbt.training.metrics import Metric, Scorer, WatchedSet
from hgbt.training.tasks.base import Task

CONVERSIONS = {"identity": np.positive, "log": np.exp, "sigmoid": expit}  # to predictions
MEASURES = {"ndcg": DiscountedGain, "map": SummedPrecision, "mrr": ReciprocalRank}


def bind_loss(watched: WatchedSet, loss: Loss, labels: Labels, outputs: slice) -> Scorer:
    """Return a function that gives by how much any loss exceeds that of perfect predictions."""
    rows, link = watched.scored, watched.start.link.name
    values = rows.scores.read()[outputs].copy()
    # Not a robust loss's own mean, which leaves out a constant.
    mean, floor = Loss.bind_mean(loss, labels, values, rows.team), loss.floor(labels)
    convert = CONVERSIONS[link] if loss.link == "identity" else np.positive
    if loss.link == "log" and link != "log":
        convert = log_expit if link == "sigmoid" else np.log

    def excess() -> float:
        with np.errstate(all="ignore"):
            convert(rows.scores.read()[outputs], values)
        return mean() - floor

    return excess


class LogLoss:
    def bind(self, watched: WatchedSet) -> Scorer:
        n_outputs = len(watched.scored.scores.read())
        loss = Logistic() if n_outputs == 1 else Softmax(n_outputs)
        return bind_loss(watched, loss, watched.scored.labels, slice(None))


@dataclass(frozen=True)
class Deviance:
    """Twice a loss, as the squared error is. Several targets count alike."""

    make_loss: Callable[[], Loss]

    def bind(self, watched: WatchedSet) -> Scorer:
        if watched.start.link.quantiles:
            raise ValueError("A list of quantiles has no single prediction to give to a metric.")
        scorers = [self.bind_target(watched, each) for each in watched.scored.labels.list_targets()]
        return lambda: fmean([scorer() for scorer in scorers])

    def bind_target(self, watched: WatchedSet, target: int) -> Scorer:
        loss, labels = self.make_loss(), watched.scored.labels.of_target(target)
        loss.check(labels, f"y as a metric, in the set {watched.name!r}")
        excess = bind_loss(watched, loss, labels, slice(target, target + 1))
        return lambda: 2 * excess()


class Root(Deviance):
    def bind_target(self, watched: WatchedSet, target: int) -> Scorer:
        square = super().bind_target(watched, target)
        return lambda: math.sqrt(square())


class Explained(Deviance):
    def bind_target(self, watched: WatchedSet, target: int) -> Scorer:
        error, labels = super().bind_target(watched, target), watched.scored.labels
        variance = labels.mean(np.square(labels.y[target] - labels.mean(labels.y[target])))
        return lambda: 1 - error() / variance if variance else float(not error())


@dataclass(frozen=True)
class Area:
    """With more than two classes, the mean over those present, each against the rest."""

    kind: int

    def bind(self, watched: WatchedSet) -> Scorer:
        labels, read, link = watched.scored.labels, watched.scored.scores.read, Link("softmax")
        if len(read()) == 1:
            area = classes.bind_area(labels, 1, self.kind)
            return lambda: area(read()[0])
        present = np.unique(labels.y[0]).astype(int).tolist()
        areas = {label: classes.bind_area(labels, label, self.kind) for label in present}

        def mean_area() -> float:
            shares = link.apply(read()).T.copy()
            return fmean([area(shares[label]) for label, area in areas.items()])

        return mean_area


@dataclass(frozen=True)
class Outcome:
    summarise: Callable[[Array], float]

    def bind(self, watched: WatchedSet) -> Scorer:
        rows = watched.scored
        return lambda: self.summarise(classes.count_outcomes(rows.labels, rows.scores.read()))


@dataclass(frozen=True)
class OfClasses:
    """Shows a metric of plain classes the ordered ones as such, and several labels one by one."""

    metric: Metric

    def bind(self, watched: WatchedSet) -> Scorer:
        read = watched.scored.scores.read
        if watched.start.link.family == "ordinal":

            def as_scores() -> Array:
                logs = np.log(watched.link().apply(read()).T.clip(min=1e-300), order="C")
                return logs if len(logs) > 2 else logs[1:] - logs[:1]

            return self.metric.bind(watched._replace(scored=watched.scored.computed_by(as_scores)))
        if watched.start.link.name != "sigmoid":
            return self.metric.bind(watched)
        scorers = [
            self.metric.bind(watched.of_target(each))
            for each in watched.scored.labels.list_targets()
        ]
        return lambda: fmean(
            [each for scorer in scorers if (each := scorer()) == each] or [math.nan]
        )


@dataclass(frozen=True)
class QueryMean:
    measure: type[Measure]
    k: int | None
    gain: Any = np.sign
    no_relevant: float | str = 1.0

    def bind(self, watched: WatchedSet) -> Scorer:
        rows, labels = watched.scored, watched.scored.labels
        assert labels.queries is not None
        values = rows.scores.read()[0].copy()
        weights = np.ones(labels.n_rows) if labels.weights is None else labels.weights
        arrays = labels.y[0], values, labels.queries, weights
        average = bind_average(
            self.measure, *arrays, self.k, self.gain, self.no_relevant, rows.team
        )

        def score() -> float:
            values[:] = rows.scores.read()[0]
            return average()

        return score


class Concordance:
    def bind(self, watched: WatchedSet) -> Scorer:
        labels, read = watched.scored.labels, watched.scored.scores.read
        score = bind_concordance(labels.y[0], labels.events, labels.entries, labels.weights)
        return lambda: score(read()[0])


@dataclass(frozen=True)
class Rescaled:
    metric: Metric
    factor: float
    shift: float = 0.0

    def bind(self, watched: WatchedSet) -> Scorer:
        scorer = self.metric.bind(watched)
        return lambda: self.shift + self.factor * scorer()


METRICS: dict[str, dict[str, Metric]] = {
    "regression": {
        "mse": Deviance(SquaredError),
        "rmse": Root(SquaredError),
        "mae": Deviance(partial(Quantile, [0.5])),
        "r2": Explained(SquaredError),
        "poisson_deviance": Deviance(Poisson),
        "gamma_deviance": Deviance(Gamma),
    },
    "classification": {
        "auc": OfClasses(Area(classes.AUC)),
        "average_precision": OfClasses(Area(classes.AVERAGE_PRECISION)),
        "log_loss": OfClasses(LogLoss()),
        "accuracy": OfClasses(Outcome(classes.accuracy)),
        "balanced_accuracy": OfClasses(Outcome(classes.balanced_accuracy)),
        "f1": OfClasses(Outcome(classes.f1)),
        "f1_macro": OfClasses(Outcome(classes.macro_f1)),
    },
    "ranking": {},
    "survival": {"concordance": Concordance()},
}
OTHER_NAMES = {"regression": ["tweedie_deviance"], "ranking": [*MEASURES, "ndcg@10"]}


def find_metric(name: str, task: Task) -> Metric | None:
    """Some depend on the task's parameters, and ranking metrics take a cut-off after an @."""
    if task.name == "regression" and name == "tweedie_deviance":
        power = vars(task)["tweedie_power"]
        return Deviance({1: Poisson, 2: Gamma}.get(power) or partial(Tweedie, power))
    if task.name == "ranking" and (match := re.fullmatch(r"(ndcg|map|mrr)(?:@([1-9]\d*))?", name)):
        metric = QueryMean(MEASURES[match[1]], int(match[2]) if match[2] else None)
        return replace(metric, gain=vars(task)["gain"]) if match[1] == "ndcg" else metric
    return METRICS[task.name].get(name)


def list_metrics(task: Task) -> list[str]:
    return [*METRICS[task.name], *OTHER_NAMES.get(task.name, [])]
