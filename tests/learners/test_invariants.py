"""What holds for any table and any mix of parameters."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_squared_error

from hgbt import HistGBClassifier, HistGBRegressor, load
from hgbt.learners.cpu import fixed_point, learner
from tests.seams import forest_of
from tests.support import assert_same_forest, coded, leaves, sample, scores, visit, walked_scores

pytestmark = pytest.mark.kernels

LOSSES = [
    {},
    {"loss": "poisson"},
    {"loss": "gamma"},
    {"loss": "tweedie"},
    {"loss": "huber"},
    {"loss": "absolute_error"},
    {"loss": "quantile", "quantile": [0.1, 0.9]},
]


@dataclass
class Case:
    model: HistGBRegressor | HistGBClassifier
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None

    def refit(self, X=None, **changes):
        X = self.X if X is None else X
        return clone(self.model).set_params(**changes).fit(X, self.y, self.weights)


def random_table(rng, n_rows, n_levels, n_rare):
    def seldom(share, values):
        return np.where(rng.random(n_rows) < share, values, 0)

    X = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.integers(5, size=n_rows),
            rng.normal(size=n_rows) + seldom(0.2, np.nan),
            rng.integers(n_levels, size=n_rows),
            seldom(0.05, rng.normal(size=n_rows)),
            seldom(0.03, np.nan),
            np.eye(30)[rng.integers(30, size=n_rows)],
            rng.integers(2, size=(n_rows, 5)),
            (rng.random((n_rows, n_rare)) < 0.04) * rng.integers(1, 4, (n_rows, 1)),
        ]
    )
    known = np.nan_to_num(X, nan=1)
    signal = known[:, [0, 2, 4, 5, 8, 37, -1]] @ [1, 0.5, 3, 1, 2, 1, 1] + np.sin(known[:, 3])
    return X, signal + 0.3 * rng.normal(size=n_rows)


@pytest.fixture(scope="module", params=range(36))
def case(request):
    rng = np.random.default_rng(request.param)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows = [37, 301, 2500, 9001][request.param % 4]
    X, signal = random_table(rng, n_rows, pick(3, 30, 600), pick(1, 100))
    options = {
        "max_iter": 4,
        "max_leaf_nodes": pick(4, 31, 300),
        "max_depth": pick(None, None, 4),
        "min_samples_leaf": pick(1, 5, 20),
        "max_bins": pick(255, 255, 16, 1000),
        "categorical_features": pick(None, [3], [1, 3]),
        "sampling": pick(None, None, None, "goss", "mvs", "uniform"),
        "max_features": pick(1.0, 1.0, 0.5),
        "max_features_per_tree": pick(1.0, 1.0, 0.7),
        "l1_regularization": pick(0, 0, 1),
        "l2_regularization": pick(0, 1),
        "grow_policy": pick("leafwise", "depthwise"),
        "interaction_cst": pick(None, None, "pairwise", [[0, 1], [2, 3, 4]]),
        "early_stopping": pick(False, False, True),
        "random_state": 0,
        "n_jobs": 1,
    }
    if n_classes := pick(0, 0, 0, 2, 2, 3, 6):
        model, y = HistGBClassifier(**options), signal.argsort().argsort() * n_classes // n_rows
    else:
        options |= pick(*LOSSES) | {"monotonic_cst": pick(None, {0: 1, 4: -1})}
        model, y = HistGBRegressor(**options), np.exp(signal / 4)
    weights = pick(None, rng.lognormal(size=n_rows))
    return Case(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("n_jobs", [2, 7])
def test_threads_do_not_change_a_bit(case, n_jobs):
    other = case.refit(n_jobs=n_jobs)
    assert_same_forest(other, case.model)
    np.testing.assert_array_equal(other.train_score_, case.model.train_score_)
    np.testing.assert_array_equal(other.validation_score_, case.model.validation_score_)


@pytest.mark.parametrize(
    ("hold", "bundles"),
    [(sparse.csr_array, True), (sparse.csc_array, False), (pd.DataFrame, False)],
    ids=["sparse", "sparse unbundled", "frame unbundled"],
)
def test_storage_does_not_change_a_bit(case, hold, bundles):
    other = case.refit(hold(case.X), bundle_features=bundles)
    assert_same_forest(other, case.model)
    np.testing.assert_array_equal(scores(other, hold(case.X)), scores(case.model, case.X))


def test_evicted_histograms_are_rebuilt_exactly(case, monkeypatch):
    monkeypatch.setattr(learner, "POOL_BYTES", 0)
    assert_same_forest(case.refit(n_jobs=2), case.model)


def test_every_way_to_predict_agrees(case, tmp_path):
    model, X = case.model, case.X[:500]
    expected = model.predict(X)
    np.testing.assert_array_equal(model.predict(X[:3]), expected[:3])
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), expected)
    if is_classifier(model):
        shares = model.predict_proba(X)
        np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-14)
        np.testing.assert_array_equal(shares.argmax(axis=1), expected)


def test_trees_keep_to_their_limits(case):
    model = case.refit(early_stopping=False) if case.model.early_stopping else case.model
    forest, X = forest_of(model), coded(model, case.X)
    weights = np.ones(len(X)) if case.weights is None else case.weights
    for tree in range(forest.n_trees):
        found = list(leaves(forest, tree, X))
        assert len(found) <= model.max_leaf_nodes
        for _, rows, path in found:
            assert len(rows) >= min(model.min_samples_leaf, len(X))
            assert len(path) <= (model.max_depth or np.inf)
        reached = {node: weights[rows].sum() for node, rows, _ in visit(forest, tree, X)}
        np.testing.assert_allclose(forest.nodes.weight[list(reached)], list(reached.values()))


@pytest.mark.parametrize("sampling", [None, "goss"])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_scores_in_training_equal_predictions(sampling, n_jobs, rng):
    X, y = random_table(rng, 6000, 40, 100)
    seen = []

    def squared_error(y, raw):
        seen.append(raw)
        return raw - y, np.ones_like(y)

    options = {"sampling": sampling, "n_jobs": n_jobs, "categorical_features": [3]}
    model = HistGBRegressor(squared_error, max_iter=5, **options).fit(X, y)
    np.testing.assert_array_equal(seen[-1], model.predict(X, n_iter=4))
    np.testing.assert_array_equal(
        model.predict(X), walked_scores(forest_of(model), coded(model, X))[0]
    )


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_recorded_losses_are_those_of_the_predictions(n_classes, rng):
    X, y = random_table(rng, 4000, 40, 100)
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    weights, Model = rng.lognormal(size=len(y)), HistGBClassifier if n_classes else HistGBRegressor
    train, held = slice(3000), slice(3000, None)
    model = Model(max_iter=5, categorical_features=[3], sampling="mvs", random_state=0)
    validation = {"X_val": X[held], "y_val": y[held], "sample_weight_val": weights[held]}
    model.fit(X[train], y[train], weights[train], **validation)
    for rows, recorded in [(train, model.train_score_), (held, model.validation_score_)]:
        if n_classes:
            loss = log_loss(y[rows], model.predict_proba(X[rows]), sample_weight=weights[rows])
        else:
            predicted = model.predict(X[rows])
            loss = mean_squared_error(y[rows], predicted, sample_weight=weights[rows]) / 2
        assert -recorded[model.n_iter_] == pytest.approx(loss, rel=1e-10)


@pytest.mark.parametrize("n_jobs", [1, 7])
@pytest.mark.parametrize("bundles", [True, False])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_counts_summed_apart_give_the_same_trees(loss, bundles, n_jobs, rng, monkeypatch):
    X, signal = random_table(rng, 9000, 30, 100)
    options = {"categorical_features": [3], "bundle_features": bundles, "n_jobs": n_jobs}
    model, y = HistGBRegressor(loss, max_iter=3, **options), np.exp(signal / 4)
    packed = clone(model).fit(X, y)
    monkeypatch.setattr(fixed_point, "MIN_ROW_BITS", 64)
    apart = model.fit(X, y)
    np.testing.assert_array_equal(forest_of(apart).nodes.weight, forest_of(packed).nodes.weight)
    np.testing.assert_allclose(apart.predict(X), packed.predict(X), rtol=1e-7)


@pytest.mark.parametrize("max_bins", [255, 12])
@pytest.mark.parametrize("options", [*LOSSES, "two classes", "three classes"], ids=str)
def test_integer_weights_equal_repeated_rows(options, max_bins, rng):
    X, signal = sample(HistGBRegressor, 300)
    X[::7, 1] = np.nan
    counts, shared = rng.integers(4, size=len(X)), {"max_iter": 6, "min_samples_leaf": 1}
    if isinstance(options, str):
        model = HistGBClassifier(**shared, max_bins=max_bins)
        y = np.digitize(signal, [0] if options == "two classes" else [-0.5, 0.5])
    else:
        model, y = HistGBRegressor(**shared, max_bins=max_bins, **options), np.exp(signal / 2)
        model.set_params(calibrate_intervals=False)  # whose folds draw rows, not weights
    weighted = clone(model).fit(X, y, counts)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    kept = X[counts > 0]
    np.testing.assert_allclose(scores(weighted, kept), scores(repeated, kept), rtol=1e-6, atol=1e-9)


def test_the_order_of_rows_does_not_change_a_bit(Model, rng):
    X, y = sample(Model, 3000)
    order = rng.permutation(len(y))
    assert_same_forest(Model(max_iter=5).fit(X, y), Model(max_iter=5).fit(X[order], y[order]))


@pytest.mark.parametrize("n_columns", [1, 15, 16, 17, 33, 130])
@pytest.mark.parametrize("n_values", [2, 5, 300])
def test_every_column_is_searched_whatever_the_width(n_columns, n_values, rng):
    X = rng.integers(n_values, size=(1200, n_columns))
    model = HistGBRegressor(max_iter=1, max_leaf_nodes=2).fit(X, X.squeeze())
    forest = forest_of(model)
    np.testing.assert_array_equal(forest.nodes.column[forest.starts[:-1]], np.arange(n_columns))
