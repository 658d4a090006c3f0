"""What it costs to predict from dicts, as JSON gives them, and from the same rows in a frame."""

import json
import statistics
import time

import numpy as np
import pandas as pd
import polars as pl

import hgbt

N_ROWS = 10_000
rng = np.random.default_rng(0)


def make_table(n_numbers, n_categoricals, n_times):
    frame = pd.DataFrame(rng.normal(size=(N_ROWS, n_numbers))).add_prefix("x")
    signal = frame.to_numpy()[:, :6].sum(axis=1)
    for column in range(n_categoricals):
        codes = rng.integers(30, size=N_ROWS)
        frame[f"c{column}"] = np.char.add("level ", codes.astype(str))
        signal += np.sin(codes)
    for column in range(n_times):
        times = pd.to_datetime(rng.integers(1.6e9, 1.7e9, N_ROWS), unit="s", utc=True)
        frame[f"t{column}"] = times
        signal += times.hour > 12
    return frame, signal + rng.normal(size=N_ROWS) > 0


def medians(calls, n_calls):
    """Return each call's processor time. They take turns, so that noise tilts none."""
    seconds = {name: [] for name in calls}
    for _ in range(9):
        for name, call in calls.items():
            start = time.process_time()
            for _ in range(n_calls):
                call()
            seconds[name].append((time.process_time() - start) / n_calls)
    return {name: statistics.median(times) for name, times in seconds.items()}


def to_frame(records):
    frame = pd.DataFrame(records)
    for name in frame.columns:
        if name.startswith("t"):
            frame[name] = pd.to_datetime(frame[name], format="ISO8601")
    return frame


def compare(title, frame, y):
    predict = hgbt.HistGBClassifier(max_iter=100, n_jobs=1).fit(frame, y).predict_proba
    records = json.loads(frame.to_json(orient="records", date_format="iso"))
    in_pandas, in_polars = frame[:1], pl.from_pandas(frame[:1])
    one = {
        "dict": lambda: predict(records[0]),
        "pandas": lambda: predict(in_pandas),
        "polars": lambda: predict(in_polars),
    }
    print(title)
    print("  1 row:", *(f"{name} {1e6 * took:.0f} us " for name, took in medians(one, 200).items()))
    for n_rows in 100, N_ROWS:
        many = {
            "dicts": lambda some=records[:n_rows]: predict(some),
            "through pandas": lambda some=records[:n_rows]: predict(to_frame(some)),
        }
        found = medians(many, 1 + 2000 // n_rows).items()
        print(f"  {n_rows:,} rows:", *(f"{name} {1e3 * took:.2f} ms " for name, took in found))


if __name__ == "__main__":
    compare("28 numbers", *make_table(28, 0, 0))
    compare("6 numbers and 8 categoricals", *make_table(6, 8, 0))
    compare("6 numbers, 4 categoricals and 2 times", *make_table(6, 4, 2))
