"""The ranker."""

import inspect
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.metadata_routing import get_routing_for_object

from hgbt.boosting.stopping import hold_out
from hgbt.estimators.base import BaseHistGB, estimator
from hgbt.estimators.dispatch import lazy_on_dask
from hgbt.estimators.inputs import finite_numbers
from hgbt.estimators.parameters import (
    BOOL,
    COLUMN,
    COMMON_CONSTRAINTS,
    FUNCTION,
    LIST,
    NONE,
    integer,
    one_of,
)
from hgbt.estimators.training import Given
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.ranking import CustomRankingLoss, LambdaRank, Pairwise, queries_of
from hgbt.metrics.gains import GAINS, check_relevance, find_gains
from hgbt.metrics.ranking import ndcg_score
from hgbt.metrics.scorers import HOW_TO_PASS_QID
from hgbt.model.link import Link
from hgbt.table.labels import Labels
from hgbt.table.queries import encode_qid
from hgbt.table.sources import Source, find_column, naming

LOSSES = {"lambdarank": LambdaRank, "pairwise": Pairwise}


@estimator
class HistGBRanker(BaseHistGB):
    """Gradient-boosted trees that put the rows of each query in order of relevance.

    Parameters
    ----------
    loss : {"lambdarank", "pairwise"} or function, default="lambdarank"
        The log loss of each pair of rows with different labels: weighted by the change in NDCG
        if they swapped, or unweighted. A function `f(y_true, raw)` or `f(y_true, raw, qid)`
        returns gradients and hessians.
    gain : {"exponential", "linear"}, list or function, default="exponential"
        A label's worth in NDCG: `2**y - 1`, `y`, `gain[y]` or `gain(y)`.
    truncation : int or None, default=30
        A pair counts only if one of its rows ranks this high. None takes all pairs.
    normalize : bool, default=True
        Damp the queries that pull hardest and, under "lambdarank", pairs whose scores lie far
        apart.
    qid_column : int or str, default=None
        The column of X that holds the query ids, in place of `qid`. It is no feature.

    Notes
    -----
    The other parameters and the attributes are those of `HistGBRegressor`. Here
    `validation_fraction` and `early_stopping="auto"` count queries, and `scoring="loss"` watches
    the NDCG less one.
    """

    loss: Any = "lambdarank"
    _: KW_ONLY
    gain: Any = "exponential"
    truncation: int | None = 30
    normalize: bool = True
    qid_column: int | str | None = None

    _constraints = COMMON_CONSTRAINTS | {
        "loss": [one_of(*LOSSES), FUNCTION],
        "gain": [one_of(*GAINS), LIST, FUNCTION],
        "truncation": [integer(1), NONE],
        "normalize": [BOOL],
        "qid_column": [COLUMN, NONE],
    }
    _STATE = (*BaseHistGB._STATE, "_needs_qid")
    __metadata_request__fit = {"qid": True}
    __metadata_request__score = {"qid": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            NaN and null are missing values. A frame's string and category columns are categorical.
        y : array-like of shape (n_samples,)
            Relevance: zero or positive, and higher is better.
        sample_weight : array-like of shape (n_samples,), default=None
            A pair weighs the geometric mean of its rows. Rows of weight zero are as if absent.
        qid : array-like of shape (n_samples,), default=None
            Each row's query: ids of any type, in any order. Without it or `qid_column`, all rows
            are one query, with a warning.
        X_val, y_val, sample_weight_val, qid_val : like X, y, sample_weight and qid, default=None
            Queries to stop early on, in place of a share of those in X.
        offset, offset_val : float or array-like of shape (n_samples,), default=None
            Added to the score, such as that of an earlier ranker.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter given as `validation_fraction`, in place of the queries.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if qid_val is not None and X_val is None:
            raise ValueError("qid_val was passed to fit, but X_val is None.")
        return self._fit(
            Given(X, y, sample_weight, offset, groups, qid),
            Given(X_val, y_val, sample_weight_val, offset_val, qid=qid_val, suffix="_val"),
        )

    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None, n_iter: int | None = None) -> Array:
        """Score the rows. Within a query, a higher score ranks first.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns of training.
        offset : float or array-like of shape (n_samples,), default=None
            Added to the score. Required if `fit` had one.
        n_iter : int, default=None
            Use only this many rounds.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The scores, in the order of the rows.
        """
        return self._predict(X, offset, n_iter, is_raw=True)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield what `predict` returns after each round."""
        yield from self._predict_stages(X, offset, is_raw=True)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, offset: Any = None
    ) -> float:
        """Return the mean NDCG of whole queries under this model's `gain`.

        `qid` is required if `fit` had one. See `hgbt.metrics.ndcg_score` for the rest.
        """
        qid, scores = self._qid_of(X) if qid is None else qid, self.predict(X, offset=offset)
        return ndcg_score(y, scores, qid=qid, gain=self.gain, sample_weight=sample_weight)

    def _qid_of(self, X: Any) -> Array:
        """Return the queries of rows that came without `qid`. The scorers call this too."""
        return self._implied_qid(self._open(X), f"it needs one to score too. {HOW_TO_PASS_QID}")

    def _implied_qid(self, source: Source, advice: str) -> Array:
        if "qid" in self._side_columns:
            with naming(source, self._side_columns["qid"]):
                column = source.column(self._side_columns["qid"])
            ids = column.values
            if column.distinct is not None:
                ids = np.fromiter([*column.distinct, None], object)[ids]
            return encode_qid(ids, source.n_rows, "qid_column")
        if self._needs_qid:
            raise ValueError(f"The model was fitted with qid, so {advice}")
        return np.zeros(source.n_rows, np.intp)

    def _find_side_columns(self, source: Source) -> dict[str, int]:
        columns = super()._find_side_columns(source)
        if self.qid_column is not None:
            columns["qid"] = find_column(source, self.qid_column, "qid_column")
        return columns

    def _find_queries(self, source: Source, given: Given, learns: bool) -> Array:
        name, has_column = f"qid{given.suffix}", "qid" in self._side_columns
        if given.qid is not None:
            if has_column:
                raise ValueError(f"Give either {name} or qid_column, not both.")
            self._needs_qid = True
            return encode_qid(given.qid, source.n_rows, name)
        if learns:
            self._needs_qid = False
        ids = self._implied_qid(source, f"fit needs {name}= too.")
        if not has_column and not given.suffix:
            warnings.warn(
                "fit got no qid, so it ranks all rows as one query. Pass qid=, or set qid_column.",
                stacklevel=2,
            )
        return ids

    def _check_target(self, y: Any, name: str) -> Array:
        return check_relevance(column_or_1d(finite_numbers(y, name), warn=True), name)

    def _encode_target(self, y: Array, labels: Labels, learns: bool, name: str) -> Labels:
        return replace(labels, y=y[None])

    def _count_outputs(self) -> int:
        return 1

    def _choose_loss(self, labels: Labels) -> tuple[Loss, Link]:
        queries, y = queries_of(labels), labels.y[0]
        find_gains(y, self.gain, queries)  # which refuses labels that `score` could not value
        if callable(self.loss):
            return CustomRankingLoss(self.gain, self.loss, labels), Link()
        n_mixed = np.count_nonzero(queries.highest(y) > -queries.highest(-y))
        if not labels.cluster.position(n_mixed)[1]:
            labels.cluster.warn(
                "No query has two rows with different labels, so there is no order to learn."
            )
        return LOSSES[self.loss](self.gain, self.truncation, self.normalize), Link()

    def _count_samples(self, labels: Labels) -> int:
        return len(queries_of(labels))

    def _hold_out(self, labels: Labels, size: float, seed: int) -> Array:
        queries = queries_of(labels)
        if labels.cluster.position(len(queries))[1] == 1:  # one query can only spare rows
            return super()._hold_out(labels, size, seed)
        strata = np.zeros(len(queries), np.intp)
        return hold_out(strata, size, seed, labels.cluster)[queries.of_row]

    def _scorer_arguments(self, labels: Labels) -> dict[str, Any]:
        takes_qid = self.scoring is None or (
            callable(self.scoring)
            and (
                "qid" in inspect.signature(self.scoring).parameters
                or get_routing_for_object(self.scoring).consumes("score", ["qid"])
            )
        )
        return super()._scorer_arguments(labels) | ({"qid": labels.queries} if takes_qid else {})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
