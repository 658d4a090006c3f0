"""scikit-learn's contract, and standing in for HistGradientBoosting."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from hgbt import HistGBClassifier, HistGBRegressor
from tests.support import sample, scores


@pytest.fixture
def Peer(Model):
    return getattr(ensemble, Model.__name__.replace("GB", "GradientBoosting"))


@parametrize_with_checks([HistGBRegressor(), HistGBClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scikit_learns_checks_of_column_names(Model):
    check_dataframe_column_names_consistency(Model.__name__, Model(max_iter=5))


def test_every_method_and_argument_of_the_peer_is_there_with_its_default(Model, Peer):
    public = [name for name in dir(Peer) if name == "__init__" or not name.startswith("_")]
    assert not set(public) - set(dir(Model))
    for name in public:
        if inspect.isfunction(getattr(Peer, name)) and not name.endswith("_request"):
            ours, theirs = (inspect.signature(getattr(each, name)) for each in (Model, Peer))
            for place, wanted in enumerate(theirs.parameters.values()):
                found = ours.parameters[wanted.name]
                assert (found.default, found.kind) == (wanted.default, wanted.kind), (name, wanted)
                if wanted.kind == wanted.POSITIONAL_OR_KEYWORD:
                    assert list(ours.parameters)[place] == wanted.name


def test_every_parameter_is_documented(Model):
    text = Model.__doc__ + HistGBRegressor.__doc__
    documented = re.findall(r"\w+", " ".join(re.findall(r"^ *([\w, ]+) : ", text, re.M)))
    assert not set(Model().get_params()) - set(documented)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_every_fitted_attribute_of_the_peer_is_there(Model, Peer, early_stopping):
    X, y = sample(Model)
    X = pd.DataFrame(X, columns=[*"abcd"]).assign(c=pd.Categorical(X[:, 2] > 0))
    options = {"max_iter": 3, "early_stopping": early_stopping, "random_state": 0}
    model, peer = Model(**options).fit(X, y), Peer(**options).fit(X, y)
    for name in [name for name in dir(peer) if name.endswith("_") and not name.startswith("_")]:
        ours, theirs = getattr(model, name), getattr(peer, name)
        if name.endswith("_score_"):
            assert ours.shape == theirs.shape and (np.sign(ours) == np.sign(theirs)).all()
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Regressor", {}),
        ("Regressor", {"loss": "poisson"}),
        ("Regressor", {"loss": "gamma"}),
        ("Regressor", {"max_depth": 3, "interaction_cst": [[0, 1]]}),
        ("Classifier", {}),
        ("Classifier", {"class_weight": "balanced"}),
        ("Classifier", {"class_weight": {0: 3, 1: 1, 2: 0.5}}),
    ],
    ids=str,
)
def test_the_same_parameters_give_the_peers_model_where_bins_are_exact(name, options, rng):
    X, y = sample(HistGBRegressor, 1000)
    X, y = (3 * X).round(), np.exp(y / 3) if name == "Regressor" else np.digitize(y, [-1, 0])
    options, weights = options | {"max_iter": 5, "max_leaf_nodes": 6}, rng.uniform(1, 2, 1000)
    Model = HistGBRegressor if name == "Regressor" else HistGBClassifier
    model = Model(**options).fit(X, y, weights)
    peer = getattr(ensemble, f"HistGradientBoosting{name}")(**options).fit(X, y, weights)
    np.testing.assert_allclose(scores(model, X), scores(peer, X), atol=1e-5)


def test_searches_in_other_processes_give_the_scores_of_this_one(Model):
    X, y = sample(Model)
    pipeline = make_pipeline(StandardScaler(), Model(max_iter=10))
    expected = cross_val_score(pipeline, X, y, cv=3)
    np.testing.assert_array_equal(cross_val_score(pipeline, X, y, cv=3, n_jobs=-1), expected)
    grid = {f"{Model.__name__.lower()}__learning_rate": [1e-4, 0.1]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=-1, error_score="raise").fit(X, y)
    assert search.cv_results_["mean_test_score"][1] == expected.mean()


def test_metadata_routing_carries_weights_and_offsets(Model, rng):
    X, y = sample(Model)
    given = {"sample_weight": rng.uniform(1, 2, 400), "offset": rng.normal(size=400)}
    train, test = np.arange(300), np.arange(300, 400)
    model = Model(max_iter=5).fit(X[train], y[train], **{k: v[train] for k, v in given.items()})
    expected = model.score(X[test], y[test], **{k: v[test] for k, v in given.items()})
    with sklearn.config_context(enable_metadata_routing=True):
        wanted = dict.fromkeys(given, True)
        routed = clone(model).set_fit_request(**wanted).set_score_request(**wanted)
        found = cross_validate(routed, X, y, cv=[(train, test)], params=given)
    assert found["test_score"] == [expected]


def test_partial_dependence_gives_predictions_or_probabilities(Model):
    X, y = sample(Model)
    model = Model(max_iter=5).fit(X, y)
    found = partial_dependence(model, X, [0], grid_resolution=3)
    X[:, 0] = found["grid_values"][0][0]
    expected = model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)
    assert found["average"][0, 0] == pytest.approx(expected.mean())
