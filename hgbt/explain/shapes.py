"""An additive model as an intercept and one function of each column, and as rating tables."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hgbt.explain.averaging import average_scores
from hgbt.explain.dependence import walk
from hgbt.explain.grids import Grid, as_users, find_cuts, known_levels
from hgbt.explain.shapley import expected_scores, per_output, used_origins
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.model.model import Model
from hgbt.table.table import Table

UNLISTED = "\0 a level that no model lists"
ADVICE = 'Fit with interaction_cst="no_interactions".'


@dataclass(frozen=True)
class ShapeFunction:
    """Call it with values of its column, to get what each adds to the raw score."""

    name: str
    column: int
    model: Model = field(repr=False)

    def __call__(self, values: Any) -> Array:
        grid = Grid.of(self.model.features.schema, self.column, values)
        return per_output(effects_at(self.model, grid))


class ShapeFunctions(NamedTuple):
    intercept: float | Array
    functions: dict[str, ShapeFunction]


class RatingTables(NamedTuple):
    base: float | Array
    tables: dict[str, dict[str, Array]]


def shape_functions(model: Model) -> ShapeFunctions:
    check_additive(model)
    columns, name_of = used_origins(model.forest, model.features).tolist(), model.features.name_of
    functions = {name_of(each): ShapeFunction(name_of(each), each, model) for each in columns}
    return ShapeFunctions(per_output(expected_scores(model.forest)), functions)


def rating_tables(model: Model) -> RatingTables:
    check_additive(model)
    tables = {}
    for column in used_origins(model.forest, model.features).tolist():
        if (obstacle := why_no_table(model, column)) is not None:
            raise ValueError(f"{obstacle} shape_functions() gives its effect at any value.")
        for part, table in tabulate(model, column).items():
            if model.link.name == "log":
                table["relativity"] = np.exp(table.pop("value"))
            tables[model.features.name_of(part)] = _flatten(table, model.forest.n_outputs)
    base = per_output(expected_scores(model.forest))
    return RatingTables(np.exp(base) if model.link.name == "log" else base, tables)


def check_additive(model: Model) -> None:
    """Every path begins at its root, so each tree must keep to its root's column."""
    forest, features = model.forest, model.features
    if forest.has_linear_splits:
        raise ValueError("Shape functions are not defined for trees with linear terms in leaves.")
    for used in forest.used_columns.tolist():
        if len(set(features.origins_of(used))) > 1:
            name = features.name_of(used)
            raise ValueError(f"The model is not additive: it reads {name!r}. {ADVICE}")
    for pair in _mixed_columns(forest):
        first, second = (features.origins_of(each)[0] for each in pair)
        if first != second:
            raise ValueError(
                f"The model is not additive: a tree splits on both {features.name_of(first)!r} "
                f"and {features.name_of(second)!r}. {ADVICE}"
            )


def effects_at(model: Model, grid: Grid) -> Array:
    scores = walk(model.forest, model.features, [grid], 1)
    return scores - model.forest.cached(expected_scores)


def why_no_table(model: Model, column: int) -> str | None:
    features, parts = model.features, _parts(model, column)
    if column in features.schema.times:
        for pair in _mixed_columns(model.forest):
            if pair[0] in parts:
                names = " and ".join(repr(features.name_of(each)) for each in pair)
                return f"A tree splits on both {names}, so neither has a table. {ADVICE}"
        return None
    kinds = [kind for kind in features.derived for _ in kind.columns]
    for part in parts:
        if part != column and not (
            column in features.schema.levels
            and column in kinds[part - features.schema.n_columns].coded_columns
        ):
            return f"The model reads {features.name_of(part)!r}, which no table can list."
    return None


def tabulate(model: Model, column: int) -> dict[int, dict[str, Array]]:
    """Return a column's table or, for a date, one for each part. Values are by row and output."""
    if column not in model.features.schema.levels:
        return {part: _tabulate_bands(model, part) for part in _parts(model, column)}
    levels = known_levels(model.features, column)
    grid = Grid.trusted(model.features.schema, column, np.array([*levels, UNLISTED, None], object))
    return {
        column: {"level": np.array([*levels, ..., None], object), "value": effects_at(model, grid)}
    }


def _tabulate_bands(model: Model, part: int) -> dict[str, Array]:
    forest, features = in_layers(model.forest), model.features
    cuts = find_cuts(forest, part)
    low, high = np.array([-np.inf, *cuts, np.nan]), np.array([*cuts, np.inf, np.nan])
    rows = Table.of_nothing(len(high), features.n_columns).with_columns({part: high})
    table = {
        "low": as_users(features.schema, part, low),
        "high": as_users(features.schema, part, high),
        "is_missing": np.isnan(high),
        "value": average_scores(forest, features, rows, [part], 1) - forest.cached(expected_scores),
    }
    if len((terms := forest.terms.take(forest.terms.column == part)).node):
        is_within = (low[:, None] >= terms.low) & (high[:, None] <= terms.high)
        outputs = forest.outputs[forest.tree_of_node[terms.node]]
        table["slope"] = (is_within * terms.slope) @ np.eye(forest.n_outputs)[outputs]
    return table


def _flatten(table: dict[str, Array], n_outputs: int) -> dict[str, Array]:
    """Give each output rows of its own, so that every array is flat."""
    flat = {
        key: array.T.ravel() if array.ndim == 2 else np.tile(array, n_outputs)
        for key, array in table.items()
    }
    if n_outputs == 1:
        return flat
    return {"output": np.arange(n_outputs).repeat(len(next(iter(table.values()))))} | flat


def _parts(model: Model, column: int) -> list[int]:
    """Return the columns of the table through which the forest reads one of the user's."""
    used = model.forest.cached(_used_columns)
    return [each for each in used if model.features.origins_of(each)[0] == column]


def _used_columns(forest: Forest) -> list[int]:
    return forest.used_columns.tolist()


def _mixed_columns(forest: Forest) -> list[list[int]]:
    """List the pairs of a root's column and another column in its tree."""
    nodes = forest.nodes
    roots = nodes.column[forest.starts[forest.tree_of_node]]
    pairs = np.column_stack([roots, nodes.column])[nodes.is_split & (roots != nodes.column)]
    return np.unique(pairs, axis=0).tolist()
