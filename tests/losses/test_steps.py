"""Fits start from a sensible constant, and their steps neither creep nor diverge."""

import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

from hgbt import HistGBRanker, HistGBRegressor

X = np.random.default_rng(0).normal(size=(1000, 2))


def pseudo_huber(y, raw):
    square = 1 + (raw - y) ** 2
    return (raw - y) / square**0.5, square**-1.5


def log_cosh(y, raw):
    return np.tanh(raw - y), 1 - np.tanh(raw - y) ** 2


def absolute(y, raw):
    return np.sign(raw - y), np.ones_like(raw)


def poisson(y, raw):
    return np.exp(raw) - y, np.exp(raw)


@pytest.mark.parametrize("level", [0.01, 0.05, 0.95])
def test_an_outer_quantile_follows_a_steep_line(level, rng):
    x = rng.uniform(0, 10, (6000, 1))
    noise = 2 * rng.normal(size=6000)
    y = 20 * x[:, 0] + noise
    model = HistGBRegressor("quantile", quantile=level).fit(x[:2000], y[:2000])
    best = mean_pinball_loss(noise, np.full(6000, np.quantile(noise, level)), alpha=level)
    assert mean_pinball_loss(y[2000:], model.predict(x[2000:]), alpha=level) < 1.5 * best


@pytest.mark.parametrize("loss", [pseudo_huber, log_cosh, absolute])
@pytest.mark.parametrize(("shift", "unit"), [(100, 30), (100, 2), (-1e9, 1e6), (0, 1e-4)])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_users_loss_converges_at_any_scale(loss, shift, unit, early_stopping):
    y = shift + unit * X[:, 0]
    model = HistGBRegressor(loss, early_stopping=early_stopping, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
    assert abs(model.predict(X[:1], n_iter=0)[0] - np.median(y)) < 0.1 * unit


def test_a_users_loss_with_a_log_link_has_the_built_in_ones_start_and_bound(rng):
    y = rng.poisson(np.exp(3 * X[:, 0]).clip(max=300))
    own, built_in = (HistGBRegressor(loss, max_iter=20).fit(X, y) for loss in (poisson, "poisson"))
    np.testing.assert_allclose(np.exp(own.predict(X)), built_in.predict(X), rtol=1e-6)


def test_a_users_loss_does_not_diverge_in_the_ranker():
    y, qid = np.abs(30 * X[:, 0]).round(), np.arange(1000) // 10
    model = HistGBRanker(pseudo_huber, gain="linear").fit(X, y, qid=qid)
    assert np.abs(model.predict(X) - y).mean() < 2
