import _thread
import itertools
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import psutil
import pytest

from hgbt.jit.cache import PACKAGE
from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team, count_threads
from hgbt.jit.views import Array

pytestmark = pytest.mark.kernels


class Tally(Job):
    visits: Array  # (n_threads, n_tasks)

    def __init__(self, n_threads, n_tasks):
        self.n_tasks, self.visits = n_tasks, np.zeros((n_threads, n_tasks), np.int64)

    @kernel
    def run(self, task: int, thread: int) -> None:
        self.visits[thread, task] += 1


@pytest.mark.parametrize("size", [1, 2, 7])
def test_every_task_of_every_job_runs_once(size):
    jobs = [Tally(size, n_tasks) for n_tasks in (0, 1, 2, 6, 7, 8, 1000)]
    with Team(size) as team:
        for turn in range(200):
            for job in jobs:
                team.do(job)
            if turn % 50 == 0:
                time.sleep(0.01)  # so that helpers fall asleep and have to be woken
    for job in jobs:
        np.testing.assert_array_equal(job.visits.sum(axis=0), 200)


def test_helpers_end_with_their_team_even_on_an_error():
    def running():
        return {thread.id for thread in psutil.Process().threads()}

    before, deadline = running(), time.monotonic() + 30
    with pytest.raises(KeyError), Team(4):
        helpers = running() - before
        raise KeyError
    assert len(helpers) == 3
    while helpers & running():  # until each has had a core
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_n_jobs_follows_the_cores_and_joblibs_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    assert [*map(count_threads, [None, -1, -2, -999, 5])] == [cores, cores, max(1, cores - 1), 1, 5]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [*map(count_threads, [None, -1, 5])] == [1, 1, 5]


@pytest.mark.parametrize("size", [1, 3, 50])
def test_map_keeps_the_order_and_passes_errors_on(size):
    before = threading.active_count()
    assert Team(size).map(str, range(20)) == [str(i) for i in range(20)]
    with pytest.raises(IndexError):
        Team(size).map([0, 1, 2].__getitem__, range(20))
    assert threading.active_count() == before


def test_map_runs_items_side_by_side():
    barrier = threading.Barrier(3)
    assert sorted(Team(3).map(barrier.wait, [60] * 3)) == [0, 1, 2]


@pytest.mark.parametrize("n_granted", [0, 1])
def test_the_work_is_done_by_the_threads_that_python_grants(n_granted, monkeypatch):
    def rationed(start):
        turns = itertools.count()

        def start_or_refuse(*args):
            if next(turns) >= n_granted:
                raise RuntimeError("can't create new thread at interpreter shutdown")
            return start(*args)

        return start_or_refuse

    monkeypatch.setattr(_thread, "start_new_thread", rationed(_thread.start_new_thread))
    monkeypatch.setattr(threading.Thread, "start", rationed(threading.Thread.start))
    job = Tally(4, 100)
    with Team(4) as team:
        team.do(job)
        assert team.map(abs, range(0, -9, -1)) == [*range(9)]
    np.testing.assert_array_equal(job.visits[: 1 + n_granted].sum(axis=0), 1)


LATE_FITS = """
import atexit, threading
import numpy as np
import hgbt

def fit():
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    X[:, :2] = np.arange(2 * len(X)).reshape(-1, 2) % [101, 103]
    for options in {}, hgbt.preset("accurate"):
        options |= {"max_iter": 3, "learning_rate": 0.5, "n_jobs": 2}
        model = hgbt.HistGBRegressor(categorical_features=[0, 1], **options)
        print(model.fit(X, X[:, 2]).score(X, X[:, 2]) > 0.5)

threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
atexit.register(fit)
"""


def test_fits_work_after_the_main_thread_has_ended():
    command = [sys.executable, "-c", LATE_FITS]
    done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 4, done.stderr
