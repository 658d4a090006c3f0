from fractions import Fraction

import lightgbm
import numpy as np
import pytest
from scipy.special import expit, softmax

from hgbt import HistGBClassifier, HistGBRegressor
from tests.learners.oracle import Oracle, assert_same_tree, describe
from tests.seams import forest_of
from tests.support import coded, walked_scores

pytestmark = pytest.mark.kernels

PLAIN = {
    "max_iter": 2,
    "learning_rate": 0.5,
    "max_leaf_nodes": 9,
    "min_samples_leaf": 4,
    "max_delta_step": None,
    "l1_regularization": 0,
    "l2_regularization": 0,
}
OPTIONS = {
    "plain": {},
    "single rows": {"min_samples_leaf": 1, "max_leaf_nodes": 20},
    "depth": {"max_depth": 3, "max_leaf_nodes": None},
    "depthwise": {"grow_policy": "depthwise", "max_leaf_nodes": 7},
    "l2": {"l2_regularization": 3.0},
    "l1": {"l1_regularization": 0.7, "l2_regularization": 0.5},
    "least gain": {"min_split_gain": 3.0, "max_leaf_nodes": None},
    "least hessian": {"min_hessian_leaf": 5.5},
    "step bound": {"max_delta_step": 0.6},
    "monotone": {"monotonic_cst": [1, -1, 1, 0, -1, 0, 0]},
    "all bounds": {
        "monotonic_cst": [1, 0, -1, 0, 1, 0, 0],
        "max_delta_step": 0.9,
        "l1_regularization": 0.3,
        "l2_regularization": 1.0,
    },
    "categories": {"categorical_features": [5, 6], "min_samples_category": 3},
    "small level sets": {
        "categorical_features": [6],
        "min_samples_category": 3,
        "max_categories_per_split": 2,
        "category_smoothing": 1.0,
        "l1_regularization": 0.2,
    },
}


def awkward_table(rng, n_rows=160):
    def holes(values):
        return np.where(rng.random(n_rows) < 0.15, np.nan, values)

    X = np.column_stack(
        [
            rng.normal(size=n_rows).round(1),
            rng.integers(-3, 4, n_rows),
            holes(rng.integers(12, size=n_rows)),
            rng.random(n_rows) < 0.08,
            (rng.random(n_rows) < 0.09) * rng.choice([-2, -1, 1, np.nan], n_rows),
            holes(rng.integers(3, size=n_rows)),
            holes(rng.integers(9, size=n_rows)),
        ]
    )
    effects = np.sin(2 * np.nan_to_num(X, nan=0.8)) @ [1, 0.6, 1, 2, 2, 0.8, 1.2]
    return X, effects - effects.mean() + 0.5 * rng.normal(size=n_rows)


def derivatives(loss, y, raw):
    if loss == "squared_error":
        return raw - y, np.ones_like(raw)
    if loss == "poisson":
        return np.exp(raw) - y, np.exp(raw)
    shares = expit(raw) if len(raw) == 1 else softmax(raw, axis=0)
    return shares - (y if len(raw) == 1 else np.eye(len(raw))[y].T), shares * (1 - shares)


def assert_oracle_agrees(model, X, y, weights, offset):
    forest, X = forest_of(model), coded(model, X)
    for number in range(model.n_iter_):
        raw = walked_scores(forest.first_rounds(number), X) + offset.T
        for output, pair in enumerate(zip(*derivatives(model.loss, y, raw), strict=True)):
            expected = Oracle(model, X, *(weights * each for each in pair), weights.mean()).grow()
            assert len(expected) > 1 or number
            assert_same_tree(describe(forest, number * len(raw) + output, X), expected)


