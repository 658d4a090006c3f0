"""The trees of LightGBM's text format. Each is a block of `name=numbers` lines."""

from dataclasses import replace

import numpy as np

from hgbt.importers.numbers import finite, reals, starts_of, wholes
from hgbt.importers.trees import LinkedTrees
from hgbt.jit.views import Array
from hgbt.model.forest import NO_CHILD, LinearTerms
from hgbt.model.stored import require

ZERO = float(np.float32(1e-35))  # LightGBM reads any value of this magnitude or less as 0
CATEGORICAL, MISSING_LEFT = 1, 2  # the low bits of a decision type. The next two are one of:
NAN_IS_ZERO, ZERO_IS_MISSING, NAN_IS_MISSING = range(3)


class Blocks:
    """Reads one field of all trees at once."""

    def __init__(self, blocks: list[dict[str, str]]) -> None:
        self.blocks = blocks

    def words(self, name: str, sizes: Array | int, default: str | None = None) -> list[str]:
        """Each tree has `sizes` words, for which a `default` stands in if it has none."""
        words, counts = [], np.broadcast_to(sizes, len(self.blocks)).tolist()
        for tree, (block, size) in enumerate(zip(self.blocks, counts, strict=True)):
            own = block.get(name, "").split()
            if not own and default:
                own = [default] * size
            require(len(own) == size, f"tree {tree} has {len(own)} of {name!r}, and needs {size}")
            words += own
        return words

    def wholes(self, name: str, sizes: Array | int, *bounds: object) -> Array:
        return wholes(self.words(name, sizes), name, *bounds)

    def finite(self, name: str, sizes: Array | int, default: str | None = None) -> Array:
        return finite(self.words(name, sizes, default), name)


def read_trees(blocks: Blocks, n_columns: int) -> tuple[LinkedTrees, bool]:
    """Return the trees, with all splits before all leaves, and whether zero means missing."""
    n_leaves = blocks.wholes("num_leaves", 1, 1)
    values, n_splits = blocks.finite("leaf_value", n_leaves), n_leaves - 1
    owners = np.arange(len(n_leaves)).repeat(n_splits)
    first_splits = starts_of(n_splits)
    first_leaves = len(owners) + starts_of(n_leaves)

    def link(name: str) -> Array:
        """A tree numbers its splits from 0, and its leaves from -1 downwards."""
        own = blocks.wholes(name, n_splits, -n_leaves[owners], n_splits[owners] - 1)
        return np.where(own >= 0, first_splits[owners] + own, first_leaves[owners] + ~own)

    def then_leaves(of_splits: Array) -> Array:
        return np.pad(of_splits, (0, len(values)))

    types = blocks.wholes("decision_type", n_splits, 0, 4 * NAN_IS_MISSING + 3)
    thresholds = reals(blocks.words("threshold", n_splits), "threshold")
    require(not np.isnan(thresholds).any(), "a threshold is NaN")
    on_categories = np.flatnonzero(types & CATEGORICAL)
    listers, codes = _read_bitsets(blocks, owners[on_categories], thresholds[on_categories])
    thresholds[on_categories] = np.nan
    missing_left, zero_is_missing = _route_missing(types, thresholds)
    children = np.column_stack([link("left_child"), link("right_child")])
    trees = LinkedTrees(
        roots=np.where(n_splits > 0, first_splits[:-1], first_leaves[:-1]),
        children=np.vstack([children, np.full((len(values), 2), NO_CHILD)]),
        column=then_leaves(blocks.wholes("split_feature", n_splits, 0, n_columns - 1)),
        threshold=then_leaves(_skirt_zero(thresholds)),
        missing_left=then_leaves(missing_left),
        value=np.pad(values, (len(owners), 0)),
        weight=np.pad(blocks.finite("leaf_count", n_leaves, "1"), (len(owners), 0)),
        gain=then_leaves(
            np.nan_to_num(reals(blocks.words("split_gain", n_splits, "0"), "split_gain"))
        ),
        listers=on_categories[listers],
        codes=codes,
    )
    if (is_linear := blocks.finite("is_linear", 1, "0") != 0).any():
        leaves = len(owners) + np.flatnonzero(is_linear.repeat(n_leaves))
        trees = _add_linear_leaves(trees, blocks, is_linear * n_leaves, leaves, n_columns)
    if zero_is_missing and len(trees.terms.node):
        raise ValueError("hgbt cannot take zero for missing in splits but not in linear leaves")
    return trees, zero_is_missing


