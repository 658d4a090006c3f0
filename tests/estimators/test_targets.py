"""Labels, class weights and offsets."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import cross_val_score

from hgbt import HistGBClassifier, HistGBRegressor
from tests.support import assert_same_forest, sample, scores

X, SIGNAL = sample(HistGBRegressor)
CODES = np.digitize(SIGNAL, [-0.5, 0.5])
WORDS = np.array(["ant", "bee", "cat"])[CODES].tolist()
LABELS = {
    "gaps": np.array([0, 1, 3])[CODES],
    "negative": (CODES - 1).astype(np.int8),
    "huge": CODES + 2**62,
    "whole floats": CODES.astype(np.float32),
    "big-endian": CODES.astype(">i4"),
    "object integers": CODES.astype(object),
    "dates": CODES.astype("M8[D]"),
    "list": WORDS,
    "unicode": np.array(WORDS),
    "pandas strings": pd.Series(WORDS, index=np.arange(400)[::-1]),
    "pandas category": pd.Categorical(WORDS, ["cat", "unused", "bee", "ant"]),
    "pandas Int64": pd.Series(CODES + 2**62, dtype="Int64"),
    "pandas arrow strings": pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())),
    "polars strings": pl.Series(WORDS),
    "polars Enum": pl.Series(WORDS, dtype=pl.Enum(["cat", "bee", "ant"])),
    "arrow": pa.chunked_array([WORDS]),
    "arrow dictionary": pa.array(WORDS).dictionary_encode(),
}
HOLDERS = {
    "list": list,
    "object": lambda y: y.astype(object),
    "decimals": lambda y: [*map(decimal.Decimal, y)],
    "strided": lambda y: y.repeat(2)[::2],
    "big-endian": lambda y: y.astype(">f8"),
    "pandas": lambda y: pd.Series(y, dtype="Float64"),
    "polars": pl.Series,
    "arrow": pa.array,
}


@pytest.mark.parametrize("name", LABELS)
def test_labels_of_any_kind_come_back_as_they_were_given(name):
    y, reference = LABELS[name], HistGBClassifier(max_iter=3).fit(X, CODES)
    model, classes = HistGBClassifier(max_iter=3).fit(X, y), np.unique(np.asarray(y))
    np.testing.assert_array_equal(model.predict_proba(X), reference.predict_proba(X))
    assert model.predict(X).tolist() == classes[reference.predict(X)].tolist()
    assert model.score(X, y) == reference.score(X, CODES)


@pytest.mark.parametrize("hold", [np.array, lambda y: pd.Series(y, dtype="boolean"), pl.Series])
def test_boolean_labels_stay_boolean(hold):
    assert HistGBClassifier(max_iter=1).fit(X, hold(SIGNAL > 0)).predict(X).dtype == bool


@pytest.mark.parametrize("name", HOLDERS)
def test_targets_weights_and_offsets_may_be_held_in_any_way(name):
    def fit(hold):
        weights, offset = hold(np.exp(SIGNAL)), hold(X[:, 0].copy())
        return HistGBRegressor(max_iter=3).fit(X, hold(SIGNAL), weights, offset=offset)

    assert_same_forest(fit(HOLDERS[name]), fit(np.array))


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_one_column_is_taken_for_y_with_a_warning(Model, Frame):
    with pytest.warns(DataConversionWarning):
        model = Model(max_iter=2).fit(X, Frame({"y": CODES}))
    assert_same_forest(model, Model(max_iter=2).fit(X, CODES))


@pytest.mark.parametrize(("y", "key"), [(CODES - 1, 0), (WORDS, "bee")], ids=["signed", "words"])
def test_class_weights_go_by_the_users_labels_and_multiply_sample_weights(y, key):
    weights = np.exp(X[:, 3])
    model = HistGBClassifier(max_iter=3, class_weight={key: 8}).fit(X, y, weights)
    reference = HistGBClassifier(max_iter=3).fit(X, y, weights * np.where(CODES == 1, 8, 1))
    assert_same_forest(model, reference)


def test_balanced_classes_start_out_equally_likely():
    model = HistGBClassifier(max_iter=1, class_weight="balanced").fit(X, SIGNAL > 1)
    np.testing.assert_allclose(model.predict_proba(X, n_iter=0), 0.5)


def test_a_class_of_weight_zero_is_absent():
    assert HistGBClassifier(max_iter=1).fit(X, CODES, CODES != 1).classes_.tolist() == [0, 2]


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_an_offset_is_like_subtracting_it_from_y(loss):
    y, offset = (64 * SIGNAL).round() + 1e-3 * X[:, 3], 30 * X[:, 2]
    model = HistGBRegressor(loss, max_iter=1).fit(X, y, offset=offset)
    expected = HistGBRegressor(loss, max_iter=1).fit(X, y - offset).predict(X) + offset
    np.testing.assert_allclose(model.predict(X, offset=offset), expected, atol=1e-6)


def test_an_exposure_as_offset_is_like_rates_weighted_by_it(rng):
    exposure = rng.uniform(0.1, 2, 400)
    counts, offset = rng.poisson(exposure * np.exp(SIGNAL / 2)), np.log(exposure)
    model = HistGBRegressor("poisson", max_iter=5, max_leaf_nodes=2)
    X_binned = X.round(1)  # weights move the edges between many values
    rates = model.fit(X_binned, counts / exposure, exposure).predict(X_binned)
    model.fit(X_binned, counts, offset=offset)
    np.testing.assert_allclose(model.predict(X_binned, offset=0), rates)
    np.testing.assert_allclose(model.predict(X_binned, offset=offset), rates * exposure)


def test_a_model_fitted_with_an_offset_asks_for_one(Model):
    y, offset = sample(Model)[1], X[:, 2]
    model = Model(max_iter=3).fit(X, y, offset=offset)
    for call in (
        lambda: model.predict(X),
        lambda: model.score(X, y),
        lambda: next(model.staged_predict(X)),
        lambda: model.fit(X, y, offset=offset, X_val=X, y_val=y),
    ):
        with pytest.raises(ValueError, match=r"pass offset(_val)?=0"):
            call()
    np.testing.assert_allclose(scores(model, X, offset=0) + offset, scores(model, X, offset=offset))


@pytest.mark.parametrize("scoring", ["loss", None])
def test_an_offset_column_is_an_offset_and_no_feature(Model, scoring):
    y, offset = sample(Model)[1], SIGNAL / 3
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(base=offset)
    options = {"max_iter": 5, "early_stopping": True, "scoring": scoring, "random_state": 0}
    model = Model(**options, offset_column="base").fit(frame, y)
    reference = Model(**options).fit(X, y, offset=offset)
    assert_same_forest(model, reference)
    np.testing.assert_array_equal(model.validation_score_, reference.validation_score_)
    expected = scores(reference, X, offset=offset)
    np.testing.assert_array_equal(scores(model, frame), expected)
    np.testing.assert_array_equal(scores(model, frame[:2]), expected[:2])
    assert cross_val_score(model, frame, y, cv=2, error_score="raise").min() > 0.4
