"""Importances, learning curves and the SHAP summary."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import rankdata

from hgbt.explain.importances import gain_shares, split_counts
from hgbt.explain.shapley import shap_values
from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.model import LOSS, TRAIN, VALIDATION, Model, ModelHolder, view_of
from hgbt.plot.drawing import (
    BLUE,
    GREY,
    RED,
    VERBATIM,
    axes_for,
    check_int,
    describe_output,
    shorten,
)
from hgbt.table.schema import Schema

NAME_WIDTH = 48
SWARM_BINS = 100


def importances(
    model: Model | ModelHolder,
    *,
    kind: str = "gain",
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each of the columns that the model uses most.

    Parameters
    ----------
    model : a fitted hgbt estimator
    kind : {"gain", "split"}, default="gain"
        Draw `feature_importances_` or `split_counts_`.
    max_features : int, default=20
        The most columns to show.
    ax : matplotlib Axes, default=None
        Where to draw; by default, on a new figure.

    Returns
    -------
    ax : matplotlib Axes
    """
    model = view_of(model).model
    if kind not in ("gain", "split"):
        raise ValueError(f"kind must be 'gain' or 'split'; got {kind!r}.")
    check_int(max_features, "max_features", 1)
    sizes = (gain_shares if kind == "gain" else split_counts)(model.forest, model.features)
    columns = np.argsort(-sizes, kind="stable")[:max_features]
    ax = _axes_by_column(ax, model.features.schema, columns, 0.27)
    bars = ax.barh(range(len(columns)), sizes[columns], color=BLUE)
    ax.bar_label(bars, fmt="{:.1%}" if kind == "gain" else "{:,.0f}", padding=3, fontsize="small")
    ax.set_xlim(0, 1.12 * sizes.max() or 1)
    if kind == "gain":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set_xlabel("Share of the gain" if kind == "gain" else "Number of splits")
    return ax


def learning_curves(
    model: Model | ModelHolder, *, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a metric of each watched set after each round, and mark the best round.

    Parameters
    ----------
    model : a fitted hgbt estimator
        It must have recorded scores: by early stopping, `eval_sets` or `metrics`.
    metric : str, default=None
        One of those in `history_`. By default, the loss or the `scoring`. Another gets a mark at
        the last round kept.
    ax : matplotlib Axes, default=None
        Where to draw; by default, on a new figure.

    Returns
    -------
    ax : matplotlib Axes
    """
    model, history, _ = view_of(model)
    if not history:
        raise ValueError("The model recorded no scores; fit it with early_stopping=True.")
    deciding = history.get(VALIDATION) or [*history.values()][-1]
    first, n_rounds = next(iter(deciding)), model.forest.n_rounds
    if (metric := metric or first) not in deciding:
        raise ValueError(f"The model recorded {list(deciding)}, but not {metric!r}.")
    ax, sign = axes_for(ax, 7, 4.2), -1 if metric == LOSS else 1
    others = cycle([RED, "C2", "C1", "C4", "C5"])
    for name, series in history.items():
        colour, label = (BLUE, "training") if name == TRAIN else (next(others), name)
        ax.plot(sign * np.array(series[metric]), color=colour, label=label)
    best = 1 + int(np.argmax(np.nan_to_num(deciding[first][1:], nan=-np.inf)))
    label = f"best round: {best}" + ("" if best == n_rounds else f" ({n_rounds} kept)")
    if metric != first:
        best, label = n_rounds, f"{n_rounds} kept"
    ax.axvline(best, color=GREY, linestyle="--", label=label)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set_xlabel("Round")
    ax.set_ylabel(metric, **VERBATIM)
    for text in ax.legend(frameon=False).get_texts():
        text.update(VERBATIM)
    return ax


def shap_summary(
    model: Model | ModelHolder,
    X: Any,
    *,
    output: int = 0,
    max_features: int = 20,
    max_rows: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot at each row's SHAP value, for the columns of largest mean absolute value.

    A dot's colour is the rank of the row's value in its column. Levels and missing values are grey.

    Parameters
    ----------
    model : a fitted hgbt estimator
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows to explain.
    output : int, default=0
        Which raw score to explain, if there are several: a place in `classes_`, for example.
    max_features : int, default=20
        The most columns to show.
    max_rows : int, default=2000
        A larger X is sampled, always in the same way.
    ax : matplotlib Axes, default=None
        Where to draw; by default, on a new figure.

    Returns
    -------
    ax : matplotlib Axes
    """
    model, _, n_jobs = view_of(model)
    forest, schema = model.forest, model.features.schema
    check_int(output, "output", 0, forest.n_outputs - 1)
    check_int(max_features, "max_features", 1)
    check_int(max_rows, "max_rows", 1)
    table, rng = model.features.encode(model.open(X)), np.random.default_rng(0)
    # In random order too, so that no kind of row is drawn over the others.
    table = table.take(rng.choice(table.n_rows, min(max_rows, table.n_rows), replace=False))
    columns, values = shap_values(forest, model.features, table, n_jobs, used_only=True)
    if not len(columns):
        raise ValueError("The model has no splits, so every SHAP value is zero.")
    order = np.argsort(-np.abs(values[:, :, output]).mean(axis=0), kind="stable")[:max_features]
    columns, values = columns[order], values[:, order, output].T

    features = table.to_numpy(columns, lone_team())
    features[np.isin(columns, schema.unordered_columns)] = np.nan
    heights = [place + _swarm(own) for place, own in enumerate(values)]
    colours = LinearSegmentedColormap.from_list("", ["#1e88e5", "#8e44ad", "#ff0d57"])
    ax = _axes_by_column(ax, schema, columns, 0.4)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    dots = ax.scatter(
        values.ravel(),
        np.ravel(heights),
        s=9,
        c=np.ravel([_shades(own) for own in features]),
        cmap=colours.with_extremes(bad=GREY),
        vmin=0,
        vmax=1,
        linewidths=0,
        plotnonfinite=True,
        rasterized=True,
    )
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("Column's value\n(grey: level or missing)", labelpad=-12, fontsize="small")
    ax.set_xlabel(f"SHAP value: effect on the {describe_output(model, output)}", **VERBATIM)
    return ax


def _axes_by_column(ax: Axes | None, schema: Schema, columns: Array, row_height: float) -> Axes:
    names = [shorten(schema.name_of(column), NAME_WIDTH) for column in columns]
    ax = axes_for(ax, 6.5 + 0.08 * max(map(len, names)), max(2.2, 0.9 + row_height * len(names)))
    ax.set_yticks(range(len(names)), names, **VERBATIM)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def _shades(values: Array) -> Array:
    """Spread ranks from 0 to 1, so that neither outliers nor ties wash the colours out."""
    if np.isnan(values).all():
        return values
    ranks = rankdata(values, nan_policy="omit")
    ranks -= np.nanmin(ranks)
    return ranks / np.nanmax(ranks) if np.nanmax(ranks) else ranks + 0.5


def _swarm(values: Array) -> Array:
    """Stack dots of nearly the same value on alternate sides of their line."""
    bins = np.round(SWARM_BINS * (values - values.min()) / (np.ptp(values) or 1))
    layers = rankdata(bins, "ordinal") - rankdata(bins, "min")
    return 0.4 * np.ceil(layers / 2) * (-1) ** layers / max(np.ceil(layers.max() / 2), 5)
