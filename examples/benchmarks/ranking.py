"""HistGBRanker beside LGBMRanker and XGBRanker.

python examples/benchmarks/ranking.py accuracy [set ...]    NDCG@10 on the public sets
python examples/benchmarks/ranking.py speed [case ...]      fit time on generated queries
"""

import argparse
from functools import partial

import numpy as np
import public_data
from lightgbm import LGBMRanker
from sklearn.model_selection import GroupKFold
from timing import interleaved
from xgboost import XGBRanker

from hgbt import HistGBRanker
from hgbt.metrics import ndcg_score

SETS = ["rank_mq2008", "rank_mslr_sample", "rank_yahoo_sample"]
CASES = {  # queries, mean rows of a query, features
    "web": (10_000, 100, 136),
    "short": (100_000, 6, 30),
    "long": (20, 5_000, 30),
}


def fit_hgbt(X, y, qid, n_jobs):
    return HistGBRanker(early_stopping=False, random_state=0, n_jobs=n_jobs).fit(X, y, qid=qid)


def fit_lightgbm(X, y, qid, n_jobs):
    return LGBMRanker(n_jobs=n_jobs, verbose=-1).fit(X, y, group=np.unique_counts(qid).counts)


def fit_xgboost(X, y, qid, n_jobs):
    shape = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "max_bin": 255}
    return XGBRanker(learning_rate=0.1, n_jobs=n_jobs, **shape).fit(X, y, qid=qid)


# All grow 100 trees of 31 leaves at rate 0.1. The peers need the rows sorted by query.
RANKERS = {"hgbt": fit_hgbt, "LightGBM": fit_lightgbm, "XGBoost": fit_xgboost}


def accuracy(name, repeats, n_jobs):
    X, y = public_data.load(name)
    qid = X.pop("qid").to_numpy()
    order = np.argsort(qid, kind="stable")
    X, y, qid = X.to_numpy(np.float32)[order], y[order], qid[order]
    scores = {ranker: [] for ranker in RANKERS}
    for repeat in range(repeats):
        for train, test in GroupKFold(5, shuffle=True, random_state=repeat).split(X, y, qid):
            for ranker, fit in RANKERS.items():
                predicted = fit(X[train], y[train], qid[train], n_jobs).predict(X[test])
                scores[ranker].append(ndcg_score(y[test], predicted, qid=qid[test], k=10))
    print(name)
    for ranker, found in scores.items():
        lead = np.subtract(found, scores["LightGBM"])
        error = lead.std(ddof=1) / np.sqrt(len(lead))
        print(f"  {ranker:9} {np.mean(found):.4f}  {lead.mean():+.4f} ± {error:.4f}", flush=True)


def make_queries(n_queries, mean_rows, n_features, seed):
    """Return normal features, and grades from 0 to 4 in about the shares of web search."""
    random = np.random.default_rng(seed)
    sizes = random.integers(mean_rows // 2, mean_rows * 3 // 2 + 1, n_queries)
    qid = np.repeat(np.arange(n_queries), sizes)
    X = random.standard_normal((len(qid), n_features), np.float32)
    merit = X[:, :20] @ 0.8 ** np.arange(20) + X[:, 20] * X[:, 21] + np.abs(X[:, 22])
    merit += random.normal(size=len(qid)) + random.normal(size=n_queries)[qid]
    return X, np.digitize(merit, np.quantile(merit, [0.52, 0.84, 0.97, 0.99])), qid


def speed(name, repeats, n_jobs):
    n_queries, *shape = CASES[name]
    X, y, qid = make_queries(n_queries, *shape, seed=0)
    X_test, y_test, qid_test = make_queries(n_queries // 5, *shape, seed=1)
    fit_hgbt(X[:20_000], y[:20_000], qid[:20_000], n_jobs)  # loads the kernels
    fits = {ranker: partial(fit, X, y, qid, n_jobs) for ranker, fit in RANKERS.items()}
    seconds, models = interleaved(fits, repeats)
    print(f"{name}: {n_queries:,} queries, {X.shape[0]:,} rows x {X.shape[1]}")
    for ranker, model in models.items():
        score = ndcg_score(y_test, model.predict(X_test), qid=qid_test, k=10)
        ratio = seconds[ranker] / seconds["hgbt"]
        print(f"  {ranker:9} {seconds[ranker]:6.2f} s  {ratio:4.1f}x  {score:.4f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["accuracy", "speed"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--without-xgboost", action="store_true", help="it takes the longest")
    options = parser.parse_args()
    if options.without_xgboost:
        del RANKERS["XGBoost"]
    measure, names = (accuracy, SETS) if options.what == "accuracy" else (speed, CASES)
    for name in options.names or names:
        measure(name, options.repeats, options.jobs)
