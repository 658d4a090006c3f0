"""Schedules, DART, forests, linear leaves, path smoothing, refitting and position bias."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_poisson_deviance

import hgbt
from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor
from tests.seams import forest_of
from tests.support import assert_same_forest, leaves, scores, walked_scores

pytestmark = pytest.mark.kernels
rng = np.random.default_rng(0)
X = rng.integers(20, size=(6000, 5)).astype(float)  # which both libraries bin alike
y = np.where(X[:, 0] > 9, X[:, 1], -X[:, 1]) + X[:, 2] + rng.normal(size=6000)
MESSY = np.where(rng.random(X.shape) < 0.1, rng.choice([np.nan, np.inf, -1e300], X.shape), X)
PLAIN = {"max_iter": 12, "early_stopping": False, "max_leaf_nodes": 8, "random_state": 0}
LIGHT = {"n_estimators": 12, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
METHODS = [
    {"boosting": "dart", "drop_rate": 0.5},
    {"boosting": "forest"},
    {"linear_leaves": True},
    {"linear_leaves": True, "subsample": 0.5},
    {"path_smoothing": 50},
    {"learning_rate": [0.3, 0.0, 0.1]},
]


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_model_is_what_the_fit_scored_on_any_threads(options, n_classes, tmp_path):
    target = {0: y, 2: y > 9, 4: np.digitize(y, [0, 9, 20])}[n_classes]
    kind = HistGBClassifier if n_classes else HistGBRegressor
    model = kind(**PLAIN, **options, categorical_features=[3], n_jobs=1)
    rows = np.column_stack([MESSY[:, :3], X[:, 3:]])
    model.fit(rows[:5000], target[:5000], eval_sets={"new": (rows[5000:], target[5000:])})
    for name, own in {"train": slice(5000), "new": slice(5000, None)}.items():
        if n_classes:
            expected = log_loss(target[own], model.predict_proba(rows[own]))
        else:
            expected = np.mean((model.predict(rows[own]) - y[own]) ** 2) / 2
        assert_allclose(model.history_[name]["loss"][-1], expected, 1e-9)
        assert expected < 0.9 * model.history_[name]["loss"][0]
    threaded = clone(model).set_params(n_jobs=2).fit(rows[:5000], target[:5000])
    threaded.save(tmp_path / "model")
    assert_array_equal(scores(hgbt.load(tmp_path / "model"), rows), scores(model, rows))


@pytest.mark.parametrize("options", METHODS[:3])
def test_early_stopping_keeps_the_model_of_the_best_round(options):
    model = HistGBRegressor(**PLAIN | options | {"max_iter": 300, "max_leaf_nodes": 40})
    model.set_params(early_stopping=True, n_iter_no_change=3, min_samples_leaf=2)
    model.fit(X[:200], y[:200], X_val=X[200:400], y_val=y[200:400])
    assert model.n_iter_ < len(model.validation_score_) - 1
    shorter = clone(model).set_params(
        early_stopping=False, n_iter_no_change=10, max_iter=model.n_iter_
    )
    assert_allclose(model.predict(X), shorter.fit(X[:200], y[:200]).predict(X))


@pytest.mark.parametrize("rates", [list(np.linspace(0.5, 0.05, 12)), lambda n: 0.5 * 0.8**n])
def test_a_schedule_gives_lightgbms_model(rates):
    callbacks = [lightgbm.reset_parameter(learning_rate=rates)]
    theirs = lightgbm.LGBMRegressor(**LIGHT).fit(X, y, callbacks=callbacks)
    ours = HistGBRegressor(**PLAIN, learning_rate=rates)
    assert_allclose(ours.fit(X, y).predict(X), theirs.predict(X), atol=1e-4)
    warm = clone(ours).set_params(warm_start=True, max_iter=5).fit(X, y)
    assert_same_forest(warm.set_params(max_iter=12).fit(X, y), ours)


@pytest.mark.parametrize("smoothing", [5, 500])
def test_path_smoothing_gives_lightgbms_model(smoothing):
    theirs = lightgbm.LGBMRegressor(**LIGHT, path_smooth=smoothing).fit(X, y)
    ours = HistGBRegressor(**PLAIN, path_smoothing=smoothing).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


def test_dart_drops_and_rescales():
    plain = HistGBRegressor(**PLAIN).fit(X, y)
    assert_same_forest(HistGBRegressor(**PLAIN, boosting="dart", skip_drop=1).fit(X, y), plain)
    # With the first tree dropped, the second is the same, and the two share its step.
    twice = HistGBRegressor(**PLAIN | {"max_iter": 2}, boosting="dart", skip_drop=0, drop_rate=1)
    assert_allclose(twice.fit(X, y).predict(X), plain.predict(X, n_iter=1))


def test_a_forest_is_the_mean_of_whole_trees():
    single = HistGBRegressor(**PLAIN | {"max_iter": 1}, learning_rate=1).fit(X, y)
    same = HistGBRegressor(**PLAIN, boosting="forest", sampling=None).fit(X, y)
    assert_allclose(same.predict(X), single.predict(X))


def test_a_forest_does_not_overshoot_under_a_link():
    means = np.where(X[:, 0] > 18, 0.3, 0.005)
    labels, counts = rng.random(6000) < means, rng.poisson(30 * means)
    shares = HistGBClassifier(**PLAIN, boosting="forest").fit(X, labels).predict_proba(X)
    assert log_loss(labels, shares) < 1.05 * log_loss(labels, means)
    rates = HistGBRegressor("poisson", **PLAIN, boosting="forest").fit(X, counts).predict(X)
    assert_allclose(rates[means > 0.1].mean(), 9, 0.05)
    assert mean_poisson_deviance(counts, rates) < 1.2 * mean_poisson_deviance(counts, 30 * means)


def test_linear_leaves_are_ridge_regressions_on_their_paths():
    rows, weights = np.where(np.isfinite(MESSY) & (MESSY >= 0), X, np.nan), rng.random(6000)
    model = HistGBRegressor(**PLAIN | {"max_iter": 1}, learning_rate=1, linear_leaves=True)
    forest, found = forest_of(model.fit(rows, y, weights)), model.predict(rows)
    assert_allclose(walked_scores(forest, rows)[0], found)
    for _, own, path in leaves(forest, 0, rows):
        values, w = np.ma.masked_invalid(rows[np.ix_(own, sorted(set(path)))]), weights[own]
        z = (values - np.ma.average(values, 0, w)).filled(0)
        matrix = z.T * w @ z
        matrix += np.diag(np.diag(matrix) * (0.002 + 10 / len(own)) + 1e-12)
        expected = np.average(y[own], weights=w) + z @ np.linalg.solve(matrix, z.T * w @ y[own])
        assert_allclose(found[own], expected, atol=1e-4)
    assert np.abs(model.predict(1e30 * X)).max() < 2 * np.abs(y).max()


def test_linear_leaves_take_sparse_rows_and_beat_constant_ones():
    model, rows = HistGBRegressor(**PLAIN, learning_rate=0.3), sparse.csr_array(X)
    errors = [
        1
        - model.set_params(linear_leaves=each)
        .fit(rows[:3000], y[:3000])
        .score(rows[3000:], y[3000:])
        for each in (False, True)
    ]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("decay", [0, 0.9])
def test_refitting_mixes_old_leaves_with_new_steps(decay):
    model, new_y = HistGBRegressor(**PLAIN).fit(X, y), y + X[:, 0]
    before = model.predict(X)
    ours = model.refit_leaves(X, new_y, decay_rate=decay)
    assert_array_equal(model.predict(X), before)
    assert_array_equal(ours.apply(X), model.apply(X))
    expected = np.full(6000, decay * y.mean() + (1 - decay) * new_y.mean())
    forest = forest_of(model)
    for tree in range(12):
        for node, own, _ in leaves(forest, tree, X):
            step = 0.1 * np.mean(new_y[own] - expected[own])
            expected[own] += decay * forest.nodes.value[node] + (1 - decay) * step
    assert_allclose(ours.predict(X), expected)


def test_refitting_on_the_same_rows_changes_nothing():
    grades, qid = np.digitize(y, [0, 9]), np.arange(6000) // 20
    for model, others in (HistGBClassifier(**PLAIN), {}), (HistGBRanker(**PLAIN), {"qid": qid}):
        refitted = model.fit(X, grades, **others).refit_leaves(X, grades, decay_rate=0.5, **others)
        assert_allclose(scores(refitted, X), scores(model, X), atol=1e-3)
    assert np.isfinite(model.refit_leaves(X[:20], grades[:20], qid=qid[:20]).predict(X)).all()


def test_position_bias_undoes_the_old_rankers_order():
    rows, qid = rng.normal(size=(8000, 3)), np.arange(8000) // 10
    shown = (rows[:, 1] + rng.normal(size=8000)).reshape(-1, 10).argsort().argsort().ravel()
    clicks = rng.random(8000) < 1 / (1 + np.exp(-rows[:, 0])) / (1 + shown)
    model = HistGBRanker(max_leaf_nodes=4)
    pulls = [
        np.corrcoef(model.fit(rows, clicks, qid=qid, position=each).predict(rows), rows[:, 1])[0, 1]
        for each in (None, shown.astype(str))
    ]
    assert pulls[0] < -0.4 and abs(pulls[1]) < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"linear_leaves": True, "loss": "huber"}, "curvature"),
        ({"linear_leaves": True, "boosting": "dart"}, "boosting='gradient'"),
        ({"linear_leaves": True, "monotonic_cst": {0: 1}}, "monotonic_cst"),
        ({"boosting": "forest", "warm_start": True}, "warm_start"),
        ({"learning_rate": lambda n: 0.1 - n}, "-0.9 in round 1"),
        ({"learning_rate": [0]}, "zero in every round"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        HistGBRegressor(**options).fit(X, y)


@pytest.mark.parametrize("options", [*METHODS[:3], {"ensemble": 2}, {"loss": "absolute_error"}])
def test_what_cannot_be_refitted(options):
    with pytest.raises(ValueError, match="cannot refit"):
        HistGBRegressor(**PLAIN, **options).fit(X, y).refit_leaves(X, y)
