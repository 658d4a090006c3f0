"""Targets that are numbers, in one column or several."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import column_or_1d

from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.classification import CrossEntropy
from hgbt.losses.custom import regression_loss
from hgbt.losses.distributions import NegativeBinomial, Normal
from hgbt.losses.log_link import Gamma, Poisson, Tweedie
from hgbt.losses.regression import (
    Huber,
    PercentageError,
    Quantile,
    SquaredError,
    find_spreads,
    quantile_of,
)
from hgbt.model.link import DISTRIBUTIONS, Link
from hgbt.model.model import VALIDATION, Model
from hgbt.table.checks import check_magnitude, numbers_with_gaps
from hgbt.table.labels import Labels
from hgbt.training.tasks.base import Task
from hgbt.training.tasks.intervals import rescale_spread, shift_quantiles


@dataclass(frozen=True, eq=False)
class Regression(Task):
    quantile: Any
    huber_delta: float | str
    tweedie_power: float
    calibrate_intervals: bool
    n_targets: int = 0

    name = "regression"

    def check_target(self, y: Any, name: str) -> Array:
        y = numbers_with_gaps(y, name)
        check_magnitude(y, name)
        if y.ndim > 2:
            raise ValueError(f"{name} must have one or two dimensions; got shape {y.shape}.")
        return y if y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)

    def encode_target(self, y: Array, labels: Labels, name: str) -> tuple[Self, Labels]:
        targets = np.ascontiguousarray(np.atleast_2d(y.T))
        if self.n_targets not in (0, len(targets)):
            raise ValueError(
                f"{name} has {len(targets)} columns, but had {self.n_targets} in training."
            )
        if len(targets) > 1 and self.family:
            raise ValueError(f"loss={self.loss!r} needs a y of one column.")
        labels = replace(labels, y=targets).with_gaps_filled(self._find_typical, name)
        if labels.known is not None and callable(self.loss):
            raise ValueError(f"{name} contains NaN, which only the built-in losses can take.")
        return replace(self, n_targets=len(targets)), labels

    def _find_typical(self, y: Array, labels: Labels) -> float:
        """Return what leaves the baseline as it would be without the missing targets."""
        if self.loss not in ("absolute_error", "quantile", "huber", "mape"):
            return labels.mean(y)
        return quantile_of(y, labels, self.quantile if isinstance(self.quantile, float) else 0.5)

    def continuing(self, model: Model) -> Self:
        return replace(self, n_targets=model.n_targets)

    @property
    def listed_quantiles(self) -> tuple[float, ...]:
        is_listed = self.loss == "quantile" and isinstance(self.quantile, Collection)
        return tuple(map(float, self.quantile)) if is_listed else ()

    @property
    def n_outputs(self) -> int:
        return 2 if self.family else len(self.listed_quantiles) or self.n_targets

    @property
    def family(self) -> str:
        return self.loss if self.loss in DISTRIBUTIONS else ""

    @property
    def calibrates_on(self) -> str | None:
        has_intervals = self.family or self.listed_quantiles
        return VALIDATION if has_intervals and self.calibrate_intervals else None

    def calibrate(self, model: Model, loss: Loss, labels: Labels, scores: Array) -> Model:
        if self.family:
            return rescale_spread(model, loss, labels, scores)
        return shift_quantiles(model, labels, scores)

    def make_loss(self, labels: Labels) -> Loss:
        if callable(self.loss):
            return regression_loss(self.loss, labels)
        return LOSSES[self.loss](self, labels)

    def make_link(self, loss: Loss) -> Link:
        return Link(loss.link, self.listed_quantiles, loss.family)

    def find_strata(self, labels: Labels, loss: Loss) -> Array:
        if loss.link != "log":
            return super().find_strata(labels, loss)
        is_event = labels.y > 0  # of which training needs one for every target
        return np.where(is_event.any(axis=0), 1 + is_event.argmax(axis=0), 0)


def _quantile(task: Regression, labels: Labels) -> Loss:
    if task.quantile is None:
        raise ValueError("loss='quantile' needs the quantile parameter, such as quantile=0.9.")
    if task.listed_quantiles and task.n_targets > 1:
        raise ValueError("A list of quantiles needs a y of one column.")
    quantiles = task.listed_quantiles or [task.quantile] * task.n_targets
    return Quantile(quantiles, spreads=find_spreads(labels))


def _huber(task: Regression, labels: Labels) -> Loss:
    delta = task.huber_delta
    return Huber(Huber.choose_delta(labels) if isinstance(delta, str) else delta, task.n_targets)


def _tweedie(task: Regression, labels: Labels) -> Loss:
    if task.tweedie_power in (1, 2):
        return (Poisson if task.tweedie_power == 1 else Gamma)(task.n_targets)
    return Tweedie(task.tweedie_power, task.n_targets)


LOSSES: dict[str, Callable[[Regression, Labels], Loss]] = {
    "squared_error": lambda task, labels: SquaredError(task.n_targets),
    "absolute_error": lambda task, labels: Quantile(
        [0.5] * task.n_targets, 2.0, find_spreads(labels)
    ),
    "quantile": _quantile,
    "huber": _huber,
    "poisson": lambda task, labels: Poisson(task.n_targets),
    "gamma": lambda task, labels: Gamma(task.n_targets),
    "tweedie": _tweedie,
    "mape": lambda task, labels: PercentageError(find_spreads(labels)),
    "cross_entropy": lambda task, labels: CrossEntropy(task.n_targets),
    "normal": lambda task, labels: Normal(labels, task.calibrate_intervals),
    "negative_binomial": lambda task, labels: NegativeBinomial(),
}
