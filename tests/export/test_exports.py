"""Each export is run by the real library, and held to `predict`."""

import copy
import datetime
import json
import sys
from dataclasses import replace
from urllib.parse import unquote

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.export import encode, lightgbm_text, to_lightgbm, to_onnx
from hgbt.model.forest import LEVELS, NO_CHILD, THRESHOLD, Forest, Nodes
from hgbt.model.link import RAW
from hgbt.predict.engines import predict_rows
from hgbt.predict.models import predict
from tests.seams import features_of, forest_of, model_of, with_model
from tests.stored.models import KINDS, NAMES, fitted, make_frame

pytestmark = pytest.mark.filterwarnings("ignore:.*will refuse a frame")
X = np.random.default_rng(0).normal(size=(300, 3))
Y = X[:, 0] + X[:, 1] ** 2
EXPORTED = [kind for kind in KINDS if kind != "accurate"]


def booster(model, **options):
    return lightgbm.Booster(model_str=to_lightgbm(model, **options))


def run_onnx(model, numbers, **inputs):
    proto = to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": numbers, **inputs}), strict=True))


def by_lightgbm(model, numbers):
    return booster(model).predict(numbers, num_threads=1)


def by_onnx(model, numbers):
    return run_onnx(model, numbers)["prediction"]


BOTH = pytest.mark.parametrize("exported", [by_lightgbm, by_onnx])


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-14, strict=True)


def hard_rows(model):
    """Return rows with unseen levels, infinities, and values on and next to each threshold."""
    rng, frame, nodes = np.random.default_rng(0), make_frame(2000, seed=1), forest_of(model).nodes
    for column in 0, 1:
        cuts = nodes.threshold[nodes.is_split & (nodes.column == column)]
        values = [cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), [0, np.nan]]
        frame.iloc[::2, column] = rng.choice(np.concatenate([*values, [np.inf, -np.inf]]), 1000)
    frame.iloc[::7, 2] = "unseen"
    return frame


@pytest.mark.parametrize("kind", [kind for kind in EXPORTED if kind != "quantiles"])
def test_lightgbm_agrees(kind):
    model = fitted(kind)
    rows = hard_rows(model)
    expected = getattr(model, "predict_proba", model.predict)(rows)
    found = by_lightgbm(model, encode(model, rows))
    assert_close(found, expected[:, 1] if kind == "binary" else expected)


@pytest.mark.parametrize("kind", EXPORTED)
def test_lightgbm_s_raw_scores_are_the_same_bits(kind):
    model = fitted(kind)
    rows = hard_rows(model)
    found = booster(model, raw_score=True).predict(encode(model, rows), num_threads=1)
    assert_array_equal(found, predict(model_of(model), model_of(model).open(rows), is_raw=True))


@pytest.mark.parametrize("kind", EXPORTED)
def test_onnx_agrees(kind):
    model = fitted(kind)
    rows = hard_rows(model)
    for some in rows, rows[:1]:
        found = run_onnx(model, encode(model, some))
        if hasattr(model, "classes_"):
            assert_array_equal(found["label"], model.predict(some))
            assert_close(found["probabilities"], model.predict_proba(some))
        else:
            assert_close(found["prediction"], model.predict(some))


def test_the_codes_are_as_documented():
    model, rows = fitted("regressor"), make_frame(4)
    levels = model.categories_[2]
    rows["colour"] = [levels[3], levels[0], "unseen", None]
    rows["day"] = pd.Timestamp("1970-01-02")
    numbers = encode(model, rows)
    assert_array_equal(numbers[:, 2], [3, 0, np.nan, np.nan])
    assert_array_equal(numbers[:, 4], 86_400)
    assert_array_equal(numbers[:, :2], rows.iloc[:, :2])


