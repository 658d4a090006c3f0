"""No fault hangs a fit or leaves rows behind. The workers are threads, so tests can reach in."""

import time
from contextlib import ExitStack

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Status
from sklearn.base import clone

from hgbt import HistGBRegressor
from hgbt.distributed import shard
from hgbt.distributed.mesh import Mesh
from hgbt.distributed.supervisor import Supervisor

rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 4))
Y = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
LAZY = da.from_array(X, (150, -1)), da.from_array(Y, 150)
MODEL = HistGBRegressor(max_iter=14, max_leaf_nodes=6, early_stopping=True, random_state=0)


@pytest.fixture
def connect(start):
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"hgbt.replacement-timeout": 0}))
        yield lambda n, **options: stack.enter_context(start(n, processes=False, **options))


def close(worker):
    worker.loop.add_callback(worker.close, executor_wait=False)
    while worker.status != Status.closed:
        time.sleep(0.01)


def test_five_workers_lose_one_in_the_middle_of_a_tree_and_then_another(
    connect, monkeypatch, caplog, assert_same_model
):
    client, combine, victims = connect(5), Mesh._combine, {5: 4, 4: 1}

    def combine_or_leave(mesh, value, merge):
        if mesh.n_trips == 80 and victims.get(mesh.size) == mesh.rank:
            close(mesh._worker)
        return combine(mesh, value, merge)

    monkeypatch.setattr(Mesh, "_combine", combine_or_leave)
    model = clone(MODEL).set_params(max_iter=30)  # the first loss may take some rounds to strike
    assert_same_model(clone(model).fit(*LAZY), model.fit(X, Y))
    rounds = [record.args[0] for record in caplog.records if record.name == "hgbt"]
    assert 0 < rounds[0] < rounds[-1] and len(client.nthreads()) == 3


def test_the_clients_copy_outlives_all_workers(connect, monkeypatch, caplog, assert_same_model):
    client, save = connect(1), shard.Reporting.save
    [first] = client.cluster.workers.values()

    def save_or_leave(reporting):
        if reporting.progress.monitor.n_rounds == 4 and first.status == Status.running:
            while reporting.state.checkpoint is not None:
                time.sleep(0.01)
            time.sleep(0.1)  # it is on its way
            client.cluster.scale(2)
            close(first)
        return save(reporting)

    monkeypatch.setattr(shard, "SAVING_INTERVAL", -1)
    monkeypatch.setattr(shard.Reporting, "save", save_or_leave)
    assert_same_model(clone(MODEL).fit(*LAZY), clone(MODEL).fit(X, Y))
    assert "goes on from round 3." in caplog.text


@pytest.mark.parametrize("n_workers", [1, 2])
def test_ctrl_c_stops_the_workers_and_frees_them(connect, monkeypatch, n_workers):
    def interrupt(supervisor, report):
        raise KeyboardInterrupt

    client = connect(n_workers)
    monkeypatch.setattr(Supervisor, "_note", interrupt)
    with pytest.raises(KeyboardInterrupt):
        HistGBRegressor(max_iter=10**9).fit(*LAZY)
    while len(client.get_events("hgbt")) < n_workers:  # which each worker logs as its job ends
        time.sleep(0.05)
    for worker in client.cluster.workers.values():
        assert not [name for name in (*worker.extensions, *worker.handlers) if "hgbt" in name]


def test_no_cluster():
    with pytest.raises(ValueError, match=r"distributed\.Client"):
        clone(MODEL).fit(*LAZY)


def test_no_workers(connect):
    connect(0)
    with dask.config.set({"hgbt.stall-timeout": 0}), pytest.raises(TimeoutError, match="No Dask"):
        clone(MODEL).fit(*LAZY)


def test_a_worker_that_stays_paused(connect, monkeypatch):
    def pause(dask_worker):
        dask_worker.status = Status.paused

    client = connect(1, memory_limit=None)
    monkeypatch.setattr(Supervisor, "_await_workers", lambda _: client.run(pause))
    with dask.config.set({"hgbt.stall-timeout": 0}), pytest.raises(TimeoutError, match="stalled"):
        clone(MODEL).fit(*LAZY)


def test_rows_beyond_the_memory_limit(connect):
    unmanaged = {
        f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")
    }
    with dask.config.set(unmanaged):
        connect(2, memory_limit=10_000)
    with pytest.raises(MemoryError, match="Each of 2 workers"):
        clone(MODEL).fit(*LAZY)
