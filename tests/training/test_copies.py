"""What held-out rows and text scores make of repeated rows, and of one strong column."""

import numpy as np
import pandas as pd
import pytest

import hgbt


def with_notes(n_rows, slope, seed):
    rng = np.random.default_rng(seed)
    words = np.array(
        ["".join(own) for own in np.random.default_rng(9).choice([*"abcdefg"], (300, 6))]
    )
    is_great, x = rng.integers(0, 2, n_rows), rng.normal(size=n_rows)
    notes = [" ".join([*rng.choice(words, 5), ["awful", "great"][own]]) for own in is_great]
    return pd.DataFrame({"note": notes, "x": x}), is_great + slope * x + rng.normal(0, 0.5, n_rows)


@pytest.mark.parametrize(("slope", "n_copies"), [(0.5, 4), (4, 1)])
def test_neither_copies_of_rows_nor_a_strong_column_spoil_a_text(slope, n_copies):
    (X, y), (X_new, y_new) = with_notes(800, slope, 0), with_notes(2000, slope, 1)
    rows = np.tile(np.arange(800), n_copies)
    model = hgbt.HistGBRegressor(**hgbt.preset("accurate"), random_state=0).fit(
        X.iloc[rows], y[rows]
    )
    assert np.std(model.predict(X_new) - y_new) < 0.58  # of 0.5 at best, and 0.71 without the text


def test_rows_that_are_equal_by_chance_are_no_copies(rng):
    codes, effects = rng.integers(0, 60, 3000), rng.normal(size=60)
    model = hgbt.HistGBRegressor(max_iter="auto", categorical_features=[0])
    assert model.fit(codes[:, None], effects[codes]).score(np.c_[:60], effects) > 0.99
