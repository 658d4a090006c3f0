"""Turns an estimator's parameters into the engine's settings."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hgbt.binning.mapper import BinSettings
from hgbt.boosting.booster import Recipe
from hgbt.boosting.sampling import Goss, MinimalVariance, Sampler, Uniform
from hgbt.estimators.automatic import is_auto
from hgbt.estimators.parameters import LIST, MAX_LEAVES
from hgbt.jit.views import Array
from hgbt.learners.cpu.records import TreeSettings
from hgbt.losses.base import Loss
from hgbt.numeric.draws import Purpose, derive
from hgbt.table.schema import Schema
from hgbt.table.sources import Source, find_column

AUTO_STEP = 1.0  # the most that one tree moves a score under a log or logit link
DEFAULT_SUBSAMPLE = 0.5


def make_recipe(
    model: Any, loss: Loss, source: Source, schema: Schema, l2_shares: Array, seed: int
) -> Recipe:
    """`l2_shares` are how `max_delta_step="auto"` damps each output's steps."""
    max_step = model.max_delta_step or math.inf
    if max_step == "auto":
        max_step = AUTO_STEP / model.learning_rate if loss.bounds_steps else math.inf
    directions = find_directions(model.monotonic_cst, source)
    for column in np.flatnonzero(directions * schema.is_unordered).tolist():
        raise ValueError(
            f"{source.describe(column)} is categorical, so monotonic_cst cannot order it. If its "
            "levels have an order, make it an ordered categorical."
        )
    trees = TreeSettings(
        learning_rate=float(model.learning_rate),
        max_leaf_nodes=int(model.max_leaf_nodes or MAX_LEAVES),
        max_depth=int(model.max_depth or MAX_LEAVES),
        min_samples_leaf=int(model.min_samples_leaf),
        min_hessian_leaf=float(model.min_hessian_leaf),
        min_split_gain=float(model.min_split_gain),
        l1_regularization=float(model.l1_regularization),
        l2_regularization=float(model.l2_regularization),
        l2_shares=l2_shares * is_auto(model.max_delta_step),
        max_delta_step=float(max_step),
        depthwise=model.grow_policy == "depthwise",
        max_features=float(model.max_features),
        max_features_per_tree=float(model.max_features_per_tree),
        category_smoothing=float(model.category_smoothing),
        max_categories_per_split=int(model.max_categories_per_split),
        min_samples_category=int(model.min_samples_category),
        monotonic=directions,
        interactions=_interactions(model.interaction_cst, source),
    )
    sampler = _sampler(model)
    bins = BinSettings(
        max_bins=int(model.max_bins),
        min_samples_leaf=trees.min_samples_leaf,
        min_samples_category=trees.min_samples_category,
        bundle_features=bool(model.bundle_features),
        max_conflict_rate=float(model.max_conflict_rate),
        seed=derive(seed, Purpose.BINS),
    )
    return Recipe(loss, sampler, bins, trees, schema.is_unordered, seed)


def with_statistics(recipe: Recipe, schema: Schema) -> Recipe:
    """Extend what a recipe says of the user's columns to the statistics that are made of them."""
    extra, rule, origins = (0, len(schema.statistics)), recipe.trees.interactions, schema.origins
    if isinstance(rule, list):
        rule = [{i for i, made_of in enumerate(origins) if one.issuperset(made_of)} for one in rule]
    trees = replace(
        recipe.trees, monotonic=np.pad(recipe.trees.monotonic, extra), interactions=rule
    )
    return replace(recipe, trees=trees, is_categorical=np.pad(recipe.is_categorical, extra))


def pairing_rule(recipe: Recipe) -> Callable[[int, int], bool]:
    """Tell which two columns may make one. Under "pairwise", a pair would let a third one in."""
    rule = recipe.trees.interactions
    sets = rule if isinstance(rule, list) else []
    return lambda *pair: rule is None or any(one.issuperset(pair) for one in sets)


def _sampler(model: Any) -> Sampler | None:
    if model.sampling == "goss" and model.top_rate < 1:
        if model.top_rate + model.other_rate > 1 + 1e-12 or model.other_rate == 0:
            raise ValueError(
                "GOSS needs other_rate above 0, and top_rate + other_rate at most 1; got "
                f"{model.top_rate} and {model.other_rate}."
            )
        return Goss(float(model.top_rate), float(model.other_rate))
    if model.sampling in ("auto", "mvs", "uniform"):
        rate = float(model.subsample or (1 if model.sampling == "auto" else DEFAULT_SUBSAMPLE))
        if rate < 1:
            return (MinimalVariance if model.sampling == "mvs" else Uniform)(rate)
    return None


def find_directions(constraints: Any, source: Source) -> Array:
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


def _interactions(constraints: Any, source: Source) -> list[set[int]] | int | None:
    if constraints is None or isinstance(constraints, str):
        return {"pairwise": 2, "no_interactions": 1, None: None}[constraints]
    if not all(map(LIST.fits, constraints)):
        raise ValueError(
            f"interaction_cst must be a list of lists of columns; got {constraints!r}."
        )
    sets = [{find_column(source, key, "interaction_cst") for key in keys} for keys in constraints]
    return [*sets, set(range(source.n_columns)).difference(*sets)]
