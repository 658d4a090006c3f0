"""Whatever a preset has made of a raw table, the result is one ordinary model."""

import pickle
from functools import cache

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import hgbt
from hgbt.export import encode, to_lightgbm, to_onnx
from tests.seams import features_of, forest_of
from tests.support import assert_same_forest, scores

N_ROWS = 2500
rng = np.random.default_rng(0)
WORDS = np.array(["".join(rng.choice([*"abcdefgh"], 6)) for _ in range(60)])
CHOSEN, SHOPS = rng.integers(60, size=(N_ROWS + 500, 4)), rng.integers(150, size=N_ROWS + 500)
FRAME = pd.DataFrame(
    {
        "a": rng.lognormal(size=len(SHOPS)),
        "b": rng.lognormal(size=len(SHOPS)),
        "rising": rng.normal(size=len(SHOPS)),
        "shop": np.char.add("shop ", SHOPS.astype(str)),
        "at": pd.to_datetime(
            rng.integers(16 * 10**8, 17 * 10**8, len(SHOPS)), unit="s", utc=True
        ).tz_convert("Europe/Oslo"),
        "note": list(map(" ".join, WORDS[CHOSEN])),
    }
)
SIGNAL = (
    np.sin(2 * np.log(FRAME["a"] / FRAME["b"]))
    + FRAME["rising"]
    + rng.normal(size=150)[SHOPS]
    + (FRAME["at"].dt.hour > 11)
    + 0.5 * rng.normal(size=60)[CHOSEN].sum(axis=1)
).to_numpy()
FRAME = FRAME.mask(rng.random(FRAME.shape) < 0.01)
X, NEW = FRAME[:N_ROWS], FRAME[N_ROWS:].copy()
NEW.loc[NEW.index[:60], "b"], NEW.loc[NEW.index[40:90], "shop"] = [0, 1e200, np.inf] * 20, "new"
Y = (SIGNAL + 0.3 * rng.normal(size=len(SIGNAL)))[:N_ROWS]
GRADES = np.digitize(Y, np.quantile(Y, [0.4, 0.8]))
TASKS = {
    "regressor": (hgbt.HistGBRegressor, Y, {}),
    "classifier": (hgbt.HistGBClassifier, GRADES, {}),
    "ranker": (hgbt.HistGBRanker, GRADES, {"qid": np.arange(N_ROWS) // 10}),
}
pytestmark = pytest.mark.parametrize("preset", ["accurate", "best"])
each_task = pytest.mark.parametrize("task", TASKS)


@cache
def fitted(preset, task, n_jobs=1):
    kind, y, arguments = TASKS[task]
    parameters = hgbt.preset(preset) | {"learning_rate": 0.25, "n_jobs": n_jobs, "random_state": 0}
    return kind(**parameters).fit(X, y, **arguments)


def test_each_kind_of_feature_is_found_and_pays(preset):
    model, plain = fitted(preset, "regressor"), hgbt.HistGBRegressor(date_features=False)
    kinds = {each.kind for each in features_of(model).derived}
    assert kinds == {"date_parts", "text_scores", "statistics", "formulas"}
    with pytest.warns(UserWarning, match="free text"):
        plain.fit(X, Y)
    errors = [1 - each.score(FRAME[N_ROWS:], SIGNAL[N_ROWS:]) for each in (model, plain)]
    assert errors[0] < 0.4 * errors[1]


@each_task
def test_it_explains_itself_by_the_users_columns(preset, task):
    model = fitted(preset, task)
    values = model.shap_values(NEW)
    assert values.shape[1] == len(model.feature_importances_) == len(model.split_counts_) == 6
    assert_allclose(values.sum(axis=1) + model.expected_value_, scores(model, NEW), atol=1e-9)
    assert model.feature_importances_.sum() == pytest.approx(1)


@each_task
def test_it_saves_and_predicts_one_row_as_many(preset, task, tmp_path):
    model = fitted(preset, task)
    model.save(tmp_path / "model")
    for loaded in hgbt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert loaded.get_params() == model.get_params()
        assert_array_equal(scores(loaded, NEW), scores(model, NEW))
        assert_array_equal(scores(loaded, NEW[38:43]), scores(model, NEW)[38:43])


@each_task
def test_it_is_the_same_on_any_threads(preset, task):
    with threadpool_limits(3):
        other = fitted(preset, task, n_jobs=3)
    assert_same_forest(other, fitted(preset, task))
    assert_array_equal(scores(other, NEW), scores(fitted(preset, task), NEW))


@each_task
@pytest.mark.filterwarnings("ignore:.*LightGBM cannot find its codes")
def test_it_exports(preset, task):
    model = fitted(preset, task)
    expected, numbers = getattr(model, "predict_proba", model.predict)(NEW), encode(model, NEW)
    assert_allclose(
        lightgbm.Booster(model_str=to_lightgbm(model)).predict(numbers), expected, atol=1e-12
    )
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    fewer = encode(model, NEW, for_onnx=True)
    n_texts = sum(each.name == "text" for each in features_of(model).derived_columns)
    assert 6 + n_texts <= fewer.shape[1] <= 6 + n_texts + 2 < numbers.shape[1]
    for given in numbers, fewer:
        assert_allclose(session.run(None, {"X": given})[-1], expected, atol=1e-11)


def test_constraints_hold(preset):
    parameters = hgbt.preset(preset) | {"learning_rate": 0.25, "random_state": 0}
    model = hgbt.HistGBRegressor(
        **parameters, monotonic_cst={"a": -1, "rising": 1}, interaction_cst=[["a", "b"], ["at"]]
    )
    before = model.fit(X, Y).predict(NEW)
    assert forest_of(model).n_trees > 10
    assert (model.predict(NEW.assign(a=2 * NEW["a"])) <= before + 1e-12).all()
    assert (model.predict(NEW.assign(rising=NEW["rising"] + 0.3)) >= before - 1e-12).all()
    effects = [
        model.predict(NEW.assign(b=1.0, **others)) - model.predict(NEW.assign(b=3.0, **others))
        for others in ({}, {"rising": 0.0, "shop": "shop 1", "note": None, "at": X["at"].max()})
    ]
    assert_allclose(*effects, atol=1e-10)
