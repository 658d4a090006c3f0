"""The regressor."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils import Tags, column_or_1d

from hgbt.estimators.base import BaseHistGB, by_row, estimator
from hgbt.estimators.dispatch import lazy_on_dask
from hgbt.estimators.inputs import finite_numbers
from hgbt.estimators.parameters import COMMON_FORMS, FUNCTION, LEVEL, LEVELS, NONE, one_of, real
from hgbt.model.link import Link
from hgbt.objectives.base import Labels, Loss
from hgbt.objectives.custom import CustomLoss
from hgbt.objectives.log_link import Gamma, LogLink, Poisson, Tweedie
from hgbt.objectives.regression import Huber, Quantile, SquaredError
from hgbt.runtime.views import Array

LOSSES = "squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"


@estimator
class HistGBRegressor(RegressorMixin, BaseHistGB):
    loss: Any = "squared_error"
    _: KW_ONLY
    quantile: Any = None
    huber_delta: float | str = "auto"
    tweedie_power: float = 1.5

    _forms = COMMON_FORMS | {
        "loss": [one_of(*LOSSES), FUNCTION],
        "quantile": [LEVEL, LEVELS, NONE],
        "huber_delta": [one_of("auto"), real("(0, inf)")],
        "tweedie_power": [real("[1, 2]")],
    }

    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None, n_iter: int | None = None) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns of training.
        offset : float or array-like, default=None
            Added to the raw score. Required if `fit` had one.
        n_iter : int, default=None
            Use only this many rounds.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, with a column for each target or quantile if there are several.
        """
        return self._to_targets(self._predict_scores(X, offset, n_iter))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield what `predict` returns after each round."""
        yield from map(self._to_targets, self._staged_scores(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R², or for a list of quantiles the mean share of pinball loss explained."""
        predicted = self.predict(X, offset=offset)
        if not self._link.quantiles:
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        shares = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=level)
            for column, level in zip(predicted.T, self._link.quantiles, strict=True)
        ]
        return float(np.mean(shares))

    def _to_targets(self, scores: Array) -> Array:
        targets = self._link.apply(scores)
        return np.ascontiguousarray(targets.T) if self._link.quantiles else by_row(targets)

    def _check_target(self, y: Any, name: str) -> Array:
        y = finite_numbers(y, name)
        return y if y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)

    def _encode_target(self, y: Array, labels: Labels, learns: bool) -> Labels:
        targets = np.ascontiguousarray(np.atleast_2d(y.T))
        if learns:
            self.n_outputs_ = len(targets)
        elif len(targets) != self.n_outputs_:
            raise ValueError(
                f"y has {len(targets)} columns, but had {self.n_outputs_} in training."
            )
        return replace(labels, y=targets)

    def _listed_quantiles(self) -> tuple[float, ...]:
        return (
            tuple(map(float, self.quantile))
            if self.loss == "quantile" and LEVELS.fits(self.quantile)
            else ()
        )

    def _count_outputs(self) -> int:
        return len(self._listed_quantiles()) or self.n_outputs_

    def _choose_loss(self, labels: Labels) -> tuple[Loss, Link]:
        loss = self._make_loss(labels)
        return loss, Link(
            "log" if isinstance(loss, LogLink) else "identity", self._listed_quantiles()
        )

    def _make_loss(self, labels: Labels) -> Loss:
        n_outputs, power = self.n_outputs_, self.tweedie_power
        if callable(self.loss):
            return CustomLoss(self.loss, n_outputs, bounds_steps=False)
        if self.loss == "absolute_error":
            return Quantile([0.5] * n_outputs, slope=2.0)
        if self.loss == "quantile":
            if self.quantile is None:
                raise ValueError(
                    "loss='quantile' needs the quantile parameter, such as quantile=0.9."
                )
            if self._listed_quantiles() and n_outputs > 1:
                raise ValueError("A list of quantiles needs a y of one column.")
            return Quantile(self._listed_quantiles() or [self.quantile] * n_outputs)
        if self.loss == "huber":
            delta = (
                Huber.choose_delta(labels)
                if isinstance(self.huber_delta, str)
                else self.huber_delta
            )
            return Huber(delta, n_outputs)
        if self.loss == "poisson" or (self.loss == "tweedie" and power == 1):
            return Poisson(n_outputs)
        if self.loss == "gamma" or (self.loss == "tweedie" and power == 2):
            return Gamma(n_outputs)
        return Tweedie(power, n_outputs) if self.loss == "tweedie" else SquaredError(n_outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        return tags
