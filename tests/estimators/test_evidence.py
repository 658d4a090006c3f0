"""Stopping goes by enough evidence, whatever the units, outliers or rarity of the target."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_regression
from sklearn.metrics import f1_score, log_loss, mean_tweedie_deviance, roc_auc_score
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit

import hgbt
from hgbt import HistGBClassifier, HistGBRegressor
from tests.support import assert_same_forest

ACCURATE = hgbt.preset("accurate") | {"learning_rate": 0.2}
SETTINGS = pytest.mark.parametrize("settings", [{}, ACCURATE], ids=["defaults", "preset"])


@SETTINGS
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
@pytest.mark.parametrize("sentinel", [1e12, -1e36])
def test_sentinel_targets_do_not_stop_a_robust_loss(settings, loss, sentinel, rng):
    X = rng.normal(size=(12_000, 2))
    signal = X[:, 0] + np.sin(2 * X[:, 1])
    y = np.where(rng.random(len(X)) < 0.01, sentinel, signal + 0.3 * rng.normal(size=len(X)))
    assert HistGBRegressor(loss, **settings, random_state=0).fit(X, y).score(X, signal) > 0.98


@pytest.mark.parametrize("settings", [{"max_iter": 400}, ACCURATE], ids=["defaults", "preset"])
def test_a_dominant_effect_hides_no_other(settings, rng):
    X = np.column_stack([rng.normal(size=(12_000, 5)), rng.integers(2, size=12_000)])
    y = 10_000 * X[:, 5] + X[:, 0] + np.sin(2 * X[:, 1])
    assert np.std(HistGBRegressor(**settings, random_state=0).fit(X, y).predict(X) - y) < 0.1


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_squared_error", "loss"])
def test_a_coarser_tol_stops_sooner(scoring):
    X, y = make_regression(1000, 5, noise=5, random_state=0)
    model = HistGBRegressor(scoring=scoring, early_stopping=True, max_iter=300, random_state=0)
    fine, coarse = (len(model.set_params(tol=t).fit(X, y).validation_score_) for t in (1e-7, 0.2))
    assert coarse < 0.7 * fine


@pytest.mark.parametrize("early_stopping", ["auto", True])
@pytest.mark.parametrize("n_rows", [5000, 40_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_some_twenty_rows_is_ranked_and_beats_its_prior(seed, n_rows, early_stopping):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 200_000, 4))
    y = rng.random(len(X)) < expit(1.5 * X[:, 0] + X[:, 1] + np.log(5 / n_rows))
    model = HistGBClassifier(early_stopping=early_stopping, random_state=seed)
    found = model.fit(X[:n_rows], y[:n_rows]).predict_proba(X[n_rows:])[:, 1]
    assert roc_auc_score(y[n_rows:], found) > 0.75
    assert log_loss(y[n_rows:], found) < log_loss(y[n_rows:], 0 * found + y[:n_rows].mean())


@pytest.mark.parametrize("seed", range(3))
def test_a_heavy_tail_does_not_stop_the_fit_before_the_bulk_is_learned(seed):
    X = np.exp(2 * np.random.default_rng(seed).normal(size=(50_000, 2)))
    y = X[:, 0] + np.log(X[:, 1])
    assert np.median(abs(HistGBRegressor(random_state=seed).fit(X, y).predict(X) - y)) < 0.2


@pytest.mark.parametrize("scoring", ["f1", "accuracy", "recall"])
@pytest.mark.parametrize("fraction", [0.1, None])
def test_a_score_that_is_flat_at_first_does_not_stop_the_fit(scoring, fraction, rng):
    X = rng.normal(size=(9000, 3))
    y = rng.random(len(X)) < expit(2.5 * X[:, 0] + X[:, 1] - 4)
    model = HistGBClassifier(scoring=scoring, learning_rate=0.03, random_state=0)
    model.set_params(early_stopping=True, validation_fraction=fraction).fit(X[:6000], y[:6000])
    assert f1_score(y[6000:], model.predict(X[6000:])) > 0.3


@pytest.mark.parametrize("max_iter", [1000, "auto"])
@pytest.mark.parametrize("slope", [0, 5])
def test_a_splitter_finds_the_rounds_and_the_newest_rows_are_learned(max_iter, slope, rng):
    X = np.column_stack([np.arange(3000), rng.normal(size=3000)])
    y = 5.0 * (X[:, 0] > 2600) + slope * X[:, 1] + rng.normal(size=3000)
    model = HistGBRegressor(max_iter=max_iter, validation_fraction=TimeSeriesSplit()).fit(X, y)
    assert model.predict([[3000, 0]])[0] > 4 and model.n_iter_ < 200
    plain = HistGBRegressor(max_iter=model.n_iter_, early_stopping=False)
    assert_same_forest(model, plain.fit(X, y))


def test_a_warm_start_goes_on_with_a_splitter(rng):
    X = rng.normal(size=(1000, 2))
    model = HistGBRegressor(max_iter=5, warm_start=True, validation_fraction=GroupKFold(2))
    before = model.fit(X, X[:, 0], groups=np.arange(1000) // 10).predict(X)
    model.set_params(max_iter=20).fit(X, X[:, 0], groups=np.arange(1000) // 10)
    assert model.n_iter_ == 20 and np.array_equal(model.predict(X, n_iter=5), before)


@SETTINGS
@pytest.mark.parametrize("unit", [1e-3, 500])
@pytest.mark.parametrize(("n_rows", "slope"), [(3000, 0.5), (8000, 1.0), (20_000, 0.5)])
def test_rare_amounts_keep_their_total_and_beat_a_constant(settings, n_rows, slope, unit, rng):
    X = rng.normal(size=(n_rows + 60_000, 6))
    y = rng.gamma(2 * rng.poisson(0.05 * np.exp(slope * X[:, 0])), unit)
    model = HistGBRegressor("tweedie", **settings, random_state=0).fit(X[:n_rows], y[:n_rows])
    found, truth = model.predict(X[n_rows:]), y[n_rows:]
    ours, constant = (
        mean_tweedie_deviance(truth, each, power=1.5)
        for each in (found, np.full(len(truth), y[:n_rows].mean()))
    )
    assert 0.8 < found.mean() / truth.mean() < 1.2 and ours < constant


def test_a_small_fit_stops_only_if_its_signal_is_weak(rng):
    X, noise = rng.normal(size=(6000, 4)), rng.normal(size=6000)
    y = 0.3 * X[:, 0] + noise
    weak, again = (HistGBRegressor().fit(X[:1000], y[:1000]) for _ in range(2))
    assert weak.do_early_stopping_ and weak.score(X[1000:], y[1000:]) > 0.02
    assert_same_forest(weak, again)
    plain = HistGBRegressor(max_iter=weak.n_iter_, early_stopping=False)
    assert_same_forest(weak, plain.fit(X[:1000], y[:1000]))
    strong = HistGBRegressor().fit(X, 2 * X[:, 0] + noise)
    assert (strong.do_early_stopping_, strong.n_iter_) == (False, 100)


def test_an_interaction_that_the_first_trees_miss_is_still_learned(rng):
    X = rng.uniform(-1, 1, (6000, 6))
    y = X[:, :3].prod(axis=1) > 0
    assert HistGBClassifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95


def test_a_single_event_still_fits(rng):
    X, y = rng.normal(size=(500, 2)), np.arange(500) == 7
    assert np.isfinite(HistGBRegressor("poisson").fit(X, y).predict(X)).all()
    assert HistGBClassifier().fit(X, y).predict(-X).mean() < 0.01


@SETTINGS
def test_heavy_tailed_noise_is_not_learned(settings):
    errors = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(15_000, 4))
        mean = np.exp(0.5 * X[:, 0])
        model = HistGBRegressor(**settings, random_state=seed)
        errors.append(1 - model.fit(X, mean * rng.lognormal(-2, 2, len(X))).score(X, mean))
    assert np.mean(errors) < 1  # a constant's


@pytest.mark.parametrize("n_rows", [3000, 12_000])
def test_a_noisy_target_in_large_units_does_not_stop_another(n_rows, rng):
    X = rng.normal(size=(n_rows, 3))
    Y = np.column_stack([1e4 * rng.normal(size=n_rows), 3 * X[:, 0] + rng.normal(size=n_rows)])
    found = HistGBRegressor(random_state=0).fit(X, Y).predict(X)[:, 1]
    assert np.mean((found - 3 * X[:, 0]) ** 2) < 0.3


def test_a_column_that_only_names_the_groups_is_not_split_on(rng):
    groups = np.arange(1500) // 50
    X = np.column_stack([rng.normal(size=30)[groups], groups, groups % 3])
    y = X[:, 0] + rng.normal(size=30)[groups] + 3 * X[:, 2]
    model = HistGBRegressor(categorical_features=[1, 2], validation_fraction=GroupKFold(3))
    assert (model.fit(X, y, groups=groups).split_counts_ > 0).tolist() == [True, False, True]


def test_a_predefined_split_speaks_of_rows_of_weight_zero_too(rng):
    X, folds, is_kept = rng.normal(size=(600, 2)), np.arange(600) // 400 - 1, rng.random(600) < 0.7
    weighted = HistGBRegressor(validation_fraction=PredefinedSplit(folds)).fit(X, X[:, 0], is_kept)
    dropped = HistGBRegressor(validation_fraction=PredefinedSplit(folds[is_kept]))
    dropped.fit(X[is_kept], X[is_kept, 0])
    np.testing.assert_allclose(weighted.validation_score_, dropped.validation_score_)


def test_a_few_queries_do_not_cut_the_rankers_search_short(rng):
    X, y = rng.normal(size=(400, 3)), rng.integers(3, size=400)
    model = hgbt.HistGBRanker(max_iter="auto", random_state=0).fit(X, y, qid=np.arange(400) // 20)
    assert model.n_iter_ >= 30


def test_separable_classes_do_not_gain_for_ever(rng):
    X = rng.integers(4, size=(2000, 2))
    model = HistGBClassifier(**ACCURATE, random_state=0).fit(X, X[:, 0] > 1)
    assert model.n_iter_ < 1500 and model.score(X, X[:, 0] > 1) == 1
