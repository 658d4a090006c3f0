"""Every model that a release has stored opens whole."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hgbt
from tests.stored.models import outputs
from tests.stored.write import KINDS, observe

HERE = Path(__file__).parent
STORED = sorted([*HERE.glob("*/*.hgbt"), *HERE.glob("*/*.pickle")])
LINKED = "predict", "predict_proba"  # `exp` may round otherwise on another platform


def test_this_release_has_stored_its_models():
    assert {path.stem for path in STORED if path.parent.name == hgbt.__version__} == set(KINDS)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_model_is_what_it_was(path):
    model = hgbt.load(path) if path.suffix == ".hgbt" else pickle.loads(path.read_bytes())
    then = json.loads(path.with_suffix(".json").read_text())
    now = observe(model, pd.read_parquet(path.with_name("rows.parquet")))
    assert then.pop("parameters").items() <= now["parameters"].items()
    for name, value in then.items():
        if name in LINKED and np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(now[name], value, rtol=1e-14, err_msg=name)
        else:
            assert now[name] == value, name


@pytest.mark.parametrize("path", sorted(HERE.glob("0.1.0/*.hgbt")), ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore:Column 'colour' holds 'RED'")
def test_format_1_still_takes_any_unlisted_level_for_missing(path, tmp_path):
    model, rows = hgbt.load(path), pd.read_parquet(path.with_name("rows.parquet"))
    model.save(tmp_path / "again")
    expected = outputs(model, rows.assign(colour=None, shop=np.nan))
    for each in model, hgbt.load(tmp_path / "again"):
        for n_rows in 1, len(rows):
            found = outputs(each, rows.assign(colour="RED", shop=5)[:n_rows])
            np.testing.assert_equal(found, {name: own[:n_rows] for name, own in expected.items()})
