import time

import joblib
import numpy as np
import psutil
import pytest

from hgbt.runtime.compiler import kernel
from hgbt.runtime.structs import Job
from hgbt.runtime.team import Team, count_threads
from hgbt.runtime.views import Array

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
