"""Threads that share out the tasks of a job, without leaving compiled code.

Each thread has a range of tasks of its own, so that it meets the same data from job to job, and
then takes what others have left. The caller works too and waits only for tasks already begun, so a
helper that the system has set aside costs little. Helpers sleep when idle and end with their team.
"""

import _thread
import ctypes
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, Self

import joblib
import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.intrinsics import (
    acquire,
    atomic_load,
    exchange,
    fetch_add,
    pass_on,
    relax,
    release,
    yield_core,
)
from hgbt.jit.numba_api import types
from hgbt.jit.structs import Job, Struct, address_of, call, run_task
from hgbt.jit.views import Array, aligned_empty

# A thread's queue. Its ticket holds the end of its tasks above bit 32, and the next one below.
TICKET, JOB, ASLEEP, LOCK = range(4)
DONE, FAILED, CLOSED = 0, 1, 8  # of the status; idle helpers watch only its second cache line
LOW_HALF = 2**32 - 1
SPINS, YIELDS = 400, 1200  # waiting turns before a thread yields its core, and before it sleeps
PATIENCE = 2e-4  # seconds to wait for a helper to end; one without a core ends when it gets one

# Python refuses new threads as it shuts down, and so may the system. The others then do the work.
_unless_refused = suppress(RuntimeError)
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))


@cache
def _core_count() -> int:
    return int(joblib.cpu_count())


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None is every core that this process may use; negatives count back."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = _core_count()
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]  # joblib's workers set it
    if allowed.isdigit() and int(allowed) > 0:
        cores = min(cores, int(allowed))
    return max(1, cores + 1 + (n_jobs or -1))


