"""Pipelines are converted by skl2onnx, run by onnxruntime, and held to their own predictions."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DoubleTensorType, StringTensorType
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

import hgbt
from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor
from tests.export.test_exports import hard_rows
from tests.seams import features_of, forest_of
from tests.stored.models import KINDS, fitted

QUICK = {"max_iter": 8, "random_state": 0, "n_jobs": 1}
NO_MAPS = {"zipmap": False}


def make_table(n_rows=600, seed=0, dtype=np.float64):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)).astype(dtype), columns=["a", "b"])
    X["city"] = rng.choice(["Oslo", "Lima", "Pune", "Bern", "Gr\u00e5", "Kiev"], n_rows)
    y = (X.a * X.b + X.a + 2 * X.city.isin(["Lima", "Bern"])).to_numpy(float)
    X.loc[::9, "a"] = np.nan
    return X, y


def run(proto, X):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    columns = [X] if isinstance(X, np.ndarray) else [X[[name]].to_numpy() for name in X]
    feed = {each.name: values for each, values in zip(session.get_inputs(), columns, strict=True)}
    return dict(
        zip([each.name for each in session.get_outputs()], session.run(None, feed), strict=True)
    )


def assert_close(found, expected):
    assert_allclose(found, expected.reshape(len(expected), -1), rtol=2e-6, atol=2e-6)


def assert_agrees(model, X, fed=None, **options):
    fed = X if fed is None else fed
    if is_classifier(model):
        found = run(to_onnx(model, fed[:1], options=NO_MAPS, **options), fed)
        assert_array_equal(found["label"], model.predict(X))
        assert_close(found["probabilities"], model.predict_proba(X))
    else:
        assert_close(run(to_onnx(model, fed[:1], **options), fed)["variable"], model.predict(X))


def unregistered():
    """Return a classifier of a class that skl2onnx has not met."""
    return type("Fresh", (HistGBClassifier,), {})(**QUICK)


def encoded(last):
    """Levels reach the last step as codes, which it is told of."""
    steps = make_column_transformer((OrdinalEncoder(), ["city"]), remainder="passthrough")
    return make_pipeline(steps, last.set_params(categorical_features=[0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["regressor", "targets", "classifier", "ranker"])
@pytest.mark.parametrize("encoder", [OneHotEncoder, OrdinalEncoder])
def test_a_column_transformer_in_front(encoder, kind, dtype):
    X, y = make_table(dtype=dtype)
    grades = np.digitize(y, [0, 2])
    last, y, arguments = {
        "regressor": (HistGBRegressor, y, {}),
        "targets": (HistGBRegressor, np.column_stack([y, -y]), {}),
        "classifier": (HistGBClassifier, np.array(["low", "mid", "high"])[grades], {}),
        "ranker": (HistGBRanker, grades, {"histgbranker__qid": np.arange(len(X)) // 20}),
    }[kind]
    steps = make_column_transformer((StandardScaler(), ["a", "b"]), (encoder(), ["city"]))
    model = make_pipeline(steps, last(categorical_features=[2], **QUICK)).fit(X, y, **arguments)
    rows = make_table(seed=1, dtype=dtype)[0]
    assert_agrees(model, rows)
    options = NO_MAPS if kind == "classifier" else None
    assert [*run(to_onnx(model, X[:1], options=options), rows).values()][-1].dtype == dtype


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [["n\u00f8", "yes"], [False, True], [3.0, -1.0], [5, 2, 9]])
def test_zipmap_is_on_by_default(classes, dtype):
    X, y = make_table(dtype=dtype)
    model = encoded(unregistered()).fit(X, np.take(classes, y.astype(int), mode="wrap"))
    for _ in range(2):  # before it is registered, and after
        found = run(to_onnx(model, X[:1]), X)
        assert_array_equal(found["output_label"], model.predict(X))
        by_class = pd.DataFrame(found["output_probability"])
        keys = [each if isinstance(each, str) else int(each) for each in model.classes_]
        assert_close(by_class[keys], model.predict_proba(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_with_no_step_in_front(kind):
    """Its rows have values on thresholds, new levels and missing values of each type."""
    model = fitted(kind)
    rows = hard_rows(model)
    rows["shop"] = rows["shop"].astype(float)
    rows.iloc[::11, 3] = np.resize([5, -10, 1e9, np.inf], len(rows[::11]))
    fed = rows.assign(day=(rows["day"] - pd.Timestamp(0)).dt.total_seconds())
    fed.iloc[0, 2] = rows.iloc[0, 2] = "red"  # from which skl2onnx takes the type
    assert_agrees(model, rows, fed)


@pytest.mark.parametrize("target_opset", [13, 17, None, {"": 21, "ai.onnx.ml": 3}])
@pytest.mark.parametrize("levels", ["numbers", "strings"])
def test_the_derived_features_of_a_preset(levels, target_opset, preset_models):
    model, rows = preset_models[levels]
    assert {each.kind for each in features_of(model[-1]).derived} == {"formulas", "statistics"}
    assert forest_of(model[-1]).is_linear
    assert_agrees(model, rows, target_opset=target_opset)


@pytest.fixture(scope="module")
def preset_models():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(3000, 3)), columns=["a", "b", "c"])
    X["id"] = 3 * rng.integers(300, size=3000)
    y = 3 * (X.a > X.b) + X.c + 2 * np.sin(X["id"])
    X.loc[::9, "a"], X.loc[2900:, "id"] = np.nan, 1
    found = {}
    for name, table in {"numbers": X, "strings": X.assign(id="s" + X["id"].astype(str))}.items():
        last = HistGBRegressor(**hgbt.preset("accurate") | QUICK, categorical_features=["id"])
        found[name] = make_pipeline(last).fit(table[:2800], y[:2800]), table[2800:]
    return found


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_one_matrix_with_codes(dtype, rng):
    X = (rng.integers(40, size=(2000, 3)) * (1 if dtype is np.int64 else 0.1)).astype(dtype)
    model = HistGBRegressor(categorical_features=[0, 2], **QUICK).fit(X, np.sin(70 * X).sum(axis=1))
    assert_agrees(make_pipeline(FunctionTransformer().fit(X), model), X)
    assert_agrees(model, X.astype(np.float32))


def test_inputs_are_matched_by_name_and_strings_may_be_missing():
    X, y = make_table()
    X.loc[y > 3, "city"] = None
    model = HistGBRegressor(**QUICK).fit(X, y)
    types = [("city", StringTensorType([None, 1]))]
    types += [(name, DoubleTensorType([None, 1])) for name in "ba"]
    proto = convert_sklearn(model, initial_types=types)
    for missing in "", None, np.nan, pd.NA:
        fed = X[["city", "b", "a"]].astype({"city": object})
        fed.loc[y > 3, "city"] = missing
        assert_close(run(proto, fed)["variable"], model.predict(X))


def test_an_offset_column_is_added():
    X, y = make_table()
    assert_agrees(HistGBRegressor("poisson", offset_column="b", **QUICK).fit(X, abs(y)), X)


@pytest.mark.parametrize("wrap", [encoded, lambda model: model])
def test_a_search_is_converted(wrap):
    X, y = make_table()
    search = GridSearchCV(wrap(unregistered()), {}, cv=2).fit(X, y > 1)
    maps = run(to_onnx(search, X[:1]), X)["output_probability"]
    assert_close(pd.DataFrame(maps), search.predict_proba(X))
    assert_agrees(search, X)


@pytest.mark.parametrize("cuts", [[1], [0, 2]])
def test_raw_scores(cuts):
    X, y = make_table()
    model = encoded(HistGBClassifier(**QUICK)).fit(X, np.digitize(y, cuts))
    options = {id(model[-1]): NO_MAPS | {"raw_scores": True}}
    found = run(to_onnx(model, X[:1], options=options), X)["probabilities"]
    scores = model.decision_function(X)
    assert_close(found, scores if cuts[1:] else np.column_stack([-scores, scores]))


WRAPPERS = {
    "calibrated": lambda model: CalibratedClassifierCV(model, cv=2),
    "stacked": lambda model: StackingClassifier([("trees", model)], cv=2),
    "voting": lambda model: VotingClassifier(
        [("trees", model)], voting="soft", flatten_transform=False
    ),
}


# skl2onnx 1.21 gets the calibration of three classes wrong, for scikit-learn's own models too.
@pytest.mark.parametrize(
    ("name", "cuts"),
    [*((name, [1.5]) for name in WRAPPERS), ("stacked", [1.2, 1.8]), ("voting", [1.2, 1.8])],
)
def test_inside_another_estimator(name, cuts, rng):
    X, model = rng.random((300, 3), np.float32), unregistered()
    model.onnx_parser()
    assert_agrees(WRAPPERS[name](model).fit(X, np.digitize(X.sum(axis=1), cuts)), X)


def test_refusals(rng):
    X, y = make_table()
    model, first = HistGBRegressor(**QUICK).fit(X, y), X[:1]

    def refused(message, model, rows, **options):
        with pytest.raises(ValueError, match=f"Cannot convert to ONNX: .*{message}"):
            to_onnx(model, rows, **options)

    refused("target_opset must be at least", model, first, target_opset=12)
    refused("target_opset must be", model, first, target_opset={"": 17, "ai.onnx.ml": 2})
    refused("has 3 columns", model, first[["a", "b"]])
    refused("two dimensions", model, np.zeros(3))
    refused("'city' had strings as its levels", model, np.zeros((1, 3)))
    refused("'b' is no categorical", model, first.assign(b="1"))
    refused("the offset", HistGBRegressor(**QUICK).fit(X, y, offset=X.b), first)
    large = X.assign(city=2**60 + (y > 1))
    model = HistGBRegressor(categorical_features=["city"], **QUICK).fit(large, y)
    refused("'city' holds ids", model, large[:1])
    with pytest.raises(NotFittedError):
        to_onnx(HistGBRegressor(), first)

    codes = rng.zipf(1.2, 3000) % 1500
    ids = pd.DataFrame({"id": np.char.add("id", codes.astype(str))})
    model = HistGBRegressor(target_statistics=True, **QUICK).fit(ids, np.sin(codes))
    refused("'id' holds ids", model, ids[:1])
    words = rng.choice([a + b for a in ("good", "bad") for b in "abcdefgh"], (600, 4))
    notes = pd.DataFrame({"note": list(map(" ".join, words))})
    model = HistGBRegressor(text_features=True, **QUICK).fit(notes, notes.note.str.count("good"))
    refused("'note' is read as text", model, notes[:1])