def random_forest(rng, n_trees, n_levels):
    """Split column 0 by numbers and column 1 by sets of any size, with missing going either way."""
    trees, levels = [], []
    for n_splits in rng.integers(0, 12, n_trees):
        nodes, leaves = Nodes.leaves(rng.normal(size=2 * n_splits + 1)), [0]
        nodes.weight[:] = 1
        for left in range(1, 2 * n_splits, 2):
            nodes.left[leaves.pop(rng.integers(len(leaves)))] = left
            leaves += [left, left + 1]
        for node in np.flatnonzero(nodes.left != NO_CHILD):
            nodes.kind[node] = THRESHOLD
            nodes.column[node], nodes.missing_left[node] = rng.integers(0, 2, 2)
            nodes.threshold[node] = rng.choice([-np.inf, -1.5, 0, 0.1, 1e300, np.inf])
            if nodes.column[node]:
                size = min(n_levels, rng.choice([0, 1, 2, 5, n_levels]))
                nodes.threshold[node], nodes.n_levels[node] = np.nan, size
                nodes.kind[node] = LEVELS
                levels += sorted(rng.choice(n_levels, size, replace=False))
        trees.append(nodes)
    starts = np.cumsum([0, *(len(nodes.left) for nodes in trees)])
    nodes = Nodes(*map(np.concatenate, zip(*trees, strict=True)))
    return Forest.layered(np.array([0.25]), starts, nodes, np.array(levels, np.int32))


@BOTH
@pytest.mark.parametrize("n_levels", [3, 32, 33, 70])
def test_random_forests_agree_on_every_level(n_levels, exported):
    values = [-np.inf, -1.5, -1, 0, 0.1, 0.2, 1e300, 1e301, np.inf, np.nan]
    rows = np.array([(value, code) for value in values for code in [*range(n_levels), np.nan]])
    model = HistGBRegressor(max_iter=1, categorical_features=[1]).fit(rows, np.zeros(len(rows)))
    model = with_model(model, forest=random_forest(np.random.default_rng(n_levels), 60, n_levels))
    assert_close(exported(model, rows), predict_rows(forest_of(model), rows, None, 60, RAW))


@BOTH
def test_nan_stays_apart_from_infinity(exported):
    x = np.tile([0, 1, np.inf, np.nan], 50)[:, None]
    y = np.isnan(x[:, 0]).astype(float)
    assert_close(exported(HistGBRegressor(max_iter=1, learning_rate=1.0).fit(x, y), x), y)


@BOTH
def test_thresholds_that_float32_cannot_hold(exported):
    x = 1_700_000_000.0 + np.arange(240)[:, None] % 60
    model = HistGBRegressor(max_iter=3).fit(x, x[:, 0] > x[30, 0])
    assert_close(exported(model, x), model.predict(x))


def test_odd_names_stay_names(tmp_path):
    names = [*NAMES[:2], 'a\nTree=0\n"b"\\', "50%20", "\u5e74\u00a0\t", ""]
    frame = pd.DataFrame(np.tile(X, 2), columns=names)
    model = HistGBRegressor(max_iter=2).fit(frame, Y)
    (tmp_path / "model.txt").write_bytes(to_lightgbm(model).encode())
    loaded = lightgbm.Booster(model_file=tmp_path / "model.txt")
    assert loaded.dump_model()["feature_names"] == loaded.feature_name()
    assert [unquote(name) for name in loaded.feature_name()] == [*names[:-1], "%"]
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    metadata = {each.key: json.loads(each.value) for each in to_onnx(model).metadata_props}
    assert metadata["feature_names"] == names


def test_lightgbm_finds_the_codes_of_a_pandas_frame():
    frame = make_frame().drop(columns="day").astype({"colour": "category"})
    model = HistGBRegressor(max_iter=5).fit(frame, frame["colour"].isin(["red", "green"]))
    assert_array_equal(booster(model).predict(frame), model.predict(frame))


BANDS = np.arange(300) % 4


@pytest.mark.parametrize(
    "levels",
    [
        pd.cut(BANDS, 4),
        pd.to_datetime(BANDS, unit="D"),
        pd.to_datetime(BANDS, unit="D").to_period("D"),
        BANDS > 1,
        [None if band == 0 else f"note {i}" for i, band in enumerate(BANDS)],
    ],
    ids=["intervals", "dates", "periods", "booleans", "rare"],
)
def test_lightgbm_refuses_a_frame_whose_codes_it_would_not_find(levels):
    frame = pd.DataFrame({"band": pd.Categorical(levels)})
    model = HistGBRegressor(max_iter=5).fit(frame, BANDS)
    with pytest.warns(UserWarning, match=r"Column 'band' .* hgbt\.export\.encode"):
        exported = booster(model)
    with pytest.raises(ValueError, match="categorical_feature"):
        exported.predict(frame)
    for exported in by_lightgbm, by_onnx:
        assert_close(exported(model, encode(model, frame)), model.predict(frame))


