"""Targets that are labels of two or more classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.classification import CrossEntropy, Logistic, Softmax
from hgbt.losses.custom import ClassLoss
from hgbt.losses.ordinal import Ordinal
from hgbt.model.link import Link
from hgbt.model.model import TRAIN, Model
from hgbt.table.checks import check_weights, numbers_with_gaps
from hgbt.table.columns import NUMBER_TYPES, factorize, is_missing, kind_of
from hgbt.table.frames import order_of, words_of
from hgbt.table.labels import Labels
from hgbt.training.tasks.base import Task

MAX_CLASSES = 10_000
MANY_CLASSES = 100  # beyond which classes of under two rows each are taken for a continuous target


@dataclass(frozen=True, eq=False)
class Classification(Task):
    class_weight: Any
    monotonic_cst: Any
    class_order: Any
    classes: Array | None = None

    name = "classification"

    def reading(self, y: Any) -> Classification:
        given = self.loss, self.class_weight, self.monotonic_cst
        if (
            len(shape := y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2
            and shape[1] > 1
        ):
            return Multilabel(*given, None)
        if self.loss != "ordinal":
            return self
        return OrderedClasses(*given, order_of(y) if self.class_order is None else self.class_order)

    def check_target(self, y: Any, name: str) -> Array:
        if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu":
            return y
        return column_or_1d(as_labels(y, name), warn=True, input_name=name)

    def encode_target(self, y: Array, labels: Labels, name: str) -> tuple[Self, Labels]:
        codes, distinct = factorize(y)
        _check_labels(distinct, name)
        present, n_rows = distinct, len(codes)
        if labels.weights is not None:
            counted = codes[labels.weights > 0]
            present = [distinct[code] for code in np.flatnonzero(np.bincount(counted)).tolist()]
            n_rows = len(counted)
        if (classes := self.classes) is None:
            found = sorted(set().union(*labels.cluster.gather(present)))
            _check_class_count(len(found), int(labels.cluster.sum(np.array(n_rows))))
            is_text = y.dtype.kind == "O" and isinstance(found[0], str)
            classes = np.array(found, y.dtype if is_text or y.dtype.kind not in "OU" else None)
        numbers = {label: number for number, label in enumerate(classes.tolist())}
        if unknown := [label for label in present if label not in numbers]:
            raise ValueError(f"{name} has classes that training did not: {unknown[:10]}.")
        encoded = np.array([numbers.get(label, 0) for label in distinct], np.float64)[codes]
        labels = replace(labels, y=encoded[None])
        if self.class_weight is not None:
            labels = self._weigh_classes(labels, numbers)
        return replace(self, classes=classes), labels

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

    def continuing(self, model: Model) -> Self:
        if model.link.name == "sigmoid":
            raise ValueError(f"y has one column, but had {model.n_targets} in training.")
        return replace(self, classes=model.classes)

    @property
    def n_outputs(self) -> int:
        assert self.classes is not None
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def known_classes(self) -> Array | None:
        return self.classes

    def make_loss(self, labels: Labels) -> Loss:
        n_outputs = self.n_outputs
        if n_outputs > 1 and self.monotonic_cst is not None:
            raise ValueError("monotonic_cst is not supported for multiclass classification.")
        if callable(self.loss):
            return ClassLoss(self.loss, n_outputs)
        return Logistic() if n_outputs == 1 else Softmax(n_outputs)

    def find_strata(self, labels: Labels, loss: Loss) -> Array:
        return labels.y[0].astype(np.intp)


class OrderedClasses(Classification):
    """`classes` are sorted, as scikit-learn's metrics need, whatever their order is."""

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def family(self) -> str:
        return "ordinal"

    @property
    def calibrates_on(self) -> str | None:
        return TRAIN

    def make_loss(self, labels: Labels) -> Loss:
        assert self.classes is not None
        classes = self.classes.tolist()
        if self.class_order is None and isinstance(classes[0], str | bytes):
            raise ValueError(
                f"loss='ordinal' does not know the order of the classes {classes[:10]}. Give "
                "class_order, or make y an ordered categorical."
            )
        order = classes if self.class_order is None else list(self.class_order)
        if all(isinstance(label, str) for label in order) and set(classes) <= {*range(len(order))}:
            order = list(map(sorted(order).index, order))  # cross_val_predict numbers the classes
        if unknown := [label for label in classes if order.count(label) != 1]:
            raise ValueError(f"class_order lacks or repeats these classes of y: {unknown[:10]}.")
        return Ordinal.of(np.argsort(np.argsort(list(map(order.index, classes)))), labels)

    def make_link(self, loss: Any) -> Link:
        return Link(
            family=self.family, cuts=tuple(loss.cuts[1:-1]), ranks=tuple(loss.ranks.tolist())
        )

    def calibrate(self, model: Model, loss: Any, labels: Labels, scores: Array) -> Model:
        return replace(model, link=model.link._replace(cuts=loss.find_cuts(labels, scores)))


class Multilabel(Classification):
    """y has a column of zeros and ones for each label. The `classes` are the columns' numbers."""

    def check_target(self, y: Any, name: str) -> Array:
        return read_labels(y, name)

    def encode_target(self, y: Array, labels: Labels, name: str) -> tuple[Self, Labels]:
        if self.loss != "log_loss" or self.class_weight is not None:
            raise ValueError("Several labels need loss='log_loss', and no class_weight.")
        if self.classes is not None and y.shape[1] != len(self.classes):
            raise ValueError(
                f"{name} has {y.shape[1]} columns, but had {len(self.classes)} in training."
            )
        labels = replace(labels, y=np.ascontiguousarray(y.T))
        labels = labels.with_gaps_filled(lambda values, own: own.mean(values), name)
        return replace(self, classes=np.arange(y.shape[1])), labels

    def continuing(self, model: Model) -> Self:
        return replace(self, classes=np.arange(model.n_targets))

    @property
    def n_outputs(self) -> int:
        assert self.classes is not None
        return len(self.classes)

    def make_loss(self, labels: Labels) -> Loss:
        return CrossEntropy(self.n_outputs)

    def find_strata(self, labels: Labels, loss: Loss) -> Array:
        return Task.find_strata(self, labels, loss)


def read_labels(y: Any, name: str) -> Array:
    """Return zeros and ones in a column for each of several labels, and NaN for a gap."""
    y = numbers_with_gaps(y.toarray() if sparse.issparse(y) else y, name)
    if y.ndim != 2 or len(others := y[(y != 0) & (y != 1) & (y == y)]):
        found = f"the shape {y.shape}" if y.ndim != 2 else others[0]
        raise ValueError(
            f"With several labels, {name} needs a column of zeros and ones for each; found "
            f"{found}. For several targets of more classes, use MultiOutputClassifier."
        )
    return y


def as_labels(y: Any, name: str = "y") -> Any:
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
