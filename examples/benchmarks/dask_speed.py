"""Training on a local Dask cluster.

speed    two single-threaded workers, against two local threads and the peers on the same cluster
memory   a Parquet data set that is larger than each worker's memory limit
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, wait
from sklearn.metrics import log_loss
from timing import interleaved

from hgbt import HistGBClassifier

N_FEATURES, N_LEAVES, CHUNK_ROWS = 28, 31, 125_000
LOOPBACK = {
    "host": "127.0.0.1",
    "threads_per_worker": 1,
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # for its metrics pages
}


def label(X):
    weights = np.random.default_rng(0).normal(size=(2, N_FEATURES))
    noise = np.random.default_rng(abs(hash(float(X[0, 0])))).logistic(size=len(X))
    return X @ weights[0] / 3 + np.sin(X * X[:, ::-1]) @ weights[1] / 2 + noise > 0


def generate(n_rows, seed, dtype=np.float32):
    shape, chunks = (n_rows, N_FEATURES), (CHUNK_ROWS, -1)
    X = da.random.default_rng(seed).standard_normal(shape, chunks=chunks).astype(dtype)
    return X, X.map_blocks(label, drop_axis=1, meta=np.empty(0, bool)).astype(np.int8)


def contestants(client, X, y, n_rounds, names):
    def ours(X, y, **options):
        model = HistGBClassifier(max_iter=n_rounds, early_stopping=False, random_state=0, **options)
        return model.fit(X, y)

    def lightgbm():
        from lightgbm import DaskLGBMClassifier

        options = {"num_leaves": N_LEAVES, "tree_learner": "data", "verbose": -1}
        return DaskLGBMClassifier(n_estimators=n_rounds, **options).fit(X, y).to_local()

    def xgboost():
        from xgboost import XGBClassifier
        from xgboost.collective import Config
        from xgboost.dask import DaskXGBClassifier

        options = {"max_leaves": N_LEAVES, "max_depth": 0, "grow_policy": "lossguide"}
        model = DaskXGBClassifier(n_estimators=n_rounds, learning_rate=0.1, **options)
        model.set_params(coll_cfg=Config(tracker_host_ip="127.0.0.1")).fit(X, y)
        local = XGBClassifier()
        local.load_model(model.get_booster().save_raw())
        return local

    in_memory = client.compute([X, y], sync=True)
    known = {
        "local": lambda: ours(*in_memory, n_jobs=2),
        "dask": lambda: ours(X, y),
        "lightgbm": lightgbm,
        "xgboost": xgboost,
    }
    return {name: known[name] for name in names}


def speed(options):
    with Client(n_workers=2, **LOOPBACK) as client:
        X, y = client.persist(list(generate(options.rows, 0)))
        wait([X, y])
        X_test, y_test = client.compute(list(generate(CHUNK_ROWS, 1)), sync=True)
        few = [each.blocks[:4].persist() for each in (X, y)]
        interleaved(contestants(client, *few, 2, options.only), 1)  # imports, and loads kernels
        n_warm_ups = len(client.get_events("hgbt"))
        fits = contestants(client, X, y, options.rounds, options.only)
        seconds, models = interleaved(fits, options.repeats)
        for name, model in models.items():
            loss = log_loss(y_test, model.predict_proba(X_test))
            ratio = seconds[name] / seconds["dask"]
            print(f"{name:9} {seconds[name]:6.2f} s  {ratio:5.2f} of dask's  log loss {loss:.5f}")
        # The short warm-up fit has the same set-up, so the difference is what trees cost.
        events = [message for _, message in client.get_events("hgbt")]
        short, long = events[n_warm_ups - 1], events[-1]
        for name in ("round_trips", "bytes_sent"):
            per_tree = (long[name] - short[name]) / (options.rounds - 2)
            set_up = short[name] - 2 * per_tree
            print(f"{name} by one worker: {per_tree:,.0f} per tree, {set_up:,.0f} to set up")


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # as Linux counts it


def memory(options):
    n_workers, limit = 4, 1_200_000_000
    with (
        tempfile.TemporaryDirectory() as folder,
        Client(n_workers=n_workers, memory_limit=limit, **LOOPBACK) as client,
    ):
        X, y = generate(6_000_000, 0, np.float64)
        frame = dd.from_dask_array(X, [f"x{i}" for i in range(N_FEATURES)]).assign(y=y)
        frame.to_parquet(folder)
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        frame, start = dd.read_parquet(folder), time.perf_counter()
        model = HistGBClassifier(max_iter=options.rounds).fit(frame.drop(columns="y"), frame.y)
        print(f"{model.n_iter_} rounds in {time.perf_counter() - start:.1f} s")
        print(f"Parquet {size / 1e9:.2f} GB; {n_workers} workers of at most {limit / 1e9:.2f} GB")
        workers = max(client.run(peak_bytes).values())
        print(f"Peak memory: client {peak_bytes() / 1e9:.2f} GB, a worker {workers / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["speed", "memory"], nargs="?", default="speed")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=["local", "dask", "lightgbm", "xgboost"])
    options = parser.parse_args()
    {"speed": speed, "memory": memory}[options.what](options)
