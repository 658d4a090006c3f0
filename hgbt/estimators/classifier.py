"""The classifier."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from hgbt.estimators.base import BaseHistGB
from hgbt.estimators.constraints import (
    DICT,
    FUNCTION,
    LIST,
    NONE,
    one_of,
)
from hgbt.estimators.dispatch import lazy_on_dask
from hgbt.estimators.parameters import estimator, parameter
from hgbt.jit.views import Array
from hgbt.training.tasks.classification import Classification, as_labels, read_labels


@estimator
class HistGBClassifier(ClassifierMixin, BaseHistGB):
    """Gradient-boosted trees for two or more classes, or several labels, grown on histograms.

    Parameters
    ----------
    loss : "log_loss", "ordinal" or function, default="log_loss"
        "ordinal" learns one score for ordered classes. A function `f(y_true, raw)` gets each row's
        place in `classes_` and its raw scores, and returns gradients and hessians in their shape.
    class_order : list, default=None
        For "ordinal": the classes from low to high. By default, the order of y's type, or of its
        numbers.
    class_weight : dict, "balanced" or None, default=None
        A factor on the sample weights for each label. "balanced" is inverse to the class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of the rows of positive weight, or the numbers of y's several columns.

    Notes
    -----
    The other parameters and attributes are those of `HistGBRegressor`. Rows are held out from each
    class in proportion, and `monotonic_cst` needs two classes, ordered ones, or labels.
    """

    loss: Any = parameter("log_loss", one_of("log_loss", "ordinal"), FUNCTION)
    _: KW_ONLY
    class_weight: Any = parameter(None, one_of("balanced"), DICT, NONE)
    class_order: Any = parameter(None, LIST, NONE)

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
            Items of `classes_`. With several labels, zeros and ones in a column for each.
        """
        return self._to_classes(self._predict(X, offset, n_iter, is_raw=True))

    @lazy_on_dask
    def predict_proba(self, X: Any, *, offset: Any = None, n_iter: int | None = None) -> Array:
        """Return probabilities of shape (n_samples, n_classes). The parameters are `predict`'s."""
        return self._predict(X, offset, n_iter, is_raw=False)

    @lazy_on_dask
    def decision_function(self, X: Any, *, offset: Any = None, n_iter: int | None = None) -> Array:
        """Return raw scores: one a row for two or ordered classes, and else one for each class."""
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
        """Return the accuracy. With several labels, all of a row's known ones must be right."""
        predicted = np.asarray(self.predict(X, offset=offset))  # Dask's is lazy
        if predicted.ndim == 2:
            y = read_labels(y, "y")
            y = np.where(np.isnan(y), predicted, y).astype(int)
        return float(accuracy_score(as_labels(y), predicted, sample_weight=sample_weight))

    def _to_classes(self, scores: Array) -> Array:
        if (link := self._link()).name == "sigmoid":
            return (scores > 0).astype(np.int64)
        if link.family:
            scores = link.apply(scores[None])
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.loss == "log_loss"
        return tags
