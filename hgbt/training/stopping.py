"""The rules by which scores stop a fit, and pick the rounds to keep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hgbt.boosting.booster import ScoredRows
from hgbt.boosting.evidence import Bulk, rests_on_few_rows
from hgbt.model.model import LOSS, TRAIN
from hgbt.training.metrics import NegativeLoss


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


class StoppingRule:
    """Never stops. Subclasses read the scores that a `Monitor` appends to."""

    needs_all_rounds = False  # whether it remembers more than the scores, which a checkpoint lacks

    def update(self) -> None:
        """Take note of a round's scores."""

    def should_stop(self) -> bool:
        return False

    def rounds_past_best(self) -> int:
        """Count the rounds that the model should drop."""
        return 0


class EarlyStopping(StoppingRule):
    def __init__(self, curve: Curve, patience: int) -> None:
        self._curve, self._patience = curve, patience

    def should_stop(self) -> bool:
        return self._curve.has_stalled(self._patience)

    def rounds_past_best(self) -> int:
        return self._curve.rounds_past_best()


class ScorerStopping(EarlyStopping):
    """For a user's score, which may be flat or coarse, as an F1 is while no row is positive.

    While the score does not rise, the fit goes on as long as the loss falls. Training rows' loss
    always does, so there it is heeded only until the score first gains.
    """

    def __init__(self, curve: Curve, patience: int, loss: Curve, is_held_out: bool) -> None:
        super().__init__(curve, patience)
        self._loss, self._is_held_out = loss, is_held_out

    def _has_gained(self) -> bool:
        return self._curve.best() > self._curve.first

    def should_stop(self) -> bool:
        if not super().should_stop():
            return False
        reference, *recent = self._curve.scores[-self._patience - 1 :]
        is_rising = any(score > reference for score in recent)  # but by less than the user's `tol`
        is_trusted = self._has_gained() and (is_rising or not self._is_held_out)
        return is_trusted or self._loss.has_stalled(self._patience)

    def rounds_past_best(self) -> int:
        by_loss = self._loss.rounds_past_best()
        if not self._has_gained():
            return by_loss
        # Of rounds with the same score, the loss picks one.
        scores, by_score = self._curve.scores, super().rounds_past_best()
        return by_loss if scores[-1 - by_loss] == scores[-1 - by_score] else by_score


class BulkStopping(EarlyStopping):
    """For a loss that a few extreme rows may make up, so that it stalls by their chance alone.

    If they do when it stalls, the other rows decide from then on: the fit goes on while their loss
    clearly falls.
    """

    def __init__(self, curve: Curve, patience: int, held_out: Sequence[ScoredRows]) -> None:
        super().__init__(curve, patience)
        self._held_out, self._n_idle, self._n_past_best = held_out, 0, 0
        self._bulk: Bulk | None = None

    def update(self) -> None:
        if not self._bulk:
            if super().should_stop() and rests_on_few_rows(self._held_out):
                self._bulk, self._n_past_best = Bulk(self._held_out), super().rounds_past_best()
                self.needs_all_rounds = True
        elif self._bulk.has_gained():
            self._n_idle = self._n_past_best = 0
        else:
            self._n_idle, self._n_past_best = self._n_idle + 1, self._n_past_best + 1

    def should_stop(self) -> bool:
        return self._n_idle >= self._patience if self._bulk else super().should_stop()

    def rounds_past_best(self) -> int:
        return self._n_past_best if self._bulk else super().rounds_past_best()


@dataclass(frozen=True)
class Patience:
    """How a fit is to stop early."""

    n_rounds: int
    tol: float
    set_name: str  # of the rows that decide
    may_doubt: bool  # whether to go on where a few extreme rows hide what the others gain

    def make_rule(
        self, series: Mapping[str, list[float]], folds: Sequence[ScoredRows]
    ) -> StoppingRule:
        """Stop by the first of a set's series, each of which ends in the score at the start."""
        metric, first = next(iter(series)), len(series[LOSS]) - 1
        is_held_out = self.set_name != TRAIN
        loss = Curve(series[LOSS], first, self.tol, NegativeLoss().find_ceiling(folds))
        if metric != LOSS:
            curve = Curve(series[metric], first, self.tol, 0.0)
            return ScorerStopping(curve, self.n_rounds, loss, is_held_out)
        # Without the rows of its rare events, a fit would only learn that they never happen.
        has_tails = not folds[0].loss.bounds_steps and folds[0].labels.queries is None
        if is_held_out and self.may_doubt and has_tails:
            return BulkStopping(loss, self.n_rounds, folds)
        return EarlyStopping(loss, self.n_rounds)
