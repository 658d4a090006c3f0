import numpy as np
import pytest
from scipy.special import expit, huber, softmax
from sklearn import metrics

from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.jit.team import lone_team
from hgbt.losses.classification import Logistic, Softmax
from hgbt.losses.log_link import Gamma, Poisson, Tweedie
from hgbt.losses.regression import Huber, Quantile, SquaredError
from hgbt.numeric.sums import padded
from hgbt.table.labels import Labels
from tests.support import sample

pytestmark = pytest.mark.kernels


def half_deviance(power):
    link = np.exp if power else np.asarray
    return lambda y, raw, w: (
        metrics.mean_tweedie_deviance(y, link(raw[0]), sample_weight=w, power=power) / 2
    )


LOSSES = {  # each with its mean by another library
    "squared error": (SquaredError, half_deviance(0)),
    "poisson": (Poisson, half_deviance(1)),
    "tweedie": (lambda: Tweedie(1.3), half_deviance(1.3)),
    "gamma": (Gamma, half_deviance(2)),
    "absolute error": (
        lambda: Quantile([0.5], slope=2.0),
        lambda y, raw, w: metrics.mean_absolute_error(y, raw[0], sample_weight=w),
    ),
    "quantile": (
        lambda: Quantile([0.8]),
        lambda y, raw, w: metrics.mean_pinball_loss(y, raw[0], sample_weight=w, alpha=0.8),
    ),
    "huber": (lambda: Huber(0.7), lambda y, raw, w: np.average(huber(0.7, y - raw[0]), weights=w)),
    "logistic": (Logistic, lambda y, raw, w: metrics.log_loss(y, expit(raw[0]), sample_weight=w)),
    "softmax": (
        lambda: Softmax(3),
        lambda y, raw, w: metrics.log_loss(y, softmax(raw.T, axis=1), sample_weight=w),
    ),
}
STEP = 1e-6


def set_up(name, rng, n_rows):
    loss = LOSSES[name][0]()
    y = rng.lognormal(size=n_rows)
    if name in ("logistic", "softmax"):
        y = np.arange(n_rows) % max(2.0, loss.n_outputs)
    labels = Labels(y[None], rng.uniform(0.5, 2, n_rows))
    return loss, labels, rng.normal(size=(loss.n_outputs, n_rows))


def mean_loss(loss, labels, raw):
    return loss.bind_mean(labels, raw, lone_team())()


def derivatives(loss, labels, raw):
    grad_hess = np.zeros((len(raw), padded(2 * labels.n_rows)))
    loss.bind_gradients(labels, raw, grad_hess, lone_team())()
    return grad_hess[:, : 2 * labels.n_rows].reshape(*raw.shape, 2).transpose(2, 0, 1)


@pytest.mark.parametrize("name", LOSSES)
def test_the_mean_loss_is_the_usual_one(name, rng):
    loss, labels, raw = set_up(name, rng, 2501)
    expected = LOSSES[name][1](labels.y[0], raw, labels.weights)
    assert mean_loss(loss, labels, raw) - loss.floor(labels) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("name", LOSSES)
def test_derivatives_match_finite_differences(name, rng):
    loss, labels, raw = set_up(name, rng, 13)
    gradients, hessians = derivatives(loss, labels, raw)
    for place in np.ndindex(raw.shape):
        above, below = raw.copy(), raw.copy()
        above[place] += STEP
        below[place] -= STEP
        rise = (mean_loss(loss, labels, above) - mean_loss(loss, labels, below)) / (2 * STEP)
        assert gradients[place] == pytest.approx(rise * labels.total_weight, abs=1e-6)
        bend = (derivatives(loss, labels, above) - derivatives(loss, labels, below))[0] / (2 * STEP)
        # Where leaves are refitted, the hessian only stands for the weight.
        expected = labels.weights[place[1]] if len(loss.leaf_quantiles) else bend[place]
        assert hessians[place] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("name", LOSSES)
def test_no_constant_beats_the_baseline(name, has_offset, rng):
    loss, labels, raw = set_up(name, rng, 500)
    offset = (raw + 3) * has_offset
    labels = Labels(labels.y, labels.weights, offset if has_offset else None)
    best = loss.baseline(labels, lone_team())[:, None] + offset
    for nudge in [*np.eye(len(raw)), *-np.eye(len(raw))]:
        assert mean_loss(loss, labels, best + 1e-3 * nudge[:, None]) > mean_loss(loss, labels, best)


@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_saturated_scores_give_finite_losses_and_derivatives(name, rng):
    loss, labels, raw = set_up(name, rng, 60)
    assert np.isfinite(mean_loss(loss, labels, 1e4 * raw))
    gradients, hessians = derivatives(loss, labels, 1e4 * raw)
    assert (np.abs(gradients) <= labels.weights).all() and (hessians >= 0).all()


