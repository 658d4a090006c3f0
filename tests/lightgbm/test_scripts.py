"""The same script runs on both libraries. With few distinct values, they grow the same trees."""

import inspect
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import hgbt
import hgbt.lightgbm as ours

pytestmark = pytest.mark.filterwarnings("ignore:.*eval_set")
rng = np.random.default_rng(0)
X, X_NEW = rng.integers(1, 12, size=(2, 1500, 4)).astype(float)
SIGNAL, SIGNAL_NEW = (
    np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 60 + rng.normal(0, 0.5, 1500) for x in (X, X_NEW)
)
WEIGHTS = rng.uniform(0.5, 2, 1500)
# LightGBM only estimates the rows of a leaf, so their limit is off.
QUICK = {"n_estimators": 8, "num_leaves": 5, "min_child_samples": 0, "verbose": -1, "n_jobs": 1}
TARGETS = {
    "LGBMRegressor": np.exp,
    "binary": lambda signal: np.where(signal > 1, "yes", "no"),
    "multiclass": lambda signal: np.digitize(signal, [0, 1]),
    "LGBMRanker": lambda signal: np.digitize(signal, [1, 1.5]),
}


def run(library, kind, options, **arguments):
    model = getattr(library, kind if "LGBM" in kind else "LGBMClassifier")(**QUICK | options)
    y, y_new = TARGETS[kind](SIGNAL), TARGETS[kind](SIGNAL_NEW)
    if kind == "LGBMRanker":
        arguments |= {"group": [15] * 100, "eval_group": [[15] * 100, [10] * 150]}
    return model.fit(X, y, eval_set=[(X, y), (X_NEW, y_new)], **arguments)


def assert_alike(first, second, tolerance=1e-4):
    for options in (
        {"raw_score": True},
        {"num_iteration": 2, "start_iteration": 1, "raw_score": True},
    ):
        found, expected = (each.predict(X_NEW, **options) for each in (first, second))
        if found.ndim > 1:  # only differences between classes count
            found, expected = found - found[:, :1], expected - expected[:, :1]
        assert_allclose(found, expected, tolerance, tolerance)
    assert list(first.evals_result_) == list(second.evals_result_)
    for name, series in second.evals_result_.items():
        assert list(first.evals_result_[name]) == list(series)
        for metric, values in series.items():
            assert_allclose(first.evals_result_[name][metric], values, tolerance, err_msg=metric)
            assert_allclose(
                first.best_score_[name][metric], second.best_score_[name][metric], tolerance
            )
    for name in "best_iteration_", "n_estimators_", "n_features_", "feature_name_", "objective_":
        assert getattr(first, name) == getattr(second, name)


def worst(y_true, y_pred, weight):
    return [("worst", np.abs(y_true - y_pred).max(), False), ("weight", weight.sum(), True)]


@pytest.mark.parametrize(
    ("kind", "options", "metrics"),
    [
        ("LGBMRegressor", {}, ["mae", "rmse", "mape", "huber", "quantile", "r2", worst]),
        ("LGBMRegressor", {"objective": "poisson", "lambda_l2": 50}, ["gamma", "gamma_deviance"]),
        ("LGBMRegressor", {"objective": "tweedie", "tweedie_variance_power": 1.2}, "l2"),
        (
            "LGBMRegressor",
            {"min_hessian": 200, "reg_alpha": 30, "metric": "None"},
            "l1",
        ),
        ("binary", {"class_weight": "balanced"}, ["auc", "error", "average_precision", "rmse"]),
        ("binary", {"max_depth": 2, "max_delta_step": 0.5, "metric": "auc,l1"}, worst),
        ("multiclass", {"reg_lambda": 20, "min_child_weight": 30}, "error"),
    ],
)
def test_models_and_metrics_are_lightgbms(kind, options, metrics):
    arguments = {"sample_weight": WEIGHTS, "eval_sample_weight": [WEIGHTS] * 2}
    first, second = (
        run(each, kind, options, eval_metric=metrics, **arguments) for each in (ours, lightgbm)
    )
    assert_alike(first, second)
    assert_array_equal(first.feature_importances_, second.feature_importances_)
    if "LGBM" not in kind:
        assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-4)
        assert_array_equal(first.predict(X), second.predict(X))


def test_a_ranker():
    options = {"n_estimators": 30, "label_gain": [0, 1, 5]}
    first, second = (
        run(each, "LGBMRanker", options, eval_metric="map", eval_at=[3, 1])
        for each in (ours, lightgbm)
    )
    assert list(first.best_score_["valid_1"]) == list(second.best_score_["valid_1"])
    assert_allclose(*([*each.best_score_["valid_1"].values()] for each in (first, second)), 0.03)


