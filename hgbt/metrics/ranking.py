"""NDCG, MAP and MRR: each is a measure of a query over its ideal, averaged over the queries."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from hgbt.jit.team import Team, lone_team
from hgbt.jit.views import Array
from hgbt.metrics.gains import check_relevance, find_gains
from hgbt.metrics.measures import DiscountedGain, Measure, ReciprocalRank, SummedPrecision
from hgbt.table.queries import Queries, encode_qid


def ndcg_score(
    y_true: Any,
    y_score: Any,
    *,
    qid: Any = None,
    k: int | None = None,
    gain: Any = "exponential",
    no_relevant: float | str = 1.0,
    sample_weight: Any = None,
) -> float:
    """Return the mean over queries of the normalised discounted cumulative gain.

    Tied rows are averaged over all their orders, so the order of the rows never matters.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Relevance: zero or positive, and higher is better.
    y_score : array-like of shape (n_samples,)
        The highest score of a query ranks first.
    qid : array-like of shape (n_samples,)
        Each row's query: ids of any type, in any order. None is one query, with a warning.
    k : int, default=None
        Count only this many positions of each query.
    gain : {"exponential", "linear"}, list or function, default="exponential"
        A label's worth: `2**y - 1`, `y`, `gain[y]` or `gain(y)`.
    no_relevant : float or "skip", default=1.0
        What a query with no relevant row counts as: 1 in LightGBM, 0 in scikit-learn.
    sample_weight : array-like of shape (n_samples,), default=None
        A query weighs the mean of its rows' weights. Rows of weight zero are as if absent.

    Returns
    -------
    score : float
        From 0 to 1; higher is better.
    """
    return _average(DiscountedGain, y_true, y_score, qid, k, gain, no_relevant, sample_weight)


def map_score(
    y_true: Any,
    y_score: Any,
    *,
    qid: Any = None,
    k: int | None = None,
    no_relevant: float | str = 1.0,
    sample_weight: Any = None,
) -> float:
    """Return the mean average precision. The parameters are those of `ndcg_score`.

    A row is relevant if its label is positive. A query's precisions at its relevant rows in the
    first `k` positions are summed, and divided by the most such rows that there could be.
    """
    return _average(SummedPrecision, y_true, y_score, qid, k, np.sign, no_relevant, sample_weight)


def mrr_score(
    y_true: Any,
    y_score: Any,
    *,
    qid: Any = None,
    k: int | None = None,
    no_relevant: float | str = 1.0,
    sample_weight: Any = None,
) -> float:
    """Return the mean reciprocal rank. The parameters are those of `ndcg_score`.

    A query counts one over the rank of its first row with a positive label, or zero past `k`.
    """
    return _average(ReciprocalRank, y_true, y_score, qid, k, np.sign, no_relevant, sample_weight)


def check_options(k: Any, no_relevant: Any) -> None:
    if k is not None and (isinstance(k, bool) or not isinstance(k, Integral) or k < 1):
        raise ValueError(f"k must be an int of at least 1, or None; got {k!r}.")
    if (
        not (isinstance(no_relevant, Real) and 0 <= float(no_relevant) <= 1)
        and no_relevant != "skip"
    ):
        raise ValueError(f"no_relevant must be from 0 to 1, or 'skip'; got {no_relevant!r}.")


def _average(
    measure: type[Measure],
    y_true: Any,
    y_score: Any,
    qid: Any,
    k: int | None,
    gain: Any,
    no_relevant: float | str,
    sample_weight: Any,
) -> float:
    check_options(k, no_relevant)
    y, scores = check_relevance(y_true, "y_true"), _check_column(y_score, "y_score")
    weights = np.ones(len(y)) if sample_weight is None else _check_weights(sample_weight)
    check_consistent_length(y, scores, weights)
    if qid is None:
        warnings.warn("No qid was given, so all rows are scored as one query.", stacklevel=3)
    ids = np.zeros(len(y), np.intp) if qid is None else encode_qid(qid, len(y))
    y, scores, weights, ids = (array[weights > 0] for array in (y, scores, weights, ids))
    return bind_average(measure, y, scores, ids, weights, k, gain, no_relevant, lone_team())()


def bind_average(
    measure: type[Measure],
    y: Array,
    scores: Array,
    ids: Array,
    weights: Array,
    k: int | None,
    gain: Any,
    no_relevant: float | str,
    team: Team,
) -> Callable[[], float]:
    """Return a function that gives the mean over the queries, at the scores as they then are."""
    queries = Queries(ids)
    gains, weights = find_gains(y, gain, queries), queries.mean(weights)
    job, ideal = measure(queries, gains, scores, k, team), measure.ideal(queries, gains, k, team)
    if no_relevant == "skip":
        if not ideal.any():
            raise ValueError("No query has a relevant row, so no_relevant='skip' leaves none.")
        weights, no_relevant = weights * (ideal > 0), 0.0
    shares = np.full(len(queries), float(no_relevant))

    def average() -> float:
        np.divide(job.compute(), ideal, shares, where=ideal > 0)
        return float(np.average(np.minimum(shares, 1), weights=weights))

    return average


def _check_column(values: Any, name: str) -> Array:
    return column_or_1d(check_array(values, dtype=np.float64, ensure_2d=False, input_name=name))


def _check_weights(sample_weight: Any) -> Array:
    weights = _check_column(sample_weight, "sample_weight")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must be zero or positive, and not zero for every row.")
    return weights
