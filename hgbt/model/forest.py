"""The trees of a model. They hold real thresholds and level codes, and nothing of training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from hgbt.jit.views import Array

# The kinds of node. A split sends a missing value by `missing_left`. Any other value goes left if
# it is at most the THRESHOLD, or if it is one of the node's LEVELS.
LEAF, THRESHOLD, LEVELS = range(3)
NO_CHILD = -1
ALL_OUTPUTS = -1  # the output of a shared tree, which has a vector in each leaf


class Nodes(NamedTuple):
    """One array for each property of a node, over all trees.

    A tree's nodes are in order of growth: the root is 0, and split k made nodes 2k + 1 and 2k + 2.
    """

    kind: Array
    left: Array  # within the tree, or NO_CHILD; the right child is the next node
    column: Array
    threshold: Array  # NaN in a split on levels, which has none
    n_levels: Array
    missing_left: Array
    value: Array  # only leaves' values count, and the learning rate is in them
    weight: Array  # of the training rows that reach the node
    gain: Array

    @classmethod
    def leaves(cls, values: Array) -> Nodes:
        nodes = cls(*(np.zeros(len(values), dtype) for dtype in NODE_DTYPES.values()))
        nodes.left[:], nodes.value[:] = NO_CHILD, values
        return nodes

    @property
    def is_split(self) -> Array:
        return self.kind != LEAF

    def take(self, nodes: Array | slice) -> Nodes:
        return Nodes(*(array[nodes].copy() for array in self))


class LinearTerms(NamedTuple):
    """Each adds `slope * (x - centre)` to its leaf. x is held within bounds; missing, it adds 0."""

    node: Array  # within the forest, and sorted
    column: Array
    centre: Array
    slope: Array
    low: Array
    high: Array
    gain: Array

    def take(self, terms: Array) -> LinearTerms:
        return LinearTerms(*(array[terms] for array in self))


NODE_DTYPES = {
    "kind": "uint8",
    "left": "int32",
    "column": "int32",
    "threshold": "float64",
    "n_levels": "int32",
    "missing_left": "uint8",
    "value": "float64",
    "weight": "float64",
    "gain": "float64",
}
TERM_DTYPES = {"node": "int64", "column": "int32"} | dict.fromkeys(
    LinearTerms._fields[2:], "float64"
)
NO_TERMS = LinearTerms(*(np.empty(0, dtype) for dtype in TERM_DTYPES.values()))


@dataclass(frozen=True, eq=False)
class Forest:
    """A raw score is the baseline plus a leaf of each tree. The arrays become read-only."""

    baseline: Array  # (n_outputs,)
    round_starts: Array  # (n_rounds + 1,): where each round's trees begin
    starts: Array  # (n_trees + 1,): where each tree's nodes begin
    outputs: Array  # (n_trees,): the one that each tree adds to, or ALL_OUTPUTS
    nodes: Nodes
    levels: Array  # the sorted codes of each split on levels, end to end
    vectors: Array  # a row for each leaf of a shared tree, in place of its value
    terms: LinearTerms = NO_TERMS
    _forms: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        by_tree = self.round_starts, self.starts, self.outputs
        for array in self.baseline, *by_tree, *self.nodes, self.levels, self.vectors, *self.terms:
            array.setflags(write=False)

    def __reduce__(self) -> tuple:
        return Forest, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @staticmethod
    def layered(
        baseline: Array, starts: Array, nodes: Nodes, levels: Array, terms: LinearTerms = NO_TERMS
    ) -> Forest:
        """Make a forest whose every round has a tree for each output, in their order."""
        n_trees, n_outputs = len(starts) - 1, len(baseline)
        round_starts = np.arange(0, n_trees + 1, n_outputs)
        outputs, vectors = np.arange(n_trees, dtype=np.int32) % n_outputs, np.empty((0, n_outputs))
        return Forest(baseline, round_starts, starts, outputs, nodes, levels, vectors, terms)

    @staticmethod
    @lru_cache(maxsize=16)
    def empty(n_outputs: int) -> Forest:
        nodes, levels = Nodes.leaves(np.empty(0)), np.empty(0, np.int32)
        return Forest.layered(np.zeros(n_outputs), np.zeros(1, np.int64), nodes, levels)

    def cached[Form](self, build: Callable[..., Form], *arguments: Any) -> Form:
        """Return `build(self, *arguments)`, which is made once."""
        key = build, arguments
        if (form := self._forms.get(key)) is None:
            form = build(self, *arguments)
            getattr(form, "address", None)  # a struct is packed before other threads see it
            form = self._forms.setdefault(key, form)
        return form

    @cached_property
    def is_layered(self) -> bool:
        """Whether the trees take the outputs in turn, and each round ends on the last."""
        in_turn = np.arange(self.n_trees) % self.n_outputs
        return (
            np.array_equal(self.outputs, in_turn) and not (self.round_starts % self.n_outputs).any()
        )

    @cached_property
    def is_linear(self) -> bool:
        return len(self.terms.node) > 0

    @property
    def has_linear_splits(self) -> bool:
        """Whether a tree with terms has splits too. Without, it is a plain linear model."""
        return not np.isin(self.terms.node, self.starts).all()

    @cached_property
    def max_leaves(self) -> int:
        return int(np.diff(self.starts).max(initial=1)) // 2 + 1

    @cached_property
    def n_outputs(self) -> int:
        return len(self.baseline)

    @cached_property
    def n_rounds(self) -> int:
        return len(self.round_starts) - 1

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    @property
    def tree_of_node(self) -> Array:
        return np.repeat(np.arange(self.n_trees), np.diff(self.starts))

    @property
    def has_vector(self) -> Array:
        """Tell for each node whether it is a leaf of a shared tree."""
        return np.repeat(self.outputs == ALL_OUTPUTS, np.diff(self.starts)) & ~self.nodes.is_split

    @property
    def level_starts(self) -> Array:
        """Where each node's codes begin in `levels`, and where the last node's end."""
        return np.append(0, np.cumsum(self.nodes.n_levels, dtype=np.int64))

    @property
    def used_columns(self) -> Array:
        split_on = self.nodes.column[self.nodes.is_split]
        return np.union1d(split_on, self.terms.column).astype(np.int64)

    def splits_on(self, column: int) -> Array:
        """Tell for each node whether it is a split on a column."""
        return self.nodes.is_split & (self.nodes.column == column)

    def lists_code(self, code: int) -> Array:
        """Tell for each node whether it sends a level code left."""
        owners = np.repeat(np.arange(len(self.nodes.left)), self.nodes.n_levels)
        return np.bincount(owners[self.levels == code], minlength=len(self.nodes.left)) > 0

    def first_rounds(self, n_rounds: int) -> Forest:
        if n_rounds >= self.n_rounds:
            return self
        n_trees = self.round_starts[n_rounds]
        n_nodes = self.starts[n_trees]
        nodes = self.nodes.take(slice(n_nodes))
        return Forest(
            self.baseline,
            self.round_starts[: n_rounds + 1].copy(),
            self.starts[: n_trees + 1].copy(),
            self.outputs[:n_trees].copy(),
            nodes,
            self.levels[: nodes.n_levels.sum()].copy(),
            self.vectors[: np.count_nonzero(self.has_vector[:n_nodes])].copy(),
            self.terms.take(self.terms.node < n_nodes),
        )

    def take_trees(self, trees: Array, round_starts: Array) -> Forest:
        """Put copies of some trees into new rounds."""
        sizes = np.diff(self.starts)[trees]
        origins = _ranges(self.starts[trees], sizes)
        nodes, has_vector = self.nodes.take(origins), self.has_vector
        term_starts = self.terms.node.searchsorted(np.arange(self.starts[-1] + 1))
        n_terms = np.diff(term_starts)[origins]
        terms = self.terms.take(_ranges(term_starts[origins], n_terms))
        return Forest(
            self.baseline,
            round_starts,
            np.append(0, np.cumsum(sizes)),
            self.outputs[trees],
            nodes,
            self.levels[_ranges(self.level_starts[origins], nodes.n_levels)],
            self.vectors[np.cumsum(has_vector)[origins[has_vector[origins]]] - 1],
            terms._replace(node=np.repeat(np.arange(len(origins)), n_terms)),
        )

    def scaled(self, factor: float) -> Forest:
        nodes, terms = self.nodes, self.terms
        return replace(
            self,
            baseline=factor * self.baseline,
            nodes=nodes._replace(value=factor * nodes.value, gain=factor * nodes.gain),
            vectors=factor * self.vectors,
            terms=terms._replace(slope=factor * terms.slope, gain=factor * terms.gain),
        )

    @staticmethod
    def join(forests: Sequence[Forest]) -> Forest:
        """Put the rounds of some forests end to end, after the first one's baseline."""
        if len(forests) == 1:
            return forests[0]
        first_nodes = np.cumsum([0, *(each.starts[-1] for each in forests[:-1])])
        terms = [
            each.terms._replace(node=each.terms.node + first)
            for each, first in zip(forests, first_nodes, strict=True)
        ]
        return Forest(
            forests[0].baseline,
            _join_starts([each.round_starts for each in forests]),
            _join_starts([each.starts for each in forests]),
            np.concatenate([each.outputs for each in forests]),
            Nodes(*map(np.concatenate, zip(*(each.nodes for each in forests), strict=True))),
            np.concatenate([each.levels for each in forests]),
            np.concatenate([each.vectors for each in forests]),
            LinearTerms(*map(np.concatenate, zip(*terms, strict=True))),
        )


def _join_starts(starts: list[Array]) -> Array:
    return np.append(0, np.cumsum(np.concatenate([np.diff(each) for each in starts])))


def _ranges(starts: Array, sizes: Array) -> Array:
    """Put some ranges of integers end to end."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