@pytest.mark.parametrize("callbacks_of", [ours, lightgbm])
@pytest.mark.parametrize("options", [{}, {"first_metric_only": True}, {"min_delta": [0.01, 0.002]}])
def test_callbacks(options, callbacks_of, capsys):
    def script(library, callbacks_of):
        record, rates = {}, lambda number: 0.9 * 0.99**number
        callbacks = [
            callbacks_of.early_stopping(4, verbose=False, **options),
            callbacks_of.log_evaluation(3),
            callbacks_of.record_evaluation(record),
            callbacks_of.reset_parameter(learning_rate=rates),
        ]
        model = run(library, "binary", {"n_estimators": 99}, eval_metric="auc", callbacks=callbacks)
        assert record == model.evals_result_
        return model, [line.split(": ")[0] for line in capsys.readouterr().out.splitlines()]

    (first, first_lines), (second, second_lines) = (
        script(ours, callbacks_of),
        script(lightgbm, lightgbm),
    )
    assert 2 < first.best_iteration_ < 50 and first_lines == second_lines
    assert_alike(first, second)


def test_early_stopping_by_parameter_and_going_on_from_a_model(tmp_path):
    options = {"learning_rate": 0.6, "n_estimators": 200, "early_stopping_rounds": 3}
    assert_alike(*(run(each, "LGBMRegressor", options) for each in (ours, lightgbm)))
    theirs = run(lightgbm, "binary", {})
    expected = run(lightgbm, "binary", {}, init_model=theirs)
    run(ours, "binary", {}).booster_.save_model(tmp_path / "model.txt")
    for earlier in run(ours, "binary", {}), theirs, theirs.booster_, tmp_path / "model.txt":
        assert_alike(run(ours, "binary", {}, init_model=earlier), expected)


def test_leaves_contributions_and_gains():
    first, second = (
        run(each, "multiclass", {"importance_type": "gain"}) for each in (ours, lightgbm)
    )
    assert_allclose(first.feature_importances_, second.feature_importances_, 1e-3)
    found, expected = (
        each.predict(X, pred_contrib=True).reshape(-1, 3, 5) for each in (first, second)
    )
    assert_allclose(found[:, :, :4], expected[:, :, :4], atol=1e-4)
    assert_allclose(found.sum(axis=2), first.predict(X, raw_score=True))
    found, expected = (each.predict(X, pred_leaf=True) for each in (first, second))
    assert found.max() == 4 and len(np.unique(found, axis=0)) == len(np.unique(expected, axis=0))


def test_a_function_as_objective_predicts_raw_scores():
    def logistic(y_true, raw):
        share = 1 / (1 + np.exp(-raw))
        return share - y_true, share * (1 - share)

    found = run(ours, "binary", {"objective": logistic}).predict(X)
    assert_allclose(found, run(ours, "binary", {}).predict(X, raw_score=True), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"subsample": 0.5, "subsample_freq": 3, "bagging_seed": 1, "feature_fraction": 0.8},
        {"boosting_type": "goss"},
        {"boosting": "dart", "skip_drop": 0.9},
        {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1},
        {"linear_tree": True, "path_smooth": 5},
        {"is_unbalance": True, "extra_trees": True, "monotone_constraints": "0,1,1,0"},
        {
            "scale_pos_weight": 3,
            "force_col_wise": True,
            "interaction_constraints": [[0], [1, 2, 3]],
        },
    ],
)
def test_other_options_reach_lightgbms_loss(options):
    first, second = (
        run(each, "binary", options | {"n_estimators": 60}) for each in (ours, lightgbm)
    )
    ratio = (
        first.best_score_["valid_1"]["binary_logloss"]
        / second.best_score_["valid_1"]["binary_logloss"]
    )
    assert 0.9 < ratio < 1.03


def test_frames_searches_and_pickles():
    frame = pd.DataFrame(X, columns=[*"abcd"]).astype({"a": "category"})
    search = GridSearchCV(ours.LGBMRegressor(**QUICK), {"feature_fraction": [0.25, 1.0]}, cv=2)
    model = pickle.loads(pickle.dumps(search.fit(frame, SIGNAL).best_estimator_))
    assert model.get_params()["feature_fraction"] == 1 and model.feature_name_ == [*"abcd"]
    assert_array_equal(model.predict(frame), search.predict(frame))
    model.fit(X, SIGNAL, feature_name=[*"wxyz"], categorical_feature=["x"], init_score=SIGNAL)
    assert model.estimator_.is_categorical_.tolist() == [False, True, False, False]
    assert_allclose(model.predict(X), 0, atol=1e-9)


