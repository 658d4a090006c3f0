import math
import tracemalloc
from itertools import combinations, permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hgbt.explain import blocks, interventional, quadrature
from hgbt.explain.averaging import average_scores
from hgbt.explain.importances import gain_shares, split_counts
from hgbt.explain.shapley import expected_scores, interaction_values, mean_scores, shap_values
from hgbt.model.features import Features
from hgbt.model.forest import LEAF, LEVELS, THRESHOLD, Forest, Nodes
from hgbt.model.link import RAW
from hgbt.model.statistics import LookUp, Measure, Statistics
from hgbt.predict.engines import predict
from hgbt.table.schema import Schema
from hgbt.table.table import Table

pytestmark = pytest.mark.kernels
N_LEVELS = 6


def random_tree(rng, n_splits, n_columns, is_chain=False, edit=lambda nodes: None):
    """Grow any tree. Column 0 is categorical, and a chain takes the columns in turn."""
    nodes, levels = Nodes.leaves(rng.normal(size=2 * n_splits + 1)), {}
    nodes.weight[0] = 100
    for k in range(n_splits):
        node = 2 * k if is_chain else rng.choice(np.flatnonzero(nodes.kind[: 2 * k + 1] == LEAF))
        nodes.left[node], nodes.missing_left[node] = 2 * k + 1, rng.integers(2)
        nodes.column[node] = k % n_columns if is_chain else rng.integers(n_columns)
        nodes.threshold[node] = -1 if is_chain else rng.integers(N_LEVELS)
        nodes.gain[node] = rng.random()
        nodes.kind[node] = THRESHOLD if nodes.column[node] else LEVELS
        if nodes.column[node] == 0:
            levels[node] = np.sort(rng.choice(N_LEVELS - 1, rng.integers(3), replace=False))
            nodes.threshold[node], nodes.n_levels[node] = np.nan, len(levels[node])
        share = rng.choice([1e-6, 0.02, 0.3, 0.5, 0.98])
        nodes.weight[2 * k + 1 : 2 * k + 3] = nodes.weight[node] * np.array([share, 1 - share])
    codes = np.array([code for node in sorted(levels) for code in levels[node]], np.int32)
    edit(nodes)
    return Forest.layered(np.zeros(1), np.array([0, 2 * n_splits + 1]), nodes, codes)


def random_forest(rng, sizes, n_columns, n_outputs=1):
    trees = [random_tree(rng, n_splits, n_columns) for n_splits in sizes]
    joined = Forest.join(trees)
    return Forest.layered(rng.normal(size=n_outputs), joined.starts, joined.nodes, joined.levels)


def random_rows(rng, n_rows, n_columns):
    X = rng.integers(N_LEVELS, size=(n_rows, n_columns)).astype(float)
    return np.where(rng.random(X.shape) < 0.15, np.nan, X)


def features_of(n_columns, *derived):
    look_ups = [
        LookUp(own, np.empty(0, int), [Measure("mean", np.empty(0), 0.0)]) for own in derived
    ]
    schema = Schema(n_columns, None, {0: list(range(N_LEVELS))}, {}, ())
    return Features(schema, (Statistics({}, look_ups),))


def explain(forest, X, features=None, n_jobs=1, background=None):
    features, table = features or features_of(X.shape[1]), Table.of_array(X)
    background = None if background is None else Table.of_array(background)
    return shap_values(forest, features, table, n_jobs, background=background)[1]


def scores_knowing(forest, X, known):
    """Follow the rows at splits on known columns, and the training weight at the others."""
    nodes = forest.nodes

    def descend(root, node):
        if nodes.kind[node] == LEAF:
            return nodes.value[node]
        left, x = root + nodes.left[node], X[:, nodes.column[node]]
        levels = forest.levels[forest.level_starts[node] : forest.level_starts[node + 1]]
        goes_left = (x <= nodes.threshold[node]) | np.isin(x, levels)
        share = np.where(np.isnan(x), nodes.missing_left[node], goes_left)
        if nodes.column[node] not in known:
            share = nodes.weight[left] / nodes.weight[node] if nodes.weight[node] else 0.5
        return share * descend(root, left) + (1 - share) * descend(root, left + 1)

    scores = np.tile(forest.baseline, (len(X), 1))
    for tree, root in enumerate(forest.starts[:-1]):
        scores[:, tree % forest.n_outputs] += descend(root, root)
    return scores