def _skirt_zero(thresholds: Array) -> Array:
    """Move thresholds out of the range that LightGBM reads as zero, so all of it goes alike."""
    beside = np.where(thresholds < 0, np.nextafter(-ZERO, -1), ZERO)
    return np.where(np.abs(thresholds) <= ZERO, beside, thresholds)


def _route_missing(types: Array, thresholds: Array) -> tuple[Array, bool]:
    """Return where missing values go, and whether zero is one. Splits on categories say right."""
    is_numeric, kinds, zero_left = types & CATEGORICAL == 0, types >> 2, thresholds >= 0
    missing_left = is_numeric & np.where(kinds == NAN_IS_ZERO, zero_left, types & MISSING_LEFT > 0)
    parted = kinds[is_numeric & (missing_left != zero_left)]  # the others are right either way
    if ZERO_IS_MISSING in parted and NAN_IS_MISSING in parted:
        raise ValueError("only some of its trees were trained with zero_as_missing")
    is_declared = ZERO_IS_MISSING in kinds[is_numeric]
    return missing_left, is_declared and NAN_IS_MISSING not in parted


def _read_bitsets(blocks: Blocks, owners: Array, numbers: Array) -> tuple[Array, Array]:
    """For some splits, given their trees and their sets' `numbers` in those, list split and code.

    A tree's set k is its 32-bit words from `cat_boundaries[k]` on. The words 10, 1 list 1, 3, 32.
    """
    n_sets = np.bincount(owners, minlength=len(blocks.blocks))
    require((blocks.wholes("num_cat", 1) == n_sets).all(), "'num_cat' does not fit the splits")
    sets = starts_of(n_sets)[owners] + wholes(numbers, "threshold", 0, n_sets[owners] - 1)
    require(len(np.unique(sets)) == len(sets), "two splits share a set of categories")
    n_bounds = n_sets + (n_sets > 0)
    bounds, firsts = blocks.wholes("cat_boundaries", n_bounds), starts_of(n_bounds)[:-1][n_sets > 0]
    sizes = np.delete(np.diff(bounds, prepend=0), firsts)
    require((sizes >= 0).all() and not bounds[firsts].any(), "'cat_boundaries' must rise from 0")
    n_words = np.diff(starts_of(sizes)[starts_of(n_sets)])
    words = blocks.wholes("cat_threshold", n_words, 0, 2**32 - 1)
    used, starts = np.flatnonzero(words), starts_of(sizes)
    places, bits = np.nonzero(words[used, None] >> np.arange(32) & 1)
    listers = starts.searchsorted(used[places], "right") - 1
    return np.argsort(sets)[listers], 32 * (used[places] - starts[listers]) + bits


def _add_linear_leaves(
    trees: LinkedTrees, blocks: Blocks, n_leaves: Array, leaves: Array, n_columns: int
) -> LinkedTrees:
    """LightGBM takes a leaf's plain value if any of its columns is missing. So each gets a split:

    has a? --yes--> has b? --yes--> constant + slope * a + slope * b
      | no            | no
    value           value
    """
    constants, sizes = (
        blocks.finite("leaf_const", n_leaves),
        blocks.wholes("num_features", n_leaves),
    )
    starts = starts_of(sizes)
    n_terms = np.diff(starts[starts_of(n_leaves)])
    columns = blocks.wholes("leaf_features", n_terms, 0, n_columns - 1)
    slopes, owners = blocks.finite("leaf_coeff", n_terms), leaves.repeat(sizes)

    # Each term adds a pair of nodes, "yes" and "no". Its split is the leaf or the last "yes".
    yes = len(trees.value) + 2 * np.arange(len(columns))
    splits = np.where(np.diff(owners, prepend=-1) > 0, owners, yes - 2)
    ends = np.where(sizes > 0, len(trees.value) + 2 * starts[1:] - 2, leaves)
    origins = np.append(np.arange(len(trees.value)), owners.repeat(2))
    by_node = "children", "column", "threshold", "missing_left", "value", "weight", "gain"
    trees = replace(trees, **{name: getattr(trees, name)[origins] for name in by_node})
    trees.children[splits] = np.column_stack([yes, yes + 1])
    trees.column[splits], trees.threshold[splits] = columns, np.inf
    trees.value[ends], trees.weight[yes + 1] = constants, 0
    zeros, highs = np.zeros(len(columns)), np.full(len(columns), np.inf)
    terms = LinearTerms(
        ends.repeat(sizes), columns.astype(np.int32), zeros, slopes, -highs, highs, zeros
    )
    return replace(trees, terms=terms)