def test_lightgbm_takes_a_frame_with_rare_levels_if_training_had_none_missing():
    names = [f"level {i if i % 3 else i % 7}" for i in range(600)]
    model = HistGBRegressor(max_iter=5).fit(pd.DataFrame({"x": names}), np.arange(600) % 3)
    frame = pd.DataFrame({"x": pd.Categorical([*names, "new", None])})
    assert_array_equal(booster(model).predict(frame), model.predict(frame))


def test_lightgbm_finds_the_codes_of_ordered_levels():
    frame = pd.DataFrame({"size": pd.Categorical.from_codes(BANDS, ["S", "M", "L", "XL"], True)})
    model = HistGBRegressor(max_iter=5).fit(frame, BANDS)
    assert_array_equal(booster(model).predict(frame), model.predict(frame))


@pytest.mark.parametrize("weight", [1, 1e-6, 1e12])
def test_lightgbm_s_shap_values_see_the_node_weights(weight):
    weights = weight * (1.0 + np.arange(len(Y)) % 3)
    model = HistGBRegressor(max_iter=5).fit(X, Y, weights)
    contributions = booster(model).predict(X, pred_contrib=True)
    assert_allclose(contributions[:, :-1], model.shap_values(X), atol=1e-7)
    assert_allclose(contributions[:, -1], np.average(model.predict(X), weights=weights), 1e-6)


@pytest.mark.parametrize(
    ("model", "x", "y", "reason"),
    [
        (HistGBRegressor(), X * 1e-49, Y, "column 1 .* below 1e-35"),
        (HistGBRegressor("quantile", quantile=[0.1, 0.9]), X, Y, "sort several quantiles"),
        (HistGBRegressor("poisson"), X, np.exp(X), "log link to several targets"),
    ],
)
def test_onnx_expresses_what_lightgbm_cannot(model, x, y, reason):
    model.set_params(max_iter=3).fit(x, y)
    with pytest.raises(ValueError, match=reason):
        to_lightgbm(model)
    assert_close(by_onnx(model, x), model.predict(x))


@pytest.mark.parametrize("column", [None, 2])
def test_an_offset_is_never_dropped_silently(column):
    given = {"offset": X[:, 2]} if column is None else {}
    model = HistGBRegressor("poisson", max_iter=3, offset_column=column).fit(X, np.exp(Y), **given)
    numbers, expected = encode(model, X), model.predict(X, **given)
    with pytest.raises(ValueError, match="add an offset"):
        to_lightgbm(model)
    assert_close(np.exp(booster(model, raw_score=True).predict(numbers) + X[:, 2]), expected)
    assert_close(run_onnx(model, numbers, offset=X[:, 2:].copy())["prediction"], expected)


@BOTH
def test_derived_features_take_columns_only_if_they_are_used(exported):
    x = np.column_stack([X[:, 0], np.arange(len(X)) % 100])
    model = HistGBRegressor(max_iter=2, max_depth=1, categorical_features=[1])
    model.set_params(target_statistics=True).fit(x, 100 * np.sign(x[:, 0]) + x[:, 1])
    assert features_of(model).derived and encode(model, x).shape == x.shape
    assert_close(exported(model, encode(model, x)), model.predict(x))


def test_lightgbm_refuses_endless_lists_of_levels(monkeypatch):
    monkeypatch.setattr(lightgbm_text, "MAX_LISTED_LEVELS", 10)
    model = copy.deepcopy(fitted("regressor"))
    forest = forest_of(model)
    nodes = forest.nodes._replace(missing_left=np.ones_like(forest.nodes.missing_left))
    model = with_model(model, forest=replace(forest, nodes=nodes))
    with pytest.raises(ValueError, match="would list more than 10"):
        to_lightgbm(model)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, str, object])
def test_onnx_labels_are_the_classes(dtype):
    model = HistGBClassifier(max_iter=9).fit(X, (Y > 1).astype(dtype))
    assert run_onnx(model, X)["label"].tolist() == model.predict(X).tolist()


def test_onnx_refuses_other_labels():
    days = np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)])
    with pytest.raises(ValueError, match="numbers or strings"):
        to_onnx(HistGBClassifier(max_iter=1).fit(X, days[(Y > 1).astype(int)]))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        to_onnx(fitted("binary"))


@pytest.mark.parametrize("export", [to_lightgbm, to_onnx])
def test_only_a_fitted_estimator_exports(export):
    with pytest.raises(NotFittedError):
        export(HistGBRegressor())
    with pytest.raises(TypeError, match="last step"):
        export(make_pipeline(fitted("binary")))
