"""Imported models against LightGBM itself."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hgbt
from hgbt.importers.lightgbm_model import OBJECTIVES
from tests.importers.tables import (
    CODED,
    N_ROWS,
    assert_predicts,
    make_array,
    make_frame,
    make_target,
    probe,
)
from tests.support import scores

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:.*levels that training")]
QUIET = {"verbose": -1, "n_jobs": 1, "min_data_per_group": 5, "min_child_samples": 5}
TARGETS = {
    **dict.fromkeys(["poisson", "gamma", "tweedie", "mape"], "positive"),
    **dict.fromkeys(["multiclass", "lambdarank", "rank_xendcg"], "grades"),
    "binary": "binary",
    "cross_entropy": "share",
}
VARIANTS = {
    "plain": {},
    "zero as missing": {"zero_as_missing": True},
    "no missing": {"use_missing": False, "sigmoid": 0.6},
    "forest": {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7, "sigmoid": 2.5},
    "dart": {"boosting": "dart", "skip_drop": 0, "drop_rate": 0.5},
    "linear": {"linear_tree": True, "sigmoid": 1.5},
    "no splits": {"min_gain_to_split": 1e9},
}


def train(X, y, rounds=6, coded=(CODED,), start=None, **parameters):
    columns = "auto" if isinstance(X, pd.DataFrame) else list(coded)
    data = lightgbm.Dataset(
        X, y, group=[20] * (len(y) // 20), categorical_feature=columns, free_raw_data=False
    )
    return lightgbm.train(QUIET | {"num_leaves": 9} | parameters, data, rounds, init_model=start)


def probe_booster(booster, X, seed=0):
    thresholds, nodes = {}, [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    for node in nodes:
        if "split_feature" in node:
            nodes += [node["left_child"], node["right_child"]]
            if node["decision_type"] == "<=":
                thresholds.setdefault(node["split_feature"], []).append(node["threshold"])
    rows = probe(X, thresholds, seed)
    return rows.clip(-50, [*[50] * CODED, np.inf])  # or a linear leaf would overflow its link


def assert_same(booster, X, **arguments):
    model = hgbt.from_lightgbm(booster, **arguments)
    assert_predicts(model, X, booster.predict(X), 1e-12)
    return model


@pytest.mark.filterwarnings("ignore:Under the objective")
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_predicts_as_in_lightgbm(objective):
    for number, (variant, parameters) in enumerate(VARIANTS.items()):
        seed = number + 10 * list(OBJECTIVES).index(objective)
        X, signal = make_array(seed)
        parameters = parameters | {"objective": objective, "seed": seed}
        if objective == "multiclass":
            parameters["num_class"] = 3
        if (objective, variant) in [("custom", "forest"), ("regression_l1", "linear")]:
            continue  # LightGBM refuses these
        if objective == "custom":
            parameters["objective"] = lambda raw, data: (raw - data.label, np.ones(len(raw)))
        booster = train(X, make_target(TARGETS.get(objective, "real"), signal), **parameters)
        assert_same(booster, probe_booster(booster, X, seed))


@pytest.mark.parametrize("variant", ["plain", "linear"])
def test_a_softmax_of_two_classes_becomes_log_odds(variant):
    X, signal = make_array(0)
    booster = train(X, signal > 0, objective="multiclass", num_class=2, **VARIANTS[variant])
    assert assert_same(booster, probe_booster(booster, X)).n_iter_ == 6


@pytest.mark.parametrize("variant", ["plain", "zero as missing"])
def test_other_holders_of_rows(variant):
    X, signal = make_array(1)
    booster = train(X, signal, **VARIANTS[variant])
    stored = sparse.csr_matrix(X)
    stored.data[::5] = 0
    partly = pd.DataFrame(X).astype({0: pd.SparseDtype(float, 0), 2: pd.SparseDtype(float, 0)})
    for rows in X.astype(np.float32), stored, stored.tocsc(), partly:
        assert_same(booster, rows)
    model = hgbt.from_lightgbm(booster)
    for rows in X.astype(object), pd.DataFrame(X).astype("Float64"):
        assert_predicts(model, rows, booster.predict(X), 1e-12)
    assert_array_equal(X, make_array(1)[0])


@pytest.mark.parametrize("variant", ["plain", "zero as missing", "no missing"])
def test_a_frames_categories_go_by_value(variant):
    X, y = make_frame(2)
    booster = train(X, y, 20, **VARIANTS[variant])
    model = assert_same(booster, X)
    assert model.split_counts_.all()
    assert model.feature_names_in_.tolist() == list(X)
    assert model.categories_[4] == [70, 1, 5]
    new = X.assign(town=X.town.cat.rename_categories({"Rome": "Pisa"}).astype(str))
    new["shop"] = X.shop.cat.rename_categories({5: 2}).cat.reorder_categories([1, 2, 70])
    assert_predicts(model, new, booster.predict(new.astype({"town": "category"})), 1e-12)


def test_lists_of_categories_find_their_columns():
    X, y = make_frame(3)
    X.insert(0, "flag", (y > 0) * 1)
    X.insert(1, "constant", pd.Categorical(["one"] * N_ROWS))
    X.insert(2, "code", np.arange(N_ROWS) % 9)
    data = lightgbm.Dataset(X, y, categorical_feature=["constant", "code", "town", "shop"])
    assert sorted(assert_same(lightgbm.train(QUIET, data, 5), X).categories_) == [1, 2, 4, 6, 7]


def test_lists_that_fit_several_columns_need_the_users_word():
    _, y = make_array(3)
    X = pd.DataFrame({"flag": (y > 0) * 1, "is big": pd.cut(abs(y), [0, 1, 9], labels=["n", "y"])})
    booster = train(X, y)
    with pytest.raises(ValueError, match=r"which columns.*categories=\{"):
        hgbt.from_lightgbm(booster)
    model = hgbt.from_lightgbm(booster, categories={"is big": X["is big"].cat.categories})
    assert_predicts(model, X.set_axis(["flag", "is_big"], axis=1), booster.predict(X), 1e-12)


@pytest.mark.parametrize(
    ("categories", "reason"),
    [
        (["town"], "must be a dict"),
        ({"city": ["a"]}, "'city', which the model does not have"),
        ({"town": ["a"] * 6}, "repeat"),
        ({"town": ["a"]}, "has 1 categories, but a split lists"),
    ],
)
def test_wrong_categories_are_refused(categories, reason):
    with pytest.raises(ValueError, match=reason):
        hgbt.from_lightgbm(train(*make_frame(0)), categories=categories)


@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_an_estimator_brings_its_classes_and_its_best_round():
    X, signal = make_array(4)
    y = np.array(["low", "middle", "high"])[make_target("grades", signal)]
    theirs = lightgbm.LGBMClassifier(learning_rate=0.5, **QUIET)
    stop = lightgbm.early_stopping(3, verbose=False)
    theirs.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], callbacks=[stop])
    model = hgbt.from_lightgbm(theirs)
    assert model.n_iter_ == theirs.best_iteration_ < 100
    assert_array_equal(model.predict(X), theirs.predict(X))
    assert_predicts(model, X, theirs.predict_proba(X), 1e-12)
    theirs.booster_.best_iteration = 2
    assert assert_same(theirs.booster_, X).n_iter_ == 2


@pytest.mark.parametrize("variant", ["plain", "zero as missing", "dart", "no splits"])
def test_explanations_are_lightgbms(variant):
    X, signal = make_array(5)
    booster = train(X, signal > 0, objective="binary", **VARIANTS[variant])
    model, rows = hgbt.from_lightgbm(booster), probe_booster(booster, X)[:200]
    theirs, gains = booster.predict(rows, pred_contrib=True), booster.feature_importance("gain")
    assert_allclose(model.shap_values(rows), theirs[:, :-1], atol=1e-12)
    assert_allclose(model.expected_value_, theirs[:, -1], atol=1e-12)
    assert_allclose(model.feature_importances_ * gains.sum(), gains, 1e-6)
    assert_array_equal(model.split_counts_, booster.feature_importance("split"))


def test_parameters_come_along():
    X, signal = make_array(6)
    theirs = {"objective": "tweedie", "tweedie_variance_power": 1.2, "eta": 0.03, "max_depth": 4}
    theirs |= {"reg_lambda": 2, "subsample": 0.8, "subsample_freq": 1, "max_bin": 63}
    theirs |= {"monotone_constraints": [1, 0, 0, -1, 0], "interaction_constraints": [[0, 1], [2]]}
    expected = {"loss": "tweedie", "tweedie_power": 1.2, "learning_rate": 0.03, "max_depth": 4}
    expected |= {"l2_regularization": 2, "subsample": 0.8, "max_bins": 63, "max_iter": 6}
    expected |= {"max_leaf_nodes": 9, "min_samples_leaf": 5, "interaction_cst": [[0, 1], [2]]}
    expected |= {"monotonic_cst": dict(enumerate([1, 0, 0, -1, 0]))}
    found = hgbt.from_lightgbm(train(X, np.exp(signal), **theirs)).get_params()
    assert {name: found[name] for name in expected} == expected


def test_warm_start_goes_on_as_lightgbm_does():
    X, y = make_array(7)
    X = X[:, [3]]  # whose few values both libraries bin alike
    model = hgbt.from_lightgbm(train(X, y, 3, coded=(), num_leaves=3, reg_lambda=30))
    model.set_params(warm_start=True, max_iter=8).fit(X, y)
    expected = train(X, y, 8, coded=(), num_leaves=3, reg_lambda=30).predict(X)
    assert_allclose(model.predict(X), expected, atol=1e-5)


def test_an_export_of_hgbt_comes_back(Model, tmp_path):
    X, y = make_frame(8)
    X = X.drop(columns="shop")
    model = Model(max_iter=5, linear_start=True).fit(X, y > 0)
    (tmp_path / "model.txt").write_text(hgbt.export.to_lightgbm(model))
    numbers = hgbt.export.encode(model, X)
    imported = hgbt.from_lightgbm(tmp_path / "model.txt", categories={})
    rows = pd.DataFrame(numbers, columns=imported.feature_names_in_)
    assert_allclose(scores(imported, rows), scores(model, X), atol=1e-12)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"objective": "multiclassova", "num_class": 2}, "objective 'multiclassova'"),
        ({"objective": "cross_entropy_lambda"}, "objective 'cross_entropy_lambda'"),
        ({"reg_sqrt": True}, "reg_sqrt"),
    ],
)
def test_what_would_predict_otherwise_is_refused(parameters, reason):
    X, signal = make_array(9)
    with pytest.raises(ValueError, match=f"Cannot import the Booster: .*{reason}"):
        hgbt.from_lightgbm(train(X, signal > 0, **parameters))


def test_trees_that_disagree_about_zero_are_refused():
    X, y = make_array(10)
    with pytest.raises(ValueError, match="only some of its trees"):
        hgbt.from_lightgbm(train(X, y, 20, start=train(X, y, 20), zero_as_missing=True))


def test_a_regressor_of_shares_warns_that_it_becomes_a_classifier():
    X, signal = make_array(11)
    theirs = lightgbm.LGBMRegressor(n_estimators=3, objective="xentropy", **QUIET)
    with pytest.warns(UserWarning, match="becomes a classifier"):
        model = hgbt.from_lightgbm(theirs.fit(X, make_target("share", signal)))
    assert_predicts(model, X, theirs.predict(X), 1e-12)
