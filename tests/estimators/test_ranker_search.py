"""The ranker inside scikit-learn's pipelines and searches (fault 26)."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from hgbt import HistGBRanker
from hgbt.metrics import map_score, map_scorer, mrr_score, mrr_scorer, ndcg_score, ndcg_scorer

LEAVES = [2, 8]
GRID = {"rank__max_leaf_nodes": LEAVES}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(600, 3)), columns=list("abc"))
Y = np.digitize(X.a * X.b + X.c + RANDOM.normal(size=600), [1, 2])
QID = np.char.add("q", RANDOM.integers(0, 40, 600).astype(str))
SCORINGS = [
    (None, ndcg_score, None),
    (ndcg_scorer(5), ndcg_score, 5),
    (map_scorer(3), map_score, 3),
    (mrr_scorer(), mrr_score, None),
]


def pipeline(**parameters):
    scale = make_column_transformer(
        (StandardScaler(), list("abc")), remainder="passthrough", verbose_feature_names_out=False
    )
    ranker = HistGBRanker(max_iter=5, n_jobs=1, **parameters)
    return Pipeline([("scale", scale.set_output(transform="pandas")), ("rank", ranker)])


def by_hand(metric, k, weights=None):
    means = []
    for leaves in LEAVES:
        scores = []
        for train, test in GroupKFold(3).split(X, Y, QID):
            kept, held = (None, None) if weights is None else (weights[train], weights[test])
            scaler = StandardScaler().fit(X.iloc[train])
            ranker = HistGBRanker(max_iter=5, max_leaf_nodes=leaves, n_jobs=1)
            ranker.fit(scaler.transform(X.iloc[train]), Y[train], kept, qid=QID[train])
            predicted = ranker.predict(scaler.transform(X.iloc[test]))
            scores.append(metric(Y[test], predicted, qid=QID[test], k=k, sample_weight=held))
        means.append(np.mean(scores))
    return pytest.approx(means, abs=1e-12)


def search(model, scoring, **options):
    return GridSearchCV(
        model, GRID, scoring=scoring, cv=GroupKFold(3), error_score="raise", **options
    )


@pytest.mark.parametrize(("scoring", "metric", "k"), SCORINGS)
def test_a_search_with_routing_equals_a_loop(scoring, metric, k):
    with config_context(enable_metadata_routing=True):
        tuned = clone(search(pipeline(), scoring)).fit(X, Y, qid=QID, groups=QID)
        assert tuned.score(X, Y, qid=QID) == metric(Y, tuned.predict(X), qid=QID, k=k)
    assert tuned.cv_results_["mean_test_score"] == by_hand(metric, k)


@pytest.mark.parametrize(("scoring", "metric", "k"), SCORINGS)
@pytest.mark.parametrize("routing", [False, True])
def test_a_search_with_qid_column_equals_a_loop(scoring, metric, k, routing):
    table = pd.concat([pd.Series(QID, name="query"), X], axis=1)  # the pipeline moves the column
    with config_context(enable_metadata_routing=routing):
        tuned = search(pipeline(qid_column="query"), scoring).fit(table, Y, groups=QID)
    assert tuned.cv_results_["mean_test_score"] == by_hand(metric, k)
    tuned = pickle.loads(pickle.dumps(tuned))
    assert ndcg_scorer(2)(tuned, table, Y) == ndcg_score(Y, tuned.predict(table), qid=QID, k=2)


def test_weights_reach_a_dict_of_scorers():
    weights = np.random.default_rng(1).lognormal(size=len(Y))
    scoring = {"ndcg": ndcg_scorer(5), "map": map_scorer()}
    with config_context(enable_metadata_routing=True):
        model = Pipeline([("rank", HistGBRanker(max_iter=5).set_fit_request(sample_weight=True))])
        routed = {
            name: clone(s).set_score_request(sample_weight=True) for name, s in scoring.items()
        }
        on = search(model, routed, refit=False).fit(
            X, Y, qid=QID, groups=QID, sample_weight=weights
        )
    ranker = HistGBRanker(max_iter=5, qid_column="query")
    off = GridSearchCV(
        ranker, {"max_leaf_nodes": LEAVES}, scoring=scoring, cv=GroupKFold(3), refit=False
    ).fit(X.assign(query=QID), Y, groups=QID, sample_weight=weights)
    for tuned in on, off:
        assert tuned.cv_results_["mean_test_ndcg"] == by_hand(ndcg_score, 5, weights)


@pytest.mark.parametrize("scoring", [None, ndcg_scorer(5)])
def test_without_routing_or_a_column_the_error_shows_both(scoring):
    with pytest.raises(ValueError, match=r"enable_metadata_routing=True.*qid_column"):
        search(pipeline(), scoring).fit(X, Y, rank__qid=QID, groups=QID)


def test_the_scorers_judge_other_estimators_too():
    with config_context(enable_metadata_routing=True):
        given = {"qid": QID, "groups": QID}
        found = cross_val_score(
            Ridge(), X, Y, scoring=ndcg_scorer(5), cv=GroupKFold(2), params=given
        )
    train, test = next(GroupKFold(2).split(X, Y, QID))
    ridge = Ridge().fit(X.iloc[train], Y[train])
    assert found[0] == ndcg_score(Y[test], ridge.predict(X.iloc[test]), qid=QID[test], k=5)
    with pytest.raises(ValueError, match="needs each row's query"):
        ndcg_scorer(5)(ridge, X, Y)


def test_a_scorer_refuses_a_bad_k_before_any_fit():
    with pytest.raises(ValueError, match="k must be"):
        ndcg_scorer(0)
