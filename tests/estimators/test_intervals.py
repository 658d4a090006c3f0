"""Intervals and distributions are judged on new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import hgbt
from hgbt import HistGBRegressor

BAND = {"loss": "quantile", "quantile": [0.95, 0.05, 0.25, 0.75]}
KINDS = pytest.mark.parametrize("kind", [BAND, {"loss": "normal"}], ids=["quantiles", "normal"])


def make_rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    spread = np.exp(0.5 * X[:, 1])
    return X, 2 * np.sin(X[:, 0]) + spread * rng.standard_t(5, n_rows), spread


def covered(model, X, y, coverage):
    low, high = model.predict_interval(X, coverage).T
    return np.mean((low <= y) & (y <= high))


@KINDS
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"early_stopping": False},
        {"early_stopping": True, "scoring": "neg_mean_absolute_error", "validation_fraction": 0.4},
        {"warm_start": True},
        {"boosting": "dart"},
        hgbt.preset("accurate"),
    ],
)
def test_intervals_cover_new_rows(kind, options):
    X, y, _ = make_rows(3000)
    if kind is BAND and "scoring" in options:
        options = options | {"scoring": None}
    model = HistGBRegressor(**kind, **options, random_state=0).fit(X, y)
    # A warm start calibrates on one fold only.
    slack = 0.06 if "warm_start" in options else 0.035
    for coverage in 0.5, 0.9:
        assert abs(covered(model, *make_rows(20_000, 1)[:2], coverage) - coverage) < slack


@KINDS
def test_without_calibration_they_cover_too_little(kind):
    options = {"calibrate_intervals": False, "early_stopping": False}
    model = HistGBRegressor(**kind, **options).fit(*make_rows(1000)[:2])
    assert covered(model, *make_rows(5000, 1)[:2], 0.9) < 0.85


@KINDS
def test_intervals_cover_new_groups(kind):
    X, y, _ = make_rows(600)
    groups = np.arange(600).repeat(5)
    model = HistGBRegressor(**kind, validation_fraction=GroupKFold(5), min_samples_leaf=5)
    model.fit(X[groups], y[groups], groups=groups)
    assert abs(covered(model, *make_rows(5000, 1)[:2], 0.9) - 0.9) < 0.04


@KINDS
def test_in_time_order_they_allow_for_drift(kind):
    X, y, _ = make_rows(3600)
    X[:, 2], y = np.arange(3600), y + np.arange(3600) / 150
    model = HistGBRegressor(**kind, validation_fraction=TimeSeriesSplit(4)).fit(X[:3000], y[:3000])
    unaware = HistGBRegressor(**kind).fit(X[:3000], y[:3000])
    found, other = (covered(each, X[3000:], y[3000:], 0.9) for each in (model, unaware))
    assert found > max(0.7, other + 0.2)


def test_calibrated_quantiles_never_cross():
    model = HistGBRegressor(**BAND).fit(*make_rows(300)[:2])
    assert (np.diff(model.predict(5 * make_rows(2000, 1)[0])[:, [1, 2, 3, 0]]) >= 0).all()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_normal_learns_the_spread_in_any_unit(unit):
    X, y, _ = make_rows(4000)
    model = HistGBRegressor("normal").fit(X, unit * y)
    X, _, spread = make_rows(2000, 1)
    found = model.predict_distribution(X)
    assert np.abs(np.log(found.std() / (unit * spread * np.sqrt(5 / 3)))).mean() < 0.17
    assert_array_equal(found.mean(), model.predict(X))


def test_a_negative_binomial_learns_counts_with_an_exposure(rng):
    X, years = rng.normal(size=(12_000, 3)), rng.uniform(0.5, 2, 12_000)
    mean, size = 5 * years * np.exp(0.5 * X[:, 0]), np.where(X[:, 1] > 0, 1, 10)
    y = rng.negative_binomial(size, size / (size + mean))
    model = HistGBRegressor("negative_binomial").fit(
        X[:6000], y[:6000], offset=np.log(years[:6000])
    )
    found = model.predict_distribution(X[6000:], offset=np.log(years[6000:]))
    assert np.abs(np.log(found.mean() / mean[6000:])).mean() < 0.13
    assert np.abs(np.log(found.std() / np.sqrt(mean + mean**2 / size)[6000:])).mean() < 0.16
    low, high = model.predict_interval(X[6000:], offset=np.log(years[6000:])).T
    assert np.mean((low < y[6000:]) & (y[6000:] < high)) < 0.9
    assert np.mean((low <= y[6000:]) & (y[6000:] <= high)) > 0.9


@pytest.mark.parametrize("kind", [BAND, {"loss": "normal"}, {"loss": "negative_binomial"}])
def test_calibration_is_saved_and_exported(kind, tmp_path):
    import onnxruntime

    X, y, _ = make_rows(400)
    model = HistGBRegressor(**kind, max_iter=10).fit(X, np.abs(3 * y).round())
    model.save(tmp_path / "model.hgbt")
    found = hgbt.load(tmp_path / "model.hgbt").predict_interval(X)
    assert_array_equal(found, model.predict_interval(X))
    session = onnxruntime.InferenceSession(hgbt.export.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0], model.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "coverage", "message"),
    [({}, 0.9, "needs loss='quantile'"), (BAND, 0.8, "0.1, 0.9"), (BAND, 90, "between 0 and 1")],
)
def test_an_interval_that_the_model_lacks_is_named(kind, coverage, message):
    X, y, _ = make_rows(50)
    with pytest.raises(ValueError, match=message):
        HistGBRegressor(**kind, max_iter=2).fit(X, y).predict_interval(X, coverage)


@pytest.mark.parametrize("seed", range(4))
def test_a_wild_target_does_not_spoil_the_coverage_of_a_normal(seed):
    X, y, _ = make_rows(2000, seed)
    y[0] += 1000
    model = HistGBRegressor("normal").fit(X, y)
    assert abs(covered(model, *make_rows(5000, 9)[:2], 0.9) - 0.9) < 0.04


@KINDS
def test_a_warm_start_never_calibrates_on_rows_that_trees_saw(kind):
    (X, y, _), (X_val, y_val, _) = make_rows(2000), make_rows(1000, 2)
    model = HistGBRegressor(**kind, warm_start=True).fit(X[1:], y[1:])
    model.set_params(max_iter=110).fit(X[1:], y[1:])
    assert covered(model, *make_rows(5000, 1)[:2], 0.9) > 0.86
    with pytest.raises(ValueError, match="Pass X_val"):
        model.set_params(max_iter=120).fit(X, y)
    assert covered(model.fit(X, y, X_val=X_val, y_val=y_val), *make_rows(5000, 1)[:2], 0.9) > 0.86
