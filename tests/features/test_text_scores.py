import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.features.cross_fitting import CrossFitting
from hgbt.model.text_scores import count_terms, weigh_terms
from tests.seams import features_of
from tests.support import assert_same_forest

rng = np.random.default_rng(0)
WORDS = np.array(["".join(rng.choice([*"abcdefghijklmnop"], 7)) for _ in range(150)])
EFFECTS = rng.normal(size=len(WORDS))
TEXT = {"text_features": True, "max_iter": 60, "random_state": 0}


def reviews(n_rows):
    chosen = rng.integers(len(WORDS), size=(n_rows, 6))
    frame = pd.DataFrame({"text": list(map(" ".join, WORDS[chosen])), "x": rng.normal(size=n_rows)})
    return frame, EFFECTS[chosen].sum(axis=1) + frame["x"].to_numpy()


X, y = reviews(2500)
NEW, Y_NEW = reviews(500)


def test_new_texts_are_scored_by_their_words():
    model = HistGBRegressor(**TEXT).fit(X, y)
    assert model.score(NEW, Y_NEW) > 0.85
    assert_array_equal(model.predict(NEW[:3]), model.predict(NEW)[:3])
    assert_array_equal(model.predict(NEW.assign(text=NEW["text"].str.upper())), model.predict(NEW))
    misspelled = NEW.assign(text=NEW["text"].str.replace(" ", "s ") + "s")
    assert model.score(misspelled, Y_NEW) > 0.5
    odd = NEW[:5].assign(text=[None, "", "???", "\u4f60\u597d", "word " * 10**5])
    assert np.abs(model.predict(odd)).max() < np.abs(y).max()
    assert model.feature_importances_[0] > 0.7
    assert not any(word.encode() in pickle.dumps(model) for word in WORDS)


def test_each_class_has_a_score():
    cuts = np.quantile(y, [0.33, 0.67])
    model = HistGBClassifier(**TEXT).fit(X, np.digitize(y, cuts))
    assert len(features_of(model).derived_columns) == 3
    assert model.score(NEW, np.digitize(Y_NEW, cuts)) > 0.75


def test_text_that_tells_nothing_makes_no_feature():
    assert not features_of(HistGBRegressor(**TEXT).fit(X, X["x"])).derived


def test_a_group_is_not_scored_by_its_own_targets():
    groups = np.arange(len(X)) // 10
    copies, luck = X.iloc[10 * groups], rng.normal(size=len(X))[groups]
    luck += 1e-3 * np.sin(np.arange(len(X)))  # exact copies would need no groups
    assert features_of(HistGBRegressor(**TEXT).fit(copies, luck)).derived
    model = HistGBRegressor(**TEXT, validation_fraction=GroupKFold(3))
    assert not features_of(model.fit(copies, luck, groups=groups)).derived


@pytest.mark.parametrize("units", [None, np.arange(200) // 7])
def test_rows_in_time_order_are_scored_from_earlier_ones(units):
    splits = list(CrossFitting(200, units, True, 0).splits())
    assert sum(is_scored for _, is_scored in splits).max() == 1
    for is_seen, is_scored in splits:
        assert np.flatnonzero(is_seen).max() < np.flatnonzero(is_scored).min()
        assert units is None or set(units[is_seen]).isdisjoint(units[is_scored])
    model = HistGBRegressor(**TEXT, validation_fraction=TimeSeriesSplit()).fit(X, y)
    assert model.score(NEW, Y_NEW) > 0.8


def test_the_words_and_the_n_grams_of_a_text_each_have_length_one():
    counts = count_terms(["a red, RED rose", None, "rose"])
    assert counts[[0]].max() == 2 and counts[[1]].nnz == 0
    terms = np.unique(counts.indices)
    weighted = weigh_terms(counts, terms, rng.random(len(terms), np.float32))
    assert_allclose((weighted * weighted).sum(axis=1), [2, 0, 2], rtol=1e-6)


def test_free_text_gets_a_warning_at_the_defaults_and_codes_do_not():
    with pytest.warns(UserWarning, match=r"'text' holds free text.*preset\('accurate'\)"):
        HistGBRegressor(max_iter=1).fit(X, y)
    with warnings.catch_warnings(action="error"):
        HistGBRegressor(max_iter=1).fit(X.assign(text=[f"order no. {i}" for i in X.index]), y)


@pytest.mark.parametrize(
    ("words", "endings", "space"),
    [
        (
            "\ubc30\uc1a1 \uac00\uaca9 \ud488\uc9c8 \uc815\ub9d0",
            ["\uc88b\uc544", "\uc2eb\uc5b4"],
            " ",
        ),
        ("\u6211 \u4eec \u996d \u5e97 \u597d \u96be", ["\u597d\u5403", "\u96be\u5403"], ""),
        ("red box item thing", ["\U0001f44d", "\U0001f44e"], " "),
    ],
    ids=["short words", "no spaces", "emoji"],
)
def test_other_scripts(words, endings, space, rng):
    labels = rng.integers(2, size=1200)
    texts = [space.join([*rng.choice(words.split(), 7), endings[label]]) for label in labels]
    frame = pd.DataFrame({"text": texts})
    model = HistGBClassifier(**TEXT).fit(frame[:800], labels[:800])
    assert model.score(frame[800:], labels[800:]) > 0.97


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, lambda frame: frame.astype({"text": "category"})]
)
def test_the_order_in_which_a_frame_lists_its_texts_changes_nothing(convert):
    assert_same_forest(
        HistGBRegressor(**TEXT).fit(convert(X), y), HistGBRegressor(**TEXT).fit(X, y)
    )
