"""What the estimators share: they convert arguments, call `training.fit` and keep the result."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags, check_random_state

from hgbt.estimators.callbacks import ScikitLearnCallbacks, progress_bar
from hgbt.estimators.dispatch import fit_on_cluster, is_distributed
from hgbt.estimators.explaining import ExplainingMixin
from hgbt.estimators.idle import warn_of_idle_parameters
from hgbt.estimators.parameters import (
    Parameters,
    check_members,
    check_parameters,
    declarations,
    estimator,
)
from hgbt.estimators.scoring import make_metrics
from hgbt.estimators.storing import StoringMixin
from hgbt.jit.views import Array
from hgbt.model.model import VALIDATION
from hgbt.predict.models import predict, predict_stages
from hgbt.table.labels import Labels
from hgbt.training.config import Config, pick
from hgbt.training.fit import Context, fit
from hgbt.training.progress import Callback
from hgbt.training.rows import Dataset
from hgbt.training.tasks.base import Task


@estimator
class BaseHistGB(Parameters, ExplainingMixin, StoringMixin, CallbackSupportMixin, BaseEstimator):
    __metadata_request__fit = {"groups": False}  # a search's groups are for its splitter
    _task: ClassVar[type[Task]]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            NaN and null are missing values. A frame's string and category columns are categorical.
        y : array-like of shape (n_samples,)
            The targets. The regressor also takes shape (n_samples, n_outputs).
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Rows of weight zero are as if absent.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            Rows to stop early on, in place of a share of X.
        offset, offset_val : float or array-like of shape (n_samples,) or (n_samples, n_outputs)
            Added to the raw score: the logarithm of an exposure, or another model's score.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter given as `validation_fraction`. Statistics stay out of a row's
            own group.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        train = Dataset(X, y, sample_weight, offset, groups)
        return self._fit(train, Dataset(X_val, y_val, sample_weight_val, offset_val, suffix="_val"))

    @with_callbacks
    def _fit(self, train: Dataset, validation: Dataset) -> Self:
        config = make_config(self)
        for each in config, *config.list_members():
            each.sampling.check()
        warn_of_idle_parameters(self)
        evals = self._check_sets(train, validation)
        start = self._fitted() if self._is_warm() else None
        if is_distributed(train.X):
            self._keep(fit_on_cluster(self, config, train, evals, start))
            return self
        callbacks: list[Callback] = [progress_bar(type(self).__name__)] if self.verbose else []
        if theirs := ScikitLearnCallbacks.of(self, train):
            callbacks.append(theirs.watch)
        self._keep(fit(config, train, evals, Context(callbacks=callbacks), start))
        if theirs:
            theirs.end_fit()
        return self

    def _is_warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _check_sets(self, train: Dataset, validation: Dataset) -> dict[str, Dataset]:
        """Return the sets to watch, by name."""
        evals = {} if validation.X is None else {VALIDATION: validation}
        others = validation.y, validation.sample_weight, validation.offset
        if not evals and any(value is not None for value in others):
            raise ValueError("Arguments that end in _val were passed to fit, but X_val is None.")
        for given in train, *evals.values():
            if given.y is None:
                raise ValueError(
                    f"{type(self).__name__} requires y{given.suffix} to be passed, but the target "
                    "y is None."
                )
        if evals and not self.early_stopping:
            raise ValueError("X_val and y_val are passed to fit while early_stopping is False.")
        return evals

    def _scorer_arguments(self, labels: Labels) -> dict[str, Any]:
        return {} if labels.weights is None else {"sample_weight": labels.weights}

    def _predict(self, X: Any, offset: Any, n_iter: int | None, is_raw: bool) -> Array:
        """Return raw scores, or what the link makes of them."""
        model = getattr(self, "_fitted_model", None) or self._fitted().model
        source = model.open(X, type(self).__name__)
        return predict(model, source, offset, n_iter, is_raw, self.n_jobs)

    def _predict_stages(self, X: Any, offset: Any, is_raw: bool) -> Iterator[Array]:
        source = self._open(X)
        return predict_stages(self._fitted_model, source, offset, is_raw, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def make_config(estimator: BaseHistGB) -> Config:
    """Check an estimator's parameters, and draw its seed."""
    parameters = {name: getattr(estimator, name) for name in declarations(type(estimator))}
    check_parameters(type(estimator), parameters)
    check_members(type(estimator), parameters["ensemble"])
    state = parameters.pop("random_state")
    seed = estimator._fit_report.seed if estimator._is_warm() else _draw_seed(state)
    task, metrics = pick(estimator._task, parameters), make_metrics(estimator, seed)
    return Config(parameters, task, seed, is_seeded=state is not None, metrics=metrics)


def _draw_seed(state: Any) -> int:
    return (
        _first_draw(state) if type(state) is int else int(check_random_state(state).randint(2**31))
    )


@lru_cache(maxsize=64)  # seeding takes 2% of a small fit, and a search repeats it
def _first_draw(seed: int) -> int:
    return _draw_seed(np.random.RandomState(seed))
