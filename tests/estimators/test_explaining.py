import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance

import hgbt
from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor

QUICK = {"max_iter": 15, "n_jobs": 1, "random_state": 0}


def numbers(n_rows=600):
    """Columns 1 and 3 carry the signal."""
    X = np.random.default_rng(0).normal(size=(n_rows, 5))
    return X, 3 * X[:, 1] + 2 * X[:, 3]


def frame(n_rows=800):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "dist, km": rng.normal(size=n_rows),
            "x[0]<1": rng.normal(size=n_rows),
            "city": rng.choice(["Oslo", "Lima", "Pune", "Kyiv", "Graz", None], n_rows),
        }
    )
    y = X["dist, km"] * (1 + X["x[0]<1"]) + 4 * X["city"].isin(["Lima", "Graz"])
    X.loc[::7, "dist, km"] = np.nan
    return X, y.to_numpy()


def total(model, X):
    return model.shap_values(X).sum(axis=1) + model.expected_value_


@pytest.mark.kernels
@pytest.mark.parametrize("n_classes", [2, 3])
def test_shap_adds_up_with_categories_and_missing_values(n_classes):
    X, y = frame()
    model = HistGBClassifier(**QUICK).fit(X, pd.qcut(y, n_classes, labels=False))
    X.loc[:20, "city"] = "a city unseen in training"
    assert model.shap_values(X).shape == ((800, 3) if n_classes == 2 else (800, 3, 3))
    assert np.shape(model.expected_value_) == (() if n_classes == 2 else (3,))
    assert_allclose(total(model, X), model.decision_function(X), atol=1e-12)
    assert_array_equal(model.shap_values(X[3:4]), model.shap_values(X)[3:4])


def test_shap_adds_up_in_a_fitted_tree_of_depth_40():
    X, y = np.eye(61)[:, :60], np.append(1.5 ** np.arange(60), 0)
    model = HistGBRegressor(max_iter=1, learning_rate=1, max_leaf_nodes=None, max_depth=40)
    model.set_params(min_samples_leaf=1).fit(X, y)
    assert model.trees_to_table()["depth"].max() == 40
    assert_allclose(total(model, X), model.predict(X), rtol=1e-8)


def test_expected_value_is_the_weighted_mean_score_even_with_sampling():
    X, y = numbers()
    weights = np.random.default_rng(0).integers(4, size=len(y))
    model = HistGBRegressor(sampling="goss", **QUICK).fit(X, y, weights)
    assert model.expected_value_ == pytest.approx(np.average(model.predict(X), weights=weights))


def test_quantiles_are_explained_before_sorting():
    X, y = numbers()
    model = HistGBRegressor("quantile", quantile=[0.45, 0.5, 0.55], **QUICK).fit(X, y)
    assert (np.diff(total(model, X)) < 0).any()
    assert_allclose(np.sort(total(model, X)), model.predict(X), atol=1e-12)


def test_offsets_are_left_out():
    X, y = numbers()
    model = HistGBRegressor("poisson", **QUICK).fit(X, np.exp(y / 4), offset=X[:, 0])
    assert_allclose(np.exp(total(model, X) + X[:, 0]), model.predict(X, offset=X[:, 0]))
    model.set_params(offset_column=0).fit(X, np.exp(y / 4))
    assert_allclose(np.exp(total(model, X) + X[:, 0]), model.predict(X))
    assert not model.shap_values(X)[:, 0].any()
    assert model.feature_importances_[0] == model.split_counts_[0] == 0


