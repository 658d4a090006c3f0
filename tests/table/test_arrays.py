"""Arrays, lists and sparse matrices in any form give the model of a clean copy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from hgbt import HistGBClassifier, HistGBRegressor
from tests.support import assert_same_forest, scores, target

pytestmark = pytest.mark.kernels


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    records = np.zeros(X.shape, [("pad", "u1"), ("value", "f8")])
    records["value"] = X
    return records["value"]


def with_stored_zeros(X):
    matrix = sparse.csr_array(X + 1)
    matrix.data -= 1
    return matrix


def with_duplicates(Matrix):
    def hold(X):
        once = Matrix(X)
        halves = (once.data / 2).repeat(2), once.indices.repeat(2), 2 * once.indptr
        return Matrix(halves, X.shape)

    return hold


def with_unsorted_indices(X):
    flipped = sparse.csc_array(X[::-1])
    return sparse.csc_array((flipped.data, len(X) - 1 - flipped.indices, flipped.indptr), X.shape)


def with_long_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


DTYPES = ["f2", "f4", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">f8", ">i2", ">f4", "O"]
HOLDERS = {dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in DTYPES} | {
    "lists": np.ndarray.tolist,
    "tuples of arrays": tuple,
    "Fortran order": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": np.ma.array,
    "matrix": lambda X: sparse.csr_matrix(X).todense(),
    "frame of many types": lambda X: pd.DataFrame(X).astype({0: "i1", 2: "f4", 3: "Int64"}),
    "CSR matrix": sparse.csr_matrix,
    "CSC of bytes": lambda X: sparse.csc_array(X.astype("u1")),
    "CSR of float32": lambda X: sparse.csr_array(X.astype("f4")),
    "COO": sparse.coo_array,
    "LIL": sparse.lil_array,
    "BSR": sparse.bsr_array,
    "stored zeros": with_stored_zeros,
    "CSR duplicates": with_duplicates(sparse.csr_array),
    "CSC duplicates": with_duplicates(sparse.csc_array),
    "unsorted indices": with_unsorted_indices,
    "long indices": with_long_indices,
}


@pytest.fixture
def table(Model, rng):
    X = rng.integers(1, 9, (600, 6)) * (rng.random((600, 6)) < [1, 0.5, 0.5, 0.08, 0.08, 0.08])
    return X.astype(float), target(Model, np.sin(X).sum(axis=1) + 0.1 * rng.normal(size=600))


def state_of(X):
    if sparse.issparse(X) and X.format in ("csr", "csc"):
        X = X.data, X.indices, X.indptr
    return X.to_csv() if isinstance(X, pd.DataFrame) else pickle.dumps(X)


@pytest.mark.parametrize("holder", HOLDERS)
def test_any_holder_gives_the_same_model_and_is_left_untouched(Model, table, holder):
    (X, y), hold = table, HOLDERS[holder]
    options = {"max_iter": 3, "categorical_features": [1], "early_stopping": True}
    held = hold(X)
    before = state_of(held)
    model, reference = (Model(**options, random_state=0).fit(each, y) for each in (held, X))
    assert_same_forest(model, reference)
    np.testing.assert_array_equal(scores(model, held), scores(reference, X))
    np.testing.assert_array_equal(scores(model, hold(X[:2])), scores(reference, X)[:2])
    assert state_of(held) == before


def test_memory_mapped_arrays_are_like_copies(Model, table, tmp_path):
    mapped = []
    for name, array in zip("Xyw", [*table, np.arange(600.0)], strict=True):
        np.save(tmp_path / f"{name}.npy", array)
        mapped.append(np.load(tmp_path / f"{name}.npy", mmap_mode="r"))
    model = Model(max_iter=3).fit(*mapped)
    assert_same_forest(model, Model(max_iter=3).fit(*map(np.array, mapped)))
    np.testing.assert_array_equal(scores(model, mapped[0]), scores(model, table[0]))


def test_masked_values_and_none_are_missing(Model, table):
    X, y = table
    reference = Model(max_iter=3).fit(np.where(X == 3, np.nan, X), y)
    masked = np.ma.masked_equal(X.astype(int), 3)
    assert_same_forest(Model(max_iter=3).fit(masked, y), reference)
    assert_same_forest(Model(max_iter=3).fit(masked.tolist(), y), reference)


def test_lists_may_hold_words_in_a_declared_column(Model, table):
    X, y = table
    rows = [[f"kind {first}", *rest] for first, *rest in X.tolist()]
    model, reference = (Model(max_iter=3, categorical_features=[0]).fit(x, y) for x in (rows, X))
    assert_same_forest(model, reference)
    np.testing.assert_array_equal(scores(model, rows[:2]), scores(reference, X[:2]))
    with pytest.raises(ValueError, match=r"Column 0 .*categorical_features"):
        Model().fit(rows, y)


def test_a_matrix_of_a_million_columns_is_never_made_dense(rng):
    n_rows = 20_000  # 160 GB if dense
    columns = np.column_stack([rng.integers(4, size=n_rows), rng.integers(4, 10**6, n_rows)])
    parts = np.ones(2 * n_rows), columns.ravel(), np.arange(0, 2 * n_rows + 1, 2)
    X, y = sparse.csr_array(parts, (n_rows, 10**6)), columns[:, 0] == 2
    assert HistGBClassifier(max_iter=5, learning_rate=0.5).fit(X, y).score(X, y) == 1


def test_one_hot_columns_are_bundled_unless_that_is_turned_off(rng):
    codes = rng.integers(20, size=(4000, 2))
    X = np.column_stack([rng.normal(size=4000), *np.eye(20)[codes.T]])
    for hold in (np.asarray, sparse.csr_array):
        model = HistGBRegressor(max_iter=1).fit(hold(X), codes.sum(axis=1))
        found = [bundle.tolist() for bundle in model.feature_bundles_]
        assert found == [list(range(1, 21)), list(range(21, 41))]
    assert not model.set_params(bundle_features=False).fit(X, codes[:, 0]).feature_bundles_


def test_indicators_that_overlap_on_two_rows_share_a_bundle_only_if_allowed(Model):
    X = np.zeros((30_000, 2))
    X[:1000, 0] = X[998:2000, 1] = 1
    y, options = target(Model, X[:, 0]), {"max_iter": 3, "early_stopping": False}
    exact = Model(**options).fit(X, y)
    assert not exact.feature_bundles_
    assert_same_forest(exact, Model(**options, bundle_features=False).fit(X, y))
    rough = Model(**options, max_conflict_rate=1e-3).fit(X, y)
    assert [bundle.tolist() for bundle in rough.feature_bundles_] == [[0, 1]]
    assert np.corrcoef(scores(rough, X), scores(exact, X))[0, 1] > 0.99


def test_encoders_with_sparse_output_feed_it_in_a_pipeline(rng):
    words = rng.choice([f"word{i}" for i in range(50)], (1500, 3))
    for encoder, X, y in [
        (OneHotEncoder(), words, words[:, 1] == "word7"),
        (TfidfVectorizer(), [" ".join(row) for row in words], (words == "word7").any(axis=1)),
    ]:
        assert make_pipeline(encoder, HistGBClassifier(max_iter=20)).fit(X, y).score(X, y) == 1
