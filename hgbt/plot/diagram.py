"""One tree, drawn sideways. Every node has a line to itself, so no names can overlap.

   ┌─yes─ +0.31
age ≤ 41.5
   │        ┌─yes─ -0.12
   └─no─ city in {Oslo, Lima}
            └─no─ +0.05
"""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Text

from hgbt.explain.rules import left_levels
from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import NO_CHILD, Forest
from hgbt.model.layers import in_layers
from hgbt.model.model import Model, ModelHolder, view_of
from hgbt.plot.drawing import (
    GREY,
    VERBATIM,
    axes_for,
    check_int,
    describe_output,
    shorten,
)

MOST_LINES = 2047  # those of a tree with 1,024 leaves
NAME_WIDTH, LEVEL_WIDTH, LIST_WIDTH = 60, 24, 60
LINE, INDENT, MARGIN, TITLE = 0.22, 0.45, 0.1, 0.35  # inches
FONT_SIZE = 8


def tree(
    model: Model | ModelHolder,
    index: int = 0,
    *,
    max_depth: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree's rules, and each leaf's value and share of the training weight.

    Parameters
    ----------
    model : a fitted hgbt estimator
    index : int, default=0
        Which tree: its round times `n_trees_per_iteration_`, plus its output.
    max_depth : int, default=None
        Draw each branch at this depth as one box. At most 1,024 leaves and boxes can be drawn.
    ax : matplotlib Axes, default=None
        Where to draw; by default, on a new figure that grows with the tree.

    Returns
    -------
    ax : matplotlib Axes
    """
    model = view_of(model).model
    forest = in_layers(model.forest)
    check_int(index, "index", 0, forest.n_trees - 1)
    if max_depth is not None:
        check_int(max_depth, "max_depth", 1)
    root, end = forest.starts[index : index + 2]
    left, value, weight = (
        array[root:end] for array in (forest.nodes.left, forest.nodes.value, forest.nodes.weight)
    )
    depths = _order_nodes(left, max_depth)
    lines = {node: line for line, node in enumerate(depths)}
    value, n_leaves = value.copy(), np.ones(len(left), int)
    for node in np.flatnonzero(left != NO_CHILD)[::-1]:
        children = slice(left[node], left[node] + 2)
        value[node] = value[children] @ weight[children] / (weight[node] or 1)
        n_leaves[node] = n_leaves[children].sum()

    is_new, ax = ax is None, axes_for(ax, 1, 1)
    extreme = np.abs(value[list(depths)]).max() or 1
    texts, edges = [], []
    for node, depth in depths.items():
        if left[node] in lines:
            label, colour = _rule(forest, model.features, root + node), (0.95, 0.95, 0.95, 1.0)
            for child, answer in (left[node], "yes"), (left[node] + 1, "no"):
                x, y = depth + 0.2, lines[child]
                edges.append([(x, lines[node]), (x, y), (depth + 1, y)])
                side = "bottom" if answer == "yes" else "top"
                ax.text(depth + 0.55, y, answer, size=6.5, color="dimgrey", ha="center", va=side)
        else:
            label = f"{value[node]:+.4g}  ({100 * weight[node] / weight[0]:.3g}%)"
            if n_terms := np.count_nonzero(forest.terms.node == root + node):
                label += f", and linear in {n_terms:,} columns"
            if left[node] != NO_CHILD:
                label = f"{n_leaves[node]:,} leaves, mean {label}"
            colour = colormaps["RdBu_r"](0.5 + 0.25 * value[node] / extreme)
        box = {"boxstyle": "round,pad=0.25", "fc": colour, "ec": GREY, "lw": 0.6}
        texts.append(
            ax.text(depth, lines[node], label, size=FONT_SIZE, va="center", bbox=box, **VERBATIM)
        )
    ax.add_collection(LineCollection(edges, colors=GREY, linewidths=0.9))
    subject = describe_output(model, index % forest.n_outputs)
    title = ax.set_title(f"Tree {index}: added to the {subject}", loc="left", size=10, **VERBATIM)

    if is_new:
        _fit_figure(ax, [title, *texts], len(lines))
    ax.set_xlim(0, ax.bbox.width / ax.figure.dpi / INDENT)
    ax.set_ylim(len(lines), -0.5)
    ax.set_axis_off()
    return ax


def _fit_figure(ax: Any, texts: list[Text], n_lines: int) -> None:
    ends = (
        INDENT * text.get_position()[0] + text.get_window_extent().width / ax.figure.dpi
        for text in texts
    )
    width, height = max(ends) + 3 * MARGIN, LINE * (n_lines + 0.5) + TITLE
    ax.figure.set_layout_engine("none")
    ax.figure.set_size_inches(width, height)
    ax.set_position((MARGIN / width, 0, 1 - MARGIN / width, 1 - TITLE / height))


def _order_nodes(left: Array, max_depth: int | None) -> dict[int, int]:
    """Return the depth of each node to draw, from the top line to the bottom."""
    depths: dict[int, int] = {}
    pending = [(0, 0, False)]
    while pending:
        node, depth, is_opened = pending.pop()
        if is_opened or left[node] == NO_CHILD or depth == max_depth:
            depths[node] = depth
        else:
            child = int(left[node])
            pending += [
                (child + 1, depth + 1, False),
                (node, depth, True),
                (child, depth + 1, False),
            ]
    if len(depths) > MOST_LINES:
        raise ValueError(
            f"The tree has {len(depths) // 2 + 1:,} leaves to draw, and the limit is "
            f"{MOST_LINES // 2 + 1:,}; pass a lower max_depth."
        )
    return depths


def _rule(forest: Forest, features: Features, node: int) -> str:
    """Word the condition on which a row goes left."""
    nodes, schema = forest.nodes, features.schema
    column, threshold = int(nodes.column[node]), float(nodes.threshold[node])
    name = shorten(features.name_of(column), NAME_WIDTH)
    if threshold == np.inf:
        return f"{name} is not missing"
    if column in schema.levels:
        levels = left_levels(forest, schema, node, nodes.n_levels[:node].sum())
        if not levels:
            return f"{name} is missing"
        if schema.levels[column].is_ordered:
            rule = f"{name} ≤ {_list_levels(levels[-1:])}"
        else:
            rule = f"{name} in {{{_list_levels(levels)}}}"
    else:
        others = nodes.threshold[forest.splits_on(column)]
        rule = f"{name} ≤ {_format_threshold(threshold, others, schema.times.get(column))}"
    return f"{rule} or missing" if nodes.missing_left[node] else rule


def _list_levels(levels: tuple) -> str:
    shown: list[str] = []
    for level in levels:
        if len(", ".join(shown)) > LIST_WIDTH:
            return f"{', '.join(shown)}, … {len(levels) - len(shown)} more"
        level = "(rare or new)" if level is ... else level
        text = shorten(f"{level:.15g}" if isinstance(level, float) else level, LEVEL_WIDTH)
        shown.append(f'"{text}"' if "," in text or text != text.strip() or not text else text)
    return ", ".join(shown)


def _format_threshold(threshold: float, others: Array, kind: str | None) -> str:
    """Round, but not so far as to be mistaken for one of the column's other thresholds."""
    if kind == "time" and abs(threshold) < 1e12:
        moment = np.datetime64(round(threshold * 1e6), "us")
        return str(np.datetime_as_string(moment, unit="auto")).replace("T", " ")
    gap = np.abs(others[others != threshold] - threshold).min(initial=np.inf)
    allowed = min(gap / 10, 5e-4 * abs(threshold), 0.05 if abs(threshold) < 1e15 else np.inf)
    candidates = (float(f"{threshold:.{digits}g}") for digits in range(4, 18))
    rounded = next((each for each in candidates if abs(each - threshold) <= allowed), threshold)
    return repr(rounded).removesuffix(".0") + (" s" if kind else "")
