"""A fitted estimator holds a `Model` and a `Report`. Its other attributes are read off those."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hgbt.model.link import Link
from hgbt.model.model import TRAIN, VALIDATION, Fitted, Model, ModelView, Report, main_scores
from hgbt.table.sources import Source


class FittedMixin:
    _fitted_model: Model
    _fit_report: Report
    n_jobs: int | None

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        return self._fitted().model.forest.n_rounds

    @property
    def categories_(self) -> dict[int, list]:
        """The levels of each categorical column, by its position. A level's code is its place."""
        columns = self._fitted().model.features.schema.levels
        return {column: list(levels.values) for column, levels in columns.items()}

    @property
    def unlisted_codes_(self) -> dict[int, float]:
        """For each categorical column, the code of any level that is not in `categories_`."""
        columns = self._fitted().model.features.schema.levels
        return {column: levels.unlisted_code for column, levels in columns.items()}

    def onnx_parser(self) -> Callable:
        """Register this class with skl2onnx, which calls this itself when it meets the model."""
        return import_module("hgbt.export.sklearn_onnx").register(self)

    def onnx_shape_calculator(self) -> Callable:
        """Return the function by which skl2onnx finds the shapes of the outputs."""
        return import_module("hgbt.export.sklearn_onnx").set_shapes

    def onnx_converter(self) -> Callable:
        """Return the function by which skl2onnx adds the model to its graph."""
        return import_module("hgbt.export.sklearn_onnx").convert

    def _keep(self, fitted: Fitted) -> None:
        vars(self).pop("feature_names_in_", None)  # the one attribute that a fit may not set
        vars(self).update(fitted_attributes(fitted))

    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        model = self._fitted_model
        if model.classes is not None:
            classes = np.array(vars(self).get("classes_", model.classes))  # users may rename them
            if classes.shape == model.classes.shape and not np.array_equal(classes, model.classes):
                model = replace(model, classes=classes)
        return Fitted(model, self._fit_report)

    def _link(self) -> Link:
        return self._fitted_model.link

    def _open(self, X: Any) -> Source:
        return self._fitted().model.open(X, type(self).__name__)

    def __hgbt_view__(self) -> ModelView:
        model, report = self._fitted()
        return ModelView(model, report.history, self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted_model" in vars(self)


def fitted_attributes(fitted: Fitted) -> dict[str, Any]:
    model, report = fitted
    schema = model.features.schema
    attributes = {
        "_fitted_model": model,
        "_fit_report": report,
        "n_features_in_": schema.n_columns,
        "is_categorical_": schema.is_categorical if schema.levels else None,
        "n_trees_per_iteration_": model.forest.n_outputs,
        "auto_params_": dict(report.chosen),
        "do_early_stopping_": report.stops_early,
        "train_score_": main_scores(report.history, TRAIN),
        "validation_score_": main_scores(report.history, _find_held_out(report)),
        "feature_bundles_": list(report.bundles),
        "ensemble_weights_": np.array(report.weights),
    }
    if schema.names is not None:
        attributes["feature_names_in_"] = np.array(schema.names, object)
    if model.classes is not None:
        attributes["classes_"] = model.classes.copy()
    if model.task == "regression":
        attributes["n_outputs_"] = model.n_targets
    return attributes


def _find_held_out(report: Report) -> str:
    """Return the name of the set that stopped the fit, if one other than the training rows did."""
    last = next(reversed(report.history), TRAIN)
    is_users = report.stops_early and VALIDATION not in report.history and last != TRAIN
    return last if is_users else VALIDATION
