"""Workers that are processes of their own, and can be killed."""

import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.boosting.booster import Booster
from hgbt.distributed.mesh import Interrupted

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(2000, 4)), columns=list("abcd"))
TABLE["kind"] = rng.choice(list("uvwxyz"), len(TABLE))
TABLE["y"] = TABLE.a * TABLE.b + (TABLE.kind > "w") + rng.normal(size=len(TABLE)) > 0
FEATURES = [*"abcd", "kind"]


@pytest.fixture(scope="module")
def client(start):
    with start(2) as client, dask.config.set({"hgbt.replacement-timeout": 0}):
        yield client


@pytest.fixture
def frame(tmp_path):
    dd.from_pandas(TABLE, 5).to_parquet(tmp_path / "table", compute_kwargs={"scheduler": "sync"})
    client_pid = os.getpid()

    def on_workers_only(part):
        assert os.getpid() != client_pid
        return part

    frame = dd.read_parquet(tmp_path / "table")
    return frame.map_partitions(on_workers_only, meta=frame._meta)


def test_parquet_trains_without_passing_through_the_client(
    client, frame, monkeypatch, assert_same_model
):
    gathered, gather = [], client.gather
    monkeypatch.setattr(client, "gather", lambda *a: gathered.extend(found := gather(*a)) or found)
    model = HistGBClassifier(max_iter=5, random_state=0)
    fitted = clone(model).fit(frame[FEATURES], frame.y)
    assert_same_model(fitted, model.fit(TABLE[FEATURES], TABLE.y))
    assert {type(number) for item in gathered for number in item} == {int}
    monkeypatch.undo()
    predicted = frame.assign(predicted=fitted.predict(frame[FEATURES])).predicted
    assert np.array_equal(predicted.compute(), model.predict(TABLE[FEATURES]))


def test_a_fit_that_is_always_interrupted_gives_up(client, frame):
    def loss(y, raw):
        raise Interrupted("No link.")

    with pytest.raises(RuntimeError, match=r"interrupted 3 times.*No link"):
        HistGBRegressor(loss).fit(frame[FEATURES], frame.y)


def test_training_goes_on_from_the_last_whole_round_when_a_worker_is_killed(
    client, frame, tmp_path, caplog, assert_same_model
):
    def doom(marker):
        step = Booster.step

        def step_or_die(booster):
            is_first = booster.sets["train"].labels.cluster.rank == 0
            if is_first and booster.n_rounds == 6 and not marker.exists():
                marker.touch()
                os._exit(1)
            step(booster)

        Booster.step = step_or_die

    client.run(doom, tmp_path / "killed")
    options = {"sampling": "goss", "max_features": 0.7, "learning_rate": 0.4, "random_state": 0}
    model = HistGBClassifier(early_stopping=True, n_iter_no_change=6, **options)
    fitted = clone(model).fit(frame[FEATURES], frame.y)
    assert "goes on from round 6." in caplog.text
    assert_same_model(fitted, model.fit(TABLE[FEATURES], TABLE.y))
    assert model.n_iter_ < 6 < len(model.train_score_)  # patience was running out at the time
