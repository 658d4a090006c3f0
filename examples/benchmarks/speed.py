"""Times hgbt beside LightGBM, XGBoost and scikit-learn: python speed.py [part of a case's name ...]

Prints Markdown tables. A ratio is the fastest peer's median time over hgbt's.
"""

import argparse
import statistics
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import peers
import polars as pl
import shap_speed
import storage_speed
from cases import CASES, generated, one_hot
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from threadpoolctl import threadpool_limits
from timing import interleaved, peak_growth

PARTS = "fit", "predict", "search", "shap", "storage"
CONTENDER = 1.15  # a peer within this factor of the fastest on the first turn runs every turn
BRIEF = 0.1  # seconds; so does one quicker than this, whose first turn is mostly warming up
BRIEF_TURNS = 15  # if all are that quick, since one hiccup would then move the median


def race(contestants, repeats):
    """Return median seconds, and the MB of memory that each contestant's first turn took."""
    seconds, memory = {}, {}

    def first_turn(name):
        start = time.perf_counter()
        contestants[name]()
        seconds[name] = time.perf_counter() - start

    for name in contestants:
        memory[name] = peak_growth(partial(first_turn, name))
    limit = max(BRIEF, CONTENDER * seconds[fastest_peer(seconds)])
    rivals = [name for name in seconds if seconds[name] <= limit and name != peers.QUANTIZED]
    again = {name: contestants[name] for name in ("hgbt", *rivals)}
    if max(seconds[name] for name in again) < BRIEF:
        repeats = max(repeats, BRIEF_TURNS)
    turns = [seconds] + [seconds | interleaved(again, 1)[0] for _ in range(repeats - 1)]
    return {name: statistics.median(turn[name] for turn in turns) for name in seconds}, memory


def fastest_peer(seconds):
    return min(seconds.keys() - {"hgbt", peers.QUANTIZED}, key=seconds.get)


def ratio(seconds):
    return seconds[fastest_peer(seconds)] / seconds["hgbt"]


def predictor(model):
    return getattr(model, "predict_proba", model.predict)


def held_out_loss(model, X, y, case):
    predicted, loss = predictor(model)(X), case.parameters.get("loss")
    if not case.is_regression:
        return metrics.log_loss(y, predicted)
    if loss in ("absolute_error", "huber", "quantile"):
        return metrics.mean_pinball_loss(y, predicted, alpha=case.parameters.get("quantile", 0.5))
    power = {"poisson": 1, "tweedie": 1.5, "gamma": 2}.get(loss, 0)
    return metrics.mean_tweedie_deviance(y, predicted, power=power)


def header(*columns):
    print("", row(*columns), row(*["---"] * len(columns)), sep="\n")


def row(*cells):
    return "| " + " | ".join(cells) + " |"


def summarise(what, ratios):
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\n{what}: geometric mean {mean:.1f}x, least {min(ratios):.1f}x")


def time_fits(names, repeats):
    header(
        "Case",
        "hgbt (s)",
        "Fastest peer (s)",
        "Fit",
        "Fit, to quantized",
        "Predict",
        "Test loss: hgbt, that peer",
        "MB: hgbt, LightGBM rows",
    )
    fit_ratios, predict_ratios = [], []
    for name in names:
        case = CASES[name]
        X, X_test, y, y_test = case.load()
        weights = np.random.default_rng(0).lognormal(size=len(y)) if case.is_weighted else None
        models = peers.make_models(case.parameters, case.is_regression, case.n_threads, X)
        with threadpool_limits(case.n_threads, "openmp"):
            warm_up = clone(models["hgbt"]).set_params(max_iter=1).fit(X, y)  # loads the kernels
            predictor(warm_up)(X_test)
            fits = {key: partial(peers.fit, model, X, y, weights) for key, model in models.items()}
            seconds, memory = race(fits, repeats)
            predictions = {
                key: partial(predictor(model), X_test) for key, model in distinct(models).items()
            }
            predict_ratios.append(ratio(race(predictions, 5)[0]))
        peer = fastest_peer(seconds)
        losses = [held_out_loss(models[key], X_test, y_test, case) for key in ("hgbt", peer)]
        fit_ratios.append(ratio(seconds))
        cells = [
            f"{seconds['hgbt']:.3f}",
            f"{peer} {seconds[peer]:.3f}",
            f"{fit_ratios[-1]:.1f}x",
            f"{seconds[peers.QUANTIZED] / seconds['hgbt']:.1f}x",
            f"{predict_ratios[-1]:.1f}x",
            "{:.4g}, {:.4g}".format(*losses),
            f"{memory['hgbt']:.0f}, {memory['lightgbm rows']:.0f}",
        ]
        print(row(name, *cells), flush=True)
    summarise("Fit", fit_ratios)
    summarise("Predict", predict_ratios)


