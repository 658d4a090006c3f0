"""The methods that explain a fitted estimator."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hgbt.estimators.fitted import FittedMixin
from hgbt.explain.importances import gain_shares, split_counts
from hgbt.explain.rules import tabulate
from hgbt.explain.shapley import expected_scores, shap_values
from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.predict.engines import find_leaves
from hgbt.table.table import Table


class ExplainingMixin(FittedMixin):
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
        expected = expected_scores(self._fitted_parts()[0])
        return float(expected[0]) if len(expected) == 1 else expected

    def shap_values(self, X: Any, *, sparse_output: bool = False) -> Any:
        """Share out each row's raw score among its columns, by exact path-dependent TreeSHAP.

        A row's values and `expected_value_` add up to its raw score, before any offset is added
        and before several quantiles are sorted.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to explain.
        sparse_output : bool, default=False
            Store nothing for the columns that no tree uses, which suits a very wide X.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            Two classes have one output, the log-odds of the second. With `sparse_output`, a CSR
            array of shape (n_samples, n_features), or a list of one for each output.
        """
        forest, features = self._fitted_parts()
        columns, values = shap_values(
            forest, features, self._table_of(X), self.n_jobs, sparse_output
        )
        if not sparse_output:
            return values[:, :, 0] if forest.n_outputs == 1 else values
        shape = len(values), features.schema.n_columns
        matrices = [
            csr_array((narrow.data, columns[narrow.indices], narrow.indptr), shape)
            for narrow in map(csr_array, np.moveaxis(values, 2, 0))
        ]
        return matrices[0] if forest.n_outputs == 1 else matrices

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

    def _table_of(self, X: Any) -> Table:
        source = self._open(X)
        return self._fitted_model.features.encode(source)
