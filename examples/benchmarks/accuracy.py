"""Test loss on the public tables, against the peers at their defaults.

    python examples/benchmarks/accuracy.py numeric      # cross-validated, on numeric columns
    python examples/benchmarks/accuracy.py defaults     # against HistGradientBoosting
    python examples/benchmarks/accuracy.py categorical  # against the better of that and LightGBM

Loss is RMSE or log loss.
"""

import argparse
import time
from statistics import fmean, geometric_mean

import public_data
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, train_test_split
from threadpoolctl import threadpool_limits

import hgbt

ALL = public_data.REGRESSION + public_data.CLASSIFICATION
SETS = {
    "numeric": ["california_housing", "higgs_sample", "covertype_sample", "letter"],
    "defaults": ALL,
    "categorical": ["adult", "bank_marketing", "diamonds", "amazon_access", "flights_delay"],
}
SEPARABLE = "agaricus"  # its loss tends to zero, so its ratio would swamp a mean
HGB_LEVELS = 255


class Case:
    """One split of one table. Each method fits a contestant, and returns its loss and seconds."""

    def __init__(self, name, seed, threads, parts=None):
        self.name, self.seed, self.threads = name, seed, threads
        self.X, self.X_test, self.y, self.y_test = parts or public_data.split(name, seed)
        self.classifies = name in public_data.CLASSIFICATION
        self.texts = [column for column in self.X if self.X[column].dtype == "str"]

    def measure(self, model, X, X_test, y=None, **arguments):
        start = time.perf_counter()
        model.fit(X, self.y if y is None else y, **arguments)
        seconds = time.perf_counter() - start
        if self.classifies:
            return log_loss(self.y_test, model.predict_proba(X_test)), seconds
        return root_mean_squared_error(self.y_test, model.predict(X_test)), seconds

    def as_categories(self, max_levels=None):
        """Return both frames with the most frequent levels as categories, and the rest missing."""
        frames = self.X.copy(), self.X_test.copy()
        for column in self.X.select_dtypes(["datetime", "datetimetz"]):
            for frame in frames:
                frame[column] = (frame[column] - self.X[column].min()).dt.total_seconds()
        for column in self.texts:
            levels = sorted(self.X[column].value_counts().index[:max_levels])
            for frame in frames:
                frame[column] = frame[column].astype("category").cat.set_categories(levels)
        return frames

    def hgbt(self):
        kind = hgbt.HistGBClassifier if self.classifies else hgbt.HistGBRegressor
        model = kind(random_state=self.seed, n_jobs=self.threads)
        return self.measure(model, self.X, self.X_test)

    def scikit_learn(self):
        kind = HistGradientBoostingClassifier if self.classifies else HistGradientBoostingRegressor
        with threadpool_limits(self.threads):
            return self.measure(kind(random_state=self.seed), *self.as_categories(HGB_LEVELS))

    def lightgbm(self):
        """Stop as the other two do by default: after 10 rounds without gain on 10% of the rows."""
        import lightgbm

        X, X_test = self.as_categories()
        strata = self.y if self.classifies else None
        X, X_val, y, y_val = train_test_split(
            X, self.y, test_size=0.1, random_state=self.seed, stratify=strata
        )
        kind = lightgbm.LGBMClassifier if self.classifies else lightgbm.LGBMRegressor
        model, stop = (
            kind(verbose=-1, n_jobs=self.threads),
            lightgbm.early_stopping(10, False, False),
        )
        return self.measure(model, X, X_test, y, eval_X=X_val, eval_y=y_val, callbacks=[stop])


def numeric_folds(name, threads, n_repeats):
    X, y = public_data.load(name)
    X = X.select_dtypes("number")
    kind = RepeatedStratifiedKFold if name in public_data.CLASSIFICATION else RepeatedKFold
    folds = kind(n_splits=5, n_repeats=n_repeats, random_state=0)
    for fold, (train, test) in enumerate(folds.split(X, y)):
        yield Case(name, fold, threads, (X.iloc[train], X.iloc[test], y[train], y[test]))


def compare(name, options):
    """Return hgbt's mean loss and seconds on a table, and the best peer's."""
    if options.comparison == "numeric":
        cases = numeric_folds(name, options.threads, options.splits)
    else:
        seeds = range(1 if name == "fashion_mnist_sample" else options.splits)
        cases = (Case(name, seed, options.threads) for seed in seeds)
    results = []
    for case in cases:
        others = [case.lightgbm()] if options.comparison == "categorical" else []
        results.append([case.hgbt(), case.scikit_learn(), *others])
    ours, *peers = (
        list(map(fmean, zip(*runs, strict=True))) for runs in zip(*results, strict=True)
    )
    return ours, min(peers)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("comparison", choices=SETS)
    parser.add_argument("names", nargs="*", help="tables; by default, all of the comparison's")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    names = list(filter(public_data.available, options.names or SETS[options.comparison]))
    if not names:
        parser.error(f"{public_data.FOLDER} has none of the tables; set HGBT_DATA.")

    print("| Table | Loss | Peer's | Ratio | Seconds | Peer's | Ratio |\n|---" + "|--:" * 6 + "|")
    ratios = {}
    for name in names:
        (loss, seconds), (peer_loss, peer_seconds) = compare(name, options)
        ratios[name] = loss / peer_loss, seconds / peer_seconds
        print(
            f"| {name} | {loss:.5g} | {peer_loss:.5g} | {ratios[name][0]:.3f} "
            f"| {seconds:.2f} | {peer_seconds:.2f} | {ratios[name][1]:.3f} |",
            flush=True,
        )
    means = {"Geometric mean": names}
    if SEPARABLE in names and len(names) > 1:
        means[f"Without {SEPARABLE}"] = [name for name in names if name != SEPARABLE]
    for label, chosen in means.items():
        loss, seconds = map(geometric_mean, zip(*map(ratios.get, chosen), strict=True))
        print(f"| {label} | | | {loss:.3f} | | | {seconds:.3f} |")


if __name__ == "__main__":
    main()
