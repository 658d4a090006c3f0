"""Random forests that no fit need produce, and rows for them."""

from dataclasses import replace

import numpy as np

from hgbt.model.forest import ALL_OUTPUTS, LEVELS, THRESHOLD, Forest, LinearTerms, Nodes

N_LEVELS = {3: 5, 4: 700}  # of the categorical columns


def random_forest(rng, n_leaves, n_rounds, n_outputs):
    sizes = np.full(n_rounds * n_outputs, 2 * n_leaves - 1)
    sizes[1] = 1
    starts, sets = np.append(0, np.cumsum(sizes)), {}
    nodes = Nodes.leaves(rng.normal(size=starts[-1]))
    for root, size in zip(starts, sizes, strict=False):
        waiting, nodes.weight[root] = [0], 1
        for left in range(1, size, 2):
            node = root + waiting.pop(rng.integers(min(len(waiting), 40)))
            waiting += [left, left + 1]
            nodes.weight[root + left : root + left + 2] = nodes.weight[node] * np.array(
                [0.25, 0.75]
            )
            nodes.left[node], nodes.missing_left[node] = left, rng.integers(2)
            nodes.column[node] = column = rng.choice([0, 0, 0, 2, 3, 4])
            nodes.kind[node] = LEVELS if column in N_LEVELS else THRESHOLD
            if column in N_LEVELS:
                sets[node] = np.flatnonzero(rng.random(N_LEVELS[column] - 1) < 0.4)
                nodes.threshold[node], nodes.n_levels[node] = np.nan, len(sets[node])
            else:
                nodes.threshold[node] = np.inf if rng.random() < 0.03 else round(rng.normal(), 3)
    levels = np.concatenate([[], *(sets[node] for node in sorted(sets))]).astype(np.int32)
    return Forest.layered(rng.normal(size=n_outputs), starts, nodes, levels)


def random_rows(rng, n_rows):
    X = rng.normal(size=(n_rows, 5)).round(3)  # so that many lie on a threshold
    for value in (0, np.inf, -np.inf):
        X[rng.random(X.shape) < 0.05] = value
    for column, n_levels in N_LEVELS.items():
        X[:, column] = rng.integers(n_levels, size=n_rows)
    return np.where(rng.random(X.shape) < 0.1, np.nan, X)


def irregular_forest(rng, n_outputs, is_linear=False):
    """Make rounds of any number of trees, each for any one output or shared by all."""
    forest = random_forest(rng, 6, 7, n_outputs)
    cuts = np.flatnonzero(rng.random(forest.n_trees - 1) < 0.4) + 1
    forest = replace(
        forest,
        round_starts=np.array([0, *cuts, forest.n_trees]),
        outputs=rng.integers(ALL_OUTPUTS, n_outputs, forest.n_trees, np.int32),
    )
    forest = replace(forest, vectors=rng.normal(size=(forest.has_vector.sum(), n_outputs)))
    if not is_linear:
        return forest
    leaves = np.sort(rng.choice(np.flatnonzero(~forest.nodes.is_split & ~forest.has_vector), 30))
    columns = rng.integers(3, size=len(leaves), dtype=np.int32)
    centres, slopes, gains = rng.normal(size=(3, len(leaves)))
    terms = LinearTerms(leaves, columns, centres, slopes, centres - 1, centres + 2, gains**2)
    return replace(forest, terms=terms)
