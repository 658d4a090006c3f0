"""Intervals, likelihoods, survival and several labels, beside their peers.

python targets.py coverage [--preset accurate]   # of intervals, and their width over MAPIE's
python targets.py likelihood                     # against CatBoost's RMSEWithUncertainty
python targets.py survival                       # against XGBoost's Cox and AFT
python targets.py labels                         # against a HistGradientBoosting for each label
python targets.py shared --splits 1              # shared trees, against separate ones

Each figure is a mean over random splits that keep a quarter of the rows for testing. Times are
processor seconds of the fit on one thread.
"""

import argparse
import logging
import time
import warnings
from statistics import geometric_mean

import numpy as np
import pandas as pd
import public_data
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import hgbt
from hgbt.metrics import concordance_score

CONTINUOUS = ["california_housing", "diamonds", "concrete", "sacramento", "chicago_ridership"]
CONTINUOUS += ["imdb_ratings", "loan_interest_rate"]
COVERAGES, FEW_ROWS = (0.5, 0.8, 0.9), 1500
QUANTILES = [0.05, 0.1, 0.25, 0.75, 0.9, 0.95]


def timed(call, *arguments, **options):
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def for_peers(X):
    """Times become numbers, and strings categories."""
    times = {name: X[name].astype("int64") for name in X.select_dtypes(["datetime", "datetimetz"])}
    X = X.assign(**times).astype(dict.fromkeys(X.select_dtypes(["str", "object"]), "category"))
    return X.set_axis([f"x{place}" for place in range(X.shape[1])], axis=1)


