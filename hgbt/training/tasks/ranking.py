"""Targets that are grades of relevance, compared within queries."""

import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import column_or_1d

from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.losses.positions import DEFAULT_BIASES, BiasSettings
from hgbt.losses.ranking import CustomRankingLoss, LambdaRank, Pairwise, queries_of
from hgbt.metrics.gains import check_relevance, find_gains
from hgbt.model.side_inputs import SideInputs
from hgbt.table.checks import finite_numbers
from hgbt.table.labels import Labels
from hgbt.table.queries import encode_qid
from hgbt.table.sources import Source
from hgbt.training.rows import Dataset
from hgbt.training.splits import hold_out
from hgbt.training.tasks.base import Task

LOSSES = {"lambdarank": LambdaRank, "pairwise": Pairwise}


@dataclass(frozen=True, eq=False)
class Ranking(Task):
    gain: Any
    truncation: int | None
    normalize: bool
    position_regularization: float
    learning_rate: Any

    name = "ranking"

    def check_target(self, y: Any, name: str) -> Array:
        return check_relevance(column_or_1d(finite_numbers(y, name), warn=True), name)

    def encode_target(self, y: Array, labels: Labels, name: str) -> tuple[Self, Labels]:
        return self, replace(labels, y=y[None])

    def find_queries(self, source: Source, given: Dataset, side: SideInputs) -> Array:
        name, has_column = f"qid{given.suffix}", "qid" in side.columns
        if given.qid is not None:
            if has_column:
                raise ValueError(f"Give either {name} or qid_column, not both.")
            return encode_qid(given.qid, source.n_rows, name)
        ids = side.find_queries(source, f"fit needs {name}= too.")
        if not has_column and not given.suffix:
            warnings.warn(
                "fit got no qid, so it ranks all rows as one query. Pass qid=, or set qid_column.",
                stacklevel=2,
            )
        return ids

    def make_loss(self, labels: Labels) -> Loss:
        queries, y = queries_of(labels), labels.y[0]
        find_gains(y, self.gain, queries)  # which refuses labels that `score` could not value
        if labels.positions is not None and callable(self.loss):
            raise ValueError("position needs a built-in loss.")
        if callable(self.loss):
            return CustomRankingLoss(self.gain, self.loss, labels)
        n_mixed = np.count_nonzero(queries.highest(y) > -queries.highest(-y))
        if not labels.cluster.position(n_mixed)[1]:
            labels.cluster.warn(
                "No query has two rows with different labels, so there is no order to learn."
            )
        rate = self.learning_rate
        rate = float(rate) if isinstance(rate, Real) else DEFAULT_BIASES.learning_rate
        biases = BiasSettings(rate, self.position_regularization)
        return LOSSES[self.loss](self.gain, self.truncation, self.normalize, biases)

    def count_samples(self, labels: Labels) -> int:
        return len(queries_of(labels))

    def hold_out(self, labels: Labels, loss: Loss, size: float, seed: int) -> Array:
        queries = queries_of(labels)
        if labels.cluster.position(len(queries))[1] == 1:  # one query can only spare rows
            return super().hold_out(labels, loss, size, seed)
        strata = np.zeros(len(queries), np.intp)
        return hold_out(strata, size, seed, labels.cluster)[queries.of_row]
