"""Decides how a fit finds its number of rounds: on no rows, on held-out rows, or on folds."""

from dataclasses import dataclass, field, replace

import numpy as np

from hgbt.model.model import TRAIN, VALIDATION
from hgbt.numeric.draws import Purpose, derive
from hgbt.training import automatic
from hgbt.training.automatic import is_auto
from hgbt.training.config import Config
from hgbt.training.copies import with_copies
from hgbt.training.inputs import Problem
from hgbt.training.rows import Rows
from hgbt.training.splits import Split, are_in_time_order, ask_splitter, is_splitter

CALIBRATED_ROWS = 20  # below which intervals stay as the trees made them
HELD_OUT = "out of fold"  # the name of a set that never has a say in a fit


@dataclass(frozen=True)
class Plan:
    stops_by: str | None = None  # the set whose score stops the fit itself
    holds_out: bool = False  # whether it takes the rows for that out of X
    folds: list[Split] = field(default_factory=list)  # that find the rounds of a fit on all rows
    finds_rounds: bool = True  # False if the folds serve only to calibrate
    checks_signal: bool = False  # whether it turns to `draw_folds` if its first round is weak
    max_iter: int | None = None  # in place of "auto"
    is_in_time_order: bool = False  # whether the user's splitter says that the rows are


def plan_rows(
    config: Config, problem: Problem, sets: dict[str, Rows]
) -> tuple[Plan, dict[str, Rows]]:
    """Return the plan, and the sets with any rows that it holds out."""
    calibrates = problem.task.calibrates_on == VALIDATION
    if config.features.are_cross_fitted or is_auto(config.rounds.max_iter) or calibrates:
        sets = sets | {TRAIN: with_copies(sets[TRAIN])}
    rounds, train, given = config.rounds, sets[TRAIN], _find_deciding_set(config, sets)
    # Asking copies X, so it is done once, and only if the rounds or the statistics need it.
    is_needed = config.features.are_cross_fitted or (rounds.early_stopping and not given)
    splitter, is_needed = rounds.validation_fraction, is_needed or calibrates
    splits = ask_splitter(splitter, train) if is_needed and is_splitter(splitter) else []
    choose = _plan_open_ended if is_auto(rounds.max_iter) else _plan_limited
    plan = choose(config, problem, train, given, splits)
    if calibrates and plan.stops_by in (None, TRAIN) and problem.n_rows >= CALIBRATED_ROWS:
        folds = _fold_for_calibration(config, train, splits)
        if rounds.warm_start:  # every fit must keep the same rows from the trees
            parts = dict(zip((TRAIN, VALIDATION), map(train.take, folds[-1]), strict=True))
            return Plan(plan.stops_by), sets | parts
        may_stop = rounds.early_stopping and config.model.boosting == "gradient"
        finds_rounds = bool(plan.folds or (may_stop and not plan.stops_by and not plan.max_iter))
        plan = replace(plan, folds=folds, finds_rounds=finds_rounds, checks_signal=False)
    if splits and are_in_time_order(splits):
        plan = replace(plan, is_in_time_order=True)
    if plan.holds_out:
        seed = derive(config.seed, Purpose.HOLDOUT)
        kept, held = _draw_split(problem, train, rounds.validation_fraction, seed)
        sets = sets | {TRAIN: train.take(kept), VALIDATION: train.take(held)}
    return plan, sets


def _find_deciding_set(config: Config, sets: dict[str, Rows]) -> str | None:
    """Unless the user asks for early stopping, a set of another name is only watched."""
    if VALIDATION in sets:
        return VALIDATION
    is_asked = config.rounds.early_stopping and not is_auto(config.rounds.early_stopping)
    return last if is_asked and (last := [*sets][-1]) not in (TRAIN, HELD_OUT) else None


