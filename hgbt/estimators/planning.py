"""Decides how a fit finds its number of rounds: on no rows, on held-out rows, or on folds."""

from dataclasses import dataclass, field, replace
from typing import Any

from hgbt.estimators import automatic
from hgbt.estimators.automatic import is_auto
from hgbt.estimators.parameters import is_splitter
from hgbt.estimators.validation import Part, Split, are_in_time_order, ask_splitter, draw_split
from hgbt.jit.views import Array
from hgbt.numeric.draws import Purpose, derive


@dataclass(frozen=True)
class Plan:
    stops: bool = False  # whether the fit itself watches a score
    holdout: Split | None = None  # if it takes the rows to watch out of X
    folds: list[Split] = field(default_factory=list)  # that find the rounds of a fit on all rows
    checks_signal: bool = False  # whether it turns to `draw_folds` if its first round is weak
    max_iter: int | None = None  # in place of "auto"
    is_in_time_order: bool = False  # whether the user's splitter says that the rows are


def make_plan(model: Any, whole: Part, n_events: Array, has_validation: bool) -> Plan:
    if has_validation and not model.early_stopping:
        raise ValueError("X_val and y_val are passed to fit while early_stopping is False.")
    # Asking copies X, so it is done once, and only if the rounds or the statistics need it.
    is_needed = model.target_statistics or (model.early_stopping and not has_validation)
    splits = (
        ask_splitter(model, whole) if is_needed and is_splitter(model.validation_fraction) else []
    )
    choose = _plan_open_ended if is_auto(model.max_iter) else _plan_limited
    plan = choose(model, whole, n_events, has_validation, splits)
    return replace(plan, is_in_time_order=True) if splits and are_in_time_order(splits) else plan


def _plan_limited(
    model: Any, whole: Part, n_events: Array, has_validation: bool, splits: list[Split]
) -> Plan:
    fraction, (n_rows, n_samples) = model.validation_fraction, _count(model, whole)
    if has_validation or not model.early_stopping:
        return Plan(stops=has_validation)
    if splits:
        return Plan(folds=splits[-1:])
    if is_auto(model.early_stopping) and n_samples <= automatic.STOPPING_ROWS:
        may_overfit = model.max_iter * model.learning_rate > automatic.CHECKED_REACH
        may_overfit &= model.min_samples_leaf > 1  # or the user wants every row fitted
        # A user's loss may hold data of its own for each row, which folds would not match.
        is_plain = whole.units is None and not (model.warm_start or callable(model.loss))
        if not (may_overfit and is_plain and fraction and n_rows >= automatic.CHECKED_ROWS):
            return Plan()
        if automatic.has_few_events(n_events, n_rows, held_out=0):
            return Plan(folds=draw_folds(model, whole))
        return Plan(checks_signal=True)
    if fraction is None:
        return Plan(stops=True)
    if automatic.has_few_events(n_events, n_rows, fraction) and not model.warm_start:
        return Plan(folds=draw_folds(model, whole))
    return _hold_out(model, whole)


def _plan_open_ended(
    model: Any, whole: Part, n_events: Array, has_validation: bool, splits: list[Split]
) -> Plan:
    fraction, (n_rows, n_samples) = model.validation_fraction, _count(model, whole)
    if not model.early_stopping or (fraction is None and not has_validation):
        raise ValueError(
            "max_iter='auto' needs held-out rows, which early_stopping=False and "
            "validation_fraction=None forbid. Give max_iter a number."
        )
    if has_validation:
        return Plan(stops=True, max_iter=automatic.MAX_ROUNDS)
    if splits:
        return Plan(folds=splits)
    if n_rows < automatic.TINY:
        return Plan(max_iter=automatic.TINY_ROUNDS)
    if automatic.has_few_events(n_events, n_rows, fraction):
        return Plan(folds=draw_folds(model, whole))
    if n_rows > automatic.REFIT_ROWS:
        return _hold_out(model, whole, automatic.MAX_ROUNDS)
    n_folds = automatic.count_folds(n_samples, fraction)
    return Plan(folds=_draw(model, whole, fraction, n_folds, model._seed))


def draw_folds(model: Any, whole: Part, n_folds: int = automatic.MAX_FOLDS) -> list[Split]:
    """Hold out enough rows to judge a weak signal, or rare events.

    Without a `random_state` they are always the same, as a small fit otherwise is.
    """
    seed = 0 if model.random_state is None else model._seed
    return _draw(model, whole, automatic.FOLD_SHARE, n_folds, seed)


def _draw(model: Any, whole: Part, size: float, n_folds: int, seed: int) -> list[Split]:
    seed = derive(seed, Purpose.HOLDOUT)
    return [draw_split(model, whole, size, derive(seed, -fold)) for fold in range(n_folds)]


def _hold_out(model: Any, whole: Part, max_iter: int | None = None) -> Plan:
    seed = derive(model._seed, Purpose.HOLDOUT)
    return Plan(True, draw_split(model, whole, model.validation_fraction, seed), max_iter=max_iter)


def _count(model: Any, whole: Part) -> tuple[int, int]:
    """Count the rows over the cluster, and the independent things among them."""
    position = whole.labels.cluster.position
    return position(whole.labels.n_rows)[1], position(model._count_samples(whole.labels))[1]