@pytest.mark.parametrize("is_weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss"])
@pytest.mark.parametrize("options", OPTIONS)
def test_trees_equal_the_oracles(options, loss, is_weighted):
    rng = np.random.default_rng([*options.encode(), len(loss), is_weighted])
    X, signal = awkward_table(rng)
    y = {"squared_error": signal, "poisson": np.exp(signal / 2), "log_loss": 1 * (signal > 0)}[loss]
    weights = 1 + is_weighted * rng.exponential(size=len(y))
    weights[0] = 1  # the unit of min_hessian_leaf
    offset = 0.1 * rng.normal(size=len(y))  # so that no two different splits gain the same
    Model = HistGBClassifier if loss == "log_loss" else HistGBRegressor
    model = Model(loss, **PLAIN | OPTIONS[options])
    model.fit(X, y, weights if is_weighted else None, offset=offset)
    assert_oracle_agrees(model, X, y, weights, offset)


@pytest.mark.parametrize("options", ["plain", "l1", "categories"])
def test_each_class_gets_the_oracles_tree(options, rng):
    X, signal = awkward_table(rng)
    y, offset = np.digitize(signal, [-0.7, 0.7]), 0.1 * rng.normal(size=(len(X), 3))
    model = HistGBClassifier(**PLAIN | OPTIONS[options]).fit(X, y, offset=offset)
    assert_oracle_agrees(model, X, y, np.ones(len(y)), offset)


def test_splits_are_exact_with_more_bins_than_a_byte_holds(rng):
    X = rng.normal(size=(700, 2))
    y = np.sin(3 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=700)
    model = HistGBRegressor(**PLAIN | {"max_iter": 1, "max_leaf_nodes": 6}, max_bins=700).fit(X, y)
    assert_oracle_agrees(model, X, y, np.ones(700), np.zeros(700))


@pytest.mark.parametrize("outlier", ["target", "weight"])
def test_one_row_a_billion_times_the_rest_does_not_blur_them(outlier, rng):
    X = np.column_stack([np.arange(120) == 0, rng.integers(10, size=(120, 2))])
    y, weights = np.sin(X[:, 1]) + 0.3 * X[:, 2] + 0.1 * rng.normal(size=120), np.ones(120)
    y[0], weights[0] = (1e9, 1) if outlier == "target" else (100, 1e9)
    options = {"max_iter": 1, "min_samples_leaf": 1, "min_hessian_leaf": 0, "max_leaf_nodes": 7}
    model = HistGBRegressor(**PLAIN | options).fit(X, y, weights)
    exact = np.vectorize(Fraction)
    gradients = (Fraction(forest_of(model).baseline[0]) - exact(y)) * exact(weights)
    expected = Oracle(model, X, gradients, exact(weights)).grow()
    assert len(expected) == 13
    assert_same_tree(describe(forest_of(model), 0, X), expected, rtol=1e-4)


def test_ties_go_to_the_lowest_column_and_then_the_lowest_threshold():
    x = np.repeat([0.0, 1, 2], 30)
    model = HistGBRegressor(max_iter=1, max_leaf_nodes=2)
    nodes = forest_of(model.fit(np.column_stack([0 * x, *[x, -x] * 20]), x == 1)).nodes
    assert (nodes.column[0], nodes.threshold[0]) == (1, 0.5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"max_depth": 4}, {"max_depth": 4}),
        ({"max_leaf_nodes": 90, "min_samples_leaf": 40}, {"num_leaves": 90, "min_data": 40}),
    ],
)
@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_trees_equal_lightgbms_on_binned_data(ours, theirs, missing_share, rng):
    # No penalties: under them LightGBM skips the features that could not split a node's parent.
    X = rng.integers(40, size=(6000, 20)).astype(float)
    y = np.sin(X[:, 0] / 4) + X[:, 1] * X[:, 18] / 500 + rng.normal(size=len(X))
    X[rng.random(X.shape) < missing_share] = np.nan
    model = HistGBRegressor(max_iter=5, **ours).fit(X, y)
    settings = {"objective": "l2", "verbose": -1, "num_threads": 1, "min_data_in_bin": 1} | theirs
    peer = lightgbm.train(settings, lightgbm.Dataset(X, y), num_boost_round=5)
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-6)
