import numpy as np
import pytest
from distributed import Client

from tests.seams import forest_of


@pytest.fixture
def assert_same_model():
    def check(actual, expected):
        ours, theirs = forest_of(actual), forest_of(expected)
        assert len(theirs.nodes.left) > theirs.n_trees  # some tree has a split
        for name in ("baseline", "starts", "levels"):
            assert getattr(ours, name).tobytes() == getattr(theirs, name).tobytes(), name
        for name, array in theirs.nodes._asdict().items():
            assert getattr(ours.nodes, name).tobytes() == array.tobytes(), name
        assert actual.categories_ == expected.categories_
        assert vars(actual).keys() == vars(expected).keys()
        for name in ("train_score_", "validation_score_", "classes_", "feature_names_in_"):
            np.testing.assert_array_equal(getattr(actual, name, []), getattr(expected, name, []))

    return check


@pytest.fixture(scope="session")
def start():
    def start(n_workers, **options):
        return Client(
            n_workers=n_workers,
            threads_per_worker=1,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # no fixed port for metrics
            **options,
        )

    return start
