"""The regressor."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils import Tags

from hgbt.estimators.base import BaseHistGB
from hgbt.estimators.constraints import (
    AUTO,
    BOOL,
    FUNCTION,
    NONE,
    QUANTILE,
    QUANTILES,
    key_of,
    real,
)
from hgbt.estimators.dispatch import lazy_on_dask
from hgbt.estimators.parameters import estimator, parameter
from hgbt.jit.views import Array
from hgbt.model.distributions import find_interval, make_distribution
from hgbt.model.link import DISTRIBUTIONS
from hgbt.table.checks import numbers_with_gaps
from hgbt.training.tasks.regression import LOSSES, Regression


@estimator
class HistGBRegressor(RegressorMixin, BaseHistGB):
    """Gradient-boosted regression trees, grown on histograms.

    Parameters
    ----------
    loss : str or function, default="squared_error"
        "squared_error", "absolute_error", "quantile", "huber", "mape"; "poisson", "gamma" or
        "tweedie", which model the logarithm of the mean; "cross_entropy" for targets from 0 to 1;
        "normal" or "negative_binomial", which learn a spread too. A function `f(y_true, raw)`
        returns gradients and hessians.
    quantile : float or list of float, default=None
        For loss="quantile". A list gives a column for each, and they never cross.
    calibrate_intervals : bool, default=True
        Calibrate a list of quantiles, or a distribution, on rows that the trees did not see.
    huber_delta : float or "auto", default="auto"
        The residual at which "huber" turns linear. "auto" is twice y's median absolute deviation.
    tweedie_power : float, default=1.5
        From 1 (Poisson) to 2 (gamma).
    learning_rate : float, "auto", list or function, default=0.1
        The factor on every leaf, or one for each round, or a function of the round's number. Here
        and below, "auto" goes by the shape of the data; see docs/tuning.md.
    max_iter : int or "auto", default=100
        The most rounds. "auto" finds their number on held-out rows.
    max_leaf_nodes : int, "auto" or None, default=31
        The most leaves in a tree.
    max_depth : int or None, default=None
        The most splits from the root to a leaf.
    min_samples_leaf : int or "auto", default=20
        The fewest rows of positive weight in a leaf.
    min_hessian_leaf : float, default=1e-3
        The least sum of hessians in a leaf, in units of the smallest positive weight.
    min_split_gain : float, default=0.0
        What a split must gain, on the scale of G**2 / H.
    grow_policy : {"leafwise", "depthwise"}, default="leafwise"
        Split the leaf that gains most, or finish each level first.
    l1_regularization : float, default=0.0
        Shrinks each leaf's sum of gradients towards zero by this much.
    l2_regularization : float or "auto", default=0.0
        Added to each leaf's sum of hessians. "auto" is the mean weight.
    max_delta_step : float, "auto" or None, default="auto"
        Bounds a leaf before the learning rate. Under a log or logit link, "auto" lets a tree
        move a score by at most 1, and damps leaves if events are rare. Otherwise it sets no bound.
    monotonic_cst : list or dict, default=None
        1 (rising), -1 (falling) or 0 for each column, or for some by name or position.
    interaction_cst : list of lists, "pairwise" or "no_interactions", default=None
        The sets of columns that may share a path. Columns that are not listed form one more set.
    max_features : float or "auto", default=1.0
        The share of features drawn for each node.
    max_features_per_tree : float, default=1.0
        The share of features drawn for each tree.
    sampling : {"auto", "goss", "mvs", "uniform"} or None, default="auto"
        How each round's rows are drawn. "auto" is "uniform" if `subsample` is set, and else None.
    top_rate, other_rate : float, default=0.2 and 0.1
        The shares of all rows that "goss" keeps for their large gradients, and draws at random.
    subsample : float, "auto" or None, default=None
        The share of rows that "mvs" and "uniform" draw. Where one of them is named, None is 0.5.
    subsample_period : int, default=1
        The number of rounds for which a "uniform" sample is kept.
    max_bins : int or "auto", default=255
        The most bins of a numeric feature, beside one for missing values. Up to 65,535.
    categorical_features : "from_dtype", list or None, default="from_dtype"
        Positions, names or a mask. "from_dtype" takes a frame's string and category columns.
    category_smoothing : float, default=10.0
        Added to a level's sum of hessians, in units of the mean weight, when levels are ordered.
    max_categories_per_split : int, default=8
        The most levels that one split parts from the rest.
    min_samples_category : int, default=10
        The fewest rows that a level needs in a node to be parted from the rest. A level with
        fewer in all is rare.
    target_statistics : bool, default=False
        Add features that are looked up from the levels of categoricals, such as their mean target.
    date_features : bool, default=True
        Add the hour, the weekday and the day of the month and of the year of each column of times.
    text_features : bool, default=False
        Add a linear model's score of the words and character n-grams of each column of text.
    arithmetic_features : bool, default=False
        Add the formulas of two or three columns that trees gain most from.
    extra_trees : bool, default=False
        Try one random cut for each feature in each node, in place of all.
    shared_trees : bool or "auto", default=False
        Grow one tree a round for all classes or outputs, which is quicker where they are many.
        "auto" does so from ten on.
    linear_start : bool, default=False
        Start the trees from a ridge regression on the numeric columns, under the same loss.
    linear_leaves : bool, default=False
        Give each leaf a ridge regression on the numeric features of its path.
    path_smoothing : float, default=0.0
        Draw each node's value towards its parent's, as if it had this many more rows there.
    boosting : {"gradient", "dart", "forest"}, default="gradient"
        "dart" fits each round without some earlier ones. "forest" averages independent trees.
    drop_rate, max_drop, skip_drop : float, int and float, default=0.1, 50 and 0.5
        For "dart": the share of rounds to drop, the most to drop, and the chance of dropping none.
    ensemble : int, list of dicts or None, default=None
        Fit several members and merge them: a number of seeds, or each member's changes to the
        parameters of its trees. They are weighted on folds; see docs/tuning.md.
    bundle_features : bool, default=True
        Let sparse features that are never non-zero together share storage. It changes only time.
    max_conflict_rate : float, default=0.0
        The share of rows in which a bundle's features may clash. Above 0, bundles are approximate.
    offset_column : int or str, default=None
        The column of X that holds the offset, in place of the `offset` argument. It is no feature.
    early_stopping : bool or "auto", default="auto"
        Stop when the score stalls, and keep the best round. "auto" does so above 10,000 rows, or
        if given `X_val` or a splitter. With fewer rows, it does for a weak signal or rare events.
    scoring : str, function or None, default="loss"
        What early stopping watches: the loss, a scorer or its name, or with None `score`.
    metrics : list, dict or None, default=None
        What else to record in `history_`: names such as "auc" or "rmse", scorers, or functions
        `f(y_true, predictions)`. See docs/watching.md.
    validation_fraction : float, int, "auto", splitter or None, default=0.1
        The share or number of rows held out, or a splitter whose last split finds the rounds for a
        fit on all rows. None watches the training rows.
    n_iter_no_change : int, default=10
        The rounds without gain after which to stop.
    tol : float, default=1e-7
        The least gain that counts, relative to the lesser of the gain so far and the loss left.
    warm_start : bool, default=False
        Add rounds to the fitted model, up to `max_iter`.
    n_jobs : int or None, default=None
        The number of threads, which never changes the model. None is every core that this
        process may use.
    random_state : int, RandomState or None, default=None
        Seeds the held-out rows, the sample for bins, and the sampling of rows and features.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    n_iter_ : int
        The rounds kept.
    n_trees_per_iteration_ : int
        One for each target, quantile or, beyond two, class.
    do_early_stopping_ : bool
        Whether the fit watched a score.
    train_score_, validation_score_ : ndarray
        Under early stopping, the baseline's score and that after each round run. Higher is better.
    history_ : dict
        `history_[set][metric]` holds the baseline's value and that after each round run.
    auto_params_ : dict
        The values chosen for parameters that were "auto".
    ensemble_weights_ : ndarray
        The weight of each member of the `ensemble`. Those of weight zero are not in the model.
    n_features_in_, feature_names_in_ : int and ndarray of str
        The columns of X. Names are kept if all are strings.
    is_categorical_ : ndarray of bool or None
        Which columns are categorical, if any is.
    categories_ : dict
        The levels of each categorical column, by its position. Of many, the rare are left out.
    unlisted_codes_ : dict
        For each categorical column, the code that exports take for a level that is not listed.
    feature_bundles_ : list of ndarray
        The columns in each bundle.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from hgbt import HistGBRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> HistGBRegressor().fit(X, y).score(X, y) > 0.9
    True
    """

    loss: Any = parameter("squared_error", key_of(LOSSES), FUNCTION)
    _: KW_ONLY
    quantile: Any = parameter(None, QUANTILE, QUANTILES, NONE)
    calibrate_intervals: bool = parameter(True, BOOL)
    huber_delta: float | str = parameter("auto", AUTO, real("(0, inf)"))
    tweedie_power: float = parameter(1.5, real("[1, 2]"))

    _task = Regression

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
        return self._predict(X, offset, n_iter, is_raw=False)

    def predict_distribution(self, X: Any, *, offset: Any = None) -> Any:
        """Return each row's distribution, under `loss="normal"` or `"negative_binomial"`.

        Parameters
        ----------
        X, offset : as in `predict`

        Returns
        -------
        distribution : frozen distribution of SciPy
            Its methods, such as `std`, `ppf` and `rvs`, give a value for each row.
        """
        if not (family := self._fitted().model.link.family):
            raise ValueError("predict_distribution needs loss='normal' or 'negative_binomial'.")
        return make_distribution(family, self._predict(X, offset, None, is_raw=True))

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Array:
        """Predict bounds that hold a share of new rows, with as many below them as above.

        Parameters
        ----------
        X, offset : as in `predict`
        coverage : float, default=0.9
            Any share, for a distribution. A list of quantiles must have both ends, such as 0.05
            and 0.95.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2)
        """
        model = self._fitted().model
        if not QUANTILE.fits(coverage):
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
        if model.link.family:
            return find_interval(model, self._predict(X, offset, None, is_raw=True), coverage)
        ends = [round(0.5 + sign * coverage / 2, 12) for sign in (-1, 1)]
        if not (is_end := np.isclose(model.link.quantiles, np.c_[ends])).any(axis=1).all():
            raise ValueError(
                f"predict_interval needs loss='quantile' with {ends} among the quantiles, or "
                "loss='normal' or 'negative_binomial'."
            )
        return self.predict(X, offset=offset)[:, is_end.argmax(axis=1)]

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield what `predict` returns after each round."""
        yield from self._predict_stages(X, offset, is_raw=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R², or for a list of quantiles the mean share of pinball loss explained."""
        predicted = np.asarray(self.predict(X, offset=offset))  # Dask's is lazy
        if not (quantiles := self._fitted_model.link.quantiles):
            return _score_known(numbers_with_gaps(y, "y"), predicted, sample_weight)
        shares = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=quantile)
            for column, quantile in zip(predicted.T, quantiles, strict=True)
        ]
        return float(np.mean(shares))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss not in DISTRIBUTIONS
        tags.target_tags.positive_only = self.loss in (
            "poisson",
            "gamma",
            "tweedie",
            "negative_binomial",
        )
        return tags


def _score_known(y: Array, predicted: Array, weights: Any) -> float:
    """Return R², for which each of several targets has the rows where it is not missing."""
    if not (is_gap := np.isnan(y)).any():
        return float(r2_score(y, predicted, sample_weight=weights))
    weights = ~is_gap.T * (1.0 if weights is None else np.asarray(weights))
    columns = zip(np.nan_to_num(y.T), predicted.T, weights, strict=True)
    return float(np.mean([r2_score(a, b, sample_weight=own) for a, b, own in columns if own.any()]))
