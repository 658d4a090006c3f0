"""The estimator of times to an event."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from hgbt.estimators.base import BaseHistGB
from hgbt.estimators.constraints import AUTO, NONE, integer, one_of
from hgbt.estimators.dispatch import lazy_on_dask
from hgbt.estimators.parameters import estimator, parameter
from hgbt.jit.views import Array
from hgbt.metrics.concordance import concordance_score
from hgbt.model.survival import TIMES, StepFunction, find_hazards
from hgbt.table.checks import finite_numbers
from hgbt.training.config import MAX_LEAVES
from hgbt.training.tasks.survival import Survival


@estimator
class HistGBSurvival(BaseHistGB):
    """Gradient-boosted trees for times to an event, some of which are censored.

    Parameters
    ----------
    loss : {"cox", "aft"}, default="cox"
        Proportional hazards, or accelerated failure time with log-logistic times.
    max_leaf_nodes : int, "auto" or None, default=8
        Fewer than in the other estimators, since a censored time tells little.

    Notes
    -----
    The other parameters and attributes are those of `HistGBRegressor`. `y` is a structured array or
    a frame of whether the event happened, the time, and perhaps the time of a late entry.
    """

    loss: Any = parameter("cox", one_of("cox", "aft"))
    _: KW_ONLY
    max_leaf_nodes: int | str | None = parameter(8, integer(2, MAX_LEAVES), AUTO, NONE)

    _task = Survival

    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None, n_iter: int | None = None) -> Array:
        """Predict risks. A row of higher risk tends to have its event sooner.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns of training.
        offset : float or array-like of shape (n_samples,), default=None
            Added to the risk. Required if `fit` had one.
        n_iter : int, default=None
            Use only this many rounds.

        Returns
        -------
        risk : ndarray of shape (n_samples,)
            The logarithm of the relative hazard or, under "aft", minus that of the median time.
        """
        return self._predict(X, offset, n_iter, is_raw=True)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield what `predict` returns after each round."""
        yield from self._predict_stages(X, offset, is_raw=True)

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None, offset: Any = None
    ) -> Array:
        """Predict each row's chance of having had no event, as time goes by.

        Parameters
        ----------
        X, offset : as in `predict`
        return_array : bool, default=False
            Return the values at `unique_times_`, in place of functions.
        times : array-like of shape (n_times,), default=None
            Return the values at these times.

        Returns
        -------
        survival : ndarray of shape (n_samples,) or (n_samples, n_times)
            Step functions, which take times and have the arrays `x` and `y`; or their values.
        """
        values = np.exp(-self._find_hazards(X, times, offset))
        return values if return_array or times is not None else self._to_functions(values, 1.0)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None, offset: Any = None
    ) -> Array:
        """Return minus the logarithm of what `predict_survival_function` does."""
        values = self._find_hazards(X, times, offset)
        return values if return_array or times is not None else self._to_functions(values, 0.0)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the concordance; see `hgbt.metrics.concordance_score`."""
        return concordance_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    @property
    def unique_times_(self) -> Array:
        """The distinct times of the rows that the trees were grown on, in order."""
        if not (found := self._fitted().model.calibration):
            raise AttributeError("A model has its curves only when its fit has ended.")
        return found[TIMES]

    def _find_hazards(self, X: Any, times: Any, offset: Any) -> Array:
        own = self.unique_times_
        times = own if times is None else finite_numbers(np.ravel(times), "times").clip(min=0)
        return find_hazards(self._fitted_model, np.asarray(self.predict(X, offset=offset)), times)

    def _to_functions(self, values: Array, before: float) -> Array:
        return np.fromiter((StepFunction(self.unique_times_, y, before) for y in values), object)
