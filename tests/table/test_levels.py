"""What a level is: rare, new, respelled, ordered, private, or added by a warm start."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hgbt
from hgbt import HistGBRanker, HistGBRegressor
from hgbt.table.columns import merge_orders
from tests.support import assert_same_forest, scores, target

SETTINGS = pytest.mark.parametrize(
    "settings", [{}, hgbt.preset("accurate") | {"learning_rate": 0.2}], ids=["defaults", "preset"]
)
FRAMES = pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame, pa.table])
GRADES = [f"grade {letter}{digit}" for digit in range(6) for letter in "qwertyuiop"]


def column(values):
    return pd.DataFrame({"x": values})


@SETTINGS
@FRAMES
@pytest.mark.parametrize("n_common", [0, 3, 60])
def test_a_new_level_goes_with_the_rare_ones_and_not_with_missing(Frame, settings, n_common, rng):
    kind = rng.integers(3 if n_common else 2, size=4000)
    notes = [[None, f"note {i}", f"common {i % (n_common or 1)}"][k] for i, k in enumerate(kind)]
    X, y = Frame({"note": notes}), np.array([0.0, 3, -2])[kind]
    model = HistGBRegressor(**settings, random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.9
    assert_array_equal(model.predict(X[3000:3008]), model.predict(X[3000:])[:8])


def test_the_classifier_and_the_ranker_tell_a_new_note_from_none(rng):
    is_filled = rng.random(2000) < 0.5
    X = column([f"note {i}" if filled else None for i, filled in enumerate(is_filled)])
    classifier = hgbt.HistGBClassifier().fit(X, is_filled)
    ranker = HistGBRanker().fit(X, is_filled, qid=np.arange(2000) // 10)
    for model in classifier, ranker:
        assert np.diff(scores(model, column([None, "new"]))) > 1


def test_a_short_list_keeps_its_rare_levels_and_a_new_one_follows_them():
    X = column(["a"] * 200 + ["b"] * 200 + [None] * 200 + ["rare"])
    model = HistGBRegressor().fit(X, np.repeat([1, 2, 9, 1], [200, 200, 200, 1]))
    assert (model.categories_, model.unlisted_codes_) == ({0: ["a", "b", "rare"]}, {0: 3})
    new, rare, missing = model.predict(column(["new", "rare", None]))
    assert new == rare < 3 < missing


@pytest.mark.parametrize("n_copies", [1, 20])
@pytest.mark.parametrize(
    ("then", "now"),
    [
        ([1, 2, 3], ["1", 2, " 3.0"]),
        (["1", "2", "3"], ["1.0", "02", "3 "]),
        (["1", "2", "3"], [1, 2, 3]),
        (["0.5", "1.5", "2"], [0.5, 1.5, 2.0]),
        (["Oslo", "New York", "Köln"], ["OSLO", " new  york", "Ko\u0308ln"]),
        (["Oslo", "Lima", "Pune"], [b"Oslo", '"Lima"', "'pune'"]),
        ([False, True, 2], ["FALSE", "True", "2"]),
        ([2**60, 2**60 + 1, 3], [str(2**60), str(2**60 + 1), "3"]),
        (pd.date_range("2020-01-01", periods=3), ["2020-01-01", "2020-01-02T00:00", "2020-01-03"]),
    ],
)
def test_other_spellings_match(then, now, n_copies):
    model = HistGBRegressor(categorical_features=["x"]).fit(column([*then] * 50), [0, 1, 2] * 50)
    assert_allclose(model.predict(column(now * n_copies)), [0, 1, 2] * n_copies, atol=0.01)


@pytest.mark.parametrize("n_rows", [1, 50])
def test_a_spelling_that_fits_two_levels_is_named(n_rows):
    model = HistGBRegressor().fit(column(["ab", "AB", "c"] * 50), [0, 1, 2] * 50)
    assert_allclose(model.predict(column(["ab", "AB"])), [0, 1], atol=0.01)
    with pytest.warns(UserWarning, match="Column 'x' holds 'Ab', which resembles 'AB' and 'ab'"):
        model.predict(column(["Ab"] * n_rows))


def test_a_column_of_mostly_unknown_levels_is_named():
    model = HistGBRegressor().fit(column(["New York", "Oslo"] * 50), [0, 1] * 50)
    with pytest.warns(UserWarning, match="Column 'x' has levels that training did not.*New_York"):
        model.predict(column(["New_York", "New_York", "Oslo"] * 20))


def test_known_levels_are_never_respelled(monkeypatch):
    model = HistGBRegressor().fit(column(["a", "b"] * 50), [0, 1] * 50)
    monkeypatch.setattr("hgbt.table.levels.standard_spelling", None)
    for n_copies in 1, 50:
        assert model.score(column(["a", "b"] * n_copies), [0, 1] * n_copies) > 0.99


def ordered_dictionary(codes):
    indices = pa.array(codes, pa.int8())
    return pa.DictionaryArray.from_arrays(indices, pa.array(GRADES), ordered=True)


ORDERED = {
    "pandas": lambda codes: column(pd.Categorical.from_codes(codes, GRADES, ordered=True)),
    "arrow": lambda codes: pa.table({"x": ordered_dictionary(codes)}),
    "pandas arrow": lambda codes: column(pd.arrays.ArrowExtensionArray(ordered_dictionary(codes))),
    "polars": lambda codes: pl.DataFrame({"x": np.array(GRADES)[codes]}, {"x": pl.Enum(GRADES)}),
}


@pytest.mark.parametrize("options", [{}, {"monotonic_cst": [1]}])
@pytest.mark.parametrize("holder", ORDERED)
def test_ordered_levels_are_split_by_order_and_matched_by_value(Model, holder, options, rng):
    codes = rng.choice(np.delete(np.arange(60), 31), 300)
    y = target(Model, codes / 10 + rng.normal(size=300))
    model, plain = (Model(**options).fit(X, y) for X in (ORDERED[holder](codes), codes[:, None]))
    assert_same_forest(model, plain)
    assert model.categories_ == {0: GRADES}
    assert_array_equal(scores(model, column(GRADES)), scores(plain, np.arange(60)[:, None]))
    table = model.trees_to_table()
    assert table["levels"][0] == tuple(GRADES[: int(plain.trees_to_table()["threshold"][0]) + 1])


def test_an_order_that_may_mean_nothing_is_not_used_where_levels_can_be_learned(rng):
    codes = rng.integers(60, size=3000)
    y, words = rng.normal(size=60)[codes], column(np.array(GRADES)[codes])
    expected = HistGBRegressor(max_iter=5).fit(words, y)
    assert_same_forest(HistGBRegressor(max_iter=5).fit(ORDERED["polars"](codes), y), expected)
    declared = HistGBRegressor(max_iter=5, categorical_features=["x"])
    assert_same_forest(declared.fit(ORDERED["pandas"](codes), y), expected)


@pytest.mark.parametrize(
    ("orders", "merged"),
    [(["abd", "bcd"], "abcd"), (["ab", "ab"], "ab"), (["ab", "ba"], None), (["ab", "ac"], None)],
)
def test_orders_merge_only_into_one_that_they_all_imply(orders, merged):
    assert merge_orders(list(map(list, orders))) == (merged and list(merged))


@pytest.mark.parametrize("n_rare", [0, 30])
@pytest.mark.parametrize("n_new_rare", [0, 200])
def test_a_warm_start_learns_new_levels_and_earlier_trees_keep_their_meaning(n_rare, n_new_rare):
    effects = {"a": 0.0, "b": 1.0, None: -5.0}
    first = dict.fromkeys(map("old {}".format, range(n_rare)), -9.0)
    model = HistGBRegressor(warm_start=True, max_iter=60)
    model.fit(column([*effects] * 200 + [*first]), [*effects.values()] * 200 + [*first.values()])
    effects |= {"c": 10.0, "d": -10.0}
    probes = column([*effects, "never seen"] * 4)
    before = model.predict(probes)
    rare = dict.fromkeys(map("new {}".format, range(n_new_rare)), 4.0)
    model.set_params(max_iter=160)
    model.fit(column([*effects] * 200 + [*rare]), [*effects.values()] * 200 + [*rare.values()])
    model = pickle.loads(pickle.dumps(model))  # which checks the rewritten trees
    assert_array_equal(model.predict(probes, n_iter=60), before)
    assert_allclose(model.predict(probes)[:5], list(effects.values()), atol=0.01)
    assert (abs(model.predict(probes)[5] - 4) < 0.01) == bool(n_new_rare)


def test_a_warm_start_puts_new_levels_in_their_order():
    def grades(names):
        return column(pd.Categorical(list(names) * 50, list(names), ordered=True))

    model = HistGBRegressor(warm_start=True).fit(grades("bdf"), [2, 4, 6] * 50)
    before = model.predict(grades("bdf"))
    with pytest.raises(ValueError, match="Column 'x' is ordered, and its new level 'c' has no"):
        model.set_params(max_iter=200).fit(column(list("bc") * 50), [2, 3] * 50)
    model.fit(grades("abcdf"), [1, 2, 3, 4, 6] * 50)
    assert_array_equal(model.predict(grades("bdf"), n_iter=100), before)
    assert_allclose(model.predict(column(list("abcdf"))), [1, 2, 3, 4, 6], atol=0.01)


@SETTINGS
def test_text_that_occurs_once_is_never_stored(settings, rng, tmp_path):
    owner = np.r_[:500, 500:800, 500:800, rng.integers(500, 600, 2900)]
    names = [f"{'once' if each < 500 else 'often'}{each}@example.org" for each in owner]
    y = rng.normal(size=800)[owner]
    model = HistGBRegressor(**settings, random_state=0).fit(column(names), y)
    model.save(tmp_path / "model")
    for content in pickle.dumps(model), (tmp_path / "model").read_bytes():
        assert b"often" in content and b"once" not in content
    if settings:  # its statistics still recognise the text
        found = hgbt.load(tmp_path / "model").predict(column(names[:500]))
        assert np.corrcoef(found, y[:500])[0, 1] > 0.5


def test_an_order_does_not_make_a_model_store_ids(rng):
    X = column(pd.Categorical([f"user{i}@example.org" for i in range(1000)], ordered=True))
    assert b"example" not in pickle.dumps(HistGBRegressor().fit(X, rng.normal(size=1000)))


def test_a_column_that_no_split_reads_adds_next_to_nothing(rng):
    X = pd.DataFrame({"x": rng.integers(2, size=20_000)})
    ids = [f"customer {each % 1000}" for each in range(20_000)]
    sizes = [len(pickle.dumps(HistGBRegressor().fit(each, X.x))) for each in (X, X.assign(id=ids))]
    assert sizes[1] < sizes[0] + 500


def test_random_ids_do_not_outbid_a_modest_effect(rng):
    X = pd.DataFrame({"x": rng.normal(size=6000), "id": rng.integers(200, size=6000)})
    y, options = X.x + rng.normal(size=6000), {"max_iter": 30, "categorical_features": ["id"]}
    assert HistGBRegressor(**options).fit(X, y).feature_importances_[1] < 0.01
    real = HistGBRegressor(**options).fit(X, y + rng.normal(size=200)[X.id])
    assert real.feature_importances_[1] > 0.3


@pytest.mark.parametrize("n_rows", [2, 300])
def test_large_integers_stay_apart_in_a_list_with_floats_and_under_a_mask(n_rows):
    rows, y = [[2**60 + i % 3, 0.5] for i in range(300)], np.arange(300) % 3
    masked = np.ma.array(np.array(rows, np.int64), mask=np.tile([0, 1], (300, 1)))
    for X in rows, masked:
        model = HistGBRegressor(categorical_features=[0]).fit(X, y)
        assert model.categories_ == {0: [2**60, 2**60 + 1, 2**60 + 2]}
        assert_allclose(model.predict(X[:n_rows]), y[:n_rows], atol=0.01)


@SETTINGS
def test_levels_that_differ_only_in_their_slopes_are_learned(settings, rng):
    shop, x = rng.integers(100, size=12_000), rng.normal(size=12_000)
    X, y = pd.DataFrame({"x": x, "shop": pd.Categorical(shop)}), rng.normal(size=100)[shop] * x
    model = HistGBRegressor(**settings, random_state=0).fit(X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.85
