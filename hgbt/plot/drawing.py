"""What the plots share: their arguments, their axes, and users' text as plain text."""

from numbers import Integral
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from hgbt.model.model import Model

VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}  # `$x$` is a name, not a formula
BLUE, RED, GREY = "#2b6cb0", "#c53030", "#a0a4ab"


def check_int(value: Any, name: str, lowest: int, highest: int | None = None) -> None:
    is_int = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_int or value < lowest or (highest is not None and value > highest):
        bounds = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise ValueError(f"{name} must be an int {bounds}; got {value!r}.")


def axes_for(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def shorten(value: object, width: int) -> str:
    """Make one printable line. Long names tend to differ at their ends, so the middle goes."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))
    if len(text) <= width:
        return text
    return f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"


def describe_output(model: Model, output: int) -> str:
    """Say what one of a model's raw scores is about."""
    if model.task == "survival":
        return "risk"
    if model.link.family == "ordinal":
        return "score of the ordered classes"
    if model.link.family and output:
        return "log of the spread"
    if model.link.name == "sigmoid":
        return "log-odds" if model.forest.n_outputs == 1 else f"log-odds of output {output}"
    if model.classes is not None:
        label = shorten(model.classes[1 if len(model.classes) == 2 else output], 40)
        return f"{'log-odds' if len(model.classes) == 2 else 'raw score'} of class {label}"
    if model.link.quantiles:
        return f"quantile {model.link.quantiles[output]:g}"
    score = "log of the prediction" if model.link.name == "log" else "prediction"
    return score if model.n_targets == 1 else f"{score} for output {output}"
