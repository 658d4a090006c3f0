"""Both engines against a naive walk, on random forests that no fit need produce."""

import numpy as np
import pytest
from scipy import sparse

from hgbt.data.sources import open_source
from hgbt.model.forest import LEAF, Forest, Nodes
from hgbt.model.prediction import find_leaves, predict, predict_stages
from tests.support import leaves, walked_scores

pytestmark = pytest.mark.kernels

N_LEVELS = {3: 5, 4: 700}  # of the categorical columns
SHAPES = {
    "no splits": (1, 3, 1),
    "stumps": (2, 40, 1),
    "usual": (31, 12, 3),
    "as many leaves as a byte numbers": (256, 2, 1),
    "one more": (257, 2, 1),
    "hundreds of thresholds a column": (900, 2, 2),
}


def random_forest(rng, n_leaves, n_rounds, n_outputs):
    sizes = np.full(n_rounds * n_outputs, 2 * n_leaves - 1)
    sizes[1] = 1
    starts, sets = np.append(0, np.cumsum(sizes)), {}
    nodes = Nodes.leaves(rng.normal(size=starts[-1]))
    for root, size in zip(starts, sizes, strict=False):
        waiting = [0]
        for left in range(1, size, 2):
            node = root + waiting.pop(rng.integers(min(len(waiting), 40)))
            waiting += [left, left + 1]
            nodes.left[node], nodes.missing_left[node] = left, rng.integers(2)
            nodes.column[node] = column = rng.choice([0, 0, 0, 2, 3, 4])
            if column in N_LEVELS:
                sets[node] = np.flatnonzero(rng.random(N_LEVELS[column] - 1) < 0.4)
                nodes.threshold[node], nodes.n_levels[node] = np.nan, len(sets[node])
            else:
                nodes.threshold[node] = np.inf if rng.random() < 0.03 else round(rng.normal(), 3)
    levels = np.concatenate([[], *(sets[node] for node in sorted(sets))]).astype(np.int32)
    return Forest(rng.normal(size=n_outputs), starts, nodes, levels)


def random_rows(rng, n_rows):
    X = rng.normal(size=(n_rows, 5)).round(3)  # so that many lie on a threshold
    for value in (0, np.inf, -np.inf):
        X[rng.random(X.shape) < 0.05] = value
    for column, n_levels in N_LEVELS.items():
        X[:, column] = rng.integers(n_levels, size=n_rows)
    return np.where(rng.random(X.shape) < 0.1, np.nan, X)


def as_table(X):
    return open_source(X).numeric_table()


@pytest.fixture(scope="module", params=SHAPES)
def forest(request):
    return random_forest(np.random.default_rng(1), *SHAPES[request.param])


@pytest.mark.parametrize("n_rows", [1, 33, 5003])
def test_both_engines_equal_a_naive_walk(forest, n_rows, rng):
    X = random_rows(rng, n_rows)
    expected = walked_scores(forest, X)
    for rows in (X, as_table(X), as_table(np.asfortranarray(X)), as_table(sparse.csr_array(X))):
        np.testing.assert_array_equal(predict(forest, rows, None, forest.n_rounds, 3), expected)


def test_stages_equal_the_first_rounds(forest, rng):
    X, offset = random_rows(rng, 700), rng.normal(size=(1, 700))
    stages = list(predict_stages(forest, as_table(X), offset, 2))
    assert len(stages) == forest.n_rounds
    for n_rounds in (1, forest.n_rounds):
        expected = walked_scores(forest.first_rounds(n_rounds), X) + offset
        np.testing.assert_allclose(stages[n_rounds - 1], expected, atol=1e-12)
        for rows in (X, as_table(X)):
            found = predict(forest, rows, offset, n_rounds, 1)
            np.testing.assert_array_equal(found, stages[n_rounds - 1])


def test_each_rows_leaf_is_found(forest, rng):
    X = random_rows(rng, 300)
    expected = np.full((300, forest.n_trees), LEAF)
    for tree in range(forest.n_trees):
        for node, rows, _ in leaves(forest, tree, X):
            expected[rows, tree] = node - forest.starts[tree]
    np.testing.assert_array_equal(find_leaves(forest, as_table(X), 2), expected)


def test_threads_do_not_change_a_prediction(rng):
    forest, table = random_forest(rng, 31, 30, 1), as_table(random_rows(rng, 60_000))
    np.testing.assert_array_equal(*(predict(forest, table, None, 30, n_jobs) for n_jobs in (1, 7)))
