"""Numbers and dates that are held as text."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from hgbt import HistGBRegressor
from tests.support import assert_same_forest, target

pytestmark = pytest.mark.filterwarnings("error")
NUMBERS = np.random.default_rng(0).normal(size=600).round(3)
MOMENTS = pd.Timestamp("2020-01-01") + pd.to_timedelta((1e7 * NUMBERS).round(), "s")
CELLS = [str(number) for number in NUMBERS]
HOLDERS = {
    "pandas": lambda cells: pd.DataFrame({"x": cells}),
    "category": lambda cells: pd.DataFrame({"x": pd.Categorical(cells)}),
    "polars": lambda cells: pl.DataFrame({"x": cells}),
    "arrow": lambda cells: pa.table({"x": cells}),
    "objects": lambda cells: np.array(cells, object)[:, None],
    "strings": lambda cells: np.array(cells)[:, None],
    "list": lambda cells: [[cell] for cell in cells],
}
FRAME = HOLDERS["pandas"]


def fit(X, y=NUMBERS, **options):
    return HistGBRegressor(max_iter=5, **options).fit(X, y)


@pytest.mark.parametrize("holder", HOLDERS)
def test_plain_numbers_give_the_model_of_the_numbers(Model, holder):
    X, y = HOLDERS[holder]([" ", "NaN", *CELLS[2:]]), target(Model, NUMBERS)
    clean = np.append([np.nan, np.nan], NUMBERS[2:])[:, None]
    model, expected = Model(max_iter=5).fit(X, y), Model(max_iter=5).fit(clean, y)
    assert_same_forest(model, expected)
    for n_rows in 3, 600:
        assert_array_equal(model.predict(X[:n_rows]), expected.predict(clean[:n_rows]))


@pytest.mark.parametrize(
    ("pattern", "clean"),
    [
        ("%Y-%m-%d", MOMENTS.normalize()),
        ("%Y-%m-%d %H:%M:%S", MOMENTS),
        ("%Y-%m-%dT%H:%M:%S+02:00", MOMENTS - pd.Timedelta(hours=2)),
        ("%H:%M:%S", MOMENTS - MOMENTS.normalize()),
    ],
)
def test_iso_dates_and_times_give_the_model_of_the_times(pattern, clean):
    text, times = FRAME(MOMENTS.strftime(pattern)), FRAME(clean)
    model, expected = fit(text), fit(times)
    assert_same_forest(model, expected)
    assert_array_equal(model.predict(times), expected.predict(text))


@pytest.mark.parametrize("stray", ["#DIV/0!", "n/a", "1,5"])
@pytest.mark.parametrize("others", [CELLS[1:], NUMBERS[1:].tolist()], ids=["text", "mixed"])
def test_a_stray_cell_is_missing_and_is_named(stray, others):
    X = FRAME([stray, *others])
    with pytest.warns(UserWarning, match=f"Column 'x' is read as numbers, so '{stray}'"):
        model = fit(X)
    assert_same_forest(model, fit(FRAME([np.nan, *NUMBERS[1:]])))
    with pytest.warns(UserWarning, match=stray):
        assert model.predict(X[:1]) == model.predict(FRAME([np.nan]))


def test_a_stray_cell_that_first_comes_at_prediction_is_the_one_named():
    X = pd.read_csv(io.StringIO("\n".join(["x", *CELLS, "#DIV/0!"])))
    with pytest.raises(ValueError, match=r"Column 'x'.*holds '#DIV/0!'"):
        fit(FRAME(NUMBERS)).predict(X)


@pytest.mark.parametrize(
    ("cells", "fix"),
    [
        ([cell.replace(".", ",") for cell in CELLS], "read_csv"),
        ([f"${1e6 * abs(number):,.2f}" for number in NUMBERS], "read_csv"),
        ([f"{cell}%" for cell in CELLS], "read_csv"),
        ([f"{cell} kg" for cell in CELLS], "read_csv"),
        (MOMENTS.strftime("%d/%m/%Y"), "to_datetime"),
        (MOMENTS.strftime("%d.%m.%y %H:%M"), "to_datetime"),
        (MOMENTS.strftime("%b %d, %Y"), "to_datetime"),
        (MOMENTS.strftime("%a, %d %b %Y %H:%M:%S GMT"), "to_datetime"),
        ((MOMENTS - MOMENTS[0]).astype(str), "to_datetime"),
    ],
    ids=lambda value: value[0],
)
def test_an_ambiguous_notation_is_named_with_its_fix(cells, fix):
    with pytest.warns(UserWarning, match=f"Column 'x' holds text such as '.*{fix}"):
        fit(FRAME(cells))
    assert fit(FRAME(cells), categorical_features=["x"]).is_categorical_.all()


@pytest.mark.parametrize(
    "cells",
    [
        [str(1000 + i % 40) for i in range(600)],
        [f"{i % 30}.{i % 3}" for i in range(600)],
        [f"A{i:05}" for i in range(600)],
        [f"{i * 2654435761 % 2**32:08x}" for i in range(600)],
        [f"free text {i}" for i in range(600)],
    ],
    ids=lambda cells: cells[1],
)
def test_recurring_codes_and_other_text_stay_categories(cells):
    assert fit(FRAME(cells)).is_categorical_.all()


def test_a_marker_among_many_whole_numbers_does_not_make_them_codes(rng):
    numbers = np.append(np.nan, rng.integers(100, size=2999))
    with pytest.warns(UserWarning, match="read as numbers"):
        model = fit(FRAME(["?", *map("{:.0f}".format, numbers[1:])]), np.nan_to_num(numbers))
    assert_same_forest(model, fit(FRAME(numbers), np.nan_to_num(numbers)))


def test_amounts_are_numbers_beside_a_frequent_zero_or_when_they_recur(rng):
    for amounts in (
        np.where(rng.random(3000) < 0.8, 0, rng.integers(10_000, size=3000)),
        rng.integers(100, size=3000) / 4,
    ):
        assert_same_forest(fit(FRAME(amounts.astype(str)), amounts), fit(FRAME(amounts), amounts))
