"""On new rows of a messy table, the model is no worse than its simple rivals.

`make test-messy` runs many more tables, and larger ones.
"""

import os

import pytest
from threadpoolctl import threadpool_limits

import hgbt
from tests.quality.messy import SIZES, make_table
from tests.quality.rivals import compare

N_TABLES = int(os.environ.get("HGBT_MESSY_TABLES", 0))
# One target lies 300 standard deviations out, and every new row is of a new customer.
KNOWN_MISSES = {(461, "accurate"), (461, "best")}
SETTINGS = {"defaults": {}, "accurate": hgbt.preset("accurate"), "best": hgbt.preset("best")}


@pytest.mark.filterwarnings("ignore:Column 'c' is read as numbers")
@pytest.mark.filterwarnings("ignore:.*has levels that training did not")
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("seed", range(N_TABLES or 20))
def test_no_rival_is_better_beyond_noise(seed, settings):
    table = make_table(seed, SIZES if N_TABLES else SIZES[:-1])
    with threadpool_limits(1):  # the tests run side by side
        found = compare(table, SETTINGS[settings] | {"n_jobs": 1})
    worse = {name: f"{excess:.1%}" for name, (excess, noise) in found.items() if excess > noise}
    if worse and (seed, settings) in KNOWN_MISSES:
        pytest.xfail(f"{table.name}: {worse}")
    assert not worse, table.name
