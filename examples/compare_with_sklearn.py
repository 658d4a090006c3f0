"""Cross-validates hgbt, at its defaults and with a preset, beside HistGradientBoosting."""

import time

from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score

import hgbt

CLASSIFIERS = "neg_log_loss", hgbt.HistGBClassifier, HistGradientBoostingClassifier
REGRESSORS = "neg_root_mean_squared_error", hgbt.HistGBRegressor, HistGradientBoostingRegressor
TASKS = {
    "2 classes": (make_classification(20_000, 30, n_informative=15, random_state=0), CLASSIFIERS),
    "regression": (make_friedman1(20_000, 20, noise=1, random_state=0), REGRESSORS),
    "digits": (load_digits(return_X_y=True), CLASSIFIERS),
}

for task, ((X, y), (scoring, ours, theirs)) in TASKS.items():
    print(f"{task}: {len(X):,} rows, {X.shape[1]} columns, {scoring}")
    contestants = {
        "HistGradientBoosting": (theirs, {}),
        "hgbt": (ours, {}),
        'hgbt, preset("accurate")': (ours, hgbt.preset("accurate")),
    }
    for name, (kind, parameters) in contestants.items():
        kind(**parameters | {"max_iter": 2}).fit(X, y).predict(X)  # so that compiling is not timed
        start = time.perf_counter()
        score = cross_val_score(
            kind(**parameters, random_state=0), X, y, scoring=scoring, cv=3
        ).mean()
        print(f"  {name:26} {score:8.4f} in {time.perf_counter() - start:5.2f} s")
