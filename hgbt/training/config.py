"""All that a fit is told, apart from the rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from numbers import Integral
from typing import Any

from hgbt.binning.mapper import BinSettings
from hgbt.learners.recipe import DropoutSettings, TreeSettings
from hgbt.learners.sampling import SamplingSettings
from hgbt.losses.base import Loss
from hgbt.numeric.draws import Purpose, derive
from hgbt.table.labels import Labels
from hgbt.training import automatic
from hgbt.training.automatic import is_auto
from hgbt.training.methods import settle_methods
from hgbt.training.metrics import Metric
from hgbt.training.tasks.base import Task

MAX_LEAVES = 2**24


@dataclass(frozen=True)
class RoundSettings:
    """The parameters that decide the number of rounds. What their "auto" means is in `plan`."""

    max_iter: Any
    early_stopping: bool | str
    validation_fraction: Any
    n_iter_no_change: int
    tol: float
    warm_start: bool


@dataclass(frozen=True)
class FeatureSettings:
    date_features: bool
    text_features: bool
    arithmetic_features: bool
    target_statistics: bool

    @property
    def are_cross_fitted(self) -> bool:
        return self.target_statistics or self.text_features


@dataclass(frozen=True)
class ModelSettings:
    boosting: str
    linear_start: bool
    ensemble: Any  # None, a number of seeds, or each member's changes to the parameters


@dataclass(frozen=True, eq=False)
class Config:
    """Checked parameters, under the estimators' names. Each part of a fit reads its own section."""

    parameters: Mapping[str, Any]
    task: Task
    seed: int
    is_seeded: bool  # whether the user chose the seed
    metrics: Mapping[str, Metric] = field(default_factory=dict)  # the first stops the fit
    chosen: Mapping[str, Any] = field(default_factory=dict)  # in place of "auto"
    member: int = 0  # in an ensemble

    def list_members(self) -> list[Config]:
        """Return the config of each member of the ensemble, if there is one."""
        if (ensemble := self.model.ensemble) is None:
            return []
        changes = [{}] * ensemble if isinstance(ensemble, Integral) else ensemble
        return [replace(self.with_values(**own), member=place) for place, own in enumerate(changes)]

    @property
    def tree_seed(self) -> int:
        """The seed of the draws for trees. Members share their bins, folds and features."""
        return derive(derive(self.seed, Purpose.MEMBERS), self.member) if self.member else self.seed

    def resolve(self, loss: Loss, labels: Labels, n_columns: int) -> Config:
        """Return a copy with numbers for "auto" and None, which the sections need."""
        given, n_rows = self.parameters, labels.cluster.position(labels.n_rows)[1]
        n_columns += automatic.TYPICAL_FORMULAS * self.features.arithmetic_features
        given = settle_methods(given, loss, labels.cluster.size == 1)
        chosen = automatic.choose_parameters(given, n_rows, n_columns, loss)
        if is_auto(self.parameters["shared_trees"]):
            chosen["shared_trees"] = given["shared_trees"]
        if is_auto(given["l2_regularization"]):
            chosen["l2_regularization"] = labels.mean_weight * loss.hessian_unit(labels)
        max_step = given["max_delta_step"] or math.inf
        if damps_rare_events := is_auto(max_step):
            rate = chosen.get("learning_rate", given["learning_rate"])
            max_step = automatic.MAX_STEP / rate if loss.bounds_steps else math.inf
        limits = {name: given[name] or MAX_LEAVES for name in ("max_leaf_nodes", "max_depth")}
        limits |= {"max_delta_step": max_step, "damps_rare_events": damps_rare_events}
        return replace(self, parameters={**given, **limits, **chosen}, chosen=chosen)

    def with_values(self, **values: Any) -> Config:
        return replace(self, parameters={**self.parameters, **values})

    def with_chosen(self, **values: Any) -> Config:
        """Set values that the fit has found, and will report."""
        return replace(self.with_values(**values), chosen={**self.chosen, **values})

    @cached_property
    def trees(self) -> TreeSettings:
        return pick(TreeSettings, self.parameters)

    @cached_property
    def bins(self) -> BinSettings:
        return pick(BinSettings, self.parameters, seed=derive(self.seed, Purpose.BINS))

    @cached_property
    def sampling(self) -> SamplingSettings:
        return pick(SamplingSettings, self.parameters)

    @cached_property
    def dropout(self) -> DropoutSettings:
        return pick(DropoutSettings, self.parameters)

    @cached_property
    def features(self) -> FeatureSettings:
        return pick(FeatureSettings, self.parameters)

    @cached_property
    def model(self) -> ModelSettings:
        return pick(ModelSettings, self.parameters)

    @cached_property
    def rounds(self) -> RoundSettings:
        return pick(RoundSettings, self.parameters)


def pick[Section](section: type[Section], parameters: Mapping[str, Any], **others: Any) -> Section:
    """Make a dataclass of the parameters that are named as its fields."""
    for name, convert in _converters(section):  # type: ignore[arg-type]
        if name in parameters:
            others[name] = convert(parameters[name]) if convert else parameters[name]
    return section(**others)


@cache
def _converters(section: type) -> list[tuple[str, Callable | None]]:
    """Kernels are compiled by type, so an int must not stand for a float."""
    return [
        (each.name, each.type if each.type in (bool, int, float) else None)
        for each in fields(section)
    ]  # type: ignore[misc]
