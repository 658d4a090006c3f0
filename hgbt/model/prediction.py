"""Raw scores from a forest, by whichever engine suits the number of rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hgbt.data.table import Table
from hgbt.model.forest import Forest
from hgbt.model.program import Program
from hgbt.model.replay import choose_replay
from hgbt.model.walk import LeafSearch, Walk
from hgbt.runtime.team import Team, count_threads
from hgbt.runtime.views import Array

FEW_ROWS = 16
THREAD_WORK = 2**22  # rows times nodes that repay the start of a thread


def derived(forest: Forest, build: Callable[[Forest], Any]) -> Any:
    """Return a compiled form of the forest, which is complete before other threads see it."""
    if build not in forest.derived:
        form = build(forest)
        _ = form.address
        forest.derived.setdefault(build, form)
    return forest.derived[build]


def team_for(work: float, n_jobs: int | None) -> Team:
    return Team(
        1 if work < 2 * THREAD_WORK else min(count_threads(n_jobs), int(work / THREAD_WORK))
    )


def starting_scores(baseline: Array, n_rows: int, offset: Array | None) -> Array:
    """Return the scores before any tree, of shape (n_outputs, n_rows)."""
    scores = baseline.repeat(n_rows).reshape(len(baseline), n_rows)
    if offset is not None:
        scores += offset
    return scores


def predict(
    forest: Forest, rows: Table | Array, offset: Array | None, n_rounds: int, n_jobs: int | None
) -> Array:
    """Return the scores after `n_rounds`. A few rows may come as a C-ordered float64 array."""
    n_trees = n_rounds * forest.n_outputs
    if isinstance(rows, np.ndarray):
        scores = starting_scores(forest.baseline, len(rows), offset)
        derived(forest, Walk).add_trees(rows, n_trees, scores)
        return scores
    scores = starting_scores(forest.baseline, rows.n_rows, offset)
    with team_for(rows.n_rows * forest.starts[n_trees], n_jobs) as team:
        program = derived(forest, Program)
        job = choose_replay(program, rows)(program, rows, scores, team.size)
        job.end_tree = n_trees
        team.do(job)
    return scores


def predict_stages(
    forest: Forest, table: Table, offset: Array | None, n_jobs: int | None
) -> Iterator[Array]:
    """Yield the scores after each round. No thread outlives a step."""
    scores = starting_scores(forest.baseline, table.n_rows, offset)
    program = derived(forest, Program)
    job = choose_replay(program, table)(
        program, table, scores, count_threads(n_jobs), keeps_codes=True
    )
    for first in range(0, forest.n_trees, forest.n_outputs):
        job.first_tree, job.end_tree = first, first + forest.n_outputs
        n_nodes = forest.starts[job.end_tree] - forest.starts[first] if first else forest.starts[-1]
        with team_for(table.n_rows * n_nodes, len(job.values)) as team:
            team.do(job)
        yield scores.copy()


def find_leaves(forest: Forest, table: Table, n_jobs: int | None) -> Array:
    """Return each row's leaf in each tree, of shape (n_rows, n_trees)."""
    with team_for(table.n_rows * forest.starts[-1], n_jobs) as team:
        job = LeafSearch(forest, table, team.size)
        team.do(job)
    return job.leaves
