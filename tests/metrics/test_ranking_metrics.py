import datetime
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

from hgbt.metrics import map_score, mrr_score, ndcg_score

pytestmark = pytest.mark.kernels
METRICS = [ndcg_score, map_score, mrr_score]


def naive_ndcg(ranked, k):
    def dcg(labels):
        return sum((2**label - 1) / np.log2(i + 2) for i, label in enumerate(labels[:k]))

    return dcg(ranked) / dcg(sorted(ranked, reverse=True))


def naive_map(ranked, k):
    ranks = np.flatnonzero(ranked) + 1
    return sum((i + 1) / rank for i, rank in enumerate(ranks) if rank <= k) / min(k, len(ranks))


def naive_mrr(ranked, k):
    rank = np.flatnonzero(ranked)[0] + 1
    return 1 / rank if rank <= k else 0


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    qid = random.permutation(np.repeat(np.arange(8), [2, 5, 9, 40, 160, 161, 500, 1300]))
    y = random.integers(0, 4, len(qid)) * (qid != 2)
    return y, (y + 2 * random.normal(size=len(qid))).round(1), qid


@pytest.mark.parametrize(
    ("metric", "naive"), [(ndcg_score, naive_ndcg), (map_score, naive_map), (mrr_score, naive_mrr)]
)
@pytest.mark.parametrize("k", [1, 3, None])
def test_ties_count_as_the_mean_over_their_orders(metric, naive, k):
    random = np.random.default_rng(1)
    for n_scores in [1, 2, 3, 6] * 3:
        y = random.permutation([1, *random.choice([0, 0, 1, 3], 4)])
        scores = random.integers(0, n_scores, 5) * random.choice([-1.0, 1.0], 5)  # with -0.0
        orders = [list(o) for o in permutations(range(5)) if np.all(np.diff(scores[list(o)]) <= 0)]
        wanted = np.mean([naive(y[order], k or 5) for order in orders])
        assert metric(y, scores, qid=np.zeros(5), k=k) == pytest.approx(wanted)


@pytest.mark.parametrize("k", [1, 10, None, 10**30])
def test_ndcg_equals_scikit_learns(rows, k):
    y, scores, qid = rows
    cut = k and min(k, len(y))
    each = [metrics.ndcg_score([y[qid == q]], [scores[qid == q]], k=cut) for q in range(8)]
    found = ndcg_score(y, scores, qid=qid, k=k, gain="linear", no_relevant=0)
    assert found == pytest.approx(np.mean(each))


def test_ndcg_and_map_equal_lightgbms_without_ties(rows):
    lightgbm = pytest.importorskip("lightgbm")
    y, qid = rows[0][np.argsort(rows[2])], np.sort(rows[2])
    scores = np.random.default_rng(2).normal(size=len(y))
    settings = {"objective": "lambdarank", "metric": "ndcg,map", "eval_at": 10, "verbose": -1}
    data = lightgbm.Dataset(scores[:, None], y, group=np.bincount(qid), init_score=scores)
    theirs = lightgbm.Booster(settings | {"num_threads": 1}, data).eval_train()
    ours = [metric(y, scores, qid=qid, k=10) for metric in (ndcg_score, map_score)]
    assert ours == pytest.approx([result[2] for result in theirs])


@pytest.mark.parametrize("metric", METRICS)
def test_a_constant_model_gains_nothing_from_row_order(rows, metric):
    y, scores, qid = rows
    best, worst = (
        metric(y[o], 0 * scores, qid=qid[o], k=5) for o in (np.argsort(-y), np.argsort(y))
    )
    assert best == pytest.approx(worst)
    assert best < metric(y, y, qid=qid, k=5) == pytest.approx(1)


@pytest.mark.parametrize("metric", METRICS)
def test_a_query_with_no_relevant_row(metric):
    given = {"y_true": [0, 0, 1, 0], "y_score": [1, 2, 3, 4], "qid": list("aabb")}
    other = metric([1, 0], [3, 4], qid=[0, 0])
    assert metric(**given) == pytest.approx((1 + other) / 2)
    assert metric(**given, no_relevant=0) == pytest.approx(other / 2)
    assert metric(**given, no_relevant="skip") == pytest.approx(other)


