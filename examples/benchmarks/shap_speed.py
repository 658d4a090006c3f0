"""Time SHAP values against LightGBM's `pred_contrib` and XGBoost's `pred_contribs`.

Each library explains its own model, fitted with the same settings. The work depends on the trees'
sizes, so the mean number of leaves is printed too.
"""

import argparse

import lightgbm
import numpy as np
import public_data
import xgboost
from scipy import sparse
from timing import interleaved

import hgbt


def load(name):
    if name == "generated":
        rng = np.random.default_rng(0)
        X = rng.normal(size=(30_000, 30))
        signal = np.sin(2 * X[:, :10]).sum(axis=1) + (X[:, 10:15] * X[:, 15:20]).sum(axis=1)
        return X, signal + rng.normal(size=len(X)) > 0
    X, y = public_data.load(name)
    X, y = X[:30_000], y[:30_000]
    if name == "sms_spam_bow":
        return sparse.csr_matrix(X.to_numpy(np.float32)), y
    texts = X.select_dtypes(exclude="number").columns
    return X.astype(dict.fromkeys(texts, "category")) if len(texts) else X.to_numpy(), y


def compare(name, n_leaves, options):
    (X, y), n_trees, n_jobs = load(name), options.trees, options.threads
    ours = hgbt.HistGBClassifier(
        max_iter=n_trees, max_leaf_nodes=n_leaves, early_stopping=False, n_jobs=n_jobs
    ).fit(X, y)
    settings = {"objective": "binary", "num_leaves": n_leaves, "num_threads": n_jobs, "verbose": -1}
    light = lightgbm.train(settings, lightgbm.Dataset(X, y), n_trees)
    settings = {"objective": "binary:logistic", "max_leaves": n_leaves, "nthread": n_jobs}
    settings |= {"grow_policy": "lossguide", "max_depth": 0, "eta": 0.1}
    extreme = xgboost.train(settings, xgboost.DMatrix(X, y, enable_categorical=True), n_trees)
    leaves = {
        "hgbt": ours.split_counts_.sum() / n_trees + 1,
        "LightGBM": light.feature_importance().sum() / n_trees + 1,
        "XGBoost": sum(extreme.get_score().values()) / n_trees + 1,
    }
    ours.shap_values(X[:100])  # loads the kernels
    for n_rows in options.rows:
        rows = X[:n_rows]
        contestants = {
            "hgbt": lambda rows=rows: ours.shap_values(rows),
            "LightGBM": lambda rows=rows: light.predict(
                rows, pred_contrib=True, num_threads=n_jobs
            ),
            "XGBoost": lambda rows=rows: extreme.predict(
                xgboost.DMatrix(rows, enable_categorical=True), pred_contribs=True
            ),
        }
        seconds, _ = interleaved(contestants, repeats=3 if n_rows > 100 else 15)
        times = (f"{who} {1e3 * seconds[who]:.2f} ms ({leaves[who]:.0f} leaves)" for who in seconds)
        ratio = min(seconds["LightGBM"], seconds["XGBoost"]) / seconds["hgbt"]
        print(f"{name}, {n_rows} rows: {', '.join(times)}: {ratio:.1f}x", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    tables = ["generated", "higgs_sample", "adult", "sms_spam_bow"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--leaves", nargs="+", type=int, default=[31, 255])
    parser.add_argument("--rows", nargs="+", type=int, default=[500])
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args(arguments)
    for name in options.tables:
        if name == "generated" or public_data.available(name):
            for n_leaves in options.leaves:
                compare(name, n_leaves, options)


if __name__ == "__main__":
    main()
