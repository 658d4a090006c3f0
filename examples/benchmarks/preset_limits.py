"""What the presets cost where there is nothing to find, and how they scale.

python preset_limits.py noise   # test loss with derived features, over that without
python preset_limits.py scale   # processor seconds and peak memory, on ten times as much
"""

import argparse
import time
import tracemalloc
import warnings
from statistics import geometric_mean

import numpy as np
import pandas as pd
from preset_tables import Trial
from presets import measure
from threadpoolctl import threadpool_limits

import hgbt

PRESETS = "accurate", "best"
UNDERIVED = dict.fromkeys(
    ["date_features", "text_features", "arithmetic_features", "target_statistics"], False
)
NOISY_TABLES = "concrete", "uk_vote", "wine_quality", "phoneme", "credit_default", "diamonds"
SHAPES = (
    [(1000, 20), (10_000, 20), (100_000, 20), (1_000_000, 20)],
    [(5000, 20), (5000, 200), (5000, 2000)],
)


def pure_noise(name, n_rows, seed):
    """`name` only says whether the target is classes."""
    rng, trial, size = np.random.default_rng(seed), Trial(name, seed), n_rows + 20_000
    words = np.array(["".join(rng.choice([*"abcdefghij"], 6)) for _ in range(500)])
    X = pd.DataFrame(rng.normal(size=(size, 20))).add_prefix("x")
    X["shop"] = np.char.add("shop ", rng.integers(200, size=size).astype(str))
    X["at"] = pd.to_datetime(rng.integers(10**8, size=size), unit="s")
    X["note"] = list(map(" ".join, rng.choice(words, (size, 5))))
    y = rng.integers(2, size=size) if trial.classifies else rng.normal(size=size)
    trial.parts = X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
    return trial


def with_noise_columns(name, seed):
    rng, trial = np.random.default_rng(seed), Trial(name, seed)
    *frames, y, y_test = trial.parts
    frames = [
        each.assign(**{f"noise {i}": rng.normal(size=len(each)) for i in range(50)})
        for each in frames
    ]
    trial.parts = *frames, y, y_test
    return trial


def noise():
    kinds = {"numbers": "concrete", "classes": "phoneme"}
    cases = {
        f"Pure noise, {kind}, {n_rows:,} rows": [
            pure_noise(name, n_rows, seed) for seed in range(3)
        ]
        for kind, name in kinds.items()
        for n_rows in (500, 5000)
    }
    cases |= {
        f"{name} + 50 columns": [with_noise_columns(name, seed) for seed in range(3)]
        for name in NOISY_TABLES
    }
    print("| Table |", " | ".join(PRESETS), "|\n|---|--:|--:|")
    for label, trials in cases.items():
        ratios = [
            geometric_mean(
                measure(each, own)[0] / measure(each, own | UNDERIVED)[0] for each in trials
            )
            for own in map(hgbt.preset, PRESETS)
        ]
        print(f"| {label} | {ratios[0]:.3f} | {ratios[1]:.3f} |", flush=True)


def cost(preset, n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)).astype(np.float32)
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + 0.2 * X[:, 4:10].sum(axis=1)
    y = signal + rng.logistic(size=n_rows) > 0
    model = hgbt.HistGBClassifier(**hgbt.preset(preset), n_jobs=1, random_state=0)
    tracemalloc.start()
    start = time.process_time()
    model.fit(X, y)
    found = time.process_time() - start, tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return np.array(found)


def scale():
    print(
        "| Preset | Table | Seconds | MB | Growth in time | In memory |\n|---|---"
        + "|--:" * 4
        + "|"
    )
    for preset in PRESETS:
        cost(preset, 500, 20)  # loads the kernels
        for shapes in SHAPES:
            last = None
            for shape in shapes:
                found = cost(preset, *shape)
                growth = "|" if last is None else "{:.1f} | {:.1f}".format(*found / last)
                cells = "{:,} x {:,} | {:.2f} | {:.0f}".format(*shape, *found)
                print(f"| {preset} | {cells} | {growth} |", flush=True)
                last = found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=["noise", "scale"])
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        {"noise": noise, "scale": scale}[parser.parse_args().check]()
