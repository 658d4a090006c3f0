"""Seeded tables to train other libraries on, and rows that probe the edges of their splits."""

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

N_ROWS = 400
CODED = 4  # the column of `make_array` that holds codes
ODD_CODES = [-1, -7, -0.5, -0.0, 0.5, 2.7, 3 - 1e-9, 11, 31, 32, 99, 1e6, 2.0**24, 3e9, 1e30]
TINY = float(np.float32(1e-35))


def make_array(seed):
    """Return X and a signal. The columns: plain, with NaN, with zeros, integers, and codes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS, 5))
    X[:, 2] *= rng.random(N_ROWS) < 0.6
    X[:, 3], X[:, CODED] = rng.integers(-2, 3, N_ROWS), rng.choice([0, 1, 2, 3, 7, 40, 70], N_ROWS)
    signal = X[:, 0] + X[:, 1] + np.cos(3 * X[:, 2]) + X[:, 3] % 2 + 2 * np.sin(X[:, CODED] + 1)
    for column in 1, CODED:
        is_missing = rng.random(N_ROWS) < 0.15
        X[is_missing, column] = np.nan
        signal += is_missing * rng.normal(0, 2)
    return X, (signal - signal.mean()) / signal.std()


def make_frame(seed):
    """Return a frame with categories of text, of integers and in order, and a signal."""
    X, signal = make_array(seed)
    codes = np.random.default_rng(seed).integers(-1, [6, 3, 5], (N_ROWS, 3))
    towns = ["Rome", "Oslo", "oslo", "Bern", "New York", ""]
    grades = ["poor", "fair", "good", "fine", "top"]
    frame = pd.DataFrame({
        "size": X[:, 0],
        "town": pd.Categorical.from_codes(codes[:, 0], towns),
        "zeros": X[:, 2],
        "grade": pd.Categorical.from_codes(codes[:, 2], grades, ordered=True),
        "shop": pd.Categorical.from_codes(codes[:, 1], [70, 1, 5]),
    })  # fmt: skip
    return frame, signal + np.sin(2 * codes + 1).sum(axis=1)


def make_target(kind, signal):
    grades = np.digitize(signal, [-0.5, 0.5])
    return {
        "real": signal,
        "positive": np.exp(signal),
        "share": 1 / (1 + np.exp(-signal)),
        "binary": (signal > 0.3).astype(int),
        "grades": grades,
        "three": np.column_stack([np.exp(signal), np.exp(-signal), grades]),
    }[kind]


def probe(X, thresholds, seed=0):
    """Return rows whose cells are often on a threshold, beside one, missing, or an odd code."""
    rng = np.random.default_rng(seed)
    rows = X[rng.integers(len(X), size=1500)]
    for column in range(X.shape[1]):
        cuts = np.array([0, TINY, -TINY, *thresholds.get(column, ())]).clip(-1e30, 1e30)
        singles = cuts.astype(np.float32)
        around = [np.nextafter(singles, np.float32(end)) for end in (-np.inf, np.inf)]
        cuts = np.hstack([cuts, singles, *around, *((each + cuts) / 2 for each in around)])
        values = np.hstack([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
        draws = rng.random(len(rows))
        values = rng.choice(ODD_CODES if column == CODED else values, len(rows))
        rows[:, column] = np.select([draws < 0.1, draws < 0.6], [np.nan, values], rows[:, column])
    return rows


def outputs(model, X):
    """Return what a booster's `predict` does: probabilities, with one column for two classes."""
    if not is_classifier(model):
        return model.predict(X)
    shares = model.predict_proba(X)
    return shares[:, 1] if shares.shape[1] == 2 else shares


def assert_predicts(model, X, expected, tolerance):
    """Check both engines: that for many rows, and that for a few."""
    if is_classifier(model) and expected.shape[1:] == (2,):
        expected = expected[:, 1]
    np.testing.assert_allclose(outputs(model, X), expected, tolerance, tolerance)
    for first in range(0, 60, 12):
        few = slice(first, first + 12)
        np.testing.assert_allclose(outputs(model, X[few]), expected[few], tolerance, tolerance)
