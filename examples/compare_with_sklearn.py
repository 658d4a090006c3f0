"""Cross-validates hgbt beside scikit-learn's HistGradientBoosting, both at their defaults."""

import time

from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score

from hgbt import HistGBClassifier, HistGBRegressor

CLASSIFIERS = "neg_log_loss", HistGBClassifier, HistGradientBoostingClassifier
REGRESSORS = "neg_root_mean_squared_error", HistGBRegressor, HistGradientBoostingRegressor
TASKS = {
    "2 classes": (make_classification(20_000, 30, n_informative=15, random_state=0), CLASSIFIERS),
    "regression": (make_friedman1(20_000, 20, noise=1, random_state=0), REGRESSORS),
    "digits": (load_digits(return_X_y=True), CLASSIFIERS),
}

for task, ((X, y), (scoring, *kinds)) in TASKS.items():
    print(f"{task}: {len(X):,} rows, {X.shape[1]} columns, {scoring}")
    for kind in kinds:
        kind(max_iter=2).fit(X, y).predict(X)  # so that compiling is not timed
        start = time.perf_counter()
        score = cross_val_score(kind(random_state=0), X, y, scoring=scoring).mean()
        print(f"  {kind.__name__:32} {score:8.4f} in {time.perf_counter() - start:5.2f} s")
