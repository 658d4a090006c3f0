"""A fit watches any sets by any metrics, and goes on from a checkpoint."""

from contextlib import contextmanager

import numpy as np
import pytest

from hgbt import HistGBRegressor
from hgbt.training.monitor import RoundCallback
from tests.seams import fit_in, report_of
from tests.support import assert_same_forest, sample

pytestmark = pytest.mark.kernels
X, y = sample(HistGBRegressor, 900)
EVALS = {
    "like": sample(HistGBRegressor, 300, seed=1),
    "unlike": (X[:200], -y[:200]),
    "last": sample(HistGBRegressor, 80, seed=2),
}


class WorstError:
    def bind(self, watched):
        scored = watched.scored
        return lambda: -np.abs(scored.scores.read() - scored.labels.y).max()


def test_each_set_gets_each_metric_after_each_round():
    model = HistGBRegressor(max_iter=7, early_stopping=False, sampling="goss", random_state=0)
    fitted = fit_in(model, X, y, evals=EVALS, metrics={"worst": WorstError()})
    assert_same_forest(fitted, model.fit(X, y))
    history = report_of(fitted).history
    assert list(history) == ["train", *EVALS]
    for name, (rows, target) in {"train": (X, y), **EVALS}.items():
        errors = np.array([model.predict(rows, n_iter=n) - target for n in range(8)])
        assert list(history[name]) == ["worst", "loss"]
        np.testing.assert_allclose(history[name]["worst"], -np.abs(errors).max(axis=1))
        np.testing.assert_allclose(history[name]["loss"], -np.mean(errors**2, axis=1) / 2)


@pytest.mark.parametrize("metrics", [{}, {"worst": WorstError()}])
def test_the_first_metric_of_the_last_set_stops_the_fit(metrics):
    fitted = fit_in(
        HistGBRegressor(learning_rate=0.3, early_stopping=True), X, y, evals=EVALS, metrics=metrics
    )
    scores = report_of(fitted).history["last"]["worst" if metrics else "loss"]
    assert 1 < fitted.n_iter_ == np.argmax(scores) < len(scores) - 1 < 100


def test_no_other_set_is_called_train():
    with pytest.raises(ValueError, match="name of the training rows"):
        fit_in(HistGBRegressor(), X, y, evals={"train": (X, y)})


@pytest.mark.parametrize(
    "options",
    [
        {"early_stopping": False, "subsample": 0.5},
        {"early_stopping": True, "max_features": 0.5},
        {"early_stopping": True, "scoring": "r2"},
        {"max_iter": "auto"},
        {},
    ],
)
def test_a_fit_goes_on_from_any_checkpoint(options):
    checkpoints = []

    @contextmanager
    def saving(progress):
        callback = RoundCallback()
        callback.begin_round = lambda: checkpoints.append(progress.checkpoint())
        yield callback

    model = HistGBRegressor(**{"max_iter": 25, "learning_rate": 0.3, "random_state": 0} | options)
    whole = fit_in(model, X, y, context={"callbacks": [saving]})
    assert len(checkpoints) > 5
    for checkpoint in checkpoints[::4]:
        resumed = fit_in(model, X, y, context={"checkpoint": checkpoint})
        assert_same_forest(resumed, whole)
        assert report_of(resumed).history == report_of(whole).history