def test_column_numbers_are_the_users_with_categories_constraints_and_bundles():
    rng = np.random.default_rng(0)
    n_rows = 3000
    indicators = rng.integers(30, size=n_rows)[:, None] == np.arange(8)
    levels = rng.integers(5, size=n_rows)
    X = np.column_stack([rng.normal(size=(n_rows, 2)), levels, np.zeros(n_rows), indicators])
    y = X[:, 0] * (1 + X[:, 1]) + 6 * (levels % 2) + X[:, 0] * (levels == 2) + 9 * X[:, 9]
    model = HistGBRegressor(categorical_features=[2], interaction_cst=[[0, 1], [2]], **QUICK)
    model.set_params(max_iter=40).fit(X, y)
    assert any(len(bundle) > 1 for bundle in model.feature_bundles_)
    assert np.argsort(-model.feature_importances_)[:2].tolist() == [2, 9]
    assert model.feature_importances_[3] == model.split_counts_[3] == 0
    values = model.shap_values(X)
    for level in range(5):  # column 2 interacts with no other
        assert np.ptp(values[levels == level, 2]) < 1e-12
    assert values[X[:, 9] == 1, 9].min() > 5
    unbundled = model.set_params(bundle_features=False).fit(X, y)
    assert_array_equal(unbundled.shap_values(X), values)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_input_and_output(n_classes):
    X = sparse.random_array((500, 300), density=0.01, format="lil", rng=0)
    y = np.arange(500) % n_classes
    X[:, 7], X[:, 250] = (y == 1)[:, None], (y == 2)[:, None]
    model = HistGBClassifier(**QUICK).fit(X, y)
    dense = model.shap_values(X.toarray())
    assert dense[:, 7].any()
    assert_array_equal(model.shap_values(X), dense)
    found = model.shap_values(X, sparse_output=True)
    found = found.toarray() if n_classes == 2 else np.dstack([each.toarray() for each in found])
    assert_array_equal(found, dense)


def test_the_table_predicts_as_the_model_does_and_apply_names_its_leaves():
    X, y = frame()
    model = HistGBClassifier(**QUICK).fit(X, pd.qcut(y, 3, labels=False))
    table = pd.DataFrame(model.trees_to_table())
    nodes = {(node.tree, node.node): node for node in table.itertuples()}
    rows, scores = X[:30], np.zeros((30, 3))
    leaves = model.apply(rows)
    assert leaves.shape == (30, 45)
    for (row, tree), leaf in np.ndenumerate(leaves):
        node = nodes[tree, 0]
        while node.left >= 0:
            x = rows.at[row, node.feature]
            is_left = x <= node.threshold if node.levels is None else x in node.levels
            is_left = node.missing_left if pd.isna(x) else is_left
            parent, node = node, nodes[tree, node.left if is_left else node.right]
            assert (node.parent, node.depth) == (parent.node, parent.depth + 1)
        assert node.node == leaf
        scores[row, node.output] += node.value
    assert_allclose(scores + model.decision_function(rows, n_iter=0), model.decision_function(rows))

    gains = table.groupby("feature")["gain"]
    assert_allclose(model.feature_importances_, gains.sum()[X.columns] / table["gain"].sum())
    assert_array_equal(model.split_counts_, gains.count()[X.columns])


def test_a_model_without_splits():
    X, _ = numbers(50)
    model = HistGBRegressor(**QUICK).fit(X, np.full(50, 2.5))
    assert_array_equal(model.shap_values(X), np.zeros((50, 5)))
    assert model.shap_values(X, sparse_output=True).nnz == 0
    assert model.expected_value_ == 2.5
    assert_array_equal(model.feature_importances_, np.zeros(5))
    assert not model.apply(X).any()
    assert_array_equal(model.trees_to_table()["left"], [-1] * model.n_iter_)


def test_explanations_follow_a_warm_start_and_stay_out_of_pickles():
    X, y = numbers()
    model = HistGBRegressor(warm_start=True, **QUICK).fit(X, y)
    before = pickle.dumps(model)
    model.shap_values(X)
    assert pickle.dumps(model) == before
    model.set_params(max_iter=25).fit(X + 1, y)
    assert_allclose(total(model, X), model.predict(X), atol=1e-12)


def test_bad_input_is_refused():
    X, y = frame()
    model = HistGBRegressor(**QUICK)
    for name in "feature_importances_", "split_counts_", "expected_value_":
        with pytest.raises(NotFittedError):
            getattr(model, name)
    for method in model.shap_values, model.apply:
        with pytest.raises(NotFittedError):
            method(X)
    model.fit(X, y)
    for method in model.shap_values, model.apply:
        with pytest.raises(ValueError, match="city"):
            method(X[X.columns[::-1]])


@pytest.mark.parametrize("kind", [HistGBRegressor, HistGBClassifier])
def test_scikit_learn_finds_the_columns_that_matter(kind):
    X, y = numbers()
    y = y if kind is HistGBRegressor else y > 0
    X[::10, 0] = np.nan
    model = kind(**QUICK).fit(X, y)
    assert SelectFromModel(model).fit(X, y).get_support(indices=True).tolist() == [1, 3]
    assert RFE(model, n_features_to_select=2).fit(X, y).get_support(indices=True).tolist() == [1, 3]
    found = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert np.argsort(-found)[:2].tolist() == [1, 3]
    curve = partial_dependence(model, X, [1], grid_resolution=4)
    X[:, 1] = curve["grid_values"][0][-1]
    predictions = model.predict(X) if kind is HistGBRegressor else model.predict_proba(X)[:, 1]
    assert curve["average"][0, -1] == pytest.approx(predictions.mean())
    assert (np.diff(curve["average"]) > 0).all()