class Team(Struct):
    """The caller and `size - 1` helpers, which live as long as the `with` block."""

    size: int
    status: Array
    queues: Array

    def __init__(self, size: int) -> None:
        self.size = size
        memory = aligned_empty((size + 1, 16))  # two cache lines each
        memory[:] = 0
        self.status, self.queues = memory[0], memory[1:]
        self._n_helpers = 0
        self._ended: SimpleQueue[int] = SimpleQueue()
        dispatch: Any = Team.dispatch
        self._dispatch = dispatch.entry(self.compiled_type, types.int64, types.int64)

    @staticmethod
    def for_work(n_shares: int, n_jobs: int | None) -> Team:
        """Make a team with no more threads than there are shares of work that repay one."""
        size = 1 if n_shares < 2 else min(count_threads(n_jobs), n_shares)
        return Team(size) if size > 1 else lone_team()

    def __enter__(self) -> Self:
        try:
            for thread in range(1, self.size):
                if thread == 1:
                    self.assist(0)  # loads the helpers' code here, where Ctrl-C can reach
                    self.wake(0)
                self.queues[thread, LOCK] = lock = _new_lock()
                weakref.finalize(self, _free_lock, lock).atexit = False
                self._n_helpers = thread
                # Unlike `Thread.start`, this does not wait for the thread to be given a core.
                with _unless_refused:
                    _thread.start_new_thread(self._help, (thread,))
        except BaseException:
            self.__exit__()
            raise
        return self

    def _help(self, thread: int) -> None:
        self.assist(thread)
        self._ended.put(thread)

    def __exit__(self, *exception: object) -> None:
        if not self._n_helpers:
            return
        self.status[CLOSED] = 1
        for thread in range(1, self._n_helpers + 1):
            self.wake(thread)
        with suppress(Empty):
            for _ in range(self._n_helpers):
                self._ended.get(timeout=PATIENCE)

    def do(self, job: Job) -> None:
        """Run a job from Python."""
        self._dispatch(self.address, job.address, job.n_tasks)

    def map(self, function: Callable[[Any], Any], items: Any) -> list:
        """Apply a Python function that releases the GIL, as NumPy's sorts do, to each item."""
        if self.size == 1 or len(items) < 2:
            return [function(item) for item in items]
        # Not an executor, which takes no work once the main thread has ended.
        waiting, results = deque(enumerate(items)), [None] * len(items)
        errors: list[BaseException] = []

        def work() -> None:
            while True:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[place] = function(item)
                except BaseException as error:
                    errors.append(error)
                    waiting.clear()

        helpers = [threading.Thread(target=work) for _ in range(1, min(self.size, len(items)))]
        try:
            with _unless_refused:
                for helper in helpers:
                    helper.start()
            work()
        finally:
            waiting.clear()
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
        if errors:
            raise errors[0]
        return results

    @kernel
    def run(self, job: Job) -> None:
        """Run a job from a kernel."""
        self.dispatch(address_of(job), job.n_tasks)

    @kernel
    def dispatch(self, job: int, n_tasks: int) -> None:
        status = self.status
        if self.size == 1 or n_tasks == 1:
            for task in range(n_tasks):
                call(job, task, 0)
            return
        status[DONE] = 0
        end = n_tasks
        for thread in range(self.size - 1, -1, -1):
            begin = (n_tasks * thread + self.size - 1) // self.size
            if begin < end:
                self.queues[thread, JOB] = job
                exchange(self.queues[thread], TICKET, end << 32 | begin)
                self.wake(thread)
            end = begin
        self.take_tasks(0)
        turns = 0
        while atomic_load(status, DONE) < n_tasks:
            turns += 1
            _wait(turns)
        pass_on(status[FAILED] > 0)

    @kernel
    def take_tasks(self, thread: int) -> None:
        n_done = 0
        for step in range(self.size):
            queue = self.queues[thread + step - (self.size if thread + step >= self.size else 0)]
            while _has_task(atomic_load(queue, TICKET)):
                ticket = fetch_add(queue, TICKET, 1)
                if _has_task(ticket):
                    if run_task(queue[JOB], ticket & LOW_HALF, thread):
                        self.status[FAILED] = 1
                    n_done += 1
        if n_done:
            fetch_add(self.status, DONE, n_done)

    @kernel
    def assist(self, thread: int) -> None:
        """Take tasks until the team closes. A helper sleeps by acquiring a lock that it holds.

        Each side writes first and reads second, so at least one of them sees the other:

            helper: set ASLEEP, then look for a task       caller: post a task, then `wake`

            the helper sees    ASLEEP is cleared by    the caller            the helper
            no task            the caller, later       releases the lock     sleeps until then
            a task             the helper              does nothing          goes on
            a task             the caller              releases the lock     takes it back at once
        """
        if thread == 0:
            return
        queue, turns = self.queues[thread], 0
        acquire(queue[LOCK])  # so that the next attempt sleeps
        while not atomic_load(self.status, CLOSED):
            turns += 1
            if _has_task(atomic_load(queue, TICKET)):
                self.take_tasks(thread)
                turns = 0
            elif turns < YIELDS:
                _wait(turns)
            else:
                exchange(queue, ASLEEP, 1)
                ticket = atomic_load(queue, TICKET)
                needed = _has_task(ticket) or atomic_load(self.status, CLOSED) > 0
                if not needed or exchange(queue, ASLEEP, 0) == 0:
                    acquire(queue[LOCK])
                turns = 0
        release(queue[LOCK])

    @kernel
    def wake(self, thread: int) -> None:
        queue = self.queues[thread]
        if atomic_load(queue, ASLEEP) and exchange(queue, ASLEEP, 0):
            release(queue[LOCK])


class JobList(Struct):
    """Steps that a kernel may or may not have. Each is compiled apart, and only if it is listed."""

    entries: Array  # each job's address and number of tasks

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self.entries = np.array([(job.address, job.n_tasks) for job in jobs], np.int64).reshape(
            -1, 2
        )

    @staticmethod
    def of(jobs: Sequence[Job]) -> JobList:
        return JobList(jobs) if jobs else _no_jobs()

    @kernel
    def run(self, team: Team) -> None:
        for i in range(len(self.entries)):
            team.dispatch(self.entries[i, 0], self.entries[i, 1])

    @kernel
    def call(self, task: int, thread: int) -> None:
        """Run one task of each job, on this thread."""
        for i in range(len(self.entries)):
            call(self.entries[i, 0], task, thread)


@cache
def lone_team() -> Team:
    """Return a team with no helpers, which has no state and so serves all callers at once."""
    team = Team(1)
    _ = team.address
    return team


@cache
def _no_jobs() -> JobList:
    jobs = JobList([])
    _ = jobs.address
    return jobs


@kernel
def _has_task(ticket: int) -> bool:
    return ticket & LOW_HALF < ticket >> 32


@kernel
def _wait(turns: int) -> None:
    if turns < SPINS:
        relax()
    else:
        yield_core()
