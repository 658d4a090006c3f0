"""Files with a right checksum and a wrong model: each is refused, or safe to predict with."""

from pathlib import Path

import numpy as np
import pytest

import hgbt
from hgbt.model import container
from hgbt.model.forest import NODE_DTYPES
from hgbt.predict.models import predict
from tests.seams import forest_of, model_of
from tests.stored.models import fitted, make_frame

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore")]
STORED = Path(__file__).parents[1] / "stored/0.1.0"
ROWS = make_frame(40, seed=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hgbt"


def saved(kind, path):
    fitted(kind).save(path)
    return path.read_bytes()


def load_with(content, place, value, path):
    state = holder = container.unpack(content)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value(holder[place[-1]]) if callable(value) else value
    path.write_bytes(container.pack(state))
    return hgbt.load(path)


def places_in(tree, above=()):
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(min(2, len(tree))):
            yield (*above, key)
            yield from places_in(tree[key], (*above, key))


def term(node, column):
    numbers = dict.fromkeys(["centre", "slope", "low", "high", "gain"], np.ones(1))
    return {"node": np.array([node]), "column": np.int32([column])} | numbers


def is_refused_or_sound(*edit):
    """Return True for a refusal. A model that loads must be one that both engines agree on."""
    try:
        model = model_of(load_with(*edit))
    except ValueError as error:
        assert str(error).startswith("Cannot load")
        return True
    try:
        many = predict(model, model.open(ROWS), is_raw=True)
    except ValueError:  # the rows no longer fit its columns
        return False
    np.testing.assert_array_equal(predict(model, model.open(ROWS[:8]), is_raw=True), many[:8])
    return False


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("forest", "left", 0), 0, "later pair"),
        (("forest", "left", 0), 2, "later pair"),
        (("forest", "left", 0), 2**31 - 1, "later pair"),
        (("forest", "left", 0), -3, "later pair"),
        (("forest", "left", 1), 1, "later pair"),
        (("forest", "left", 0), 3, "one parent"),
        (("forest", "left", 0), -1, "one parent"),
        (("forest", "left"), lambda left: left.astype(np.int64), "int32"),
        (("forest", "value"), lambda values: values[:-1], "differ in length"),
        (("forest", "column", 0), 50, "column does not exist"),
        (("forest", "column", -1), -1, "column does not exist"),
        (("forest", "column"), np.zeros_like, "on a numeric column"),
        (("forest", "missing_left", 0), 2, "0 or 1"),
        (("forest", "n_levels", -1), 1, "add up"),
        (("forest", "levels", 0), -1, "does not exist"),
        (("forest", "levels", -1), 80, "does not exist"),
        (("forest", "levels"), np.zeros_like, "sorted"),
        (("forest", "starts", 1), 0, "must rise"),
        (("forest", "starts", -1), 2**62, "must rise"),
        (("forest", "baseline"), np.zeros(0), "an output"),
        (("forest", "baseline"), np.zeros(4), "do not fit the task"),
        (("forest", "round_starts", 1), 0, "whole rounds"),
        (("forest", "round_starts"), lambda starts: starts[:-1], "whole rounds"),
        (("forest", "outputs", 0), 3, "output that exists"),
        (("forest", "outputs", 0), -1, "one vector"),
        (("forest", "vectors"), np.zeros(4), "a value for each output"),
        (("forest", "kind", 0), 0, "kind"),
        (("forest", "kind", -1), 3, "kind"),
        (("forest", "terms", "slope"), np.ones(1), "differ in length"),
        (("forest", "terms"), term(node=0, column=0), "their leaves"),
        (("forest", "terms"), term(node=10**6, column=0), "their leaves"),
        (
            ("forest", "terms"),
            lambda _: term(forest_of(fitted("multiclass")).starts[1] - 1, 50),
            "term's column",
        ),
        (("columns", "count"), 2**40, "columns"),
        (("columns", "count"), 4, "one name"),
        (("columns", "ignored"), [5], "does not exist"),
        (("columns", "categorical", 0, "column"), -1, "does not exist"),
        (("columns", "categorical", 0, "levels"), lambda levels: levels * 2, "repeat"),
        (("columns", "times", 0, "column"), 2, "both"),
        (("link", "name"), "logit", "does not fit"),
        (("link", "name"), "log", "do not fit the task"),
        (("link", "quantiles"), [0.5], "quantiles"),
        (("classes",), np.arange(4), "do not fit the task"),
        (("task",), "regression", "do not fit the task"),
        (("side_columns", "offset"), 9, "side column"),
    ],
)
def test_a_broken_rule_is_named(place, value, message, path):
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        load_with(saved("multiclass", path), ("model", *place), value, path)


