"""Whole weights give the model of repeated rows, also once gains are tiny and ties are many."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import mean_squared_error

from hgbt import HistGBClassifier, HistGBRegressor
from tests.seams import forest_of
from tests.support import sample, scores

pytestmark = pytest.mark.kernels


def fit_both(model, X, y, counts):
    return clone(model).fit(X, y, counts), clone(model).fit(X.repeat(counts, 0), y.repeat(counts))


@pytest.mark.parametrize("most", [2, 7])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_rounding_breaks_no_tie_late_in_a_fit(n_classes, most):
    shape = {"n_features": 2, "n_redundant": 0, "n_clusters_per_class": 1, "n_classes": n_classes}
    for seed in range(10):
        X, y = make_classification(300, **shape, random_state=seed)
        counts = np.random.RandomState(seed + 2).randint(most + 1, size=len(y))
        weighted, repeated = fit_both(HistGBClassifier(min_samples_leaf=1), X, y, counts)
        assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("categorical", [None, [2]])
def test_a_value_first_missing_at_prediction_goes_the_way_of_the_weight(Model, categorical, rng):
    X, y = sample(Model)
    X[:, 2] = np.digitize(X[:, 0], [-0.5, 0.5])
    counts = np.where(X[:, 0] > 0.5, 6, 1)
    model = Model(max_iter=5, min_samples_leaf=1, categorical_features=categorical)
    weighted, repeated = fit_both(model, X, y, counts)
    X[rng.random(X.shape) < 0.3] = np.nan
    assert_allclose(scores(weighted, X), scores(repeated, X), atol=1e-9)


@pytest.mark.parametrize("sampling", [None, "goss"])
def test_scores_in_training_follow_missing_values_as_prediction_does(sampling, rng):
    X, y = sample(HistGBRegressor, 2000)
    weights, held = np.where(X[:, 0] > 0.5, 6, 1), X.copy()
    X[rng.random(X.shape) < 0.003] = held[rng.random(X.shape) < 0.3] = np.nan
    model = HistGBRegressor(max_iter=15, sampling=sampling, random_state=0)
    model.fit(X, y, weights, X_val=held, y_val=y)
    losses = [
        mean_squared_error(y, model.predict(X), sample_weight=weights),
        mean_squared_error(y, model.predict(held)),
    ]
    recorded = model.train_score_[model.n_iter_], model.validation_score_[model.n_iter_]
    assert_allclose(recorded, -np.array(losses) / 2)
    assert_array_equal(forest_of(model).nodes.weight[forest_of(model).starts[:-1]], weights.sum())
