"""Decides which rows go to which worker.

Each worker gets an equal range of the rows, in order, however they are partitioned. Where rows
belong to queries, it gets a range of whole queries, in the order in which they first appear.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import is_dask_collection
from dask.sizeof import sizeof
from distributed import Client, Future, futures_of
from scipy import sparse

from hgbt.distributed.buffers import stack, take
from hgbt.jit.views import Array

Blocks = dict[str, Any]  # the same rows of each argument
Wait = Callable[[list[Future]], list]


class Rows:
    """A set of rows as futures: X's partitions that are not empty, each with the rest to match."""

    def __init__(
        self, client: Client, arguments: Blocks, find_ids: Callable | None, suffix: str, wait: Wait
    ) -> None:
        """`find_ids`, if there are queries, gives those of a partition."""
        self._client, self._find_ids = client, find_ids
        futures = _compute(client, arguments)
        asked = {name: client.map(_measure, each, pure=False) for name, each in futures.items()}
        measures = {name: np.array(wait(each)).reshape(-1, 2) for name, each in asked.items()}
        lengths = measures["X"][:, 0]
        self.n_bytes = int(sum(each[:, 1].sum() for each in measures.values()))
        self._lengths = lengths = lengths[lengths > 0]
        self._partitions: list[Blocks] = [{} for _ in lengths]
        if not len(lengths):
            raise ValueError(f"Found X{suffix} with 0 sample(s) while a minimum of 1 is required.")
        for name, each in futures.items():
            if (n_rows := measures[name][:, 0].sum()) != lengths.sum():
                raise ValueError(
                    "Found input variables with inconsistent numbers of samples: "
                    f"X{suffix} has {lengths.sum()} rows, and {name}{suffix} has {n_rows}."
                )
            aligned = _repartition(client, each, measures[name][:, 0], lengths)
            for blocks, future in zip(self._partitions, aligned, strict=True):
                blocks[name] = future
        self.n_units = int(lengths.sum())  # rows or queries: what cannot be divided
        if find_ids:
            counting = [
                client.submit(_count_queries, blocks, find_ids, pure=False)
                for blocks in self._partitions
            ]
            ids, self._counts = zip(*wait(counting), strict=True)
            numbers, distinct = pd.factorize(np.concatenate(ids), use_na_sentinel=False)
            self._queries = np.split(numbers, np.cumsum(list(map(len, ids)))[:-1])
            self.n_units = len(distinct)

    def share(self, n_workers: int) -> list[list[tuple[int, Any]]]:
        """List each worker's pieces: their numbers of rows, and their blocks. Call it once."""
        divide = self._divide_queries if self._find_ids else self._divide_rows
        shares: list[list] = [[] for _ in range(n_workers)]
        for rank, partition, n_rows, chosen in divide(n_workers):
            piece: Any = self._partitions[partition]
            if n_rows < self._lengths[partition]:
                piece = self._client.submit(_select, piece, chosen, self._find_ids, pure=False)
            shares[rank].append((n_rows, piece))
        self._partitions.clear()  # so that Dask frees each one once it is delivered
        return shares

    def _divide_rows(self, n_workers: int) -> Iterator[tuple]:
        bounds = np.arange(n_workers + 1) * self.n_units // n_workers
        for rank, ranges in enumerate(_overlaps(self._lengths, np.diff(bounds))):
            for partition, rows in ranges:
                yield rank, partition, rows.stop - rows.start, rows

    def _divide_queries(self, n_workers: int) -> Iterator[tuple]:
        sizes = np.bincount(np.concatenate(self._queries), np.concatenate(self._counts))
        ranks = np.arange(n_workers)
        firsts = np.searchsorted(sizes.cumsum() - sizes / 2, ranks * sizes.sum() / n_workers)
        # However uneven the queries, each worker needs one.
        firsts = np.maximum.accumulate(firsts - ranks).clip(max=len(sizes) - n_workers) + ranks
        for partition, queries in enumerate(self._queries):
            owners = np.searchsorted(firsts, queries, "right") - 1
            for rank in np.unique(owners).tolist():
                chosen = owners == rank
                yield rank, partition, int(self._counts[partition][chosen].sum()), chosen


def by_rows(collection: Any) -> Any:
    """Return a collection whose every partition holds whole rows."""
    if isinstance(collection, da.Array):
        if any(count > 1 for count in collection.numblocks[1:]):
            return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    elif not isinstance(collection, dd.DataFrame | dd.Series):
        raise TypeError(
            "Dask arrays, data frames and series are supported, but not "
            f"{type(collection).__name__}."
        )
    return collection


def _compute(client: Client, arguments: Blocks) -> dict[str, list[Future]]:
    lazy = {name: by_rows(each) for name, each in arguments.items() if is_dask_collection(each)}
    futures = {
        name: client.scatter([_as_partition(each)], hash=False)
        for name, each in arguments.items()
        if name not in lazy
    }
    # X and y are optimised as one graph. Apart, each would get a shuffle and an order of its own.
    for kind in (da.Array, dd.DataFrame | dd.Series):
        if names := [name for name, each in lazy.items() if isinstance(each, kind)]:
            for name, each in zip(names, client.persist(list(map(lazy.get, names))), strict=True):
                futures[name] = sorted(futures_of(each), key=lambda future: future.key[1:])
    return futures


def _as_partition(value: Any) -> Any:
    """Convert an argument that is no Dask collection into something that can be a partition."""
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(value):
        return value
    return value.to_pandas() if hasattr(value, "to_pandas") else np.asarray(value)


def _repartition(client: Client, futures: list, lengths: Array, wanted: Array) -> Iterator[Future]:
    for ranges in _overlaps(lengths, wanted):
        (first, rows), *others = ranges
        if not others and rows.stop - rows.start == lengths[first]:
            yield futures[first]
        else:
            blocks = [futures[partition] for partition, _ in ranges]
            yield client.submit(stack, blocks, [rows for _, rows in ranges], pure=False)


def _overlaps(lengths: Array, wanted: Array) -> Iterator[list[tuple[int, slice]]]:
    """For each wanted range of rows, list the partitions that it covers, and which rows."""
    bounds = np.append(0, np.cumsum(lengths))
    for begin, end in pairwise([0, *np.cumsum(wanted).tolist()]):
        covered = range(np.searchsorted(bounds, begin, "right") - 1, np.searchsorted(bounds, end))
        yield [
            (i, slice(max(0, begin - int(bounds[i])), int(min(end, bounds[i + 1]) - bounds[i])))
            for i in covered
            if lengths[i]
        ]


def _measure(block: Any) -> tuple[int, int]:
    return block.shape[0], sizeof(block)


def _count_queries(blocks: Blocks, find_ids: Callable) -> tuple[Array, Array]:
    numbers, ids = pd.factorize(find_ids(blocks), use_na_sentinel=False)
    return ids, np.bincount(numbers)


def _select(blocks: Blocks, chosen: Any, find_ids: Callable | None) -> Blocks:
    """Take a slice of rows, or the queries that a mask marks."""
    if find_ids:
        chosen = np.flatnonzero(chosen[pd.factorize(find_ids(blocks), use_na_sentinel=False)[0]])
    return {name: take(block, chosen) for name, block in blocks.items()}
