"""Dicts give what the frame gives, or an error that names the key."""

import copy
import datetime
import json
from collections import defaultdict
from decimal import Decimal
from functools import cache
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import hgbt
from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor
from hgbt.export import encode
from hgbt.table.text import parse
from tests.seams import features_of
from tests.support import assert_same_forest

pytestmark = pytest.mark.filterwarnings("error")
TIMES = ["local", "naive", "day", "wait"]
WORDS = np.array([first + last for first in ("good", "bad", "ok") for last in "abcdefghij"])


def make_trips(n_rows, seed):
    rng = np.random.default_rng(seed)
    times = pd.to_datetime(rng.integers(1.6e12, 1.7e12, n_rows), unit="ms")
    frame = pd.DataFrame(
        {
            "km": rng.integers(1, 800, n_rows) / 8,
            "minutes": pd.array(rng.integers(1, 90, n_rows), "Int64"),
            "is_paid": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "city": rng.choice(["Oslo", "Lima", "Pune", "7"], n_rows),
            "shop": pd.Categorical(rng.integers(150, size=n_rows)),
            "note": [" ".join(each) for each in rng.choice(WORDS, (n_rows, 3))],
            "local": times.tz_localize("UTC").tz_convert("Europe/Oslo"),
            "naive": times[::-1],
            "day": times.floor("D"),
            "wait": pd.to_timedelta(rng.integers(-1e8, 1e9, n_rows), "ms"),
        }
    )
    y = 3 * (frame.km > frame.minutes) + frame.is_paid + (frame.city == "Lima")
    y += (
        3 * np.sin(frame.shop.astype(int))
        + frame.note.str.count("good")
        + (frame.local.dt.hour > 8)
    )
    y += (frame.naive.dt.day_of_week > 4) + (frame.wait > pd.Timedelta(days=5)).astype(int)
    return frame.mask(rng.random(frame.shape) < 0.05), y.to_numpy(float)


@cache
def fitted(preset, has_times):
    X, y = make_trips(1500, seed=0)
    parameters = hgbt.preset(preset) if preset else {}
    model = HistGBClassifier(**parameters | {"max_iter": 15, "random_state": 0, "n_jobs": 1})
    dropped = TIMES * (not has_times) + ["note"] * (not preset)
    return model.fit(X.drop(columns=dropped), y > np.median(y))


def by_pandas(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", date_unit="ms"))


def by_polars(frame):
    return json.loads(pl.from_pandas(frame.astype({"shop": "Int64"})).write_json())


def by_isoformat(frame):
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for record in records:
        record["day"] = record["day"] and record["day"].date()
    return json.loads(json.dumps(records, default=lambda value: value.isoformat()))


def as_objects(frame):
    return frame.to_dict("records")


@pytest.mark.parametrize("write", [by_pandas, by_polars, by_isoformat, as_objects])
@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize("preset", [None, "accurate"])
def test_dicts_give_what_the_frame_gives(preset, has_times, write, rng):
    model, whole = fitted(preset, has_times), make_trips(60, seed=1)[0]
    whole.loc[3, "city"] = "Bern"
    frame = whole[model.feature_names_in_]
    records = [
        {key: row[key] for key in rng.permutation(list(row)).tolist()} for row in write(whole)
    ]
    before, expected = copy.deepcopy(records), model.predict_proba(frame)
    assert_array_equal(encode(model, records), encode(model, frame))
    assert_array_equal(model.predict_proba(records), expected)
    assert_array_equal(model.predict_proba(records[:5]), model.predict_proba(frame[:5]))
    for row in range(20):
        found = model.predict_proba(records[row])
        assert_array_equal(found, model.predict_proba(frame[row : row + 1]))
    assert repr(records) == repr(before)


def test_the_preset_of_these_tests_derives_features():
    models = fitted("accurate", False), fitted("accurate", True)
    kinds = {each.kind for model in models for each in features_of(model).derived}
    assert kinds == {"date_parts", "formulas", "statistics", "text_scores"}


@pytest.mark.parametrize("method", ["predict", "decision_function", "shap_values", "apply"])
def test_every_method_takes_dicts(method):
    model, frame = fitted("accurate", True), make_trips(3, seed=1)[0]
    call = getattr(model, method)
    assert_array_equal(call(by_pandas(frame)), call(frame))
    assert_array_equal(call(by_pandas(frame)[0]), call(frame[:1]))


@pytest.mark.parametrize("n_rows", [1, 40])
@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize("hold", [list, tuple, lambda series: series, pd.Series.to_numpy])
def test_a_dict_of_columns(hold, has_times, n_rows):
    model, frame = fitted(None, has_times), make_trips(n_rows, seed=1)[0]
    columns = {name: hold(frame[name]) for name in frame.columns[::-1]} | {"request": 7}
    assert_array_equal(
        model.predict_proba(columns), model.predict_proba(frame[model.feature_names_in_])
    )


@cache
def small():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.random(200), "city": rng.choice(["Oslo", "Lima"], 200)})
    return HistGBRegressor(max_iter=5).fit(X, X.price + (X.city == "Oslo"))


ROW = {"price": 0.5, "city": "Oslo"}


