"""Named sets and metrics, against scikit-learn's metrics of staged predictions."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as sk
from sklearn.base import clone
from sklearn.callback import FitCallback

import hgbt
from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor
from hgbt.metrics import map_score, mrr_score, ndcg_score, ndcg_scorer
from tests.support import assert_same_forest

pytestmark = pytest.mark.kernels
rng = np.random.default_rng(0)
X = rng.normal(size=(900, 4))
SIGNAL, WEIGHTS = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=900), rng.random(900) + 0.1
WEIGHTS[::50] = 0
KEPT, HELD = slice(600), slice(600, None)
REGRESSION = {
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "r2": sk.r2_score,
    "poisson_deviance": sk.mean_poisson_deviance,
    "gamma_deviance": sk.mean_gamma_deviance,
    "tweedie_deviance": partial(sk.mean_tweedie_deviance, power=1.5),
}


def assert_curves(model, y, weights, oracles, predict="predict"):
    own = (lambda rows: None) if weights is None else weights.__getitem__
    model.set_params(metrics=list(oracles), max_iter=4, max_leaf_nodes=4)
    model.fit(X[KEPT], y[KEPT], own(KEPT), eval_sets={"new": (X[HELD], y[HELD], own(HELD))})
    for name, rows in {"train": KEPT, "new": HELD}.items():
        stages = [getattr(model, predict)(X[rows], n_iter=n) for n in range(5)]
        for metric, oracle in oracles.items():
            expected = [oracle(y[rows], each, sample_weight=own(rows)) for each in stages]
            assert_allclose(model.history_[name][metric], expected, 1e-9, 1e-12, err_msg=metric)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "absolute_error"])
def test_regression(loss, weights):
    y = np.exp(SIGNAL / 3)
    assert_curves(HistGBRegressor(loss), y, weights, REGRESSION)
    plain = {name: REGRESSION[name] for name in ("mse", "rmse", "mae", "r2")}
    assert_curves(HistGBRegressor(loss), np.c_[y, 100 / y], weights, plain)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("cuts", [[0.5], [-1, 0, 2]])
def test_classification(cuts, weights):
    y = np.digitize(SIGNAL, cuts)

    def by_class(metric, y, shares, **options):
        labels = range(len(cuts) == 1, len(cuts) + 1)
        return np.mean([metric(y == each, shares[:, each], **options) for each in labels])

    of_shares = {
        "auc": partial(by_class, sk.roc_auc_score),
        "average_precision": partial(by_class, sk.average_precision_score),
        "log_loss": sk.log_loss,
    }
    of_classes = {
        "accuracy": sk.accuracy_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "f1": partial(sk.f1_score, average="binary" if len(cuts) == 1 else "macro"),
        "f1_macro": partial(sk.f1_score, average="macro"),
    }
    assert_curves(HistGBClassifier(learning_rate=0.5), y, weights, of_shares, "predict_proba")
    assert_curves(HistGBClassifier(learning_rate=0.5), y, weights, of_classes)


def test_ranking():
    y, qid = np.digitize(SIGNAL, [1, 2]), np.arange(900) % 60
    oracles = {"ndcg": ndcg_score, "ndcg@2": partial(ndcg_score, k=2), "map": map_score}
    oracles["mrr@3"] = partial(mrr_score, k=3)
    model = HistGBRanker(max_iter=3, metrics=list(oracles), scoring=ndcg_scorer(2))
    model.fit(X[KEPT], y[KEPT], qid=qid[KEPT], eval_sets={"new": (X[HELD], y[HELD], qid[HELD])})
    for name, oracle in (oracles | {"score": oracles["ndcg@2"]}).items():
        expected = [oracle(y[HELD], each, qid=qid[HELD]) for each in model.staged_predict(X[HELD])]
        assert_allclose(model.history_["new"][name][1:], expected)


@pytest.mark.parametrize("labels", [[0, 1], [1, 2]])
@pytest.mark.parametrize(
    "scoring", ["roc_auc", "average_precision", "f1", "f1_macro", "neg_log_loss", "accuracy"]
)
def test_a_compiled_scorer_gives_what_scikit_learns_does(scoring, labels):
    y = np.take(labels, SIGNAL > 0.5)
    options = {"early_stopping": True, "max_iter": 8, "random_state": 0}
    named = HistGBClassifier(scoring=scoring, **options).fit(X, y)
    called = HistGBClassifier(scoring=sk.get_scorer(scoring), **options).fit(X, y)
    assert_allclose(named.validation_score_, called.validation_score_)


def test_functions_and_scorers_are_metrics():
    y = np.where(SIGNAL > 0, "yes", "no")
    metrics = {"own": sk.roc_auc_score, "auc": "auc", "scorer": sk.get_scorer("roc_auc")}
    history = HistGBClassifier(max_iter=3, metrics=metrics).fit(X, y).history_["train"]
    assert list(history) == ["loss", *metrics] and (history["loss"] > 0).all()
    assert_allclose([history["own"], history["scorer"]], [history["auc"]] * 2)


@pytest.mark.parametrize(
    "options", [{}, {"max_iter": "auto"}, {"early_stopping": False}, {"ensemble": 2}]
)
@pytest.mark.parametrize("n_copies", [1, 20])
def test_watching_changes_no_model(options, n_copies):
    rows, y = np.tile(X[KEPT], (n_copies, 1)), np.tile(SIGNAL[KEPT], n_copies)
    model = HistGBRegressor(
        learning_rate=0.5, max_leaf_nodes=3, tol=0.01, random_state=0, **options
    )
    sets = {"train": (rows, y), "test": {"X": X[HELD], "y": SIGNAL[HELD]}}
    watched = clone(model).set_params(metrics=["rmse"]).fit(rows, y, eval_sets=sets)
    assert_same_forest(watched, model.fit(rows, y))
    expected = sk.root_mean_squared_error(SIGNAL[HELD], model.predict(X[HELD]))
    assert_allclose(watched.history_["test"]["rmse"][model.n_iter_], expected)


def test_the_last_set_stops_a_fit_that_asks_for_it_and_the_history_is_saved(tmp_path, capsys):
    model = HistGBRegressor(early_stopping=True, learning_rate=0.5, metrics="mae", verbose=1)
    model.fit(X[KEPT], SIGNAL[KEPT], eval_sets={"a": (X, -SIGNAL), "b$": (X[HELD], SIGNAL[HELD])})
    assert 1 < model.n_iter_ == model.history_["b$"]["loss"].argmin() < 50
    assert_array_equal(model.validation_score_, -model.history_["b$"]["loss"])
    assert "b$ mae" in capsys.readouterr().err
    model.save(tmp_path / "model")
    assert_array_equal(
        hgbt.load(tmp_path / "model").history_["a"]["mae"], model.history_["a"]["mae"]
    )
    *curves, _ = hgbt.plot.learning_curves(model, metric="mae").lines
    assert [each.get_label() for each in curves] == ["training", "a", "b$"]
    assert_array_equal(curves[1].get_ydata(), model.history_["a"]["mae"])


@pytest.mark.parametrize(
    ("options", "sets", "message"),
    [
        ({"metrics": ["auc"]}, None, "'auc' is no metric of HistGBRegressor.*rmse"),
        ({"metrics": ["gamma_deviance"]}, None, "strictly positive y as a metric"),
        ({"metrics": "mae", "loss": "quantile", "quantile": [0.1, 0.9]}, None, "list of quantiles"),
        ({}, [(X, SIGNAL)], "must be a dict"),
        ({}, {"a": X}, "tuple or a dict"),
        ({}, {"a": (X, SIGNAL[:5])}, "y of the set 'a'"),
        ({}, {"train": (X[:5], SIGNAL[:5])}, "name of the training rows"),
    ],
)
def test_refusals(options, sets, message):
    with pytest.raises((ValueError, TypeError), match=message):
        HistGBRegressor(**options).fit(X, SIGNAL, eval_sets=sets)


class Listing(FitCallback):
    def setup(self, estimator, context):
        self.seen = []

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.seen.append((context.task_name, len(fitted_estimator.validation_score_)))
        return len(self.seen) == 5


def test_callbacks_see_the_folds_and_can_end_them():
    callback = Listing()
    model = HistGBRegressor(max_iter="auto").set_callbacks(callback).fit(X, SIGNAL)
    assert callback.seen[:5] == [("round of the folds", 2 + n) for n in range(5)]
    assert callback.seen[5:-1] == [("round", 6)] * model.n_iter_


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize(
    "options", [{"max_iter": "auto"}, {"early_stopping": True, "scoring": "r2"}]
)
def test_optuna_prunes_the_worse_trial(direction, options):
    import optuna

    def objective(trial):
        model = HistGBRegressor(
            learning_rate=[0.2, 1e-3, 0.3][trial.number], random_state=0, **options
        )
        model.set_params(max_leaf_nodes=3).set_callbacks(hgbt.OptunaPruning(trial)).fit(X, SIGNAL)
        return 0

    study = optuna.create_study(direction=direction, pruner=optuna.pruners.MedianPruner(1, 3))
    study.optimize(objective, 3)
    assert [len(each.intermediate_values) > 3 for each in study.trials] == [True, False, True]
    assert study.trials[1].state.name == "PRUNED"


def test_cross_fit_can_be_pruned():
    import optuna

    X = np.random.default_rng(0).normal(size=(300, 3))
    study = optuna.create_study(pruner=optuna.pruners.ThresholdPruner(upper=0, n_warmup_steps=2))
    model = hgbt.HistGBRegressor(max_iter=9).set_callbacks(hgbt.OptunaPruning(study.ask()))
    with pytest.raises(optuna.TrialPruned, match="after round 2"):
        hgbt.cross_fit(model, X, X[:, 0])
