"""Several labels, targets with gaps, shares, ordered classes, and data for a user's loss."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import nbinom, norm
from sklearn.metrics import log_loss, mean_absolute_percentage_error
from sklearn.model_selection import KFold, cross_val_predict

import hgbt
from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.jit.team import lone_team
from hgbt.losses.base import Loss
from hgbt.losses.classification import CrossEntropy
from hgbt.losses.distributions import NegativeBinomial, Normal
from hgbt.losses.ordinal import Ordinal
from hgbt.losses.regression import PercentageError
from hgbt.table.labels import Labels

pytestmark = pytest.mark.kernels
rng = np.random.default_rng(0)
X, X_NEW = rng.normal(size=(2, 1500, 4))
SIGNALS, NEW_SIGNALS = (2 * x[:, :3] + rng.logistic(size=(1500, 3)) for x in (X, X_NEW))
GAPS = rng.random((1500, 3)) < 0.3
ORDER = ["low", "fair", "good", "top"]
GRADES, NEW_GRADES = (
    np.take(ORDER, np.digitize(y[:, 0], [-2, 0, 2])) for y in (SIGNALS, NEW_SIGNALS)
)
COUNTS = Labels(rng.integers(0, 4, (1, 30)).astype(float), rng.uniform(0.5, 2, 30))
CUTS = np.array([-np.inf, -1, 0, 2, np.inf])


@pytest.mark.parametrize(
    ("loss", "shift", "naive"),
    [
        (Normal(COUNTS, False), 0, lambda y, s: -norm.logpdf(y, s[0], np.exp(s[1]))),
        (NegativeBinomial(), 0, lambda y, s: -nbinom.logpmf(y, np.exp(-s[1]), expit(-s.sum(0)))),
        (CrossEntropy(1), 0, lambda y, s: np.logaddexp(0, s[0]) - y * s[0]),
        (PercentageError(np.ones(1)), 1, lambda y, s: np.abs(s[0] / y - 1)),
        (
            Ordinal(np.arange(4), CUTS[1:-1]),
            0,
            lambda y, s: (
                -np.log(np.diff(expit(CUTS[y.astype(int) + np.c_[[0, 1]]] - s), axis=0)[0])
            ),
        ),
    ],
)
def test_values_and_gradients_follow_their_formulas(loss, shift, naive, rng):
    labels, team = Labels(COUNTS.y + shift, COUNTS.weights), lone_team()
    scores, y = rng.normal(size=(loss.n_outputs, 30)), labels.y[0]
    assert_allclose(
        Loss.bind_terms(loss, labels, scores, team)(), labels.weights * naive(y, scores)
    )
    grad_hess = np.zeros((loss.n_outputs, 64))
    Loss.bind_gradients(loss, labels, scores, grad_hess, team)()
    assert (grad_hess[:, 1:60:2] > 0).all()
    for output, step in enumerate(1e-5 * np.eye(loss.n_outputs)[..., None]):
        expected = labels.weights * (naive(y, scores + step) - naive(y, scores - step)) / 2e-5
        if isinstance(loss, Normal) and not output:  # whose rows weigh 1 / spread, not its square
            expected *= np.exp(scores[1] + loss.log_unit)
        assert_allclose(grad_hess[output, :60:2], expected, 1e-4, 1e-6)


@pytest.mark.parametrize("options", [{}, hgbt.preset("accurate"), {"scoring": "roc_auc"}])
def test_several_labels_with_gaps_predict_new_rows(options):
    labels = pd.DataFrame(SIGNALS > 0, dtype="boolean").mask(GAPS)
    model = HistGBClassifier(**options, early_stopping=True, random_state=0).fit(X, labels)
    best = log_loss((NEW_SIGNALS > 0).ravel(), expit(2 * X_NEW[:, :3]).ravel())
    assert log_loss((NEW_SIGNALS > 0).ravel(), model.predict_proba(X_NEW).ravel()) < 1.15 * best
    assert_array_equal(model.predict(X_NEW), model.predict_proba(X_NEW) > 0.5)
    assert 0.4 < model.score(X, labels) < 1


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_a_missing_target_pulls_no_prediction(loss):
    targets = np.where(X[:, [3, 3, 3]] > -1, SIGNALS + 50, [np.nan, np.nan, 50])
    targets[:, 2] = SIGNALS[:, 2] + 50
    model = HistGBRegressor(loss, max_leaf_nodes=6, early_stopping=False).fit(X, targets)
    errors = model.predict(X_NEW) - 50 - 2 * X_NEW[:, :3]
    assert np.sqrt(np.square(errors[X_NEW[:, 3] < -1]).mean(axis=0)).max() < 1


def test_shares_are_learned_as_shares():
    model = HistGBRegressor("cross_entropy").fit(X, expit(2 * X[:, 0]))
    assert np.abs(model.predict(X_NEW) - expit(2 * X_NEW[:, 0])).mean() < 0.005


def test_mape_has_a_lower_percentage_error_than_the_median():
    y, y_new = np.exp(SIGNALS[:, 0] / 2), np.exp(NEW_SIGNALS[:, 0] / 2)
    models = (HistGBRegressor(loss).fit(X, y) for loss in ("mape", "absolute_error"))
    own, other = (mean_absolute_percentage_error(y_new, each.predict(X_NEW)) for each in models)
    assert own < 0.85 * other


@pytest.mark.parametrize("options", [{}, hgbt.preset("accurate"), {"scoring": "accuracy"}])
def test_ordered_classes_beat_unordered_ones(options):
    options = options | {"early_stopping": True, "random_state": 0}
    ordered = HistGBClassifier("ordinal", class_order=ORDER, **options).fit(X, GRADES)
    shares, plain = ordered.predict_proba(X_NEW), HistGBClassifier(**options).fit(X, GRADES)
    assert_allclose(shares.sum(axis=1), 1)
    assert log_loss(NEW_GRADES, shares) < log_loss(NEW_GRADES, plain.predict_proba(X_NEW))
    typed = pd.Series(pd.Categorical(GRADES, ORDER, ordered=True))
    assert_array_equal(
        HistGBClassifier("ordinal", **options).fit(X, typed).predict_proba(X_NEW), shares
    )


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (HistGBClassifier(), SIGNALS > 0),
        (HistGBClassifier("ordinal", class_order=ORDER), GRADES),
        (HistGBRegressor("cross_entropy"), expit(SIGNALS[:, 0])),
    ],
)
def test_they_are_saved_explained_and_exported(model, y, tmp_path):
    import onnxruntime

    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = getattr(model.set_params(max_iter=5).fit(X, y), method)(X)
    model.save(tmp_path / "model.hgbt")
    assert_array_equal(getattr(hgbt.load(tmp_path / "model.hgbt"), method)(X), expected)
    session = onnxruntime.InferenceSession(hgbt.export.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[-1], expected, atol=1e-9)
    raw = model.shap_values(X).sum(axis=1) + model.expected_value_
    if method == "predict":
        assert_allclose(expit(raw), expected)
    else:
        assert_allclose(raw, model.decision_function(X), atol=1e-9)
    assert hgbt.cross_fit(model, X, y, 2).predictions.shape == expected.shape


@pytest.mark.parametrize("options", [{"early_stopping": True}, {"max_iter": "auto"}])
def test_data_for_a_loss_follows_its_rows(options):
    def towards_data(y, raw, data):
        assert_array_equal(data[:, 0], y)
        return raw - data[:, 1], np.ones(len(y))

    model, weights = HistGBRegressor(towards_data, **options), ~GAPS[:, 0]
    model.fit(X, SIGNALS[:, 0], weights, loss_data=SIGNALS[:, :2])
    assert model.score(X_NEW, NEW_SIGNALS[:, 1]) > 0.4
    with pytest.raises(ValueError, match="needs loss_data"):
        model.fit(X, SIGNALS[:, 0])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (HistGBClassifier(), SIGNALS.round(), "zeros and ones"),
        (HistGBClassifier("ordinal"), GRADES, "does not know the order"),
        (HistGBClassifier("ordinal", class_order=ORDER[1:]), GRADES, "low"),
        (HistGBRegressor("cross_entropy"), SIGNALS[:, 0], "from 0 to 1"),
        (HistGBRegressor("mape"), SIGNALS[:, 0].round(), "has a zero"),
        (HistGBRegressor("negative_binomial"), np.abs(SIGNALS[:, 0]), "requires counts"),
        (HistGBRegressor("normal"), SIGNALS, "one column"),
        (HistGBRegressor(), SIGNALS * [1, np.nan, 1], "Column 1 of y is missing"),
    ],
)
def test_a_target_that_the_loss_cannot_take_is_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_ordered_classes_keep_their_order_in_cross_val_predict():
    model = HistGBClassifier("ordinal", class_order=ORDER, max_iter=5)
    found = cross_val_predict(model, X, GRADES, cv=KFold(2), method="predict_proba")
    assert_allclose(found[:750], model.fit(X[750:], GRADES[750:]).predict_proba(X[:750]))
