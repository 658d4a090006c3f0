import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from hgbt import HistGBRegressor, load
from tests.seams import forest_of
from tests.support import assert_same_forest, sample, scores, target

pytestmark = pytest.mark.kernels


def find_edges(values, weights, max_bins):
    """Read the edges off a tree that gains by splitting between any two values."""
    model = HistGBRegressor(max_iter=1, max_bins=max_bins, max_leaf_nodes=None, min_samples_leaf=1)
    ranks = np.unique(values, return_inverse=True)[1]
    model.set_params(early_stopping=False)
    nodes = forest_of(model.fit(values[:, None], ranks, weights)).nodes
    return np.unique(nodes.threshold[nodes.is_split & (nodes.threshold < np.inf)])


def bin_weights(values, max_bins, weights=None):
    edges = find_edges(values, weights, max_bins)
    assert len(edges) < max_bins
    return np.bincount(np.searchsorted(edges, values), weights)


def assert_told_apart(model, X, is_marked):
    found = scores(model, X)
    assert found[is_marked].min() > found[~is_marked].max()


def test_few_values_get_a_bin_each_with_edges_midway():
    values = np.array([4.0, 1, 1, np.nan, 2, 1, 1])
    np.testing.assert_array_equal(find_edges(values, None, 3), [1.5, 3])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_many_values_get_bins_of_equal_weight(is_weighted, rng):
    values = rng.lognormal(size=20_000)
    sizes = bin_weights(values, 50, np.sqrt(values) if is_weighted else None)
    np.testing.assert_allclose(sizes, np.full(50, sizes.mean()), rtol=0.03)


def test_a_dominant_value_takes_one_bin_only(rng):
    sizes = bin_weights(np.append(np.full(50_000, 0.5), rng.normal(size=5000)), 101)
    assert len(sizes) == 101 and 50_000 in sizes and np.sort(sizes)[-2] < 80


def test_extreme_and_adjacent_values_are_told_apart():
    most = np.finfo(float).max
    values = np.array([-np.inf, -most, -5e-324, 0, 5e-324, 1, np.nextafter(1, 2), most, np.inf])
    np.testing.assert_array_equal(bin_weights(values, 255), np.ones(9))


@pytest.mark.parametrize("marked", [np.nan, np.inf, -np.inf])
def test_missing_and_infinite_values_are_told_apart(Model, marked, tmp_path):
    X = np.tile([0, 1, np.inf, -np.inf, np.nan], 40)[:, None]
    is_marked = np.isclose(X[:, 0], marked, equal_nan=True)
    model = Model(max_iter=3).fit(X, target(Model, is_marked))
    model.save(tmp_path / "model")
    assert_told_apart(model, X, is_marked)
    assert_told_apart(load(tmp_path / "model"), X, is_marked)


@pytest.mark.parametrize("cut", [30, 70])
def test_nan_first_met_at_prediction_goes_to_the_larger_child(Model, cut):
    X = np.arange(100.0)[:, None]
    model = Model(max_iter=3, max_leaf_nodes=2).fit(X, (X[:, 0] >= cut).astype(int))
    assert scores(model, [[np.nan]]) == scores(model, [[50]])


def test_a_step_among_large_or_tiny_values_is_found(Model):
    steps = np.tile(np.arange(60), 10)[:, None]
    is_late = steps[:, 0] >= 37
    for X in (steps + 1_700_000_000, steps * 1e-49, steps * 1e300):
        assert_told_apart(Model(max_iter=2).fit(X, is_late), X, is_late)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_rare_non_zeros_get_bins_of_their_own(Model, hold, rng):
    X = np.zeros((100_000, 1))
    X[rng.choice(len(X), 300, replace=False), 0] = rng.uniform(1, 2, 300)
    model = Model(max_iter=3, early_stopping=False).fit(hold(X), X[:, 0] > 1.5)
    assert scores(model, [[1.6]]) > max(scores(model, [[0], [1.4]]))


def test_rare_zeros_below_many_values_get_a_bin_of_their_own(Model, rng):
    X = np.append(np.zeros(60), rng.uniform(1, 2, 20_000))[:, None]
    model = Model(max_iter=2, early_stopping=False).fit(X, X[:, 0] == 0)
    assert_told_apart(model, X, X[:, 0] == 0)


@pytest.mark.parametrize("rare", [7.0, np.nan])
def test_a_value_that_the_sample_of_rows_misses_gets_a_bin(rare):
    X = np.ones((600_000, 3), np.float32)
    X[[11, 300_001, 599_000], [0, 1, 2]] = rare
    is_marked = (X != 1).any(axis=1)
    model = HistGBRegressor(max_iter=1, min_samples_leaf=1, early_stopping=False, random_state=0)
    assert_told_apart(model.fit(X, is_marked), X, is_marked)


@pytest.mark.parametrize("filler", [np.nan, 0, 3])
def test_a_column_of_one_value_is_ignored(Model, filler):
    X, y = sample(Model)
    padded = np.column_stack([X, np.full(len(X), filler)])
    assert_same_forest(Model(max_iter=5).fit(padded, y), Model(max_iter=5).fit(X, y))
    alone = Model(max_iter=5).fit(padded[:, -1:], y)
    assert np.ptp(scores(alone, X[:, :1])) == 0


def test_the_most_bins_give_exact_splits():
    X = np.arange(65_535.0)[:, None]
    model = HistGBRegressor(max_iter=1, max_bins=65_535, early_stopping=False)
    assert_told_apart(model.fit(X, X[:, 0] > 65_001), X, X[:, 0] > 65_001)


def test_ten_levels_on_few_rows_are_learned(Model):
    codes = np.arange(150) % 10
    X, is_marked = pd.DataFrame({"x": pd.Categorical(codes)}), np.isin(codes, [1, 4, 5, 8])
    assert_told_apart(Model(max_iter=10).fit(X, is_marked), X, is_marked)


def test_thousands_of_levels_are_each_learned(Model, rng):
    codes = np.arange(36_000) % 3000
    is_marked = (rng.random(3000) < 0.5)[codes]
    X = pd.DataFrame({"x": codes.astype(str)})
    model = Model(max_iter=20, learning_rate=0.5, early_stopping=False).fit(X, is_marked)
    assert_told_apart(model, X, is_marked)


@pytest.mark.parametrize(
    "form", [[1], ["b"], [False, True], np.array([1]), np.array([False, True]), pd.Index(["b"])]
)
def test_categorical_features_takes_positions_names_and_masks(form, rng):
    X = pd.DataFrame(rng.integers(-3, 4, (200, 2)) * 1000.5, columns=["a", "b"])
    model = HistGBRegressor(max_iter=2, categorical_features=form).fit(X, X.b % 3)
    assert model.is_categorical_.tolist() == [False, True]
    assert sorted(model.categories_[1]) == sorted(set(X.b))
