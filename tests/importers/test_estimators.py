"""An imported model is an estimator like any other."""

import pickle
import sys

import lightgbm
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import hgbt
from tests.importers.sources import LIGHTGBM, SOURCES, fitted, imported, importer_of
from tests.importers.tables import make_array, outputs, probe
from tests.support import scores

WITHOUT_LINEAR = [name for name in SOURCES if "linear" not in name]


@pytest.mark.parametrize("name", SOURCES)
def test_it_is_saved_and_pickled(name, tmp_path):
    model, X = imported(name), fitted(name)[1]
    holders = [X]
    if isinstance(X, np.ndarray):
        holders += [probe(X, {}), sparse.csr_array(X)]
    model.save(tmp_path / "model.hgbt")
    for copy in hgbt.load(tmp_path / "model.hgbt"), pickle.loads(pickle.dumps(model)):
        assert type(copy) is type(model) and copy.get_params() == model.get_params()
        for rows in holders:
            assert_array_equal(scores(copy, rows), scores(model, rows))


@pytest.mark.parametrize("name", SOURCES)
def test_it_warm_starts_and_refits(name):
    model, (_, X, y, arguments) = imported(name), fitted(name)
    raw, before = scores(model, X), model.score(X, y, **arguments)
    if "quantiles" in name:
        model.set_params(calibrate_intervals=False)
        raw.sort()
    model.set_params(warm_start=True, max_iter=13).fit(X, y, **arguments)
    assert_array_equal(scores(model, X, n_iter=3), raw)
    assert model.n_iter_ == 13 and model.score(X, y, **arguments) >= before
    assert clone(model).fit(X, y, **arguments).score(X, y, **arguments) >= before


def test_a_warm_start_learns_new_categories():
    model, (_, X, y, _) = imported("xgboost frame"), fitted("xgboost frame")
    new = X.assign(town=X.town.cat.rename_categories({"Rome": "Pisa"}))
    raw = scores(model, new)
    model.set_params(warm_start=True, max_iter=6).fit(new, y)
    assert "Pisa" in model.categories_[1]
    assert_array_equal(scores(model, new, n_iter=3), raw)


def test_a_loss_that_hgbt_lacks_stops_a_warm_start():
    X, y = make_array(0)
    model = hgbt.from_lightgbm(lightgbm.LGBMRegressor(objective="fair", **LIGHTGBM).fit(X, y))
    with pytest.raises(ValueError, match="no loss like fair"):
        model.set_params(warm_start=True, max_iter=5).fit(X, y)
    assert model.set_params(loss="huber").fit(X, y).n_iter_ == 5


@pytest.mark.parametrize("name", WITHOUT_LINEAR)
def test_it_exports_to_onnx(name):
    model, X = imported(name), fitted(name)[1]
    session = onnxruntime.InferenceSession(hgbt.export.to_onnx(model).SerializeToString())
    found = session.run(None, {"X": hgbt.export.encode(model, X)})[-1]
    assert_allclose(found, getattr(model, "predict_proba", model.predict)(X), atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*cannot find its codes")
@pytest.mark.parametrize("name", WITHOUT_LINEAR)
def test_it_exports_to_lightgbm(name):
    model, X = imported(name), fitted(name)[1]
    sorts = "quantiles" in name
    booster = lightgbm.Booster(model_str=hgbt.export.to_lightgbm(model, raw_score=sorts))
    found = booster.predict(hgbt.export.encode(model, X))
    assert_allclose(np.sort(found) if sorts else found, outputs(model, X), atol=1e-12)


def test_splits_at_zero_export_to_lightgbm():
    X = np.arange(300.0)[:, None] % 3 - 1
    for name in "lightgbm frame", "xgboost frame":
        model = importer_of(name)(clone(fitted(name)[0]).fit(X, X[:, 0] + 1))
        booster = lightgbm.Booster(model_str=hgbt.export.to_lightgbm(model))
        assert_allclose(booster.predict(X), model.predict_proba(X), atol=1e-12)


def test_names_with_spaces_match_those_that_lightgbm_stores():
    _, X, y, _ = fitted("lightgbm zeros")
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X := X.add_prefix("the "), y)
    model = hgbt.from_lightgbm(theirs)
    assert_allclose(model.predict(X), theirs.predict(X), atol=1e-12)
    assert model.set_params(warm_start=True, max_iter=4).fit(X, y).n_iter_ == 4
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize("name", WITHOUT_LINEAR)
def test_its_shap_values_add_up(name):
    model, X = imported(name), fitted(name)[1]
    raw = np.log(model.predict(X)) if model.loss == "poisson" else scores(model, X)
    found = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(np.sort(found) if "quantiles" in name else found, raw, atol=1e-12)


def test_a_file_needs_neither_library(tmp_path, monkeypatch):
    fitted("lightgbm frame")[0].booster_.save_model(tmp_path / "model.txt")
    fitted("xgboost frame")[0].save_model(tmp_path / "model.ubj")
    for name in list(sys.modules):
        if name.startswith(("lightgbm", "xgboost")):
            monkeypatch.setitem(sys.modules, name, None)
    assert hgbt.from_lightgbm(tmp_path / "model.txt").n_iter_ == 3
    assert hgbt.from_xgboost(tmp_path / "model.ubj").n_iter_ == 3


@pytest.mark.parametrize(
    ("name", "other"), [("lightgbm frame", "xgboost frame"), ("xgboost frame", "lightgbm frame")]
)
def test_what_is_no_fitted_model_of_the_library_is_refused(name, other, tmp_path):
    convert, theirs = importer_of(name), fitted(name)[0]
    for wrong in fitted(other)[0], make_pipeline(theirs), None, b"tree":
        with pytest.raises(TypeError, match="Expected an estimator or a Booster"):
            convert(wrong)
    with pytest.raises(NotFittedError):
        convert(clone(theirs))
    with pytest.raises(FileNotFoundError):
        convert(tmp_path / "absent")
