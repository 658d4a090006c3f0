"""What the estimators share: they convert arguments, call `training.fit` and keep the result."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags, check_random_state

from hgbt.estimators.callbacks import ScikitLearnCallbacks, progress_bar
from hgbt.estimators.constraints import real
from hgbt.estimators.dispatch import fit_on_cluster, is_distributed
from hgbt.estimators.explaining import ExplainingMixin
from hgbt.estimators.idle import warn_of_idle_parameters
from hgbt.estimators.keywords import list_equivalents, names_equivalents
from hgbt.estimators.parameters import (
    Parameters,
    check_members,
    check_parameters,
    declarations,
    estimator,
)
from hgbt.estimators.scoring import make_metrics
from hgbt.estimators.sets import gather_sets
from hgbt.estimators.storing import StoringMixin
from hgbt.jit.views import Array
from hgbt.model.model import Fitted
from hgbt.predict.models import predict, predict_stages
from hgbt.table.labels import Labels
from hgbt.training.config import Config, pick
from hgbt.training.fit import Context, fit
from hgbt.training.history import as_users_see
from hgbt.training.progress import Callback
from hgbt.training.refit import refit_leaves
from hgbt.training.rows import Dataset
from hgbt.training.tasks.base import Task


@estimator
class BaseHistGB(Parameters, ExplainingMixin, StoringMixin, CallbackSupportMixin, BaseEstimator):
    __metadata_request__fit = {"groups": False}  # a search's groups are for its splitter
    _task: ClassVar[type[Task]]
    _set_items: ClassVar[tuple[str, ...]] = "X", "y", "sample_weight", "offset", "loss_data"

    @names_equivalents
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
        loss_data: Any = None,
        loss_data_val: Any = None,
        eval_sets: Mapping[str, Any] | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            NaN and null are missing values. A frame's string and category columns are categorical.
        y : array-like of shape (n_samples,)
            The targets. Several targets or labels have shape (n_samples, n_outputs), and some of
            those may be missing.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Rows of weight zero are as if absent.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            Rows to stop early on, in place of a share of X.
        offset, offset_val : float or array-like of shape (n_samples,) or (n_samples, n_outputs)
            Added to the raw score: the logarithm of an exposure, or another model's score.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter given as `validation_fraction`. Statistics stay out of a row's
            own group.
        loss_data, loss_data_val : array-like with an item or a row for each row, default=None
            For a function as loss that has a parameter `data`. It gets those of the rows at hand.
        eval_sets : dict, default=None
            More rows to score after each round, by name: `(X, y)`, `(X, y, sample_weight)` or a
            dict of such arguments. With `early_stopping=True`, the last stops the fit.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        train = Dataset(X, y, sample_weight, offset, groups, loss_data=loss_data)
        validation = Dataset(
            X_val, y_val, sample_weight_val, offset_val, loss_data=loss_data_val, suffix="_val"
        )
        return self._fit(train, validation, eval_sets)

    @with_callbacks
    def _fit(self, train: Dataset, validation: Dataset, eval_sets: Any) -> Self:
        config = make_config(self)
        needs_folds = config.task.calibrates_on or config.features.are_cross_fitted
        warn_of_idle_parameters(self, ["validation_fraction"] if needs_folds else [])
        evals = gather_sets(self, train, validation, eval_sets)
        start = self._fitted() if self._is_warm() else None
        if is_distributed(train.X):
            self._keep(fit_on_cluster(self, config, train, evals, start))
            return self
        with ExitStack() as stack:
            callbacks: list[Callback] = []
            if self.verbose:
                callbacks.append(stack.enter_context(progress_bar(type(self).__name__)))
            if theirs := ScikitLearnCallbacks.of(self, train):
                callbacks.append(theirs.watch)
            context = Context(callbacks=callbacks, search_callbacks=callbacks)
            self._keep(fit(config, train, evals, context, start))
        if theirs:
            theirs.end_fit()
        return self

    def refit_leaves(
        self, X: Any, y: Any, sample_weight: Any = None, *, decay_rate: float = 0.9, **others: Any
    ) -> Self:
        """Return a copy with the same splits, whose leaves have moved towards new rows.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`
            The new rows.
        decay_rate : float, default=0.9
            The share of its old value that a leaf keeps. A leaf that no row reaches keeps it all.
        **others : `offset`, and for the ranker `qid` and `position`
            As in `fit`.

        Returns
        -------
        model : object
            A fitted estimator. This one stays as it was.
        """
        if not real("[0, 1]").fits(decay_rate):
            raise ValueError(f"decay_rate must be a number from 0 to 1; got {decay_rate!r}.")
        if unknown := others.keys() - {
            *self._set_items,
            *["position"] * ("qid" in self._set_items),
        }:
            raise TypeError(f"refit_leaves got unexpected arguments: {sorted(unknown)}.")
        (model, report), rows = self._fitted(), Dataset(X, y, sample_weight, **others)
        config = make_config(self).with_values(**report.chosen)
        refitted = copy.copy(self)
        refitted._keep(Fitted(refit_leaves(config, model, rows, decay_rate), report))
        return refitted

    @property
    def history_(self) -> dict[str, dict[str, Array]]:
        """Each watched set's values of each metric: the baseline's, and one for each round run."""
        return as_users_see(self._fitted().report.history)

    def set_params(self, **params: Any) -> Self:
        """Set some parameters, as in any scikit-learn estimator."""
        unknown = sorted(params.keys() - vars(self).keys())
        if unknown and (advice := list_equivalents(unknown, ())):
            raise ValueError(f"Invalid parameters {unknown} for {self!r}.{advice}")
        return super().set_params(**params)

    def _is_warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _scorer_arguments(self, scoring: Any, labels: Labels) -> dict[str, Any]:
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
    task = pick(estimator._task, parameters)
    metrics = make_metrics(estimator, task, seed)
    config = Config(parameters, task, seed, is_seeded=state is not None, metrics=metrics)
    for each in config, *config.list_members():
        each.sampling.check()
    return config


def _draw_seed(state: Any) -> int:
    return (
        _first_draw(state) if type(state) is int else int(check_random_state(state).randint(2**31))
    )


@lru_cache(maxsize=64)  # seeding takes 2% of a small fit, and a search repeats it
def _first_draw(seed: int) -> int:
    return _draw_seed(np.random.RandomState(seed))
