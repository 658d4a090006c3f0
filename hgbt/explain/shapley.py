"""SHAP values of a forest's raw scores, by the user's columns."""

import numpy as np

from hgbt.explain.paths import Paths
from hgbt.explain.quadrature import LANES, Quadrature
from hgbt.jit.team import Team, lone_team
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
    columns = np.arange(features.schema.n_columns)
    if used_only:
        origins = map(features.origins_of, forest.used_columns.tolist())
        columns = np.array(sorted(set().union(*origins)), np.int64)
    values = np.zeros((table.n_rows, len(columns), forest.n_outputs))
    _add_terms(forest, features, table, columns, values)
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


def _add_terms(
    forest: Forest, features: Features, table: Table, columns: Array, values: Array
) -> None:
    """A linear model's term is centred on its mean, so it is its own SHAP value."""
    terms = forest.terms
    outputs = forest.outputs[forest.tree_of_node[terms.node]]
    for column in np.unique(terms.column).tolist():
        x, origins = table.to_numpy(np.array([column]), lone_team()).T, features.origins_of(column)
        own = terms.take(is_own := terms.column == column)
        credits = np.nan_to_num(own.slope * (x.clip(own.low, own.high) - own.centre)) / len(origins)
        for place in columns.searchsorted(origins):
            for output, credit in zip(outputs[is_own], credits.T, strict=True):
                values[:, place, output] += credit


def _explainable(forest: Forest) -> Forest:
    if forest.has_linear_splits:
        raise ValueError("SHAP values are not defined for trees with linear terms in their leaves.")
    return in_layers(forest)
