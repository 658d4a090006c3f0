"""Scorers for scikit-learn's searches, which never take many queries for one."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import UNUSED

from hgbt.jit.views import Array
from hgbt.metrics.ranking import check_options, map_score, mrr_score, ndcg_score
from hgbt.model.model import Model, view_of

HOW_TO_PASS_QID = (
    "Pass qid= here. In GridSearchCV or cross_validate, either call "
    "sklearn.set_config(enable_metadata_routing=True) and pass qid= to the search, or keep the "
    "ids in a column of X and name it in HistGBRanker(qid_column=...)."
)


def ndcg_scorer(
    k: int | None = None, *, gain: Any = "exponential", no_relevant: float | str = 1.0
) -> QueryScorer:
    """Return a scorer of `ndcg_score`, to pass as `scoring`. See there for the parameters.

    It takes the queries from `qid`, which it requests under metadata routing, or else from the
    ranker's `qid_column`.
    """
    check_options(k, no_relevant)
    return QueryScorer(ndcg_score, {"k": k, "gain": gain, "no_relevant": no_relevant})


def map_scorer(k: int | None = None, *, no_relevant: float | str = 1.0) -> QueryScorer:
    """Return a scorer of `map_score`, which finds the queries as `ndcg_scorer` does."""
    check_options(k, no_relevant)
    return QueryScorer(map_score, {"k": k, "no_relevant": no_relevant})


def mrr_scorer(k: int | None = None, *, no_relevant: float | str = 1.0) -> QueryScorer:
    """Return a scorer of `mrr_score`, which finds the queries as `ndcg_scorer` does."""
    check_options(k, no_relevant)
    return QueryScorer(mrr_score, {"k": k, "no_relevant": no_relevant})


class QueryScorer(BaseEstimator):
    """A metric as a scorer. `BaseEstimator` is the public way to metadata requests."""

    __metadata_request__score = {"qid": True, "estimator": UNUSED}

    def __init__(self, metric: Callable[..., float], options: dict[str, Any]) -> None:
        self.metric, self.options = metric, options

    def score(
        self, estimator: Any, X: Any, y: Any, *, qid: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the metric of the estimator's predictions."""
        qid = _find_qid(estimator, X) if qid is None else qid
        scores = estimator.predict(X)
        return self.metric(y, scores, qid=qid, sample_weight=sample_weight, **self.options)

    __call__ = score

    def _accept_sample_weight(self) -> bool:
        """With routing off, a search asks this of every scorer in a dict."""
        return True

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"{self.metric.__name__}r({options})"


def _find_qid(estimator: Any, X: Any) -> Any:
    """Ask the ranker at the heart of an estimator, showing it X as it would receive it."""
    if isinstance(estimator, Pipeline):
        return _find_qid(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    if hasattr(estimator, "best_estimator_"):
        return _find_qid(estimator.best_estimator_, X)
    if (
        hasattr(estimator, "__hgbt_view__")
        and (model := view_of(estimator).model).task == "ranking"
    ):
        return queries_to_score(model, X)
    raise ValueError(f"A ranking scorer needs each row's query. {HOW_TO_PASS_QID}")


def queries_to_score(model: Model, X: Any) -> Array:
    return model.side.find_queries(model.open(X), f"it needs one to score too. {HOW_TO_PASS_QID}")
