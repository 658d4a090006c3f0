"""Targets that are times to an event, some of which are censored."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.survival import AcceleratedTime, Cox, RiskSets
from hgbt.model.model import TRAIN, Model
from hgbt.model.survival import LOG_HAZARDS, SCALE, TIMES
from hgbt.table.labels import Labels
from hgbt.table.lifetimes import read_lifetimes
from hgbt.training.tasks.base import Task


@dataclass(frozen=True, eq=False)
class Survival(Task):
    name = "survival"

    def check_target(self, y: Any, name: str) -> Array:
        return read_lifetimes(y, name)

    def encode_target(self, y: Array, labels: Labels, name: str) -> tuple[Self, Labels]:
        if name == "y" and not np.dot(
            y["event"], np.ones(len(y)) if labels.weights is None else labels.weights
        ):
            raise ValueError("y has no event: every row is censored.")
        entries = y["entry"].copy() if np.isfinite(y["entry"]).any() else None
        times, events = y["time"].copy()[None], y["event"].astype(float)
        return self, replace(labels, y=times, events=events, entries=entries)

    def continuing(self, model: Model) -> Self:
        if (SCALE in model.calibration) != (self.loss == "aft"):
            raise ValueError("warm_start cannot change to a loss whose scores mean something else.")
        return self

    def make_loss(self, labels: Labels) -> Loss:
        if self.loss == "cox":
            return Cox()
        AcceleratedTime(1.0).check(labels, "y")
        return AcceleratedTime(AcceleratedTime.fit(labels, labels.starting_scores(np.zeros(1)))[1])

    @property
    def calibrates_on(self) -> str | None:
        return TRAIN

    def calibrate(self, model: Model, loss: Loss, labels: Labels, scores: Array) -> Model:
        times = np.unique(labels.y)
        if self.loss == "aft":
            shift, scale = AcceleratedTime.fit(labels, scores)
            forest = replace(model.forest, baseline=model.forest.baseline + shift)
            return replace(
                model, forest=forest, calibration={TIMES: times, SCALE: np.array([scale])}
            )
        sets = RiskSets(labels, scores)
        sets.find_terms()
        with np.errstate(divide="ignore"):
            logs = np.log(sets.hazards[sets.times.searchsorted(times, "right")]) - sets.top
        return replace(model, calibration={TIMES: times, LOG_HAZARDS: logs})

    def find_strata(self, labels: Labels, loss: Loss) -> Array:
        return np.asarray(labels.events, np.intp)
