import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from hgbt import HistGBClassifier, HistGBRegressor
from tests.seams import forest_of
from tests.support import coded, leaves, scores, target

pytestmark = pytest.mark.kernels

LOSSES = {
    name: (HistGBRegressor, {"loss": name})
    for name in ("squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie")
} | {
    "quantile": (HistGBRegressor, {"loss": "quantile", "quantile": 0.8}),
    "quantiles": (HistGBRegressor, {"loss": "quantile", "quantile": [0.2, 0.8]}),
    "function": (HistGBRegressor, {"loss": lambda y, raw: (np.tanh(raw - y), 1.0)}),
    "log_loss": (HistGBClassifier, {}),
}
EXTRAS = [{}, {"sampling": "goss", "l1_regularization": 0.1}, {"sampling": "mvs", "max_depth": 6}]


def wavy_table(Model, rng):
    """Return two numeric columns with gaps, a categorical, and twelve that share a bundle."""
    numbers, slots = rng.normal(size=(1500, 2)), np.eye(12)[rng.integers(12, size=1500)]
    X = np.column_stack([numbers, rng.integers(8, size=1500), slots * rng.normal(size=(1500, 1))])
    signal = np.sin(3 * X[:, :5]).sum(axis=1) + X[:, 0] * np.cos(X[:, 2]) - X[:, 3] + X[:, 0] / 2
    X[:, :2][rng.random((1500, 2)) < 0.1] = np.nan
    return X, target(Model, np.exp((signal + rng.normal(size=1500)) / 3))


@pytest.mark.parametrize("extras", EXTRAS, ids=["plain", "goss", "mvs"])
@pytest.mark.parametrize("loss", LOSSES)
def test_predictions_never_run_against_a_monotone_constraint(loss, extras, rng):
    Model, options = LOSSES[loss]
    X, y = wavy_table(Model, rng)
    directions = {0: 1, 1: -1, 3: -1}
    model = Model(**options, **extras, monotonic_cst=directions, categorical_features=[2])
    model.set_params(max_iter=12, learning_rate=0.5, min_samples_leaf=5, random_state=0)
    assert model.fit(sparse.csr_array(X), y, rng.lognormal(size=1500)).feature_bundles_
    for column, direction in directions.items():
        grid = X[:60].repeat(41, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 41), 60)
        rises = direction * np.diff(scores(model, grid).reshape(60, 41, -1), axis=1)
        assert rises.min() >= 0 and rises.max() > 0


@pytest.mark.parametrize("extras", EXTRAS[:2], ids=["plain", "goss"])
@pytest.mark.parametrize(
    ("constraint", "allows"),
    [
        ([[0, 1], [2]], lambda used: used <= {0, 1} or used == {2} or min(used) > 2),
        ([{0, 3}, (3, 2, 1), range(4, 15)], lambda u: u <= {0, 3} or u <= {1, 2, 3} or min(u) > 3),
        ("pairwise", lambda used: len(used) <= 2),
        ("no_interactions", lambda used: len(used) == 1),
    ],
    ids=["apart", "overlapping", "pairwise", "none"],
)
def test_columns_on_a_path_may_interact(Model, constraint, allows, extras, rng):
    X, y = wavy_table(Model, rng)
    model = Model(interaction_cst=constraint, categorical_features=[2], max_iter=25, **extras)
    forest, X = forest_of(model.set_params(random_state=0).fit(X, y)), coded(model, X)
    paths = {frozenset(path) for tree in range(25) for *_, path in leaves(forest, tree, X)}
    assert all(map(allows, paths))
    assert {0, 1, 2} <= set().union(*paths)
    assert max(map(len, paths)) > 1 or constraint == "no_interactions"


def test_constraints_take_names_and_skip_no_column(Model, rng):
    X, y = wavy_table(Model, rng)
    X = np.column_stack([np.ones(1500), X[:, :3]])
    frame = pd.DataFrame(X, columns=[*"abcd"]).astype({"d": "category"})
    by_name = Model(max_iter=5, monotonic_cst={"c": -1}, interaction_cst=[["b", "d"]])
    by_place = Model(max_iter=5, monotonic_cst=[0, -1, 0], interaction_cst=[[0, 2]])
    by_place.set_params(categorical_features=[2]).fit(X[:, 1:], y)
    np.testing.assert_array_equal(scores(by_name.fit(frame, y), frame), scores(by_place, X[:, 1:]))


@pytest.mark.parametrize("loss", LOSSES)
def test_no_leaf_passes_the_bound_on_steps(loss, rng):
    Model, options = LOSSES[loss]
    model = Model(**options, max_iter=3, max_delta_step=0.1).fit(*wavy_table(Model, rng))
    assert np.abs(forest_of(model).nodes.value).max() == pytest.approx(0.1 * model.learning_rate)
