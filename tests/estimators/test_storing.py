import copy
import datetime
import errno
import os
import pickle
import pickletools
import stat
from decimal import Decimal
from fractions import Fraction

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold

import hgbt
from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.model import container
from hgbt.model.state import describe_model
from hgbt.model.versions import VERSION
from tests.seams import forest_of, model_of, report_of
from tests.stored.models import KINDS, NAMES, fitted, make_frame, make_signal, outputs

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 0] + X[:, 1] ** 2


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hgbt"


def through_file(model, path):
    model.save(path)
    return hgbt.load(path)


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def through_memory_map(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_deepcopy(model, path):
    return copy.deepcopy(model)


TRIPS = [through_file, through_pickle, through_memory_map, through_deepcopy]


def rewrite(path, edit):
    state = container.unpack(path.read_bytes())
    edit(state)
    path.write_bytes(container.pack(state))


def squared_error(y, raw):
    return raw - y, np.ones_like(y)


class Tuned(HistGBRegressor):
    def __init__(self, depth=2):
        super().__init__(max_depth=depth, max_iter=3)
        self.depth = depth


@pytest.mark.parametrize("trip", TRIPS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_comes_back_whole(kind, trip, path):
    model, rows = fitted(kind), make_frame(100, seed=1)
    loaded = trip(model, path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    for name in vars(model).keys() - {"_fitted_model", "_fit_report"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name), err_msg=name)
    np.testing.assert_equal(forest_of(loaded).nodes, forest_of(model).nodes)
    np.testing.assert_equal(describe_model(model_of(loaded)), describe_model(model_of(model)))
    np.testing.assert_equal(vars(report_of(loaded)), vars(report_of(model)))
    assert loaded.categories_ == model.categories_
    assert loaded.feature_names_in_.tolist() == NAMES
    for some in rows, rows[:3]:
        np.testing.assert_equal(outputs(loaded, some), outputs(model, some))


@pytest.mark.parametrize("trip", TRIPS)
def test_nan_stays_apart_from_infinity(trip, path):
    x = np.tile([0, 1, np.inf, np.nan], 50)[:, None]
    y = np.isnan(x[:, 0])
    loaded = trip(HistGBClassifier(max_iter=5, learning_rate=1.0).fit(x, y), path)
    np.testing.assert_array_equal(loaded.predict(x), y, strict=True)
    np.testing.assert_array_equal(loaded.predict(x[:4]), y[:4])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([3, 200], np.uint8),
        np.array([-1, 2**62]),
        np.array([1, 2], ">i4"),
        np.array([1, 2], np.float32),
        np.array(["$", "\u00e9\n"]),
        np.array(["a", "b"], object),
        np.array([b"a", b"bc"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([1, 2], "m8[s]"),
        np.array([1, 2**70], object),
        np.array([Decimal(1), Decimal(2)]),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=repr,
)
def test_classes_keep_their_values_and_type(labels, path):
    model = HistGBClassifier(max_iter=2).fit(X, labels[(Y > 1).astype(int)])
    loaded = through_file(model, path)
    assert loaded.classes_.dtype.name == model.classes_.dtype.name
    assert repr(loaded.predict(X).tolist()) == repr(model.predict(X).tolist())


def test_classes_that_are_no_data_are_refused_but_pickle(path):
    model = HistGBClassifier(max_iter=2).fit(
        X, np.where(np.median(Y) < Y, Fraction(1), Fraction(2))
    )
    with pytest.raises(TypeError, match=r"Cannot save.*Fraction"):
        model.save(path)
    assert not path.exists()
    np.testing.assert_array_equal(through_pickle(model, path).predict(X), model.predict(X))


def test_levels_keep_their_values_and_types(path):
    levels = ["1", 1, 2**70, 0.1, np.inf, "inf", "", "\ud800"]
    x = np.array(levels * 30, object)[:, None]
    model = HistGBRegressor(max_iter=3, categorical_features=[0]).fit(x, np.arange(240) % 8)
    loaded = through_file(model, path)
    assert repr(loaded.categories_) == repr(model.categories_)
    np.testing.assert_array_equal(loaded.predict(x), model.predict(x))


def test_parameters_keep_their_containers(path):
    given = {"interaction_cst": [{0, 1}, (2,)], "monotonic_cst": np.array([1, 0, 0])}
    given |= {"max_delta_step": np.inf, "max_iter": np.int64(2), "categorical_features": range(0)}
    loaded = through_file(HistGBRegressor(**given).fit(X, Y), path).get_params()
    expected = given | {"max_iter": 2, "categorical_features": []}
    assert repr({name: loaded[name] for name in given}) == repr(expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("loss", squared_error),
        ("scoring", get_scorer("r2")),
        ("validation_fraction", KFold(3)),
        ("random_state", np.random.RandomState(0)),
    ],
)
def test_a_parameter_that_is_code_is_pickled_but_not_saved(name, value, path):
    model = HistGBRegressor(max_iter=3, early_stopping=True, **{name: value}).fit(X, Y)
    assert type(getattr(through_pickle(model, path), name)) is type(value)
    loaded = through_file(through_file(model, path), path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=f"'{name}' parameter.*was not saved"):
        clone(loaded).fit(X, Y)
    assert loaded.set_params(**{name: value}).fit(X, Y).n_iter_ == 3


@pytest.mark.parametrize("trip", TRIPS)
def test_a_warm_start_goes_on_as_if_never_stored(trip, path):
    frame = make_frame()
    y = make_signal(frame)
    model = HistGBRegressor(max_iter=3, max_features=0.5, warm_start=True).fit(frame, y)
    loaded = trip(model, path)
    for each in model, loaded:
        each.set_params(max_iter=6).fit(frame, y)
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))


