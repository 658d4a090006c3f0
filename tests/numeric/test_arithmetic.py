import math

import numpy as np
import pytest

from hgbt.numeric.draws import derive, spread, uniform
from hgbt.numeric.elementary import exp, log
from hgbt.numeric.selection import sort_smallest, weighted_quantile
from hgbt.numeric.sums import exact_sum, fix_weights

pytestmark = pytest.mark.kernels


def test_exp_is_good_to_a_few_units_in_the_last_place(rng):
    values = np.concatenate([rng.uniform(-700, 700, 2000), rng.normal(size=2000), [0, 1e-300]])
    np.testing.assert_allclose([exp(value) for value in values], np.exp(values), rtol=1e-15)


@pytest.mark.parametrize("value", [-np.inf, -1e9, 1e9, np.inf])
def test_exp_stays_finite_and_positive(value):
    assert exp(value) == pytest.approx(math.exp(math.copysign(700, value)), rel=1e-14, abs=0)


def test_log_is_good_to_a_few_units_in_the_last_place(rng):
    values = np.concatenate([10 ** rng.uniform(-300, 300, 2000), rng.uniform(0.5, 2, 2000), [1]])
    np.testing.assert_allclose([log(value) for value in values], np.log(values), rtol=2e-15)


@pytest.mark.parametrize("n_terms", [1, 3, 8192, 8193, 50_001])
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_sums_are_accurate_and_the_same_in_any_order(n_terms, unit, rng):
    terms = unit * rng.normal(size=n_terms)
    total = exact_sum(terms)
    assert total == pytest.approx(math.fsum(terms), rel=0, abs=1e-10 * unit)
    assert total == exact_sum(rng.permutation(terms))


def test_many_terms_at_the_peak_do_not_overflow():
    assert exact_sum(np.full(2**16 - 1, np.nextafter(2, 0))) == pytest.approx(2**17 - 2)


@pytest.mark.parametrize("spoiler", [np.nan, np.inf, -np.inf])
def test_a_term_that_is_not_finite_shows_in_the_sum(spoiler):
    assert math.isnan(exact_sum(np.array([1.0, spoiler, 2.0])))


def test_integer_weights_keep_their_size_and_never_vanish():
    weights = np.array([1e-30, 1.0, 1e9])
    integers, unit = fix_weights(weights)
    assert integers.min() == 1
    np.testing.assert_allclose(integers[1:] * unit, weights[1:])


@pytest.mark.parametrize("level", [0.001, 0.25, 0.5, 0.875, 0.999])
@pytest.mark.parametrize("n_values", [1, 2, 5, 64, 1000])
def test_a_weighted_quantile_is_that_of_the_repeated_values(n_values, level, rng):
    for values in (rng.normal(size=n_values), rng.integers(3, size=n_values).astype(float)):
        weights = rng.integers(1, 4, n_values)
        expected = np.quantile(values.repeat(weights), level, method="averaged_inverted_cdf")
        assert weighted_quantile(values, weights, level) == pytest.approx(expected)


@pytest.mark.parametrize(("n_keys", "n_wanted"), [(1, 1), (9, 4), (40, 1), (500, 32), (500, 500)])
def test_the_smallest_keys_come_out_in_order(n_keys, n_wanted, rng):
    for keys in (rng.permutation(n_keys) - 7, np.arange(n_keys), -np.arange(n_keys)):
        room, ranked = np.append(keys, np.zeros(8, np.int64)), np.zeros(n_keys + 8, np.int64)
        sort_smallest(room, n_keys, n_wanted, ranked)
        np.testing.assert_array_equal(ranked[:n_wanted], np.sort(keys)[:n_wanted])


def test_draws_are_uniform_and_unrelated_between_seeds():
    draws = np.array([[uniform(derive(0, seed), i) for i in range(2000)] for seed in range(3)])
    assert np.abs(np.histogram(draws, 10, (0, 1))[0] - 600).max() < 90
    assert np.abs(np.corrcoef([*draws, np.roll(draws[0], 1)]) - np.eye(4)).max() < 0.08


def test_shards_choose_between_them_what_one_process_would():
    whole = spread(5, 70, 1000)
    shards = [
        first + spread(5, 70, 1000, first, n) for first, n in [(0, 333), (333, 0), (333, 667)]
    ]
    assert len(np.unique(whole)) == 70
    np.testing.assert_array_equal(np.concatenate(shards), whole)
