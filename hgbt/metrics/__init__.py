"""Ranking metrics by query, and scorers that find the queries."""

from hgbt.metrics.ranking import map_score, mrr_score, ndcg_score
from hgbt.metrics.scorers import map_scorer, mrr_scorer, ndcg_scorer

__all__ = ["map_score", "map_scorer", "mrr_score", "mrr_scorer", "ndcg_score", "ndcg_scorer"]
