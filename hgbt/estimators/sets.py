"""The sets of rows that a fit watches: `X_val` with its arguments, and `eval_sets`."""

from collections.abc import Mapping
from typing import Any

from hgbt.model.model import TRAIN, VALIDATION
from hgbt.training.rows import Dataset


def gather_sets(
    estimator: Any, train: Dataset, validation: Dataset, eval_sets: Any
) -> dict[str, Dataset]:
    """Return all but the training rows, by name."""
    evals = {} if eval_sets is None else _read_sets(eval_sets, estimator._set_items)
    if (
        TRAIN in evals
        and evals[TRAIN].X is train.X
        and evals[TRAIN].y is train.y
        and evals.keys() - {TRAIN}
    ):
        del evals[TRAIN]  # which are watched anyway
    if validation.X is not None:
        if VALIDATION in evals:
            raise ValueError(f"{VALIDATION!r} is the name of X_val; give the other set another.")
        if not estimator.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while early_stopping is False. To only watch "
                "them, pass them in eval_sets."
            )
        evals[VALIDATION] = validation
    elif any(
        each is not None for each in (validation.y, validation.sample_weight, validation.offset)
    ):
        raise ValueError("Arguments that end in _val were passed to fit, but X_val is None.")
    for given in train, *evals.values():
        if given.y is None:
            raise ValueError(
                f"{type(estimator).__name__} requires y{given.suffix} to be passed, but the target "
                "y is None."
            )
    return evals


def _read_sets(eval_sets: Any, items: tuple[str, ...]) -> dict[str, Dataset]:
    if not isinstance(eval_sets, Mapping) or not all(isinstance(name, str) for name in eval_sets):
        raise TypeError('eval_sets must be a dict of names and sets, such as {"test": (X, y)}.')
    evals = {}
    for name, given in eval_sets.items():
        if isinstance(given, tuple | list) and len(given) <= len(items):
            given = dict(zip(items, given, strict=False))
        if not (isinstance(given, dict) and {"X", "y"} <= given.keys() <= set(items)):
            raise TypeError(
                f"eval_sets[{name!r}] must be a tuple or a dict of {', '.join(items)}, of which "
                "the first two are needed."
            )
        evals[name] = Dataset(**given, suffix=f" of the set {name!r}")
    return evals
