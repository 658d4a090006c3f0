"""A truncated or altered file is refused with a ValueError, or is a model that is safe to use."""

import copy
import json
import pickle
import re
import struct

import numpy as np
import pytest

import hgbt
from hgbt.importers.ubjson import parse_ubjson
from tests.importers.sources import fitted, importer_of
from tests.seams import model_of

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::UserWarning")]
TEXTS = ["lightgbm frame", "lightgbm zeros", "lightgbm linear"]
DOCUMENTS = ["xgboost frame", "xgboost marker", "xgboost vectors", "xgboost quantiles"]
FILES = [(name, "txt") for name in TEXTS]
FILES += [(name, form) for name in DOCUMENTS for form in ("json", "ubj")]
NUMBERS = [-(2**63), -9, -2, -1, 0, 1, 2, 3, 7, 33, 70000, 2**31 - 1, 2**32, 10**400, 0.5, 1e300]
NUMBERS += [np.nan, np.inf, -np.inf]
STRANGERS = [None, True, "", "x", "[]", "-1", "2", "1e9", [], [[]], [None], ["a"], {}, {"a": 1}]
N_TRIALS = 50


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def content_of(name, form):
    theirs = fitted(name)[0]
    if form == "txt":
        return theirs.booster_.model_to_string().encode()
    return bytes(theirs.get_booster().save_raw(form))


def read(name, content, path):
    path.write_bytes(content)
    return importer_of(name)(path)


def is_accepted(name, content, path):
    try:
        estimator = read(name, content, path)
    except ValueError as error:
        assert str(error).startswith("Cannot import")
        return False
    schema = model_of(pickle.loads(pickle.dumps(estimator))).features.schema
    if schema.n_columns < 100:
        rows = np.random.default_rng(0).normal(size=(20, schema.n_columns)).astype(object)
        for column, levels in schema.levels.items():
            rows[:, column] = np.resize(np.array([None, *levels.values], object), 20)
        assert len(estimator.predict(rows)) == 20 and len(estimator.predict(rows[:2])) == 2
    return True


@pytest.mark.parametrize(("name", "form"), FILES)
def test_a_truncated_file_is_refused(name, form, path, rng):
    content = content_of(name, form).rstrip()
    # A file of LightGBM's command line ends with its parameters, so that is a whole one.
    for size in [0, 1, 2, 5, *rng.integers(len(content), size=25), *range(-30, 0, 3), -1]:
        if not content[:size].rstrip().endswith(b"end of parameters"):
            with pytest.raises(ValueError, match=r"truncated|not a"):
                read(name, content[:size], path)


@pytest.mark.parametrize(("name", "form"), FILES)
def test_altered_bytes(name, form, path, rng):
    content, outcomes = content_of(name, form), set()
    for _ in range(N_TRIALS):
        at, origin = rng.integers(len(content), size=2)
        size = rng.choice([1, 1, 1, 4, 40])
        new = [rng.bytes(size), content[origin : origin + size], b""][rng.integers(3)]
        outcomes.add(is_accepted(name, content[:at] + new + content[at + size :], path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", TEXTS)
def test_altered_numbers_and_lines_of_text(name, path, rng):
    text, outcomes = content_of(name, "txt").decode(), set()
    spans = [each.span() for each in re.finditer(r"-?\d[\d.e+-]*|(?<=[=:]).+|\n.*", text)]
    spans += [each.span() for each in re.finditer(r"-?\d[\d.e+-]*", text)]
    for _ in range(2 * N_TRIALS):
        begin, end = spans[rng.integers(len(spans))]
        new = str([*NUMBERS, *STRANGERS][rng.integers(len(NUMBERS) + len(STRANGERS))])
        outcomes.add(is_accepted(name, (text[:begin] + new + text[end:]).encode(), path))
    assert outcomes == {True, False}


def places_in(value, above=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 4)):
            yield (*above, key)
            yield from places_in(value[key], (*above, key))


def altered(document, place, value):
    """The value `...` deletes."""
    document = holder = copy.deepcopy(document)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    if value is ...:
        del holder[place[-1]]
    return json.dumps(document).encode()


@pytest.mark.parametrize("name", DOCUMENTS)
def test_altered_values_of_json(name, path, rng):
    document, outcomes = json.loads(content_of(name, "json")), set()
    places, values = list(places_in(document)), [*NUMBERS, *map(str, NUMBERS), *STRANGERS, ...]
    for _ in range(2 * N_TRIALS):
        place, value = places[rng.integers(len(places))], values[rng.integers(len(values))]
        outcomes.add(is_accepted(name, altered(document, place, value), path))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("pattern", "new", "reason"),
    [
        (r"left_child=\S+", "left_child=0", "two parents"),
        (r"left_child=\S+", "left_child=99", "'left_child' holds a number that is out of range"),
        (r"split_feature=\d", "split_feature=5", "'split_feature' holds a number"),
        (r"leaf_value=\S+", "leaf_value=nan", "'leaf_value' holds NaN"),
        (r"num_leaves=\d+", "num_leaves=2000000000", "has 6 of 'leaf_value'"),
        (r"(?s)Tree=1.*?(?=Tree=2)", "", "a tree is missing"),
        (r"\[\[.*\]\]", "[" * 10**5, "no JSON"),
        (r"\[70, 1, 5\]", f"[70, 1, {10**400}]", "more than 64 bits"),
    ],
    ids=range(8),
)
def test_damage_to_text_is_named(pattern, new, reason, path):
    text = re.sub(pattern, new, content_of("lightgbm frame", "txt").decode(), count=1)
    with pytest.raises(ValueError, match=reason):
        read("lightgbm", text.encode(), path)