@pytest.mark.parametrize(
    ("field", "value"),
    [("columns", [0]), ("keys", np.flip), ("keys", lambda keys: keys[1:]), ("measures", [])],
)
def test_a_broken_statistic_is_refused(field, value, path):
    place = "model", "derived", 1, "look_ups", 0, field
    with pytest.raises(ValueError, match=r"damaged.*(statistic|column does not exist)"):
        load_with(saved("accurate", path), place, value, path)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("attributes", "predict"), 1, "not a fitted one"),
        (("estimator",), "regressor", "newer hgbt|not fit the estimator"),
        (("report", "seed"), -1, "seed"),
        (("model", "derived", 0, "kind"), "future", "'future', from a newer hgbt"),
    ],
)
def test_other_faults_are_named(place, value, message, path):
    with pytest.raises(ValueError, match=message):
        load_with(saved("accurate", path), place, value, path)


def test_a_file_cannot_change_the_width_of_the_rows(path):
    model = load_with(saved("binary", path), ("attributes", "n_features_in_"), 2, path)
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.predict(np.zeros((3, 2)))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", ["quantiles", "accurate"])
def test_any_field_of_any_type(kind, version, path):
    content = saved(kind, path) if version == 2 else (STORED / f"{kind}.hgbt").read_bytes()
    rng = np.random.default_rng(0)
    values = [None, -1, 2**70, 0.5, "x", [], [[]], {}, {1: 2}, np.zeros(2), np.zeros((0, 2), "i4")]
    refusals = [
        is_refused_or_sound(content, place, values[choice], path)
        for place in places_in(container.unpack(content))
        if place[0] != "parameters" or len(place) == 1 or place[1] == "n_jobs"
        for choice in rng.choice(len(values), 4, replace=False)
    ]
    assert 0.5 < np.mean(refusals) < 1


def test_any_number_in_the_forest(path):
    content, rng = saved("multiclass", path), np.random.default_rng(0)
    forest, refusals = container.unpack(content)["model"]["forest"], []
    for name in rng.choice(
        [*list(NODE_DTYPES)[:6], "starts", "levels", "outputs", "round_starts"], 300
    ).tolist():
        array = forest[name]
        ends = [np.nan, np.inf, -np.inf] if name == "threshold" else [np.iinfo(array.dtype).max, 0]
        value = rng.choice([*ends, *rng.choice(array, 3)])
        place = "model", "forest", name, rng.integers(len(array))
        refusals.append(is_refused_or_sound(content, place, value, path))
    assert 0.2 < np.mean(refusals) < 0.8


@pytest.mark.parametrize("seed", range(8))
def test_every_fit_keeps_the_rules(seed, path):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=1500), rng.zipf(1.2, 1500), rng.random((1500, 3)) < 0.05])
    X[rng.random(X.shape) < rng.choice([0, 0.3])], X[:, 4] = np.nan, np.nan
    model = hgbt.HistGBRegressor(
        max_iter=2,
        max_leaf_nodes=rng.choice([2, 31, None]),
        max_bins=rng.choice([2, 255, 1000]),
        grow_policy=rng.choice(["leafwise", "depthwise"]),
        categorical_features=[1, 2, 4],
        min_samples_leaf=1,
        min_samples_category=1,
        warm_start=True,
    ).fit(X, rng.normal(size=1500))
    model.set_params(max_iter=4).fit(X[::3], rng.normal(size=500)).save(path)
    np.testing.assert_array_equal(hgbt.load(path).predict(X), model.predict(X))
