"""Early stopping: which rows to hold out, and when scores on them say to stop."""

import math
from collections.abc import Callable

import numpy as np

from hgbt.runtime.cluster import Cluster
from hgbt.runtime.draws import derive, spread
from hgbt.runtime.views import Array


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


class EarlyStopping:
    """Keeps the scores, of which higher is better, and watches the last series."""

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
        self._first = len(earlier[-1])
        self.update()
        gap = abs(ceiling - self.scores[-1][0])  # a correlation, say, is NaN at the baseline
        self._margin = tol * gap if math.isfinite(gap) else tol

    def update(self) -> None:
        for scorer, scores in zip(self._scorers, self.scores, strict=True):
            scores.append(scorer())

    def should_stop(self) -> bool:
        recent = self._scores_from(max(self._first, len(self.scores[-1]) - self._patience - 1))
        return len(recent) > self._patience and not any(
            score > recent[0] + self._margin for score in recent[1:]
        )

    def rounds_past_best(self) -> int:
        """Count the rounds after the last that gained more than the margin."""
        scores, best = self._scores_from(self._first), 0
        for position, score in enumerate(scores):
            if score > scores[best] + self._margin:
                best = position
        return len(scores) - 1 - best

    def _scores_from(self, position: int) -> list[float]:
        return [-math.inf if math.isnan(score) else score for score in self.scores[-1][position:]]
