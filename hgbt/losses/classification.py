"""Log loss: one score for two classes, and a score for each class otherwise."""

from dataclasses import replace

import numpy as np
from scipy.special import entr, logit

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.team import Team
from hgbt.jit.vectors import maximum, minimum, where
from hgbt.jit.views import Array
from hgbt.losses.base import Loss, RowPass, weight_of
from hgbt.numeric.elementary import exp, log, softplus
from hgbt.table.labels import Labels

SMALLEST_SHARE = 1e-15
PURE_LEAF = 0.01  # the share of the doubt that is left even in a leaf of one class


def _log_shares(labels: Labels, n_classes: int) -> Array:
    shares = [labels.mean(labels.y[0] == label) for label in range(n_classes)]
    return np.log(np.maximum(shares, SMALLEST_SHARE))


def count_members(labels: Labels, n_outputs: int) -> Array:
    """Return each output's number of events, which for a rare class is about its rows."""
    if n_outputs == 1:  # a tenth of the time, in which all other threads would wait
        n_ones = np.count_nonzero(labels.y[0] == 1)
        counts = np.array([labels.n_rows - n_ones, n_ones])
    else:
        counts = np.bincount(labels.y[0].astype(np.intp), minlength=n_outputs)
    counts = labels.cluster.sum(counts)
    return (counts * (1 - counts / counts.sum()))[:n_outputs]


class _LogLoss(Loss):
    bounds_steps = True

    def count_events(self, labels: Labels) -> Array:
        return count_members(labels, self.n_outputs)

    @inline
    def shorten(self, step: float, mean: float) -> float:
        share = mean + step * mean * (1 - mean)  # of the class in the leaf
        share = maximum(PURE_LEAF * mean, minimum(1 - PURE_LEAF * (1 - mean), share))
        exact = log(share * (1 - mean) / (mean * (1 - share)))
        return exact if abs(exact) < abs(step) else step

    def with_offset(self, baseline: Array, labels: Labels, team: Team) -> Array:
        if labels.offset is None:
            return baseline
        start = baseline - [labels.mean(offset) for offset in labels.offset]
        return self.descend(start, labels, team, max_step=2.0)


class Logistic(_LogLoss):
    link = "logit"

    @inline
    def value(self, y: float, score: float, output: int) -> float:
        return softplus(score) - y * score

    @inline
    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        odds = exp(-abs(score))
        lesser = odds / (1 + odds)  # exact however small, unlike one minus the greater
        return where(score >= 0, (1 - y) - lesser, lesser - y), lesser * (1 - lesser)

    def baseline(self, labels: Labels, team: Team) -> Array:
        return self.with_offset(np.diff(_log_shares(labels, 2)), labels, team)


class CrossEntropy(Logistic):
    """For several labels of a row, each with a score of its own, and for targets from 0 to 1."""

    link = "sigmoid"

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs = n_outputs

    def check(self, labels: Labels, name: str) -> None:
        if len(outside := labels.y[(labels.y < 0) | (labels.y > 1)]):
            raise ValueError(
                f"loss='cross_entropy' requires {name} from 0 to 1; found {outside[0]}."
            )

    def baseline(self, labels: Labels, team: Team) -> Array:
        shares = np.clip([labels.mean(y) for y in labels.y], SMALLEST_SHARE, 1 - SMALLEST_SHARE)
        return self.with_offset(logit(shares), labels, team)

    def count_events(self, labels: Labels) -> Array:
        plain = replace(labels, weights=None)
        shares = np.array([plain.mean(y) for y in labels.y])
        variances = np.array([plain.mean(np.square(y - plain.mean(y))) for y in labels.y])
        return plain.total_weight * np.square(shares * (1 - shares)) / np.maximum(variances, 1e-30)

    def floor(self, labels: Labels) -> float:
        return float(np.mean([labels.mean(entr(y) + entr(1 - y)) for y in labels.y]))


class Softmax(_LogLoss):
    link = "softmax"

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes

    def baseline(self, labels: Labels, team: Team) -> Array:
        logs = _log_shares(labels, self.n_outputs)
        return self.with_offset(logs - logs.mean(), labels, team)

    @kernel
    def find_tops(self, rows: RowPass, begin: int, end: int, thread: int) -> tuple[Array, Array]:
        """Return each row's highest score, and zeros to add up its exponentials in."""
        tops, totals = rows.scratch[thread, 0][: end - begin], rows.scratch[thread, 1]
        for i in range(len(tops)):
            tops[i], totals[i] = -np.inf, 0.0
        for label in range(len(rows.scores)):
            scores = rows.scores[label][begin:end]
            for i in range(len(tops)):
                tops[i] = maximum(tops[i], scores[i])
        return tops, totals

    @kernel
    def fill_gradients(self, rows: RowPass, begin: int, end: int, thread: int) -> None:
        tops, totals = self.find_tops(rows, begin, end, thread)
        y, weights = rows.y[0][begin:end], rows.weights
        for label in range(len(rows.scores)):
            scores, powers = rows.scores[label][begin:end], rows.results[label][2 * begin :]
            for i in range(len(tops)):
                powers[i] = power = exp(scores[i] - tops[i])
                totals[i] += power
        for label in range(len(rows.scores)):
            grad_hess, shares = rows.results[label][2 * begin :], tops
            for i in range(len(tops)):  # apart from the next loop, so that both are vectorised
                shares[i] = grad_hess[i] / totals[i]
            for i in range(len(tops)):
                share, weight = shares[i], weight_of(weights, begin + i)
                grad_hess[2 * i] = weight * (share - where(y[i] == label, 1.0, 0.0))
                grad_hess[2 * i + 1] = weight * share * (1 - share)

    @kernel
    def fill_terms(self, rows: RowPass, begin: int, end: int, thread: int) -> None:
        tops, totals = self.find_tops(rows, begin, end, thread)
        y, terms, weights = rows.y[0][begin:end], rows.results[0][begin:end], rows.weights
        for label in range(len(rows.scores)):
            scores = rows.scores[label][begin:end]
            for i in range(len(tops)):
                totals[i] += exp(scores[i] - tops[i])
        for i in range(len(tops)):
            terms[i] = tops[i] - rows.scores[int(y[i]), begin + i]
        for i in range(len(tops)):
            terms[i] = weight_of(weights, begin + i) * (terms[i] + log(totals[i]))
