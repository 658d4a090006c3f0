"""The graph avoids what older onnxruntimes misread, whichever version runs the other tests."""

import numpy as np
import pytest
from onnx.helper import get_attribute_value
from sklearn.datasets import load_iris

from hgbt import HistGBClassifier
from hgbt.export import to_onnx


@pytest.mark.parametrize("min_samples_leaf", [1, 20, 60, 100])
def test_no_root_has_children_of_equal_numbers(min_samples_leaf):
    model = HistGBClassifier(max_iter=5, min_samples_leaf=min_samples_leaf)
    ensemble = to_onnx(model.fit(*load_iris(return_X_y=True))).graph.node[0]
    found = {each.name: get_attribute_value(each) for each in ensemble.attribute}
    lefts, rights = (
        np.take(found[f"nodes_{side}nodeids"], found["tree_roots"]) for side in ("true", "false")
    )
    assert len(lefts) == 15
    assert (lefts != rights).all()
