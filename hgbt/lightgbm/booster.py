"""What scripts ask of an estimator's `booster_`."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.container import replace_file
from hgbt.model.forest import Forest
from hgbt.model.model import Fitted


@dataclass
class Booster:
    """The commonest methods of LightGBM's. `get_estimator` returns hgbt's, as it then stands."""

    get_estimator: Callable[[], Any]
    train_name: str | None = None
    best_iteration: int = 0
    best_score: dict[str, dict[str, float]] = field(default_factory=dict)
    names: list[str] | None = None  # given to `fit`
    gain_unit: float = 1.0  # LightGBM's gain for one of hgbt's
    coded: list[Any] = field(default_factory=list)  # categories that an array would give as codes

    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
    ) -> Array:
        """Names are always validated. As in LightGBM, any `init_score` is left out."""
        if self.coded and not hasattr(data, "columns"):
            raise ValueError(
                "LightGBM would take an array to hold the codes of the categories of "
                f"{self.coded}, and hgbt their values. Give a frame, as in fit."
            )
        estimator = self._with_rounds(start_iteration, num_iteration)
        model = estimator._fitted_model
        if pred_leaf:
            return _number_leaves(model.forest, estimator.apply(data))
        if pred_contrib:
            values = np.atleast_3d(estimator.shap_values(data))
            means = np.broadcast_to(estimator.expected_value_, (len(values), 1, values.shape[2]))
            return np.hstack([values, means]).transpose(0, 2, 1).reshape(len(values), -1)
        is_raw = raw_score or callable(estimator.loss)
        found = estimator._predict(data, 0 if model.side.needs_offset else None, None, is_raw)
        return found[:, 1] if model.link.name == "logit" and not is_raw else found

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> Array:
        estimator = self._with_rounds(0, iteration)
        if importance_type not in ("split", "gain"):
            raise ValueError(f"importance_type must be 'split' or 'gain'; got {importance_type!r}.")
        if importance_type == "split":
            return estimator.split_counts_
        total = estimator._fitted_model.forest.nodes.gain.sum()
        return estimator.feature_importances_ * total * self.gain_unit

    def feature_name(self) -> list[str]:
        numbered = (f"Column_{place}" for place in range(self.num_feature()))
        return self.names or list(getattr(self.get_estimator(), "feature_names_in_", numbered))

    def num_feature(self) -> int:
        return self.get_estimator().n_features_in_

    def num_trees(self) -> int:
        return self._forest().n_trees

    def num_model_per_iteration(self) -> int:
        return self._forest().n_outputs

    def current_iteration(self) -> int:
        return self._forest().n_rounds

    def model_to_string(self, num_iteration: int | None = None, start_iteration: int = 0) -> str:
        from hgbt.export import to_lightgbm

        estimator = self._with_rounds(start_iteration, num_iteration)
        model = estimator._fitted_model
        model = replace(model, side=replace(model.side, needs_offset=False))
        if self.names:
            schema = replace(model.features.schema, names=self.names)
            model = replace(model, features=replace(model.features, schema=schema))
        return to_lightgbm(model, raw_score=callable(estimator.loss))

    def save_model(
        self,
        filename: str | os.PathLike,
        num_iteration: int | None = None,
        start_iteration: int = 0,
    ) -> Self:
        replace_file(Path(filename), self.model_to_string(num_iteration, start_iteration).encode())
        return self

    def _forest(self) -> Forest:
        return self.get_estimator()._fitted_model.forest

    def _with_rounds(self, first: int, n_rounds: int | None) -> Any:
        """None, or a number below one, is all the rest. The first round holds the baseline."""
        estimator = self.get_estimator()
        forest = estimator._fitted_model.forest
        end = (
            min(first + n_rounds, forest.n_rounds)
            if (n_rounds or 0) > 0 and n_rounds
            else forest.n_rounds
        )
        if first <= 0 and end == forest.n_rounds:
            return estimator
        if estimator.boosting == "forest" or not 0 <= first < end:
            raise ValueError("hgbt cannot honour these start_iteration and num_iteration.")
        starts = forest.round_starts[first : end + 1]
        forest = forest.take_trees(np.arange(starts[0], starts[-1]), starts - starts[0])
        (model, report), part = estimator._fitted(), copy.copy(estimator)
        forest = replace(forest, baseline=forest.baseline * (not first))
        part._keep(Fitted(replace(model, forest=forest), report))
        return part


def _number_leaves(forest: Forest, nodes: Array) -> Array:
    """Given each row's node in each tree, count only the leaves."""
    before = np.append(0, np.cumsum(~forest.nodes.is_split))
    roots = forest.starts[:-1]
    return (before[roots + nodes.reshape(len(nodes), -1)] - before[roots]).astype(np.int32)
