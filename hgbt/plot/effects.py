"""Partial dependence, and the shape functions of an additive model."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from hgbt.explain import dependence, shapes
from hgbt.explain.grids import Grid, as_users, find_cuts, readable_levels, values_from_trees
from hgbt.explain.shapley import used_origins
from hgbt.jit.views import Array
from hgbt.model.model import Model, ModelHolder, view_of
from hgbt.plot.drawing import BLUE, GREY, VERBATIM, axes_for, check_int, describe_output, shorten
from hgbt.table.checks import is_list
from hgbt.table.columns import is_missing

NAME_WIDTH, LEVEL_WIDTH = 40, 20
MOST_LEVELS = 30  # on an axis
N_POINTS = 1000  # of a shape function, so that its steps show
PER_ROW = 3


def partial_dependence(
    model: Model | ModelHolder,
    features: Any,
    *,
    grid: Any = None,
    n_points: int | None = None,
    X: Any = None,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the partial dependence on one column as a line or dots, or on two as a heat map.

    Of more than 30 levels, those with the lowest and highest scores are shown.

    Parameters
    ----------
    model : a fitted hgbt estimator
    features, grid, n_points, X : as in the estimators' `partial_dependence`
    output : int, default=0
        Which raw score to draw, if there are several: a place in `classes_`, for example.
    ax : matplotlib Axes, default=None
        Where to draw; by default, on a new figure.

    Returns
    -------
    ax : matplotlib Axes
    """
    model, _, n_jobs = view_of(model)
    check_int(output, "output", 0, model.forest.n_outputs - 1)
    found = dependence.partial_dependence(model, features, grid, n_points, X, n_jobs)
    values = found.values[..., output] if model.forest.n_outputs > 1 else found.values
    columns = dependence.find_columns(model.features.schema, features)
    label, ax = f"Mean {describe_output(model, output)}", axes_for(ax, 7, 4.6)
    places = []
    for number, (column, own) in enumerate(zip(columns, found.grid, strict=True)):
        means = values if values.ndim == 1 else values.mean(axis=1 - number)
        kept, positions = _lay_out((ax.xaxis, ax.yaxis)[number], model, column, own, means)
        values = values.take(kept, number)
        places.append(positions)
    if len(columns) == 1:
        ax.plot(places[0], values, "o" if _are_dots(model, columns[0], values) else "-", color=BLUE)
        ax.set_ylabel(label, **VERBATIM)
    else:
        mesh = ax.pcolormesh(*places, values.T, shading="nearest")
        ax.figure.colorbar(mesh, ax=ax).set_label(label, **VERBATIM)
    return ax


def shape_functions(
    model: Model | ModelHolder,
    features: Any = None,
    *,
    output: int = 0,
    max_features: int = 12,
    ax: Any = None,
) -> Array:
    """Draw what each column of an additive model adds to the raw score, on a common scale.

    Under a log link, draw the factor by which it multiplies the prediction. A dashed line is the
    effect of a missing value.

    Parameters
    ----------
    model : a fitted hgbt estimator
    features : str, int or a list of them, default=None
        The columns to draw; by default, those of the widest range of effects.
    output : int, default=0
        Which raw score to draw, if there are several: a place in `classes_`, for example.
    max_features : int, default=12
        The most columns to choose.
    ax : matplotlib Axes or a list of them, default=None
        One for each column; by default, on a new figure.

    Returns
    -------
    axes : ndarray of matplotlib Axes
    """
    model = view_of(model).model
    check_int(output, "output", 0, model.forest.n_outputs - 1)
    check_int(max_features, "max_features", 1)
    shapes.check_additive(model)
    schema, is_log = model.features.schema, model.link.name == "log"
    if features is None:
        used = used_origins(model.forest, model.features).tolist()
        columns = [  # free text may have no level to show
            each
            for each in used
            if each not in schema.levels or readable_levels(model.features, each)
        ]
    else:
        columns = dependence.find_columns(schema, features, schema.n_columns)
    if not columns:
        raise ValueError("The model has no shape function to draw.")
    curves = [(column, *_trace(model, column, output)) for column in columns]
    if features is None:
        curves = sorted(curves, key=lambda curve: -np.ptp(curve[2]))[:max_features]

    axes = _axes_for_each(ax, len(curves))
    for own, (column, values, effects, if_missing) in zip(axes, curves, strict=True):
        kept, positions = _lay_out(own.xaxis, model, column, values, effects)
        heights = np.exp(effects[kept]) if is_log else effects[kept]
        if _are_dots(model, column, heights):
            own.plot(positions, heights, "o", color=BLUE)
        else:
            own.plot(positions, heights, color=BLUE, drawstyle="steps-mid")
        own.axhline(float(is_log), color=GREY, linewidth=0.8, zorder=0)
        own.axhline(np.exp(if_missing) if is_log else if_missing, color=GREY, linestyle="--")
    label = "Relativity" if is_log else f"Effect on the {describe_output(model, output)}"
    for own in axes[:: PER_ROW if ax is None else 1]:
        own.set_ylabel(label, **VERBATIM)
    return axes


