"""A tree with no limit on its leaves takes work in proportion to its size."""

import numpy as np
import pytest
from scipy import sparse

from hgbt import HistGBRegressor
from hgbt.jit.compiler import kernel
from hgbt.jit.views import Array
from hgbt.learners.cpu import learner
from hgbt.learners.cpu.queues import HistogramPool, LeafQueue
from tests.seams import forest_of
from tests.support import assert_same_forest, sample

pytestmark = pytest.mark.kernels
UNLIMITED = {"max_iter": 1, "max_leaf_nodes": None, "min_samples_leaf": 1, "n_jobs": 1}


@pytest.mark.parametrize("policy", ["leafwise", "depthwise"])
def test_a_full_pool_finds_its_loser_without_a_pass_over_the_queue(policy, monkeypatch):
    counts = np.zeros(1, np.int64)
    precedes = LeafQueue.precedes

    class CountingQueue(LeafQueue):
        counts: Array

        @kernel
        def precedes(self, first: int, second: int) -> bool:
            self.counts[0] += 1
            return precedes(self, first, second)

    CountingQueue.counts = counts
    X, y = sample(HistGBRegressor, 8000)
    roomy = HistGBRegressor(**UNLIMITED, grow_policy=policy).fit(X, y)
    for module in "hgbt.learners.cpu.learner", HistogramPool.__module__:
        monkeypatch.setattr(f"{module}.LeafQueue", CountingQueue)
    monkeypatch.setattr(learner, "POOL_BYTES", 2**23)  # some 500 histograms
    assert_same_forest(HistGBRegressor(**UNLIMITED, grow_policy=policy).fit(X, y), roomy)
    assert len(y) < counts[0] < 4 * len(y) * np.log2(len(y))


@pytest.mark.parametrize("sampling", [None, "goss"])
def test_small_nodes_find_their_rows_among_many_sparse_entries(sampling, rng):
    X = rng.normal(size=(20_000, 3)) * (rng.random((20_000, 3)) < 0.08)
    X[::501, 1] = np.nan
    y = rng.normal(size=len(X))
    model = HistGBRegressor(**UNLIMITED, sampling=sampling, early_stopping=False, random_state=0)
    bundled = model.fit(X, y).predict(X)
    model.set_params(bundle_features=False, n_jobs=3).fit(sparse.csr_array(X), y)
    np.testing.assert_array_equal(model.predict(X), bundled)
    leaves = model.apply(X).ravel()
    assert len(np.unique(leaves)) > 500
    weights = forest_of(model).nodes.weight
    np.testing.assert_array_equal(np.bincount(leaves)[leaves], weights[leaves])
