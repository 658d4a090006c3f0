"""What docs/integrations.md relies on, for more kinds of model than it shows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from mapie.classification import SplitConformalClassifier
from numpy.testing import assert_array_equal

from tests.stored.models import KINDS, NAMES, fitted, make_frame, outputs

PAGE = (Path(__file__).parents[2] / "docs/integrations.md").read_text("utf-8")
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


@pytest.mark.parametrize("kind", KINDS)
def test_skops_needs_only_the_documented_types(kind):
    model, X = fitted(kind), make_frame(50, seed=1)
    trusted = re.findall(r"`(hgbt\.estimators\.[\w.]+)`", PAGE)
    found = outputs(skops.io.loads(skops.io.dumps(model), trusted=trusted), X)
    for name, expected in outputs(model, X).items():
        assert_array_equal(found[name], expected, strict=True)


@pytest.mark.parametrize("kind", ["multiclass", "accurate"])
def test_mapie_takes_a_model_of_words_and_times(kind):
    model, X = fitted(kind), make_frame(200, seed=1)
    conformal = SplitConformalClassifier(model).conformalize(X, model.predict(X))
    assert_array_equal(conformal.predict_set(X)[0], model.predict(X))


def test_only_one_row_of_zeros_passes_for_missing():
    model, zeros = fitted("regressor"), np.zeros((1, len(NAMES)))
    assert model.predict(zeros) == model.predict(dict.fromkeys(NAMES))
    for X in zeros + 1, zeros.repeat(2, axis=0), pd.DataFrame(zeros, columns=NAMES):
        with pytest.raises(ValueError, match="strings in training, and are numbers here"):
            model.predict(X)
