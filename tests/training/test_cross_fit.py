import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict

from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor, cross_fit, preset

rng = np.random.default_rng(0)
X = rng.integers(8, size=(900, 4)).astype(float)  # so that every fold would find the same bins
y = X[:, 0] * np.sin(X[:, 1]) + rng.normal(size=900)
PLAIN = {"max_iter": 15, "early_stopping": False}


@pytest.mark.parametrize(
    "options", [{}, {"linear_start": True}, {"boosting": "dart"}, {"ensemble": 1}]
)
def test_it_equals_a_fit_on_each_fold(options):
    model, weights = HistGBRegressor(**PLAIN, **options, random_state=0), rng.integers(3, size=900)
    found = cross_fit(model, X, y, 3, sample_weight=weights, return_train_score=True)
    expected = cross_val_predict(model, X, y, cv=3, params={"sample_weight": weights})
    assert_allclose(found.predictions, expected, atol=1e-6)
    losses = []
    for estimator, (_, held) in zip(found.estimators, KFold(3).split(X), strict=True):
        assert_array_equal(estimator.predict(X[held]), found.predictions[held])
        losses.append(np.average((expected - y)[held] ** 2, weights=weights[held]) / 2)
        assert_allclose(estimator.history_["validation"]["loss"][-1], losses[-1], 1e-6)
    assert_allclose(found.history["validation"]["loss"][-1], np.mean(losses), 1e-6)
    assert list(found.history) == ["train", "validation"] and not hasattr(model, "n_iter_")


@pytest.mark.parametrize("options", [{"early_stopping": True}, {"max_iter": "auto"}])
def test_the_folds_stop_together(options):
    model = HistGBClassifier(learning_rate=0.3, metrics=["auc"], **options)
    frame = pd.DataFrame(X).astype({1: str}).set_axis(rng.permutation(900))
    predictions, estimators, history = cross_fit(model, frame, np.where(y > 0, "up", "down"))
    best = history["validation"]["loss"].argmin()
    assert 3 < best < 60 and {each.n_iter_ for each in estimators} == {best}
    assert abs(roc_auc_score(y > 0, predictions[:, 1]) - history["validation"]["auc"][best]) < 0.01


def test_rows_that_are_held_out_never_or_twice():
    model = HistGBRegressor(**PLAIN)
    assert_array_equal(
        np.isnan(cross_fit(model, X, y, TimeSeriesSplit(2)).predictions), np.arange(900) < 300
    )
    splits = list(RepeatedKFold(n_splits=2, n_repeats=2, random_state=0).split(X))
    halves = [cross_fit(model, X, y, each).predictions for each in (splits[:2], splits[2:])]
    assert_allclose(cross_fit(model, X, y, splits).predictions, np.mean(halves, axis=0))


@pytest.mark.parametrize("options", [{}, preset("accurate")])
def test_nothing_leaks_through_groups_or_learned_features(options):
    groups = np.arange(900) % 150
    frame = pd.DataFrame({"id": np.char.add("customer ", groups.astype(str)), "x": X[:, 0]})
    labels = rng.integers(2, size=150)[groups]
    found = cross_fit(HistGBClassifier(**options), frame, labels, 3, groups=groups)
    assert roc_auc_score(labels, found.predictions[:, 1]) < 0.6


@pytest.mark.parametrize("options", [{}, {"ensemble": 1}])
def test_queries_offsets_and_rare_classes(options):
    grades, qid = np.digitize(y, [0, 3]), np.arange(900) % 90
    ranked = cross_fit(HistGBRanker(**PLAIN, **options, metrics="ndcg@3"), X, grades, 3, qid=qid)
    assert ranked.history["validation"]["ndcg@3"][-1] > 0.9
    assert np.corrcoef(ranked.predictions, y)[0, 1] > 0.7
    shifted = cross_fit(HistGBRegressor(**PLAIN, **options), X, y, 3, offset=y)
    assert_allclose(shifted.predictions, y, atol=1e-9)
    grades[0] = -1
    shares = cross_fit(HistGBClassifier(**PLAIN, **options), X, grades, KFold(3)).predictions
    assert shares.shape == (900, 4) and shares[0, 0] < 1e-6
    assert_allclose(shares.sum(axis=1), 1)
