"""What it costs to hand hgbt a data frame: predicting a few rows, and opening large tables."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from peers import QUANTIZED, make_models
from threadpoolctl import threadpool_limits
from timing import interleaved

import hgbt

HOLDERS = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "Arrow": pa.Table.from_pandas}
rng = np.random.default_rng(0)


def make_table(n_rows, n_numbers, n_categoricals):
    frame = pd.DataFrame(rng.normal(size=(n_rows, n_numbers))).add_prefix("x")
    signal = frame.to_numpy()[:, :6].sum(axis=1)
    for column in range(n_categoricals):
        codes = rng.integers(30, size=n_rows)
        frame[f"c{column}"] = pd.Categorical(codes.astype(str))
        signal += np.sin(codes)
    return frame, signal + rng.normal(size=n_rows) > 0


def repeat(n_calls, function, X):
    for _ in range(n_calls):
        function(X)


def compare_prediction(title, frame, y, n_rows, n_calls):
    """Each library runs on one thread, which is the peers' best for so little work."""
    for holder in ("pandas", "polars"):
        X, calls = HOLDERS[holder](frame), {}
        for name, model in make_models({}, False, 1, frame).items():
            aborts = name == "lightgbm rows" and holder == "polars" and "c0" in frame
            if name not in (QUANTIZED, "lightgbm columns") and not aborts:
                calls[name] = partial(repeat, n_calls, model.fit(X, y).predict_proba, X[:n_rows])
        seconds, _ = interleaved(calls, 7)
        ours, peer = seconds.pop("hgbt"), min(seconds, key=seconds.get)
        print(
            f"{title:38}{holder:8}{1e6 * ours / n_calls:8.0f} us  {peer:14}"
            f"{1e6 * seconds[peer] / n_calls:8.0f} us{seconds[peer] / ours:6.1f}x"
        )


def compare_opening(title, held):
    """Fit one stump, so that reading the input is most of the work."""
    model = hgbt.HistGBClassifier(max_iter=1, max_leaf_nodes=2, early_stopping=False)
    seconds, _ = interleaved({name: partial(model.fit, *Xy) for name, Xy in held.items()}, 5)
    print(f"{title:38}", *(f"{name} {1e3 * time:.0f} ms " for name, time in seconds.items()))


def main():
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        compare_prediction("1 row, 28 numbers", *make_table(2000, 28, 0), 1, 20)
        compare_prediction("1 row, 6 numbers and 8 categoricals", *make_table(2000, 6, 8), 1, 20)
        compare_prediction("2,000 rows, 100 numbers", *make_table(2000, 100, 0), 2000, 1)

    wide, y = rng.random((10_000, 3800)) < 0.01, rng.integers(2, size=10_000)
    frame = pd.DataFrame(wide).add_prefix("x")
    held = {name: (hold(frame), y) for name, hold in HOLDERS.items()}
    compare_opening("10,000 x 3,800 booleans", {"array": (frame.to_numpy(), y)} | held)

    codes, y = rng.integers(1000, size=(300_000, 1)), rng.integers(2, size=300_000)
    frame = pd.DataFrame({"word": np.char.add("level ", codes[:, 0].astype(str))})
    held = {name: (hold(frame), y) for name, hold in HOLDERS.items()}
    compare_opening("300,000 strings", {"category": (frame.astype("category"), y)} | held)

    labels = pd.DataFrame({"y": np.array(["spam", "ham"])[y]})
    held = {name: (codes, hold(labels)["y"]) for name, hold in HOLDERS.items()}
    compare_opening("300,000 string labels", {"integers": (codes, y)} | held)


if __name__ == "__main__":
    main()
