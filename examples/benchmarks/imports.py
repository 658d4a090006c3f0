"""Imported models against their own libraries, on one thread: python imports.py [case ...]"""

import statistics
import sys
import time

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse

import hgbt

N_TRAINED, N_ROWS, N_COLUMNS, N_REPEATS = 20_000, 100_000, 28, 5
# A kind of table, the number of classes, and more parameters of LightGBM and of XGBoost.
CASES = {
    "binary": ("numbers", 2, {}, {}),
    "5 classes": ("numbers", 5, {}, {}),
    "categories": ("frame", 2, {}, {"enable_categorical": True}),
    "zero is missing": ("numbers", 2, {"zero_as_missing": True}, {"missing": 0}),
    "sparse": ("sparse", 2, {}, {}),
    "linear trees": ("numbers", 2, {"linear_tree": True}, None),
}


def make_table(kind, n_classes):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        X = sparse.csr_matrix(sparse.random_array((N_ROWS, 1000), density=0.02, rng=rng))
        signal = X @ (rng.normal(size=1000) / np.arange(1, 1001) ** 0.5)
    else:
        X = rng.normal(size=(N_ROWS, N_COLUMNS))
        signal = np.sin(X) @ rng.normal(size=N_COLUMNS) + 2 * X[:, 0] * X[:, 1]
        X[:, :8] = np.where(rng.random((N_ROWS, 8)) < 0.1, [np.nan, 0] * 4, X[:, :8])
    if kind == "frame":
        X = pd.DataFrame(X).add_prefix("x")
        for name in X.columns[-6:]:
            codes = rng.integers(30, size=N_ROWS)
            X[name] = pd.Categorical.from_codes(codes, [f"level {each}" for each in range(30)])
            signal += rng.normal(size=30)[codes]
    signal += 0.3 * signal.std() * rng.normal(size=N_ROWS)
    return X, np.digitize(signal, np.quantile(signal, np.arange(1, n_classes) / n_classes))


def compare(models, X, n_calls=1):
    """Return each model's median processor time in ms, with the models taking turns."""
    times = [[] for _ in models]
    for _ in range(N_REPEATS):
        for model, own in zip(models, times, strict=True):
            start = time.process_time()
            for _ in range(n_calls):
                model.predict_proba(X)
            own.append(1000 * (time.process_time() - start) / n_calls)
    return [statistics.median(own) for own in times]


def report(case, library, theirs, convert, X, y):
    theirs.fit(X[:N_TRAINED], y[:N_TRAINED])
    start = time.process_time()
    ours = convert(theirs).set_params(n_jobs=1)
    import_time = 1000 * (time.process_time() - start)
    error = np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).max()
    ours.predict_proba(X[:1])
    (slow, fast), one_row = compare([theirs, ours], X), compare([theirs, ours], X[:1], 20)
    cells = f"{import_time:.0f} | {slow:.0f} | {fast:.1f} | {slow / fast:.1f}x"
    print(f"| {case} | {library} | {cells} | {one_row[0] / one_row[1]:.1f}x | {error:.0e} |")


if __name__ == "__main__":
    print("| Case | Library | Import | Theirs | hgbt | Ratio | Ratio, one row | Largest gap |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for case in sys.argv[1:] or CASES:
        kind, n_classes, of_lightgbm, of_xgboost = CASES[case]
        X, y = make_table(kind, n_classes)
        theirs = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, **of_lightgbm)
        report(case, "LightGBM", theirs, hgbt.from_lightgbm, X, y)
        if of_xgboost is not None:
            theirs = xgboost.XGBClassifier(n_jobs=1, **of_xgboost)
            report(case, "XGBoost", theirs, hgbt.from_xgboost, X, y)
