"""The methods that tell how a fitted estimator's score varies with a column."""

from typing import Any

from hgbt.estimators.fitted import FittedMixin
from hgbt.explain.dependence import PartialDependence, partial_dependence
from hgbt.explain.shapes import RatingTables, ShapeFunctions, rating_tables, shape_functions


class EffectsMixin(FittedMixin):
    def partial_dependence(
        self, features: Any, *, grid: Any = None, n_points: int | None = None, X: Any = None
    ) -> PartialDependence:
        """Find the mean raw score, without offsets, when one or two columns are set to some values.

        Parameters
        ----------
        features : str, int, or a list of two
            Columns, by name or position.
        grid : array-like, or a dict from a feature to one, default=None
            Values as X would hold them, missing ones too. By default, a categorical's levels, or
            round values between the trees' thresholds. With `X`, its commonest levels or its
            quantiles.
        n_points : int, default=None
            The most values that are chosen for a feature: by default 100, or 30 for each of two.
            Without `X`, a categorical gets all its levels.
        X : array, sparse matrix or data frame of shape (n_samples, n_features), default=None
            Rows to average over, at the cost of a prediction for each point of the grid. Without,
            the trees are walked, and splits on other columns count by their training weight. It is
            needed if the model derives a column from a feature and other columns.

        Returns
        -------
        dependence : named tuple
            `features` has the names, and `grid` an array for each. `values` has an axis for each,
            and then one for the outputs if there are several.
        """
        return partial_dependence(self._fitted().model, features, grid, n_points, X, self.n_jobs)

    def shape_functions(self) -> ShapeFunctions:
        """Take an additive model apart, into an intercept and a function of each column.

        Fit with `interaction_cst="no_interactions"` to get such a model.

        Returns
        -------
        shapes : named tuple
            `intercept` is `expected_value_`. `functions` maps the name of each column in use to a
            function, which takes values of that column and returns what they add to the raw score.
        """
        return shape_functions(self._fitted().model)

    def rating_tables(self) -> RatingTables:
        """Write an additive model as tables, with a row for each level or band of each column.

        Returns
        -------
        rating : named tuple
            `tables` maps the name of each column in use to a dict of arrays, ready for
            `pandas.DataFrame`. Under a log link, a prediction is `base` times a `relativity` from
            each table. Otherwise a raw score is `base` plus a `value` from each.
        """
        return rating_tables(self._fitted().model)
