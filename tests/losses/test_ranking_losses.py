import numpy as np
import pytest
from scipy.special import expit

from hgbt.jit.team import Team, lone_team
from hgbt.losses.ranking import LambdaRank, Pairwise
from hgbt.metrics import ndcg_score
from hgbt.numeric.sums import padded
from hgbt.table.labels import Labels

pytestmark = pytest.mark.kernels
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 31, 64, 160, 161, 333, 700]


def make_rows(seed, sizes=SIZES):
    random = np.random.default_rng(seed)
    qid = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    y = random.integers(0, 5, len(qid)).astype(float)
    y[qid == 5], y[qid == 6] = 0, 2  # nothing to order
    return y, qid, random


def derivatives(loss, labels, scores, n_threads=1):
    grad_hess, current = np.zeros((1, padded(2 * len(scores)))), -scores[None]
    with Team(n_threads) as team:
        fill = loss.bind_gradients(labels, current, grad_hess, team)
        fill()  # an earlier round must leave no trace
        current[0] = scores
        fill()
    return grad_hess[0, : 2 * len(scores)].reshape(-1, 2).T


def all_pairs(loss, gains, scores, weights):
    """The derivatives of one query, from tables of [better row, worse row]."""
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    top, lead = loss.truncation or len(scores), scores[:, None] - scores
    stakes = 1.0 * (gains[:, None] > gains) * (np.minimum.outer(ranks, ranks) < top)
    if not stakes.any():
        return np.zeros((2, len(scores)))
    if isinstance(loss, LambdaRank):
        ideal = np.sum((np.sort(gains)[::-1] / np.log2(np.arange(len(gains)) + 2))[:top])
        discounts = 1 / np.log2(ranks + 2)
        stakes *= (gains[:, None] - gains) * np.abs(discounts[:, None] - discounts) / ideal
        if loss.normalize and np.ptp(scores) > 0:
            stakes /= 0.01 + np.abs(lead)
    if loss.normalize and (force := 2 * np.sum(stakes * expit(-lead))) > 0:
        stakes *= np.log1p(force) / np.log(2) / force
    pulls = stakes * np.sqrt(np.outer(weights, weights)) * expit(-lead)
    curves = pulls * expit(lead)
    return pulls.sum(axis=0) - pulls.sum(axis=1), curves.sum(axis=0) + curves.sum(axis=1)


def assert_equals_oracle(loss, labels, gains, scores):
    found = derivatives(loss, labels, scores)
    weights = np.ones(len(scores)) if labels.weights is None else labels.weights
    for query in np.unique(labels.queries):
        rows = labels.queries == query
        wanted = all_pairs(loss, gains[rows], scores[rows], weights[rows])
        np.testing.assert_allclose(found[:, rows], wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("kind", [LambdaRank, Pairwise])
@pytest.mark.parametrize("truncation", [1, 5, 30, None])
@pytest.mark.parametrize("normalize", [False, True])
def test_derivatives_equal_the_all_pairs_oracle(kind, truncation, normalize):
    y, qid, random = make_rows(0)
    loss, noise = kind("exponential", truncation, normalize), random.normal(size=len(y))
    weighted = Labels(y[None], random.lognormal(size=len(y)), queries=qid)
    assert_equals_oracle(loss, weighted, 2**y - 1, noise)
    for scores in 0 * noise, noise.round(), 1e6 + noise, 1000 * noise.round() + noise:
        assert_equals_oracle(loss, Labels(y[None], queries=qid), 2**y - 1, scores)


@pytest.mark.parametrize(
    ("gain", "values"),
    [
        ("linear", [0, 1, 2, 3, 4]),
        ([0, 3, 1, 1, 50], [0, 3, 1, 1, 50]),
        (np.square, [0, 1, 4, 9, 16]),
    ],
)
def test_other_gains(gain, values):
    y, qid, random = make_rows(1)
    labels, gains = Labels(y[None], queries=qid), np.array(values, float)[y.astype(int)]
    assert_equals_oracle(LambdaRank(gain, 30, True), labels, gains, random.normal(size=len(y)))


def test_pairwise_derivatives_are_those_of_the_pairs_log_loss():
    y, qid, random = make_rows(2, [12])
    scores, weights = random.normal(size=12), random.lognormal(size=12)

    def total(scores):
        terms = np.logaddexp(0, scores - scores[:, None]) * np.sqrt(np.outer(weights, weights))
        return terms[y[:, None] > y].sum()

    up, down = (np.array([total(scores + step) for step in h * np.eye(12)]) for h in (1e-4, -1e-4))
    labels = Labels(y[None], weights, queries=qid)
    gradients, hessians = derivatives(Pairwise("linear", None, False), labels, scores)
    np.testing.assert_allclose(gradients, (up - down) / 2e-4, atol=1e-6)
    np.testing.assert_allclose(hessians, (up + down - 2 * total(scores)) / 1e-8, atol=1e-4)


def test_a_querys_bits_depend_on_neither_threads_nor_other_queries():
    y, qid, random = make_rows(3, SIZES * 3)
    loss, scores = LambdaRank("exponential", 30, True), random.normal(size=len(y))
    labels = Labels(y[None], queries=qid)
    together = derivatives(loss, labels, scores, n_threads=3)
    for query in np.unique(qid):
        rows = np.flatnonzero(qid == query)
        alone = derivatives(loss, labels.take(rows), scores[rows])
        np.testing.assert_array_equal(together[:, rows], alone)


def test_a_query_too_long_for_all_its_pairs():
    y, qid, random = make_rows(4, [300_000])
    scores = random.normal(size=len(y))
    found = derivatives(Pairwise("linear", 3, False), Labels(y[None], queries=qid), scores)
    top, rest = np.split(np.argsort(-scores), [3])
    signs = np.sign(y[top, None] - y[rest])
    wanted = np.sum(signs * expit(signs * (scores[rest] - scores[top, None])), axis=0)
    np.testing.assert_allclose(found[0, rest], wanted, atol=1e-12)


def test_the_mean_loss_is_one_minus_ndcg():
    y, qid, random = make_rows(5)
    scores, weights = random.normal(size=len(y)).round(1), random.lognormal(size=len(y))
    labels = Labels(y[None], weights, queries=qid)
    mean = LambdaRank("linear", 30, True).bind_mean(labels, scores[None], lone_team())
    wanted = ndcg_score(y, scores, qid=qid, gain="linear", sample_weight=weights)
    assert mean() == pytest.approx(1 - wanted, abs=1e-12)
