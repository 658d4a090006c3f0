"""Predictions from a forest, by whichever engine suits the rows and the trees."""

from collections.abc import Iterator

import numpy as np

from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.model.link import Link
from hgbt.predict.replay import MAX_LEAVES
from hgbt.predict.tiles import Descent, Replay, TilePrediction
from hgbt.predict.walk import LeafSearch, RowWalk
from hgbt.table.table import Table

FEW_ROWS = 16
# Work is counted in nodes replayed for a row.
THREAD_WORK = 2**26  # that repays the start of a thread
VALUE_WORK = 200  # of reading or writing one value
WALK_WORK = 16  # of a node, where rows walk


def predict_rows(
    forest: Forest, rows: Array, offset: Array | None, n_rounds: int, link: Link
) -> Array:
    """Predict a few rows of an array of numbers."""
    rows = np.ascontiguousarray(rows, np.float64)
    kind, results = link.make_room(len(rows), forest.n_outputs)
    if offset is not None:
        results[:, : forest.n_outputs] = offset.T
    forest.compiled(RowWalk).predict(rows, results, n_rounds, offset is not None, kind)
    return link.finish(results)


def predict(
    forest: Forest,
    table: Table,
    offset: Array | None,
    n_rounds: int,
    link: Link,
    n_jobs: int | None,
) -> Array:
    with _team(table, forest.starts[n_rounds * forest.n_outputs], n_jobs) as team:
        job = _engine(forest)(forest, table, offset, team.size, is_staged=False)
        return _run(job, 0, n_rounds, table.n_rows, link, team)


def predict_stages(
    forest: Forest, table: Table, offset: Array | None, link: Link, n_jobs: int | None
) -> Iterator[Array]:
    """Yield the predictions after each round. Each step has a team of its own."""
    n_threads = _team(table, forest.starts[-1], n_jobs).size
    job = _engine(forest)(forest, table, offset, n_threads, is_staged=True)
    n_nodes = np.diff(forest.starts[:: forest.n_outputs])
    n_nodes[0] = forest.starts[-1]  # the first step reads the table for them all
    for first in range(forest.n_rounds):
        with _team(table, n_nodes[first], n_threads) as team:
            results = _run(job, first, first + 1, table.n_rows, link, team)
        yield results


def find_leaves(forest: Forest, table: Table, n_jobs: int | None) -> Array:
    """Return each row's leaf in each tree, of shape (n_rows, n_trees)."""
    with _team(table, WALK_WORK * forest.starts[-1], n_jobs) as team:
        job = LeafSearch(forest, table, team.size)
        team.do(job)
    return job.leaves


def _team(table: Table, n_nodes: int, n_jobs: int | None) -> Team:
    n_rows, n_nodes = table.n_rows, int(n_nodes)
    n_read = n_rows * min(table.n_columns, n_nodes // 8)
    n_values = 3 * n_rows + (n_read if table.matrix is None else 4 * table.matrix.nnz)
    return Team.for_work((n_rows * n_nodes + VALUE_WORK * n_values) // THREAD_WORK, n_jobs)


def _engine(forest: Forest) -> type[TilePrediction]:
    return Replay if forest.max_leaves <= MAX_LEAVES else Descent


def _run(job: TilePrediction, first: int, end: int, n_rows: int, link: Link, team: Team) -> Array:
    job.first_round, job.end_round = first, end
    job.link, job.results = link.make_room(n_rows, len(job.baseline))
    team.do(job)
    return link.finish(job.results)
