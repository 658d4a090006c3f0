"""Tables as users hold them give the same model as clean arrays."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from hgbt import HistGBRegressor
from hgbt.table import frames
from tests.support import assert_same_forest, scores, target

DAY = 86_400
RNG = np.random.default_rng(0)
NUMBERS = [None if each == 0 else int(each) for each in RNG.integers(13, size=300)]
NUMBERS[:3] = None, 5, 12
Y = np.sin(np.array(NUMBERS, float).clip(0)) + 0.1 * RNG.normal(size=300)
Y[np.isnan(Y)] = 3
OTHER = RNG.normal(size=300)


def each(convert):
    return [None if number is None else convert(number) for number in NUMBERS]


def table(column):
    if isinstance(column, pl.Series):
        return pl.DataFrame({"other": OTHER, "x": column})
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"other": OTHER, "x": column})
    return pd.DataFrame({"other": OTHER, "x": column})


def head(frame, n_rows, start=0):
    return frame[start : start + n_rows]


def fit(X, **options):
    return HistGBRegressor(max_iter=3, min_samples_leaf=5, **options).fit(X, Y)


def chunked(values, encode=lambda array: array):
    return pa.chunked_array([encode(pa.array(values[:70])), encode(pa.array(values[70:]))])


FLOATS, FLAGS, WORDS = each(float), each(lambda n: n > 6), each(lambda n: f"level {n:02}")
DECIMALS = each(lambda n: decimal.Decimal(n) / 4)
DATES = each(lambda n: datetime.date(1970, 1, 1 + n))
MOMENTS = each(lambda n: datetime.datetime(1970, 1, 1 + n))
SPANS, CLOCKS = each(lambda n: datetime.timedelta(n)), each(lambda n: datetime.time(n))
SECONDS, QUANTILES = each(lambda n: n * DAY), sorted(set(WORDS) - {None}, reverse=True)
ZONED = pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
NOTHING = [None] * 300

NUMERIC = {
    "pandas Int64": (pd.array(NUMBERS, "Int64"), FLOATS),
    "pandas UInt8": (pd.array(NUMBERS, "UInt8"), FLOATS),
    "pandas Float32": (pd.array(FLOATS, "Float32"), FLOATS),
    "pandas float16": (np.array(FLOATS, np.float16), FLOATS),
    "pandas double[pyarrow]": (pd.array(FLOATS, "double[pyarrow]"), FLOATS),
    "pandas int32[pyarrow]": (pd.array(NUMBERS, "int32[pyarrow]"), FLOATS),
    "pandas boolean": (pd.array(FLAGS, "boolean"), FLAGS),
    "pandas bool[pyarrow]": (pd.array(FLAGS, "bool[pyarrow]"), FLAGS),
    "pandas bool": (np.array(FLAGS, bool), np.array(FLAGS, bool)),
    "pandas object flags": (pd.Series(FLAGS, dtype=object), FLAGS),
    "pandas object numbers": (pd.Series(NUMBERS, dtype=object), FLOATS),
    "pandas object with NA": (pd.Series(NUMBERS, dtype="Int64").astype(object), FLOATS),
    "pandas object decimals": (pd.Series(DECIMALS), DECIMALS),
    "pandas arrow decimals": (pd.arrays.ArrowExtensionArray(pa.array(DECIMALS)), DECIMALS),
    "pandas sparse NaN": (pd.arrays.SparseArray(np.array(FLOATS, float)), FLOATS),
    "pandas sparse zero": (pd.arrays.SparseArray(np.array(FLOATS, float), fill_value=0), FLOATS),
    "pandas sparse five": (pd.arrays.SparseArray(np.array(FLOATS, float), fill_value=5), FLOATS),
    "pandas sparse bool": (pd.arrays.SparseArray(np.array(FLAGS, bool)), np.array(FLAGS, bool)),
    "pandas object dates": (pd.Series(DATES), SECONDS),
    "pandas arrow dates": (pd.array(DATES, "date32[pyarrow]"), SECONDS),
    "pandas datetime[s]": (pd.Series(MOMENTS).astype("M8[s]"), SECONDS),
    "pandas datetime[ns]": (pd.Series(MOMENTS).astype("M8[ns]"), SECONDS),
    "pandas zoned": (ZONED, SECONDS),
    "pandas object zoned": (ZONED.astype(object), SECONDS),
    "pandas arrow zoned": (pd.arrays.ArrowExtensionArray(pa.array(ZONED)), SECONDS),
    "pandas period": (pd.Series(MOMENTS).dt.to_period("D"), SECONDS),
    "pandas timedelta": (pd.Series(SPANS), SECONDS),
    "pandas arrow duration": (pd.array(SPANS, "duration[ms][pyarrow]"), SECONDS),
    "pandas time of day": (pd.Series(CLOCKS), each(lambda n: n * 3600)),
    "pandas all None": (pd.Series(NOTHING), NOTHING),
    "pandas all NA": (pd.array(NOTHING, "Int64"), NOTHING),
    "pandas arrow null": (pd.array(NOTHING, "null[pyarrow]"), NOTHING),
    "polars Int16": (pl.Series(NUMBERS, dtype=pl.Int16), FLOATS),
    "polars UInt64": (pl.Series(NUMBERS, dtype=pl.UInt64), FLOATS),
    "polars Int128": (pl.Series(NUMBERS, dtype=pl.Int128), FLOATS),
    "polars NaN": (pl.Series(np.array(FLOATS, np.float32)), FLOATS),
    "polars chunks": (pl.concat([pl.Series(FLOATS[:9]), pl.Series(FLOATS[9:])]), FLOATS),
    "polars Boolean": (pl.Series(FLAGS), FLAGS),
    "polars Decimal": (pl.Series(DECIMALS, dtype=pl.Decimal(9, 2)), DECIMALS),
    "polars Date": (pl.Series(DATES), SECONDS),
    "polars zoned": (pl.from_pandas(ZONED), SECONDS),
    "polars Duration": (pl.Series(SPANS), SECONDS),
    "polars Time": (pl.Series(CLOCKS), each(lambda n: n * 3600)),
    "polars Object": (pl.Series(NUMBERS, dtype=pl.Object), FLOATS),
    "polars Null": (pl.Series(NOTHING), NOTHING),
    "arrow chunks": (chunked(NUMBERS), FLOATS),
    "arrow halffloat": (pa.array(np.array(FLOATS, np.float16)), FLOATS),
    "arrow bool": (pa.array(FLAGS), FLAGS),
    "arrow decimal": (pa.array(DECIMALS), DECIMALS),
    "arrow decimal256": (pa.array(DECIMALS, pa.decimal256(50, 2)), DECIMALS),
    "arrow date32": (pa.array(DATES), SECONDS),
    "arrow date64": (pa.array(DATES, pa.date64()), SECONDS),
    "arrow zoned": (pa.array(ZONED), SECONDS),
    "arrow duration": (pa.array(SPANS), SECONDS),
    "arrow time": (pa.array(CLOCKS), each(lambda n: n * 3600)),
    "arrow runs": (pc.run_end_encode(pa.array([1, *NUMBERS]))[1:], FLOATS),
    "pandas runs": (pd.arrays.ArrowExtensionArray(pc.run_end_encode(pa.array(DATES))), SECONDS),
    "arrow null": (pa.array(NOTHING), NOTHING),
}
NULL_DICTIONARIES = chunked(WORDS, lambda array: array.dictionary_encode(null_encoding="encode"))
WORDY = {
    "pandas object": pd.Series(WORDS, dtype=object),
    "pandas string": pd.array(WORDS, "string[python]"),
    "pandas arrow string": pd.array(WORDS, pd.ArrowDtype(pa.string())),
    "pandas category": pd.Categorical(WORDS, QUANTILES),
    "pandas unused levels": pd.Categorical(WORDS, [*map(str, range(400)), *QUANTILES]),
    "pandas arrow dictionary": pd.arrays.ArrowExtensionArray(pa.array(WORDS).dictionary_encode()),
    "polars String": pl.Series(WORDS),
    "polars Categorical": pl.Series(WORDS, dtype=pl.Categorical),
    "polars Enum": pl.Series(WORDS, dtype=pl.Enum(["unused", *QUANTILES])),
    "arrow string": chunked(WORDS),
    "arrow large string": pa.array(WORDS, pa.large_string()),
    "arrow string view": pa.array(WORDS, pa.string_view()),
    "arrow dictionaries": chunked(WORDS, pa.Array.dictionary_encode),
    "arrow chunks with encoded nulls": NULL_DICTIONARIES,
    "pandas chunks with encoded nulls": pd.arrays.ArrowExtensionArray(NULL_DICTIONARIES),
    "arrow runs": chunked(WORDS, pc.run_end_encode),
    "pandas runs": pd.arrays.ArrowExtensionArray(chunked(WORDS, pc.run_end_encode)),
    "pandas string view": pd.arrays.ArrowExtensionArray(pa.array(WORDS, pa.string_view())),
    "arrow encoded null": pa.array(WORDS).dictionary_encode(null_encoding="encode"),
}


def assert_predicts_alike(model, frame, expected):
    np.testing.assert_array_equal(model.predict(frame), expected)
    for start, n_rows in [(0, 1), (1, 1), (0, 5)]:
        found = model.predict(head(frame, n_rows, start))
        np.testing.assert_array_equal(found, expected[start : start + n_rows])


@pytest.mark.parametrize("name", NUMERIC)
def test_a_column_of_numbers_or_times_is_like_floats_with_nan(name, monkeypatch):
    column, floats = NUMERIC[name]
    frame, array = table(column), np.column_stack([OTHER, np.array(floats, float)])
    model, reference = fit(frame), fit(array)
    assert_same_forest(model, reference)
    assert_predicts_alike(model, frame, reference.predict(array))
    monkeypatch.setattr(frames, "FEW_COLUMNS", 0)
    assert_same_forest(fit(frame), reference)


@pytest.mark.parametrize("has_words", [False, True])
@pytest.mark.parametrize(
    "dtypes", [["u1"], ["?", "u1"], ["i1", "u1"], ["f2", "i2"], ["i4", "f4"], ["u8", "i8", "f8"]]
)
def test_a_wide_frame_is_the_same_whether_it_is_copied_or_not(dtypes, has_words, monkeypatch, rng):
    values = rng.integers(100, size=(300, 20))
    values[:, 0] += 2**24 * (dtypes[0] == "i4")  # past what float32 tells apart
    frame = pd.DataFrame({i: values[:, i].astype(dtypes[i % len(dtypes)]) for i in range(20)})
    array, y = frame.to_numpy(float, copy=True), values[:, :3].sum(axis=1) % 2**24
    if has_words:
        frame[7], array[:, 7] = WORDY["pandas category"], np.array(FLOATS, float)
    reference = HistGBRegressor(max_iter=5, categorical_features=[7] if has_words else None)
    expected = reference.fit(array, y).predict(array)
    for limit in (frames.COPIED_COLUMN, 0):
        monkeypatch.setattr(frames, "COPIED_COLUMN", limit)
        assert_predicts_alike(HistGBRegressor(max_iter=5).fit(frame, y), frame, expected)


@pytest.mark.parametrize("name", WORDY)
def test_a_column_of_words_is_like_a_declared_categorical(name):
    frame, array = table(WORDY[name]), np.column_stack([OTHER, np.array(FLOATS, float)])
    model, reference = fit(frame), fit(array, categorical_features=[1])
    assert model.is_categorical_.tolist() == [False, True]
    assert_same_forest(model, reference)
    for other in ("pandas object", "pandas category", "polars Enum", "arrow dictionaries"):
        assert_predicts_alike(model, table(WORDY[other]), reference.predict(array))
    assert_predicts_alike(model, frame, reference.predict(array))


@pytest.mark.parametrize(
    "column",
    [pd.array(NOTHING, "string"), pl.Series(NOTHING, dtype=pl.String), pa.array(NOTHING, "string")],
    ids=["pandas", "polars", "arrow"],
)
def test_a_column_of_no_words_is_missing_throughout(column):
    nothing = table(pd.Series(NOTHING))
    for trained_on in (column, pd.Series(WORDS), pd.Series(FLOATS), pd.Series(MOMENTS)):
        model = fit(table(trained_on))
        assert_predicts_alike(model, table(column), model.predict(nothing))


@pytest.mark.parametrize("hold", [lambda ids: pd.array(ids, "Int64"), pl.Series, pa.array])
def test_identifiers_too_large_for_floats_stay_apart(hold):
    frame, reference = table(hold(each(lambda n: 2**62 + n))), table(pd.Series(WORDS))
    model = fit(frame, categorical_features=["x"])
    assert_predicts_alike(model, frame, fit(reference).predict(reference))


@pytest.mark.parametrize("declared", [None, "from_dtype"])
def test_categories_of_integers_with_gaps_beside_integers(declared):
    frame = pd.DataFrame({"count": np.arange(300), "x": pd.Categorical(NUMBERS)})
    model = fit(frame, categorical_features=declared)
    reference = fit(frame.astype(float), categorical_features=declared and ["x"])
    assert_predicts_alike(model, frame, reference.predict(frame.astype(float)))


def test_intervals_from_cut_are_categories():
    frame = table(pd.cut(np.array(FLOATS, float), np.arange(13)))
    model = fit(frame)
    assert len(model.categories_[1]) == 12
    assert_predicts_alike(model, frame, model.predict(frame))


@pytest.mark.parametrize("n_rows", [3, 900])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("kind", ["intervals", "fractions"])
def test_equal_levels_match_in_another_type(kind, step, n_rows):
    x = np.arange(900) * 3 % 9 - 2.5
    columns = {
        "intervals": [pd.cut(x, [-3, 0, 3, 6]), pd.cut(x, [-3.0, 0, 3, 6])],
        "fractions": [x + 0.2, (x + 0.2).round(1).astype(np.float32)],
    }[kind]
    then, now = (pd.DataFrame({"x": column}).round(1) for column in columns[::step])
    model = HistGBRegressor(categorical_features=["x"]).fit(then, x)
    np.testing.assert_allclose(model.predict(now[:n_rows]), x[:n_rows], atol=0.01)


def test_levels_that_float32_merges_stay_apart():
    x = np.resize([0.1, 0.1 + 1e-12, 0.3, float(np.float32(0.3)), np.nan], 500)
    y = np.resize([0.0, 1, 2, 3, 4], 500)
    model = HistGBRegressor(categorical_features=[0]).fit(x[:, None], y)
    np.testing.assert_allclose(model.predict(x[:5, None]), y[:5], atol=0.01)
    np.testing.assert_allclose(model.predict(np.float32([[0.1]])), 4, atol=0.01)  # unseen


def test_sparse_dummies_stay_sparse_beside_other_columns(monkeypatch):
    monkeypatch.setattr(pd.arrays.SparseArray, "__array__", None)
    dummies = pd.get_dummies(pd.Series(WORDS), sparse=True).assign(other=OTHER, word=WORDS)
    dummies["gain"] = pd.arrays.SparseArray(OTHER.clip(0), fill_value=0)
    dense = pd.get_dummies(pd.Series(WORDS)).assign(other=OTHER, word=WORDS, gain=OTHER.clip(0))
    assert_same_forest(
        fit(dummies, early_stopping=True, random_state=0),
        fit(dense, early_stopping=True, random_state=0),
    )


@pytest.mark.parametrize("name", WORDY)
def test_a_scorer_gets_held_out_rows_of_any_frame(name):
    options = {"early_stopping": True, "scoring": "r2", "random_state": 0}
    found, expected = (fit(table(column), **options) for column in (WORDY[name], WORDS))
    np.testing.assert_array_equal(found.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("hold", [pd.Series, pl.Series, pa.array])
def test_times_can_be_declared_categories_to_the_nanosecond(hold):
    moments = np.array(each(lambda n: 10**9 * n + 123_456_789), "M8[ns]")
    model = fit(table(hold(moments)), categorical_features=["x"])
    assert_predicts_alike(model, table(hold(moments)), fit(table(WORDS)).predict(table(WORDS)))


def test_dictionaries_of_float16_keep_their_values():
    halves = chunked(np.float16(NUMBERS[1:3] * 150) / 2, pa.Array.dictionary_encode)
    halves = pa.chunked_array(
        [halves.chunk(0)[1:], pa.array(np.float16([6] * 231)).dictionary_encode()]
    )
    assert sorted(fit(table(halves)).categories_[1]) == [2.5, 6.0]


def test_a_record_batch_is_a_table():
    whole = table(pa.array(WORDS))
    assert_predicts_alike(fit(whole.to_batches()[0]), whole, fit(whole).predict(whole))


def test_levels_match_by_value_whatever_their_order_or_number(Model):
    frame = table(pd.Categorical(WORDS))
    model = Model(max_iter=5).fit(frame, target(Model, Y))
    kept = frame.x.isin(QUANTILES[:5]).to_numpy()
    fewer = frame[kept].assign(x=lambda rows: pd.Categorical(rows.x.astype(str), QUANTILES[:5]))
    np.testing.assert_array_equal(scores(model, fewer), scores(model, frame)[kept])


@pytest.mark.parametrize("n_rows", [1, 300])
def test_an_unseen_level_is_missing(Model, n_rows):
    model = Model(max_iter=5, min_samples_leaf=5).fit(table(WORDS), target(Model, Y))
    unseen, missing, seen = (head(table([x] * 300), n_rows) for x in ("new", None, WORDS[1]))
    np.testing.assert_array_equal(scores(model, unseen), scores(model, missing))
    assert (scores(model, unseen) != scores(model, seen)).all()


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("n_rows", [2, 300])
def test_a_frames_categories_may_come_as_an_array(Model, n_rows, rng):
    values = rng.choice([10, 20, 30], 300)
    frame = table(pd.Categorical(values))
    model = Model(max_iter=5).fit(frame, target(Model, values == 20))
    array = np.column_stack([OTHER, values])[:n_rows]
    np.testing.assert_array_equal(scores(model, array), scores(model, frame)[:n_rows])


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_column_names_are_kept_and_checked(Model, Frame):
    columns = {"dist, km": OTHER, "x[0]<1": Y, "^ü.*$": OTHER.round().astype(str).tolist()}
    model = Model(max_iter=2).fit(Frame(columns), target(Model, Y))
    assert model.feature_names_in_.tolist() == list(columns)
    with pytest.raises(ValueError, match=r"'\^ü.\*\$' stands where 'dist, km' was"):
        model.predict(Frame(dict(reversed(columns.items()))))
    with pytest.raises(ValueError, match=r"missing:\n- \^ü"):
        model.predict(Frame({"dist, km": OTHER, "x[0]<1": Y}))


@pytest.mark.parametrize("names", [[7, 3], [("a", 1), ("a", 2)], ["a", 0]], ids=str)
def test_names_that_are_not_all_strings_are_no_feature_names(names):
    frame = table(WORDS).set_axis(pd.Index(names), axis=1).set_axis(np.zeros(300))
    model = fit(frame, early_stopping=True, scoring="r2", random_state=0)
    assert not hasattr(model, "feature_names_in_")
    assert_same_forest(model, fit(table(WORDS), early_stopping=True, scoring="r2", random_state=0))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([[1, 2]] * 300),
        pd.Series([{"a": 1}] * 300),
        pd.Series([np.ones(2)] * 300),
        pd.Series(OTHER + 1j),
        pd.Series(["1.5", 2.5] * 150),
        pl.Series([[1, 2]] * 300),
        pa.array([{"a": 1}] * 300),
    ],
    ids=["lists", "dicts", "arrays", "complex", "mixed", "polars list", "arrow struct"],
)
def test_a_column_that_cannot_be_used_is_named(column):
    model, frame = fit(table(FLOATS)), table(column)
    for call in (fit, model.predict, lambda frame: model.predict(head(frame, 2))):
        with pytest.raises((TypeError, ValueError), match="Column 'x' cannot be used"):
            call(frame)


@pytest.mark.parametrize("n_rows", [2, 300])
@pytest.mark.parametrize(
    ("then", "now", "cause"),
    [
        (WORDS, FLOATS, "were strings in training"),
        (pd.Categorical(NUMBERS), WORDS, "were numbers in training"),
        (FLOATS, WORDS, "not a categorical feature, but holds 'level"),
        (FLOATS, MOMENTS, "held numbers in training, and holds times"),
        (MOMENTS, FLOATS, "held times in training, and holds numbers"),
        (MOMENTS, WORDS, "held times in training, and holds text"),
    ],
)
def test_a_column_that_changed_its_kind_is_refused(then, now, cause, n_rows):
    with pytest.raises(ValueError, match=f"Column 'x'.*{cause}"):
        fit(table(then)).predict(head(table(now), n_rows))


def test_repeated_names_and_lazy_frames_are_refused():
    with pytest.raises(ValueError, match="more than one column named 'x'"):
        fit(table(FLOATS).set_axis(["x", "x"], axis=1))
    with pytest.raises(TypeError, match="collect it first"):
        fit(table(pl.Series(FLOATS)).lazy())
