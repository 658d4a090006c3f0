import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor
from hgbt.boosting.linear_start import MISSING_SHARE

pytestmark = pytest.mark.kernels
rng = np.random.default_rng(0)
X = rng.integers(-5, 6, (3000, 8)) * np.logspace(-3, 4, 8)
SIGNAL = X / X.std(axis=0) @ rng.normal(0, 0.4, 8)
NO_TREES = {"linear_start": True, "max_iter": 1, "min_samples_leaf": 10**6, "early_stopping": False}
STANDARD = (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("unit", [1e-40, 1, 1e40])
def test_squared_error_gives_ridge(unit):
    y, weights = unit * (SIGNAL + rng.normal(size=len(X))), rng.random(len(X))
    expected = Ridge(MISSING_SHARE * weights.sum()).fit(STANDARD, y, weights).predict(STANDARD)
    assert_allclose(
        HistGBRegressor(**NO_TREES).fit(X, y, weights).predict(X), expected, atol=0.02 * unit
    )


def test_other_losses_give_their_generalised_linear_models():
    counts = rng.poisson(np.exp(SIGNAL))
    expected = (
        PoissonRegressor(alpha=MISSING_SHARE * counts.mean())
        .fit(STANDARD, counts)
        .predict(STANDARD)
    )
    assert_allclose(
        HistGBRegressor("poisson", **NO_TREES).fit(X, counts).predict(X), expected, 0.05
    )
    for labels in counts > 0, counts.clip(max=3):
        expected = LogisticRegression().fit(STANDARD, labels).predict_proba(STANDARD)
        assert_allclose(
            HistGBClassifier(**NO_TREES).fit(X, labels).predict_proba(X), expected, atol=0.04
        )


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_a_robust_loss_stays_robust(loss):
    y = np.where(rng.random(len(X)) < 0.02, 1e30, 1000 * (SIGNAL + 0.1 * rng.normal(size=len(X))))
    assert HistGBRegressor(loss, **NO_TREES).fit(X, y).score(X, 1000 * SIGNAL) > 0.98


def test_a_ranker_starts_from_a_linear_order():
    grades, qid = np.digitize(SIGNAL, [-1, 0, 1]), np.arange(len(X)) // 20
    assert HistGBRanker(**NO_TREES).fit(X, grades, qid=qid).score(X, grades, qid=qid) > 0.98


def test_many_sparse_columns():
    words = sparse.random_array((3000, 600), density=0.02, rng=0, format="csr").ceil()
    y = words @ rng.normal(size=600)
    model = HistGBRegressor(**NO_TREES | {"min_samples_leaf": 5}).fit(words[:2500], y[:2500])
    assert model.score(words[2500:], y[2500:]) > 0.9
    assert_array_equal(model.predict(words[:5].toarray()), model.predict(words)[:5])


def test_it_never_leaves_the_range_of_training_and_explains_itself():
    model = HistGBRegressor(linear_start=True, max_iter=10).fit(X, SIGNAL)
    rows = rng.choice([np.nan, np.inf, -1e300, 1e30, 0], (100, 8))
    assert np.abs(model.predict(rows)).max() < 3 * np.abs(SIGNAL).max()
    values = model.shap_values(rows)
    assert_allclose(values.sum(axis=1) + model.expected_value_, model.predict(rows), atol=1e-10)
    assert_allclose(model.expected_value_, model.predict(X).mean(), atol=1e-9)
    squares = np.linalg.lstsq(STANDARD, SIGNAL)[0] ** 2
    assert_allclose(model.feature_importances_, squares / squares.sum(), atol=0.03)
    stages = list(model.staged_predict(X))
    assert len(stages) == model.n_iter_ and np.abs(stages[0] - SIGNAL).max() < 0.15
    assert_array_equal(stages[-1], model.predict(X))


@pytest.mark.parametrize("direction", [1, -1])
def test_monotone_constraints_hold(direction):
    model = HistGBRegressor(linear_start=True, max_iter=10, monotonic_cst=[direction] * 8).fit(
        X, SIGNAL
    )
    for column in range(8):
        assert (
            direction * (model.predict(X + np.eye(8)[column] * X.std(axis=0)) - model.predict(X))
            >= 0
        ).all()


@pytest.mark.parametrize("seed", range(3))
def test_skewed_columns_do_not_blow_up_a_log_link(seed):
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=(2000, 8))
    X, means = np.exp(2 * logs), np.exp(logs[:, :4].sum(axis=1) / 2)
    y = rng.gamma(2, means / 2)
    scores = [
        HistGBRegressor("gamma", linear_start=option)
        .fit(X[:1000], y[:1000])
        .score(X[1000:], means[1000:])
        for option in (False, True)
    ]
    assert scores[1] > scores[0] - 0.1


def test_one_of_two_near_copies_may_go_missing(rng):
    level, signal = rng.normal(100, 20, 2000), rng.normal(size=2000)
    X = np.column_stack([level, level + 2 * signal, signal + rng.normal(0, 0.5, 2000)])
    X[1000:, 1] = np.nan
    model = HistGBRegressor(linear_start=True).fit(X[:1000], signal[:1000])
    assert model.score(X[1000:], signal[1000:]) > 0