def test_offsets_are_remembered(path):
    loaded = through_file(HistGBRegressor(max_iter=2).fit(X, Y, offset=X[:, 2]), path)
    with pytest.raises(ValueError, match="fitted with an offset"):
        loaded.predict(X)
    model = HistGBRegressor(max_iter=2, offset_column=2).fit(X, Y)
    np.testing.assert_array_equal(through_file(model, path).predict(X), model.predict(X))


def test_a_ranker_remembers_that_it_needs_queries(path):
    with pytest.raises(ValueError, match="fitted with qid"):
        through_file(fitted("ranker"), path).score(make_frame(4), [0, 1, 0, 1])


def test_an_unfitted_model_pickles_but_does_not_save(path):
    model = HistGBClassifier(max_depth=3)
    assert vars(through_pickle(model, path)) == vars(model)
    with pytest.raises(NotFittedError):
        model.save(path)


def test_a_subclass_pickles_as_itself_and_saves_as_its_base(path):
    model = Tuned(depth=1).fit(X, Y)
    assert through_pickle(model, path).get_params() == {"depth": 1}
    loaded = through_file(model, path)
    assert (type(loaded), loaded.max_depth) == (HistGBRegressor, 1)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_callback_can_save_each_round(tmp_path):
    class Checkpoint(FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            fitted_estimator.save(tmp_path / f"{fitted_estimator.n_iter_}")

    model = HistGBRegressor(max_iter=3).set_callbacks(Checkpoint()).fit(X, Y)
    for n_iter in 1, 2, 3:
        loaded = hgbt.load(tmp_path / f"{n_iter}")
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X, n_iter=n_iter))


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_names_no_class_of_ours_but_the_estimator(kind):
    model = fitted(kind)
    model.predict(make_frame(50))
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(model)) if type(text) is str]
    modules = {text for text in texts if text.startswith(("hgbt.", "numba", "pandas"))}
    assert modules == {type(model).__module__}


def test_a_pickle_does_not_grow_with_the_training_rows():
    small, large = (
        len(pickle.dumps(HistGBRegressor(max_iter=2, max_depth=1).fit(X[:n], Y[:n])))
        for n in (100, 200)
    )
    assert abs(small - large) < 10


def test_what_an_older_file_lacks_takes_its_default_and_new_attributes_are_carried(path):
    model = copy.copy(fitted("regressor"))
    model.later_ = {"best": np.arange(3)}
    model.save(path)
    rewrite(path, lambda state: state["parameters"].pop("max_iter"))
    loaded = hgbt.load(path)
    assert vars(loaded)["max_iter"] == HistGBRegressor().max_iter
    np.testing.assert_equal(loaded.later_, model.later_)


@pytest.mark.parametrize(
    "edit",
    [
        lambda state: state.update(version=VERSION + 1),
        lambda state: state["parameters"].update(novel=1),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(edit, path):
    fitted("binary").save(path)
    rewrite(path, edit)
    with pytest.raises(ValueError, match=r"Cannot load .*model\.hgbt.*newer hgbt.*Upgrade"):
        hgbt.load(path)


def test_a_newer_pickle_asks_for_an_upgrade():
    with pytest.raises(ValueError, match=r"Cannot unpickle.*newer hgbt \(9\.0\)"):
        HistGBRegressor().__setstate__({"version": VERSION + 1, "release": "9.0"})


def test_a_truncated_or_damaged_file_is_refused(path):
    fitted("binary").save(path)
    content = path.read_bytes()
    places = [*range(40), *np.linspace(40, len(content) - 1, 60, dtype=int)]
    for place in places:
        path.write_bytes(content[:place])
        with pytest.raises(ValueError, match="truncated"):
            hgbt.load(path)
        path.write_bytes(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
        with pytest.raises(ValueError, match=r"damaged|truncated|not a file written by"):
            hgbt.load(path)
    path.write_bytes(content + b"\n")
    with pytest.raises(ValueError, match="damaged"):
        hgbt.load(path)


def test_a_pickle_is_not_loaded_as_a_file(path):
    path.write_bytes(pickle.dumps(fitted("binary")))
    with pytest.raises(ValueError, match="not a file written by the save method"):
        hgbt.load(path)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(step, error, path, monkeypatch):
    def fail(*arguments):
        raise error

    fitted("binary").save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        fitted("regressor").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_model_that_would_not_load_is_not_saved(path):
    fitted("binary").save(path)
    with pytest.raises(ValueError, match=r"Cannot save.*n_jobs"):
        copy.copy(fitted("regressor")).set_params(n_jobs=10**9).save(path)
    assert type(hgbt.load(path)) is HistGBClassifier


def test_a_bad_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model"):
        fitted("binary").save(tmp_path / "absent" / "model")
    with pytest.raises(ValueError, match="not a regular file"):
        fitted("binary").save(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_a_link_and_its_target_s_permissions(path):
    link = path.with_name("latest")
    path.touch(0o600)
    link.symlink_to(path)
    fitted("binary").save(str(link))
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert type(hgbt.load(path)) is HistGBClassifier
