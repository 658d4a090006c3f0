"""A `Cluster` of Dask workers, which talk over Dask's comms on their usual ports.

Values are combined by recursive doubling: in step k, a worker swaps what it has with the one whose
rank differs in bit k. Ranks past the last power of two hand their value to a partner beforehand.

    step 0   0 <-> 1   2 <-> 3        step 1   0 <-> 2   1 <-> 3
"""

import asyncio
import operator
import pickle
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from distributed import Worker
from distributed.comm import Comm, connect
from distributed.protocol import Serialized

from hgbt.jit.views import Array
from hgbt.numeric.cluster import Cluster


class Interrupted(RuntimeError):
    """A worker is gone, or has given up."""


class Mesh(Cluster):
    """Training calls the methods of `Cluster`; all others belong to the worker's event loop."""

    def __init__(self, worker: Worker, name: str, rank: int, addresses: list[str]) -> None:
        self.size, self.rank, self.n_trips, self.n_bytes = len(addresses), rank, 0, 0
        self._worker, self._name, self._addresses = worker, name, addresses
        self._loop = worker.loop.asyncio_loop
        self._links: dict[int, asyncio.Future] = defaultdict(self._loop.create_future)
        self._closed = asyncio.Event()
        self._pending: asyncio.Task | None = None
        self._warnings: list[str] = []
        worker.handlers[name] = self._accept

    def warn(self, message: str) -> None:
        self._warnings.append(message)

    def collect_warnings(self) -> list[str]:
        return list(dict.fromkeys(each for share in self.gather(self._warnings) for each in share))

    def gather(self, item: Any) -> list:
        items = self._combine({self.rank: item}, operator.or_)
        return [items[rank] for rank in range(self.size)]

    def sum(self, integers: Array) -> Array:
        return self._combine(integers, np.add)

    def max(self, numbers: Array) -> Array:
        return self._combine(numbers, np.maximum)

    def _combine(self, value: Any, merge: Callable) -> Any:
        if self.size == 1 and not self._closed.is_set():
            return value
        self.n_trips += 1
        try:
            return asyncio.run_coroutine_threadsafe(self._swap(value, merge), self._loop).result()
        except (OSError, CancelledError) as error:
            raise Interrupted(f"{self._worker.address} lost a link: {error!r}") from None

    async def _swap(self, value: Any, merge: Callable) -> Any:
        if self._closed.is_set():
            raise asyncio.CancelledError
        self._pending = asyncio.current_task()
        rank, n_paired = self.rank, 1 << self.size.bit_length() - 1
        if rank >= n_paired:
            await self._send(rank - n_paired, value)
            return await self._receive(rank - n_paired)
        has_extra = rank + n_paired < self.size
        if has_extra:
            value = merge(value, await self._receive(rank + n_paired))
        for bit in range(n_paired.bit_length() - 1):
            await self._send(rank ^ 1 << bit, value)
            value = merge(value, await self._receive(rank ^ 1 << bit))
        if has_extra:
            await self._send(rank + n_paired, value)
        return value

    async def _send(self, peer: int, value: Any) -> None:
        # Ready-made frames skip Dask's serialisers, whose copies cost more than the transfer.
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(value, 5, buffer_callback=buffers.append)
        frames = [head, *(bytearray(each.raw()) for each in buffers)]  # the write may outlast us
        self.n_bytes += await (await self._link(peer)).write(Serialized({}, frames))

    async def _receive(self, peer: int) -> Any:
        head, *buffers = (await (await self._link(peer)).read()).frames
        return pickle.loads(head, buffers=buffers)

    async def _link(self, peer: int) -> Comm:
        """Return the comm to a peer. The higher rank calls, and the lower waits for it."""
        if peer < self.rank and peer not in self._links:
            comm = await connect(self._addresses[peer], **self._worker.connection_args)
            self._adopt(comm, peer)
            await comm.write({"op": self._name, "rank": self.rank, "reply": False})
        return await self._links[peer]

    def _adopt(self, comm: Comm, peer: int) -> None:
        comm.deserialize = comm.allow_offload = False
        self._links[peer].set_result(comm)

    async def _accept(self, comm: Comm, rank: int) -> None:
        self._adopt(comm, rank)
        await self._closed.wait()  # the worker reads no requests from the comm meanwhile
        await comm.close()

    async def close(self) -> None:
        """End every call in progress or to come, both here and on the peers."""
        self._closed.set()
        self._worker.handlers.pop(self._name, None)
        if self._pending:
            self._pending.cancel()
        for link in list(self._links.values()):
            if link.done() and not link.cancelled():
                asyncio.ensure_future(link.result().close())  # noqa: RUF006