def draw_rows(n_rows, seed, n_kept=None):
    """Rows that a small fit does not train on are tested too."""
    order = np.random.default_rng(seed).permutation(n_rows)
    return np.split(order, [min(n_kept or n_rows, n_rows * 3 // 4)])


def by_mapie(X, y, X_test, coverage):
    from lightgbm import LGBMRegressor
    from mapie.regression import ConformalizedQuantileRegressor

    X, X_held, y, y_held = train_test_split(X, y, test_size=0.25, random_state=0)
    peer = LGBMRegressor(objective="quantile", alpha=0.5, verbose=-1, n_jobs=1)
    model = ConformalizedQuantileRegressor(peer, confidence_level=coverage)
    _, seconds = timed(lambda: model.fit(X, y).conformalize(X_held, y_held))
    return model.predict_interval(X_test)[1][..., 0], seconds


def coverage(options, parameters):
    print(
        "| Table | Rows | 50% | 80% | 90% | Width / MAPIE | Time / MAPIE |\n|---" + "|--:" * 6 + "|"
    )
    kind = {"loss": "normal"} if options.normal else {"loss": "quantile", "quantile": QUANTILES}
    for name in options.tables or CONTINUOUS:
        X, y = public_data.load(name)
        plain = for_peers(X)
        for n_kept in [FEW_ROWS, None] if len(y) > 2 * FEW_ROWS else [None]:
            found, widths, times = [], [], []
            for seed in range(options.splits):
                kept, held = draw_rows(len(y), seed, n_kept)
                held, model = held[:10_000], hgbt.HistGBRegressor(**kind, **parameters)
                _, seconds = timed(model.fit, X.iloc[kept], y[kept])
                bounds = [model.predict_interval(X.iloc[held], each) for each in COVERAGES]
                found.append([np.mean((b[:, 0] <= y[held]) & (y[held] <= b[:, 1])) for b in bounds])
                if not options.alone:
                    rows = plain.iloc[kept], y[kept], plain.iloc[held]
                    theirs, costs = zip(*(by_mapie(*rows, each) for each in COVERAGES), strict=True)
                    widths += [*np.diff(bounds).mean((1, 2)) / np.diff(theirs).mean((1, 2))]
                    times.append(seconds / sum(costs))
            cells = [f"{100 * each:.1f}" for each in np.mean(found, axis=0)]
            cells += [f"{geometric_mean(each):.2f}" if each else "" for each in (widths, times)]
            print(f"| {name} | {len(kept):,} |", " | ".join(cells), "|", flush=True)


def by_catboost(X, y, X_test):
    from catboost import CatBoostRegressor

    words = list(X.select_dtypes("category"))
    X, X_test = (
        each.assign(**{word: each[word].cat.codes for word in words}) for each in (X, X_test)
    )
    shared = {"thread_count": 1, "verbose": 0, "allow_writing_files": False, "cat_features": words}
    model = CatBoostRegressor(
        loss_function="RMSEWithUncertainty", early_stopping_rounds=50, **shared
    )
    X, X_held, y, y_held = train_test_split(X, y, test_size=0.1, random_state=0)
    _, seconds = timed(model.fit, X, y, eval_set=(X_held, y_held))
    means, variances = model.predict(X_test).T
    return norm(means, np.sqrt(variances)), seconds


def likelihood(options, parameters):
    print("| Table | Negative log-likelihood | CatBoost | Times as fast |\n|---|--:|--:|--:|")
    for name in options.tables or CONTINUOUS:
        (X, y), found = public_data.load(name), []
        plain = for_peers(X)
        for seed in range(options.splits):
            kept, held = draw_rows(len(y), seed, 9000)
            held, model = held[:10_000], hgbt.HistGBRegressor("normal", **parameters)
            _, seconds = timed(model.fit, X.iloc[kept], y[kept])
            both, cost = [model.predict_distribution(X.iloc[held])] * 2, seconds
            if not options.alone:
                both[1], cost = by_catboost(plain.iloc[kept], y[kept], plain.iloc[held])
            found.append([*(-each.logpdf(y[held]).mean() for each in both), cost / seconds])
        print("| {} | {:.3f} | {:.3f} | {:.1f} |".format(name, *np.mean(found, axis=0)), flush=True)


def by_xgboost(X, y, X_test, loss):
    import xgboost

    def fit():
        rows = xgboost.DMatrix(X, np.where(y.event, y.time, -y.time), enable_categorical=True)
        rows.set_info(label_lower_bound=y.time, label_upper_bound=np.where(y.event, y.time, np.inf))
        shape = {"eta": 0.1, "grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0}
        return xgboost.train({"objective": f"survival:{loss}", "nthread": 1, **shape}, rows, 100)

    model, seconds = timed(fit)
    found = model.predict(xgboost.DMatrix(X_test, enable_categorical=True), output_margin=True)
    return found if loss == "cox" else -found, seconds


def survival(options, parameters):
    print("| Table | Loss | Concordance | XGBoost | Times as fast |\n|---|---|--:|--:|--:|")
    for name in options.tables or ["flchain", "nafld", "support2"]:
        table = pd.read_parquet(public_data.FOLDER / f"{name}.parquet")
        X, y = for_peers(table.drop(columns=["event", "time"])), table[["event", "time"]]
        for loss in "cox", "aft":
            found = []
            for seed in [0, *range(options.splits)]:  # the first run loads the kernels
                kept, held = draw_rows(len(y), seed)
                rows = X.iloc[kept], y.iloc[kept]
                model, seconds = timed(hgbt.HistGBSurvival(loss, **parameters).fit, *rows)
                theirs, cost = by_xgboost(*rows, X.iloc[held], loss)
                risks = model.predict(X.iloc[held]), theirs
                found.append([*(concordance_score(y.iloc[held], r) for r in risks), cost / seconds])
            cells = "{:.4f} | {:.4f} | {:.1f}".format(*np.mean(found[1:], axis=0))
            print(f"| {name} | {loss} | {cells} |", flush=True)


def labels(options, parameters):
    X = pd.read_parquet(public_data.FOLDER / "yeast_multilabel.parquet")
    y, found = X.filter(like="target_").to_numpy(), []
    X = X.drop(columns=[*X.filter(like="target_"), "split"], errors="ignore").to_numpy()
    for seed in range(options.splits):
        kept, held = draw_rows(len(y), seed)
        ours = hgbt.HistGBClassifier(**parameters).fit(X[kept], y[kept]).predict_proba(X[held])
        peers = [HistGradientBoostingClassifier().fit(X[kept], own) for own in y[kept].T]
        theirs = np.column_stack([each.predict_proba(X[held])[:, 1] for each in peers])
        found.append([log_loss(y[held].ravel(), each.ravel()) for each in (ours, theirs)])
    print("Log loss {:.4f}; HistGradientBoosting {:.4f}".format(*np.mean(found, axis=0)))


def many_outputs(name, seed):
    """Return an estimator's class, and rows to train on and to stop by."""
    if name == "letter":
        return hgbt.HistGBClassifier, public_data.split(name, seed)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20_000, 50))
    hidden = np.tanh(X[:, :16:2] + X[:, 1:16:2] * X[:, 16:24])
    y = 2 * hidden @ rng.normal(size=(8, 100)) + rng.gumbel(size=(len(X), 100))
    if name == "100 classes":
        return hgbt.HistGBClassifier, train_test_split(X, y.argmax(axis=1), random_state=seed)
    return hgbt.HistGBRegressor, train_test_split(X, y, random_state=seed)


def shared(options, parameters):
    """Separate trees stop early. Shared ones are timed up to the round that has that loss."""
    print("| Table | Leaves | Times as fast | Least loss / separate |\n|---|--:|--:|--:|")
    for name in options.tables or ["letter", "100 classes", "100 outputs"]:
        found = {31: [], 127: []}
        for seed in range(options.splits):
            kind, (X, X_val, y, y_val) = many_outputs(name, seed)
            model, held = kind(max_iter=2000, **parameters), {"X_val": X_val, "y_val": y_val}
            for is_shared in True, False:  # loads the kernels
                kind(max_iter=1, shared_trees=is_shared).fit(X, y, **held)
            _, cost = timed(model.fit, X, y, **held)
            goal = model.validation_score_.max()
            for n_leaves, results in found.items():
                model = kind(
                    max_iter=2000, shared_trees=True, max_leaf_nodes=n_leaves, **parameters
                )
                curve = model.fit(X, y, **held).validation_score_
                model.set_params(max_iter=max(1, np.argmax(curve >= goal)))
                speed = cost / timed(model.fit, X, y, **held)[1] if curve.max() >= goal else np.nan
                results.append([speed, curve.max() / goal])
        for n_leaves, results in found.items():
            cells = "{:.1f} | {:.3f}".format(*np.median(results, axis=0))
            print(f"| {name} | {n_leaves} | {cells} |", flush=True)


def main():
    checks = {each.__name__: each for each in (coverage, likelihood, survival, labels, shared)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--preset", choices=["accurate", "best"])
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--normal", action="store_true", help="intervals from loss='normal'")
    parser.add_argument("--alone", action="store_true", help="without the peer")
    options = parser.parse_args()
    parameters = (hgbt.preset(options.preset) if options.preset else {}) | {"random_state": 0}
    logging.disable(logging.WARNING)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        checks[options.check](options, parameters | {"n_jobs": 1})


if __name__ == "__main__":
    main()