def report(name, calls, repeats):
    seconds = race(calls, repeats)[0]
    peer = fastest_peer(seconds)
    times = f"{1e3 * seconds['hgbt']:.4g}", f"{peer} {1e3 * seconds[peer]:.4g}"
    print(row(name, *times, f"{ratio(seconds):.1f}x"), flush=True)


def distinct(models):
    """LightGBM's ways of fitting all predict alike."""
    twins = "lightgbm columns", peers.QUANTIZED
    return {name: model for name, model in models.items() if name not in twins}


def fitted(X, y):
    models = distinct(peers.make_models({}, False, 2, X))
    return {name: model.fit(X, y) for name, model in models.items()}


def repeat(call, n_times):
    for _ in range(n_times):
        call()


def time_predictions(repeats):
    header("Rows for predict_proba", "hgbt (ms)", "Fastest peer (ms)", "Ratio")
    dense, _, labels, _ = generated(1_000_000, 28)
    names = [f"x{i}" for i in range(28)]
    matrix, _, matrix_labels, _ = one_hot(1_000_000, 20, 200)
    inputs = {
        "array": (dense, labels),
        "pandas": (pd.DataFrame(dense, columns=names), labels),
        "polars": (pl.DataFrame(dense, schema=names), labels),
        "CSR": (matrix, matrix_labels),
    }
    for kind, (X, y) in inputs.items():
        models = fitted(X[:50_000], y[:50_000])
        for n_rows in (1, 100, 100_000, 1_000_000):
            calls = {
                name: partial(model.predict_proba, X[:n_rows]) for name, model in models.items()
            }
            report(f"{kind} of {n_rows:,}", calls, 101 if n_rows <= 100 else repeats)
            if n_rows == 1:
                loops = {name: partial(repeat, call, 100) for name, call in calls.items()}
                report(f"{kind} of 1, 100 times running", loops, 5)
        if kind == "array":
            stagers = {name: models[name].staged_predict_proba for name in ("hgbt", "scikit-learn")}
            calls = {
                name: lambda f=f: sum(1 for _ in f(dense[:100_000])) for name, f in stagers.items()
            }
            report("staged, array of 100,000", calls, repeats)


def time_searches(repeats):
    header("Model selection", "hgbt (ms)", "scikit-learn (ms)", "Ratio")
    for n_rows in (1000, 10_000, 50_000):
        X, _, y, _ = generated(n_rows, 20)
        models = peers.make_models({"early_stopping": "auto"}, False, None, X)
        pair = {name: models[name] for name in ("hgbt", "scikit-learn")}
        for n_jobs in (1, 2):
            scores = {
                name: partial(cross_val_score, model, X, y, n_jobs=n_jobs)
                for name, model in pair.items()
            }
            if n_jobs > 1:
                interleaved(scores, 1)  # starts the workers
            report(f"cross_val_score, {n_rows:,} rows, n_jobs={n_jobs}", scores, repeats)
            grid = {"max_leaf_nodes": [15, 63], "learning_rate": [0.05, 0.2]}
            searches = {
                name: GridSearchCV(model, grid, cv=3, n_jobs=n_jobs) for name, model in pair.items()
            }
            calls = {name: partial(search.fit, X, y) for name, search in searches.items()}
            report(f"GridSearchCV, {n_rows:,} rows, n_jobs={n_jobs}", calls, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help=f"parts of cases' names, or any of {PARTS}")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    words = options.words or PARTS
    warnings.simplefilter("ignore")
    if chosen := [name for name in CASES if "fit" in words or any(word in name for word in words)]:
        time_fits(chosen, options.repeats)
    if "predict" in words:
        time_predictions(options.repeats)
    if "search" in words:
        time_searches(options.repeats)
    if "shap" in words:
        print()
        shap_speed.main([])
    if "storage" in words:
        print()
        storage_speed.main()
