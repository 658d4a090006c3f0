"""Metrics of a classifier, from its raw scores."""

from collections.abc import Callable

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.vectors import maximum
from hgbt.jit.views import Array
from hgbt.table.labels import Labels

AUC, AVERAGE_PRECISION = range(2)
ACTUAL, PREDICTED, CORRECT = range(3)  # the weights that are counted for each class
UNWEIGHTED = np.empty(0)


def bind_area(labels: Labels, label: int, kind: int) -> Callable[[Array], float]:
    """Return a function of the rows' scores, which gives an area for one class against the rest."""
    is_positive, weights = labels.y[0] == label, labels.weights
    sides = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)

    def in_order(scores: Array, rows: Array) -> tuple[Array, Array]:
        if weights is None:
            return np.sort(scores.take(rows)), UNWEIGHTED
        rows = rows.take(scores.take(rows).argsort())
        return scores.take(rows), weights.take(rows)

    return lambda scores: _area(*in_order(scores, sides[0]), *in_order(scores, sides[1]), kind)


@kernel
def _area(
    positives: Array, positive_weights: Array, negatives: Array, negative_weights: Array, kind: int
) -> float:
    """Lower a threshold through both sorted lists. Tied scores pass it together.

    threshold      .9   .7   .4   .2
    positives       1    1    .    1     passing
    negatives       .    1    1    .
    pairs in order  0   1.5   2    0     of 3 x 2, so the AUC is 3.5 / 6
    """
    i, j, true, false, pairs, precisions = len(positives), len(negatives), 0.0, 0.0, 0.0, 0.0
    while i or j:
        threshold = maximum(positives[i - 1] if i else -np.inf, negatives[j - 1] if j else -np.inf)
        new_true = new_false = 0.0
        while i and not positives[i - 1] < threshold:
            i -= 1
            new_true += positive_weights[i] if len(positive_weights) else 1.0
        while j and not negatives[j - 1] < threshold:
            j -= 1
            new_false += negative_weights[j] if len(negative_weights) else 1.0
        pairs += new_false * (true + 0.5 * new_true)
        true, false = true + new_true, false + new_false
        precisions += new_true * true / (true + false) if new_true else 0.0
    if not (true and (false or kind == AVERAGE_PRECISION)):
        return np.nan
    return pairs / (true * false) if kind == AUC else precisions / true


def count_outcomes(labels: Labels, scores: Array) -> Array:
    """Return the weight of the rows that are each class, are predicted as it, and both."""
    counts = np.zeros((3, max(2, len(scores))))
    _count(labels.y[0], UNWEIGHTED if labels.weights is None else labels.weights, scores, counts)
    return counts


@kernel
def _count(y: Array, weights: Array, scores: Array, counts: Array) -> None:
    for row in range(len(y)):
        actual, predicted = int(y[row]), int(len(scores) == 1 and scores[0, row] > 0)
        for label in range(1, len(scores)):
            if scores[label, row] > scores[predicted, row]:
                predicted = label
        weight = weights[row] if len(weights) else 1.0
        counts[ACTUAL, actual] += weight
        counts[PREDICTED, predicted] += weight
        counts[CORRECT, actual] += weight * (actual == predicted)


def accuracy(counts: Array) -> float:
    return float(counts[CORRECT].sum() / counts[ACTUAL].sum())


def balanced_accuracy(counts: Array) -> float:
    present = counts[:, counts[ACTUAL] > 0]
    return float(np.mean(present[CORRECT] / present[ACTUAL]))


def macro_f1(counts: Array) -> float:
    present = counts[:, counts.any(axis=0)]
    scores = 2 * present[CORRECT] / (present[ACTUAL] + present[PREDICTED])
    return float(scores.mean()) if len(scores) else 0.0


def f1(counts: Array) -> float:
    """Return that of the second of two classes, or else the mean over the classes."""
    return macro_f1(counts[:, 1:] if counts.shape[1] == 2 else counts)
