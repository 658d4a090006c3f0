"""LightGBM's text format: a header, the trees, the parameters and a frame's categories."""

import json
import re
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from hgbt.importers.assembly import Imported, Objective, assemble, find_objective
from hgbt.importers.categories import learn_levels, place_categories
from hgbt.importers.lightgbm_columns import place_lists, read_feature_infos
from hgbt.importers.lightgbm_trees import ZERO, Blocks, read_trees
from hgbt.importers.numbers import finite, one, wholes
from hgbt.importers.parameters import translate_lightgbm
from hgbt.importers.trees import LinkedTrees
from hgbt.model.link import Link
from hgbt.model.stored import require
from hgbt.table.levels import Levels
from hgbt.table.schema import Schema
from hgbt.table.sources import MAX_COLUMNS

OBJECTIVES = {
    "regression": Objective("regression", "identity", "squared_error"),
    "regression_l1": Objective("regression", "identity", "absolute_error"),
    "huber": Objective("regression", "identity", "huber"),
    "quantile": Objective("regression", "identity", "quantile"),
    "fair": Objective("regression", "identity", None),
    "mape": Objective("regression", "identity", None),
    "custom": Objective("regression", "identity", None),
    "poisson": Objective("regression", "log", "poisson"),
    "gamma": Objective("regression", "log", "gamma"),
    "tweedie": Objective("regression", "log", "tweedie"),
    "binary": Objective("classification", "logit", "log_loss"),
    "cross_entropy": Objective("classification", "logit", "log_loss"),
    "multiclass": Objective("classification", "softmax", "log_loss"),
    "lambdarank": Objective("ranking", "identity", "lambdarank"),
    "rank_xendcg": Objective("ranking", "identity", None),
}
# Its splits send an unknown category as they send a missing one, and it cuts a fraction off a code.
CODES = Levels([], rounding="towards_zero")
PANDAS = "pandas_categorical:"


def read_lightgbm(file: BinaryIO, categories: Any = None) -> Imported:
    header, blocks, settings, lists = _read_sections(file)
    name, *options = header.get("objective", "").split() or ["custom"]
    objective = find_objective(OBJECTIVES, name)
    if "sqrt" in options:
        raise ValueError("it was trained with reg_sqrt, and hgbt cannot square its predictions")
    n_columns = 1 + one(wholes, header, "max_feature_idx", 0, MAX_COLUMNS - 1)
    n_outputs, n_trees = one(wholes, header, "num_tree_per_iteration", 1), len(blocks)
    if not n_trees:
        raise ValueError("it has no trees")
    n_listed = len(header["tree_sizes"].split()) if "tree_sizes" in header else n_trees
    require(n_trees == n_listed and n_trees % n_outputs == 0, "a tree is missing")

    trees, zero_is_missing = read_trees(Blocks(blocks), n_columns)
    names = _read_names(header, n_columns)
    infos = _words(header, "feature_infos", n_columns)
    values = read_feature_infos(infos, settings.get("categorical_feature", ""))
    if categories is None:
        named = place_lists([] if lists is None else _parse_lists(lists), values)
    else:
        named = place_categories(categories, names, n_columns)
    trees, levels = learn_levels(trees, values.codes, named, CODES, None)
    trees, levels = _fit_to_orders(trees, levels, zero_is_missing)
    schema = Schema(
        n_columns,
        names,
        levels,
        times={},
        ignored=(),
        missing_range=(-ZERO, ZERO) if zero_is_missing else (),
        has_underscored_names=True,
    )

    round_starts, outputs = np.arange(0, n_trees + 1, n_outputs), np.arange(n_trees) % n_outputs
    forest = trees.to_forest(np.zeros(n_outputs), round_starts, outputs)
    if "average_output" in header:
        forest = forest.scaled(1 / forest.n_rounds)
    if name == "binary":
        sigmoid = one(finite, _fields(options, ":"), "sigmoid")
        require(sigmoid > 0, "'sigmoid' must be positive")
        forest = forest.scaled(sigmoid)
    parameters = translate_lightgbm(name, settings)
    return assemble(name, objective, schema, forest, Link(objective.link), parameters)


def _read_sections(file: BinaryIO) -> tuple[dict, list[dict], dict, str | None]:
    """Return the fields of the header and of each tree, the parameters and the categories' JSON."""
    if file.readline(16).strip() != b"tree":
        raise ValueError("it is not a text file written by the save_model method of LightGBM")
    try:
        text = file.read().decode().replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise ValueError("it is damaged: it is not text in UTF-8") from None
    body, found, tail = text.partition("\nend of trees\n")
    last_line = tail.rstrip().rpartition("\n")[2]
    if not found or not last_line.startswith((PANDAS, "end of parameters", "end of parser")):
        raise ValueError("it is truncated")
    header, *blocks = (_fields(each.split("\n"), "=") for each in body.split("\nTree="))
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE))
    lists = last_line.removeprefix(PANDAS) if last_line.startswith(PANDAS) else None
    return header, blocks, settings, lists


def _fields(lines: list[str], separator: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition(separator) for line in lines)}


def _words(header: dict[str, str], name: str, n_columns: int) -> list[str]:
    words = header.get(name, "").split(" ")  # a name may hold other white space
    require(len(words) == n_columns, f"{name!r} needs an item for each of {n_columns} columns")
    return words


def _read_names(header: dict[str, str], n_columns: int) -> list[str] | None:
    """Columns that had no names have been given their numbers."""
    names = _words(header, "feature_names", n_columns)
    are_numbers = all(name in (f"Column_{at}", str(at)) for at, name in enumerate(names))
    return None if are_numbers else names


def _parse_lists(text: str) -> object:
    try:
        lists = json.loads(text)
    except ValueError, RecursionError:
        raise ValueError("it is truncated or damaged: 'pandas_categorical' is no JSON") from None
    return [] if lists is None else lists


def _fit_to_orders(
    trees: LinkedTrees, columns: dict[int, Levels], zero_is_missing: bool
) -> tuple[LinkedTrees, dict[int, Levels]]:
    """LightGBM takes the codes of an ordered category for numbers, of which the first is zero."""
    thresholds, ordered = trees.threshold.copy(), {}
    for column, levels in columns.items():
        if levels.is_ordered:
            thresholds[(trees.column == column) & (thresholds >= len(levels))] = np.inf
            first = levels.values[0] if zero_is_missing and levels.values else None
            ordered[column] = replace(levels, missing_level=first)
    return replace(trees, threshold=thresholds), columns | ordered
