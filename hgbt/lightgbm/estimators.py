"""LightGBM's three estimators. Each translates its arguments, and fits one of hgbt's."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from inspect import signature
from operator import getitem
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hgbt.estimators.base import BaseHistGB, make_config
from hgbt.estimators.classifier import HistGBClassifier
from hgbt.estimators.importing import from_lightgbm
from hgbt.estimators.ranker import HistGBRanker
from hgbt.estimators.regressor import HistGBRegressor
from hgbt.jit.views import Array
from hgbt.lightgbm.booster import Booster
from hgbt.lightgbm.callbacks import early_stopping, find_rates, record_evaluation
from hgbt.lightgbm.metrics import list_metrics
from hgbt.lightgbm.parameters import gather, translate, unit_of_gains
from hgbt.lightgbm.rounds import Rounds
from hgbt.lightgbm.sets import (
    find_categoricals,
    list_classes,
    list_coded_columns,
    read_sets,
    unit_of_hessians,
)
from hgbt.model.model import TRAIN, Fitted, ModelView
from hgbt.training.fit import Context, fit


class LGBMModel(BaseEstimator):
    _kind: ClassVar[type[BaseHistGB]]

    def __init__(
        self,
        *,
        boosting_type: str = "gbdt",
        num_leaves: int = 31,
        max_depth: int = -1,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample_for_bin: int = 200_000,
        objective: Any = None,
        class_weight: Any = None,
        min_split_gain: float = 0.0,
        min_child_weight: float = 1e-3,
        min_child_samples: int = 20,
        subsample: float = 1.0,
        subsample_freq: int = 0,
        colsample_bytree: float = 1.0,
        reg_alpha: float = 0.0,
        reg_lambda: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        importance_type: str = "split",
        **kwargs: Any,
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in _defaults()}, _others=())
        self.set_params(**kwargs)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | {name: vars(self)[name] for name in vars(self)["_others"]}

    def set_params(self, **parameters: Any) -> Self:
        """As in LightGBM, any name is taken. `fit` checks them."""
        others = {*vars(self)["_others"], *parameters} - _defaults().keys()
        self.__dict__.update(parameters, _others=tuple(sorted(others)))
        return self

    def _fit(self, arguments: dict[str, Any]) -> Self:
        found, task = gather(LGBMModel.get_params(self, False), _defaults()), self._kind._task.name
        if arguments["y"] is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        classes = list_classes(arguments["y"]) if task == "classification" else []
        objectives = {"ranking": "lambdarank", "classification": "binary"}
        usual = "multiclass" if len(classes) > 2 else objectives.get(task, "regression")
        found["loss"] = found["loss"] or usual
        found.setdefault("eval_at", arguments.get("eval_at"))
        own_metric = found.get("metrics", usual if callable(found["loss"]) else found["loss"])
        metrics = list_metrics([arguments["eval_metric"], own_metric])
        train, evals, names = read_sets(arguments, found, classes)

        earlier, record = _read_earlier(arguments["init_model"], classes), dict[str, Any]()
        n_earlier = earlier.model.forest.n_rounds if earlier else 0
        callbacks = [
            record_evaluation(record),
            *self._take_schedule(arguments["callbacks"], found, n_earlier),
        ]
        if (patience := found.get("n_iter_no_change") or 0) > 0:
            options = found.get("first_metric_only", False), found.get("verbose", 1) > 0
            callbacks.append(early_stopping(patience, *options, found.get("min_delta", 0.0)))

        parameters = translate(found, task, len(classes))
        parameters["categorical_features"] = find_categoricals(arguments, found)
        parameters["min_hessian_leaf"] /= unit_of_hessians(train, parameters)
        estimator = self._kind(**parameters | {"max_iter": parameters["max_iter"] + n_earlier})
        rounds = Rounds(found, names, metrics, callbacks, partial(_holding, estimator))
        context = Context(
            callbacks=[rounds.watch], watches_train=TRAIN in names, watches_alone=TRAIN in names
        )
        config = make_config(estimator).with_values(uses_unlisted_columns=False)
        self.estimator_ = _holding(estimator, fit(config, train, evals, context, earlier))

        self.objective_, self.evals_result_ = found["loss"], record
        self.best_iteration_, self.best_score_ = rounds.best_iteration, dict[str, Any]()
        for name, metric, value, *_ in rounds.results:
            self.best_score_.setdefault(name, {})[metric] = value
        given = arguments["feature_name"]
        self._booster_fields: dict[str, Any] = {
            "names": None if isinstance(given, str | None) else list(given),
            "gain_unit": unit_of_gains(parameters, found, len(classes)),
            "coded": list_coded_columns(arguments["X"]),
        }
        return self

    def _take_schedule(self, callbacks: Any, found: dict[str, Any], n_earlier: int) -> list[Any]:
        """Move a `reset_parameter` into the parameters, and return the other callbacks."""
        others = []
        for each in callbacks or ():
            if "ResetParameter" in type(each).__name__:
                found["learning_rate"] = [0.0] * n_earlier + find_rates(each, found["max_iter"])
            else:
                others.append(each)
        return others

    def predict(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
    ) -> Array:
        """Predict as LightGBM's estimator would."""
        rounds = start_iteration, num_iteration
        return self.booster_.predict(X, *rounds, raw_score, pred_leaf, pred_contrib)

    @property
    def booster_(self) -> Booster:
        """The commonest methods of LightGBM's `Booster`."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        getter = partial(getitem, [self.estimator_], 0)  # which a later fit does not change
        return Booster(getter, None, self.best_iteration_, self.best_score_, **self._booster_fields)

    feature_name_ = property(lambda self: self.booster_.feature_name())
    feature_names_in_ = property(lambda self: self.booster_.get_estimator().feature_names_in_)
    feature_importances_ = property(
        lambda self: self.booster_.feature_importance(self.importance_type)
    )
    n_features_ = n_features_in_ = property(lambda self: self.booster_.num_feature())
    n_estimators_ = n_iter_ = property(lambda self: self.booster_.current_iteration())

    def __hgbt_view__(self) -> ModelView:
        history = {
            name: {metric: [np.nan, *values] for metric, values in series.items()}
            for name, series in self.evals_result_.items()
        }
        return self.booster_.get_estimator().__hgbt_view__()._replace(history=history)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


class LGBMRegressor(RegressorMixin, LGBMModel):
    """Takes the parameters of `lightgbm.LGBMRegressor`. `estimator_` is a `HistGBRegressor`."""

    _kind = HistGBRegressor

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        eval_set: Any = None,
        eval_names: Any = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Any = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Fit the model."""
        return self._fit(locals())


