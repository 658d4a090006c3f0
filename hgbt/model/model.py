"""A fitted model, and the report of its fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.link import Link
from hgbt.model.side_inputs import SideInputs, for_mean_alone
from hgbt.table.checks import check_columns
from hgbt.table.sources import Source, open_source

# The tasks, with the names by which users know their models.
NAMES = {
    "regression": "HistGBRegressor",
    "classification": "HistGBClassifier",
    "ranking": "HistGBRanker",
    "survival": "HistGBSurvival",
}
TRAIN, VALIDATION, LOSS = "train", "validation", "loss"

History = dict[str, dict[str, list[float]]]  # by set and metric: the baseline's score, and so on


@dataclass(frozen=True, eq=False)
class Model:
    """All that it takes to predict, explain and export."""

    task: str
    features: Features
    forest: Forest
    link: Link
    classes: Array | None
    side: SideInputs
    # What `Task.calibrate` has found that neither the forest nor the link can hold.
    calibration: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.classes, np.ndarray):
            self.classes.setflags(write=False)

    @property
    def name(self) -> str:
        return NAMES[self.task]

    @property
    def n_targets(self) -> int:
        """The number of columns of y."""
        is_plain = self.task == "regression" and not (self.link.quantiles or self.link.family)
        return self.forest.n_outputs if is_plain or self.link.name == "sigmoid" else 1

    def find_offset(self, source: Source, offset: Any) -> Array | None:
        found = self.side.find_offset(source, offset, self.forest.n_outputs)
        return found if found is None else for_mean_alone(found, self.link.family)

    def open(self, X: Any, owner: str | None = None) -> Source:
        """Open X, which must have the columns of training. An error names the `owner`."""
        source = open_source(X)
        check_columns(self.features.schema, source, owner or self.name)
        return source


@dataclass(frozen=True, eq=False)
class Report:
    """How a fit went. Prediction needs none of it."""

    seed: int  # which a warm start goes on with
    chosen: dict[str, Any]  # the values of parameters that were "auto"
    history: History
    stops_early: bool
    bundles: list[Array]
    weights: tuple[float, ...] = (1.0,)  # of the ensemble's members


class Fitted(NamedTuple):
    model: Model
    report: Report


def main_scores(history: History, name: str) -> Array:
    """Return a set's scores by its first metric, which is the one that stops a fit."""
    return np.array(next(iter(history.get(name, {}).values()), []), np.float64)


class ModelView(NamedTuple):
    """All that code outside `estimators/` sees of an estimator."""

    model: Model
    history: History
    n_jobs: int | None


class ModelHolder(Protocol):
    def __hgbt_view__(self) -> ModelView: ...


def view_of(given: Model | ModelHolder) -> ModelView:
    if isinstance(given, Model):
        return ModelView(given, {}, None)
    if not hasattr(given, "__hgbt_view__"):
        raise TypeError(
            f"Expected an hgbt estimator; got {type(given).__name__}. From a pipeline, pass the "
            "last step, and from a search, its best_estimator_."
        )
    return given.__hgbt_view__()
