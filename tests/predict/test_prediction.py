"""Every engine against a naive walk, on random forests that no fit need produce."""

import numpy as np
import pytest
from scipy import sparse, special

from hgbt.model.forest import THRESHOLD, Forest, Nodes
from hgbt.model.link import RAW, Link
from hgbt.predict import tiles
from hgbt.predict.engines import find_leaves, predict, predict_rows, predict_stages
from hgbt.table.sources import open_source
from tests.forests import irregular_forest, random_forest, random_rows
from tests.support import leaves, walked_scores

pytestmark = pytest.mark.kernels

SHAPES = {
    "no splits": (1, 3, 1),
    "stumps": (2, 40, 1),
    "usual": (31, 12, 3),
    "too many values for registers": (33, 20, 1),
    "as many leaves as a byte numbers": (256, 2, 1),
    "one more": (257, 2, 1),
    "hundreds of thresholds a column": (900, 2, 2),
}


def as_table(X):
    return open_source(X).numeric_table()


@pytest.fixture(scope="module", params=SHAPES)
def forest(request):
    return random_forest(np.random.default_rng(1), *SHAPES[request.param])


@pytest.fixture(params=["replay", "descent"])
def engine(request, monkeypatch):
    if request.param == "descent":
        monkeypatch.setattr(tiles, "MAX_LEAVES", 0)


def raw(scores):
    return scores.T.squeeze(1) if len(scores) == 1 else scores.T


@pytest.mark.parametrize("n_rows", [1, 33, 5003])
def test_every_engine_equals_a_naive_walk(forest, engine, n_rows, rng):
    X = random_rows(rng, n_rows)
    expected = raw(walked_scores(forest, X))
    np.testing.assert_array_equal(predict_rows(forest, X, None, forest.n_rounds, RAW), expected)
    for rows in (X, np.asfortranarray(X), sparse.csr_array(X)):
        found = predict(forest, as_table(rows), None, forest.n_rounds, RAW, 3)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("n_thresholds", [1, 2, 3, 8, 16, 17, 63, 64, 65, 240, 253, 254, 255, 509])
def test_each_threshold_of_a_column_divides_the_rows(n_thresholds, rng):
    thresholds = np.tile(np.arange(n_thresholds) - 2.0, 2)
    nodes = Nodes.leaves(rng.normal(size=3 * len(thresholds)))
    nodes.left[::3], nodes.column[::3], nodes.threshold[::3] = 1, 1, thresholds
    nodes.kind[::3] = THRESHOLD
    nodes.missing_left[: 3 * n_thresholds] = 1
    forest = Forest.layered(
        np.zeros(1), 3 * np.arange(len(thresholds) + 1), nodes, np.empty(0, np.int32)
    )
    values = np.append(np.arange(-3, n_thresholds, 0.5), [np.nan, np.inf, -np.inf])
    X = np.column_stack([values[::-1], values, values[::-1]])
    for rows in (X, X.astype(np.float32), sparse.csr_array(X), sparse.csr_array(X, dtype="f4")):
        found = predict(forest, as_table(rows), None, forest.n_rounds, RAW, 1)
        np.testing.assert_array_equal(found, raw(walked_scores(forest, X)))


def test_stages_equal_the_first_rounds(forest, engine, rng):
    X, offset = random_rows(rng, 700), rng.normal(size=(1, 700))
    stages = list(predict_stages(forest, as_table(X), offset, RAW, 2))
    assert len(stages) == forest.n_rounds
    for n_rounds in (1, forest.n_rounds):
        stage = stages[n_rounds - 1]
        expected = walked_scores(forest.first_rounds(n_rounds), X) + offset
        np.testing.assert_allclose(stage, raw(expected), atol=1e-12)
        np.testing.assert_array_equal(predict_rows(forest, X, offset, n_rounds, RAW), stage)
        np.testing.assert_array_equal(predict(forest, as_table(X), offset, n_rounds, RAW, 1), stage)


@pytest.mark.parametrize(
    ("name", "n_outputs", "formula"),
    [
        ("log", 2, np.exp),
        ("logit", 1, lambda scores: special.expit(scores * [-1, 1])),
        ("softmax", 3, lambda scores: special.softmax(scores, axis=1)),
    ],
)
def test_links_follow_their_formulas(name, n_outputs, formula, rng):
    forest, X = random_forest(rng, 8, 4, n_outputs), random_rows(rng, 600)
    offset, link = rng.normal(0, 100, (n_outputs, 600)), Link(name)
    offset[0, :2] = -5000, 5000 if n_outputs != 2 else 705 - walked_scores(forest, X)[0, 1]
    scores = walked_scores(forest, X) + offset
    for found in (
        predict(forest, as_table(X), offset, 4, link, 1),
        predict_rows(forest, X, offset, 4, link),
        link.apply(scores),
    ):
        np.testing.assert_allclose(found, formula(scores.T), rtol=1e-11, atol=1e-290)


def test_each_rows_leaf_is_found(forest, rng):
    X = random_rows(rng, 300)
    expected = np.full((300, forest.n_trees), -1)
    for tree in range(forest.n_trees):
        for node, rows, _ in leaves(forest, tree, X):
            expected[rows, tree] = node - forest.starts[tree]
    np.testing.assert_array_equal(find_leaves(forest, as_table(X), 2), expected)


def test_threads_do_not_change_a_prediction(rng):
    forest, table = random_forest(rng, 31, 30, 1), as_table(random_rows(rng, 60_000))
    one, seven = (predict(forest, table, None, 30, RAW, n_jobs) for n_jobs in (1, 7))
    np.testing.assert_array_equal(one, seven)


@pytest.mark.parametrize("is_linear", [False, True])
@pytest.mark.parametrize("n_outputs", [1, 2, 4])
def test_any_rounds_and_leaves_equal_a_naive_walk(n_outputs, is_linear, engine):
    rng = np.random.default_rng(n_outputs)
    forest, X = irregular_forest(rng, n_outputs, is_linear), random_rows(rng, 600)
    offset, link = rng.normal(size=(n_outputs, 600)), Link("log")
    stages = list(predict_stages(forest, as_table(X), offset, link, 2))
    assert len(stages) == forest.n_rounds < forest.n_trees
    for n_rounds, stage in enumerate(stages, 1):
        expected = np.exp(walked_scores(forest.first_rounds(n_rounds), X) + offset)
        np.testing.assert_allclose(stage, raw(expected), rtol=1e-12)
        np.testing.assert_array_equal(predict_rows(forest, X, offset, n_rounds, link), stage)
        np.testing.assert_array_equal(
            predict(forest, as_table(X), offset, n_rounds, link, 1), stage
        )
