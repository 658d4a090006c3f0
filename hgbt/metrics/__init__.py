"""Ranking metrics by query, scorers that find the queries, and the concordance of risks."""

from hgbt.metrics.concordance import concordance_score
from hgbt.metrics.ranking import map_score, mrr_score, ndcg_score
from hgbt.metrics.scorers import map_scorer, mrr_scorer, ndcg_scorer

__all__ = [
    "concordance_score",
    "map_score",
    "map_scorer",
    "mrr_score",
    "mrr_scorer",
    "ndcg_score",
    "ndcg_scorer",
]
