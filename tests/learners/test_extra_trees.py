import numpy as np
import pytest
from scipy import sparse, stats

from hgbt import HistGBRegressor
from tests.support import assert_same_forest, sample

pytestmark = pytest.mark.kernels
EXTRA = {"extra_trees": True, "early_stopping": False, "random_state": 0}


def test_a_cut_is_drawn_evenly_from_those_that_leave_enough_rows():
    x = np.arange(100.0)
    model = HistGBRegressor(**EXTRA, max_leaf_nodes=2, max_iter=3000, learning_rate=1e-6)
    thresholds = model.fit(x[:, None], x).trees_to_table()["threshold"][::3]
    cuts, counts = np.unique(thresholds, return_counts=True)
    np.testing.assert_array_equal(cuts, np.arange(19.5, 80))
    assert stats.chisquare(counts).pvalue > 0.001


def test_the_model_is_the_same_on_any_threads_and_for_sparse_rows(rng):
    X, y = sample(HistGBRegressor, 6000, 12)
    X[:, 4:] *= rng.random((6000, 8)) < 0.05
    X[:, 2], X[::9, 3] = rng.integers(30, size=6000), np.nan
    model = HistGBRegressor(**EXTRA, max_iter=20, categorical_features=[2], n_jobs=1)
    other = HistGBRegressor(**model.get_params() | {"n_jobs": 3, "bundle_features": False})
    assert_same_forest(model.fit(X, y), other.fit(sparse.csr_array(X), y))
    assert not np.array_equal(
        other.set_params(random_state=1).fit(X, y).predict(X), model.predict(X)
    )
