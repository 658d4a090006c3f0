"""The engine on a cluster of threads: whatever the shards, the model is that of one process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor
from hgbt.numeric.cluster import Cluster
from tests.seams import fit_in

N = 1200
CUTS = [0, 3, 500, N]
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 6))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=N)
X[rng.random(X.shape) < 0.05] = np.nan
WEIGHTS = rng.lognormal(size=N) * (rng.random(N) < 0.8) * (np.arange(N) >= CUTS[1])
SPARSE = sparse.csr_array(np.nan_to_num(X) * (rng.random(X.shape) < [1, 0.05, 0.05, 0.05, 0.01, 0]))
FRAME = pd.DataFrame(
    {
        "number": X[:, 0],
        "sorted": [f"level {row // 100}" for row in range(N)],
        "late": pd.Series([None] * 600 + ["a", "b", "c"] * 200, dtype=object),
        "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 1], "D"),
        "rare": np.where(np.arange(N) > N - 40, X[:, 2], 0),
    }
)
GRADES = np.digitize(SIGNAL, [0, 1, 2])
QID = np.digitize(np.arange(N), np.union1d(CUTS, np.arange(0, N, 17)))


class Threads(Cluster):
    def __init__(self, rank, shared, barrier):
        self.rank, self.size, self.shared, self.barrier = rank, len(shared), shared, barrier

    def gather(self, item):
        self.shared[self.rank] = item.copy() if isinstance(item, np.ndarray) else item
        self.barrier.wait()
        items = list(self.shared)
        self.barrier.wait()
        return items


def fit_in_shards(model, given):
    shared, barrier = [None] * (len(CUTS) - 1), threading.Barrier(len(CUTS) - 1)

    def fit(rank, rows):
        shard = {name: values[slice(*rows)] for name, values in given.items()}
        own = clone(model).set_params(n_jobs=1 + rank % 2)
        try:
            return fit_in(own, **shard, context={"cluster": Threads(rank, shared, barrier)})
        except threading.BrokenBarrierError:
            return None
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(len(shared)) as pool:
        return list(pool.map(fit, range(len(shared)), pairwise(CUTS)))


def squared(y, raw):
    return raw - y, 1.0


STOPS = {"early_stopping": True, "n_iter_no_change": 2, "learning_rate": 0.5}
CASES = {
    "plain": (HistGBRegressor(), {}),
    "a shard of weight zero": (HistGBRegressor(**STOPS), {"sample_weight": WEIGHTS}),
    "no hold-out": (HistGBRegressor(**STOPS, validation_fraction=None), {}),
    "poisson": (HistGBRegressor("poisson", **STOPS), {"y": GRADES, "offset": WEIGHTS / 9}),
    "two targets": (HistGBRegressor(), {"y": np.c_[SIGNAL, GRADES]}),
    "custom loss": (HistGBRegressor(squared, **STOPS), {"sample_weight": WEIGHTS}),
    "goss": (HistGBRegressor(sampling="goss"), {"sample_weight": WEIGHTS}),
    "mvs": (HistGBClassifier(sampling="mvs"), {"y": GRADES, "sample_weight": WEIGHTS}),
    "uniform": (HistGBRegressor(sampling="uniform", max_features=0.5), {}),
    "constraints": (HistGBRegressor(monotonic_cst={0: 1}, interaction_cst="pairwise"), {}),
    "wide bins": (HistGBRegressor(max_bins=1000, grow_policy="depthwise"), {}),
    "sparse": (HistGBRegressor(**STOPS), {"X": SPARSE, "sample_weight": WEIGHTS}),
    "frame": (HistGBRegressor(**STOPS), {"X": FRAME, "sample_weight": WEIGHTS}),
    "sorted classes": (
        HistGBClassifier(class_weight="balanced", **STOPS),
        {"y": np.array(["a", "bb", "ccc", "d"])[np.sort(GRADES)]},
    ),
    "automatic": (HistGBRegressor(max_iter="auto", learning_rate=0.5, subsample="auto"), {}),
    "ranking": (HistGBRanker(**STOPS), {"y": GRADES, "qid": QID, "sample_weight": WEIGHTS}),
}


@pytest.mark.kernels
@pytest.mark.parametrize("case", CASES)
def test_every_shard_ends_with_the_model_of_one_process(case, assert_same_model):
    model, given = CASES[case]
    model = clone(model).set_params(max_leaf_nodes=8, random_state=0, n_jobs=1)
    model.max_iter = 6 if model.max_iter == 100 else model.max_iter
    given = {"X": X, "y": SIGNAL} | given
    expected = clone(model).fit(**given)
    for fitted in fit_in_shards(model, given):
        assert_same_model(fitted, expected)
