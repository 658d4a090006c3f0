"""The methods that save and pickle an estimator, and `load`."""

import dataclasses
import os
from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from hgbt.estimators.parameters import COMMON_CONSTRAINTS, check_parameters
from hgbt.model import container
from hgbt.model.invariants import require
from hgbt.model.state import VERSION, Record, check_version, describe, rebuild

# By the name of each one's module, which is also its name in a file.
ESTIMATORS = {
    "regressor": "HistGBRegressor",
    "classifier": "HistGBClassifier",
    "ranker": "HistGBRanker",
}
FROM_SCHEMA = "n_features_in_", "feature_names_in_", "is_categorical_"


class StoringMixin:
    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted model to a file that `hgbt.load` reads without running any code.

        A parameter that is no data (a function, a splitter, a RandomState) is replaced by a note.
        The loaded model predicts all the same, and asks for the parameter if it is fitted again.

        Parameters
        ----------
        path : str or path-like
            Where to write. A file that is there is replaced at once or, on failure, not at all.
        """
        check_is_fitted(self)
        kind = _kind_of(type(self))
        parameters = {
            name: _data_or_note(getattr(self, name)) for name in _defaults(_class_of(kind))
        }
        try:
            content = container.pack({"estimator": kind} | _describe(self, parameters))
            _from_content(content)  # a file that cannot be read must not replace one that can
        except (TypeError, ValueError) as error:
            raise type(error)(f"Cannot save the model: {error}.") from None
        container.replace_file(path, content)

    def __getstate__(self: Any) -> dict[str, Any]:
        fitted = self._fitted_state() if self.__sklearn_is_fitted__() else {}
        return _describe(
            self, {name: item for name, item in vars(self).items() if name not in fitted}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        try:
            check_version(stored := Record(state))
            _restore(self, stored)
        except ValueError as error:
            raise ValueError(f"Cannot unpickle the {type(self).__name__}: {error}.") from None

    def __copy__(self) -> Self:
        """Share the model and its compiled forms: callbacks take a copy in every round."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy


def load(path: str | os.PathLike) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one. No code is run.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    model : HistGBRegressor, HistGBClassifier or HistGBRanker
        A fitted estimator, which predicts the same bits as the one saved.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, from a newer release or no model at all.
    """
    try:
        return _from_content(container.read_file(path))
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)!r}: {error}.") from None


def _from_content(content: bytes) -> Any:
    state = Record(container.unpack(content))
    check_version(state)
    kind = state.get("estimator", str)
    require(kind in ESTIMATORS and state.get("model", dict), "it holds no fitted estimator")
    model = _class_of(kind)()
    if unknown := sorted(state.named("parameters").keys() - vars(model).keys()):
        raise ValueError(
            f"it has the parameters {unknown}, from a newer hgbt ({state.fields.get('release')}). "
            "Upgrade hgbt"
        )
    _restore(model, state)
    check_parameters(model, {"n_jobs": COMMON_CONSTRAINTS["n_jobs"]})  # prediction reads no other
    return model


def _describe(model: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    release = import_module("hgbt").__version__
    state = {"version": VERSION, "release": release, "parameters": parameters, "model": None}
    if model.__sklearn_is_fitted__():
        fitted = {
            name: item for name, item in model._fitted_state().items() if name not in FROM_SCHEMA
        }
        state["model"] = {
            **describe(fitted.pop("_forest"), fitted.pop("_schema"), fitted.pop("_link")),
            "seed": int(fitted.pop("_seed")),
            **{flag: bool(fitted.pop(f"_{flag}")) for flag in _flags_of(model)},
            "side_columns": fitted.pop("_side_columns"),
            "attributes": fitted,
        }
    return state


def _restore(model: Any, state: Record) -> None:
    vars(model).update(_defaults(type(model)) | state.named("parameters"))
    if state.get("model", dict, type(None)) is None:
        return
    stored = state.record("model")
    attributes = stored.named("attributes")
    vars(model).update(attributes)
    require(attributes.keys() <= model._fitted_state().keys(), "an attribute is not a fitted one")
    model._forest, model._schema, model._link = rebuild(stored, state.get("version", int))
    model._seed, model._side_columns = stored.get("seed", int), stored.named("side_columns")
    vars(model).update({f"_{flag}": stored.get(flag, bool) for flag in _flags_of(model)})
    require(0 <= model._seed < 2**63, "the seed is out of range")
    require(
        all(type(at) is int and at in model._schema.ignored for at in model._side_columns.values()),
        "a side column must be an ignored column",
    )
    model._describe_columns()
    _check_outputs(model, Record(attributes))


def _check_outputs(model: Any, attributes: Record) -> None:
    """Hold the attributes to the forest, since a warm start sizes its loss by them."""
    n_outputs, link = model._forest.n_outputs, model._link
    if is_classifier(model):
        classes = attributes.fields.get("classes_")
        fits = (
            link.name in ("logit", "softmax")
            and isinstance(classes, np.ndarray)
            and classes.shape == (max(2, n_outputs),)
        )
    elif is_regressor(model):
        n_targets = 1 if link.quantiles else n_outputs
        fits = link.name in ("identity", "log") and attributes.get("n_outputs_", int) == n_targets
    else:
        fits = link.name == "identity" and n_outputs == 1
    require(
        fits and attributes.get("n_trees_per_iteration_", int) == n_outputs,
        "the forest's outputs and link do not fit the estimator",
    )


def _flags_of(model: Any) -> list[str]:
    return [flag for flag in ("needs_offset", "needs_qid") if f"_{flag}" in model._STATE]


def _class_of(kind: str) -> type:
    return getattr(import_module(f"hgbt.estimators.{kind}"), ESTIMATORS[kind])


def _kind_of(estimator: type) -> str:
    """Name the estimator or, for a user's subclass, its base."""
    modules = {base.__module__ for base in estimator.__mro__}
    return next(kind for kind in ESTIMATORS if f"hgbt.estimators.{kind}" in modules)


def _defaults(estimator: Any) -> dict[str, Any]:
    return {
        field.name: field.default
        for field in dataclasses.fields(estimator)
        if field.default is not dataclasses.MISSING
    }


def _data_or_note(value: Any) -> Any:
    """No parameter accepts the note, so `fit` shows it instead of going on without the value."""
    if container.can_hold(value):
        return value
    name = getattr(value, "__name__", type(value).__name__)
    return f"<{name} was not saved with the model; pass it to set_params>"
