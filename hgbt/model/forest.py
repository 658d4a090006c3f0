"""The trees of a model. They hold real thresholds and level codes, and nothing of training."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hgbt.jit.views import Array

LEAF = -1


class Nodes(NamedTuple):
    """One array for each property of a node, over all trees.

    A tree's nodes are in order of growth: the root is 0, and split k made nodes 2k + 1 and 2k + 2.
    A missing value goes by `missing_left`. Any other goes left if it is at most the threshold or,
    where the threshold is NaN, if it is one of the node's level codes.
    """

    left: Array  # int32, within the tree, or LEAF; the right child is the next node
    column: Array  # int32
    threshold: Array  # float64
    n_levels: Array  # int32
    missing_left: Array  # uint8
    value: Array  # float64; only leaves' values count, and the learning rate is in them
    weight: Array  # float64: of the training rows that reach the node
    gain: Array  # float64

    @classmethod
    def leaves(cls, values: Array) -> "Nodes":
        dtypes = np.int32, np.int32, float, np.int32, np.uint8, float, float, float
        nodes = cls(*(np.zeros(len(values), dtype) for dtype in dtypes))
        nodes.left[:], nodes.value[:] = LEAF, values
        return nodes


@dataclass(frozen=True, eq=False)
class Forest:
    """Tree t adds to output `t % n_outputs`. A raw score is the baseline plus each tree."""

    baseline: Array  # (n_outputs,)
    starts: Array  # (n_trees + 1,): where each tree's nodes begin
    nodes: Nodes
    levels: Array  # int32: the sorted codes of each categorical split, end to end
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # compiled forms

    def __reduce__(self) -> tuple:
        return Forest, (self.baseline, self.starts, self.nodes, self.levels)

    def compiled(self, build: Callable[..., Any], *arguments: Any) -> Any:
        """Return the struct `build(self, *arguments)`, complete before other threads see it."""
        key = build, arguments
        if (form := self.derived.get(key)) is None:
            form = build(self, *arguments)
            _ = form.address
            form = self.derived.setdefault(key, form)
        return form

    @cached_property
    def max_leaves(self) -> int:
        return int(np.diff(self.starts).max(initial=1)) // 2 + 1

    @cached_property
    def n_outputs(self) -> int:
        return len(self.baseline)

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def n_rounds(self) -> int:
        return self.n_trees // self.n_outputs

    @property
    def level_starts(self) -> Array:
        """Where each node's codes begin in `levels`, and where the last node's end."""
        return np.append(0, np.cumsum(self.nodes.n_levels, dtype=np.int64))

    def splits_on(self, column: int) -> Array:
        """Tell for each node whether it is a split on a column."""
        return (self.nodes.left != LEAF) & (self.nodes.column == column)

    def lists_code(self, code: int) -> Array:
        """Tell for each node whether it sends a level code left."""
        owners = np.repeat(np.arange(len(self.nodes.left)), self.nodes.n_levels)
        return np.bincount(owners[self.levels == code], minlength=len(self.nodes.left)) > 0

    def first_rounds(self, n_rounds: int) -> "Forest":
        if n_rounds >= self.n_rounds:
            return self
        starts = self.starts[: n_rounds * self.n_outputs + 1].copy()
        nodes = Nodes(*(array[: starts[-1]].copy() for array in self.nodes))
        return Forest(self.baseline, starts, nodes, self.levels[: nodes.n_levels.sum()].copy())

    @staticmethod
    def join(baseline: Array, forests: list["Forest"]) -> "Forest":
        """Put the trees of some forests end to end."""
        sizes = np.concatenate([np.diff(forest.starts) for forest in forests])
        nodes = Nodes(*map(np.concatenate, zip(*(each.nodes for each in forests), strict=True)))
        levels = np.concatenate([forest.levels for forest in forests])
        return Forest(baseline, np.append(0, np.cumsum(sizes)), nodes, levels)
