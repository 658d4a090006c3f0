"""Random numbers that are hashes of what they are drawn for, so no order of work changes them."""

from enum import IntEnum

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.intrinsics import shift_right, wrapping_multiply
from hgbt.jit.views import Array

GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64
FIRST_MIXER, SECOND_MIXER = 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64


class Purpose(IntEnum):
    BINS = 1
    HOLDOUT = 2
    ROWS = 3
    FEATURES = 4
    SCORING = 5
    CUTS = 6
    MEMBERS = 7
    FORMULAS = 8
    DROPOUT = 9
    SKETCH = 10


@inline
def derive(seed: int, index: int) -> int:
    """Return 63 random bits, which can seed further draws. The constants are SplitMix64's."""
    bits = seed ^ wrapping_multiply(index + 1, GOLDEN_RATIO)
    bits = wrapping_multiply(bits ^ shift_right(bits, 30), FIRST_MIXER)
    bits = wrapping_multiply(bits ^ shift_right(bits, 27), SECOND_MIXER)
    return shift_right(bits ^ shift_right(bits, 31), 1)


@inline
def uniform(seed: int, index: int) -> float:
    return (derive(seed, index) >> 10) * 2.0**-53


def spread(
    seed: int, n_chosen: int, n_total: int, first: int = 0, n_local: int | None = None
) -> Array:
    """Choose `n_chosen` of `n_total` positions: one at random from each of as many equal ranges.

    Returns those among the `n_local` positions from `first` on, counted from `first`.
    """
    n_local = n_total if n_local is None else n_local
    if n_chosen >= n_total:
        return np.arange(n_local)
    chosen = np.empty(n_chosen, np.int64)
    _choose(seed, n_total, chosen)
    return chosen[np.searchsorted(chosen, first) : np.searchsorted(chosen, first + n_local)] - first


@kernel
def _choose(seed: int, n_total: int, chosen: Array) -> None:
    for i in range(len(chosen)):
        begin, end = i * n_total // len(chosen), (i + 1) * n_total // len(chosen)
        chosen[i] = begin + derive(seed, i) % (end - begin)
