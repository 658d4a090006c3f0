"""What would otherwise pass in silence gets a message that names its cause."""

import warnings

import numpy as np
import pandas as pd
import pytest

import hgbt
from hgbt import HistGBClassifier, HistGBRegressor
from tests.support import assert_same_forest, sample

X, Y = sample(HistGBRegressor, n_columns=3)


def test_subsample_alone_samples_uniformly(Model):
    for rate in 0.3, 0.5:
        alone, named = (
            Model(max_iter=3, subsample=rate, random_state=0, **options).fit(*sample(Model))
            for options in ({}, {"sampling": "uniform"})
        )
        assert_same_forest(alone, named)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"quantile": 0.9}, "loss='squared_error'"),
        ({"quantile": np.array([0.1, 0.9])}, "loss='squared_error'"),
        ({"tweedie_power": 1.2, "loss": "huber"}, "loss='huber'"),
        ({"huber_delta": 1.0}, "loss="),
        ({"top_rate": 0.3}, "sampling='auto'"),
        ({"other_rate": 0.3, "sampling": "mvs"}, "sampling='mvs'"),
        ({"subsample": 0.3, "sampling": "goss"}, "sampling='goss'"),
        ({"subsample": 0.3, "sampling": None}, "sampling=None"),
        ({"max_conflict_rate": 0.1, "bundle_features": False}, "bundle_features=False"),
        ({"n_iter_no_change": 3, "early_stopping": False}, "early_stopping=False"),
    ],
)
def test_a_parameter_that_others_make_idle_warns(given, cause):
    message = f"{next(iter(given))}=.* has no effect, since {cause}"
    with pytest.warns(UserWarning, match=message) as caught:
        HistGBRegressor(max_iter=1, **given).fit(X, Y)
    assert caught[0].filename == __file__


def test_parameters_in_use_or_left_from_the_preset_do_not_warn():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        HistGBRegressor("quantile", quantile=0.9, sampling="goss", top_rate=0.3).fit(X, Y)
        changes = {"sampling": None, "early_stopping": False, "max_iter": 2}
        HistGBRegressor(**hgbt.preset("accurate") | changes).fit(X, Y)
    assert not caught


@pytest.mark.parametrize(
    "names",
    [
        [0, 1, 2],
        pd.date_range("2020", periods=3),
        pd.MultiIndex.from_tuples([("pay", "mean"), ("pay", "max"), ("age", "max")]),
        ["a", 7, 2.5],
    ],
    ids=["integers", "dates", "tuples", "mixed"],
)
def test_swapped_columns_are_refused_whatever_their_names(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    HistGBRegressor(max_iter=2).fit(frame, Y).save(tmp_path / "model")
    model = hgbt.load(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(frame), model.predict(X))
    for rows in frame, frame[:1]:
        with pytest.raises(ValueError, match=r"same order.*\n.* stands where"):
            model.predict(rows.iloc[:, [1, 0, 2]])


def test_names_that_have_moved_on_go_by_position_with_a_warning():
    model = HistGBRegressor(max_iter=2).fit(pd.DataFrame(X, columns=[2020, 2021, 2022]), Y)
    with pytest.warns(UserWarning, match="2021 stands where 2020 was"):
        found = model.predict(pd.DataFrame(X, columns=[2021, 2022, 2023]))
    np.testing.assert_array_equal(found, model.predict(X))


@pytest.mark.parametrize(
    ("model", "y_val"),
    [
        (HistGBClassifier(), np.full(400, 7)),
        (HistGBClassifier(), np.full(400, np.nan)),
        (HistGBClassifier(), np.full(400, 0.5)),
        (HistGBRegressor("poisson"), np.full(400, -1)),
        (HistGBRegressor(), np.ones((400, 2))),
    ],
)
def test_a_fault_of_y_val_is_not_blamed_on_y(model, y_val):
    with pytest.raises(ValueError, match="y_val"):
        model.fit(X, Y > 0, X_val=X, y_val=y_val)
