"""A worker's part in a job: it collects its rows, then runs the job in a thread of its own.

The functions here are what the client sends. The thread is not one of Dask's, so a job neither
waits for a free slot nor blocks another job, and its peers can count on it.
"""

import asyncio
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
from distributed import Status, Worker, get_worker

from hgbt.distributed.buffers import RowBuffer, take
from hgbt.distributed.mesh import Interrupted, Mesh
from hgbt.training.progress import Checkpoint

POLL = 0.25  # seconds


@dataclass
class JobState:
    """The job keeps the first two fields up to date, and the member sets the others."""

    n_rounds: int = 0
    checkpoint: Checkpoint | None = None  # from which the job can go on
    result: Any = None
    error: BaseException | None = None


class Member:
    """Lives as long as Dask keeps the task that made it, and so ends with the client's interest."""

    def __init__(self, worker: Worker, name: str, mesh: Mesh, sizes: list[int]) -> None:
        self.worker, self.name, self.mesh, self.state = worker, name, mesh, JobState()
        self.buffers = [defaultdict(lambda size=size: RowBuffer(size)) for size in sizes]  # type: ignore
        self.lock, self.ended, self.is_started = threading.Lock(), asyncio.Event(), False

    async def watch(self, key: str) -> None:
        worker = self.worker
        try:
            while key in worker.state.tasks and worker.status != Status.closed:
                await asyncio.sleep(POLL)
        finally:
            del worker.extensions[self.name]
            await self.mesh.close()

    def run(self, job: Callable) -> None:
        try:
            sets = [
                {name: buffers.pop(name).join() for name in list(buffers)}
                for buffers in self.buffers
            ]
            self.state.result = job(sets, self.mesh, self.worker.state.nthreads, self.state)
        except BaseException as error:
            self.state.error = _portable(error, self.worker.address)
        self.worker.loop.add_callback(self.end)

    async def end(self) -> None:
        mesh = self.mesh
        self.ended.set()
        traffic = {"rank": mesh.rank, "round_trips": mesh.n_trips, "bytes_sent": mesh.n_bytes}
        self.worker.log_event("hgbt", traffic)
        await mesh.close()


def _portable(error: BaseException, address: str) -> BaseException:
    """Return a copy that is sure to reach the client, with its traceback as text."""
    trace = "".join(traceback.format_exception(error))
    try:
        error = cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    error.add_note(f"Raised on {address}:\n{trace}")
    return error


def enlist(name: str, rank: int, addresses: list[str], sizes: list[int]) -> None:
    """Make room for `sizes` rows of each set. The task's key must be `key_of(name, rank)`."""
    worker = get_worker()
    member = Member(worker, name, Mesh(worker, name, rank, addresses), sizes)
    worker.extensions[name] = member
    worker.loop.add_callback(member.watch, key_of(name, rank))


def key_of(name: str, rank: int) -> str:
    return f"{name}-{rank}"


def _find(worker: Worker, name: str) -> Member:
    if name not in worker.extensions:
        raise Interrupted(f"{worker.address} no longer has its rows.")
    return worker.extensions[name]


def deliver(name: str, number: int, first_row: int, blocks: dict[str, Any]) -> None:
    """Add consecutive rows to the set of this number."""
    member = _find(get_worker(), name)
    with member.lock:
        for argument, block in blocks.items():
            member.buffers[number][argument].add(first_row, take(block))


def start(name: str, job: Callable, dask_worker: Worker) -> None:
    member = _find(dask_worker, name)
    member.is_started = True
    threading.Thread(target=member.run, args=(job,), name=name, daemon=True).start()


async def ask(name: str, halts: bool, dask_worker: Worker) -> JobState:
    """Report when the job ends, or soon. With `halts`, end it and hand over all there is."""
    member = _find(dask_worker, name)
    if not member.is_started:
        raise Interrupted(f"{dask_worker.address} was restarted.")
    if halts:
        await member.mesh.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(member.ended.wait(), POLL)
    state = replace(member.state)
    if member.mesh.rank and not halts:  # all have the same model, so one sends it
        return replace(state, checkpoint=None, result=None)
    if state.checkpoint is not None:
        member.state.checkpoint = None
    return state
