"""Data and comparisons that many tests share."""

import numpy as np
from sklearn.base import is_classifier

from hgbt.model.forest import ALL_OUTPUTS, LEAF, LEVELS
from tests.seams import forest_of


def target(Model, signal):
    """Return the signal itself for a regressor, and its upper half for a classifier."""
    signal = np.asarray(signal, float)
    if not is_classifier(Model()):
        return signal
    upper = signal > np.median(signal)
    return (upper if upper.any() else signal == signal.max()).astype(int)


def sample(Model, n_rows=400, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, target(Model, X[:, 0] + X[:, 1] * X[:, -1] + 0.5 * rng.normal(size=n_rows))


def scores(model, X, **arguments):
    method = model.decision_function if is_classifier(model) else model.predict
    return method(X, **arguments)


def assert_same_forest(first, second):
    first, second = forest_of(first), forest_of(second)
    np.testing.assert_array_equal(first.baseline, second.baseline)
    np.testing.assert_array_equal(first.starts, second.starts)
    np.testing.assert_array_equal(first.levels, second.levels)
    np.testing.assert_array_equal(first.round_starts, second.round_starts)
    for name, ours, theirs in zip(first.nodes._fields, first.nodes, second.nodes, strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=name)


def coded(model, X):
    """Replace the levels in an array by the codes that the model's forest knows them by."""
    X, unlisted = np.array(X, float), model.unlisted_codes_
    for column, levels in model.categories_.items():
        codes, other = {level: code for code, level in enumerate(levels)}, unlisted[column]
        X[:, column] = [x if np.isnan(x) else codes.get(x, other) for x in X[:, column]]
    return X


def visit(forest, tree, X):
    """Walk a tree naively. Yield each node, the rows that reach it and the columns above it."""
    nodes, root, level_starts = forest.nodes, forest.starts[tree], forest.level_starts
    waiting = [(root, np.arange(len(X)), ())]
    while waiting:
        node, rows, path = waiting.pop()
        yield node, rows, path
        if nodes.kind[node] != LEAF:
            values, threshold = X[rows, nodes.column[node]], nodes.threshold[node]
            levels = forest.levels[level_starts[node] : level_starts[node + 1]]
            is_left = np.isin(values, levels) if nodes.kind[node] == LEVELS else values <= threshold
            is_left[np.isnan(values)] = nodes.missing_left[node]
            left, path = root + nodes.left[node], (*path, int(nodes.column[node]))
            waiting += [(left, rows[is_left], path), (left + 1, rows[~is_left], path)]


def leaves(forest, tree, X):
    return (found for found in visit(forest, tree, X) if forest.nodes.kind[found[0]] == LEAF)


def walked_scores(forest, X):
    """Return raw scores of shape (n_outputs, n_rows)."""
    result = np.repeat(forest.baseline[:, None], len(X), axis=1)
    vectors = dict(zip(np.flatnonzero(forest.has_vector), forest.vectors, strict=True))
    for tree, output in enumerate(forest.outputs):
        for node, rows, _ in leaves(forest, tree, X):
            if output == ALL_OUTPUTS:
                result[:, rows] += vectors[node][:, None]
            else:
                result[output, rows] += forest.nodes.value[node]
            terms = forest.terms.take(forest.terms.node == node)
            for _, column, centre, slope, low, high, _ in zip(*terms, strict=True):
                values = X[rows, column].clip(low, high)
                result[output, rows] += slope * np.nan_to_num(values - centre)
    return result
