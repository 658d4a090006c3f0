"""Small models of every kind, for the tests of storage and export."""

from functools import cache

import numpy as np
import pandas as pd

import hgbt

NAMES = ["dist, km", "x[0]<1", "colour", "shop", "day"]


def make_frame(n_rows=600, seed=0):
    """Numbers, strings, 80 integer levels and times, each with missing values."""
    rng = np.random.default_rng(seed)
    columns = [
        rng.normal(size=n_rows),
        rng.integers(-3, 4, n_rows).astype(float),
        rng.choice(["red", "green", "blue", "gr\u00e5", 'a "b"\n'], n_rows),
        pd.Categorical(10 * rng.integers(0, 80, n_rows)),
        np.datetime64("2020-01-01", "s") + rng.integers(0, 50, n_rows) * np.timedelta64(1, "D"),
    ]
    frame = pd.DataFrame(dict(zip(NAMES, columns, strict=True)))
    return frame.mask(rng.random(frame.shape) < 0.1)


def make_signal(frame):
    distance, steps, colour, shop, day = (frame[name] for name in NAMES)
    return (
        distance.fillna(2)
        + 0.5 * steps.fillna(-5).abs()
        + 2 * (colour.isin(["red", "blue"]) | colour.isna())
        + 2 * (shop.astype(float) % 30 == 0)
        + (day > pd.Timestamp("2020-01-20"))
    ).to_numpy(float)


def _cases(X, y):
    grade = np.digitize(y, [2.5, 4.5])
    regressor, classifier = hgbt.HistGBRegressor, hgbt.HistGBClassifier
    return {
        "regressor": (regressor(early_stopping=True, monotonic_cst={NAMES[0]: 1}), y, {}),
        "poisson": (regressor("poisson"), np.exp(y / 3), {"sample_weight": 0.1 + y**2}),
        "quantiles": (regressor("quantile", quantile=(0.6, 0.4, 0.5)), y, {}),
        "targets": (regressor(), np.column_stack([y, -(y**2)]), {}),
        "constant": (regressor(min_samples_leaf=400), y, {}),
        "binary": (classifier(class_weight={7: 2, -1: 1}), np.where(y > 3.5, 7, -1), {}),
        "multiclass": (classifier(), np.array(["low", "mid", "high"])[grade], {}),
        "ranker": (hgbt.HistGBRanker(), grade, {"qid": np.arange(len(X)) // 20}),
        "accurate": (classifier(**hgbt.preset("accurate")), y > 3.5, {}),
    }


KINDS = [
    "regressor",
    "poisson",
    "quantiles",
    "targets",
    "constant",
    "binary",
    "multiclass",
    "ranker",
    "accurate",
]


@cache
def fitted(kind):
    """Return a model that the tests share, and so must not change."""
    X = make_frame()
    model, y, arguments = _cases(X, make_signal(X))[kind]
    model.set_params(max_iter=6, max_leaf_nodes=12, learning_rate=0.3, min_samples_category=3)
    return model.set_params(n_jobs=1, random_state=0).fit(X, y, **arguments)


def outputs(model, X, **arguments):
    """Return what each of the model's ways to predict gives."""
    methods = "predict", "predict_proba", "decision_function"
    return {name: getattr(model, name)(X, **arguments) for name in methods if hasattr(model, name)}
