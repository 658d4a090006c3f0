"""Gives the categorical columns of imported trees their `Levels`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hgbt.importers.trees import LinkedTrees
from hgbt.table.checks import is_list
from hgbt.table.columns import Column, to_level
from hgbt.table.levels import MAX_BINS, Levels

ADVICE = (
    "Name the categories of the training frame X in order: "
    "categories={name: X[name].cat.categories for name in X.select_dtypes('category')}"
)


def place_categories(given: Any, names: list[str] | None, n_columns: int) -> dict[int, list]:
    """Check the user's `categories`, and key them by position."""
    if not isinstance(given, Mapping) or not all(map(is_list, given.values())):
        raise ValueError("categories must be a dict with a list of categories for each column")
    positions, placed = {name: at for at, name in enumerate(names or ())}, {}
    for key, values in given.items():
        column = positions.get(key, positions.get(str(key).replace(" ", "_"), key))
        if not isinstance(column, int | np.integer) or not 0 <= column < n_columns:
            raise ValueError(f"categories names the column {key!r}, which the model does not have")
        placed[int(column)] = list(values)
    return placed


def learn_levels(
    trees: LinkedTrees,
    declared: Mapping[int, Sequence[int]],
    named: Mapping[int, list],
    unnamed: Levels,
    missing_code: float | None,
) -> tuple[LinkedTrees, dict[int, Levels]]:
    """Return trees on hgbt's codes, and the levels of each column.

    `declared` has the categorical columns, with the codes that training is known to have had.
    `named` has the categories that codes stand for. Such a column is ordered unless categorical.
    A column without names holds the codes themselves, which are read as `unnamed` says.
    """
    owners, codes = trees.column[trees.listers], trees.codes.copy()
    categorical = {*declared, *trees.column[trees.is_categorical].tolist()}
    by_column = np.argsort(owners)
    owners, columns = owners[by_column], {}
    for column in sorted(categorical | named.keys()):
        own = by_column[slice(*owners.searchsorted([column, column + 1]))]
        kept = np.unique(codes[own])
        if len(kept) >= MAX_BINS:
            raise ValueError(
                f"its splits list {len(kept):,} categories of column {column}; the limit is "
                f"{MAX_BINS - 1:,}"
            )
        names = named.get(column)
        known = np.array(declared.get(column, []) if names is None else range(len(names)), int)
        if names is not None and kept.max(initial=-1) >= len(names):
            raise ValueError(
                f"column {column} has {len(names)} categories, but a split lists the code "
                f"{kept.max()}"
            )
        # A category that no split lists goes as an unknown one does, so it need not be kept.
        if len(everything := np.union1d(kept, known)) < MAX_BINS or column not in categorical:
            kept = everything
        codes[own] = kept.searchsorted(codes[own])
        if names is None:
            columns[column] = replace(unnamed, values=kept.tolist(), missing_level=missing_code)
        else:
            levels = _named_levels(column, names, missing_code)
            columns[column] = replace(
                levels,
                values=[levels.values[code] for code in kept.tolist()],
                has_other=unnamed.has_other,
                is_ordered=column not in categorical,
            )
    on_thresholds = trees.column[trees.is_split & ~trees.is_categorical]
    if mixed := categorical.intersection(on_thresholds.tolist()):
        raise ValueError(f"column {min(mixed)} is categorical, but is split as a number")
    return replace(trees, codes=codes), columns


def _named_levels(column: int, names: list, missing_code: float | None) -> Levels:
    values: list = list(map(to_level, names))
    if None in values or len(set(values)) < len(values):
        raise ValueError(f"the categories of column {column} repeat, or one of them is missing")
    if any(type(value) is int and value.bit_length() > 64 for value in values):
        raise ValueError(f"a category of column {column} is an integer of more than 64 bits")
    return Levels(
        values,
        matches_spellings=False,
        is_literal=Column("level", np.empty(0), names).is_literal(),
        missing_level=dict[Any, Any](enumerate(values)).get(missing_code),
    )