@pytest.mark.parametrize(
    ("place", "value", "reason"),
    [
        (("trees", 0, "left_children", 1), 0, "two parents"),
        (("trees", 0, "left_children", 0), -1, "cut off"),
        (("trees", 0, "default_left", 0), ..., "'default_left' needs an item for each node"),
        (("trees", 0, "tree_param", "size_leaf_vector"), "2000000000", "must all hold one value"),
        (("trees", 1), ..., "out of range|for each tree"),
    ],
)
def test_damage_to_json_is_named(place, value, reason, path):
    document = json.loads(content_of("xgboost marker", "json"))
    with pytest.raises(ValueError, match=reason):
        read(
            "xgboost",
            altered(document, ("learner", "gradient_booster", "model", *place), value),
            path,
        )


def test_other_files_are_named(path):
    booster, theirs = fitted("lightgbm frame")[0].booster_, fitted("xgboost frame")[0]
    dump = json.dumps(booster.dump_model()).encode()
    for name, contents in {
        "lightgbm": [dump, content_of("xgboost frame", "ubj"), pickle.dumps(booster)],
        "xgboost": [dump, content_of("lightgbm frame", "txt"), pickle.dumps(theirs), b"binf"],
    }.items():
        for content in contents:
            with pytest.raises(ValueError, match="written by the save_model method"):
                read(name, content, path)


def test_line_ends_of_windows(path):
    theirs, X, *_ = fitted("lightgbm frame")
    path.write_bytes(content_of("lightgbm frame", "txt").replace(b"\n", b"\r\n"))
    np.testing.assert_allclose(hgbt.from_lightgbm(path).predict_proba(X), theirs.predict_proba(X))


def test_ubjson_beyond_what_xgboost_writes():
    content = (
        b"{i\x01a[ZTFCxU\xffI\x01\x00D" + struct.pack(">d", 0.1) + b"]U\x01b{$i#i\x01i\x01c\xfe}"
    )
    assert parse_ubjson(content) == {"a": [None, True, False, "x", 255, 256, 0.1], "b": {"c": -2}}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"[" * 10**5, "nested too deeply"),
        (b"[$d#L" + struct.pack(">q", 2**62), "truncated"),
        (b"[#L" + struct.pack(">q", 2**62), "truncated"),
        (b"[$Z#L" + struct.pack(">q", 2**62), "must hold numbers"),
        (b"Si\xff", "a size is expected"),
        (b"TT", "more after its end"),
    ],
    ids=range(6),
)
def test_ubjson_cannot_ask_for_more_than_it_holds(content, reason):
    with pytest.raises(ValueError, match=reason):
        parse_ubjson(content)
