"""Predictions from a forest, by whichever engine suits the rows and the trees."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.model.link import RAW, Link
from hgbt.predict.linear import LinearPart, LinearRows
from hgbt.predict.tiles import choose_engine, number_nodes
from hgbt.predict.walk import RowWalk
from hgbt.table.table import TILE, Table

FEW_ROWS = 16
# Work is counted in nodes replayed for a row.
THREAD_WORK = 2**26  # that repays the start of a thread
VALUE_WORK = 200  # of reading or writing one value
BATCH_LEAVES = 2**21  # rows times trees, for which leaves are found at once


def predict_rows(
    forest: Forest, rows: Array, offset: Array | None, n_rounds: int, link: Link
) -> Array:
    """Predict a few rows of an array of numbers."""
    rows = np.ascontiguousarray(rows, np.float64)
    if forest.is_linear:
        scores = _walk_rows(forest, rows, offset, n_rounds, RAW).reshape(len(rows), -1)
        return link.apply(scores.T + forest.cached(LinearRows).sum_terms(rows, n_rounds))
    return _walk_rows(forest, rows, offset, n_rounds, link)


def _walk_rows(
    forest: Forest, rows: Array, offset: Array | None, n_rounds: int, link: Link
) -> Array:
    kind, results = link.make_room(len(rows), forest.n_outputs)
    if offset is not None:
        results[:, : forest.n_outputs] = offset.T
    forest.cached(RowWalk).predict(rows, results, n_rounds, offset is not None, kind)
    return link.finish(results)


def predict(
    forest: Forest,
    table: Table,
    offset: Array | None,
    n_rounds: int,
    link: Link,
    n_jobs: int | None,
) -> Array:
    return next(_predict_at([n_rounds], forest, table, offset, link, n_jobs))


def predict_stages(
    forest: Forest, table: Table, offset: Array | None, link: Link, n_jobs: int | None
) -> Iterator[Array]:
    """Yield the predictions after each round."""
    return _predict_at(range(1, forest.n_rounds + 1), forest, table, offset, link, n_jobs)


def find_leaves(forest: Forest, table: Table, n_jobs: int | None) -> Array:
    """Return each row's leaf in each tree, of shape (n_rows, n_trees)."""
    numbered, leaves = (
        forest.cached(number_nodes, forest.n_trees),
        np.empty((table.n_rows, forest.n_trees), np.int32),
    )
    size = max(TILE, BATCH_LEAVES // forest.n_trees)
    for first in range(0, table.n_rows, size):
        own = leaves[first : first + size]
        part = table if size >= table.n_rows else table.take(first + np.arange(len(own)))
        own[:] = predict(numbered, part, None, 1, RAW, n_jobs).reshape(own.shape)
    return leaves


def _predict_at(
    stages: Sequence[int],
    forest: Forest,
    table: Table,
    offset: Array | None,
    link: Link,
    n_jobs: int | None,
) -> Iterator[Array]:
    """Yield the predictions after some numbers of rounds. No thread outlives its stage."""
    layers = in_layers(forest)
    ends = [int(layers.round_starts[n_rounds]) // layers.n_outputs for n_rounds in stages]
    first_nodes = layers.starts[:: layers.n_outputs]
    team = _team(table, first_nodes[ends[-1]], n_jobs)  # the first stage reads the table for all
    n_threads, engine = team.size, choose_engine(layers)
    job = engine(layers, table, offset, n_threads, is_staged=len(ends) > 1)
    linear = LinearPart(layers, table, n_threads) if layers.is_linear else None
    for first, end in pairwise([0, *ends]):
        if first:
            team = _team(table, first_nodes[end] - first_nodes[first], n_threads)
        with team:
            if linear is None:
                results = link.finish(job.add_layers(first, end, link, team))
            else:
                scores = job.add_layers(first, end, RAW, team).T
                results = link.apply(scores + linear.advance(end, team))
        yield results


def _team(table: Table, n_nodes: int, n_jobs: int | None) -> Team:
    n_rows, n_nodes = table.n_rows, int(n_nodes)
    n_read = n_rows * min(table.n_columns, n_nodes // 8)
    n_values = 3 * n_rows + (n_read if table.matrix is None else 4 * table.matrix.nnz)
    return Team.for_work((n_rows * n_nodes + VALUE_WORK * n_values) // THREAD_WORK, n_jobs)
