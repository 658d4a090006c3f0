"""Early stopping, warm starts, callbacks and the progress bar."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from hgbt import HistGBClassifier, HistGBRegressor
from tests.support import assert_same_forest, sample, scores

QUICK = {"learning_rate": 0.5, "n_iter_no_change": 4, "random_state": 0}


class Recorder(FitCallback):
    """A callback that keeps each round's model, and stops the fit after some."""

    def __init__(self, n_rounds):
        self.n_rounds, self.events, self.models = n_rounds, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.models.append(fitted_estimator)
        return len(self.models) == self.n_rounds


def rows_scored(model, X, y, **arguments):
    """Return the first column of the training rows and of the held-out rows that a scorer sees."""
    seen = []
    model.set_params(max_iter=1, scoring=lambda model, X, y: seen.append(X[:, 0]) or 0.0)
    model.fit(X, y, **arguments)
    return seen[:2]


def test_the_best_round_is_kept_and_all_are_recorded(Model):
    (X, y), (X_val, y_val) = sample(Model), sample(Model, seed=1)
    model = Model(**QUICK).fit(X, y, X_val=X_val, y_val=y_val)
    assert model.do_early_stopping_ and model.n_iter_ == model.validation_score_.argmax()
    assert len(model.train_score_) == len(model.validation_score_) == model.n_iter_ + 5
    assert_same_forest(model, Model(**QUICK, max_iter=model.n_iter_).fit(X, y))


def test_one_round_is_kept_even_if_none_helps(Model):
    X, y = sample(Model)
    model = Model(**QUICK).fit(X, y, X_val=X, y_val=1 - y)
    assert (model.n_iter_, len(model.validation_score_)) == (1, 5)


@pytest.mark.parametrize(("n_rows", "stops"), [(10_000, False), (10_001, True)])
def test_stopping_is_automatic_above_ten_thousand_rows(Model, n_rows, stops):
    model = Model(max_iter=2).fit(*sample(Model, n_rows))
    assert (model.do_early_stopping_, len(model.validation_score_)) == (stops, 3 * stops)


def test_without_held_out_rows_training_stops_when_it_gains_less_than_tol(Model):
    model = Model(**QUICK, early_stopping=True, validation_fraction=None, tol=0.5)
    recorded = model.fit(*sample(Model)).train_score_
    scales = np.minimum(recorded - recorded[0], -recorded)[1:-4]  # gained so far, and left
    gains = (recorded[5:] - recorded[1:-4]) / scales
    assert gains[-1] <= 0.5 < gains[:-1].min() and not len(model.validation_score_)


@pytest.mark.parametrize(
    ("Model", "scoring"),
    [
        (HistGBRegressor, None),
        (HistGBRegressor, "neg_mean_absolute_error"),
        (HistGBClassifier, None),
        (HistGBClassifier, "roc_auc"),
        (HistGBClassifier, "neg_brier_score"),
    ],
)
def test_a_scorer_sees_the_users_labels_and_weights(Model, scoring, rng):
    (X, y), (X_val, y_val) = sample(Model), sample(Model, seed=1)
    y, y_val, weights = 2 * y - 1, 2 * y_val - 1, rng.integers(3, size=400)
    model = Model(**QUICK, scoring=scoring)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    scorer = get_scorer(scoring) or Model.score
    expected = scorer(model, X_val, y_val, sample_weight=weights)
    assert model.validation_score_[model.n_iter_] == pytest.approx(expected)
    assert model.validation_score_.max() == pytest.approx(expected)
    assert model.train_score_[model.n_iter_] == pytest.approx(scorer(model, X, y))


def test_a_scorer_gets_a_frame_and_may_predict_on_other_rows(Model):
    X, y = sample(Model)
    X = pd.DataFrame({"x": X[:, 0], "word": (X[:, 1] > 0).astype(str)})

    def scorer(model, rows, labels):
        np.testing.assert_array_equal(scores(model, rows), scores(model, rows.copy()))
        return model.score(X[rows.columns], y)

    model = Model(**QUICK, max_iter=5, early_stopping=True, scoring=scorer).fit(X, y)
    assert model.validation_score_[model.n_iter_] == model.score(X, y)


@pytest.mark.parametrize("undefined", [np.nan, -np.inf])
def test_a_score_that_is_undefined_for_a_constant_does_not_stop_the_fit(Model, undefined):
    def scorer(model, X, y):
        return model.n_iter_ or undefined

    model = Model(max_iter=9, early_stopping=True, scoring=scorer, n_iter_no_change=np.uint8(1))
    assert model.fit(*sample(Model)).n_iter_ == 9


def test_a_users_loss_stops_where_the_built_in_one_does():
    options = QUICK | {"early_stopping": True}
    models = HistGBRegressor(**options), HistGBRegressor(lambda y, s: (s - y, 1.0), **options)
    first, second = (model.fit(*sample(HistGBRegressor)) for model in models)
    assert first.n_iter_ == second.n_iter_ < 50


@pytest.mark.parametrize(("fraction", "n_held"), [(0.25, 100), (30, 30)])
def test_a_share_or_a_number_of_rows_is_held_out(Model, fraction, n_held):
    X, y = sample(Model)
    kept, held = rows_scored(Model(early_stopping=True, validation_fraction=fraction), X, y)
    assert len(held) == n_held and sorted([*kept, *held]) == sorted(X[:, 0])


def test_classes_are_held_out_in_proportion_and_a_lone_row_stays():
    y = np.repeat([0, 1, 2], [9000, 1000, 1])
    kept, held = rows_scored(HistGBClassifier(), y[:, None], y)
    assert 2 in kept
    np.testing.assert_allclose(np.bincount(held), [900, 100], atol=1)


