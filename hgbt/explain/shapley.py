"""SHAP values of a forest's raw scores, by the user's columns."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from hgbt.explain.blocks import Shares
from hgbt.explain.interactions import Interactions, Pairs
from hgbt.explain.interventional import MOST_PLAYERS, Interventional
from hgbt.explain.paths import Paths
from hgbt.explain.quadrature import Quadrature
from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.model.link import RAW
from hgbt.predict.engines import predict
from hgbt.table.table import Table

MOST_INTERACTIONS = 2**30  # values in one result, which then takes 8 GiB
PATTERN_WORK = 8  # of a row at a node, against a background


def expected_scores(forest: Forest) -> Array:
    """Return each output's mean raw score over the weighted training rows, without offsets."""
    forest = _explainable(forest)
    nodes = forest.nodes
    trees = forest.tree_of_node
    shares = nodes.weight / nodes.weight[forest.starts[trees]]
    parts = np.where(nodes.is_split, 0, nodes.value * shares)
    return forest.baseline + np.bincount(trees % forest.n_outputs, parts, forest.n_outputs)


def mean_scores(forest: Forest, table: Table, n_jobs: int | None) -> Array:
    """Return each output's mean raw score over some rows, without offsets."""
    scores = predict(forest, table, None, forest.n_rounds, RAW, n_jobs)
    return scores.reshape(table.n_rows, -1).mean(axis=0)


def shap_values(
    forest: Forest,
    features: Features,
    table: Table,
    n_jobs: int | None,
    used_only: bool = False,
    background: Table | None = None,
) -> tuple[Array, Array]:
    """Return the user's columns, all or those in use, and values by row, column and output."""
    forest = _explainable(forest)
    paths = forest.cached(Paths, features)
    if background is not None and paths.most_players > MOST_PLAYERS:
        raise ValueError(
            f"A path in this model's trees reads {paths.most_players} columns, and with a "
            f"background the limit is {MOST_PLAYERS}. Leave the background out, or fit with "
            f"max_depth={MOST_PLAYERS}."
        )
    columns = used_origins(forest, features) if used_only else np.arange(features.schema.n_columns)
    values = np.zeros((table.n_rows, len(columns), forest.n_outputs))
    for column, output, credit in linear_parts(forest, table):
        origins = features.origins_of(column)
        for place in columns.searchsorted(origins):
            values[:, place, output] += credit / len(origins)
    if background is not None:
        for column, output, credit in linear_parts(forest, background):
            origins = features.origins_of(column)
            for place in columns.searchsorted(origins):
                values[:, place, output] -= credit.mean() / len(origins)
    if paths.most_players:
        shares = Shares.alike(paths.member_starts, columns.searchsorted(paths.members))
        if background is None:
            Quadrature(paths, table, shares, values).explain(_row_work(paths), n_jobs)
        else:
            job = Interventional(paths, table, shares, values, background)
            job.explain(PATTERN_WORK * len(paths.left), n_jobs)
    return columns, values


def interaction_values(
    forest: Forest, features: Features, table: Table, n_jobs: int | None
) -> Array:
    """Return values by row, two of the user's columns, and output."""
    forest, n_columns = _explainable(forest), features.schema.n_columns
    if table.n_rows * (per_row := n_columns**2 * forest.n_outputs) > MOST_INTERACTIONS:
        raise ValueError(
            f"{table.n_rows:,} rows of {n_columns:,} columns have {table.n_rows * per_row:,} "
            f"interaction values, and the limit is {MOST_INTERACTIONS:,}. This model can explain "
            f"{MOST_INTERACTIONS // per_row:,} rows at a time."
        )
    values = np.zeros((table.n_rows, n_columns, n_columns, forest.n_outputs))
    for column, output, credit in linear_parts(forest, table):
        origins = features.origins_of(column)
        for first, second in product(origins, origins):
            values[:, first, second, output] += credit / len(origins) ** 2
    if (paths := forest.cached(Paths, features)).most_players:
        cells = values.reshape(table.n_rows, -1, forest.n_outputs)
        job = Interactions(paths, table, forest.cached(Pairs, features), cells)
        job.explain(2 * _row_work(paths), n_jobs)
    return values


def per_output(values: Array) -> Any:
    """Drop the last axis, that of the outputs, if there is only one."""
    if values.shape[-1] > 1:
        return values
    return values[..., 0] if values.ndim > 1 else float(values[0])


def used_origins(forest: Forest, features: Features) -> Array:
    """Return the user's columns that the forest reads, by themselves or through derived ones."""
    origins = map(features.origins_of, forest.used_columns.tolist())
    return np.array(sorted(set().union(*origins)), np.int64)


def linear_parts(
    forest: Forest, table: Table, only: list[int] | None = None
) -> Iterator[tuple[int, int, Array]]:
    """Yield each term's column, its output, and what it adds to each row.

    A linear model's term is centred on its mean, so it is its own SHAP value.
    """
    if not forest.is_linear:
        return
    terms = forest.terms
    outputs = forest.outputs[forest.starts.searchsorted(terms.node)]
    for column in np.unique(terms.column).tolist() if only is None else only:
        x = table.to_numpy(np.array([column]), lone_team()).T
        own = terms.take(is_own := terms.column == column)
        parts = np.nan_to_num(own.slope * (x.clip(own.low, own.high) - own.centre))
        for output, part in zip(outputs[is_own].tolist(), parts.T, strict=True):
            yield column, output, part


def _row_work(paths: Paths) -> int:
    return int(np.diff(paths.starts) @ paths.rule_sizes)


def _explainable(forest: Forest) -> Forest:
    if forest.is_linear and forest.has_linear_splits:
        raise ValueError("SHAP values are not defined for trees with linear terms in their leaves.")
    return in_layers(forest)
