"""The methods that explain a fitted estimator."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hgbt.estimators.effects import EffectsMixin
from hgbt.explain.display import describe_rows, name_outputs
from hgbt.explain.importances import gain_shares, split_counts
from hgbt.explain.rules import tabulate
from hgbt.explain.shapley import (
    expected_scores,
    interaction_values,
    mean_scores,
    per_output,
    shap_values,
)
from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.predict.engines import find_leaves
from hgbt.table.table import Table


class ExplainingMixin(EffectsMixin):
    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits, of shape (n_features,)."""
        return gain_shares(*self._fitted_parts())

    @property
    def split_counts_(self) -> Array:
        """The number of splits that read each column, of shape (n_features,)."""
        return split_counts(*self._fitted_parts())

    @property
    def expected_value_(self) -> float | Array:
        """The mean raw score in training, without offsets: a float, or one for each output."""
        return per_output(expected_scores(self._fitted_parts()[0]))

    def shap_values(self, X: Any, *, background: Any = None, sparse_output: bool = False) -> Any:
        """Share out each row's raw score among its columns, by exact TreeSHAP.

        A row's values and `shap_base_value(background)` add up to its raw score, before any offset
        is added and before several quantiles are sorted.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to explain.
        background : like X, default=None
            Rows from which unknown columns take their values, which makes the values
            interventional. All of them are used. Without, the values are path-dependent.
        sparse_output : bool, default=False
            Store nothing for the columns that no tree uses, which suits a very wide X.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            Two classes have one output, the log-odds of the second. With `sparse_output`, a CSR
            array of shape (n_samples, n_features), or a list of one for each output.
        """
        forest, features = self._fitted_parts()
        table, others = self._table_of(X), self._background_of(background)
        columns, values = shap_values(forest, features, table, self.n_jobs, sparse_output, others)
        if not sparse_output:
            return per_output(values)
        shape = len(values), features.schema.n_columns
        matrices = [
            csr_array((narrow.data, columns[narrow.indices], narrow.indptr), shape)
            for narrow in map(csr_array, np.moveaxis(values, 2, 0))
        ]
        return matrices[0] if forest.n_outputs == 1 else matrices

    def shap_base_value(self, background: Any = None) -> float | Array:
        """Return the raw score from which `shap_values` start.

        Parameters
        ----------
        background : array, sparse matrix or data frame, default=None
            As it was given to `shap_values`.

        Returns
        -------
        base : float, or ndarray of shape (n_outputs,)
            The background's mean raw score, without offsets. With no background, `expected_value_`.
        """
        if (table := self._background_of(background)) is None:
            return self.expected_value_
        return per_output(mean_scores(self._fitted_parts()[0], table, self.n_jobs))

    def shap_interaction_values(self, X: Any) -> Array:
        """Share out each row's raw score among pairs of columns, by exact path-dependent TreeSHAP.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features, n_features)
            With several outputs, there is a last axis for them. A pair's interaction is halved
            between its two cells, and the diagonal has the main effects. So the sum over either
            axis of columns is `shap_values(X)`.
        """
        return per_output(interaction_values(*self._fitted_parts(), self._table_of(X), self.n_jobs))

    def shap_explanation(self, X: Any, *, background: Any = None) -> Any:
        """Return SHAP values in the form that shap's plots take. That package must be installed.

        Parameters
        ----------
        X, background : as in `shap_values`

        Returns
        -------
        explanation : shap.Explanation
            With several outputs, plot one at a time, as in `explanation[:, :, 0]`.
        """
        from shap import Explanation

        model, source = self._fitted().model, self._open(X)
        forest, features, schema = model.forest, model.features, model.features.schema
        table, others = features.encode(source), self._background_of(background)
        _, values = shap_values(forest, features, table, self.n_jobs, background=others)
        base = (
            expected_scores(forest) if others is None else mean_scores(forest, others, self.n_jobs)
        )
        data, display_data = describe_rows(schema, source, table)
        return Explanation(
            per_output(values),
            per_output(np.tile(base, (table.n_rows, 1))),
            data,
            display_data,
            feature_names=list(map(schema.name_of, range(schema.n_columns))),
            output_names=name_outputs(model) if forest.n_outputs > 1 else None,
        )

    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_trees)
            Trees and nodes are numbered as in `trees_to_table`.
        """
        return find_leaves(in_layers(self._fitted_parts()[0]), self._table_of(X), self.n_jobs)

    def trees_to_table(self) -> dict[str, Array]:
        """List every node of every tree.

        Returns
        -------
        table : dict of ndarrays of shape (n_nodes,)
            Ready for `pandas.DataFrame`. The keys are tree, round, output, node, depth, parent,
            left, right, feature, threshold, levels, missing_left, gain, weight and value. A row
            goes left if its value is at most `threshold`, or is one of `levels`, where `...`
            stands for the rare and new ones.
        """
        return tabulate(*self._fitted_parts())

    def _fitted_parts(self) -> tuple[Forest, Features]:
        model = self._fitted().model
        return model.forest, model.features

    def _background_of(self, background: Any) -> Table | None:
        self._fitted()
        try:
            return None if background is None else self._table_of(background)
        except ValueError as error:
            raise ValueError(f"background must be rows like those of X. {error}") from None

    def _table_of(self, X: Any) -> Table:
        source = self._open(X)
        return self._fitted_model.features.encode(source)
