"""The methods that save and pickle an estimator, and `load`."""

import copyreg
import os
from importlib import import_module
from typing import Any, ClassVar

from hgbt.estimators.fitted import FittedMixin, fitted_attributes
from hgbt.estimators.parameters import check_parameters, declarations
from hgbt.model import container
from hgbt.model.model import NAMES, Fitted
from hgbt.model.state import describe_model, describe_report, rebuild_model, rebuild_report
from hgbt.model.stored import Stored, require
from hgbt.model.versions import VERSION, upgrade
from hgbt.training.tasks.base import Task

# Each estimator's task, by the name of its module, which is also its name in a file.
TASKS = {"regressor": "regression", "classifier": "classification", "ranker": "ranking"}
TASKS |= {"survival": "survival"}


class StoringMixin(FittedMixin):
    _task: ClassVar[type[Task]]

    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted model to a file that `hgbt.load` reads without running any code.

        A parameter that is no data (a function, a splitter, a RandomState) is replaced by a note.
        The loaded model predicts all the same, and asks for the parameter if it is fitted again.

        Parameters
        ----------
        path : str or path-like
            Where to write. A file that is there is replaced at once or, on failure, not at all.
        """
        kind = _kind_of(self._fitted().model.task)
        parameters = {
            name: _data_or_note(getattr(self, name)) for name in declarations(_class_of(kind))
        }
        try:
            content = container.pack({"estimator": kind} | _describe(self, parameters))
            _from_content(content)  # a file that cannot be read must not replace one that can
        except (TypeError, ValueError) as error:
            raise type(error)(f"Cannot save the model: {error}.") from None
        container.replace_file(path, content)

    def __getstate__(self) -> dict[str, Any]:
        fitted = {*_fitted_names(self), "_fitted_model", "_fit_report"}
        return _describe(
            self, {name: item for name, item in vars(self).items() if name not in fitted}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        try:
            _restore(self, upgrade(Stored(state), self._task.name))
        except ValueError as error:
            raise ValueError(f"Cannot unpickle the {type(self).__name__}: {error}.") from None

    def __copy__(self: Any) -> Any:
        """Share the model and its compiled forms: callbacks take a copy in every round."""
        copy = copyreg.__newobj__(type(self))  # type: ignore[attr-defined]  # as `copy.copy` does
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


def estimator_of(fitted: Fitted, parameters: dict[str, Any]) -> Any:
    """Put a model that no estimator has fitted into a new one."""
    estimator = _class_of(_kind_of(fitted.model.task))(**parameters)
    estimator._keep(fitted)
    return estimator


def _from_content(content: bytes) -> Any:
    state = Stored(container.unpack(content))
    kind = state.get("estimator", str)
    state = upgrade(state, TASKS.get(kind, kind))
    require(kind in TASKS and state.get("model", dict), "it holds no fitted estimator")
    estimator = _class_of(kind)()
    if unknown := sorted(state.named("parameters").keys() - vars(estimator).keys()):
        raise ValueError(
            f"it has the parameters {unknown}, from a newer hgbt ({state.fields.get('release')}). "
            "Upgrade hgbt"
        )
    _restore(estimator, state)
    check_parameters(type(estimator), {"n_jobs": estimator.n_jobs})  # prediction reads no other
    return estimator


def _describe(estimator: StoringMixin, parameters: dict[str, Any]) -> dict[str, Any]:
    release = import_module("hgbt").__version__
    state = {"version": VERSION, "release": release, "parameters": parameters, "model": None}
    if estimator.__sklearn_is_fitted__():
        fitted = estimator._fitted()
        ours = fitted_attributes(fitted)
        others = [name for name in _fitted_names(estimator) if name not in ours]
        state["model"], state["report"] = (
            describe_model(fitted.model),
            describe_report(fitted.report),
        )
        state["attributes"] = {name: getattr(estimator, name) for name in others}
    return state


def _restore(estimator: StoringMixin, state: Stored) -> None:
    defaults = {name: each.default for name, each in declarations(type(estimator)).items()}
    vars(estimator).update(defaults | state.named("parameters"))
    if state.get("model", dict, type(None)) is None:
        return
    model, attributes = rebuild_model(state.record("model")), state.named("attributes")
    require(model.task == estimator._task.name, "the model does not fit the estimator")
    require(all(map(_is_fitted_name, attributes)), "an attribute is not a fitted one")
    vars(estimator).update(attributes)
    estimator._keep(Fitted(model, rebuild_report(state.record("report"))))


def _fitted_names(estimator: StoringMixin) -> list[str]:
    return (
        list(filter(_is_fitted_name, vars(estimator))) if estimator.__sklearn_is_fitted__() else []
    )


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _kind_of(task: str) -> str:
    return next(kind for kind in TASKS if TASKS[kind] == task)


def _class_of(kind: str) -> type:
    return getattr(import_module(f"hgbt.estimators.{kind}"), NAMES[TASKS[kind]])


def _data_or_note(value: Any) -> Any:
    """No parameter accepts the note, so `fit` shows it instead of going on without the value."""
    if container.can_hold(value):
        return value
    name = getattr(value, "__name__", type(value).__name__)
    return f"<{name} was not saved with the model; pass it to set_params>"