def scores_mixing(forest, X, known, background):
    """Take the known columns from the rows, and the others from each background row in turn."""
    mixed = np.where(np.isin(np.arange(X.shape[1]), known), X[:, None], background)
    scores = scores_knowing(forest, mixed.reshape(-1, X.shape[1]), range(X.shape[1]))
    return scores.reshape(len(X), len(background), -1).mean(axis=1)


def play(forest, features, X, background=None):
    """Return the players, and the worth of every team of them."""
    origins = list(map(features.origins_of, range(features.n_columns)))
    players, worth = sorted(set(origins)), {}
    for size in range(len(players) + 1):
        for team in map(frozenset, combinations(players, size)):
            known = [i for i, origin in enumerate(origins) if origin in team]
            worth[team] = (
                scores_knowing(forest, X, known)
                if background is None
                else scores_mixing(forest, X, known, background)
            )
    return players, worth


def brute_force(forest, features, X, background=None):
    players, worth = play(forest, features, X, background)
    n = len(players)
    values = np.zeros((len(X), features.schema.n_columns, forest.n_outputs))
    for team, without in worth.items():
        for player in set(players) - team:
            credit = (worth[team | {player}] - without) / (n * math.comb(n - 1, len(team)))
            values[:, player] += credit[:, None] / len(player)
    return values


def brute_force_interactions(forest, features, X):
    players, worth = play(forest, features, X)
    n, n_columns = len(players), features.schema.n_columns
    values = np.zeros((len(X), n_columns, n_columns, forest.n_outputs))

    def add(one, other, credit):
        for first, second in product(one, other):
            values[:, first, second] += credit / (len(one) * len(other))

    for team, without in worth.items():
        for one in set(players) - team:
            alone = worth[team | {one}] - without
            add(one, one, alone / (n * math.comb(n - 1, len(team))))
            for other in set(players) - team - {one}:
                more = worth[team | {one, other}] - worth[team | {other}] - alone
                credit = more / (2 * (n - 1) * math.comb(n - 2, len(team)))
                add(one, other, credit)
                add(one, one, -credit)
    return values


@pytest.mark.parametrize("seed", range(12))
def test_values_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    n_columns, n_outputs = 1 + seed % 6, 1 + seed % 3
    forest = random_forest(rng, rng.permutation([0, 1, 3, 8, 14, 25]), n_columns, n_outputs)
    X = random_rows(rng, 21, n_columns)
    assert_allclose(explain(forest, X), brute_force(forest, features_of(n_columns), X), atol=1e-12)
    assert_allclose(expected_scores(forest), scores_knowing(forest, X, [])[0], atol=1e-12)


def test_a_path_with_every_player_equals_brute_force():
    rng = np.random.default_rng(0)
    for n_columns in (7, 8):
        forest, X = random_tree(rng, n_columns, n_columns, True), random_rows(rng, 9, n_columns)
        expected = brute_force(forest, features_of(n_columns), X)
        assert_allclose(explain(forest, X), expected, atol=1e-13)


def test_derived_columns_play_for_their_origins_which_share_alike():
    rng = np.random.default_rng(0)
    features = features_of(3, (0,), (0,), (0, 1), (0, 1, 2), (1, 2))
    forest, X = random_forest(rng, [20, 20, 5], 8), random_rows(rng, 30, 8)
    assert_allclose(explain(forest, X, features), brute_force(forest, features, X), atol=1e-12)

    gains, counts = np.zeros(3), np.zeros(3, int)
    for node in np.flatnonzero(forest.nodes.is_split):
        origin = list(features.origins_of(forest.nodes.column[node]))
        gains[origin] += forest.nodes.gain[node] / len(origin)
        counts[origin] += 1
    assert_allclose(gain_shares(forest, features), gains / gains.sum())
    assert_array_equal(split_counts(forest, features), counts)