class LGBMClassifier(ClassifierMixin, LGBMModel):
    """Takes the parameters of `lightgbm.LGBMClassifier`. `estimator_` is a `HistGBClassifier`."""

    _kind = HistGBClassifier
    classes_ = property(lambda self: self.booster_.get_estimator().classes_)
    n_classes_ = property(lambda self: len(self.classes_))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        eval_set: Any = None,
        eval_names: Any = None,
        eval_sample_weight: Any = None,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Any = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Fit the model."""
        return self._fit(locals())

    def predict(self, X: Any, *arguments: Any, **options: Any) -> Array:
        """Return the classes, unless the options ask for scores, leaves or contributions."""
        found, are_shares = self._predict_shares(X, *arguments, **options)
        return self.classes_[found.argmax(axis=1)] if are_shares else found

    def predict_proba(self, X: Any, *arguments: Any, **options: Any) -> Array:
        """Return the probabilities. As in LightGBM, a function as objective gives raw scores."""
        return self._predict_shares(X, *arguments, **options)[0]

    def decision_function(self, X: Any, **options: Any) -> Array:
        """Return the raw scores."""
        return super().predict(X, raw_score=True, **options)

    def _predict_shares(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
    ) -> tuple[Array, bool]:
        found = super().predict(
            X, raw_score, start_iteration, num_iteration, pred_leaf, pred_contrib
        )
        if raw_score or pred_leaf or pred_contrib or callable(self.objective_):
            return found, False
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found, True


class LGBMRanker(LGBMModel):
    """Takes the parameters of `lightgbm.LGBMRanker`. `estimator_` is a `HistGBRanker`."""

    _kind = HistGBRanker

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        group: Any = None,
        eval_set: Any = None,
        eval_names: Any = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Any = None,
        eval_at: Sequence[int] = (1, 2, 3, 4, 5),
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Any = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Fit the model. `group` has the number of rows in each query."""
        return self._fit(locals())


@cache
def _defaults() -> Mapping[str, Any]:
    parameters = signature(LGBMModel).parameters.values()
    return {each.name: each.default for each in parameters if each.kind == each.KEYWORD_ONLY}


def _holding(estimator: BaseHistGB, fitted: Fitted) -> BaseHistGB:
    estimator = copy.copy(estimator)
    estimator._keep(fitted)
    return estimator


def _read_earlier(model: Any, classes: list) -> Fitted | None:
    """Take one of these estimators, its booster, or anything that `from_lightgbm` takes."""
    if model is None:
        return None
    model = model.booster_ if isinstance(model, LGBMModel) else model
    estimator = model.get_estimator() if isinstance(model, Booster) else from_lightgbm(model)
    earlier, report = estimator._fitted()
    if earlier.classes is not None and np.array_equal(earlier.classes, range(len(classes))):
        earlier = replace(earlier, classes=np.array(classes))  # a booster only numbers them
    return Fitted(earlier, report)
