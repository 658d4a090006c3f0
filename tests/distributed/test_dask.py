"""The estimators on Dask clusters whose workers are threads of this process."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor
from hgbt.distributed.buffers import RowBuffer

N, CHUNKS = 900, (0, 7, 500, 0, 1, 392, 0)
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 5))
Y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=N)
X[rng.random(X.shape) < 0.05] = np.nan
GRADES = np.digitize(Y, [0, 1, 2])
WEIGHTS = rng.lognormal(size=N) * (rng.random(N) < 0.8)
FRAME = pd.DataFrame(
    {
        "number": X[:, 0],
        "text": [f"level {row // 100}" for row in range(N)],
        "code": 10 * np.sort(GRADES),
        "nullable": pd.Series(X[:, 1].round()).astype("Int64"),
        "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 2], "D"),
    }
)
THREADS = {"processes": False, "set_as_default": False}
SMALL = {"max_iter": 4, "max_leaf_nodes": 6, "random_state": 0}


def chunked(array, chunks=CHUNKS):
    return da.from_array(array, (chunks, *[-1] * (array.ndim - 1)), asarray=False)


def partitioned(table, convert=lambda part: part):
    parts = [convert(table.iloc[a:b]) for a, b in pairwise(np.cumsum([0, *CHUNKS]))]
    return dd.from_map(
        lambda i: parts[i], range(len(parts)), meta=parts[1][:0], enforce_metadata=False
    )


@pytest.fixture(scope="module")
def clusters(start):
    with start(1, **THREADS) as one, start(2, **THREADS) as two, start(3, **THREADS) as three:
        yield {1: one, 2: two, 3: three}


@pytest.fixture
def client(clusters, request):
    client = clusters[getattr(request, "param", 3)]
    with client.as_current(), dask.config.set(scheduler=client):
        yield client


@pytest.fixture
def check(client, assert_same_model):
    def check(model, local, **lazy):
        model = clone(model).set_params(**SMALL)
        fitted = clone(model).fit(**(local | lazy))
        assert_same_model(fitted, model.fit(**local))
        return fitted

    return check


@pytest.mark.parametrize("client", [1, 2, 3], indirect=True)
@pytest.mark.parametrize(
    ("model", "local"),
    [
        (HistGBRegressor(sampling="goss"), {"y": Y, "sample_weight": WEIGHTS, "offset": Y / 9}),
        (HistGBClassifier(), {"y": np.array(["a", "bb", "c", "d"])[GRADES]}),
        (HistGBRanker(sampling="uniform"), {"y": GRADES, "qid": np.arange(N) // 23}),
    ],
    ids=["regressor", "classifier", "ranker"],
)
def test_the_model_is_the_local_one_on_uneven_and_empty_partitions(client, check, model, local):
    local = {"X": X} | local
    lazy = {name: chunked(array) for name, array in local.items()}
    check(clone(model).set_params(early_stopping=True), local, **lazy)


def test_arguments_may_be_partitioned_otherwise_or_be_in_memory(check):
    local = {"X": X, "y": Y, "sample_weight": WEIGHTS.tolist(), "offset": 0.5}
    local |= {"X_val": X[:50], "y_val": Y[:50], "offset_val": 0.5}
    check(HistGBRegressor(), local, X=da.from_array(X, (400, 2)), y=partitioned(pd.Series(Y)))


def test_fewer_validation_rows_than_workers(check):
    local = {"X": X, "y": Y, "X_val": X[:2], "y_val": Y[:2]}
    check(HistGBRegressor(), local, X=chunked(X), X_val=da.from_array(X[:2]))


def test_sparse_blocks(check):
    matrix = sparse.csr_matrix(np.nan_to_num(X) * (rng.random(X.shape) < [1, 0.08, 0.08, 0.08, 0]))
    fitted = check(HistGBRegressor(), {"X": matrix, "y": Y}, X=chunked(matrix))
    assert np.array_equal(fitted.predict(chunked(matrix)).compute(), fitted.predict(matrix))


def test_frames_whose_partitions_have_categories_of_their_own(check):
    def categorize(part):
        return part.astype({"code": "category"})

    frame = partitioned(FRAME, categorize)
    fitted = check(HistGBClassifier(), {"X": categorize(FRAME), "y": GRADES}, X=frame)
    assert fitted.is_categorical_.tolist() == [False, True, True, False, False]
    expected = fitted.predict_proba(categorize(FRAME))
    assert np.array_equal(fitted.predict_proba(frame).compute(), expected)


@pytest.mark.parametrize("qid_column", [None, "query"])
def test_queries_scattered_over_all_partitions_are_brought_together(check, qid_column):
    ids = pd.Series([f"query {number}" for number in rng.geometric(0.1, N)])
    frame = FRAME.assign(query=ids) if qid_column else FRAME
    local = {"X": frame, "y": GRADES, "qid": None if qid_column else ids}
    model = HistGBRanker(qid_column=qid_column, sampling="uniform", early_stopping=True)
    check(model, local, X=partitioned(frame))


def test_one_query_outweighs_all_others(check):
    local = {"X": X, "y": GRADES, "qid": np.maximum(0, np.arange(N) - N + 3)}
    check(HistGBRanker(), local, X=chunked(X))


def test_targets_stay_with_their_rows_through_a_shuffle(client):
    table = pd.DataFrame({"x": Y > 0, "key": np.arange(N) % 7, "y": Y > 0})
    frame = dd.from_pandas(table, 6).shuffle("key", npartitions=2)
    model = HistGBClassifier(**SMALL).fit(frame[["x"]], frame["y"])
    assert model.score(table[["x"]], table["y"]) == 1


def test_warm_start_goes_on_from_a_local_model(client, assert_same_model):
    model = HistGBRegressor(**SMALL, warm_start=True).fit(X, Y)
    model.set_params(max_iter=7).fit(chunked(X), chunked(Y))
    assert_same_model(model, clone(model).fit(X, Y))


def test_two_fits_share_a_cluster(client, assert_same_model):
    def fit(model):
        with client.as_current():
            return model.fit(chunked(X), chunked(Y))

    models = [HistGBRegressor(**SMALL, early_stopping=stops) for stops in (False, True)]
    with ThreadPoolExecutor(2) as pool:
        for model in pool.map(fit, models):
            assert_same_model(model, clone(model).fit(X, Y))


def test_a_task_can_fit_on_the_cluster_that_runs_it(clusters, assert_same_model):
    model = HistGBRegressor(**SMALL)
    task = clusters[1].submit(lambda X, y: model.fit(da.from_array(X, (400, -1)), y), X, Y)
    assert_same_model(task.result(), clone(model).fit(X, Y))


def test_workers_free_their_raw_rows_once_binned(client, monkeypatch):
    joined, join, n_alive = [], RowBuffer.join, []

    def watched_join(buffer):
        array = join(buffer)
        joined.extend([weakref.ref(array)] * (array.ndim == 2))
        return array

    def loss(y, raw):
        gc.collect(0)
        n_alive.append(sum(reference() is not None for reference in joined))
        return raw - y, 1.0

    monkeypatch.setattr(RowBuffer, "join", watched_join)
    monkeypatch.setattr(np, "watched_loss", loss, raising=False)  # which pickling would copy
    HistGBRegressor(lambda y, raw: np.watched_loss(y, raw), **SMALL).fit(chunked(X), Y)
    assert (len(joined), n_alive[0], n_alive[-1]) == (3, 3, 0)


def test_prediction_is_lazy_and_needs_no_cluster():
    model = HistGBClassifier(**SMALL).fit(X, np.array(list("abcd"))[GRADES], offset=Y)
    for method in (model.predict, model.predict_proba, model.decision_function):
        for offset in (0.5, Y, chunked(Y, (450, 450))):
            lazy = method(chunked(X), offset=offset, n_iter=2)
            expected = method(X, offset=np.asarray(offset), n_iter=2)
            assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
            assert np.array_equal(lazy.compute(scheduler="sync"), expected)
    lazy, expected = model.predict(chunked(X), offset=0), model.predict(X, offset=0)
    model.fit(X, Y > 0)
    assert np.array_equal(lazy.compute(scheduler="sync"), expected)


def test_predictions_can_be_a_column_of_the_frame():
    model = HistGBRegressor(**SMALL, offset_column="shift")
    model.fit(table := FRAME.assign(shift=Y / 2), Y)
    frame = dd.from_pandas(table, 3)
    column = frame.assign(predicted=model.predict(frame))["predicted"]
    assert np.array_equal(column.compute(scheduler="sync"), model.predict(table))
    for offset in (frame["shift"] * 2, frame["shift"].to_dask_array() * 2):
        lazy = model.predict(frame, offset=offset)
        assert np.array_equal(lazy.compute(scheduler="sync"), model.predict(table, offset=Y))
    with dask.config.set(scheduler="sync"):
        assert model.score(frame, frame["shift"] * 2) == model.score(table, Y)
    with pytest.raises(ValueError, match="partitions of X"):
        model.predict(frame, offset=Y)


def test_prediction_errors_come_before_any_computing():
    with pytest.raises(NotFittedError):
        HistGBRegressor().predict(chunked(X))
    model = HistGBRegressor(**SMALL).fit(X, Y, offset=Y)
    with pytest.raises(ValueError, match="4 features"):
        model.predict(chunked(X[:, 1:]), offset=0)
    with pytest.raises(ValueError, match="needs offset"):
        model.predict(chunked(X))


def test_the_fitted_estimator_has_nothing_of_dask(client, capsys):
    model = HistGBRegressor(max_iter=3, verbose=1)
    parameters = model.get_params()
    stored = pickle.dumps(model.fit(chunked(X), chunked(Y)))
    assert model.get_params() == parameters
    assert b"dask" not in stored and b"distributed" not in stored
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (HistGBRegressor("huber"), {}, "loss='huber' is not supported on Dask"),
        (HistGBRegressor(scoring="r2"), {}, "scoring='r2' is not"),
        (HistGBRegressor(validation_fraction=KFold()), {}, "validation_fraction=KFold"),
        (HistGBRegressor(max_conflict_rate=0.1), {}, "max_conflict_rate=0.1 is not"),
        (HistGBRegressor(target_statistics=True), {}, "target_statistics=True is not"),
        (HistGBRegressor().set_callbacks(ProgressBar()), {}, "Callbacks are not"),
        (HistGBRegressor(), {"groups": GRADES}, "groups is not"),
        (HistGBRanker(), {"y": GRADES}, "needs qid or qid_column"),
        (HistGBRegressor(), {"y": None}, "requires y"),
        (HistGBRegressor(), {"y": Y[1:]}, "X has 900 rows, and y has 899"),
        (HistGBRegressor(), {"X": chunked(X)[:0], "y": Y[:0]}, "0 sample"),
        (HistGBRegressor(), {"y": np.append(Y[1:], np.nan)}, "y contains NaN"),
        (HistGBRegressor("poisson"), {"y": np.append(-1, GRADES[1:])}, "requires non-negative"),
        (HistGBRegressor(), {"X": chunked(X).map_blocks(np.linalg.inv, meta=X)}, "square"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(client, model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**({"X": chunked(X), "y": Y} | arguments))
    assert not hasattr(model, "n_features_in_")


MESSY = pd.DataFrame(
    {
        "note": [None if row % 2 else f"note {row}" for row in range(N)],
        "clerk": [f"clerk {each}" for each in rng.integers(40, size=N)],
        "area": ["#DIV/0!" if row == N - 1 else f"{Y[row]:.3f}" for row in range(N)],
        "day": FRAME["time"].dt.strftime("%Y-%m-%d %H:%M"),
        "grade": pd.Categorical.from_codes(GRADES, ["low", "fair", "good", "best"], ordered=True),
    }
)


@pytest.mark.parametrize("client", [1, 3], indirect=True)
def test_messy_columns_are_read_as_they_are_locally_and_warnings_arrive(client, assert_same_model):
    model, y = HistGBRegressor(**SMALL, warm_start=True), Y + 2 * MESSY["note"].isna()
    on_dask, later = clone(model), MESSY.assign(clerk=MESSY["clerk"].str.replace("1", "x"))
    for frame, max_iter in (MESSY, 4), (later, 8):
        for each, rows in (model, frame), (on_dask, partitioned(frame)):
            with pytest.warns(UserWarning, match="Column 'area' is read as numbers, so '#DIV/0!'"):
                each.set_params(max_iter=max_iter).fit(rows, y)
        assert_same_model(on_dask, model)
    assert on_dask.categories_ == model.categories_
    assert on_dask.categories_[4] == ["low", "fair", "good", "best"]


def pseudo_huber(y, raw):
    square = 1 + (raw - y) ** 2
    return (raw - y) / square**0.5, square**-1.5


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (HistGBRegressor(), Y + 9 * rng.normal(size=N)),
        (HistGBClassifier(), Y > 3.5),
        (HistGBRegressor("tweedie"), Y * (Y > 3.5)),
        (HistGBRegressor(early_stopping=True, validation_fraction=0.5), np.exp(2 * Y)),
        (HistGBRegressor(pseudo_huber), 30 * Y),
        (HistGBRegressor(validation_fraction="auto", max_features="auto", early_stopping=True), Y),
    ],
    ids=["weak", "rare class", "rare amounts", "heavy tail", "own loss", "auto"],
)
def test_evidence_is_weighed_as_it_is_locally(check, model, y):
    fitted = check(clone(model).set_params(learning_rate=0.8), {"X": X, "y": y}, X=chunked(X))
    assert fitted.do_early_stopping_ != callable(model.loss)
