"""hgbt against LightGBM on what a LightGBM user would run: python moving.py [cases]

Both run the same script, but for the cases that have no counterpart in `hgbt.lightgbm`. Seconds
are medians of interleaved runs, and losses are means over seeds, on held-out rows.
"""

import argparse
import time
import warnings
from statistics import fmean, geometric_mean, median

import lightgbm
import numpy as np
import public_data
from sklearn.metrics import log_loss, root_mean_squared_error

import hgbt
import hgbt.lightgbm
from hgbt.metrics import ndcg_score

TABLES = "phoneme", "california_housing", "adult", "diamonds", "covertype_sample", "flights_delay"
METHODS = {
    "dart": {"boosting_type": "dart"},
    "forest": {"boosting_type": "rf", "subsample": 0.632, "subsample_freq": 1},
    "linear leaves": {"linear_tree": True},
    "path smoothing": {"path_smooth": 20},
}


class Case:
    """Each method prepares a timed call for one library, which returns what gives the test loss."""

    def __init__(self, name, seed, threads):
        X, X_test, self.y, self.y_test = public_data.split(name, seed)
        texts = {each: "category" for each in X if X[each].dtype == "str"}
        self.X = X.astype(texts)
        levels = {each: self.X[each].cat.categories for each in texts}
        self.X_test = X_test.astype(texts).apply(
            lambda own: own.cat.set_categories(levels[own.name]) if own.name in levels else own
        )
        self.classifies, self.seed, self.threads = name in public_data.CLASSIFICATION, seed, threads
        self.is_binary = self.classifies and self.y.max() == 1

    def make(self, library, **options):
        kind = library.LGBMClassifier if self.classifies else library.LGBMRegressor
        return kind(verbose=-1, n_jobs=self.threads, random_state=self.seed, **options)

    def native(self, **options):
        return (
            self.make(hgbt.lightgbm, n_estimators=1)
            .fit(self.X, self.y)
            .estimator_.set_params(**options)
        )

    def loss(self, model):
        predict = getattr(model, "predict_proba", model.predict)
        metric = log_loss if self.classifies else root_mean_squared_error
        return metric(self.y_test, predict(self.X_test))

    def script(self, library):
        metrics = ["auc", "error"] if self.is_binary else ["error"] if self.classifies else ["l1"]
        model, cut = self.make(library, n_estimators=1000), len(self.y) * 4 // 5
        rows, held = (self.X[:cut], self.y[:cut]), (self.X[cut:], self.y[cut:])
        stop = library.early_stopping(50, verbose=False)
        return lambda: model.fit(*rows, eval_set=[held], eval_metric=metrics, callbacks=[stop])

    def method(self, library, name):
        return lambda: self.make(library, **METHODS[name]).fit(self.X, self.y)

    def schedule(self, library):
        reset = library.reset_parameter(learning_rate=lambda number: 0.2 * 0.98**number)
        return lambda: self.make(library).fit(self.X, self.y, callbacks=[reset])

    def refit(self, library):
        half = len(self.y) // 2
        model, rows = (
            self.make(library).fit(self.X[:half], self.y[:half]),
            (self.X[half:], self.y[half:]),
        )
        if library is lightgbm:
            return lambda: model.booster_.refit(*rows, n_jobs=self.threads)
        return lambda: model.estimator_.refit_leaves(*rows)

    def auc_scoring(self, library):
        """100 rounds that are judged by the AUC of held-out rows."""
        if library is lightgbm:
            model, held = self.make(library, metric="auc"), [(self.X_test, self.y_test)]
            return lambda: model.fit(self.X, self.y, eval_set=held)
        model = self.native(
            max_iter=100, scoring="roc_auc", early_stopping=True, n_iter_no_change=100
        )
        return lambda: model.fit(self.X, self.y, X_val=self.X_test, y_val=self.y_test)

    def cross_fit(self, library):
        """The loss is that of the folds, after 100 rounds."""
        objective = "binary" if self.is_binary else "multiclass" if self.classifies else "l2"
        options = {"objective": objective, "verbose": -1, "n_jobs": self.threads}
        options |= {"num_class": self.y.max() + 1} if objective == "multiclass" else {}
        numbers = np.arange(len(self.y))
        folds = [(numbers[numbers % 5 != k], numbers[k::5]) for k in range(5)]
        if library is lightgbm:
            return lambda: next(
                iter(lightgbm.cv(options, lightgbm.Dataset(self.X, self.y), 100, folds).values())
            )[-1]
        model, factor = self.native(max_iter=100), 1 if self.classifies else 2
        return lambda: (
            factor * hgbt.cross_fit(model, self.X, self.y, folds).history["validation"]["loss"][-1]
        )


