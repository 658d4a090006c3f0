"""Bad parameters, bad data and input past a limit get an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import PredefinedSplit

from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.learners.cpu import learner
from hgbt.table import inference
from hgbt.training import trainer
from tests.support import sample

X, Y = sample(HistGBClassifier, 60)
ONES = np.ones(60)


def spoiled(values, value):
    return [value, *list(values)[1:]]


@pytest.fixture
def no_boosting(monkeypatch):
    monkeypatch.setattr(trainer, "Booster", lambda *_, **__: pytest.fail("boosting began"))


def test_every_parameter_is_checked(Model, no_boosting):
    for name in Model().get_params():
        for value in (object(), float("nan"), -1.5):
            with pytest.raises((TypeError, ValueError), match=name):
                Model(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0},
        {"learning_rate": np.inf},
        {"max_iter": 0},
        {"max_iter": 10.0},
        {"max_iter": True},
        {"max_leaf_nodes": 1},
        {"max_leaf_nodes": 2**24 + 1},
        {"max_depth": -1},
        {"min_samples_leaf": 0},
        {"max_bins": 1},
        {"max_bins": 65_536},
        {"max_features": 2},
        {"n_jobs": 0},
        {"n_jobs": 1025},
        {"loss": "l2"},
        {"scoring": "acuracy"},
        {"sampling": "GOSS"},
        {"top_rate": 0.7, "other_rate": 0.5, "sampling": "goss"},
        {"other_rate": 0, "sampling": "goss"},
        {"validation_fraction": 1.0},
        {"validation_fraction": 60, "early_stopping": True},
        {"validation_fraction": PredefinedSplit(np.zeros(60))},
        {"categorical_features": [4]},
        {"categorical_features": [-1]},
        {"categorical_features": [0.5]},
        {"categorical_features": ["a"]},
        {"categorical_features": [True, False]},
        {"monotonic_cst": [1, 0]},
        {"monotonic_cst": [2, 0, 0, 0]},
        {"monotonic_cst": {9: 1}},
        {"monotonic_cst": {0: 1}, "categorical_features": [0]},
        {"interaction_cst": [0, 1]},
        {"interaction_cst": [[0, 4]]},
        {"offset_column": 4},
        {"offset_column": "exposure"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_parameter_is_named(Model, options, no_boosting):
    with pytest.raises(ValueError, match=next(iter(options))):
        Model(**options).fit(X, Y)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"X": X[:, 0]}, "Expected 2D array"),
        ({"X": pd.Series(Y)}, "2-dimensional"),
        ({"X": X[:, :, None]}, "dim 3"),
        ({"X": X[:0], "y": Y[:0]}, "0 sample"),
        ({"X": pd.DataFrame(index=range(60))}, "0 feature"),
        ({"X": X + 1j}, "Complex"),
        ({"X": sparse.csr_array(X + 1j)}, "Complex"),
        ({"X": sparse.csc_array(([1.0], [60], [0, 1]), (60, 1))}, "ind(ex|ices)"),
        ({"X": spoiled(X.tolist(), [1])}, "inhomogeneous"),
        ({"y": None}, "y is None"),
        ({"y": Y[1:]}, "y has 59"),
        ({"y": spoiled(Y, np.nan)}, "y contains NaN"),
        ({"y": spoiled(Y, np.inf)}, "infinity"),
        ({"y": spoiled(Y, None)}, "missing"),
        ({"y": pd.array(spoiled(Y > 0, None), "boolean")}, "missing"),
        ({"y": pl.Series(spoiled(Y.tolist(), None))}, "NaN"),
        ({"y": np.ma.masked_equal(Y, 1)}, "masked"),
        ({"y": Y + 1j}, "(?i)complex"),
        ({"y": sparse.csr_array(Y[:, None])}, "(?i)sparse"),
        ({"sample_weight": ONES[1:]}, "sample_weight has 59"),
        ({"sample_weight": spoiled(ONES, -1)}, "Negative values in sample_weight"),
        ({"sample_weight": spoiled(ONES, np.nan)}, "sample_weight contains NaN"),
        ({"sample_weight": 0 * ONES}, "zero for every row"),
        ({"sample_weight": 1e308 * ONES}, "sample_weight.*too large"),
        ({"sample_weight": 1e-320 * ONES}, "sample_weight.*too small"),
        ({"sample_weight": X}, "sample_weight must have one dimension"),
        ({"offset": ONES[1:]}, "offset must"),
        ({"offset": spoiled(ONES, -np.inf)}, "offset contains infinity"),
        ({"X_val": X}, "y_val"),
        ({"y_val": Y}, "X_val is None"),
        ({"X_val": X[:, :3], "y_val": Y}, "3 features"),
        ({"X_val": X, "y_val": Y, "sample_weight_val": 0 * ONES}, "sample_weight_val is zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_bad_data_is_refused_with_its_cause(Model, arguments, cause, no_boosting):
    with pytest.raises((TypeError, ValueError), match=cause):
        Model().fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({}, ONES, "only one class"),
        ({}, X[:, 0], "continuous"),
        ({}, np.column_stack([Y, Y + 1]), "zeros and ones"),
        ({}, spoiled(Y.astype(str).tolist(), np.nan), "missing label"),
        ({}, pd.Categorical(spoiled(Y.astype(str), None)), "missing label"),
        ({}, np.array(spoiled(Y, "NaT"), "M8[D]"), "missing label"),
        ({}, np.array(spoiled(Y, "a"), object), "mixes strings and numbers"),
        ({}, pd.cut(X[:, 0], 3), "convert it to strings"),
        ({}, pd.Series(spoiled(Y.astype(str), None)), "missing label"),
        ({"class_weight": {"1": 2}}, Y, "class_weight names"),
        ({"class_weight": {1: -2}}, Y, "class_weight"),
        ({"class_weight": {1: 0}}, Y, "class_weight"),
        ({"monotonic_cst": {0: 1}}, np.arange(60) % 3, "multiclass"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_classifier_refuses_unfit_labels(options, y, cause, no_boosting):
    with pytest.raises(ValueError, match=cause):
        HistGBClassifier(**options).fit(X, y)


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({}, ["a"] * 60, "real numbers"),
        ({}, Y.astype("M8[D]"), "real numbers"),
        ({}, np.ones((60, 2, 2)), "shape"),
        ({}, -1e160 * Y, "too large"),
        ({}, 1e-160 * Y, "too small"),
        ({"loss": "poisson"}, Y - 1, "non-negative"),
        ({"loss": "tweedie"}, 0 * Y, "above zero"),
        ({"loss": "gamma"}, Y, "strictly positive"),
        ({"loss": "quantile"}, Y, "needs the quantile"),
        ({"loss": "quantile", "quantile": [0.5, 1]}, Y, "quantile"),
        ({"loss": "quantile", "quantile": [0.1, 0.9]}, X, "one column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_regressor_refuses_unfit_targets(options, y, cause):
    with pytest.raises(ValueError, match=cause):
        HistGBRegressor(**options).fit(X, y)


def test_prediction_checks_its_arguments(Model):
    with pytest.raises(NotFittedError):
        Model().predict(X)
    model = Model(max_iter=3).fit(X, Y)
    for rows in (X[:1, :3], X[:, :3], sparse.csr_array(X[:, :3])):
        with pytest.raises(ValueError, match="X has 3 features"):
            model.predict(rows)
    for n_iter in (-1, 4, 1.0):
        with pytest.raises(ValueError, match="n_iter must be an int from 0 to 3"):
            model.predict(X, n_iter=n_iter)


@pytest.mark.parametrize(
    "rows", [np.broadcast_to(0.0, (2**31, 1)), sparse.coo_array((60, 2**24 + 1))], ids=np.shape
)
def test_too_many_rows_or_columns_are_refused(Model, rows):
    with pytest.raises(ValueError, match=r"limit is \(2,147,483,647, 16,777,216\)"):
        Model().fit(rows, Y)


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "cause"),
    [(500, 400, "looks continuous"), (50_000, 10_001, "10,000"), (10**6, 9000, "Rows times")],
)
def test_too_many_classes_are_refused(n_rows, n_classes, cause, no_boosting):
    with pytest.raises(ValueError, match=cause):
        model = HistGBClassifier(early_stopping=False)
        model.fit(np.zeros((n_rows, 1)), np.arange(n_rows) % n_classes)


def test_too_many_levels_are_refused(Model, monkeypatch, no_boosting):
    monkeypatch.setattr(inference, "MAX_LEVELS", 50)
    with pytest.raises(ValueError, match="Column 2 has more than 50 levels"):
        Model(categorical_features=[2]).fit(X, Y)


def test_a_histogram_too_large_for_memory_is_refused(Model, monkeypatch):
    monkeypatch.setattr(learner, "MAX_HISTOGRAM_BYTES", 1000)
    with pytest.raises(ValueError, match="Lower max_bins"):
        Model().fit(X, Y)


def test_the_largest_settings_cost_only_what_the_data_needs(Model, rng):
    most = {"max_leaf_nodes": 2**24, "max_depth": 2**31 - 1, "max_bins": 65_535}
    wide = rng.normal(size=(60, 2000))
    model = Model(**most, max_categories_per_split=65_535, min_samples_leaf=1, learning_rate=1)
    assert model.set_params(max_iter=1).fit(wide, Y).score(wide, Y) == pytest.approx(1)
