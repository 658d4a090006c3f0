"""A subset of binned rows is what binning those rows would give."""

import numpy as np
import pytest
from scipy import sparse

from hgbt.binning.columns import BYTES, ENTRIES, WORDS
from hgbt.binning.data import BinnedData
from hgbt.binning.mapper import BinSettings
from hgbt.jit.team import lone_team
from hgbt.table.labels import Labels
from hgbt.table.sources import open_source

pytestmark = pytest.mark.kernels
N_ROWS = 1500
SETTINGS = BinSettings(400, 1, 1, bundle_features=True, max_conflict_rate=0.0, seed=0)


def make_table(rng, holder):
    X = rng.normal(size=(N_ROWS, 6))
    X[:, 1] = X[:, 1].round()
    X[rng.random(X.shape) < 0.02] = np.nan
    X[:, 2:][rng.random((N_ROWS, 4)) > 0.05] = 0
    return open_source(holder(X)).numeric_table()


def bin_all(table):
    labels = Labels(np.arange(N_ROWS, dtype=float)[None])
    return BinnedData.fit(table, labels, np.zeros(6, bool), SETTINGS, lone_team())


def bins_of(data):
    columns, found = data.columns, []
    for feature in columns.features:
        if feature["store"] == ENTRIES:
            entries = slice(*columns.spans[feature["place"]])
            found.append(np.full(columns.n_rows, feature["default_bin"]))
            found[-1][columns.entry_rows[entries]] = columns.entry_bins[entries]
        else:
            found.append(
                (columns.bytes if feature["store"] == BYTES else columns.words)[feature["place"]]
            )
    return np.array(found)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("share", [0.002, 0.5, 1])
def test_a_subset_has_the_bins_of_its_rows(holder, share, rng):
    table, rows = make_table(rng, holder), np.flatnonzero(rng.random(N_ROWS) < share)
    data = bin_all(table)
    assert set(data.columns.features["store"]) == {BYTES, WORDS, ENTRIES}
    subset = data.take(rows)
    np.testing.assert_array_equal(subset.labels.y[0], rows)
    anew = data.bin(table.take(rows), subset.labels, lone_team())
    np.testing.assert_array_equal(bins_of(subset), bins_of(anew))


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("changed", [[0], [1, 3], [5]])
def test_columns_can_be_replaced_and_the_original_stays(holder, changed, rng):
    table = make_table(rng, holder)
    data = bin_all(table)
    before, values = bins_of(data), table.to_numpy(np.array(changed), lone_team())
    other = table.with_columns(dict(zip(changed, rng.permutation(values, axis=1), strict=True)))
    found = bins_of(data.rebinned(other, changed, lone_team()))
    np.testing.assert_array_equal(found, bins_of(data.bin(other, data.labels, lone_team())))
    assert np.flatnonzero((found != before).any(axis=1)).tolist() == changed
    data.bundled(SETTINGS)
    np.testing.assert_array_equal(bins_of(data), before)