class Clicks:
    """Generated queries, whose rows an earlier ranker has ordered. The loss is one less NDCG."""

    def __init__(self, name, seed, threads):
        rng, n_rows = np.random.default_rng(seed), 200_000
        self.X, self.qid, self.threads = (
            rng.normal(size=(n_rows, 20)),
            np.arange(n_rows) // 20,
            threads,
        )
        self.worth = 1 / (1 + np.exp(1 - self.X[:, 0] - self.X[:, 1] * self.X[:, 2]))
        earlier = self.X[:, 0] + 2 * self.X[:, 3] + rng.normal(size=n_rows)
        self.position = (-earlier).reshape(-1, 20).argsort().argsort().ravel()
        self.clicks, self.kept = (
            rng.random(n_rows) < self.worth / np.sqrt(1 + self.position),
            slice(n_rows // 2),
        )

    def position_bias(self, library):
        X, y, qid, position = (
            each[self.kept] for each in (self.X, self.clicks, self.qid, self.position)
        )
        if library is not lightgbm:
            return lambda: hgbt.HistGBRanker(n_jobs=self.threads).fit(
                X, y, qid=qid, position=position
            )
        options = {"objective": "lambdarank", "verbose": -1, "n_jobs": self.threads}
        return lambda: lightgbm.train(
            options, lightgbm.Dataset(X, y, group=np.bincount(qid), position=position)
        )

    def loss(self, model):
        X, worth, qid = (each[self.kept.stop :] for each in (self.X, self.worth, self.qid))
        return 1 - ndcg_score(worth, model.predict(X), qid=qid, gain="linear")


def compare(label, name, options):
    """Return LightGBM's time over hgbt's, and hgbt's loss over LightGBM's."""
    seconds, losses = ([], []), ([], [])
    for seed in [0, *range(options.seeds)]:  # the first run loads the kernels
        case = (Clicks if label == "position bias" else Case)(name, seed, options.threads)
        if label == "auc scoring" and not case.is_binary:
            return None
        for side, library in enumerate([hgbt.lightgbm, lightgbm]):
            call = (
                case.method(library, label)
                if label in METHODS
                else getattr(case, label.replace(" ", "_"))(library)
            )
            clock = time.process_time if options.threads == 1 else time.perf_counter
            start = clock()
            result = call()
            seconds[side].append(clock() - start)
            losses[side].append(result if isinstance(result, float) else case.loss(result))
    return median(seconds[1][1:]) / median(seconds[0][1:]), fmean(losses[0][1:]) / fmean(
        losses[1][1:]
    )


def main():
    labels = ["script", *METHODS, "schedule", "refit", "position bias", "auc scoring", "cross fit"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=labels, help=f"of {labels}")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Case | Times as fast | Loss | By table |\n|---|--:|--:|---|")
    for label in options.cases:
        names = ["clicks"] if label == "position bias" else options.tables
        found = {name: each for name in names if (each := compare(label, name, options))}
        speed, loss = map(geometric_mean, zip(*found.values(), strict=True))
        cells = ", ".join("{} {:.1f} ({:.3f})".format(name, *each) for name, each in found.items())
        print(f"| {label} | {speed:.1f} | {loss:.3f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
