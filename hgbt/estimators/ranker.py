"""The ranker."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

from sklearn.utils import Tags
from sklearn.utils.metadata_routing import get_routing_for_object

from hgbt.estimators.base import BaseHistGB
from hgbt.estimators.constraints import (
    BOOL,
    COLUMN,
    FUNCTION,
    LIST,
    NON_NEGATIVE,
    NONE,
    integer,
    key_of,
    one_of,
)
from hgbt.estimators.dispatch import lazy_on_dask
from hgbt.estimators.keywords import names_equivalents
from hgbt.estimators.parameters import estimator, parameter
from hgbt.jit.views import Array
from hgbt.metrics.gains import GAINS
from hgbt.metrics.ranking import ndcg_score
from hgbt.metrics.scorers import queries_to_score
from hgbt.table.labels import Labels
from hgbt.training.rows import Dataset
from hgbt.training.tasks.ranking import LOSSES, Ranking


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
    position_regularization : float, default=0.0
        An L2 penalty, for each row, on the biases of the `position` argument of `fit`.
    qid_column : int or str, default=None
        The column of X that holds the query ids, in place of `qid`. It is no feature.

    Notes
    -----
    The other parameters and the attributes are those of `HistGBRegressor`. Here
    `validation_fraction` and `early_stopping="auto"` count queries, and `scoring="loss"` watches
    the NDCG less one.
    """

    loss: Any = parameter("lambdarank", key_of(LOSSES), FUNCTION)
    _: KW_ONLY
    gain: Any = parameter("exponential", one_of(*GAINS), LIST, FUNCTION)
    truncation: int | None = parameter(30, integer(1), NONE)
    normalize: bool = parameter(True, BOOL)
    position_regularization: float = parameter(0.0, NON_NEGATIVE)
    qid_column: int | str | None = parameter(None, COLUMN, NONE)

    _task = Ranking
    _set_items = "X", "y", "qid", "sample_weight", "offset", "loss_data"
    __metadata_request__fit = {"qid": True}
    __metadata_request__score = {"qid": True}

    @names_equivalents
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
        position: Any = None,
        loss_data: Any = None,
        loss_data_val: Any = None,
        eval_sets: Mapping[str, Any] | None = None,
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
        position : array-like of shape (n_samples,), default=None
            Where each row was shown, if the labels are clicks. Each position then gets a bias of
            its own in training, which predictions leave out.
        loss_data, loss_data_val : array-like with an item or a row for each row, default=None
            For a function as loss that has a parameter `data`.
        eval_sets : dict, default=None
            More rows to score after each round, by name: `(X, y, qid)`, or a dict of arguments.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if qid_val is not None and X_val is None:
            raise ValueError("qid_val was passed to fit, but X_val is None.")
        return self._fit(
            Dataset(X, y, sample_weight, offset, groups, qid, position, loss_data),
            Dataset(
                X_val,
                y_val,
                sample_weight_val,
                offset_val,
                qid=qid_val,
                loss_data=loss_data_val,
                suffix="_val",
            ),
            eval_sets,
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
        qid = queries_to_score(self._fitted().model, X) if qid is None else qid
        scores = self.predict(X, offset=offset)
        return ndcg_score(y, scores, qid=qid, gain=self.gain, sample_weight=sample_weight)

    def _scorer_arguments(self, scoring: Any, labels: Labels) -> dict[str, Any]:
        takes_qid = scoring is None or (
            callable(scoring)
            and (
                "qid" in inspect.signature(scoring).parameters
                or get_routing_for_object(scoring).consumes("score", ["qid"])
            )
        )
        return super()._scorer_arguments(scoring, labels) | (
            {"qid": labels.queries} if takes_qid else {}
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