@pytest.mark.parametrize(
    "X",
    [
        {"tags": ["a", "b"], "user": {"id": 1}} | ROW,
        MappingProxyType(ROW),
        (ROW,),
        ROW | {"price": "0.5", "city": "OSLO"},
        ROW | {"price": Decimal("0.5")},
    ],
)
def test_other_forms_of_a_row(X):
    assert_array_equal(small().predict(X), small().predict(pd.DataFrame([ROW])))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"Prize": 1, "city": "Oslo"}, "X lacks 'price'. Is its key 'Prize' meant for 'price'"),
        ({"Prize": [1], "city": ["Oslo"]}, "X lacks 'price'. Is its key 'Prize'"),
        ([ROW] * 30 + [{"price": 1}], "Row 30 of X lacks 'city'. Give every column, with None"),
        (defaultdict(float, city="Oslo"), "X lacks 'price'"),
        ([ROW, defaultdict(float, city="Oslo")], "Row 1 of X lacks 'price'"),
        ({}, "X lacks 'price', 'city'"),
        ({"data": [ROW]}, "X lacks 'price', 'city'"),
        ([ROW, [0.5, "Oslo"]], "row 1 is a list"),
        (ROW | {"price": "cheap"}, "Column 'price' cannot be used.*'cheap'"),
        (ROW | {"price": datetime.date(2024, 1, 1)}, "Column 'price'.*holds times here"),
        (ROW | {"city": ["Oslo"]}, "Column 'city' cannot be used"),
        ([ROW | {"price": [1, 2]}] * 30, "Column 'price' cannot be used"),
        (ROW | {"price": [1, 2]}, "X has a str under 'city'"),
        ({"price": {0: 1}, "city": {0: "Oslo"}}, "X has a dict under 'price'"),
        ({"price": [1, 2], "city": ["Oslo"]}, "'price' has 2 values, and 'city' has 1"),
        ({"price": [], "city": []}, "0 sample"),
    ],
)
def test_refusals(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        small().predict(X)


def test_a_model_without_names_refuses_dicts():
    model = HistGBRegressor(max_iter=1).fit([[0, 1], [1, 0]], [0, 1])
    with pytest.raises(ValueError, match="HistGBRegressor was fitted without column names"):
        model.predict({"x0": 0, "x1": 1})


@pytest.mark.parametrize("n_columns", [1, 3])
def test_a_frame_s_numbers_are_keys(n_columns, rng):
    X = pd.DataFrame(rng.random((100, n_columns)))
    model = HistGBRegressor(max_iter=3).fit(X, X[0])
    assert_array_equal(model.predict(X.iloc[:, ::-1].to_dict("records")), model.predict(X))


def test_a_query_may_be_absent_but_not_an_offset(rng):
    X = pd.DataFrame({"query": np.arange(200) // 10, "x": rng.random(200), "base": rng.random(200)})
    model = HistGBRanker(max_iter=3, qid_column="query", offset_column="base").fit(X, X.x > 0.5)
    for orient in "records", "list":
        found = model.predict(X[["base", "x"]].to_dict(orient))
        assert_array_equal(found, model.predict(X))
        with pytest.raises(ValueError, match="Column 'base' cannot be used"):
            model.predict(X.rename(columns={"base": "bass"}).to_dict(orient))
    with pytest.raises(ValueError, match="qid_column"):
        model.score(X[["base", "x"]].to_dict("records"), X.x > 0.5)


def test_times_as_text():
    model, row = fitted(None, True), by_isoformat(make_trips(1, seed=1)[0])[0]
    column = list(model.feature_names_in_).index("local")

    def read(*texts):
        return encode(model, [row | {"local": text} for text in texts])[:, column]

    same = "2024-03-01T12:00:00Z", "2024-03-01 13:00+01:00", "2024-03-01T06:30:00.000000000-0530"
    assert_array_equal(read(*same, "", None), [1_709_294_400] * 3 + [np.nan] * 2)
    for wrong in "01/03/2024", "2024-02-30", 1_709_294_400_000:
        with pytest.raises(ValueError, match="Column 'local' cannot be used: it held times"):
            read(wrong)
    with pytest.warns(UserWarning, match="'local' had a time zone in training, and has none"):
        read("2024-03-01T13:00")
    with pytest.warns(UserWarning, match="'naive' had no time zone in training, and has one"):
        model.predict(row | {"naive": same[1]})


def test_durations_equal_pandas(rng):
    for length in pd.to_timedelta(rng.integers(-(10**13), 10**13, 200), "us"):
        assert parse(length.isoformat(), "duration") == length / pd.Timedelta(seconds=1)
    assert [parse(text, "duration") for text in ("P2W", "-PT1.5M", "PT0S")] == [14 * 86400, -90, 0]
    for text in "P", "PT", "P1", "P1M", "P1Y", "P1H", "P1DT", "P999999999999W":
        assert parse(text, "duration") is None


@pytest.mark.parametrize("orient", ["records", "list"])
def test_fit_takes_dicts_too(orient):
    X, y = make_trips(300, seed=0)
    X = X.drop(columns=["note", "shop"])
    model = HistGBRegressor(max_iter=5, early_stopping=True, scoring="r2", random_state=0)
    expected = copy.copy(model).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    train, rest = X[:200].to_dict(orient), X.iloc[200:, ::-1].to_dict(orient)
    model.fit(train, y[:200], X_val=rest, y_val=y[200:])
    assert_same_forest(model, expected)
    assert_array_equal(model.validation_score_, expected.validation_score_)
    assert_array_equal(model.feature_names_in_, X.columns)


def test_fit_notices_a_key_that_few_rows_have():
    with pytest.raises(ValueError, match="Row 0 of X lacks 'prize'"):
        HistGBRegressor().fit([ROW] * 9 + [ROW | {"prize": 1}], range(10))
    with pytest.raises(ValueError, match="0 feature"):
        HistGBRegressor().fit([{}, {}], [0, 1])
