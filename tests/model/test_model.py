"""A model needs no estimator, cannot change, and holds any forest and any derived feature."""

from dataclasses import FrozenInstanceError, dataclass

import lightgbm
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hgbt
from hgbt.export import encode, to_lightgbm, to_onnx
from hgbt.model import state
from hgbt.model.features import Derived, DerivedColumn, Features
from hgbt.predict.models import predict
from hgbt.table.levels import Levels
from hgbt.table.schema import Schema
from tests.forests import N_LEVELS, irregular_forest, random_forest, random_rows
from tests.seams import forest_of, model_of, with_model
from tests.stored.models import fitted, make_frame
from tests.support import walked_scores

pytestmark = pytest.mark.kernels
LEVELS = {column: Levels(list(range(size))) for column, size in N_LEVELS.items()}
SCHEMA = Schema(5, None, LEVELS, {}, ())


def holding(forest, features):
    model = hgbt.HistGBRegressor(max_iter=1).fit(np.eye(5), np.arange(5))
    return with_model(model, forest=forest, features=features)


def reloaded(model, folder):
    model.save(folder / "model.hgbt")
    return hgbt.load(folder / "model.hgbt")


def test_a_model_alone_predicts_and_exports():
    estimator, rows = fitted("multiclass"), make_frame(50, seed=1)
    model = state.rebuild_model(state.Stored(state.describe_model(model_of(estimator))))
    assert_array_equal(predict(model, model.open(rows)), estimator.predict_proba(rows))
    assert_array_equal(encode(model, rows), encode(estimator, rows))
    assert to_onnx(model) == to_onnx(estimator)
    with pytest.raises(ValueError, match="same order"):
        model.open(rows.iloc[:, ::-1])


def test_a_model_cannot_be_changed():
    model = model_of(fitted("multiclass"))
    for part, name in (model, "forest"), (model.forest, "nodes"), (model.features, "schema"):
        with pytest.raises(FrozenInstanceError):
            setattr(part, name, None)
    for array in model.classes, model.forest.baseline, *model.forest.nodes:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = array[-1]


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_any_rounds_and_shared_trees_store_explain_and_export(n_outputs, rng, tmp_path):
    forest, X = irregular_forest(rng, n_outputs), random_rows(rng, 200)
    model = reloaded(holding(forest, Features(SCHEMA)), tmp_path)
    expected = walked_scores(forest, X).T.squeeze()
    assert_array_equal(model.predict(X), expected)
    assert model.n_iter_ == forest.n_rounds
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, expected, atol=1e-12)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0], expected, atol=1e-12)
    assert_allclose(lightgbm.Booster(model_str=to_lightgbm(model)).predict(X), expected, atol=1e-12)

    table, leaves = model.trees_to_table(), model.apply(X)
    roots = np.flatnonzero(table["node"] == 0)
    values = table["value"][roots + leaves].reshape(len(X), -1, n_outputs)
    assert_allclose((values.sum(axis=1) + forest.baseline).squeeze(), expected, atol=1e-12)
    assert table["round"].max() == forest.n_rounds - 1


def test_linear_leaves_store_and_are_refused_where_they_would_be_lost(rng, tmp_path):
    forest, X = irregular_forest(rng, 2, is_linear=True), random_rows(rng, 200)
    model = reloaded(holding(forest, Features(SCHEMA)), tmp_path)
    assert_allclose(model.predict(X), walked_scores(forest, X).T, atol=1e-12)
    for use in to_onnx, to_lightgbm, lambda model: model.shap_values(X):
        with pytest.raises(ValueError, match="linear terms"):
            use(model)


def test_joined_forests_add_up(rng):
    first, second = (irregular_forest(rng, 2, is_linear=True) for _ in range(2))
    joined, X = first.join([first, second]), random_rows(rng, 100)
    expected = walked_scores(first, X) + walked_scores(second, X) - second.baseline[:, None]
    assert_allclose(walked_scores(joined, X), expected, atol=1e-12)
    assert_array_equal(
        walked_scores(joined.first_rounds(first.n_rounds), X), walked_scores(first, X)
    )


@dataclass(frozen=True)
class Sum(Derived):
    origins: tuple

    kind = "sum"

    @property
    def columns(self):
        return [DerivedColumn("sum", self.origins)]

    def transform(self, inputs):
        return [sum(map(inputs.numbers, self.origins))]

    def describe(self):
        return {"origins": list(self.origins)}

    @classmethod
    def rebuild(cls, stored, schema):
        return cls(tuple(stored.items("origins", int)))


def test_a_new_kind_of_derived_feature_needs_only_to_be_listed(rng, tmp_path, monkeypatch):
    monkeypatch.setitem(state.DERIVED, Sum.kind, Sum)
    forest, X = (
        random_forest(rng, 8, 5, 1),
        np.nan_to_num(random_rows(rng, 100), posinf=9, neginf=-9),
    )
    nodes = forest.nodes._replace(column=np.where(forest.nodes.column == 2, 5, forest.nodes.column))
    forest = forest.layered(forest.baseline, forest.starts, nodes, forest.levels)
    model = reloaded(holding(forest, Features(SCHEMA, (Sum((0, 1, 2)),))), tmp_path)
    expected = walked_scores(forest_of(model), np.column_stack([X, X[:, 0] + X[:, 1] + X[:, 2]]))[0]
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(X[:3]), expected[:3])
    values = model.shap_values(X)
    assert_allclose(values.sum(axis=1) + model.expected_value_, expected, atol=1e-12)
    assert values[:, 1].any() and (values[:, 1] == values[:, 2]).all()
    assert "sum(x0, x1, x2)" in model.trees_to_table()["feature"]
