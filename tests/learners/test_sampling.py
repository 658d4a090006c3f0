import numpy as np
import pytest
from scipy.special import expit

from hgbt import HistGBRegressor
from tests.seams import forest_of
from tests.support import assert_same_forest, leaves, sample, scores, visit

pytestmark = pytest.mark.kernels

N_ROWS, N_ROUNDS = 400, 600
SAMPLERS = {
    "goss": {"sampling": "goss", "top_rate": 0.2, "other_rate": 0.1},
    "mvs": {"sampling": "mvs", "subsample": 0.3},
    "uniform": {"sampling": "uniform", "subsample": 0.3},
}


def sampled_sums(gradients, hessians, **options):
    """Return each round's sampled sums, read off a leaf's value -G/(H + l2) under two l2."""
    X, values, l2 = np.zeros((len(gradients), 1)), [], hessians.sum()
    for penalty in (0, l2):
        model = HistGBRegressor(lambda y, raw: (gradients, hessians), max_iter=N_ROUNDS, **options)
        model.set_params(learning_rate=1, l2_regularization=penalty, random_state=0)
        values.append(forest_of(model.fit(X, X[:, 0])).nodes.value)
    hessian_sums = l2 * values[1] / (values[0] - values[1])
    return -values[0] * hessian_sums, hessian_sums


def drawn_rows(gradients, **options):
    """Mark the rows that each round saw. Each gets a leaf, whose value is then its own."""
    options |= {"max_leaf_nodes": None, "min_samples_leaf": 1, "max_bins": len(gradients)}
    hessians = 1 + np.arange(len(gradients)) * 1e-4
    model = HistGBRegressor(lambda y, raw: (gradients, hessians), max_iter=40, **options)
    X = np.arange(len(gradients), dtype=float)[:, None]
    forest = forest_of(model.set_params(learning_rate=1, random_state=0).fit(X, X[:, 0]))
    is_drawn = np.zeros((40, len(X)), bool)
    for tree in range(40):
        for node, rows, _ in leaves(forest, tree, X):
            own = -gradients[rows] / hessians[rows]
            is_drawn[tree, rows] = np.isclose(own, forest.nodes.value[node], rtol=1e-7, atol=0)
    return is_drawn


@pytest.mark.parametrize("is_tied", [False, True], ids=["distinct", "two magnitudes"])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_sampled_sums_of_gradients_and_hessians_are_unbiased(sampler, is_tied, rng):
    gradients = rng.choice([0.8, -0.2], N_ROWS) if is_tied else rng.normal(1, 1, N_ROWS)
    hessians = expit(3 * gradients) + rng.random(N_ROWS)
    found = sampled_sums(gradients, hessians, **SAMPLERS[sampler])
    for sums, terms in zip(found, [gradients, hessians], strict=True):
        assert sums.std() > 0.01 * terms.sum()
        assert abs(sums.mean() - terms.sum()) < 4 * sums.std() / np.sqrt(N_ROUNDS)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_sampler_draws_its_share_by_its_own_rule(sampler, rng):
    gradients = np.linspace(0.05, 4, N_ROWS) ** 2 * rng.choice([-1, 1], N_ROWS)
    chances = drawn_rows(gradients, **SAMPLERS[sampler]).mean(axis=0)
    assert chances.mean() == pytest.approx(0.3, abs=0.015)
    fifths = chances.reshape(5, -1).mean(axis=1)
    if sampler == "mvs":
        assert (np.diff(fifths) > -0.02).all() and fifths[-1] > 3 * fifths[0]
    else:
        expected = [0.125] * 4 + [1] if sampler == "goss" else [0.3] * 5
        np.testing.assert_allclose(fifths, expected, atol=0.04)


def test_goss_samples_even_at_a_low_learning_rate(Model):
    X, y = sample(Model, 1000)
    options = {"learning_rate": 0.01, "max_iter": 50, "sampling": "goss"}
    first, again, other = (Model(**options, random_state=seed).fit(X, y) for seed in (0, 0, 1))
    assert_same_forest(first, again)
    assert np.abs(scores(first, X) - scores(other, X)).max() > 1e-3


def test_rates_at_their_ends_mean_no_sampling_or_uniform_sampling(Model):
    def fit(**options):
        return Model(max_iter=4, random_state=0, **options).fit(*sample(Model))

    assert_same_forest(fit(sampling="goss", top_rate=1), fit())
    assert_same_forest(fit(sampling="mvs", subsample=1), fit())
    uniform = fit(sampling="uniform", subsample=0.5)
    assert_same_forest(fit(sampling="goss", top_rate=0, other_rate=0.5), uniform)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
@pytest.mark.parametrize("sampling", ["mvs", "uniform"])
def test_an_empty_sample_or_a_perfect_fit_adds_nothing(sampling, loss):
    X, y = sample(HistGBRegressor, 50)
    model = HistGBRegressor(loss, max_iter=3, sampling=sampling, random_state=0)
    np.testing.assert_array_equal(model.fit(X, np.full(50, 2.0)).predict(X), 2)
    np.testing.assert_array_equal(
        model.set_params(subsample=1e-9).fit(X, y).predict(X), model.predict(X, n_iter=0)
    )


@pytest.mark.parametrize("parameter", ["max_features", "max_features_per_tree"])
def test_features_are_drawn_for_each_node_or_for_each_tree(parameter, rng):
    X = rng.normal(size=(500, 8))
    model = HistGBRegressor(max_iter=40, learning_rate=0.01, random_state=0, **{parameter: 0.25})
    forest = forest_of(model.fit(X, X.sum(axis=1) + 5 * X[:, 0]))
    used = [{c for *_, path in visit(forest, tree, X) for c in path} for tree in range(40)]
    assert set().union(*used) == set(range(8))
    assert 3 < np.count_nonzero(forest.nodes.column[forest.starts[:-1]] == 0) < 20
    assert (max(map(len, used)) == 2) == (parameter == "max_features_per_tree")
