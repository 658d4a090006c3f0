"""Threads, forks, interruptions and failures."""

import gc
import multiprocessing
import pickle
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from hgbt import HistGBRegressor
from tests.support import assert_same_forest, sample, scores

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
N_ROWS = 5000  # enough for a fit to use its threads


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_each_of_joblibs_back_ends_gives_the_same_model(Model, backend):
    X, y = sample(Model, N_ROWS)
    model = Model(max_iter=5, n_jobs=2).fit(X, y)
    parallel = joblib.Parallel(2, backend=backend, max_nbytes=1000)  # which maps X to memory
    for other in parallel(joblib.delayed(clone(model).fit)(X, y) for _ in range(4)):
        assert_same_forest(other, model)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.parametrize("is_midway", [False, True], ids=["after a fit", "during a fit"])
def test_a_forked_child_can_fit_and_predict(Model, is_midway):
    X, y = sample(Model, N_ROWS)
    model, exit_codes = Model(max_iter=5, n_jobs=3).fit(X, y), []
    expected = scores(model, X)

    def work():
        np.testing.assert_array_equal(scores(model, X), expected)
        assert_same_forest(clone(model).fit(X, y), model)

    def fork(*_):
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join(120)
        child.kill()
        exit_codes.append(child.exitcode)
        return 0.0

    if is_midway:
        Model(max_iter=1, n_jobs=3, early_stopping=True, scoring=fork).fit(X, y)
    else:
        fork()
    assert set(exit_codes) == {0}


def test_one_model_predicts_from_many_threads(Model):
    X, y = sample(Model, 20_000)
    fitted = Model(max_iter=30, n_jobs=2, early_stopping=False).fit(X, y)
    expected, sizes = scores(fitted, X), [1, 20_000, 7, 300] * 12
    model = pickle.loads(pickle.dumps(fitted))  # so that the threads race to prepare it
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda size: scores(model, X[:size]), sizes):
            np.testing.assert_array_equal(found, expected[: len(found)])


def test_ctrl_c_stops_a_fit_and_leaves_nothing_behind(Model):
    X, y = sample(Model, N_ROWS)
    model = Model(max_iter=1, n_jobs=3).fit(X, y)
    model, before = clone(model).set_params(max_iter=10**6), threading.enumerate()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.fit(X, y)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)
    assert set(threading.enumerate()) <= set(before)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_failed_fit_leaves_the_estimator_as_it_was(Model, warm_start):
    X, y = sample(Model, N_ROWS)

    def failing(model, X, y):
        return 1 / (7 - model.n_iter_)

    model = Model(max_iter=9, early_stopping=True, scoring=failing, warm_start=warm_start, n_jobs=2)
    for is_fitted in (False, True):
        if is_fitted:
            model.set_params(max_iter=3).fit(X, y).set_params(max_iter=9)
        before = dict(vars(model))
        with pytest.raises(ZeroDivisionError):
            model.fit(X, y)
        assert {name: id(value) for name, value in vars(model).items()} == {
            name: id(value) for name, value in before.items()
        }


def test_no_thread_outlives_a_call(Model):
    X, y = sample(Model, 30_000)
    before = set(threading.enumerate())
    model = Model(max_iter=20, n_jobs=4, verbose=1).fit(X, y)
    model.predict(X)
    stages = model.staged_predict(X)
    next(stages)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("scoring", ["loss", None])
def test_inputs_are_neither_changed_nor_kept(Model, scoring, rng):
    X, y = sample(Model, N_ROWS)
    X[:, 1] = X[:, 1].round()
    given = {"X": X, "y": y, "sample_weight": rng.random(N_ROWS), "offset": rng.random(N_ROWS)}
    given |= {f"{name}_val": array.copy() for name, array in given.items()}
    copies = {name: array.copy() for name, array in given.items()}
    model = Model(max_iter=3, categorical_features=[1], sampling="goss", scoring=scoring)
    if Model is HistGBRegressor:
        model.set_params(loss="absolute_error")
    model.fit(**given).predict(X, offset=given["offset"])
    np.testing.assert_equal(given, copies)
    references = [*map(weakref.ref, given.values())]
    del given, X, y
    gc.collect()
    assert [reference() for reference in references] == [None] * 8


def test_repeated_fits_leave_no_objects_behind(Model):
    X, y = sample(Model, 2000)

    def count_after(n_fits):
        for _ in range(n_fits):
            Model(max_iter=1, n_jobs=2, early_stopping=True).fit(X, y).predict(X)
        gc.collect()
        return len(gc.get_objects())

    assert -count_after(5) + count_after(100) < 100
