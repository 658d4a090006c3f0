import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hgbt import HistGBRegressor
from hgbt.export import encode
from tests.seams import features_of, model_of
from tests.support import assert_same_forest

rng = np.random.default_rng(0)
SECONDS = np.sort(rng.integers(0, 3 * 365 * 86_400, 3000))
UTC = pd.Series(pd.Timestamp("2021-01-01", tz="UTC") + pd.to_timedelta(SECONDS, "s"))
LOCAL = UTC.dt.tz_convert("America/New_York")
Y = 3.0 * (LOCAL.dt.hour >= 9) + 2 * (LOCAL.dt.day_of_week >= 5)


def fit(times, **options):
    return HistGBRegressor(early_stopping=False, **options).fit(
        times.to_frame("at"), Y[: len(times)]
    )


def parts(model):
    return [each.name for each in features_of(model).derived_columns]


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "Australia/Lord_Howe", "+05:45"])
def test_parts_equal_those_of_pandas(zone):
    times = UTC.dt.tz_convert(zone)
    seasons = np.sin(times.dt.day / 5) + 9 * np.sin(times.dt.day_of_year / 58)
    model = model_of(HistGBRegressor(max_iter=1).fit(times.to_frame("at"), seasons))
    span = (0, 4 * 10**9) if zone else (-(10**10), 10**10)
    new = pd.Series(pd.to_datetime(rng.integers(*span, 20_000), unit="s", utc=True)).dt.tz_convert(
        zone
    )
    new[::100] = pd.NaT
    found = model.features.encode_rows(model.open(new.to_frame("at")))[:, 1:]
    clock = new.dt.hour + new.dt.minute / 60 + new.dt.second / 3600
    in_leap_year = new.dt.day_of_year + ((new.dt.month > 2) & ~new.dt.is_leap_year)
    expected = np.column_stack([clock, new.dt.day_of_week, new.dt.day, in_leap_year]).astype(float)
    assert_allclose(found, expected, atol=1e-9)


def test_later_rows_are_predicted_by_the_clock_of_training():
    model, later = fit(LOCAL[:2000]), LOCAL[2000:].to_frame("at")
    assert model.score(later, Y[2000:]) > 0.98
    assert fit(LOCAL[:2000], date_features=False).score(later, Y[2000:]) < 0.1
    elsewhere = LOCAL[2000:].dt.tz_convert("Asia/Tokyo").to_frame("at")
    assert_array_equal(model.predict(elsewhere), model.predict(later))
    assert_array_equal(model.predict(later[:2]), model.predict(later)[:2])
    assert model.feature_importances_.tolist() == [1] and model.shap_values(later).shape == (
        1000,
        1,
    )


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda frame: frame.astype(object)])
def test_any_holder_has_its_zone_read(convert):
    model = HistGBRegressor(early_stopping=False).fit(convert(LOCAL.to_frame("at")), Y)
    assert_same_forest(model, fit(LOCAL))


def test_a_zone_that_comes_or_goes_is_pointed_out():
    naive = LOCAL.dt.tz_localize(None)
    for then, now in (LOCAL, naive), (naive, LOCAL):
        with pytest.warns(UserWarning, match="'at' had (a|no) time zone in training"):
            fit(then, max_iter=1).predict(now.to_frame("at"))
    with warnings.catch_warnings(action="error"):
        fit(UTC, max_iter=1).predict(UTC.dt.tz_localize(None).to_frame("at"))


def test_only_parts_that_recur_and_vary_are_made():
    assert parts(fit(UTC[:20], max_iter=1)) == ["hour"]
    assert parts(fit(UTC[:1500].dt.floor("D"), max_iter=1)) == ["weekday", "day"]
    assert not parts(fit(UTC, max_iter=1, monotonic_cst=[1]))
    assert encode(fit(UTC, max_iter=1, date_features=False), UTC.to_frame("at")).shape[1] == 1


def test_a_warm_start_goes_on_with_the_same_parts():
    model = fit(LOCAL, max_iter=3, warm_start=True).set_params(max_iter=8)
    assert_same_forest(model.fit(LOCAL.to_frame("at"), Y), fit(LOCAL, max_iter=8))


@pytest.mark.parametrize("seed", range(3))
def test_a_season_gets_its_part_and_a_trend_or_a_shift_does_not(seed):
    days, noise = np.arange(900), np.random.default_rng(seed).normal(0, 0.3, 900)
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=900)})
    signals = days / 100, 5.0 * (days > 870), days / 100 + (frame["day"].dt.month == 3)
    found = [parts(HistGBRegressor(max_iter=1).fit(frame, each + noise)) for each in signals]
    assert ["day_of_year" in each for each in found] == [False, False, True]
