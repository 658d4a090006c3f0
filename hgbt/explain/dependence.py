"""Partial dependence: the mean raw score when one or two of the user's columns are set."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hgbt.explain.averaging import average_scores
from hgbt.explain.grids import Grid, values_from_rows, values_from_trees
from hgbt.explain.shapley import mean_scores, per_output
from hgbt.jit.views import Array
from hgbt.model.features import Features, Inputs, derive
from hgbt.model.forest import Forest
from hgbt.model.model import Model
from hgbt.table.checks import is_list
from hgbt.table.schema import Schema
from hgbt.table.sources import Source, find_column
from hgbt.table.table import Table

N_POINTS = {1: 100, 2: 30}  # along each column, by the number of columns
MOST_CELLS = 2**22


class PartialDependence(NamedTuple):
    features: tuple[str, ...]
    grid: tuple[Array, ...]  # each feature's values
    values: Array  # an axis for each feature, and then one for the outputs if there are several


def partial_dependence(
    model: Model, keys: Any, given: Any, n_points: int | None, X: Any, n_jobs: int | None
) -> PartialDependence:
    forest, features, schema = model.forest, model.features, model.features.schema
    columns = find_columns(schema, keys)
    lists = _find_lists(schema, columns, given)
    if n_points is None:
        n_points = N_POINTS[len(columns)]
    elif not isinstance(n_points, Integral) or not 2 <= n_points <= MOST_CELLS:
        raise ValueError(f"n_points must be an int from 2 to {MOST_CELLS:,}; got {n_points!r}.")
    if X is None:
        _check_walkable(forest, features, columns)
    else:
        table = features.encode(source := model.open(X))

    def grid_of(column: int) -> Grid:
        if column in lists:
            return Grid.of(schema, column, lists[column])
        if X is None:
            return Grid.trusted(
                schema, column, values_from_trees(forest, features, column, n_points)
            )
        return Grid.trusted(
            schema, column, values_from_rows(schema, source, table, column, n_points)
        )

    grids = list(map(grid_of, columns))
    shape = [len(each.values) for each in grids]
    if math.prod(shape) > MOST_CELLS:
        raise ValueError(
            f"The grid has {math.prod(shape):,} points, and the limit is {MOST_CELLS:,}. Give a "
            "smaller one."
        )
    if X is None:
        places = np.indices(shape).reshape(len(grids), -1)
        values = walk(forest, features, list(map(Grid.take, grids, places, strict=True)), n_jobs)
    else:
        values = _average_over(model, source, table, grids, n_jobs)
    return PartialDependence(
        tuple(map(schema.name_of, columns)),
        tuple(each.values for each in grids),
        per_output(values.reshape(*shape, -1)),
    )


def walk(forest: Forest, features: Features, grids: Sequence[Grid], n_jobs: int | None) -> Array:
    """Return mean scores by row and output, for rows of which the grids are the known columns."""
    n_rows, columns = len(grids[0].values), {each.column for each in grids}
    blank = Source(np.broadcast_to(np.nan, (n_rows, features.schema.n_columns)))
    table = _set_columns(features, blank, Table.of_nothing(n_rows, features.n_columns), grids)
    derived = enumerate(features.derived_columns, features.schema.n_columns)
    known = [*columns, *(place for place, each in derived if columns.issuperset(each.origins))]
    return average_scores(forest, features, table, known, n_jobs)


def find_columns(schema: Schema, keys: Any, most: int = 2) -> list[int]:
    """Return the positions of one column or a list of them, given by name or position."""
    holder = Source(np.broadcast_to(np.nan, (1, schema.n_columns)))
    holder.names = schema.names or [f"x{column}" for column in range(schema.n_columns)]
    columns = [find_column(holder, key, "features") for key in (keys if is_list(keys) else [keys])]
    if not 1 <= len(set(columns)) == len(columns) <= most:
        raise ValueError(f"features must be 1 to {most} different columns; got {keys!r}.")
    for column in set(columns).intersection(schema.ignored):
        raise ValueError(f"{schema.name_of(column)!r} holds offsets or queries, and is no feature.")
    return columns


def _find_lists(schema: Schema, columns: list[int], given: Any) -> dict[int, Any]:
    """Return the values that the user gave, by column."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(columns) > 1:
            raise ValueError("With two features, grid must be a dict from a feature to its values.")
        return {columns[0]: given}
    lists = {find_columns(schema, key)[0]: values for key, values in given.items()}
    for column in lists.keys() - columns:
        raise ValueError(
            f"grid has values for {schema.name_of(column)!r}, which is not in features."
        )
    return lists


def _check_walkable(forest: Forest, features: Features, columns: list[int]) -> None:
    advice = "so the trees alone cannot tell the partial dependence. Pass X= to average over rows."
    if forest.is_linear and forest.has_linear_splits:
        raise ValueError(f"The model has linear terms in its leaves, {advice}")
    for used in forest.used_columns.tolist() if features.derived else ():
        origins = set(features.origins_of(used))
        if origins.intersection(columns) and origins.difference(columns):
            name = features.name_of(used)
            raise ValueError(f"The model reads {name!r}, which takes in other columns, {advice}")


def _average_over(
    model: Model, source: Source, table: Table, grids: list[Grid], n_jobs: int | None
) -> Array:
    means = []
    for places in np.ndindex(*(len(each.values) for each in grids)):
        fixed = [each.take(np.full(table.n_rows, i)) for each, i in zip(grids, places, strict=True)]
        changed = _set_columns(model.features, source, table, fixed)
        means.append(mean_scores(model.forest, changed, n_jobs))
    return np.array(means)


def _set_columns(features: Features, source: Source, table: Table, grids: Sequence[Grid]) -> Table:
    """Replace some of the user's columns in a table, and derive again what comes from them."""
    opened = {each.column: each.opened for each in grids}
    table = table.with_columns({each.column: each.numbers for each in grids})
    inputs, first = Inputs(source, table, opened), features.schema.n_columns
    for kind in features.derived:
        made = kind.columns
        if any(opened.keys() & each.origins for each in made):
            table = table.with_columns(dict(enumerate(derive([kind], inputs), first)))
        first += len(made)
    return table
