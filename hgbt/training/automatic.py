"""What "auto" means. Every rule reads the shape of the data, or its number of events."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.losses.base import Loss

TINY = 50  # rows, below which there are none to hold out or to leave out of a sample
WIDE = 500  # columns, beyond which fine histograms outgrow the cache
MAX_ROUNDS = 5000
REFIT_ROWS = 1_000_000  # beyond which the few held-out rows do not repay a second fit
FOLD_ROWS = 3000  # that the folds should hold out between them
MAX_FOLDS = 5
STOPPING_ROWS = 10_000  # beyond which rows can be spared for early stopping
CHECKED_ROWS = 200  # from which a smaller fit is checked on folds, if its signal is weak
CHECKED_REACH = 3.0  # rounds times the learning rate, up to which a fit needs no such check
DOMINANT_SHARE = 0.99  # where it explains more, a node that lacks its features splits on noise
FOLD_SHARE = 0.2
RARE_SHARE = 0.05  # events for each row
HELD_EVENTS = 30  # that one held-out set needs
PRIOR_EVENTS = 10.0  # where they are rare, a leaf is damped as if it had this many more
MAX_L2_SHARE = 0.05
TYPICAL_FORMULAS = 30  # that `arithmetic_features` adds to the columns
SHARED_OUTPUTS = 10  # from which one tree for all of them is better and quicker
MAX_STEP = 1.0  # the most that one tree moves a score under a log or logit link
FOREST_STEP = 10.0  # the most that a forest's tree moves a score, where nothing shortens it
FOREST_SUBSAMPLE = 0.632  # the share of the rows that a bootstrap draws
REACH = 3.0  # rounds times the learning rate, in which trees learn 95% of a plain effect
PATIENCE = 2.0  # rounds without gain, times the learning rate


def apply_rules(
    n_rows: int, n_columns: int, n_outputs: int, bears_small_leaves: bool = False
) -> dict[str, float]:
    """Return what each parameter that can be "auto" would be."""
    size, is_tiny = n_rows * n_outputs, n_rows < TINY
    return {
        "learning_rate": round(_between(0.03, 0.05 * (size / 30_000) ** 0.25, 0.1), 3),
        "max_leaf_nodes": round(_between(6, math.sqrt(size) / 4, 63)),
        "min_samples_leaf": 14 if is_tiny else 3 if bears_small_leaves else 10,
        "max_features": round(_between(0.1, 2 / math.sqrt(max(1, n_columns)), 0.6), 2),
        "max_bins": 255 if n_columns <= WIDE else 63,
        "subsample": 1.0 if is_tiny else 0.7,
        "validation_fraction": _between(0.02, 20_000 / n_rows, 0.2),
    }


def choose_parameters(
    parameters: Mapping[str, Any], n_rows: int, n_columns: int, loss: Loss
) -> dict[str, float]:
    """Return the rules' values for the parameters that ask for them."""
    # Random cuts seldom single rows out. But two wild targets would be the median of a small leaf.
    bears_small_leaves = parameters["extra_trees"] and not (
        len(loss.leaf_quantiles) or loss.is_custom
    )
    rules = apply_rules(n_rows, n_columns, loss.n_outputs, bears_small_leaves)
    rules["max_leaf_nodes"] *= 2 if parameters["shared_trees"] else 1
    chosen = {name: value for name, value in rules.items() if is_auto(parameters[name])}
    if is_auto(parameters["max_iter"]):
        rate = chosen.get("learning_rate", parameters["learning_rate"])
        patience = math.ceil(min(PATIENCE / rate, MAX_ROUNDS))
        chosen["n_iter_no_change"] = max(parameters["n_iter_no_change"], patience)
    return chosen


def count_tiny_rounds(learning_rate: float) -> int:
    """With no rows to judge by, learn the plain effects and no more."""
    return min(math.ceil(REACH / learning_rate), MAX_ROUNDS)


def count_folds(n_samples: int, held_out: float) -> int:
    """Return how often to hold out a share, or a number, of the rows or queries."""
    size = held_out if held_out >= 1 else held_out * n_samples
    return round(_between(1, FOLD_ROWS / size, MAX_FOLDS))


def l2_shares(n_events: Array, n_rows: int) -> Array:
    """Return the L2 penalty that each output needs, as a share of the sum of its hessians.

    Where events are rare, a small leaf expects none, and one that has any would take a huge step.
    """
    shares = PRIOR_EVENTS / np.maximum(n_events, PRIOR_EVENTS / MAX_L2_SHARE)
    return shares * (n_events < RARE_SHARE * n_rows)


def weak_share(n_rows: int) -> float:
    """Return the share of the gradients that a first round must explain.

    With less, the noise that a hundred rounds learn can outweigh the signal. More rows bear more.
    """
    return min(0.25, 12 / math.sqrt(n_rows))


def has_few_events(n_events: Array, n_rows: int, held_out: float) -> bool:
    """Tell whether a held-out share, or number, of the rows would have too few events to judge."""
    share, total = held_out / n_rows if held_out >= 1 else held_out, n_events.sum()
    return bool(total < RARE_SHARE * n_rows and total * share < HELD_EVENTS)


def rounds_for_all_rows(best_round: int, kept_share: float) -> int:
    """Scale up the folds' best round, since more rows bear more rounds."""
    return max(1, round(best_round / kept_share))


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _between(low: float, value: float, high: float) -> float:
    return max(low, min(value, high))
