"""Harrell's concordance, in n log n."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.views import Array
from hgbt.table.checks import check_length, check_weights, finite_numbers
from hgbt.table.lifetimes import read_lifetimes

TIED_RISKS = 1e-8  # as in scikit-survival


def concordance_score(y_true: Any, risk: Any, *, sample_weight: Any = None) -> float:
    """Return the share of comparable pairs of rows in which the riskier one has its event first.

    Parameters
    ----------
    y_true : structured array or frame of event and time, and perhaps entry
        A row with an event is compared with each row that was then at risk and did not have one.
    risk : array-like of shape (n_samples,)
        Equal risks count a half.
    sample_weight : array-like of shape (n_samples,), default=None
        A pair weighs the product of its rows' weights.

    Returns
    -------
    score : float
        NaN if no pair is comparable.
    """
    y, risk = read_lifetimes(y_true, "y_true"), finite_numbers(risk, "risk").ravel()
    check_length(risk, len(y), "risk")
    weights = check_weights(sample_weight, len(y), "sample_weight")
    return bind_concordance(y["time"], y["event"], y["entry"], weights)(risk)


def bind_concordance(
    times: Array, events: Any, entries: Array | None, weights: Array | None
) -> Callable[[Array], float]:
    """Go back in time. A row joins those at risk at its time, and leaves them at its entry."""
    n_rows = len(times)
    weights = np.ones(n_rows) if weights is None else weights
    failed = np.flatnonzero(events)
    late = failed[:0] if entries is None else np.flatnonzero(entries > -np.inf)
    rows = np.concatenate([np.arange(n_rows), late, failed])
    moments = np.concatenate(
        [times, times[:0] if entries is None else entries[late], times[failed]]
    )
    # At one moment: censored rows join, and late ones leave; events are compared; they join.
    turns = np.repeat([0, 0, 1], [n_rows, len(late), len(failed)])
    turns[failed] = 2
    order = np.lexsort((turns, -moments))
    signs = np.repeat([1, -1, 0], [n_rows, len(late), len(failed)])[order]
    rows = rows[order]

    def score(risks: Array) -> float:
        ordered, ranks = np.unique(risks, return_inverse=True)
        lower = ordered.searchsorted(ordered - TIED_RISKS)
        upper = ordered.searchsorted(ordered + TIED_RISKS, "right")
        tree = np.zeros(len(ordered) + 1)
        return _count_pairs(rows, signs, weights, ranks, lower, upper, tree)

    return score


@kernel
def _count_pairs(
    rows: Array, signs: Array, weights: Array, ranks: Array, lower: Array, upper: Array, tree: Array
) -> float:
    """`tree` is Fenwick's: it sums the weights at risk below any rank in log n steps."""
    agreeing, compared, at_risk, n_at_risk = 0.0, 0.0, 0.0, 0
    for i in range(len(rows)):
        weight, rank = weights[rows[i]], ranks[rows[i]]
        if signs[i]:
            at_risk, n_at_risk = at_risk + signs[i] * weight, n_at_risk + signs[i]
            place = rank + 1
            while place < len(tree):
                tree[place] += signs[i] * weight
                place += place & -place
        elif n_at_risk:
            agreeing += (
                0.5 * weight * (_sum_below(tree, lower[rank]) + _sum_below(tree, upper[rank]))
            )
            compared += weight * at_risk
    return agreeing / compared if compared else np.nan


@kernel
def _sum_below(tree: Array, rank: int) -> float:
    total = 0.0
    while rank:
        total += tree[rank]
        rank &= rank - 1
    return total