def test_branches_of_no_weight():
    rng = np.random.default_rng(1)

    def starve(nodes):
        nodes.weight[7], nodes.weight[8:] = nodes.weight[6], 0

    forest, X = random_tree(rng, 8, 3, is_chain=True, edit=starve), random_rows(rng, 40, 3)
    assert_allclose(explain(forest, X), brute_force(forest, features_of(3), X), atol=1e-12)


@pytest.mark.parametrize(("depth", "n_columns"), [(40, 40), (40, 7), (41, 41), (300, 300)])
def test_deep_trees_add_up(depth, n_columns):
    rng = np.random.default_rng(depth)
    forest = random_tree(rng, depth, n_columns, is_chain=True)
    X = rng.integers(N_LEVELS, size=(100, n_columns)).astype(float)
    X[:50, 1:][rng.random((50, n_columns - 1)) < 0.05] = -2  # the others go all the way down
    X[:, 0] = N_LEVELS - 1
    scores = predict(forest, Table.of_array(X), None, 1, RAW, 1)
    assert forest.nodes.value[-1] in scores
    assert_allclose(explain(forest, X).sum(axis=(1, 2)) + expected_scores(forest), scores, 1e-8)


def test_threads_blocks_and_batches_change_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng, [30] * 6, 9, 2), random_rows(rng, 701, 9)
    whole = explain(forest, X)
    assert_array_equal(explain(forest, X[5:6]), whole[5:6])
    monkeypatch.setattr(blocks, "THREAD_WORK", 1)
    assert_array_equal(explain(forest, X, n_jobs=3), whole)
    monkeypatch.setattr(blocks, "BATCH_WORK", 1)
    monkeypatch.setattr(blocks, "MOST_SCRATCH", 1)
    assert_array_equal(explain(forest, X, n_jobs=3), whole)


def test_a_rule_taken_in_parts_gives_the_same_values():
    rng = np.random.default_rng(0)
    n_columns = 2 * quadrature.MOST_POINTS + 9

    def keep_last_leaf(nodes):
        nodes.value[:-1], nodes.weight[1::2] = 0, 1
        nodes.weight[::2] = np.arange(n_columns + 1, 0, -1)

    forest = random_tree(rng, n_columns, n_columns, is_chain=True, edit=keep_last_leaf)
    X = np.full((1, n_columns), N_LEVELS - 1.0)
    # With one leaf that counts, a player earns its slope times the product of the others' terms.
    shares = forest.nodes.weight[2::2] / forest.nodes.weight[:-1:2]
    terms = [np.polynomial.Polynomial([share, 1 - share]) for share in shares]
    others = [math.prod(terms[:i] + terms[i + 1 :]).integ()(1) for i in range(n_columns)]
    assert_allclose(explain(forest, X).ravel(), forest.nodes.value[-1] * (1 - shares) * others)


def test_scratch_grows_with_the_depth_and_not_with_its_square():
    def peak(depth):
        forest = random_tree(np.random.default_rng(0), depth, depth, is_chain=True)
        tracemalloc.start()
        try:
            explain(forest, np.ones((1, depth)))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(3)  # loads the kernels
    assert peak(1000) < 5 * peak(250)


@pytest.mark.parametrize("seed", range(12))
def test_interactions_and_interventional_values_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    derived = [(0,), (0, 1), (0, 1, 2)] if seed % 6 in (2, 3) else []
    features = features_of(1 + seed % 6, *derived)
    sizes = rng.permutation([0, 1, 3, 8, 14, 25])
    forest = random_forest(rng, sizes, features.n_columns, 1 + seed % 3)
    X = random_rows(rng, 21, features.n_columns)
    found = interaction_values(forest, features, Table.of_array(X), 1)
    assert_allclose(found, brute_force_interactions(forest, features, X), atol=1e-12)
    assert_array_equal(found, found.swapaxes(1, 2))
    assert_allclose(found.sum(axis=2), explain(forest, X, features), atol=1e-12)

    background = random_rows(rng, [1, 7, 64, 70][seed % 4], features.n_columns)
    found = explain(forest, X, features, background=background)
    assert_allclose(found, brute_force(forest, features, X, background), atol=1e-12)


