"""The classifier."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d

from hgbt.estimators.base import BaseHistGB, estimator
from hgbt.estimators.dispatch import lazy_on_dask
from hgbt.estimators.inputs import check_weights
from hgbt.estimators.parameters import COMMON_CONSTRAINTS, DICT, FUNCTION, NONE, one_of
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.classification import Logistic, Softmax
from hgbt.losses.custom import ClassLoss
from hgbt.model.link import Link
from hgbt.table.columns import NUMBER_TYPES, factorize, is_missing, kind_of
from hgbt.table.frames import words_of
from hgbt.table.labels import Labels

MAX_CLASSES = 10_000
MANY_CLASSES = 100  # beyond which classes of under two rows each are taken for a continuous target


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

    loss: Any = "log_loss"
    _: KW_ONLY
    class_weight: Any = None

    _constraints = COMMON_CONSTRAINTS | {
        "loss": [one_of("log_loss"), FUNCTION],
        "class_weight": [one_of("balanced"), DICT, NONE],
    }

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
        return float(accuracy_score(_as_labels(y), predicted, sample_weight=sample_weight))

    def _to_classes(self, scores: Array) -> Array:
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def _check_target(self, y: Any, name: str) -> Array:
        if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu":
            return y
        return column_or_1d(_as_labels(y, name), warn=True, input_name=name)

    def _encode_target(self, y: Array, labels: Labels, learns: bool, name: str) -> Labels:
        codes, distinct = factorize(y)
        _check_labels(distinct, name)
        counts = np.bincount(
            codes if labels.weights is None else codes[labels.weights > 0], minlength=len(distinct)
        )
        present = [label for label, count in zip(distinct, counts.tolist(), strict=True) if count]
        if learns:
            classes = sorted(set().union(*labels.cluster.gather(present)))
            _check_class_count(len(classes), int(labels.cluster.sum(counts.sum())))
            is_text = y.dtype.kind == "O" and isinstance(classes[0], str)
            self.classes_ = np.array(
                classes, y.dtype if is_text or y.dtype.kind not in "OU" else None
            )
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in present if label not in numbers]:
            raise ValueError(f"{name} has classes that training did not: {unknown[:10]}.")
        encoded = np.array([numbers.get(label, 0) for label in distinct], np.float64)[codes]
        labels = replace(labels, y=encoded[None])
        return labels if self.class_weight is None else self._weigh_classes(labels, numbers)

    def _weigh_classes(self, labels: Labels, numbers: dict) -> Labels:
        codes = labels.y[0].astype(np.intp)
        if isinstance(self.class_weight, Mapping):
            strangers = [label for label in self.class_weight if label not in numbers]
            # A fold may lack a rare class, but then every class that it has is named.
            if strangers and any(label not in self.class_weight for label in numbers):
                raise ValueError(
                    f"class_weight names {strangers}, but the classes are {list(numbers)}."
                )
            given = [self.class_weight.get(label, 1) for label in numbers]
            factors = check_weights(given, len(numbers), "class_weight")
            if factors is None or np.count_nonzero(factors) < 2:
                raise ValueError("class_weight must leave two classes with a weight above zero.")
        else:
            counted = codes if labels.weights is None else codes[labels.weights > 0]
            counts = labels.cluster.sum(np.bincount(counted, minlength=len(numbers)))
            factors = counts.sum() / (len(numbers) * np.maximum(counts, 1))
        return replace(
            labels, weights=factors[codes] * (1 if labels.weights is None else labels.weights)
        )

    def _count_outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _choose_loss(self, labels: Labels) -> tuple[Loss, Link]:
        n_outputs = self._count_outputs()
        if n_outputs > 1 and self.monotonic_cst is not None:
            raise ValueError("monotonic_cst is not supported for multiclass classification.")
        link = Link("logit" if n_outputs == 1 else "softmax")
        if callable(self.loss):
            return ClassLoss(self.loss, n_outputs), link
        return Logistic() if n_outputs == 1 else Softmax(n_outputs), link

    def _strata(self, labels: Labels) -> Array:
        return labels.y[0].astype(np.intp)


def _as_labels(y: Any, name: str = "y") -> Any:
    """Make an array in which every label keeps its kind and its value."""
    if np.ma.is_masked(y):
        raise ValueError(f"Input {name} has masked labels, which are missing.")
    if sparse.issparse(y):
        return y  # for scikit-learn to refuse
    if (words := words_of(y)) is not None:
        return words
    labels = np.asarray(y)  # scikit-learn would turn nullable integers and booleans into floats
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        # or NaN would become the class "nan"
        _check_labels(list(set(np.array(y, object).flat)), name)
    if labels.dtype.kind == "O" and NUMBER_TYPES.issuperset(map(type, labels.flat)):
        return np.array(labels.tolist())
    return labels


def _check_labels(distinct: list, name: str) -> None:
    for label in distinct:
        if is_missing(label) or label in (np.inf, -np.inf):
            raise ValueError(f"Input {name} contains NaN, infinity or a missing label: {label!r}.")
        if kind_of(label) == "level" and not isinstance(label, str | bytes):
            raise ValueError(f"Unknown label type: {name} holds {label!r}; convert it to strings.")
        if isinstance(label, float | np.floating) and label != int(label):
            raise ValueError(
                f"Unknown label type: continuous. {name} holds {label!r}; use HistGBRegressor."
            )
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise ValueError(f"Unknown label type: {name} mixes strings and numbers.")


def _check_class_count(n_classes: int, n_rows: int) -> None:
    if not n_rows:
        raise ValueError("sample_weight is zero for every row; some weight must be non-zero.")
    if n_classes == 1:
        raise ValueError("y has only one class among the rows of positive weight; two are needed.")
    if n_classes > MAX_CLASSES or n_classes > max(MANY_CLASSES, n_rows / 2):
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,} rows, and looks continuous; use "
            f"HistGBRegressor for such targets. The limit is {MAX_CLASSES:,} classes."
        )
