"""The processes that hold a training set between them.

Each runs the same fit on its own rows and calls these methods in the same order. Their rows, taken
in order of `rank`, make up the whole set. This class is the cluster of one; a transport overrides
`gather`, and may override `sum` and `max` with something quicker.
"""

import warnings
from typing import Any

import numpy as np

from hgbt.jit.views import Array


class Cluster:
    size = 1
    rank = 0

    def gather(self, item: Any) -> list:
        """Return every process's item, in order of rank."""
        return [item]

    def warn(self, message: str) -> None:
        """Warn the user, who may be in another process."""
        warnings.warn(message, stacklevel=2)

    def collect_warnings(self) -> list[str]:
        """Return the warnings of all processes that have yet to reach the user."""
        return []

    def sum(self, integers: Array) -> Array:
        """Return the sum of all processes' arrays. Only integers add up the same in any order."""
        return integers if self.size == 1 else np.sum(self.gather(integers), axis=0)

    def max(self, numbers: Any) -> Array:
        return numbers if self.size == 1 else np.max(self.gather(numbers), axis=0)

    def concatenate(self, items: Array, axis: int = 0) -> Array:
        return items if self.size == 1 else np.concatenate(self.gather(items), axis=axis)

    def position(self, count: Any) -> tuple[Any, Any]:
        """Given counts of local things, return how many come before them, and how many in all."""
        counts = self.gather(count)
        return sum(counts[: self.rank], 0 * count), sum(counts)


ALONE = Cluster()
