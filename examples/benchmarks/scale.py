"""Size, growth and start-up: python scale.py [growth] [largest] [leaks] [sharing] [startup]"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import psutil
from cases import generated
from scipy import sparse
from timing import interleaved, peak_growth

from hgbt import HistGBClassifier, HistGBRegressor


def measure(function):
    start = time.perf_counter()
    memory = peak_growth(function)
    return time.perf_counter() - start, memory


def growth():
    def cost(rows=100_000, features=20, rounds=30, classes=3, levels=100):
        X, _, y, _ = generated(rows, features, classes)
        X[:, -1] = np.arange(rows) % levels
        model = HistGBClassifier(
            max_iter=rounds, categorical_features=[features - 1], early_stopping=False
        )
        return np.median([measure(partial(model.fit, X, y)) for _ in range(3)], axis=0)

    base = cost()
    print(f"100,000 x 20, 30 rounds, 3 classes, 100 levels: {base[0]:.2f} s, {base[1]:.0f} MB")
    larger = {"rows": 10**6, "features": 200, "rounds": 300, "classes": 30, "levels": 1000}
    for name, size in larger.items():
        print(
            "  10x the {}: {:.1f}x the time, {:.1f}x the memory".format(
                name, *cost(**{name: size}) / base
            )
        )


def largest():
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(20_000_000, 3), dtype=np.uint8)
    y = (X[:, 0] > 40) * np.sin(X[:, 1]).astype(float) + rng.standard_normal(len(X))
    model = HistGBRegressor(max_iter=1, learning_rate=1, early_stopping=False)
    seconds, memory = measure(partial(model.fit, X, y))
    leaves = model.apply(X).ravel()
    means = np.bincount(leaves, y) / np.maximum(np.bincount(leaves), 1)
    error = np.abs(model.predict(X) - means[leaves]).max()
    print(
        f"20,000,000 rows, one tree: {seconds:.1f} s, {memory:.0f} MB; error in leaves {error:.0e}"
    )

    columns = (10**6) ** rng.random(200_000 * 50)  # as skewed as words are
    starts = np.arange(0, len(columns) + 1, 50, dtype=np.int32)
    X = sparse.csr_array(
        (rng.random(len(columns)), columns.astype(np.int32), starts), (200_000, 10**6)
    )
    y = X @ rng.standard_normal(10**6) > 0
    seconds, memory = measure(lambda: HistGBClassifier().fit(X, y).predict(X))
    print(
        f"200,000 x 1,000,000, 50 non-zeros a row, fit, predict: {seconds:.1f} s, {memory:.0f} MB"
    )


def leaks():
    X, _, y, _ = generated(2000, 10)
    for batch in range(11):
        for _ in range(100):
            HistGBClassifier(max_iter=5).fit(X, y).predict(X)
        if batch in (0, 10):
            process = psutil.Process()
            memory = process.memory_info().rss / 2**20
            print(f"{100 * (batch + 1)} fits: {memory:.1f} MB, {process.num_threads()} threads")


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def sharing():
    code = (
        "import time, hgbt, sklearn.datasets as d; X, y = d.make_friedman1({}, 30)\n"
        "model = hgbt.HistGBRegressor(max_iter=2, early_stopping=False).fit(X, y)\n"
        "time.sleep(max(0, {} - time.time())); start = time.time()\n"
        "model.set_params(max_iter={}).fit(X, y); print(time.time() - start)"
    )
    for rows, rounds in (10_000, 1500), (300_000, 150):
        seconds = {1: [], 2: []}
        for n_processes in [1, 2] * 3:
            together = [
                python(code.format(rows, time.time() + 3, rounds)) for _ in range(n_processes)
            ]
            seconds[n_processes].append(max(float(each.communicate()[0]) for each in together))
        print(
            f"{rows:,} rows: two at once {np.median(seconds[2]) / np.median(seconds[1]):.2f}x one"
        )


def startup():
    fit = "; import sklearn.datasets as d; X, y = d.make_classification(1000)"
    fit += "; Model().fit(X, y).predict(X)"
    ours = "from hgbt import HistGBClassifier as Model" + fit
    theirs = "from sklearn.ensemble import HistGradientBoostingClassifier as Model" + fit
    with tempfile.TemporaryDirectory() as folder:

        def start(cache):
            return python(ours, NUMBA_CACHE_DIR=f"{folder}/{cache}").wait()

        firsts = ", ".join(f"{measure(partial(start, cache))[0]:.1f}" for cache in range(3))
        print(f"import, fit and predict with an empty cache: {firsts} s")
        runs = {"hgbt": partial(start, 0), "scikit-learn": lambda: python(theirs).wait()}
        print(
            "then:", {name: round(seconds, 2) for name, seconds in interleaved(runs, 5)[0].items()}
        )


if __name__ == "__main__":
    for section in (growth, largest, leaks, sharing, startup):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
