"""One tree for all outputs: exact leaves, and an ordinary model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss

import hgbt
from hgbt import HistGBClassifier, HistGBRegressor
from tests.seams import forest_of
from tests.support import assert_same_forest

pytestmark = pytest.mark.kernels
rng = np.random.default_rng(0)
X, X_NEW = rng.normal(size=(2, 3000, 4))
SLOPES = rng.normal(size=(4, 8))
Y, Y_NEW = (2 * x @ SLOPES + rng.gumbel(size=(3000, 8)) for x in (X, X_NEW))


def test_a_leaf_takes_each_outputs_newton_step():
    weights = np.random.default_rng(1).uniform(0.5, 2, len(X))
    options = {"max_iter": 1, "l2_regularization": 7.0, "early_stopping": False}
    model = HistGBRegressor(shared_trees=True, **options).fit(X, Y, weights)
    assert forest_of(model).n_trees == 1
    found, mean = model.predict(X), np.average(Y, 0, weights)
    values, leaves = np.unique(found[:, 0], return_inverse=True)
    assert len(values) == 31
    for rows in leaves == np.c_[:31]:
        step = weights[rows] @ (Y[rows] - mean) / (weights[rows].sum() + 7)
        assert_allclose(found[rows][0], mean + 0.1 * step)


@pytest.mark.parametrize("options", [{}, {"sampling": "goss"}, hgbt.preset("accurate")])
def test_classes_of_new_rows_are_as_likely_as_with_separate_trees(options):
    model = HistGBClassifier(**options | {"max_iter": "auto"}, random_state=0)
    apart, shared = (
        log_loss(Y_NEW.argmax(1), each.fit(X, Y.argmax(1)).predict_proba(X_NEW))
        for each in (model, clone(model).set_params(shared_trees=True))
    )
    assert shared < 1.06 * apart


def test_a_target_in_a_small_unit_is_learned_too():
    units = np.array([1e6, 1e-6])
    model = HistGBRegressor(shared_trees=True, random_state=0).fit(X, X[:, :2] * units)
    assert np.std(model.predict(X_NEW) / units - X_NEW[:, :2], axis=0).max() < 0.15


def test_threads_change_no_bit_and_the_scores_of_training_are_the_models():
    model = HistGBClassifier(shared_trees=True, max_iter=8, random_state=0, early_stopping=True)
    held = {"X_val": X_NEW, "y_val": Y_NEW.argmax(1)}
    one, three = (clone(model).set_params(n_jobs=n).fit(X, Y.argmax(1), **held) for n in (1, 3))
    assert_same_forest(one, three)
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))
    assert_allclose(-one.validation_score_[-1], log_loss(held["y_val"], one.predict_proba(X_NEW)))


def test_it_is_saved_explained_exported_and_continued(tmp_path):
    import onnxruntime

    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(d=np.where(X[:, 3] > 0, "up", "down"))
    options = {"max_iter": 6, "early_stopping": False, "warm_start": True, "random_state": 0}
    model = HistGBRegressor(shared_trees=True, **options).fit(frame, Y)
    found = model.predict(frame)
    model.save(tmp_path / "model.hgbt")
    assert_array_equal(hgbt.load(tmp_path / "model.hgbt").predict(frame), found)
    assert_allclose(model.shap_values(frame).sum(axis=1) + model.expected_value_, found, atol=1e-9)
    session = onnxruntime.InferenceSession(hgbt.export.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": hgbt.export.encode(model, frame)})[0], found, atol=1e-9)
    halted = clone(model).set_params(max_iter=3).fit(frame, Y)
    assert_allclose(halted.set_params(max_iter=6).fit(frame, Y).predict(frame), found)


@pytest.mark.parametrize(
    "options", [{"boosting": "dart"}, {"loss": "huber"}, {"monotonic_cst": [1, 0, 0, 0]}]
)
def test_what_shared_trees_cannot_have_is_named(options):
    with pytest.raises(ValueError, match=f"cannot have {next(iter(options))}"):
        HistGBRegressor(shared_trees=True, **options).fit(X, Y)
