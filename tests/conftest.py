import os

import numpy as np
import pytest

from hgbt import HistGBClassifier, HistGBRegressor

pytest.register_assert_rewrite("tests.support")
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")  # no test uses a network


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[HistGBRegressor, HistGBClassifier], ids=["regressor", "classifier"])
def Model(request):
    return request.param