@pytest.mark.parametrize("name", ["LGBMRegressor", "LGBMClassifier", "LGBMRanker"])
def test_signatures_are_lightgbms(name):
    first, second = getattr(ours, name), getattr(lightgbm, name)
    assert first().get_params() == second().get_params()
    assert [*inspect.signature(first.fit).parameters] == [*inspect.signature(second.fit).parameters]


@pytest.mark.parametrize(
    "options",
    [
        {"cat_l2": 1},
        {"device": "tpu"},
        {"zero_as_missing": True},
        {"objective": "fair"},
        {"num_leafs": 3},
        {"forcedsplits_filename": "splits.json"},
        {"num_leaves": 4, "max_leaf": 6},
    ],
)
def test_an_option_that_cannot_be_honoured_is_named(options):
    with pytest.raises(ValueError, match=[*options][-1]):
        ours.LGBMRegressor(**options).fit(X, SIGNAL)


def test_errors_name_the_equivalent():
    model = hgbt.HistGBClassifier(max_iter=1).fit(X, SIGNAL > 0)
    calls = {
        "n_estimators, use max_iter": lambda: hgbt.HistGBRanker(n_estimators=3),
        "gamma, use min_split_gain": lambda: model.set_params(gamma=3),
        "eval_set, use eval_sets": lambda: model.fit(X, SIGNAL > 0, eval_set=[]),
        "num_iteration, use n_iter": lambda: model.predict(X, num_iteration=1),
        "use hgbt.cross_fit": lambda: ours.cv,
        "metric 'auc_mu'": lambda: run(ours, "multiclass", {}, eval_metric="auc_mu"),
        "only learning_rate": lambda: run(
            ours, "binary", {}, callbacks=[ours.reset_parameter(num_leaves=[])]
        ),
    }
    for message, call in calls.items():
        with pytest.raises((TypeError, ValueError, AttributeError), match=message):
            call()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {"scale_pos_weight": 3}),
        ("binary", {"is_unbalance": "True"}),
        ("LGBMRegressor", {"interaction_constraints": [[0], [1, 3]]}),
    ],
)
def test_weights_of_classes_and_unlisted_columns_count_as_in_lightgbm(kind, options):
    found, expected = run(ours, kind, options), run(lightgbm, kind, options)
    if "interaction_constraints" in options:
        assert_alike(found, expected)
    for name, series in expected.evals_result_.items():  # LightGBM starts from the unweighted mean
        for metric, values in series.items():
            assert_allclose(found.evals_result_[name][metric][-1], values[-1], 0.2)
    if kind == "binary":
        loss = log_loss(TARGETS[kind](SIGNAL), found.predict_proba(X))
        assert_allclose(found.best_score_["training"]["binary_logloss"], loss)


def test_the_training_rows_can_be_watched_alone():
    model = ours.LGBMRegressor(**QUICK)
    model.fit(X, SIGNAL, eval_set=[(X, SIGNAL)], feature_name=None, categorical_feature=None)
    assert_allclose(model.best_score_["training"]["l2"], np.mean((model.predict(X) - SIGNAL) ** 2))


def test_a_booster_keeps_its_model_and_its_names():
    model = ours.LGBMRegressor(**QUICK).fit(X, SIGNAL, feature_name=[*"abcd"])
    booster, expected = model.booster_, model.predict(X)
    model.fit(X, -SIGNAL)
    assert_array_equal(pickle.loads(pickle.dumps(booster)).predict(X), expected)
    assert lightgbm.Booster(model_str=booster.model_to_string()).feature_name() == [*"abcd"]


def test_an_array_that_may_hold_codes_or_categories_is_refused():
    frame = pd.DataFrame(X, columns=[*"abcd"]).astype({"a": "category"})
    with pytest.raises(ValueError, match=r"codes of the categories of \['a'\]"):
        ours.LGBMRegressor(**QUICK).fit(frame, SIGNAL).predict(X)


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_saved_model_with_categories_comes_back(is_ordered, tmp_path):
    frame = pd.DataFrame(X, columns=[*"abcd"])
    for name in "ac":
        words = [f"level {12 - each:02}" for each in range(13)]
        frame[name] = pd.Categorical.from_codes(
            frame[name].astype(int), words, is_ordered and name == "c"
        )
    model = ours.LGBMRegressor(**QUICK).fit(frame, SIGNAL)
    model.booster_.save_model(tmp_path / "model.txt")
    imported = hgbt.from_lightgbm(tmp_path / "model.txt")
    assert_allclose(imported.predict(frame), model.predict(frame), atol=1e-12)
