"""What users do to an estimator from outside survives fits, copies and storage."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import hgbt
from hgbt import HistGBClassifier, HistGBRegressor

X = np.arange(200.0)[:, None]


class Shifted(HistGBRegressor):
    def __init__(self, shift, **others):
        super().__init__(**others)
        self.amount = shift

    def fit(self, X, y):
        self.model_, self.report_ = "mine", {"mean": y.mean()}
        return super().fit(X, y + self.amount)


def through_file(model, path):
    model.save(path)
    return hgbt.load(path)


TRIPS = [
    through_file,
    lambda model, _: pickle.loads(pickle.dumps(model)),
    lambda model, _: copy.copy(model),
]


@pytest.mark.parametrize("trip", TRIPS)
def test_a_subclass_keeps_its_own_constructor_and_attributes(trip, tmp_path):
    model = Shifted(1000, max_iter=3, scoring="r2", early_stopping=True).fit(X, X[:, 0])
    found = trip(model.fit(X, X[:, 0]), tmp_path / "model")
    assert (found.model_, found.report_) == ("mine", {"mean": 99.5})
    assert found.predict(X).min() > 1000


@pytest.mark.parametrize("trip", TRIPS)
def test_renamed_classes_stay_renamed(trip, tmp_path):
    model = HistGBClassifier(max_iter=9, warm_start=True).fit(X, X[:, 0] > 99)
    model.classes_ = np.array(["low", "high"])
    found = trip(model, tmp_path / "model")
    assert found.predict(X[[0, -1]]).tolist() == ["low", "high"]
    found.set_params(max_iter=12).fit(X, model.predict(X))
    assert found.predict(X[[0, -1]]).tolist() == ["low", "high"]


def test_a_fit_with_a_scorer_lets_go_of_x_at_once():
    rows = X.copy()
    reference = weakref.ref(rows)
    gc.disable()
    try:
        HistGBRegressor(max_iter=3, scoring="r2", early_stopping=True).fit(rows, X[:, 0])
        del rows
        assert reference() is None
    finally:
        gc.enable()


def test_a_warm_start_never_joins_the_scores_of_two_metrics():
    model = HistGBRegressor(max_iter=5, early_stopping=True, warm_start=True).fit(X, X[:, 0])
    model.set_params(max_iter=8, scoring="r2").fit(X, X[:, 0])
    assert len(model.validation_score_) == 4 and model.validation_score_.min() > 0
