"""Survival: losses and concordance against plain loops, and curves against the truth."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import fisk
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hgbt
from hgbt import HistGBSurvival
from hgbt.jit.team import lone_team
from hgbt.losses.survival import AcceleratedTime, Cox
from hgbt.metrics import concordance_score
from hgbt.table.labels import Labels

pytestmark = pytest.mark.kernels
LOSSES = "cox", "aft"


def make_rows(loss, n_rows, is_late=False, seed=0):
    """Return X, y, and each row's true chance of lasting until the time 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    risk = X[:, 0].clip(-1.5, 1.5) * 0.7 + 0.5 * (X[:, 1] > 0)
    noise = rng.exponential(size=n_rows) if loss == "cox" else np.exp(rng.logistic(0, 0.5, n_rows))
    truth = np.exp(-np.exp(risk)) if loss == "cox" else fisk.sf(np.exp(risk), 2)
    life, entry = noise * np.exp(-risk), is_late * rng.uniform(-0.3, 1, n_rows).clip(0)
    end = entry + rng.exponential(3, n_rows)
    y = pd.DataFrame({"event": life < end, "time": np.minimum(life, end)})
    seen = life > entry
    return X[seen], (y.assign(entry=entry) if is_late else y)[seen], truth[seen]


def tied_labels(rng, n_rows=40):
    times = rng.integers(1, 8, n_rows).astype(float)
    events, entries = rng.integers(0, 2, n_rows).astype(float), rng.integers(0, times).astype(float)
    return Labels(times[None], rng.uniform(0.5, 2, n_rows), events=events, entries=entries)


def naive_cox(labels, scores):
    times, weights = labels.y[0], labels.weights
    at_risk = (labels.entries < times[:, None]) & (times[:, None] <= times)
    return weights * labels.events @ (np.log(at_risk @ (weights * np.exp(scores))) - scores)


def naive_aft(labels, scores):
    """In the logarithm of time, whose density is that of the time, times the time."""
    times, model = labels.y[0], fisk(1 / 0.7, scale=np.exp(-scores))
    own = np.where(labels.events, model.logpdf(times) + np.log(times), model.logsf(times))
    return labels.weights @ (model.logsf(labels.entries) - own)


@pytest.mark.parametrize(("loss", "naive"), [(Cox(), naive_cox), (AcceleratedTime(0.7), naive_aft)])
def test_values_and_gradients_with_ties_weights_and_late_entry(loss, naive, rng):
    labels, scores = tied_labels(rng), rng.normal(size=40)
    mean = loss.bind_mean(labels, scores[None], lone_team())()
    assert_allclose(mean * labels.weights.sum(), naive(labels, scores))
    (gradients,), (hessians,) = loss.derivatives_at(labels, scores[None], lone_team())
    above, below = (
        np.array([naive(labels, scores + step) for step in each * np.eye(40)])
        for each in (1e-4, -1e-4)
    )
    assert_allclose(gradients, (above - below) / 2e-4, atol=1e-6)
    assert (hessians >= (above + below - 2 * naive(labels, scores)) / 1e-8 - 1e-4).all()


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_every_pair(seed, is_late):
    labels = tied_labels(rng := np.random.default_rng(seed))
    times, events, risk = labels.y[0], labels.events > 0, rng.integers(0, 6, 40)
    y = pd.DataFrame({"event": events, "time": times, "entry": labels.entries * is_late})
    own = times[:, None]
    lasts = ((times > own) | ((times == own) & ~events)) & (y.entry.to_numpy() < own)
    pairs = (events * labels.weights)[:, None] * lasts * labels.weights
    expected = np.average((np.sign(risk[:, None] - risk) + 1) / 2, weights=pairs)
    found = concordance_score(y.iloc[:, : 2 + is_late], risk, sample_weight=labels.weights)
    assert_allclose(found, expected)


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_curves_of_new_rows_are_near_the_truth(loss, is_late):
    X, y, _ = make_rows(loss, 8000, is_late)
    X_new, _, truth = make_rows(loss, 2000, seed=1)
    model = HistGBSurvival(loss, random_state=0).fit(X, y)
    found = model.predict_survival_function(X_new, times=[0, 1])
    assert_array_equal(found[:, 0], 1)
    assert np.abs(found[:, 1] - truth).mean() < 0.045
    assert abs(np.mean(found[:, 1] - truth)) < 0.015
    values = model.predict_survival_function(X_new[:5], return_array=True)
    assert (np.diff(values) <= 0).all()
    for curve, row in zip(model.predict_survival_function(X_new[:5]), values, strict=True):
        assert_array_equal(curve(model.unique_times_), row)
    assert_allclose(model.predict_cumulative_hazard_function(X_new[:5], True), -np.log(values))


def test_every_form_of_y_gives_the_same_model():
    X, y, _ = make_rows("cox", 300)
    theirs = np.rec.fromarrays([y.event, y.time], names="died,days")
    forms = y[["time", "event"]], theirs, y.to_numpy(float), pl.from_pandas(y)
    expected = HistGBSurvival(max_iter=3).fit(X, y).predict(X)
    for form in forms:
        assert_array_equal(HistGBSurvival(max_iter=3).fit(X, form).predict(X), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y.time, "structured array or a frame"),
        (lambda y: y.to_numpy(float)[:, ::-1], "whether the event happened"),
        (lambda y: y.rename(columns={"event": "censored"}), "name it event"),
        (lambda y: y.assign(event=False), "no event"),
        (lambda y: y.assign(time=-y.time), "negative time"),
        (lambda y: y.assign(time=np.nan), "NaN"),
        (lambda y: y.assign(time=y.time.round()), "above zero"),
        (lambda y: y.assign(entry=y.time), "not before its time"),
        (lambda y: y.assign(time=pd.to_timedelta(y.time, "D")), "as numbers"),
    ],
)
def test_a_bad_y_is_named(change, message):
    X, y, _ = make_rows("aft", 100)
    with pytest.raises(ValueError, match=message):
        HistGBSurvival("aft").fit(X, change(y))


@pytest.mark.parametrize("options", [{}, hgbt.preset("accurate"), {"scoring": None}])
@pytest.mark.parametrize("loss", LOSSES)
def test_it_is_searched_saved_explained_and_exported(loss, options, tmp_path):
    import onnxruntime

    X, y, _ = make_rows(loss, 600, is_late=True)
    model = HistGBSurvival(loss, **options | {"early_stopping": True}, random_state=0)
    grid = {"histgbsurvival__max_depth": [2, 3]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.6
    risk, curves = model.fit(X, y).predict(X), model.predict_survival_function(X, True)
    model.save(tmp_path / "model.hgbt")
    for copy in hgbt.load(tmp_path / "model.hgbt"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_survival_function(X, True), curves)
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, risk, atol=1e-9)
    session = onnxruntime.InferenceSession(hgbt.export.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": hgbt.export.encode(model, X)})[0], risk, atol=1e-9)
    assert concordance_score(y, hgbt.cross_fit(model, X, y, 2).predictions) > 0.57