def _plan_limited(
    config: Config, problem: Problem, train: Rows, given: str | None, splits: list[Split]
) -> Plan:
    rounds, trees, n_rows = config.rounds, config.trees, problem.n_rows
    fraction = rounds.validation_fraction
    if given or not rounds.early_stopping:
        return Plan(stops_by=given if rounds.early_stopping else None)
    if splits:
        return Plan(folds=splits[-1:])
    if (
        config.model.ensemble is not None
        and fraction
        and automatic.TINY <= n_rows <= automatic.REFIT_ROWS
    ):
        n_folds = automatic.count_folds(_count_samples(problem, train), automatic.FOLD_SHARE)
        return Plan(folds=draw_folds(config, problem, train, n_folds))  # which weigh the members
    if is_auto(rounds.early_stopping) and config.model.boosting != "gradient":
        return Plan()  # whose loss stalls long before it is least
    if is_auto(rounds.early_stopping) and _count_samples(problem, train) <= automatic.STOPPING_ROWS:
        may_overfit = rounds.max_iter * trees.learning_rate > automatic.CHECKED_REACH
        may_overfit &= trees.min_samples_leaf > 1  # or the user wants every row fitted
        # A user's loss may hold data of its own for each row, which folds would not match.
        may_hold_data = problem.loss.is_custom and train.labels.data is None
        is_plain = train.units is None and not (rounds.warm_start or may_hold_data)
        if not (may_overfit and is_plain and fraction and n_rows >= automatic.CHECKED_ROWS):
            return Plan()
        # A first round tells nothing of the signal if it has had help, or has seen only a sketch.
        is_helped = config.model.linear_start or config.features.arithmetic_features
        if (
            is_helped
            or trees.shared_trees
            or automatic.has_few_events(problem.n_events, n_rows, held_out=0)
        ):
            return Plan(folds=draw_folds(config, problem, train))
        return Plan(checks_signal=True)
    if fraction is None:
        return Plan(stops_by=TRAIN)
    if automatic.has_few_events(problem.n_events, n_rows, fraction) and not rounds.warm_start:
        return Plan(folds=draw_folds(config, problem, train))
    return Plan(stops_by=VALIDATION, holds_out=True)


def _plan_open_ended(
    config: Config, problem: Problem, train: Rows, given: str | None, splits: list[Split]
) -> Plan:
    fraction, n_rows = config.rounds.validation_fraction, problem.n_rows
    if not config.rounds.early_stopping or (fraction is None and not given):
        raise ValueError(
            "max_iter='auto' needs held-out rows, which early_stopping=False and "
            "validation_fraction=None forbid. Give max_iter a number."
        )
    if given:
        return Plan(stops_by=given, max_iter=automatic.MAX_ROUNDS)
    if splits:
        return Plan(folds=splits)
    if n_rows < automatic.TINY:
        return Plan(max_iter=automatic.count_tiny_rounds(config.trees.learning_rate))
    if automatic.has_few_events(problem.n_events, n_rows, fraction):
        return Plan(folds=draw_folds(config, problem, train))
    if n_rows > automatic.REFIT_ROWS:
        return Plan(stops_by=VALIDATION, holds_out=True, max_iter=automatic.MAX_ROUNDS)
    n_folds = automatic.count_folds(_count_samples(problem, train), fraction)
    return Plan(folds=_draw(problem, train, fraction, n_folds, config.seed))


def draw_folds(
    config: Config, problem: Problem, train: Rows, n_folds: int = automatic.MAX_FOLDS
) -> list[Split]:
    """Hold out enough rows to judge a weak signal, or rare events.

    Without a `random_state` they are always the same, as a small fit otherwise is.
    """
    seed = config.seed if config.is_seeded else 0
    return _draw(problem, train, automatic.FOLD_SHARE, n_folds, seed)


def _fold_for_calibration(config: Config, train: Rows, splits: list[Split]) -> list[Split]:
    """Take the user's last splits, or else folds that hold out no row, or group, twice."""
    if not splits:
        if (units := train.number_units()) is None:
            units = np.arange(train.labels.n_rows)
        if (n_folds := min(automatic.MAX_FOLDS, units.max() + 1)) < 2:
            raise ValueError("Calibration needs two groups or more; set calibrate_intervals=False.")
        rng = np.random.default_rng(derive(config.seed * config.is_seeded, Purpose.HOLDOUT))
        folds = (rng.permutation(units.max() + 1) % n_folds)[units]
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds)]
    return splits[-automatic.count_folds(train.labels.n_rows, len(splits[-1][1])) :]


def _draw(problem: Problem, train: Rows, size: float, n_folds: int, seed: int) -> list[Split]:
    seed = derive(seed, Purpose.HOLDOUT)
    return [_draw_split(problem, train, size, derive(seed, -fold)) for fold in range(n_folds)]


def _draw_split(problem: Problem, train: Rows, size: float, seed: int) -> Split:
    if train.groups is not None:
        raise ValueError(
            "groups needs a splitter as validation_fraction, such as GroupShuffleSplit()."
        )
    if train.copies is None:
        is_held = problem.task.hold_out(train.labels, problem.loss, size, seed)
    else:
        originals = train.labels.take(np.unique(train.copies, return_index=True)[1])
        share = size if size < 1 else size / train.labels.n_rows
        is_held = problem.task.hold_out(originals, problem.loss, share, seed)[train.copies]
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _count_samples(problem: Problem, train: Rows) -> int:
    return train.labels.cluster.position(problem.task.count_samples(train.labels))[1]
