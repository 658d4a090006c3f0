import pickle
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from hgbt import HistGBRanker
from hgbt.metrics import ndcg_score, ndcg_scorer
from hgbt.numeric.cluster import Cluster
from tests.seams import fit_in


def make_queries(seed=0, n_rows=1200, n_queries=60):
    """Labels rise with the first two columns. The queries' rows are interleaved."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    y = np.digitize(X[:, 0] + np.abs(X[:, 1]) + random.normal(0, 0.5, n_rows), [1, 2, 3])
    return X, y, random.integers(0, n_queries, n_rows)


X, Y, QID = make_queries()
X_TEST, Y_TEST, QID_TEST = make_queries(1)


def ranker(**parameters):
    return HistGBRanker(**{"max_iter": 15, "random_state": 0, "n_jobs": 1} | parameters)


@pytest.fixture(scope="module")
def plain():
    return ranker().fit(X, Y, qid=QID)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([HistGBRanker(n_jobs=1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "pairwise"},
        {"truncation": 3, "gain": "linear"},
        {"truncation": None, "normalize": False},
        {"sampling": "goss"},
        {"sampling": "mvs"},
        {"early_stopping": True, "max_features": 0.5},
        {"max_iter": "auto", "learning_rate": 0.3},
    ],
)
def test_it_learns_the_same_bits_on_any_threads(parameters):
    X, y, qid = make_queries(n_rows=4000, n_queries=200)
    one, three = (ranker(**parameters, n_jobs=n).fit(X, y, qid=qid) for n in (1, 3))
    assert_array_equal(one.predict(X_TEST), three.predict(X_TEST))
    linear = ndcg_score(Y_TEST, X_TEST[:, 0], qid=QID_TEST)
    assert ndcg_score(Y_TEST, one.predict(X_TEST), qid=QID_TEST) > linear + 0.02


def test_it_grows_lightgbms_trees_where_the_bins_agree():
    lightgbm = pytest.importorskip("lightgbm")
    coarse, qid = (3 * X).round().clip(-4, 4), np.sort(QID)
    theirs = lightgbm.LGBMRanker(n_estimators=5, num_leaves=6, min_child_samples=0, n_jobs=1)
    theirs.set_params(verbose=-1).fit(coarse, Y, group=np.bincount(qid))
    ours = ranker(max_iter=5, max_leaf_nodes=6, min_samples_leaf=1).fit(coarse, Y, qid=qid)
    assert_allclose(ours.predict(coarse), theirs.predict(coarse), atol=1e-4)


def test_neither_the_ids_nor_the_order_of_queries_matter(plain):
    order = np.argsort(-QID, kind="stable")
    model = ranker().fit(X[order], Y[order], qid=[f"query {q}" for q in QID[order]])
    assert_array_equal(model.predict(X[order]), plain.predict(X)[order])


def test_it_ignores_what_only_tells_queries_apart():
    level = QID % 2
    y = 2 * level + (X[:, 0] > 0)
    model = ranker(loss="pairwise").fit(np.c_[X[:, 0] > 0, level], y, qid=QID)
    low, high, raised = model.predict([[0, 0], [1, 0], [0, 1]])
    assert high - low > 1 and abs(raised - low) < 0.1


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("ids", [QID + 2**60, QID.astype(str)])
def test_qid_column_is_qid_and_no_feature(plain, frame, ids):
    features = {f"x{i}": X[:, i] for i in range(4)}
    model = ranker(qid_column="query").fit(frame({"query": ids} | features), Y)
    assert_array_equal(model.predict(frame({"query": ids[::-1]} | features)), plain.predict(X))
    assert model.score(frame({"query": ids} | features), Y) == plain.score(X, Y, qid=QID)


@pytest.mark.parametrize("holder", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_qid_column_by_position(plain, holder):
    table = holder(np.c_[X, QID])
    model = pickle.loads(pickle.dumps(ranker(qid_column=4).fit(table, Y)))
    assert model.score(table, Y) == plain.score(X, Y, qid=QID)


def test_score_is_ndcg_under_the_models_gain_and_needs_qid():
    model = ranker(gain=[0, 1, 1, 9]).fit(X, Y, qid=QID)
    wanted = ndcg_score(Y_TEST, model.predict(X_TEST), qid=QID_TEST, gain=[0, 1, 1, 9])
    assert model.score(X_TEST, Y_TEST, qid=QID_TEST) == wanted
    with pytest.raises(ValueError, match="fitted with qid"):
        model.score(X, Y)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_no_qid_is_one_query_and_warns(early_stopping):
    with pytest.warns(UserWarning, match="one query"):
        model = ranker(early_stopping=early_stopping).fit(X, Y)
    single = ranker(early_stopping=early_stopping).fit(X, Y, qid=0 * QID)
    assert model.score(X, Y) == single.score(X, Y, qid=0 * QID) > 0.9


@pytest.mark.parametrize("given", [{"y": 0 * Y, "qid": QID}, {"y": Y, "qid": np.arange(len(Y))}])
def test_nothing_to_order_warns(given):
    with pytest.warns(UserWarning, match="no order to learn"):
        assert not ranker().fit(X, **given).predict(X).any()


@pytest.mark.parametrize("scale", [0.5 / 3, 40 / 3, 1000])
def test_fault_25_any_relevance_is_learned(scale):
    model = ranker().fit(X, Y * scale, qid=QID)
    chance = ndcg_score(Y_TEST * scale, 0 * Y_TEST, qid=QID_TEST)
    assert chance + 0.25 < model.score(X_TEST, Y_TEST * scale, qid=QID_TEST) <= 1


def test_faults_1_2_and_30_categories_are_learned_and_matched_by_value():
    levels = np.array(list("abcdefghij"))[np.arange(150) % 10]
    y, qid = np.isin(levels, list("bej")), np.arange(150) // 15
    model = ranker().fit(pd.DataFrame({"x": levels}), y, qid=qid)
    backwards = pd.DataFrame({"x": pd.Categorical(levels, list("jihgfedcba"))})
    assert model.score(backwards, y, qid=qid) == pytest.approx(1)
    unseen, missing = model.predict(pd.DataFrame({"x": ["z", None]}))
    assert unseen == missing


@pytest.mark.parametrize("early_stopping", [False, True])
def test_fault_12_rows_of_weight_zero_are_absent(early_stopping):
    kept = (np.random.default_rng(2).random(len(Y)) < 0.6) & (QID > 5)
    weighted = ranker(early_stopping=early_stopping).fit(X, Y, kept, qid=QID)
    dropped = ranker(early_stopping=early_stopping).fit(X[kept], Y[kept], qid=QID[kept])
    assert_allclose(weighted.predict(X), dropped.predict(X), atol=1e-9)


def test_fault_13_the_unit_of_weight_does_not_matter(plain):
    model = ranker().fit(X, Y, np.full(len(Y), 1e-6), qid=QID)
    assert_allclose(model.predict(X), plain.predict(X), atol=1e-6)


def test_heavy_queries_win():
    rises = QID % 2 == 0
    y = (X[:, 0] > 0) == rises
    for weights, sign in (np.where(rises, 9, 1), 1), (np.where(rises, 1, 9), -1):
        low, high = ranker().fit(X[:, :1] > 0, y, weights, qid=QID).predict([[0], [1]])
        assert np.sign(high - low) == sign


def test_fault_20_monotone_constraints_hold():
    model = ranker(monotonic_cst=[0, 1, 0, 0]).fit(X, Y, qid=QID)
    steps = np.diff([model.predict(X * [1, 0, 1, 1] + [0, x, 0, 0]) for x in range(-3, 4)], axis=0)
    assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize("holder", [sparse.csr_matrix, sparse.csc_array])
def test_fault_22_sparse_is_dense(holder):
    dense = X * (X > 0.5)
    first, second = (ranker().fit(table, Y, qid=QID) for table in (dense, holder(dense)))
    assert_array_equal(first.predict(dense), second.predict(holder(dense)))


def test_fault_29_a_warm_start_continues_the_fit(plain):
    model = ranker(max_iter=6, warm_start=True).fit(X, Y, qid=QID)
    with pytest.raises(ValueError, match="fit needs qid="):
        model.set_params(max_iter=15).fit(X, Y)
    assert_allclose(model.fit(X, Y, qid=QID).predict(X), plain.predict(X), atol=1e-9)
    model.set_params(max_iter=20).fit(X + 5, Y, qid=QID)
    assert_allclose(list(model.staged_predict(X))[14], plain.predict(X), atol=1e-9)
    assert_allclose(model.predict(X, n_iter=15), plain.predict(X), atol=1e-9)


def test_fault_35_separable_queries_stay_in_order():
    x, y, qid = X[:400, :1].round(1), X[:400, 0].round(1) > 0, QID[:400]
    model = ranker(max_iter=500, learning_rate=0.5).fit(x, y, qid=qid)
    assert model.score(x, y, qid=qid) == pytest.approx(1)
    assert np.abs(model.predict(x)).max() < 50


def test_fault_36_an_offset_is_an_earlier_ranker(plain):
    earlier = plain.predict(X, n_iter=6)
    model = ranker(max_iter=9).fit(X, Y, qid=QID, offset=earlier)
    assert_allclose(model.predict(X, offset=earlier), plain.predict(X), atol=1e-9)
    with pytest.raises(ValueError, match="offset="):
        model.score(X, Y, qid=QID)


@pytest.mark.parametrize(("fraction", "n_held"), [(0.2, 12), (7, 7), (GroupKFold(4), 15)])
def test_early_stopping_holds_out_whole_queries(fraction, n_held):
    seen = []

    def scoring(model, X, y, qid):
        seen.append(X[:, 4])
        return model.score(X, y, qid=qid)

    model = ranker(early_stopping=True, validation_fraction=fraction, qid_column=4, scoring=scoring)
    model.fit(np.c_[X, QID], Y)
    train, held = seen[:2]
    assert len(train) + len(held) == len(Y) and not set(train) & set(held)
    assert len(set(held)) == n_held


@pytest.mark.parametrize(
    ("scoring", "k", "shift"), [("loss", None, -1), (None, None, 0), (ndcg_scorer(3), 3, 0)]
)
def test_early_stopping_keeps_the_best_round(scoring, k, shift):
    model = ranker(max_iter=200, scoring=scoring, learning_rate=0.3)
    model.fit(X, Y, qid=QID, X_val=X_TEST, y_val=Y_TEST, qid_val=QID_TEST)
    assert len(model.validation_score_) < 200 and model.n_iter_ == model.validation_score_.argmax()
    best = ndcg_score(Y_TEST, model.predict(X_TEST), qid=QID_TEST, k=k)
    assert model.validation_score_.max() == pytest.approx(best + shift)


@pytest.mark.parametrize(("n_queries", "stops"), [(100, False), (10_001, True)])
def test_automatic_early_stopping_counts_queries(n_queries, stops):
    X, y, _ = make_queries(n_rows=21_000)
    model = ranker(max_iter=1).fit(X, y, qid=np.arange(len(y)) % n_queries)
    assert model.do_early_stopping_ == stops


def test_a_loss_function_may_ask_for_the_queries():
    def softmax(y_true, raw, qid):
        shares = np.exp(raw) / np.bincount(qid, np.exp(raw))[qid]
        totals = np.bincount(qid, y_true)[qid]
        return totals * shares - y_true, totals * shares * (1 - shares)

    for loss in softmax, lambda y_true, raw: (raw - y_true, 1.0):
        model = ranker(loss=loss, early_stopping=True).fit(X, Y, qid=QID.astype(str))
        assert model.score(X_TEST, Y_TEST, qid=QID_TEST) > 0.88


class ThreadCluster(Cluster):
    def __init__(self, rank, items, barrier):
        self.rank, self.size, self.items, self.barrier = rank, len(items), items, barrier

    def gather(self, item):
        self.items[self.rank] = pickle.dumps(item)
        self.barrier.wait()
        gathered = [pickle.loads(each) for each in self.items]
        self.barrier.wait()
        return gathered


def test_processes_that_hold_whole_queries_agree_with_one():
    qid, weights = np.sort(QID), np.random.default_rng(3).lognormal(size=len(Y))
    items, barrier = [None] * 3, threading.Barrier(3)

    def fit(rank):
        rows = np.digitize(qid, [1, 25]) == rank
        given = {"X": X[rows], "y": Y[rows], "sample_weight": weights[rows], "qid": qid[rows]}
        cluster = ThreadCluster(rank, items, barrier)
        try:
            return fit_in(ranker(early_stopping=True), **given, context={"cluster": cluster})
        except Exception:
            traceback.print_exc()
            barrier.abort()  # or the others would wait for ever
            raise

    whole = ranker(early_stopping=True).fit(X, Y, weights, qid=qid)
    with ThreadPoolExecutor(3) as pool:
        for model in pool.map(fit, range(3)):
            assert_array_equal(model.predict(X), whole.predict(X))
            assert_array_equal(model.validation_score_, whole.validation_score_)


@pytest.mark.parametrize(
    ("parameters", "change", "message"),
    [
        ({}, {"qid": np.bincount(QID)}, "queries' sizes"),
        ({}, {"qid": np.where(QID, QID, np.nan)}, "qid has missing values"),
        ({}, {"y": Y - 1}, "Negative values in y"),
        ({}, {"y": np.c_[Y, Y]}, "1d array"),
        ({}, {"X_val": X, "y_val": Y}, "needs qid_val="),
        ({}, {"qid_val": QID}, "X_val is None"),
        ({"qid_column": 0}, {}, "not both"),
        ({"qid_column": "query"}, {"qid": None}, "qid_column names the column"),
        ({"qid_column": 0}, {"qid": None, "X": X * np.nan}, "qid_column has missing"),
        ({"gain": [0, 1], "loss": "pairwise"}, {}, "gain lists the labels from 0 to 1"),
        ({"truncation": 0}, {}, "'truncation' parameter"),
        ({"loss": "squared_error"}, {}, "'loss' parameter"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(plain, parameters, change, message):
    model = pickle.loads(pickle.dumps(plain)).set_params(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y, "qid": QID} | change)
    assert_array_equal(model.predict(X), plain.predict(X))
