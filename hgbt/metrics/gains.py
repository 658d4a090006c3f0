"""What a row of each relevance is worth."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from hgbt.jit.views import Array
from hgbt.table.queries import Queries

GAINS = "exponential", "linear"


def check_relevance(y: Any, name: str) -> Array:
    y = column_or_1d(check_array(y, dtype=np.float64, ensure_2d=False, input_name=name))
    if (y < 0).any():
        raise ValueError(
            f"Negative values in {name}: relevance must be zero or positive. Shift the labels so "
            "that an irrelevant row has 0."
        )
    return y


def find_gains(y: Array, gain: Any, queries: Queries) -> Array:
    """Return each row's gain as a share of the highest in its query, so that none overflows."""
    if not isinstance(gain, str):
        gains = _given_gains(y, gain)
    elif gain == "exponential":  # 2**y - 1, over 2**highest
        gains = np.exp2(y - queries.highest(y)[queries.of_row]) * -np.expm1(-np.log(2) * y)
    elif gain == "linear":
        gains = y
    else:
        raise ValueError(f"gain must be one of {GAINS}, a list or a function; got {gain!r}.")
    return queries.divide(gains, queries.highest(gains))


def _given_gains(y: Array, gain: Any) -> Array:
    try:
        gains = np.asarray(gain(y.copy()) if callable(gain) else gain, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"gain must give numbers: {error}.") from error
    if gains.ndim != 1 or (callable(gain) and len(gains) != len(y)):
        raise ValueError(f"gain must give one number for each label; got shape {gains.shape}.")
    if not np.all((gains >= 0) & (gains < np.inf)):
        raise ValueError("gain must give finite numbers that are zero or positive.")
    if callable(gain):
        return gains
    unlisted = y[(y >= len(gains)) | (y != np.floor(y))]
    if len(unlisted):
        raise ValueError(
            f"gain lists the labels from 0 to {len(gains) - 1}, but y holds {unlisted[0]:g}."
        )
    return gains[y.astype(np.intp)]
