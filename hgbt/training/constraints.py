"""Monotone and interaction constraints: from the user's columns to those that trees split on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.learners.recipe import Constraints
from hgbt.model.features import Features
from hgbt.table.checks import is_list
from hgbt.table.schema import Schema
from hgbt.table.sources import Source, find_column


def find_constraints(parameters: Mapping[str, Any], source: Source) -> Constraints:
    return Constraints(
        _find_directions(parameters["monotonic_cst"], source),
        _find_interactions(
            parameters["interaction_cst"], source, parameters.get("uses_unlisted_columns", True)
        ),
    )


def check_directions(constraints: Constraints, schema: Schema, source: Source) -> None:
    for column, levels in schema.levels.items():
        if constraints.monotonic[column] and not levels.is_ordered:
            raise ValueError(
                f"{source.describe(column)} is categorical, so monotonic_cst cannot order it. If "
                "its levels have an order, make it an ordered categorical."
            )


def extend_to_derived(constraints: Constraints, features: Features) -> Constraints:
    """Let a derived column share a path where all its origins may."""
    if not features.derived:
        return constraints
    rule = constraints.interactions
    if isinstance(rule, list):
        origins = list(map(features.origins_of, range(features.n_columns)))
        rule = [{i for i, made_of in enumerate(origins) if one.issuperset(made_of)} for one in rule]
    return Constraints(np.pad(constraints.monotonic, (0, len(features.derived_columns))), rule)


def may_combine(constraints: Constraints, *columns: int) -> bool:
    """Tell whether some columns may make one. Under "pairwise", a pair would let a third one in."""
    rule = constraints.interactions
    return rule is None or (isinstance(rule, list) and any(one.issuperset(columns) for one in rule))


def _find_directions(constraints: Any, source: Source) -> Array:
    directions = np.zeros(source.n_columns, np.int8)
    if constraints is None:
        return directions
    if not isinstance(constraints, Mapping):
        if len(constraints) != source.n_columns:
            raise ValueError(
                f"monotonic_cst has {len(constraints)} items, but X has {source.n_columns} columns."
            )
        constraints = dict(enumerate(constraints))
    for key, direction in constraints.items():
        column = find_column(source, key, "monotonic_cst")
        if not np.isscalar(direction) or direction not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst must hold only -1, 0 and 1; got {direction!r}.")
        directions[column] = direction
    return directions


def _find_interactions(
    constraints: Any, source: Source, uses_unlisted: bool
) -> list[set[int]] | int | None:
    """In scikit-learn the columns that no list has form a set. LightGBM does not use them."""
    if constraints is None or isinstance(constraints, str):
        return {"pairwise": 2, "no_interactions": 1, None: None}[constraints]
    if not all(map(is_list, constraints)):
        raise ValueError(
            f"interaction_cst must be a list of lists of columns; got {constraints!r}."
        )
    sets = [{find_column(source, key, "interaction_cst") for key in keys} for keys in constraints]
    unlisted = set(range(source.n_columns)).difference(*sets)
    return [*sets, unlisted] if uses_unlisted or not sets else sets
