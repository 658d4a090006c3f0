"""Fixed point at its edges: odd units, lopsided weights and saturated probabilities."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

from hgbt import HistGBClassifier, HistGBRegressor
from tests.seams import forest_of
from tests.support import assert_same_forest, leaves, sample, scores


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
@pytest.mark.parametrize(("unit", "shift"), [(1e-5, 0), (1e20, 0), (1e-100, 0), (1, 1e9)])
def test_predictions_scale_and_shift_with_y(unit, shift, loss, early_stopping):
    X, y = sample(HistGBRegressor)
    y = (y * 1024).round() / 1024 + 1e-5 * np.arange(400)
    model = HistGBRegressor(loss, max_iter=60, learning_rate=0.3, early_stopping=early_stopping)
    plain = clone(model.set_params(random_state=0)).fit(X, y)
    found = (model.fit(X, unit * y + shift).predict(X) - shift) / unit
    if loss == "absolute_error":  # the sign of a residual that is nearly zero can go either way
        assert np.abs(found - y).mean() == pytest.approx(np.abs(plain.predict(X) - y).mean(), 0.2)
    else:
        assert model.n_iter_ == plain.n_iter_ and (model.n_iter_ < 60) == early_stopping
        np.testing.assert_allclose(found, plain.predict(X), atol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_predictions_scale_with_y_under_a_log_link(loss, unit):
    X, y = sample(HistGBRegressor)
    model, y = HistGBRegressor(loss, max_iter=10), np.exp(y / 2)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, unit * y).predict(X) / unit, expected, rtol=1e-6)


@pytest.mark.parametrize("weight", [1e-6, 1e12, 1e-99, 1e99])
def test_the_unit_of_weight_does_not_matter(Model, weight):
    X, y = sample(Model)
    X[:, 1] = (3 * X[:, 1]).round()
    model = Model(max_iter=40, categorical_features=[1], early_stopping=True, random_state=0)
    expected = scores(model.fit(X, y), X)
    np.testing.assert_allclose(
        scores(model.fit(X, y, np.full(400, weight)), X), expected, atol=1e-7
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"early_stopping": True}, {"sampling": "goss"}, {"categorical_features": [2]}],
    ids=str,
)
def test_rows_of_weight_zero_are_as_if_absent(Model, options, rng):
    X, y = sample(Model)
    X[:, 2] = (4 * X[:, 2]).round()
    weights = rng.uniform(1, 2, 400) * (rng.permutation(400) >= 150)
    model, kept = Model(max_iter=5, random_state=0, **options), weights > 0
    assert_same_forest(clone(model).fit(X, y, weights), model.fit(X[kept], y[kept], weights[kept]))


@pytest.mark.parametrize("spread", ["one of 1e6", "one of 1e9", "lognormal"])
def test_lopsided_weights_keep_splits_and_the_leaf_minimum(Model, spread, rng):
    X, y = sample(Model, 2000)
    weights = rng.lognormal(0, 3, 2000) if spread == "lognormal" else np.ones(2000)
    weights[0] = {"one of 1e6": 1e6, "one of 1e9": 1e9}.get(spread, 1)
    model = Model(max_iter=30).fit(X, y, weights)
    sizes = [[len(rows) for _, rows, _ in leaves(forest_of(model), tree, X)] for tree in range(30)]
    assert min(map(min, sizes)) == 20 and min(map(len, sizes)) > 1
    assert np.corrcoef(scores(model, X), y)[0, 1] > 0.3


def test_weights_that_decay_to_nothing_leave_the_heavy_rows_their_model(Model):
    X, y = sample(Model, 8000)
    weights = np.exp(-np.arange(8000) / 10)  # down through the subnormal numbers to zero
    model = Model(max_iter=30, min_samples_leaf=1).fit(X, y, weights)
    assert model.score(X, y, weights) > 0.95


def test_rare_classes_do_not_make_the_fit_diverge(rng):
    X, y = sample(HistGBClassifier, 4000)
    y[:12] = np.arange(2, 6).repeat(3)
    model = HistGBClassifier(max_iter=30, learning_rate=0.3).fit(X, y)
    prior = log_loss(y, model.predict_proba(X, n_iter=0))
    assert max(log_loss(y, stage) for stage in model.staged_predict_proba(X)) < prior


@pytest.mark.parametrize("min_hessian_leaf", [1e-3, 0])
@pytest.mark.parametrize(("n_classes", "max_iter"), [(2, 3000), (3, 500)])
def test_separable_rows_stay_right_as_probabilities_saturate(
    n_classes, max_iter, min_hessian_leaf, rng
):
    X = rng.integers(30, size=(2000, 2))
    y = (X[:, 0] // 10 + X[:, 1] // 15) % n_classes
    model = HistGBClassifier(max_iter=max_iter, learning_rate=0.3, max_leaf_nodes=8)
    model.set_params(min_hessian_leaf=min_hessian_leaf).fit(X, y)
    for n_iter in (50, max_iter // 2, max_iter):
        np.testing.assert_array_equal(model.predict(X, n_iter=n_iter), y)
    assert np.abs(forest_of(model).nodes.value).max() <= 1 + 1e-12
    assert model.predict_proba(X)[np.arange(2000), y].min() > 1 - 1e-4
