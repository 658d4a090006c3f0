"""SHAP values of a forest's raw scores, by the user's columns."""

import numpy as np

from hgbt.explain.paths import Paths
from hgbt.explain.quadrature import LANES, Quadrature
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.table.table import Table

# In rows times nodes times points:
THREAD_WORK = 2**20  # repays the start of a thread
BATCH_WORK = 2**28  # a thread does between two chances for Ctrl-C


def expected_scores(forest: Forest) -> Array:
    """Return each output's mean raw score over the weighted training rows, without offsets."""
    forest = _explainable(forest)
    nodes = forest.nodes
    trees = forest.tree_of_node
    shares = nodes.weight / nodes.weight[forest.starts[trees]]
    parts = np.where(nodes.is_split, 0, nodes.value * shares)
    return forest.baseline + np.bincount(trees % forest.n_outputs, parts, forest.n_outputs)


def shap_values(
    forest: Forest, features: Features, table: Table, n_jobs: int | None, used_only: bool = False
) -> tuple[Array, Array]:
    """Return the user's columns, all or those in use, and values by row, column and output."""
    forest = _explainable(forest)
    paths = forest.cached(Paths, features)
    columns = np.unique(paths.members) if used_only else np.arange(features.schema.n_columns)
    values = np.zeros((table.n_rows, len(columns), forest.n_outputs))
    row_work = int(np.diff(forest.starts) @ paths.rule_sizes)
    if not row_work:
        return columns, values
    n_useful = min(row_work * table.n_rows // THREAD_WORK, -(-table.n_rows // LANES))
    with Team.for_work(n_useful, n_jobs) as team:
        job = Quadrature(paths, table, np.searchsorted(columns, paths.members), values, team.size)
        batch = team.size * job.block_size * (1 + BATCH_WORK // (row_work * job.block_size))
        for first in range(0, table.n_rows, batch):
            job.first_row = first
            job.n_tasks = -(-min(batch, table.n_rows - first) // job.block_size)
            team.do(job)
    return columns, values


def _explainable(forest: Forest) -> Forest:
    if forest.is_linear:
        raise ValueError("SHAP values are not defined for a model with linear terms in its leaves.")
    return in_layers(forest)
