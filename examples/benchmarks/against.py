"""Times this checkout against another: python against.py OTHER [part of a case's name ...]

Each runs in a process of its own, and they take turns. A ratio is this one's median time over the
other's, so below 1 is quicker. "Same" tells whether both predict the same bits.
"""

import argparse
import hashlib
import multiprocessing
import statistics
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
from cases import CASES, table

EXTRA = {  # as a search fits them, with early stopping left at its default
    "1000x20, defaults": table(1000, 20, early_stopping="auto"),
    "10000x20, defaults": table(10_000, 20, early_stopping="auto"),
    "50000x20, defaults": table(50_000, 20, early_stopping="auto"),
    "50000x20, regression, defaults": table(50_000, 20, "real", early_stopping="auto"),
}
PRESETS = {
    "1000x20, preset": table(1000, 20),
    "20000x30, preset": table(20_000, 30),
    "3000x100, preset": table(3000, 100),
}
ALL = CASES | EXTRA | PRESETS


def use_checkout(path):
    sys.path.insert(0, str(path))
    warnings.simplefilter("ignore")


@lru_cache(maxsize=1)
def prepare(name):
    import hgbt

    case = ALL[name]
    X, X_test, y, _ = case.load()
    weights = np.random.default_rng(0).lognormal(size=len(y)) if case.is_weighted else None
    kind = hgbt.HistGBRegressor if case.is_regression else hgbt.HistGBClassifier
    parameters = {"early_stopping": False, "random_state": 0} | case.parameters
    if name in PRESETS:
        parameters |= hgbt.preset("accurate") | {"early_stopping": "auto"}
    return kind(**parameters, n_jobs=case.n_threads), X, y, weights, X_test


def take_turn(name):
    """Return the seconds of a fit, of a batch and of one row, and a digest of the predictions."""
    model, X, y, weights, X_test = prepare(name)
    predict, row = getattr(model, "predict_proba", model.predict), X_test[:1]
    calls = [(lambda: model.fit(X, y, weights), 1), (lambda: predict(X_test), 3)]
    seconds = [least_time(*call) for call in (*calls, (lambda: predict(row), 30))]
    return seconds, hashlib.sha256(predict(X_test).tobytes()).hexdigest()


def least_time(call, n_times):
    times = []
    for _ in range(n_times):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name, pools, budget):
    (first, ours), (_, theirs) = (pool.submit(take_turn, name).result() for pool in pools)
    n_turns = int(np.clip(budget / sum(first), 5, 60))
    times = {pool: [] for pool in pools}
    for turn in range(n_turns):
        for pool in pools[:: (-1) ** turn]:
            times[pool].append(pool.submit(take_turn, name).result()[0])
    here, there = (np.median(each, axis=0) for each in times.values())
    return here[0], here / there, ours == theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a folder with another version's hgbt in it")
    parser.add_argument("words", nargs="*", help="parts of cases' names; by default, all")
    parser.add_argument("--seconds", type=float, default=2, help="to spend on each quick case")
    options = parser.parse_intermixed_args()
    context, ratios = multiprocessing.get_context("spawn"), []
    pools = [
        ProcessPoolExecutor(1, context, use_checkout, [path])
        for path in (Path(__file__).parents[2], options.other.resolve())
    ]
    print("| Case | Fit (s) | Fit | Predict | One row | Same |\n|---" + "|--:" * 5 + "|")
    for name in ALL:
        if not options.words or any(word in name for word in options.words):
            seconds, found, is_same = compare(name, pools, options.seconds)
            ratios.append(found)
            cells = [name, f"{seconds:.3f}", *map("{:.2f}".format, found), ["no", "yes"][is_same]]
            print("|", " | ".join(cells), "|", flush=True)
    means = [f"{statistics.geometric_mean(each):.2f}" for each in np.transpose(ratios)]
    print("| Geometric mean | |", " | ".join(means), "| |")


if __name__ == "__main__":
    main()
