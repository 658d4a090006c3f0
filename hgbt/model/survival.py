"""The survival curves that a model's risk scores stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.model import Model

# In `Model.calibration`: the times of training, and either of the other two.
TIMES, LOG_HAZARDS, SCALE = "times", "log_hazards", "scale"


@dataclass(frozen=True)
class StepFunction:
    """Is `y[i]` from the time `x[i]` until the next, and `before` until the first."""

    x: Array
    y: Array
    before: float

    def __call__(self, times: Any) -> Any:
        if np.isnan(times).any():
            raise ValueError("A time is NaN.")
        return np.append(self.before, self.y)[self.x.searchsorted(times, "right")]


def find_hazards(model: Model, scores: Array, times: Array) -> Array:
    """Return the cumulative hazards, by row and time."""
    found = model.calibration
    if SCALE in found:
        with np.errstate(divide="ignore"):
            return np.logaddexp(0, (np.log(times) + scores[:, None]) / found[SCALE])
    logs = np.append(-np.inf, found[LOG_HAZARDS])[found[TIMES].searchsorted(times, "right")]
    return np.exp(logs + scores[:, None])
