"""Trees whose nodes are in any order, and the `Forest` that is made of them."""

from dataclasses import dataclass, field

import numpy as np

from hgbt.importers.numbers import starts_of
from hgbt.jit.views import Array
from hgbt.model.forest import (
    ALL_OUTPUTS,
    LEAF,
    LEVELS,
    NO_CHILD,
    NO_TERMS,
    NODE_DTYPES,
    THRESHOLD,
    Forest,
    LinearTerms,
    Nodes,
)
from hgbt.model.stored import require


@dataclass(frozen=True)
class LinkedTrees:
    """Nodes are numbered over all trees. Those that no root leads to are ignored."""

    roots: Array
    children: Array  # (n_nodes, 2): left and right, or NO_CHILD twice
    column: Array
    threshold: Array  # values up to it go left; NaN in a split on categories
    missing_left: Array
    value: Array
    weight: Array  # only the leaves' count
    gain: Array
    listers: Array  # for each category that a split sends left: the split,
    codes: Array  # and the category's code
    vectors: Array = field(default_factory=lambda: np.empty((0, 1)))  # by node, for shared trees
    terms: LinearTerms = NO_TERMS

    @property
    def is_split(self) -> Array:
        return self.children[:, 0] != NO_CHILD

    @property
    def is_categorical(self) -> Array:
        return self.is_split & np.isnan(self.threshold)

    def to_forest(self, baseline: Array, round_starts: Array, outputs: Array) -> Forest:
        order, trees, weights = self._walk()
        starts = starts_of(np.bincount(trees))
        places = np.full(len(self.children), -1)
        places[order] = np.arange(len(order))
        is_split, listers = self.is_split[order], places[self.listers]
        by_split = np.lexsort([self.codes, listers])[np.count_nonzero(listers < 0) :]
        nodes = Nodes(
            kind=np.select([~is_split, self.is_categorical[order]], [LEAF, LEVELS], THRESHOLD),
            left=np.where(is_split, places[self.children[order, 0]] - starts[trees], NO_CHILD),
            column=np.where(is_split, self.column[order], 0),
            threshold=np.where(is_split, self.threshold[order], 0),
            n_levels=np.bincount(listers[by_split], minlength=len(order)),
            missing_left=is_split & self.missing_left[order],
            value=np.where(is_split, 0, self.value[order]),
            weight=weights[order],
            gain=np.where(is_split, self.gain[order], 0),
        )
        terms = self.terms._replace(node=places[self.terms.node])
        has_vector = (outputs[trees] == ALL_OUTPUTS) & ~is_split
        return Forest(
            baseline,
            round_starts,
            starts,
            outputs.astype(np.int32),
            Nodes(*map(np.astype, nodes, NODE_DTYPES.values(), strict=True)),
            self.codes[by_split].astype(np.int32),
            self.vectors[order[has_vector]].reshape(-1, len(baseline)),
            terms.take(np.argsort(terms.node, kind="stable")),
        )

    def _walk(self) -> tuple[Array, Array, Array]:
        """List each tree's nodes by depth, which is an order of growth, and the tree of each.

        Also return the weights, summed up from the leaves so that SHAP values add up exactly.
        """
        is_split = self.is_split
        n_parents = np.bincount(np.append(self.roots, self.children[is_split]))
        require(n_parents.max() == 1, "a node has two parents")  # so the walk ends
        by_depth, trees = [self.roots], [np.arange(len(self.roots))]
        while (goes_on := is_split[by_depth[-1]]).any():
            by_depth.append(self.children[by_depth[-1][goes_on]].ravel())
            trees.append(trees[-1][goes_on].repeat(2))
        order, owners = np.concatenate(by_depth), np.concatenate(trees)
        require(is_split[order].sum() == is_split.sum(), "a split is cut off from its tree")

        weights = np.where(is_split, 0, self.weight.clip(0))
        weights[order[np.bincount(owners, weights[order])[owners] == 0]] = 1  # none were stored
        for nodes in reversed(by_depth):
            splits = nodes[is_split[nodes]]
            weights[splits] = weights[self.children[splits]].sum(axis=1)
        by_tree = np.argsort(owners, kind="stable")
        return order[by_tree], owners[by_tree], weights