def test_a_splitter_holds_out_the_latest_rows(Model):
    X, y = np.arange(400)[:, None], sample(Model)[1]
    kept, held = rows_scored(Model(validation_fraction=TimeSeriesSplit(3, gap=10)), X, y)
    assert (kept.tolist(), held.tolist()) == (list(range(290)), list(range(300, 400)))


def test_a_splitter_keeps_groups_apart_inside_a_pipeline(Model, rng):
    groups, model = rng.integers(20, size=400), Model(validation_fraction=GroupShuffleSplit(1))
    seen = []
    model.set_params(max_iter=1, scoring=lambda model, X, y: seen.append(set(X[:, 0])) or 0.0)
    pipeline = Pipeline([("same", FunctionTransformer()), ("model", model)])
    pipeline.fit(groups[:, None], sample(Model)[1], model__groups=groups.astype(str))
    assert (len(seen[0]), len(seen[1]), seen[0] & seen[1]) == (16, 4, set())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sampling": "goss", "max_features": 0.5, "random_state": np.random.RandomState(0)},
        {"early_stopping": True, "n_iter_no_change": 20, "random_state": 0},
        {"categorical_features": [1]},
    ],
    ids=["plain", "sampled", "stopping", "categories"],
)
def test_a_warm_start_gives_the_model_of_one_long_fit(Model, options):
    X, y = sample(Model)
    X[:, 1] = (3 * X[:, 1]).round()
    whole = Model(max_iter=9, **options)
    steps = clone(whole).set_params(warm_start=True)
    whole = clone(whole).fit(X, y)
    for max_iter in (4, 4, 9):
        steps.set_params(max_iter=max_iter).fit(X, y)
    assert_same_forest(steps, whole)
    np.testing.assert_array_equal(steps.validation_score_, whole.validation_score_)


def test_a_warm_start_on_shifted_data_leaves_earlier_trees_their_meaning(Model):
    X, y = sample(Model)
    X[:, 1] = (2 * X[:, 1]).round()
    model = Model(max_iter=5, warm_start=True, categorical_features=[1]).fit(X, y)
    before, score = scores(model, X), model.score(X + 2, y)
    model.set_params(max_iter=30).fit(X + 2, y)
    np.testing.assert_array_equal(scores(model, X, n_iter=5), before)
    assert model.score(X + 2, y) > score + 0.2


def test_a_warm_start_refuses_what_it_cannot_continue():
    X, y = sample(HistGBClassifier)
    model = HistGBRegressor(max_iter=5, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="3 features"):
        model.fit(X[:, :3], y)
    with pytest.raises(ValueError, match="max_iter=2"):
        model.set_params(max_iter=2).fit(X, y)
    with pytest.raises(ValueError, match="cannot change to a loss"):
        model.set_params(max_iter=9, loss="poisson").fit(X, y)
    with pytest.raises(ValueError, match="classes that training did not"):
        HistGBClassifier(max_iter=2, warm_start=True).fit(X, y).fit(X, y + 1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_stages_are_the_models_of_fewer_rounds(method, n_classes):
    X, y = sample(HistGBRegressor)
    y = np.array([*"abc"])[y.argsort().argsort() * n_classes // 400]
    stages = list(getattr(HistGBClassifier(max_iter=3).fit(X, y), f"staged_{method}")(X))
    shorter = [HistGBClassifier(max_iter=max_iter).fit(X, y) for max_iter in (1, 2, 3)]
    np.testing.assert_array_equal(stages, [getattr(model, method)(X) for model in shorter])


def test_a_callback_sees_each_round_and_can_stop_the_fit(Model):
    (X, y), recorder = sample(Model), Recorder(n_rounds=3)
    model = Model().set_callbacks(recorder).fit(X, y)
    rounds = ["begin round", "end round"] * 3
    assert recorder.events == ["setup", "begin fit", *rounds, "end fit", "teardown"]
    assert [each.n_iter_ for each in recorder.models] == [1, 2, 3, 3]
    np.testing.assert_array_equal(scores(recorder.models[1], X), scores(model, X, n_iter=2))


def test_callbacks_are_torn_down_when_a_fit_fails():
    recorder, calls = Recorder(n_rounds=9), iter(range(3))
    model = HistGBRegressor(early_stopping=True, scoring=lambda *_: 1 / (2 - next(calls)))
    with pytest.raises(ZeroDivisionError):
        model.set_callbacks(recorder).fit(*sample(HistGBRegressor))
    assert recorder.events[-1] == "teardown"


def test_scikit_learns_monitor_scores_each_round():
    (X, y), logged = sample(HistGBRegressor), []

    def scorer(model, X, y):
        logged.append(model.score(X, y))
        return logged[-1]

    parameter = next(iter(inspect.signature(ScoringMonitor).parameters))  # renamed in 1.10
    monitor = ScoringMonitor(**{parameter: {"r2": scorer}})
    model = HistGBRegressor(max_iter=4).set_callbacks(monitor).fit(X, y)
    assert len(set(logged)) == 4 and logged == sorted(logged) and logged[-1] == model.score(X, y)


def test_scikit_learns_progress_bar_reaches_it_through_a_search(capsys):
    search = GridSearchCV(HistGBRegressor(max_iter=3), {"max_depth": [2]}, cv=2)
    search.set_callbacks(ProgressBar(max_propagation_depth=1)).fit(*sample(HistGBRegressor))
    assert "HistGBRegressor" in capsys.readouterr().out


def test_only_verbose_shows_a_progress_bar(Model, capsys):
    model = Model(max_iter=4, early_stopping=True).fit(*sample(Model))
    capsys.readouterr()  # a first fit may say that it compiles
    model.fit(*sample(Model))
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(*sample(Model))
    shown = capsys.readouterr().err
    assert "4/4" in shown and "validation loss" in shown
