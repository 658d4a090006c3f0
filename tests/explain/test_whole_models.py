"""Explanations of fitted estimators, with every kind of column and of derived feature."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import hgbt
from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor
from hgbt.model.forest import LinearTerms
from tests.explain.shops import QUICK, raw_scores, shops

DERIVING = {"target_statistics": True, "text_features": True, "linear_start": True}


@pytest.fixture(scope="module")
def preset():
    X, y = shops()
    model = HistGBClassifier(**hgbt.preset("accurate") | QUICK)
    model.fit(X, pd.qcut(y, 3, labels=["low", "mid", "high"]).astype(str))
    forest, features = model._fitted_parts()
    used = [features.origins_of(each) for each in forest.used_columns]
    assert forest.is_linear and max(map(len, used)) > 1
    return model, X


@pytest.fixture(scope="module")
def additive():
    X, y = shops()
    model = HistGBRegressor("poisson", interaction_cst="no_interactions", **DERIVING, **QUICK)
    model.set_params(max_iter=60, learning_rate=0.5).fit(X, np.exp(y / 8))
    forest, features = model._fitted_parts()
    used = set(map(features.name_of, forest.used_columns))
    assert {"weekday(at)", "mean(shop)", "text(review)", "city", "size"} < used
    return model, X


def test_a_presets_values_add_up(preset):
    model, X = preset
    rows, background = X[:40], X[100:130]
    values, pairs = model.shap_values(rows), model.shap_interaction_values(rows)
    assert pairs.shape == (40, 8, 8, 3)
    assert_allclose(pairs.sum(axis=2), values, atol=1e-12)
    assert_array_equal(model.shap_base_value(), model.expected_value_)
    base, found = model.shap_base_value(background), model.shap_values(rows, background=background)
    assert_allclose(base, model.decision_function(background).mean(axis=0))
    assert_allclose(base + found.sum(axis=1), model.decision_function(rows), atol=1e-12)
    thin = model.shap_values(rows, background=pl.from_pandas(background), sparse_output=True)
    assert_allclose(thin[2].toarray(), found[:, :, 2], atol=1e-14)


def test_interventional_values_equal_those_of_mixed_frames():
    X, y = shops()
    X = X[["price", "city", "shop", "at", "review"]]
    model = HistGBRegressor(**DERIVING, **QUICK).fit(X, y)
    rows, background = X.iloc[np.arange(14).repeat(6)], X.iloc[np.tile(np.arange(20, 26), 14)]
    rows, background = rows.reset_index(drop=True), background.reset_index(drop=True)
    expected = np.zeros((14, 5))
    for is_known in map(np.array, product([False, True], repeat=5)):
        mixed = background.assign(**rows.loc[:, is_known])
        worth, n = model.predict(mixed).reshape(14, 6).mean(axis=1), is_known.sum()
        for column, known in enumerate(is_known):
            expected[:, column] += (2 * known - 1) * worth / (5 * math.comb(4, n - known))
    assert_allclose(model.shap_values(X[:14], background=X[20:26]), expected, atol=1e-12)


def test_a_ranker_and_sparse_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4)) * (rng.random((600, 4)) < 0.5)
    X[:, 0], y = np.arange(600) // 20, np.digitize(X[:, 1] + X[:, 2] * X[:, 3], [0.1, 1])
    model = HistGBRanker(qid_column=0, **QUICK).fit(X, y)
    values = model.shap_values(sparse.csr_array(X), background=sparse.csr_array(X[:50]))
    assert_allclose(values.sum(axis=1) + model.shap_base_value(X[:50]), model.predict(X))
    assert not model.shap_interaction_values(X)[:, 0].any()
    assert np.ptp(model.partial_dependence("x1").values) > 0
    with pytest.raises(ValueError, match="'x0' holds offsets or queries"):
        model.partial_dependence(0)


def test_dependence_over_rows_is_the_mean_of_changed_frames(preset):
    model, X = preset
    rows = X[:60]
    with pytest.raises(ValueError, match=r"takes in other columns.*Pass X="):
        model.partial_dependence("price")
    for names in ["price"], ["review"], ["at", "shop"], ["size", "wait"]:
        found = model.partial_dependence(names, n_points=3, X=rows)
        for place in np.ndindex(found.values.shape[:-1]):
            fixed = {name: grid[i] for name, grid, i in zip(names, found.grid, place, strict=True)}
            expected = model.decision_function(rows.assign(**fixed)).mean(axis=0)
            assert_allclose(found.values[place], expected, atol=1e-12)


def test_walking_an_additive_model_equals_averaging_over_its_rows():
    X, y = shops()
    model = HistGBRegressor(max_depth=1, linear_start=True, **QUICK).set_params(max_iter=60)
    model.fit(X := X.drop(columns="review"), y)
    for names in ["price", "city"], ["at"], ["size", "wait"]:
        found = model.partial_dependence(names, n_points=4)
        grid = dict(zip(names, found.grid, strict=True))
        assert_allclose(found.values, model.partial_dependence(names, grid=grid, X=X).values)


def test_default_grids_hold_the_users_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "children": rng.integers(5, size=2000),
            "flag": rng.integers(2, size=2000),
            "tiny": rng.uniform(1e-9, 2e-9, 2000),
            "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(4, size=2000), "D"),
            "size": pd.Categorical.from_codes(rng.integers(3, size=2000), ["S", "M", "L"], True),
            "constant": 1.0,
        }
    )
    y = X["children"] + X["flag"] + 3e9 * X["tiny"] + X["day"].dt.day + X["size"].cat.codes
    model = HistGBRegressor(**QUICK).set_params(max_iter=40, date_features=False).fit(X, y)
    for name in "children", "flag", "day":
        assert_array_equal(model.partial_dependence(name).grid[0], np.unique(X[name]))
    assert model.partial_dependence("size").grid[0].tolist() == ["S", "M", "L"]
    found = model.partial_dependence("tiny", n_points=7)
    assert len(found.values) == 7 and (np.diff(found.values) > 0).all()
    assert_allclose(found.grid[0], 1.5e-9, atol=0.5e-9)
    assert model.partial_dependence("constant").values == pytest.approx([model.expected_value_])


def test_a_given_grid_is_read_as_a_column_of_x(additive):
    model, _ = additive
    days = pd.date_range("2024-03-01", periods=7)
    expected = model.partial_dependence("at", grid=days).values
    assert len(set(expected)) > 1
    for grid in list(days), days.to_numpy(), [str(each) for each in days], pl.Series(days):
        assert_array_equal(model.partial_dependence("at", grid=grid).values, expected)
    lima, none, nan = model.partial_dependence("city", grid=["Lima", None, np.nan]).values
    assert lima != none == nan
    masked = model.partial_dependence("price", grid=np.ma.array([1.0, 2.0], mask=[0, 1]))
    assert_array_equal(masked.values, model.partial_dependence("price", grid=[1, None]).values)
    assert model.partial_dependence("price", grid=range(3)).grid[0].dtype == np.float64


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ("town", {}, "names the column 'town'"),
        (8, {}, "from 0 to 7"),
        ([], {}, "1 to 2 different"),
        (["price", 0], {}, "1 to 2 different"),
        ([0, 1, 2], {}, "1 to 2 different"),
        ([0, 1], {"grid": [[1], [2]]}, "must be a dict"),
        (0, {"grid": {"city": ["Oslo"]}}, "'city', which is not in features"),
        (0, {"grid": []}, "flat list"),
        (0, {"grid": 5}, "flat list"),
        (0, {"grid": ["dear"]}, "'price' cannot be used.*'dear'"),
        ("city", {"grid": [0, 1]}, "strings in training"),
        ("at", {"grid": [1.5]}, "held times"),
        (0, {"n_points": 1}, "n_points must be"),
        ([0, 1], {"grid": dict.fromkeys([0, 1], np.arange(3000))}, "limit is 4,194,304"),
    ],
)
def test_bad_requests_for_dependence_are_refused(additive, features, options, message):
    with pytest.raises(ValueError, match=message):
        additive[0].partial_dependence(features, **options)


def test_shape_functions_add_up(additive):
    model, X = additive
    X = X[:300].copy()
    X.loc[:5, ["city", "shop", "review"]] = "never seen"
    intercept, functions = model.shape_functions()
    effects = np.column_stack([functions[name](X[name]) for name in X])
    assert_allclose(np.exp(intercept + effects.sum(axis=1)), model.predict(X))
    assert_allclose(effects, model.shap_values(X), atol=1e-12)
    with pytest.raises(ValueError, match=r"'text\(review\)', which no table can list"):
        model.rating_tables()


def look_up(table, value):
    """Return the one row that holds a value."""
    if "level" in table:
        key = None if pd.isna(value) else value if value in set(table["level"]) else ...
        (row,) = [row for row in table.to_dict("records") if row["level"] == key]
        return row
    if pd.isna(value):
        (row,) = table[table["is_missing"]].to_dict("records")
    else:
        is_outside = (value <= table["low"]) | (value > table["high"]) | table["is_missing"]
        (row,) = table[~is_outside].to_dict("records")
    return row


@pytest.mark.parametrize("kind", ["poisson", "classes"])
def test_rating_tables_give_the_predictions(kind):
    X, y = shops()
    X, options = X.drop(columns="review"), DERIVING | QUICK | {"max_iter": 40}
    if kind == "poisson":
        model, y = HistGBRegressor("poisson", max_depth=1, **options), np.exp(y / 8)
    else:
        model = HistGBClassifier(interaction_cst="no_interactions", **options)
        y = pd.qcut(y, 3, labels=False)
    base, tables = model.fit(X, y).rating_tables()
    assert "weekday(at)" in tables and "slope" in tables["price"]
    rows = X[:15].copy()
    rows.loc[0, ["city", "shop"]] = "never seen"
    at = rows["at"].dt
    parts = {"weekday(at)": at.day_of_week, "hour(at)": at.hour}
    scores = np.tile(np.log(base) if kind == "poisson" else base, (15, 1))
    for (name, table), output in product(tables.items(), range(scores.shape[1])):
        table = pd.DataFrame(table)
        table = table[table["output"] == output] if kind == "classes" else table
        for i, value in enumerate(rows.assign(**parts)[name]):
            row = look_up(table, value)
            scores[i, output] += np.log(row["relativity"]) if kind == "poisson" else row["value"]
            if row.get("slope"):
                distance = value - row["high"]
                distance = distance.total_seconds() if name in ("at", "wait") else distance
                scores[i, output] += row["slope"] * distance
    assert_allclose(scores.squeeze(), raw_scores(model, rows), atol=1e-9)


def test_a_model_that_is_not_additive_is_refused(preset):
    X, y = shops()
    plain = HistGBRegressor(**QUICK).fit(X[["price", "city"]], y)
    for model, cause in (plain, "a tree splits on both '"), (preset[0], "it reads '"):
        for method in model.shape_functions, model.rating_tables:
            with pytest.raises(ValueError, match=f"not additive: {cause}.*no_interactions"):
                method()
    by_date = HistGBRegressor(**QUICK).fit(X[["at"]], y)
    intercept, functions = by_date.shape_functions()
    assert_allclose(intercept + functions["at"](X["at"]), by_date.predict(X[["at"]]))
    with pytest.raises(ValueError, match=r"weekday\(at\).*neither has a table"):
        by_date.rating_tables()


def test_a_model_without_splits():
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = HistGBRegressor(**QUICK).fit(X, np.full(50, 2.5))
    assert not model.shap_interaction_values(X).any()
    assert not model.shap_values(X, background=X).any()
    assert model.partial_dependence([0, 1]).values == [[2.5]]
    assert model.shape_functions() == model.rating_tables() == (2.5, {})


def test_linear_leaves_are_refused_except_over_rows():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = HistGBRegressor(**QUICK).fit(X, X.sum(axis=1))
    forest = model._fitted_model.forest
    terms = LinearTerms(forest.starts[1:2] - 1, np.zeros(1, np.int32), *np.c_[[0.0, 1, -2, 2, 0]])
    model._fitted_model = replace(model._fitted_model, forest=replace(forest, terms=terms))
    for refused in (
        lambda: model.shap_interaction_values(X),
        lambda: model.shap_values(X, background=X),
        lambda: model.partial_dependence(0),
        model.shape_functions,
    ):
        with pytest.raises(ValueError, match="linear terms"):
            refused()
    found = model.partial_dependence(0, grid=[1.5], X=X).values
    assert found == pytest.approx([model.predict(X * [0, 1] + [1.5, 0]).mean()])


def test_bad_input_is_refused(additive):
    model, X = additive
    for background in X[:0], X.iloc[:, 1:], X.iloc[0]:
        with pytest.raises(ValueError, match="background must be rows like those of X"):
            model.shap_values(X, background=background)
    wide = sparse.eye_array(40, 20_000, format="csr")
    with pytest.raises(ValueError, match="can explain 2 rows at a time"):
        HistGBRegressor(**QUICK).fit(wide, np.arange(40)).shap_interaction_values(wide)
    blank = HistGBRegressor()
    for method in blank.shap_interaction_values, blank.shap_base_value, blank.partial_dependence:
        with pytest.raises(NotFittedError):
            method(X)
