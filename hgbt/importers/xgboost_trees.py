"""The trees of XGBoost's JSON. Each is a record with an array for each property of a node."""

from dataclasses import replace

import numpy as np

from hgbt.importers.numbers import one, reals, starts_of, wholes
from hgbt.importers.trees import LinkedTrees
from hgbt.jit.views import Array
from hgbt.model.forest import NO_CHILD
from hgbt.model.stored import Stored, require

OVERFLOW = 2.0**128  # the float32 that infinity stands in for


def highest_below(singles: Array) -> Array:
    """Return the highest float64 that, once rounded to float32, is less than each float32.

    XGBoost asks `float32(x) < t`, and hgbt `x <= highest_below(t)`:

        the float32 before t          the middle          t
        |------- rounds to it ------------|-- rounds to t --|     (the middle, to the even one)
    """
    before = np.nextafter(singles, np.float32(-np.inf))
    middle = np.array([before, singles], np.float64).clip(-OVERFLOW, OVERFLOW).mean(axis=0)
    highest = np.where(middle.astype(np.float32) < singles, middle, np.nextafter(middle, -np.inf))
    return np.where(singles == -np.inf, -np.inf, highest)


def leaf_width(tree: Stored) -> int:
    """Return the number of values in each leaf."""
    return max(1, one(wholes, tree.record("tree_param").fields, "size_leaf_vector"))


def read_trees(records: list[Stored], weights: Array, n_columns: int) -> LinkedTrees:
    """`weights` has a factor for each tree. All have leaves of one width."""
    sizes = np.array([len(_array(each, "left_children")) for each in records])
    require(sizes.all(), "a tree has no nodes")
    starts, owners = starts_of(sizes), np.arange(len(sizes)).repeat(sizes)

    def by_node(name: str, is_optional: bool = False) -> Array:
        arrays = [
            np.zeros(size) if is_optional and name not in each.fields else _array(each, name)
            for each, size in zip(records, sizes.tolist(), strict=True)
        ]
        require([*map(len, arrays)] == sizes.tolist(), f"{name!r} needs an item for each node")
        return np.concatenate(arrays)

    lefts, rights = (
        wholes(by_node(name), name, NO_CHILD, sizes[owners] - 1)
        for name in ("left_children", "right_children")
    )
    is_split = lefts != NO_CHILD  # a node that pruning has deleted is a leaf that nothing leads to
    require((rights[is_split] != NO_CHILD).all(), "a split has one child")
    on_categories = is_split & (by_node("split_type", True) != 0)
    numbers = by_node("split_conditions").astype(np.float32)  # a threshold, or a leaf's value
    require(not np.isnan(numbers[is_split & ~on_categories]).any(), "a threshold is NaN")
    # XGBoost sends the listed categories right, so those splits are turned round.
    children = np.where(on_categories, [rights, lefts], [lefts, rights]) + starts[owners]
    listers, codes = _read_categories(records, starts, on_categories)
    trees = LinkedTrees(
        roots=starts[:-1],
        children=np.where(is_split, children, NO_CHILD).T,
        column=wholes(by_node("split_indices") * is_split, "split_indices", 0, n_columns - 1),
        threshold=np.where(on_categories, np.nan, highest_below(numbers)),
        missing_left=(by_node("default_left") != 0) != on_categories,
        value=numbers * weights[owners],
        weight=by_node("sum_hessian", True),
        gain=np.nan_to_num(by_node("loss_changes", True)),
        listers=listers,
        codes=codes,
    )
    if leaf_width(records[0]) == 1:
        return trees
    vectors = np.vstack([*map(_read_vectors, records)]) * weights[owners, None]
    return replace(trees, value=np.zeros(len(owners)), vectors=vectors)


def _array(tree: Stored, name: str) -> Array:
    return reals(tree.fields.get(name), name)


def _read_vectors(tree: Stored) -> Array:
    """Return a row for each node. Since XGBoost 3.2, a leaf's right child is its row's number."""
    name = "leaf_weights" if "leaf_weights" in tree.fields else "base_weights"
    values, width = _array(tree, name).astype(np.float32), leaf_width(tree)
    is_leaf = _array(tree, "left_children") == NO_CHILD
    rows = np.arange(len(is_leaf)) if name == "base_weights" else _array(tree, "right_children")
    require(
        len(values) % width == 0 and 2 * len(values) > width * len(is_leaf),
        f"{name!r} needs a vector for each leaf",
    )
    vectors = values.reshape(-1, width)
    return vectors[wholes(rows * is_leaf, "right_children", 0, len(vectors) - 1)]


def _read_categories(
    records: list[Stored], starts: Array, on_categories: Array
) -> tuple[Array, Array]:
    """Return the split and the code of each category that is listed."""
    listers, codes, n_lists = [], [], np.zeros(len(on_categories), np.int64)
    for at in np.flatnonzero(np.logical_or.reduceat(on_categories, starts[:-1])).tolist():
        nodes, firsts, sizes, own = (
            wholes(records[at].fields.get(name), name)
            for name in (
                "categories_nodes",
                "categories_segments",
                "categories_sizes",
                "categories",
            )
        )
        nodes += starts[at]
        require(
            len(nodes) == len(sizes)
            and (nodes < starts[at + 1]).all()
            and np.array_equal(np.append(firsts, len(own)), starts_of(sizes)),
            f"the categories of tree {at} do not fit its splits",
        )
        np.add.at(n_lists, nodes, 1)
        listers.append(nodes.repeat(sizes))
        codes.append(own)
    require((n_lists[on_categories] == 1).all(), "a split needs one list of categories")
    all_listers, all_codes = (
        np.concatenate([np.empty(0, int), *each]) for each in (listers, codes)
    )
    is_used = on_categories[all_listers]  # pruning leaves a split's list behind
    return all_listers[is_used], all_codes[is_used]