def test_interactions_on_a_path_with_every_player_and_branches_of_no_weight():
    rng = np.random.default_rng(1)

    def starve(nodes):
        nodes.weight[13], nodes.weight[14:] = nodes.weight[12], 0

    forest, X = random_tree(rng, 9, 7, is_chain=True, edit=starve), random_rows(rng, 20, 7)
    found = interaction_values(forest, features_of(7), Table.of_array(X), 1)
    assert_allclose(found, brute_force_interactions(forest, features_of(7), X), atol=1e-12)


@pytest.mark.parametrize("depth", [17, 40, 64])
def test_a_deep_path_against_a_background(depth):
    rng = np.random.default_rng(depth)
    forest = random_tree(rng, depth, depth, is_chain=True)
    X = np.full((30, depth), N_LEVELS - 1.0)
    differing = [1, depth // 2, depth - 2, depth - 1]
    X[:, differing] = rng.choice([-2, 1], (30, 4), p=[0.3, 0.7])
    # Where the rows agree, a column earns nothing, and it may as well be known throughout.
    expected = np.zeros((10, depth, 1))
    for order in permutations(differing):
        worth = [scores_mixing(forest, X[:10], order[:size], X[10:]) for size in range(5)]
        expected[:, order] += np.diff(worth, axis=0).swapaxes(0, 1) / 24
    assert_allclose(explain(forest, X[:10], background=X[10:]), expected, atol=1e-13)

    X[:, 1:][rng.random((30, depth - 1)) < 0.2] = -2
    scores = predict(forest, Table.of_array(X), None, 1, RAW, 1)
    base = mean_scores(forest, Table.of_array(X), 1)
    assert_allclose(explain(forest, X, background=X).sum(axis=(1, 2)) + base, scores, atol=1e-13)


def test_a_path_of_too_many_players_takes_no_background_but_has_interactions():
    rng = np.random.default_rng(0)
    forest, X = random_tree(rng, 70, 70, is_chain=True), random_rows(rng, 3, 70)
    with pytest.raises(ValueError, match=r"reads 70 columns.*max_depth=64"):
        explain(forest, X, background=X)
    found = interaction_values(forest, features_of(70), Table.of_array(X), 1)
    assert_allclose(found.sum(axis=2), explain(forest, X), atol=1e-12)


def test_grouping_threads_and_batches_change_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng, [30] * 6, 9, 2), random_rows(rng, 2100, 9)
    features, table = features_of(9), Table.of_array(X[:100])
    assert len(X) > interventional.MOST_ROWS
    whole, pairs = explain(forest, X, background=X), interaction_values(forest, features, table, 1)
    assert_allclose(whole.sum(axis=1).mean(axis=0), 0, atol=1e-13)
    assert_array_equal(explain(forest, X[2050:2051], background=X), whole[2050:2051])
    monkeypatch.setattr(blocks, "THREAD_WORK", 1)
    monkeypatch.setattr(blocks, "BATCH_WORK", 1)
    assert_array_equal(explain(forest, X, n_jobs=3, background=X), whole)
    monkeypatch.setattr(blocks, "MOST_SCRATCH", 1)
    assert_array_equal(explain(forest, X[:50], n_jobs=3, background=X), whole[:50])
    assert_array_equal(interaction_values(forest, features, table, 3), pairs)


@pytest.mark.parametrize("known", [[0], [2], [0, 3], [1, 2], [5]])
def test_mean_scores_with_some_columns_known_equal_a_plain_recursion(known):
    rng = np.random.default_rng(known)
    forest, X = random_forest(rng, [0, 1, 3, 8, 14, 25], 5, 2), random_rows(rng, 530, 6)
    found = average_scores(forest, features_of(6), Table.of_array(X), known, 1)
    assert_allclose(found, scores_knowing(forest, X, known), atol=1e-13)