@pytest.mark.parametrize("metric", METRICS)
def test_a_query_weighs_the_mean_of_its_present_rows(rows, metric):
    y, scores, qid = rows
    weights = np.random.default_rng(3).integers(0, 4, len(y)) * (qid != 0)
    parts = [(qid == q) & (weights > 0) for q in range(1, 8)]
    wanted = np.average(
        [metric(y[part], scores[part], qid=qid[part]) for part in parts],
        weights=[weights[part].mean() for part in parts],
    )
    assert metric(y, scores, qid=qid, sample_weight=weights) == pytest.approx(wanted)


@pytest.mark.parametrize("label", [1e-30, 0.5, 40, 5000, 1e308])
@pytest.mark.parametrize("gain", ["exponential", "linear"])
def test_no_label_is_too_small_or_too_large(label, gain):
    found = ndcg_score([0, label, label], [3, 2, 1], qid=[0, 0, 0], gain=gain)
    assert found == pytest.approx(naive_ndcg([0, 1, 1], 3))


@pytest.mark.parametrize(
    "relabel",
    [
        lambda q: q + 2**62,
        lambda q: (q + 2**62).tolist(),
        lambda q: q / 8 - 0.5,
        lambda q: q[:, None],
        lambda q: q.astype(str),
        lambda q: q.astype("datetime64[ns]") + np.timedelta64(20_000, "D"),
        lambda q: [(int(i % 2), f"day {i // 2}") for i in q],
        lambda q: [str(i // 2) if i % 2 else int(i // 2) for i in q],
        lambda q: [datetime.date(2020, 1, i + 1) for i in q],
        lambda q: pd.Series(q, index=q[::-1], dtype="Int64"),
        lambda q: pd.Series(q.astype(str), dtype="category"),
        lambda q: pd.MultiIndex.from_arrays([q % 2, q // 2]),
        lambda q: pl.Series(q.astype(str)),
        lambda q: pa.array(q.astype(str)),
    ],
)
def test_ids_of_any_type(rows, relabel):
    y, scores, qid = rows
    assert ndcg_score(y, scores, qid=relabel(qid)) == ndcg_score(y, scores, qid=qid)


def test_doubtful_ids_warn():
    with pytest.warns(UserWarning, match="one query"):
        assert mrr_score([0, 1], [2, 1]) == 0.5
    with pytest.warns(UserWarning, match="too large for float32"):
        mrr_score([0, 1], [2, 1], qid=np.array([10**9, 10**9 + 1], np.float32))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"qid": [2, 1]}, "queries' sizes"),
        ({"qid": ["a", None, "a"]}, "missing values"),
        ({"qid": np.array([1, np.nan, 1])}, "missing values"),
        ({"qid": pd.Series([1, None, 1], dtype="Int64")}, "missing values"),
        ({"qid": np.ma.masked_equal([1, 0, 1], 0)}, "missing values"),
        ({"y_true": [0, -1, 2]}, "Negative values in y_true"),
        ({"y_score": [0, np.nan, 2]}, "y_score contains NaN"),
        ({"y_score": [0, 2]}, "inconsistent numbers"),
        ({"k": 0}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"no_relevant": "drop"}, "no_relevant must be"),
        ({"no_relevant": "skip", "y_true": [0, 0, 0]}, "leaves none"),
        ({"gain": "cubic"}, "gain must be one of"),
        ({"gain": [0, 1]}, "from 0 to 1, but y holds 2"),
        ({"gain": [0, 1, 3], "y_true": [0, 0.5, 1]}, "y holds 0.5"),
        ({"gain": [0, -1, 3]}, "zero or positive"),
        ({"gain": lambda y: 1.0}, "one number for each"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight must be"),
        ({"sample_weight": [0, 0, 0]}, "sample_weight must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ndcg_score(**{"y_true": [0, 1, 2], "y_score": [1, 2, 3], "qid": [0, 0, 1]} | change)
