"""What "auto" means. Every rule reads the shape of the data, and nothing else."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

TINY = 50  # rows, below which there are none to hold out or to leave out of a sample
TINY_ROUNDS = 100
MAX_ROUNDS = 5000
REFIT_ROWS = 1_000_000  # beyond which the few held-out rows do not repay a second fit
HELD_OUT_ROWS = 3000  # that the folds should hold between them
MAX_FOLDS = 5
PATIENCE = 2.0  # rounds without gain, times the learning rate


class Shape(NamedTuple):
    n_rows: int
    mean_weight: float  # the unit of sums of hessians


def _between(low: float, value: float, high: float) -> float:
    return max(low, min(value, high))


RULES: dict[str, Callable[[Shape], float]] = {
    "learning_rate": lambda shape: round(
        _between(0.02, 0.05 * (shape.n_rows / 3e4) ** 0.2, 0.1), 3
    ),
    "max_leaf_nodes": lambda shape: round(_between(8, math.sqrt(shape.n_rows) / 4, 127)),
    "min_samples_leaf": lambda shape: 14 if shape.n_rows < TINY else 10,
    "l2_regularization": lambda shape: shape.mean_weight,
    "subsample": lambda shape: 1.0 if shape.n_rows < TINY else 0.7,
    "validation_fraction": lambda shape: _between(0.02, 2e4 / shape.n_rows, 0.2),
}


def choose_parameters(model: Any, shape: Shape) -> dict[str, Any]:
    """Return a value for each parameter that is "auto", except `max_iter`."""
    chosen = {name: rule(shape) for name, rule in RULES.items() if is_auto(getattr(model, name))}
    if is_auto(model.max_iter):
        rate = chosen.get("learning_rate", model.learning_rate)
        patience = min(math.ceil(PATIENCE / rate), MAX_ROUNDS)
        chosen["n_iter_no_change"] = max(model.n_iter_no_change, patience)
    return chosen


def count_folds(n_rows: int, held_out: float) -> int:
    """Return how often to hold out a share, or a number, of the rows."""
    size = held_out if held_out >= 1 else held_out * n_rows
    return round(_between(1, HELD_OUT_ROWS / size, MAX_FOLDS))


def rounds_for_all_rows(best_round: int, kept_share: float) -> int:
    """More rows bear more rounds."""
    return max(1, round(best_round / kept_share))


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
