import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import hgbt
from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.binning.columns import BinnedColumns
from hgbt.training import automatic

ACCURATE = hgbt.preset("accurate")
QUICK = {"max_iter": "auto", "learning_rate": 0.3, "max_leaf_nodes": 6, "random_state": 0}
X, y = make_friedman1(600, noise=1.0, random_state=0)
X_TEST, Y_TEST = make_friedman1(2000, noise=1.0, random_state=1)


BY_ROWS = "A leaf's least size and the ridge's penalty count rows, not weights."
UNLIKE_REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": BY_ROWS for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [HistGBRegressor(**ACCURATE), HistGBClassifier(**ACCURATE)],
    expected_failed_checks=lambda _: UNLIKE_REPEATS,
    xfail_strict=False,
)
def test_scikit_learns_checks_with_the_preset(estimator, check):
    check(estimator)


def test_the_preset_is_a_fresh_plain_dict():
    hgbt.preset("accurate")["ensemble"][0].clear()
    assert hgbt.preset("accurate")["ensemble"][0]
    assert hgbt.preset("accurate") == ACCURATE != {}
    with pytest.raises(ValueError, match=r"no preset 'fast'.*accurate"):
        hgbt.preset("fast")


def test_the_preset_beats_the_defaults():
    X, y = make_classification(4000, n_informative=8, flip_y=0.2, random_state=0)
    default, accurate = (
        HistGBClassifier(random_state=0, **parameters).fit(X[:1000], y[:1000])
        for parameters in ({}, ACCURATE)
    )
    losses = [log_loss(y[1000:], model.predict_proba(X[1000:])) for model in (default, accurate)]
    assert losses[1] < 0.95 * losses[0]


def test_the_choices_are_shown_and_repeat_the_fit():
    single = ACCURATE | {"ensemble": None, "arithmetic_features": False}
    model = HistGBRegressor(**single, random_state=0).fit(X, y)
    assert model.get_params().items() >= single.items()
    assert model.auto_params_["max_iter"] == model.n_iter_
    assert model.auto_params_.keys() >= {name for name in ACCURATE if ACCURATE[name] == "auto"}
    again = clone(model).set_params(**model.auto_params_, early_stopping=False).fit(X, y)
    np.testing.assert_array_equal(again.predict(X_TEST), model.predict(X_TEST))
    assert HistGBRegressor(max_iter=2).fit(X, y).auto_params_ == {}


def test_the_search_agrees_with_separate_fits_on_the_folds():
    coarse, folds = (X * 5).round(), KFold(3)  # so that every fold would find the same bins
    model = HistGBRegressor(**QUICK, validation_fraction=folds).fit(coarse, y)
    curves = []
    for kept, held in folds.split(coarse):
        fold = HistGBRegressor(**QUICK | {"max_iter": len(model.validation_score_) - 1})
        stages = fold.fit(coarse[kept], y[kept]).staged_predict(coarse[held])
        curves.append([-np.mean((stage - y[held]) ** 2) / 2 for stage in stages])
    curve = np.mean(curves, axis=0)
    np.testing.assert_allclose(model.validation_score_[1:], curve, rtol=1e-6)
    assert model.n_iter_ == automatic.rounds_for_all_rows(curve.argmax() + 1, 2 / 3)


def test_the_rows_are_binned_once(monkeypatch):
    calls, bin_rows = [], BinnedColumns.__init__
    monkeypatch.setattr(BinnedColumns, "__init__", lambda *given: calls.append(bin_rows(*given)))
    HistGBRegressor(**QUICK, max_features="auto").fit(X, y)
    assert len(calls) == 1


def test_noise_gets_few_rounds():
    noise = np.random.default_rng(0).normal(size=len(y))
    assert HistGBRegressor(**QUICK).fit(X, noise).n_iter_ < 5
    assert HistGBRegressor(**QUICK).fit(X, y).n_iter_ > 20


def test_more_rows_get_a_higher_rate():
    rates = [automatic.apply_rules(10**i, 10, 1)["learning_rate"] for i in range(9)]
    assert rates == sorted(rates)
    assert 0 < rates[0] < rates[-1] <= 0.2


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error"])
def test_given_validation_rows_stop_the_fit_and_stay_out_of_it(scoring):
    model = HistGBRegressor(**QUICK, scoring=scoring).fit(X, y, X_val=X_TEST, y_val=Y_TEST)
    assert model.n_iter_ == model.validation_score_.argmax()
    plain = HistGBRegressor(**QUICK | {"max_iter": model.n_iter_}).fit(X, y)
    np.testing.assert_array_equal(plain.predict(X), model.predict(X))


def test_large_data_is_not_fitted_twice(monkeypatch):
    monkeypatch.setattr(automatic, "REFIT_ROWS", 500)
    model = HistGBRegressor(**QUICK).fit(X, y)
    assert model.do_early_stopping_
    assert model.n_iter_ == model.validation_score_.argmax()


def test_a_scorer_and_groups_reach_the_folds():
    groups = np.repeat(np.arange(100), 6)  # near copies, which folds at random would overfit to
    copies, target = X[groups], np.random.default_rng(0).normal(size=100)[groups]
    target += 1e-3 * np.sin(np.arange(600))
    model = HistGBRegressor(**QUICK, scoring="r2", validation_fraction=GroupKFold(3))
    assert model.fit(copies, target, groups=groups).n_iter_ < 5
    assert HistGBRegressor(**QUICK, scoring="r2").fit(copies, target).n_iter_ > 50


def test_weights_have_no_unit_and_zero_is_absent():
    weights = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
    model, kept = HistGBRegressor(**ACCURATE | QUICK), weights > 0
    expected = clone(model).fit(X[kept], y[kept], weights[kept]).predict(X_TEST)
    np.testing.assert_allclose(model.fit(X, y, weights / 2**20).predict(X_TEST), expected)


def test_a_class_of_one_row_stays_in_every_fold():
    labels = np.append(y[:-1] > 14, 2)
    model = HistGBClassifier(**ACCURATE | QUICK).fit(X, labels)
    assert np.isfinite(model.validation_score_).all()
    assert model.score(X, labels) > 0.85


def test_the_preset_is_tuned_like_any_parameters():
    model = HistGBRegressor(**ACCURATE | QUICK)
    search = GridSearchCV(model, {"max_iter": [1, "auto"]}, cv=2).fit(X, y)
    assert search.best_params_ == {"max_iter": "auto"}


@pytest.mark.parametrize("parameters", [{"early_stopping": False}, {"validation_fraction": None}])
def test_the_search_needs_held_out_rows(parameters):
    with pytest.raises(ValueError, match="needs held-out rows"):
        HistGBRegressor(**QUICK, **parameters).fit(X, y)


def test_a_warm_start_needs_a_number_of_rounds():
    model = HistGBRegressor(**QUICK, warm_start=True).fit(X, y)
    before, n_rounds = model.predict(X), model.n_iter_
    with pytest.raises(ValueError, match="warm_start needs a number"):
        model.fit(X, y)
    model.set_params(max_iter=n_rounds + 3, learning_rate="auto").fit(X, y)
    assert model.n_iter_ == n_rounds + 3
    np.testing.assert_array_equal(model.predict(X, n_iter=n_rounds), before)


def test_a_fold_without_events_is_named_as_the_cause():
    counts = np.append(np.zeros(59), 3)
    model = HistGBRegressor("poisson", **QUICK, validation_fraction=KFold(3))
    with pytest.raises(ValueError, match=r"one of its folds.*some y above zero"):
        model.fit(X[:60], counts)