@pytest.mark.parametrize(
    ("options", "level"),
    [({"loss": "absolute_error"}, 0.5), ({"loss": "quantile", "quantile": 0.75}, 0.75)],
)
def test_leaves_take_the_weighted_quantile_of_their_rows(options, level, rng):
    group, counts = rng.integers(2, size=5000), rng.integers(1, 4, 5000)
    y = 10 * group + rng.exponential(size=5000)
    model = HistGBRegressor(**options, max_iter=1, learning_rate=1).fit(group[:, None], y, counts)
    own = (y[group == each].repeat(counts[group == each]) for each in (0, 1))
    expected = [np.quantile(values, level, method="averaged_inverted_cdf") for values in own]
    np.testing.assert_allclose(model.predict([[0], [1]]), expected)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_a_robust_loss_learns_a_quarter_that_differs_from_a_constant_rest(loss):
    X = np.arange(400.0)[:, None] // 4
    y = np.where(X[:, 0] < 25, -10, 0)
    np.testing.assert_allclose(HistGBRegressor(loss).fit(X, y).predict(X), y, atol=0.01)


def test_huber_ignores_outliers(rng):
    X = rng.integers(4, size=(2000, 1))
    y = X[:, 0] + rng.normal(size=2000) + 1e6 * (rng.random(2000) < 0.02)
    predicted = HistGBRegressor("huber").fit(X, y).predict([[0], [1], [2], [3]])
    np.testing.assert_allclose(predicted, range(4), atol=0.2)


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_a_constant_target_leaves_another_its_own_scale(loss, rng):
    X = rng.normal(size=(500, 2))
    y = 1e-6 * (X[:, 0] + 1e3 * (rng.random(500) < 0.02))
    model = HistGBRegressor(loss, max_iter=20)
    alone = model.fit(X, y).predict(X)
    together = model.fit(X, np.column_stack([y, np.zeros(500)])).predict(X)
    np.testing.assert_allclose(together, np.column_stack([alone, np.zeros(500)]), rtol=1e-9)


def test_poisson_does_not_overshoot_rare_large_counts(rng):
    X = np.column_stack([np.arange(4000) < 20, rng.normal(size=4000)])
    y = np.where(X[:, 0], 500, rng.poisson(0.02, 4000))
    model = HistGBRegressor("poisson", max_iter=20, learning_rate=0.3).fit(X, y)
    assert max(stage.max() for stage in model.staged_predict(X)) < 600
    assert model.predict(X)[:20].min() > 400


def test_quantiles_come_in_the_given_order_cover_their_share_and_never_cross(rng):
    X, y = sample(HistGBRegressor, 2000)
    model = HistGBRegressor("quantile", quantile=[0.5, 0.05, 0.95, 0.6], max_iter=40)
    model.set_params(calibrate_intervals=False).fit(X, y)  # so they fit the training rows
    covered = (y[:, None] <= model.predict(X)).mean(axis=0)
    np.testing.assert_allclose(covered, model.quantile, atol=0.04)
    for stage in model.staged_predict(3 * rng.normal(size=(500, 4))):
        assert (np.diff(stage[:, [1, 0, 3, 2]]) >= 0).all()


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "gamma"])
def test_each_column_of_y_gets_the_model_that_it_would_alone(loss):
    X, y = sample(HistGBRegressor)
    Y, model = (
        np.column_stack([np.exp(y / 2), 1e6 * X[:, 2] ** 2]),
        HistGBRegressor(loss, max_iter=4),
    )
    apart = [model.fit(X, column).predict(X) for column in Y.T]
    np.testing.assert_allclose(model.fit(X, Y).predict(X), np.column_stack(apart), rtol=1e-9)


def test_a_users_function_gives_the_model_of_the_loss_that_it_spells_out(rng):
    def logistic(y, raw):
        return expit(raw) - y, expit(raw) * expit(-raw)

    def multinomial(y, raw):
        shares = softmax(raw, axis=1)
        return shares - np.eye(3)[y.astype(int)], shares * (1 - shares)

    (X, y), weights = sample(HistGBRegressor), rng.uniform(1, 2, 400)
    for Model, function, labels, method in [
        (HistGBRegressor, lambda y, raw: (raw - y, 1.0), y, "predict"),
        (HistGBClassifier, logistic, y > 0.3, "predict_proba"),
        (HistGBClassifier, multinomial, np.digitize(y, [-1, 0.3]), "predict_proba"),
    ]:
        models = Model(function, max_iter=5), Model(max_iter=5)
        found = (getattr(model.fit(X, labels, weights), method)(X) for model in models)
        np.testing.assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, raw: raw - y, "must return"),
        (lambda y, raw: (raw[1:], raw[1:]), "must return"),
        (lambda y, raw: (raw - y, -1.0), "negative hessian"),
        (lambda y, raw: (raw * np.nan, 1.0), "not finite"),
    ],
)
def test_a_faulty_function_is_reported(function, cause):
    with pytest.raises(ValueError, match=cause):
        HistGBRegressor(function).fit(*sample(HistGBRegressor))