def _trace(model: Model, column: int, output: int) -> tuple[Array, Array, float]:
    """Return a column's default values, their effects, and that of a missing value."""
    schema = model.features.schema
    values = values_from_trees(model.forest, model.features, column, N_POINTS)
    if column not in schema.levels:  # a point on each side of a step puts it in its place
        cuts = find_cuts(model.forest, column)
        after = cuts + 1e-3 if column in schema.times else np.nextafter(cuts, np.inf)
        values = np.concatenate([values, as_users(schema, column, np.append(cuts, after))])
    grids = (Grid.trusted(schema, column, each) for each in (values, np.array([np.nan])))
    effects, if_missing = (shapes.effects_at(model, each)[:, output] for each in grids)
    return values, effects, if_missing[0]


def _are_dots(model: Model, column: int, heights: Array) -> bool:
    return column in model.features.schema.levels or len(heights) == 1


def _lay_out(
    axis: Any, model: Model, column: int, values: Array, scores: Array
) -> tuple[Array, Array]:
    """Label an axis. Return which of a column's values are drawn, and where."""
    schema = model.features.schema
    name = shorten(schema.name_of(column), NAME_WIDTH)
    if column in schema.levels:
        kept = np.arange(len(values))
        if len(values) > MOST_LEVELS:
            name += f" ({MOST_LEVELS} of {len(values):,} levels)"
            kept = np.delete(np.argsort(scores), np.s_[MOST_LEVELS // 2 : -MOST_LEVELS // 2])
            kept = np.sort(kept) if schema.levels[column].is_ordered else kept
        labels = [
            "missing" if is_missing(each) else shorten(each, LEVEL_WIDTH) for each in values[kept]
        ]
        is_crowded = axis.axis_name == "x" and len(labels) * max(map(len, labels)) > 36
        positions = np.arange(len(kept))
        axis.axes.set(**{f"{axis.axis_name}lim": (-0.5, len(kept) - 0.5)})
        axis.set_ticks(positions, labels, rotation=90 * is_crowded, fontsize="small", **VERBATIM)
    else:
        numbers = Grid.trusted(schema, column, values).numbers
        kept = np.argsort(numbers)
        if not len(kept := kept[np.isfinite(numbers[kept])]):
            raise ValueError(f"The grid has no finite value of {schema.name_of(column)!r} to draw.")
        positions = numbers[kept]
        if schema.times.get(column) == "time":
            positions = np.round(1e3 * positions).astype("M8[ms]")
            axis.update_units(positions)
            axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
        elif column in schema.times:
            name += " (seconds)"
    axis.set_label_text(name, **VERBATIM)
    return kept, positions


def _axes_for_each(given: Any, n_axes: int) -> Array:
    if given is not None:
        axes = np.ravel(given if is_list(given) else [given])
        if len(axes) < n_axes:
            raise ValueError(f"There are {n_axes} columns to draw, and ax has {len(axes)} axes.")
        return axes[:n_axes]
    shape = -(-n_axes // PER_ROW), min(n_axes, PER_ROW)
    size = 4.2 * shape[1], 3.4 * shape[0]
    axes = plt.subplots(*shape, sharey=True, squeeze=False, figsize=size, layout="constrained")[1]
    for own in axes.flat[n_axes:]:
        own.remove()
    for own in axes.flat[:n_axes]:
        own.spines[["top", "right"]].set_visible(False)
    return axes.flat[:n_axes]
