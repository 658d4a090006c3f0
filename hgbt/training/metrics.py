"""What a metric is: a score of some rows, as the model grows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from hgbt.boosting.booster import Growing, ScoredRows
from hgbt.jit.views import Array
from hgbt.losses.ordinal import Ordinal
from hgbt.model.link import Link
from hgbt.model.model import Model
from hgbt.training.rows import Rows

LEAST_LOG_LOSS = 0.01  # that counts as left, or separable classes would gain for ever

Scorer = Callable[[], float]


class WatchedSet(NamedTuple):
    """One set of rows of one booster."""

    name: str
    rows: Rows
    booster: Growing
    start: Model
    scored: ScoredRows

    def take(self, rows: Array) -> WatchedSet:
        return self._replace(rows=self.rows.take(rows), scored=self.scored.take(rows))

    def of_target(self, target: int) -> WatchedSet:
        read, labels = self.scored.scores.read, self.scored.labels.of_target(target)
        scored = replace(self.scored, labels=labels).computed_by(
            lambda: read()[target : target + 1]
        )
        return self._replace(scored=scored)

    def link(self) -> Link:
        """Ordered classes get their cuts when the fit ends. Until then, these rows give them."""
        rows, link = self.scored, self.start.link
        if not isinstance(rows.loss, Ordinal):
            return link
        return link._replace(cuts=rows.loss.find_cuts(rows.labels, rows.scores.read()))

    def model(self) -> Model:
        """Return the model as it stands, which takes longer than reading the scores."""
        return replace(self.start, forest=self.booster.forest(), link=self.link())


class Metric(Protocol):
    def bind(self, watched: WatchedSet) -> Scorer:
        """Return a function that gives a set's score as it stands."""


class NegativeLoss:
    def bind(self, watched: WatchedSet) -> Scorer:
        return self.bind_rows([watched.scored])

    def bind_rows(self, folds: Sequence[ScoredRows]) -> Scorer:
        n_folds = len(folds)
        terms = [
            (factor, each.scores.bind_mean_loss(target))
            for each in folds
            for factor, target in _weigh_targets(each)
        ]
        return lambda: -sum(factor * mean_loss() for factor, mean_loss in terms) / n_folds

    def find_ceiling(self, folds: Sequence[ScoredRows]) -> float:
        """Return the score of a perfect model."""
        ceiling = fmean(
            -sum(factor * _floor(each, target) for factor, target in _weigh_targets(each))
            for each in folds
        )
        return (
            ceiling + LEAST_LOG_LOSS
            if folds[0].loss.link in ("logit", "softmax", "sigmoid")
            else ceiling
        )


def _floor(rows: ScoredRows, target: int | None) -> float:
    return rows.loss.floor(rows.labels if target is None else rows.labels.of_target(target))


def _weigh_targets(rows: ScoredRows) -> list[tuple[float, int | None]]:
    """Weigh several targets so that each has the same loss at the baseline, whatever its unit."""
    n_targets = len(rows.labels.y)
    if n_targets == 1 or rows.loss.is_custom:
        return [(1.0, None)]
    first, targets = rows.at_baseline().scores, rows.labels.list_targets()
    if rows.loss.link == "sigmoid":  # shares have no unit
        return [(1 / len(targets), each) for each in targets]
    losses = np.array([first.bind_mean_loss(each)() - _floor(rows, each) for each in targets])
    factors = np.divide(
        losses.mean() / len(losses), losses, np.zeros(len(losses)), where=losses > 0
    )
    return list(zip(factors.tolist(), targets, strict=True))
