"""What schedules, schemes, linear leaves and shared trees need of the other parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from hgbt.losses.base import Loss
from hgbt.training import automatic
from hgbt.training.automatic import is_auto


@dataclass(frozen=True)
class Schedule:
    """The learning rate of each round, counted from zero. A list's last one goes on."""

    given: Callable[[int], float] | Sequence[float]

    def __call__(self, number: int) -> float:
        given = self.given
        rate = given(number) if callable(given) else given[min(number, len(given) - 1)]
        if not (isinstance(rate, Real) and 0 <= float(rate) < math.inf):
            raise ValueError(f"learning_rate is {rate!r} in round {number}; it must be 0 or more.")
        return float(rate)


def settle_methods(given: Mapping[str, Any], loss: Loss, is_alone: bool) -> Mapping[str, Any]:
    if given["linear_leaves"]:
        _check_linear_leaves(given, loss)
    if given["shared_trees"]:
        given = {**given, "shared_trees": _settle_shared_trees(given, loss, is_alone)}
    if given["boosting"] == "forest":
        if given["warm_start"]:
            raise ValueError("warm_start cannot add to the mean of boosting='forest'.")
        if given["sampling"] == "auto" and given["subsample"] is None:
            given = {**given, "subsample": automatic.FOREST_SUBSAMPLE}
        if is_auto(given["max_delta_step"]):  # under a link, a rule for leaves shortens the steps
            is_shortened = loss.link != "identity" and not loss.is_custom
            bound = automatic.FOREST_STEP if loss.bounds_steps and not is_shortened else None
            given = {**given, "max_delta_step": bound}
    if not isinstance(rate := given["learning_rate"], Real | str):
        schedule, limit = Schedule(rate if callable(rate) else list(rate)), automatic.MAX_ROUNDS
        n_rounds = limit if is_auto(given["max_iter"]) else min(given["max_iter"], limit)
        if not (highest := max(map(schedule, range(n_rounds)))):
            raise ValueError("learning_rate is zero in every round.")
        given = {**given, "schedule": schedule, "learning_rate": highest}  # for rules that go by it
    return given


def _check_linear_leaves(given: Mapping[str, Any], loss: Loss) -> None:
    if given["boosting"] != "gradient":
        raise ValueError("linear_leaves needs boosting='gradient'.")
    if given["monotonic_cst"] is not None:
        raise ValueError("linear_leaves cannot keep to monotonic_cst; linear_start can.")
    if len(loss.leaf_quantiles):
        raise ValueError(f"linear_leaves needs a loss with curvature; {given['loss']!r} has none.")


def _settle_shared_trees(given: Mapping[str, Any], loss: Loss, is_alone: bool) -> bool:
    clashes = {
        f"boosting={given['boosting']!r}": given["boosting"] != "gradient",
        f"loss={given['loss']!r}": len(loss.leaf_quantiles),
        "monotonic_cst": given["monotonic_cst"] is not None,
        **{name: given[name] for name in ("linear_leaves", "path_smoothing")},
    }
    found = [name for name, applies in clashes.items() if applies]
    if is_auto(given["shared_trees"]):
        return is_alone and loss.n_outputs >= automatic.SHARED_OUTPUTS and not found
    if found and loss.n_outputs > 1:
        raise ValueError(f"shared_trees take plain Newton steps, so they cannot have {found[0]}.")
    return loss.n_outputs > 1
