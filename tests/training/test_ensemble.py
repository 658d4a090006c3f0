import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hgbt import HistGBRegressor
from hgbt.boosting.ensemble import find_weights
from tests.support import sample, scores

pytestmark = pytest.mark.kernels
X, y = sample(HistGBRegressor, 1500)
MEMBERS = [
    {"max_leaf_nodes": 2},
    {"max_leaf_nodes": 9, "learning_rate": 0.3},
    {"linear_start": True},
]


def test_it_predicts_the_weighted_mean_of_its_members_own_fits(Model):
    X, y = sample(Model, 1500)
    shared = {"max_iter": "auto", "validation_fraction": 0.2, "random_state": 0}
    model = Model(ensemble=MEMBERS, **shared).fit(X, y)
    weights, alone = (
        model.ensemble_weights_,
        [Model(**shared | each).fit(X, y) for each in MEMBERS],
    )
    assert sum(weights) == pytest.approx(1) and weights[0] < 0.2 and np.count_nonzero(weights) > 1
    assert_allclose(
        scores(model, X), np.average([scores(each, X) for each in alone], 0, weights), atol=1e-10
    )
    assert model.n_iter_ == max(
        each.n_iter_ for each, own in zip(alone, weights, strict=True) if own
    )
    assert_allclose(
        model.shap_values(X).sum(axis=1) + model.expected_value_, scores(model, X), atol=1e-10
    )


def test_without_folds_members_count_alike_and_grow_in_step():
    shared = {"max_iter": 7, "early_stopping": False}
    model = HistGBRegressor(ensemble=MEMBERS, **shared).fit(X, y)
    alone = [list(HistGBRegressor(**shared | each).fit(X, y).staged_predict(X)) for each in MEMBERS]
    assert_allclose(list(model.staged_predict(X)), np.mean(alone, axis=0), atol=1e-10)
    assert_array_equal(model.predict(X[:3], n_iter=4), model.predict(X, n_iter=4)[:3])


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
def test_given_rows_stop_the_whole_by_its_own_score(scoring):
    X_val, y_val = sample(HistGBRegressor, 300, seed=1)
    model = HistGBRegressor(ensemble=MEMBERS[1:], scoring=scoring, max_iter=500)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    errors = [np.mean((stage - y_val) ** 2) for stage in model.staged_predict(X_val)]
    found = -model.validation_score_[1 : model.n_iter_ + 1] * (2 if scoring == "loss" else 1)
    assert_allclose(found, errors)
    assert model.n_iter_ == model.validation_score_.argmax() < 400


def test_seeds_differ_and_their_mean_is_better():
    new, shared = sample(HistGBRegressor, 3000, seed=1), {"extra_trees": True, "max_features": 0.5}
    shared |= {"learning_rate": 0.5, "max_iter": 30, "early_stopping": False, "random_state": 0}
    one, five = (HistGBRegressor(ensemble=each, **shared).fit(X, y) for each in (1, 5))
    assert_array_equal(one.predict(X), HistGBRegressor(**shared).fit(X, y).predict(X))
    assert five.score(*new) > one.score(*new) + 0.02


def test_weights_go_to_the_mix_of_least_loss(rng):
    members = rng.normal(size=(3, 2, 500))
    target = 0.7 * members[0] + 0.3 * members[1]
    weights = find_weights(members, lambda mixed: np.mean((mixed - target) ** 2))
    assert_allclose(weights, [0.7, 0.3, 0], atol=0.04)


def test_there_is_one_progress_bar(capsys):
    model = HistGBRegressor(ensemble=MEMBERS, verbose=1).fit(X, y)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and f"{model.n_iter_}/{model.n_iter_}" in shown


@pytest.mark.parametrize(
    ("ensemble", "message"),
    [
        ([{"loss": "poisson"}], r"sets \['loss'\], but members may differ only in"),
        ([{"max_depth": 0}], "'max_depth' parameter"),
        ([], "'ensemble' parameter"),
        ({"max_depth": 2}, "'ensemble' parameter"),
    ],
)
def test_bad_members_are_refused(ensemble, message):
    with pytest.raises(ValueError, match=message):
        HistGBRegressor(ensemble=ensemble).fit(X, y)


def test_an_ensemble_cannot_be_continued():
    model = HistGBRegressor(ensemble=2, max_iter=3, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="warm_start cannot add to each member"):
        model.fit(X, y)
