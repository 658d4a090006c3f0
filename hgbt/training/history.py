"""A fit's history, as users see it."""

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.model import LOSS, History


def as_users_see(history: History) -> dict[str, dict[str, Array]]:
    """The loss is recorded negated, since any score that stops a fit must rise."""
    return {
        name: {key: np.array(values) * (-1 if key == LOSS else 1) for key, values in series.items()}
        for name, series in history.items()
    }