def test_scikit_learn_inspects_a_frame_with_categories():
    X, y = frame()
    X["city"] = X["city"].fillna("Bern")
    model = HistGBRegressor(**QUICK).fit(X, y)
    curve = partial_dependence(model, X, ["city"], categorical_features=["city"])
    assert set(curve["grid_values"][0][curve["average"][0] > 2]) == {"Lima", "Graz"}
    assert permutation_importance(model, X, y, random_state=0).importances_mean.argmax() == 2
    assert SelectFromModel(model).fit(X, y).get_feature_names_out().tolist() == ["city"]


def test_a_ranker_is_explained_and_its_query_column_gets_nothing():
    X, y = numbers()
    X[:, 0], y = np.arange(len(y)) // 20, np.digitize(y, [0, 2, 4])
    model = HistGBRanker(qid_column=0, **QUICK).fit(X, y)
    assert_allclose(total(model, X), model.predict(X), atol=1e-12)
    assert not model.shap_values(X)[:, 0].any()
    assert model.apply(X).shape == (600, 15)
    found = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert np.argsort(-found)[:2].tolist() == [1, 3]
    for selector in SelectFromModel(HistGBRanker(**QUICK)), RFE(HistGBRanker(**QUICK)):
        selector.fit(X[:, 1:], y, qid=X[:, 0])
        assert selector.get_support(indices=True).tolist() == [0, 2]


def test_lightgbm_and_a_loaded_copy_give_the_same_shap_values(tmp_path):
    X, y = numbers(2000)
    X[:, 0], X[::5, 1] = np.arange(len(y)) % 7, np.nan
    model = HistGBRegressor(categorical_features=[0], max_leaf_nodes=63, **QUICK)
    values = model.fit(X, y * (X[:, 0] % 3)).shap_values(X)
    model.save(tmp_path / "model")
    assert_array_equal(hgbt.load(tmp_path / "model").shap_values(X), values)
    X[:, 0] = [model.categories_[0].index(level) for level in X[:, 0]]
    peer = lightgbm.Booster(model_str=hgbt.export.to_lightgbm(model))
    theirs = peer.predict(X[:100], pred_contrib=True)
    assert_allclose(values[:100], theirs[:, :-1], atol=1e-10)
    assert_allclose(model.expected_value_, theirs[:, -1], atol=1e-10)


def test_target_statistics_are_credited_to_the_users_columns():
    rng = np.random.default_rng(0)
    n_rows = 6000
    shop, item = rng.integers(25, size=(2, n_rows))
    X = pd.DataFrame({"noise": rng.normal(size=n_rows), "shop": shop, "item": item})
    y = rng.normal(size=(25, 25))[shop, item] + rng.normal(size=25)[shop] / 2
    model = HistGBRegressor(categorical_features=[1, 2], target_statistics=True, **QUICK).fit(X, y)
    table = pd.DataFrame(model.trees_to_table()).dropna(subset="feature")
    assert "mean(shop, item)" in set(table["feature"])
    reads = np.array([table["feature"].str.contains(name) for name in X.columns])
    assert_array_equal(model.split_counts_, reads.sum(axis=1))
    gains = reads / reads.sum(axis=0) @ table["gain"]
    assert_allclose(model.feature_importances_, gains / gains.sum())
    X.loc[:20, "shop"] = 99
    assert model.shap_values(X).shape == X.shape
    assert_allclose(total(model, X), model.predict(X), atol=1e-12)
    assert_allclose(total(model, X[:1]), model.predict(X[:1]), atol=1e-12)
    assert model.apply(X).shape == (n_rows, 15)

    model = HistGBClassifier(categorical_features=[1, 2], target_statistics=True, **QUICK)
    model.fit(X, pd.qcut(y, 3, labels=False))
    assert {"mean[0](shop, item)", "mean[1](shop, item)"} < set(model.trees_to_table()["feature"])
    assert_allclose(total(model, X), model.decision_function(X), atol=1e-12)
