import datetime
import json
import zlib
from decimal import Decimal

import numpy as np
import pytest

from hgbt.model.container import MAGIC, PREFIX, can_hold, pack, unpack


def sealed(text, data=bytes(16)):
    """Make a file with a right checksum, as the manual describes it."""
    text = text.encode()
    return PREFIX.pack(MAGIC, zlib.crc32(text + data), len(text), len(data)) + text + data


def array(dtype="<f8", shape=(2,), offset=0):
    return {"$": "array", "dtype": dtype, "shape": shape, "offset": offset}


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 1, 1.0, -0.0, 5e-324, 2**80, "\u00e9\ud800", np.inf, -np.inf, np.nan],
        {"$": "array", "dtype": "O"},
        {1: (2, {3}), (4, 5): {"a": []}, None: ()},
        [Decimal("1.10"), datetime.date(2020, 2, 29), datetime.datetime(2020, 1, 1, 1, 2, 3, 4)],
        [np.arange(3, dtype=np.int8), np.arange(6.0).reshape(2, 3).T, np.empty((0, 2))],
        [np.array(["ab", "c"]), np.array(["ab", "c"], "T"), np.array([[1, "a"]], object)],
    ],
)
def test_values_come_back_the_same_from_strict_json(value):
    content = pack(value)
    assert repr(unpack(content)) == repr(value)
    text = content[PREFIX.size :][: PREFIX.unpack_from(content)[2]]
    json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize("value", [len, [object()], {1: len}, np.ones(1, complex), b"a"])
def test_code_and_objects_are_not_data(value):
    assert not can_hold(value)


def test_the_documented_layout_is_read():
    content = sealed(json.dumps(array()), np.array([1.5, 2.5], "<f8").tobytes())
    assert unpack(content).tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    "tree",
    [
        array(dtype="|O8"),
        array(dtype="<U0"),
        array(dtype="<f3"),
        array(dtype=8),
        array(shape=[3]),
        array(shape=[-1]),
        array(shape=[2**40, 2**40]),
        array(offset=-8),
        array(offset=2**70),
        [array(), array()],
        {"$": "function", "text": "len"},
        {"$": []},
        {"$": "set", "items": [[]]},
        {"$": "Decimal", "text": "x"},
        {"$": "objects", "shape": [2**40], "items": []},
        {"$": "tuple"},
    ],
    ids=str,
)
def test_wrong_content_under_a_right_checksum_is_refused(tree):
    with pytest.raises(ValueError, match="damaged"):
        unpack(sealed(json.dumps(tree)))


def test_text_that_is_not_json_or_not_unicode_is_refused():
    for content in sealed("{"), sealed("[" * 10**5), sealed(json.dumps(array("<U1")), b"\xff" * 8):
        with pytest.raises(ValueError, match="damaged"):
            unpack(content)
