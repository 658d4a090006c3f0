"""The classifier."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from hgbt.estimators.base import BaseHistGB
from hgbt.estimators.constraints import (
    DICT,
    FUNCTION,
    NONE,
    one_of,
)
from hgbt.estimators.dispatch import lazy_on_dask
from hgbt.estimators.parameters import estimator, parameter
from hgbt.jit.views import Array
from hgbt.training.tasks.classification import Classification, as_labels


@estimator
class HistGBClassifier(ClassifierMixin, BaseHistGB):
    """Gradient-boosted trees for two or more classes, grown on histograms.

    Parameters
    ----------
    loss : "log_loss" or function, default="log_loss"
        A function `f(y_true, raw)` gets each row's place in `classes_` and its raw scores, and
        returns gradients and hessians in the shape of `raw`.
    class_weight : dict, "balanced" or None, default=None
        A factor on the sample weights for each label. "balanced" is inverse to the class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of the rows of positive weight.

    Notes
    -----
    The other parameters and attributes are those of `HistGBRegressor`. Rows are held out from each
    class in proportion, and `monotonic_cst` needs exactly two classes.
    """

    loss: Any = parameter("log_loss", one_of("log_loss"), FUNCTION)
    _: KW_ONLY
    class_weight: Any = parameter(None, one_of("balanced"), DICT, NONE)

    _task = Classification
    classes_: ClassVar[Array]

    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None, n_iter: int | None = None) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns of training.
        offset : float or array-like, default=None
            Added to the raw score. Required if `fit` had one.
        n_iter : int, default=None
            Use only this many rounds.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Items of `classes_`.
        """
        return self._to_classes(self._predict(X, offset, n_iter, is_raw=True))

    @lazy_on_dask
    def predict_proba(self, X: Any, *, offset: Any = None, n_iter: int | None = None) -> Array:
        """Return probabilities of shape (n_samples, n_classes). The parameters are `predict`'s."""
        return self._predict(X, offset, n_iter, is_raw=False)

    @lazy_on_dask
    def decision_function(self, X: Any, *, offset: Any = None, n_iter: int | None = None) -> Array:
        """Return raw scores: of shape (n_samples,) for two classes, else (n_samples, n_classes)."""
        return self._predict(X, offset, n_iter, is_raw=True)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield what `predict` returns after each round."""
        yield from map(self._to_classes, self._predict_stages(X, offset, is_raw=True))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield what `predict_proba` returns after each round."""
        yield from self._predict_stages(X, offset, is_raw=False)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield what `decision_function` returns after each round."""
        yield from self._predict_stages(X, offset, is_raw=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy."""
        predicted = np.asarray(self.predict(X, offset=offset))  # Dask's is lazy
        return float(accuracy_score(as_labels(y), predicted, sample_weight=sample_weight))

    def _to_classes(self, scores: Array) -> Array:
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))
