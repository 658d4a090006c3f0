"""`python -m hgbt compile` fills the kernel cache, so that no later call waits for the compiler."""

import argparse
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.model_selection import TimeSeriesSplit

import hgbt
from hgbt.jit.cache import folders
from hgbt.predict.replay import MAX_LEAVES


def compile_kernels() -> None:
    """Run small fits that reach every kernel between them."""
    rng = np.random.default_rng(0)
    n_rows = 2000
    X = rng.random((n_rows, 4))
    X[:, 1] = rng.integers(8, size=n_rows)
    X[:, 2] = rng.random(n_rows) < 0.05
    y = 1 + X.sum(axis=1)
    shared: dict[str, Any] = {"max_iter": 2, "early_stopping": True, "n_jobs": 2}
    losses = "squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie"
    fitted = [hgbt.HistGBRegressor(loss, **shared).fit(X, y) for loss in losses]
    options: dict[str, Any] = {"categorical_features": [1], "max_features": 0.5, "sampling": "goss"}
    options |= {"bundle_features": False, "scoring": "neg_log_loss"}
    for n_classes in (2, 4):
        for extra in ({}, options):
            model = hgbt.HistGBClassifier(**shared, **extra).fit(X, X[:, 1] % n_classes)
            model.predict_proba(X)
    for loss in ("lambdarank", "pairwise"):
        qid = np.arange(n_rows) // 20
        hgbt.HistGBRanker(loss, **shared).fit(X, X[:, 1], qid=qid).score(X, X[:, 1], qid=qid)
    for n_levels in (70, 300):  # whose bins take one byte, and two
        ids = np.column_stack([X[:, 0], np.arange(n_rows) % n_levels])
        coded = hgbt.HistGBRegressor(**shared, categorical_features=[1], min_samples_category=1)
        coded.set_params(target_statistics=True, validation_fraction=TimeSeriesSplit()).fit(ids, y)
    derived = hgbt.HistGBRegressor(**hgbt.preset("best") | shared)
    for categorical in None, [1]:
        derived.set_params(categorical_features=categorical).fit(X, y).predict(X)
    methods: list[dict[str, Any]] = [{"boosting": "dart"}, {"boosting": "forest"}]
    for method in *methods, {"linear_leaves": True}, {"path_smoothing": 1}:
        hgbt.HistGBClassifier(**shared, **method, metrics=["auc", "f1"]).fit(X, y > 5)
    fitted[0].refit_leaves(X, y)
    linear = hgbt.HistGBRegressor(**shared, linear_start=True).fit(X, y)
    linear.predict(X[:1])
    for rows in (X[:1], X, csr_array(X), csr_array(X, dtype=np.float32)):
        fitted[0].predict(rows)
    fitted[0].shap_values(X)
    fitted[0].shap_values(X, background=X[:10])
    fitted[0].shap_interaction_values(X)
    fitted[0].partial_dependence(0)
    fitted[0].apply(X)
    tall = np.arange(MAX_LEAVES + 1.0)[:, None]  # for a tree that is walked
    deep = hgbt.HistGBRegressor(max_leaf_nodes=None, min_samples_leaf=1, max_bins=len(tall))
    deep.set_params(max_iter=1, early_stopping=False).fit(tall, tall.ravel()).predict(tall)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hgbt", description=__doc__)
    parser.add_argument("command", choices=["compile"])
    parser.parse_args()
    compile_kernels()
    used = [folder for folder in folders() if folder.is_dir()]
    if not used:
        parser.exit(1, "No cache folder is writable; set NUMBA_CACHE_DIR to one that is.\n")
    print(f"The kernels are cached in {used[0]}")


if __name__ == "__main__":
    main()
