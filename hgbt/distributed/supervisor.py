"""Runs a job on all workers, and again from its last checkpoint when one is lost."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import dask
from dask.utils import format_bytes, parse_timedelta
from distributed import Client, Future, get_client, get_worker, wait, worker_client

from hgbt.distributed import member
from hgbt.distributed.member import POLL, JobState
from hgbt.distributed.mesh import Interrupted
from hgbt.distributed.placement import Blocks, Rows
from hgbt.training.progress import Checkpoint

MAX_SETBACKS = 3  # in a row, with no round gained
logger = logging.getLogger("hgbt")


@contextmanager
def current_client() -> Iterator[Client]:
    with ExitStack() as stack:
        with suppress(ValueError):
            get_worker()
            stack.enter_context(worker_client())  # frees the slot of a task that calls fit
        try:
            client = get_client()
        except ValueError:
            raise ValueError(
                "Training on Dask collections needs a cluster; create a distributed.Client first."
            ) from None
        yield client


class Supervisor:
    """`job(checkpoint, sets, cluster, n_threads, state)` runs on each worker, on its own rows.

    `sets` are keyed by the suffix of their arguments' names. `show` is told the rounds done.
    """

    def __init__(
        self,
        client: Client,
        job: Callable,
        sets: dict[str, Blocks],
        find_ids: Callable | None,
        show: Callable[[int], None],
    ) -> None:
        self._client, self._job, self._sets = client, job, sets
        self._find_ids, self._show = find_ids, show
        self._patience = parse_timedelta(dask.config.get("hgbt.stall-timeout", "120s"))
        self._grace = parse_timedelta(dask.config.get("hgbt.replacement-timeout", "10s"))
        self._checkpoint: Checkpoint | None = None
        self._addresses: list[str] = []

    def run(self) -> Any:
        n_setbacks = 0
        while True:
            n_before = self._count_saved()
            try:
                return self._attempt()
            except Interrupted as error:
                n_setbacks = 1 if self._count_saved() > n_before else n_setbacks + 1
                if n_setbacks >= MAX_SETBACKS:
                    raise RuntimeError(
                        f"Training was interrupted {n_setbacks} times in a row. Workers may be "
                        f"running out of memory, or be unable to reach each other. {error}"
                    ) from None
                logger.warning("Training goes on from round %d. %s", self._count_saved(), error)

    def _count_saved(self) -> int:
        return 0 if self._checkpoint is None else int(self._checkpoint.n_rounds)

    def _attempt(self) -> Any:
        self._await_workers()
        name, held = f"hgbt-{uuid.uuid4().hex}", []  # type: ignore[var-annotated]
        try:
            self._place(name, held)
            return self._follow(name)
        finally:
            for future in held:  # which ends the members, also after Ctrl-C
                future.release()

    def _workers(self) -> dict[str, dict]:
        return self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]

    def _await_workers(self) -> None:
        """Wait for a worker, and for a short while for those that replace the lost."""
        n_wanted, self._addresses, began = len(self._addresses), [], time.monotonic()
        while True:
            n_running, waited = len(_running(self._workers())), time.monotonic() - began
            if n_running and (n_running >= n_wanted or waited > self._grace):
                return
            if waited > self._patience:
                raise TimeoutError(f"No Dask worker has been available for {waited:.0f} s.")
            time.sleep(POLL)

    def _place(self, name: str, held: list[Future]) -> None:
        client = self._client
        sets = [
            Rows(client, arguments, self._find_ids, suffix, self._results)
            for suffix, arguments in self._sets.items()
        ]
        workers = self._workers()
        # A worker that is paused now goes on once it has spilled.
        usable = sorted(_running(workers, "paused"))
        self._addresses = addresses = usable[: min(rows.n_units for rows in sets)]
        if not addresses:
            raise Interrupted("No worker is left.")
        _check_memory(sum(rows.n_bytes for rows in sets), [workers[each] for each in addresses])
        shares = [rows.share(len(addresses)) for rows in sets]
        for rank, address in enumerate(addresses):
            sizes = [sum(n_rows for n_rows, _ in share[rank]) for share in shares]
            where = {"key": member.key_of(name, rank), "workers": [address], "priority": 1}
            held.append(client.submit(member.enlist, name, rank, addresses, sizes, **where))
        self._wait(held)
        for number, share in enumerate(shares):
            for address, pieces in zip(addresses, share, strict=True):
                deliver = partial(client.submit, member.deliver, workers=[address], pure=False)
                first_row = 0
                while pieces:
                    held.append(deliver(name, number, first_row, pieces[0][1]))
                    first_row += pieces.pop(0)[0]
        self._wait(held)

    def _results(self, futures: list[Future]) -> list:
        self._wait(futures)
        return self._client.gather(futures)

    def _wait(self, futures: list[Future]) -> None:
        """Wait for futures, unless a worker that they need is gone or stays out of memory."""
        n_done, last_progress = 0, time.monotonic()
        while True:
            with suppress(TimeoutError, CancelledError):
                wait(futures, POLL)
            statuses = [future.status for future in futures]
            if "error" in statuses:
                futures[statuses.index("error")].result()
            if "cancelled" in statuses:
                raise Interrupted("Data was lost that Dask cannot compute again.")
            if statuses.count("finished") == len(futures):
                return
            workers = self._workers()
            if lost := set(self._addresses).difference(workers):
                raise Interrupted(f"Lost {', '.join(sorted(lost))}.")
            running = _running(workers)
            is_able = running and running.issuperset(self._addresses)
            if is_able or statuses.count("finished") != n_done:
                n_done, last_progress = statuses.count("finished"), time.monotonic()
            elif time.monotonic() - last_progress > self._patience:
                raise TimeoutError(
                    f"Loading the rows has stalled for {self._patience:.0f} s: workers are gone, "
                    "or paused for lack of memory. Add workers, or raise their memory limit."
                )

    def _call(self, addresses: list[str], function: Callable, *arguments: Any) -> tuple[dict, list]:
        """Return the workers' answers, and the errors of those that are gone."""
        answers = self._client.run(function, *arguments, workers=addresses, on_error="return")
        errors = {key: each for key, each in answers.items() if isinstance(each, Exception)}
        for error in errors.values():
            if not isinstance(error, OSError | Interrupted):
                raise error
        lost = [Interrupted(f"Lost {address}: {error}") for address, error in errors.items()]
        return {key: each for key, each in answers.items() if key not in errors}, lost

    def _follow(self, name: str) -> Any:
        job = partial(self._job, self._checkpoint)
        states, failures = self._call(self._addresses, member.start, name, job)
        working = list(states)
        while working:
            states, lost = self._call(working, member.ask, name, bool(failures))
            for state in states.values():
                if state.result is not None:
                    self._show(state.n_rounds)
                    return state.result
                self._note(state)
            ended = {address: each.error for address, each in states.items() if each.error}
            # Once there is a failure, each survivor is halted and heard out, for its checkpoint.
            working = [address for address in states if not (failures and address in ended)]
            failures += lost + list(ended.values())
        raise Interrupted(str(failures[0]))

    def _note(self, state: JobState) -> None:
        if state.error and not isinstance(state.error, Interrupted):
            raise state.error
        if state.checkpoint is not None and state.checkpoint.n_rounds > self._count_saved():
            self._checkpoint = state.checkpoint
        self._show(state.n_rounds)


def _running(workers: dict[str, dict], *others: str) -> set[str]:
    return {key for key, worker in workers.items() if worker["status"] in ("running", *others)}


def _check_memory(n_bytes: int, workers: list[dict]) -> None:
    share = n_bytes // len(workers)
    limit = min(worker["memory_limit"] or share for worker in workers)
    if share > limit:
        raise MemoryError(
            f"Each of {len(workers)} workers would hold {format_bytes(share)} of rows, but the "
            f"memory limit is {format_bytes(limit)}. Add workers, or use narrower dtypes."
        )
