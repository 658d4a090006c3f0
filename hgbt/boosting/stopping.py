"""Early stopping: which rows to hold out, and when scores on them say to stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hgbt.boosting.booster import Tracked
from hgbt.boosting.evidence import Bulk, rests_on_few_rows
from hgbt.jit.views import Array
from hgbt.numeric.cluster import Cluster
from hgbt.numeric.draws import derive, spread


def hold_out(strata: Array, size: float | int, seed: int, cluster: Cluster) -> Array:
    """Mark a share or a number of items, from each stratum in proportion, but never all of one."""
    n_strata = int(cluster.max(strata.max(initial=0))) + 1
    counts = np.bincount(strata, minlength=n_strata)
    before, totals = cluster.position(counts)
    n_total = int(totals.sum())
    n_wanted = int(size) if isinstance(size, int | np.integer) else int(np.ceil(size * n_total))
    room = np.maximum(totals - 1, 0)
    if n_wanted >= n_total or not room.any():
        raise ValueError(
            f"validation_fraction={size} leaves too little to train on, with n_samples={n_total}. "
            "Lower it, or set early_stopping=False."
        )
    ideal = totals * (n_wanted / n_total)
    quotas = np.minimum(ideal.astype(np.int64), room)
    neediest = np.argsort(quotas - ideal, kind="stable")
    quotas[neediest[(quotas < room)[neediest]][: n_wanted - quotas.sum()]] += 1
    is_held = np.zeros(len(strata), bool)
    for stratum in np.flatnonzero(quotas).tolist():
        sizes = (
            int(quotas[stratum]),
            int(totals[stratum]),
            int(before[stratum]),
            int(counts[stratum]),
        )
        is_held[np.flatnonzero(strata == stratum)[spread(derive(seed, stratum), *sizes)]] = True
    return is_held


@dataclass
class Curve:
    """A score after each round, of which higher is better."""

    scores: list[float]
    first: int  # the first that this fit made; those before are a warm start's
    tol: float
    ceiling: float  # the score of a perfect model

    def _is_gain(self, score: float, reference: float) -> bool:
        """Measure a gain against the lesser of the gain so far and what is left to gain.

        Outliers inflate what is left, and one dominant effect the gain so far.
        """
        if not math.isfinite(reference):  # as a correlation is at the baseline
            return score > -math.inf and not reference > 0
        origin = next(filter(math.isfinite, self.scores))
        scale = min(abs(reference - origin), abs(self.ceiling - reference))
        return score > reference + self.tol * scale

    def has_stalled(self, patience: int) -> bool:
        reference, *recent = self.scores[max(self.first, len(self.scores) - patience - 1) :]
        return len(recent) >= patience and not any(self._is_gain(s, reference) for s in recent)

    def best(self) -> int:
        """Return the place of the last score that was a gain."""
        best = self.first
        for place in range(best + 1, len(self.scores)):
            if self._is_gain(self.scores[place], self.scores[best]):
                best = place
        return best

    def rounds_past_best(self) -> int:
        return len(self.scores) - 1 - self.best()


class EarlyStopping:
    """Keeps a series of scores for each scorer, and stops when the last series stalls."""

    def __init__(
        self,
        scorers: list[Callable[[], float]],
        earlier: list[list[float]],
        n_iter_no_change: int,
        tol: float,
        ceiling: float,
    ) -> None:
        """`earlier` are a warm start's scores before its last; `ceiling` is the perfect score."""
        self._scorers, self.scores, self._patience = scorers, earlier, int(n_iter_no_change)
        self._curve = Curve(earlier[-1], len(earlier[-1]), tol, ceiling)
        self.update()

    def update(self) -> None:
        for scorer, scores in zip(self._scorers, self.scores, strict=True):
            scores.append(scorer())

    def restore(self, scores: list[list[float]]) -> None:
        """Take over the scores of an interrupted run of the same fit."""
        for own, saved in zip(self.scores, scores, strict=True):
            own[:] = saved

    def should_stop(self) -> bool:
        return self._curve.has_stalled(self._patience)

    def rounds_past_best(self) -> int:
        """Count the rounds that the model should drop."""
        return self._curve.rounds_past_best()


class ScorerStopping(EarlyStopping):
    """For a user's score, which may be flat or coarse, as an F1 is while no row is positive.

    While the score does not rise, the fit goes on as long as the loss falls. Training rows' loss
    always does, so there it is heeded only until the score first gains.
    """

    def __init__(self, *arguments: Any, by_loss: EarlyStopping, is_held_out: bool) -> None:
        super().__init__(*arguments)
        self._by_loss, self._is_held_out = by_loss, is_held_out

    def update(self) -> None:
        super().update()
        if len(self.scores[-1]) > self._curve.first + 1:
            self._by_loss.update()

    def _has_gained(self) -> bool:
        return self._curve.best() > self._curve.first

    def should_stop(self) -> bool:
        if not super().should_stop():
            return False
        reference, *recent = self.scores[-1][-self._patience - 1 :]
        is_rising = any(score > reference for score in recent)  # but by less than the user's `tol`
        is_trusted = self._has_gained() and (is_rising or not self._is_held_out)
        return is_trusted or self._by_loss.should_stop()

    def rounds_past_best(self) -> int:
        by_loss = self._by_loss.rounds_past_best()
        if not self._has_gained():
            return by_loss
        # Of rounds with the same score, the loss picks one.
        scores, by_score = self.scores[-1], super().rounds_past_best()
        return by_loss if scores[-1 - by_loss] == scores[-1 - by_score] else by_score


class BulkStopping(EarlyStopping):
    """For a loss that a few extreme rows may make up, so that it stalls by their chance alone.

    If they do when it stalls, the other rows decide from then on: the fit goes on while their loss
    clearly falls.
    """

    def __init__(self, *arguments: Any, held_out: Sequence[Tracked]) -> None:
        self._held_out, self._n_idle, self._n_past_best = held_out, 0, 0
        self.bulk: Bulk | None = None
        super().__init__(*arguments)

    def update(self) -> None:
        super().update()
        if not self.bulk:
            if super().should_stop() and rests_on_few_rows(self._held_out):
                self.bulk, self._n_past_best = Bulk(self._held_out), super().rounds_past_best()
        elif self.bulk.has_gained():
            self._n_idle = self._n_past_best = 0
        else:
            self._n_idle, self._n_past_best = self._n_idle + 1, self._n_past_best + 1

    def should_stop(self) -> bool:
        return self._n_idle >= self._patience if self.bulk else super().should_stop()

    def rounds_past_best(self) -> int:
        return self._n_past_best if self.bulk else super().rounds_past_best()
