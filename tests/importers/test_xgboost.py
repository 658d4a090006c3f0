"""Imported models against XGBoost itself."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hgbt
from hgbt.importers.xgboost_model import MENDED, OBJECTIVES
from hgbt.importers.xgboost_trees import highest_below
from tests.importers.tables import (
    CODED,
    N_ROWS,
    assert_predicts,
    make_array,
    make_frame,
    make_target,
    probe,
)

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:.*is now deprecated")]
ROUNDING = 3e-6
TYPES = ["q"] * CODED + ["c"]
TARGETS = {"count": "positive", "survival": "positive", "binary": "binary", "multi": "grades"}
TARGETS |= dict.fromkeys(["reg:gamma", "reg:tweedie", "reg:squaredlogerror"], "positive")
TARGETS |= {"rank": "binary", "reg:logistic": "share"}
NEEDS = {"multi": {"num_class": 3}, "reg:quantileerror": {"quantile_alpha": 0.3}}
VARIANTS = {
    "plain": {},
    "one against the rest": {"max_cat_to_onehot": 99, "base_score": 0.3},
    "by leaf": {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
    "forest": {"num_parallel_tree": 3, "subsample": 0.7},
    "dart": {"booster": "dart", "rate_drop": 0.5},
    "pruned": {"tree_method": "exact", "gamma": 2, "max_depth": 5},
    "no splits": {"gamma": 1e9},
}


def train(X, y, rounds=5, types=TYPES, missing=np.nan, **parameters):
    types = None if isinstance(X, pd.DataFrame) else types
    data = xgboost.DMatrix(X, y, feature_types=types, enable_categorical=True, missing=missing)
    if (objective := parameters.get("objective", "")).startswith("rank"):
        data.set_group([20] * (len(y) // 20))
    if objective == "survival:aft":
        data.set_info(label_lower_bound=y, label_upper_bound=2 * y)
    return xgboost.train({"max_depth": 3, "nthread": 1} | parameters, data, rounds)


def document_of(booster):
    return json.loads(booster.save_raw("json"))


def trees_of(document):
    record = document["learner"]["gradient_booster"]
    return record.get("gbtree", record)["model"]["trees"]


def probe_booster(booster, X, seed=0):
    thresholds = {}
    for tree in trees_of(document_of(booster)):
        for column, cut in zip(tree["split_indices"], tree["split_conditions"], strict=True):
            thresholds.setdefault(column, []).append(float(np.float32(cut)))
    return probe(X, thresholds, seed)


def assert_same(booster, X, **arguments):
    model = hgbt.from_xgboost(booster, **arguments)
    expected = booster.inplace_predict(X, missing=arguments.get("missing", np.nan))
    assert_predicts(model, X, expected, ROUNDING)
    return model


@pytest.mark.filterwarnings("ignore:Under the objective")
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_predicts_as_in_xgboost(objective):
    family = objective.split(":")[0]
    for number, (variant, parameters) in enumerate(VARIANTS.items()):
        seed = number + 10 * list(OBJECTIVES).index(objective)
        X, signal = make_array(seed)
        y = make_target(TARGETS.get(objective, TARGETS.get(family, "real")), signal)
        parameters = parameters | NEEDS.get(objective, NEEDS.get(family, {})) | {"seed": seed}
        if variant == "forest" and objective in ("reg:absoluteerror", "reg:quantileerror"):
            continue  # XGBoost refuses these
        types = None if variant == "pruned" else TYPES
        booster = train(X, y, types=types, objective=objective, **parameters)
        rows = probe_booster(booster, X, seed)
        if objective in ("binary:logitraw", "binary:hinge", "multi:softmax"):
            raw = booster.inplace_predict(rows, predict_type="margin")
            assert_allclose(hgbt.from_xgboost(booster).decision_function(rows), raw, 0, 1e-5)
        else:
            assert_same(booster, rows)


def test_a_threshold_parts_float64_as_a_comparison_in_float32_does(rng):
    singles = rng.integers(2**32, size=20000, dtype=np.uint32).view(np.float32)
    top = np.finfo(np.float32).max
    edges = np.array([0, -0.0, 1e-45, -1e-45, 1, -1, top, -top, np.inf], np.float32)
    singles = np.append(singles[~np.isnan(singles)], edges)
    with np.errstate(over="ignore"):
        found = highest_below(singles)
        assert (found.astype(np.float32) < singles).all()
        assert (np.nextafter(found, np.inf).astype(np.float32) >= singles).all()


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize(
    ("target", "parameters"),
    [
        ("three", {}),
        ("three", {"objective": "count:poisson"}),
        ("three", {"num_parallel_tree": 2, "subsample": 0.6}),
        ("grades", {"objective": "multi:softprob", "num_class": 3}),
        ("binary", {"objective": "multi:softprob", "num_class": 2}),
        ("real", {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}),
    ],
)
def test_several_outputs(strategy, target, parameters):
    X, signal = make_array(1)
    y = make_target(target, signal)
    booster = train(X, y, types=None, multi_strategy=strategy, **parameters)
    model = assert_same(booster, probe_booster(booster, X))
    raw = getattr(model, "decision_function", None)
    if raw:
        assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, raw(X), 0, 1e-12)


@pytest.mark.parametrize("base_score", [1e-9, 1e-4, 0.9999, 1 - 1e-7])
def test_an_extreme_base_score(base_score):
    X, signal = make_array(2)
    booster = train(X, signal > 0, 1, objective="binary:logistic", base_score=base_score, eta=1e-6)
    raw = booster.inplace_predict(X, predict_type="margin")
    assert_allclose(hgbt.from_xgboost(booster).decision_function(X), raw, ROUNDING)


def test_deleted_nodes_are_left_out():
    X, y = make_array(3)
    grown = train(X, y, max_depth=6, tree_method="exact", types=None, gamma=2)
    trees = trees_of(document_of(grown))
    n_deleted = sum(int(tree["tree_param"]["num_deleted"]) for tree in trees)
    n_kept = len(assert_same(grown, X).trees_to_table()["node"])
    assert n_deleted > 0 and n_kept + n_deleted == sum(len(tree["parents"]) for tree in trees)


@pytest.mark.parametrize("missing", [np.nan, 0, -1, 3, 0.1, np.inf])
def test_the_missing_value_and_absent_entries(missing):
    X, y = make_array(4)
    X[::7, 0] = missing
    booster = train(X, y, 10, missing=missing)
    rows = probe_booster(booster, X)
    rows[::9, 1] = np.nextafter(missing, np.inf)  # which is the same in float32
    stored = sparse.csr_matrix(rows)
    stored.data[::5] = 0
    before = stored.copy()
    for each in rows, rows.astype(np.float32), pd.DataFrame(rows), stored:
        model = assert_same(booster, each, missing=missing)
    assert_array_equal(model.predict(stored.tocsc()), model.predict(stored))
    assert_array_equal(stored.data, before.data)


@pytest.mark.parametrize("missing", [np.nan, 0])
@pytest.mark.parametrize("shops", ["int64", "int8", "uint8"])
def test_a_frames_categories_go_by_value(missing, shops):
    X, y = make_frame(5)
    X["shop"] = X.shop.cat.rename_categories(pd.Index([70, 1, 120], shops))
    theirs = xgboost.XGBRegressor(
        n_estimators=8, enable_categorical=True, missing=missing, n_jobs=1
    )
    model = hgbt.from_xgboost(theirs.fit(X, y))
    assert model.split_counts_.all() and model.feature_names_in_.tolist() == list(X)
    assert_predicts(model, X, theirs.predict(X), ROUNDING)
    plain = X.astype({"town": object, "grade": object, "shop": float})
    assert_predicts(model, plain, theirs.predict(X), ROUNDING)


def test_unsigned_categories_that_are_stored_as_signed(tmp_path):
    X, y = make_frame(5)
    document = document_of(train(X, y))
    model = document["learner"]["gradient_booster"]["model"]
    model["cats"]["enc"][4] = {"type": 12, "values": [70, -1, 5]}
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert hgbt.from_xgboost(tmp_path / "model.json").categories_[4] == [70, 65535, 5]


def test_garbled_categories_need_the_users_word():
    X, y = make_frame(6)
    X["town"] = X.town.cat.rename_categories({"Oslo": "Köln"})
    booster = train(X, y)
    if document_of(booster)["version"] < MENDED:
        with pytest.raises(ValueError, match="column 1 has categories that are not ASCII"):
            hgbt.from_xgboost(booster)
    categories = {name: X[name].cat.categories for name in X.select_dtypes("category")}
    assert_same(booster, X, categories=categories)


def test_a_model_that_lacks_its_frames_categories_warns(tmp_path):
    X, y = make_frame(6)
    booster, path = train(X, y), tmp_path / "old.json"
    document = document_of(booster)
    del document["learner"]["gradient_booster"]["model"]["cats"]
    path.write_text(json.dumps(document))
    with pytest.warns(UserWarning, match="does not store the categories of 'town'"):
        model = hgbt.from_xgboost(path)
    codes = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
    assert_predicts(model, codes.replace(-1, np.nan), booster.inplace_predict(X), ROUNDING)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_only_an_estimator_stops_at_its_best_round(suffix, tmp_path):
    X, signal = make_array(7)
    y, path = make_target("grades", signal), tmp_path / f"model.{suffix}"
    theirs = xgboost.XGBClassifier(early_stopping_rounds=3, learning_rate=1, n_jobs=1)
    theirs.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    booster = theirs.get_booster()
    theirs.save_model(path)
    for source in theirs, path:
        model = hgbt.from_xgboost(source)
        assert model.n_iter_ == theirs.best_iteration + 1
        assert_predicts(model, X, theirs.predict_proba(X), ROUNDING)
        assert_array_equal(model.predict(X), theirs.predict(X))
    booster.save_model(path)
    assert assert_same(booster, X).n_iter_ == theirs.best_iteration + 4
    assert_predicts(hgbt.from_xgboost(str(path)), X, booster.inplace_predict(X), ROUNDING)


@pytest.mark.parametrize("variant", ["plain", "forest", "pruned", "dart"])
def test_explanations_are_xgboosts(variant):
    X, signal = make_array(8)
    types = None if variant == "pruned" else TYPES
    booster = train(X, signal > 0, types=types, objective="binary:logistic", **VARIANTS[variant])
    model = hgbt.from_xgboost(booster)
    data = xgboost.DMatrix(X, feature_types=types, enable_categorical=True)
    theirs = booster.predict(data, pred_contribs=True)
    assert_allclose(model.shap_values(X), theirs[:, :-1], atol=1e-5)
    assert_allclose(model.expected_value_, theirs[:, -1], atol=1e-5)
    gains = booster.get_score(importance_type="total_gain")
    gains = np.array([gains.get(f"f{column}", 0) for column in range(X.shape[1])])
    assert_allclose(model.feature_importances_, gains / gains.sum(), 1e-5)


def test_parameters_come_along():
    X, signal = make_array(9)
    theirs = {"objective": "reg:quantileerror", "quantile_alpha": 0.9, "eta": 0.03, "gamma": 0.1}
    theirs |= {"min_child_weight": 3, "subsample": 0.8, "colsample_bytree": 0.6, "booster": "dart"}
    theirs |= {"monotone_constraints": "(1,-1)", "interaction_constraints": "[[0, 1], [2]]"}
    expected = {"loss": "quantile", "quantile": 0.9, "learning_rate": 0.03, "min_split_gain": 0.1}
    expected |= {"min_hessian_leaf": 3, "subsample": 0.8, "max_features_per_tree": 0.6}
    expected |= {"max_depth": 3, "max_leaf_nodes": None, "l2_regularization": 1, "max_iter": 5}
    expected |= {"monotonic_cst": {0: 1, 1: -1}, "interaction_cst": [[0, 1], [2]]}
    found = hgbt.from_xgboost(train(X, signal, **theirs)).get_params()
    assert {name: found[name] for name in expected} == expected


def test_warm_start_on_absent_entries_goes_on_as_xgboost_does(rng):
    X = sparse.csr_matrix(sparse.random_array((N_ROWS, 3), density=0.7, rng=rng))
    X.data = np.floor(4 * X.data) * (rng.random(X.nnz) < 0.5)  # few values, and stored zeros
    y = X.toarray() @ [1, 2, -1] + 3 * np.diff(X.indptr) + rng.normal(size=N_ROWS)
    model = hgbt.from_xgboost(train(X, y, 2, types=None, max_depth=2))
    model.set_params(warm_start=True, max_iter=6).fit(X, y)
    expected = train(X, y, 6, types=None, max_depth=2).inplace_predict(X)
    assert_allclose(model.predict(X), expected, atol=1e-4)


def test_the_layout_of_xgboost_1(tmp_path):
    X, signal = make_array(10)
    parameters = {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}
    booster = train(X, make_target("grades", signal), types=None, base_score=0.5, **parameters)
    document = document_of(booster)
    learner, model = document["learner"], document["learner"]["gradient_booster"]["model"]
    document["version"], learner["learner_model_param"]["base_score"] = [1, 3, 0], "5E-1"
    del model["cats"], model["iteration_indptr"], learner["learner_model_param"]["num_target"]
    del learner["feature_names"], learner["feature_types"]
    del model["gbtree_model_param"]["num_parallel_tree"]
    for tree in model["trees"]:
        tree["default_left"] = list(map(bool, tree["default_left"]))
        tree["tree_param"]["size_leaf_vector"] = "0"
        del tree["split_type"]
    (tmp_path / "old.json").write_text(json.dumps(document, indent=1))
    imported = hgbt.from_xgboost(tmp_path / "old.json")
    assert_predicts(imported, X, booster.inplace_predict(X), ROUNDING)
    assert imported.n_iter_ == 5


def test_what_would_predict_otherwise_is_refused():
    X, signal = make_array(11)
    labels = np.column_stack([signal > 0, signal > 1])
    for theirs, reason in [
        (xgboost.XGBClassifier(n_estimators=1, n_jobs=1), "2 binary labels"),
        (xgboost.XGBRegressor(n_estimators=1, n_jobs=1, booster="gblinear"), "'gblinear'"),
        (xgboost.XGBRegressor(n_estimators=0, n_jobs=1), "no trees"),
    ]:
        with pytest.raises(ValueError, match=f"Cannot import the XGB.*{reason}"):
            hgbt.from_xgboost(theirs.fit(X, labels))
