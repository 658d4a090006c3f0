"""Explanations against those of scikit-learn and shap, on equal trees."""

import lightgbm
import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import partial_dependence

import hgbt
from hgbt import HistGBRegressor


def table():
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(2000, 4)).astype(float)
    return X, np.sin(X[:, 0]) * X[:, 1] + X[:, 2] * (X[:, 3] > 5) + rng.normal(size=len(X))


@pytest.mark.parametrize("features", [[0], [2], [1, 0]])
def test_partial_dependence_equals_scikit_learns_recursion(features):
    X, y = table()
    options = {"max_iter": 10, "learning_rate": 0.1, "max_leaf_nodes": 15, "early_stopping": False}
    ours = HistGBRegressor(**options).fit(X, y)
    theirs = HistGradientBoostingRegressor(**options).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)
    expected = partial_dependence(theirs, X, features, method="recursion")
    found = ours.partial_dependence(features, grid=dict.fromkeys(features, np.arange(12)))
    assert_allclose(found.values, y.mean() + expected["average"][0], atol=1e-6)


def test_values_equal_those_of_shap():
    X, y = table()
    X[::7, 1] = np.nan
    model = HistGBRegressor(max_iter=10).fit(X, y)
    peer = lightgbm.Booster(model_str=hgbt.export.to_lightgbm(model))
    expected = shap.TreeExplainer(peer).shap_interaction_values(X[:30])
    assert_allclose(model.shap_interaction_values(X[:30]), expected, atol=1e-10)
    explainer = shap.TreeExplainer(peer, X[50:90], feature_perturbation="interventional")
    found = model.shap_values(X[:30], background=X[50:90])
    assert_allclose(found, explainer.shap_values(X[:30]), atol=1e-5)  # it works in float32
    assert model.shap_base_value(X[50:90]) == pytest.approx(explainer.expected_value)
