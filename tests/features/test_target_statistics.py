import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupShuffleSplit, KFold, TimeSeriesSplit

import hgbt
from hgbt import HistGBClassifier, HistGBRegressor
from hgbt.features.cross_fitting import CrossFitting, Strata
from hgbt.features.target_statistics import PRIOR_ROWS, Candidate, TargetStatistics
from hgbt.jit.team import lone_team
from hgbt.losses.regression import SquaredError
from hgbt.table.labels import Labels
from hgbt.table.levels import Levels
from hgbt.table.table import Table
from tests.seams import features_of, forest_of

pytestmark = pytest.mark.kernels
SMALL = {"target_statistics": True, "max_iter": 40, "max_leaf_nodes": 8, "random_state": 0}
N_LEVELS = 100


def shop(n_rows, seed):
    """Make a target of a number, a column of many levels, and a pair that is useless apart."""
    effects, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    store, item, city = (random.integers(size, size=n_rows) for size in (30, 30, 400))
    x = random.normal(size=n_rows)
    y = x + effects.normal(size=(30, 30))[store, item] + effects.normal(size=400)[city]
    levels = {"store": store, "item": item, "city": city}
    X = pd.DataFrame({"x": x} | {name: codes.astype(str) for name, codes in levels.items()})
    return X, y + 0.3 * random.normal(size=n_rows)


X, y = shop(8000, 0)
X_TEST, Y_TEST = shop(3000, 1)
CODES = np.random.default_rng(0).integers(N_LEVELS, size=800)
TARGET = y[:800] + CODES / 10


def origins(model):
    return {each.origins for each in features_of(model).derived_columns if each.name == "count"}


class PerfectPilot:
    def fit_scores(self, table, labels):
        return labels.y.copy()

    def find_joint(self, table, labels, columns):
        return set()


def learn(labels, is_in_time_order=False):
    candidates = {0: Candidate(Levels(list(range(N_LEVELS))), CODES, np.nan)}
    fitting = CrossFitting(len(CODES), labels.queries, is_in_time_order, 0)
    return TargetStatistics(
        Table.of_array(CODES[:, None]),
        labels,
        candidates,
        max,
        SquaredError(1),
        PerfectPilot(),
        fitting,
        lone_team(),
    )


def means_of(statistics, kept=None):
    return statistics.make_columns(kept)[1]


def swapped(labels, first, second):
    """Exchange two targets, which leaves the baseline and the scale as they are."""
    y = labels.y.copy()
    y[0, [first, second]] = y[0, [second, first]]
    return replace(labels, y=y)


def test_new_rows_get_the_shrunk_weighted_mean_and_the_count():
    target, weights = TARGET, np.random.default_rng(1).uniform(1, 3, 800)
    [(_, keys, (mean, count))] = learn(Labels(target[None], weights)).learned.look_ups
    residuals = (target - np.average(target, weights=weights)) * weights
    expected = [
        residuals[key == CODES].sum() / (weights[key == CODES].sum() / weights.mean() + PRIOR_ROWS)
        for key in keys
    ]
    np.testing.assert_allclose(mean.values * np.abs(residuals).mean(), expected, atol=1e-5)
    np.testing.assert_array_equal(count.values, np.bincount(CODES)[keys])


@pytest.mark.parametrize("has_queries", [False, True])
def test_no_row_sees_its_own_target_or_its_querys(has_queries):
    labels = Labels(TARGET[None], queries=np.arange(800) // 40 if has_queries else None)
    before, n_changed = means_of(learn(labels)), 0
    for row in range(0, 800, 40):
        other = row + np.flatnonzero(CODES[row:] != CODES[row])[0]
        after = means_of(learn(swapped(labels, row, other)))
        blind = np.arange(row, row + 40) if has_queries else [row, other]
        np.testing.assert_allclose(after[blind], before[blind], atol=1e-6)
        n_changed += np.count_nonzero(np.abs(after - before) > 1e-3)
    assert n_changed > 20


def test_held_out_targets_reach_no_row():
    labels, kept = Labels(TARGET[None]), np.arange(600)
    before = means_of(learn(labels), kept)
    for row in range(600, 610):
        after = means_of(learn(swapped(labels, row, row + 100)), kept)
        np.testing.assert_allclose(after, before, atol=1e-6)


@pytest.mark.parametrize("stopping", [{}, {"early_stopping": True}, {"max_iter": "auto"}])
def test_many_levels_and_a_useful_pair_are_learned(stopping):
    model = HistGBRegressor(**SMALL | stopping).fit(X, y)
    assert origins(model) == {(3,), (1, 2)}
    plain = HistGBRegressor(**SMALL | {"target_statistics": False}).fit(X, y)
    errors = [root_mean_squared_error(Y_TEST, each.predict(X_TEST)) for each in (model, plain)]
    assert errors[0] < 0.65 * errors[1]


@pytest.mark.parametrize("n_ids", [300, 2000, 10**9])
def test_a_column_of_random_ids_does_no_harm(n_ids):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(12_000, 4)), columns=list("abcd"))
    labels = frame["a"] * frame["b"] + frame["c"] + random.logistic(size=len(frame)) > 0
    losses = []
    for data in frame, frame.assign(id=random.integers(n_ids, size=len(frame)).astype(str)):
        parameters = hgbt.preset("accurate") | {"learning_rate": 0.1, "random_state": 0}
        model = HistGBClassifier(**parameters).fit(data[:6000], labels[:6000])
        losses.append(log_loss(labels[6000:], model.predict_proba(data[6000:])))
    assert not origins(model)
    assert losses[1] < 1.005 * losses[0]


def test_a_column_is_kept_for_its_counts_alone():
    random = np.random.default_rng(0)
    ids = np.append(np.arange(1000), np.repeat(np.arange(1000, 1500), 2))
    noise = random.normal(size=500) * 3  # opposite within a level, so that its mean misleads
    target = np.append(random.normal(size=1000), 1 + np.column_stack([noise, -noise]))
    model = HistGBRegressor(**SMALL, categorical_features=[0]).fit(ids[:, None], target)
    assert origins(model) == {(0,)}


def test_levels_that_a_stronger_column_drowns_are_still_learned():
    random = np.random.default_rng(0)
    codes, x = random.integers(200, size=8000), random.normal(size=8000)
    data, target = np.column_stack([codes, x]), random.normal(size=200)[codes] + 10 * x
    parameters = hgbt.preset("accurate") | {"learning_rate": 0.1, "random_state": 0}
    model = HistGBRegressor(**parameters, categorical_features=[0]).fit(data[:4000], target[:4000])
    assert root_mean_squared_error(target[4000:], model.predict(data[4000:])) < 0.7


def test_every_way_of_predicting_agrees():
    model = HistGBRegressor(**SMALL, n_jobs=1).fit(X, y)
    expected = model.predict(X_TEST)
    np.testing.assert_array_equal(model.predict(X_TEST[:1]), expected[:1])
    np.testing.assert_array_equal(list(model.staged_predict(X_TEST))[-1], expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_TEST), expected)
    threaded = HistGBRegressor(**SMALL, n_jobs=3).fit(X, y)
    np.testing.assert_array_equal(threaded.predict(X_TEST), expected)
    assert model.n_features_in_ == len(model.is_categorical_) == 4


def test_missing_is_a_level_and_a_new_level_is_an_ordinary_one():
    is_missing = np.arange(len(y)) % 10 == 0
    frame = X.assign(city=X["city"].mask(is_missing))
    model = HistGBRegressor(**SMALL).fit(frame, y + 10 * is_missing)
    assert model.predict(X_TEST.assign(city=None)).mean() > Y_TEST.mean() + 8
    assert abs(model.predict(X_TEST.assign(city="new")).mean() - Y_TEST.mean()) < 0.5


@pytest.mark.parametrize("has_units", [False, True])
@pytest.mark.parametrize("is_in_time_order", [False, True])
def test_a_row_sees_only_other_units_and_in_time_order_earlier_ones(
    is_in_time_order, has_units, rng
):
    levels, units, is_kept = rng.integers(4, size=60), np.arange(60), rng.random(60) < 0.8
    units = rng.integers(15, size=60) if has_units else units
    fitting = CrossFitting(60, units if has_units else None, is_in_time_order, 0)
    sees = fitting.sum_others(Strata(levels), np.eye(60), is_kept).T
    may_see = (levels[:, None] == levels) & (units[:, None] != units) & is_kept
    may_see &= np.tri(60, dtype=bool) | (not is_in_time_order)
    np.testing.assert_array_equal(fitting.count_others(Strata(levels), is_kept), may_see.sum(1))
    assert not sees[is_kept][~may_see[is_kept]].any() and not sees[:, ~is_kept].any()
    assert sees.sum() >= (1 if is_in_time_order else 0.7) * may_see.sum()


@pytest.mark.parametrize(
    ("splitter", "sees_later"), [(TimeSeriesSplit(2), False), (KFold(2), True)]
)
def test_a_splitter_in_time_order_keeps_later_targets_from_a_row(splitter, sees_later, monkeypatch):
    tables, make_table = [], TargetStatistics.table
    monkeypatch.setattr(
        TargetStatistics, "table", lambda *given: tables.append(make_table(*given)) or tables[-1]
    )
    means = []
    for target in TARGET, np.append(TARGET[:700], TARGET[:699:-1]):
        tables.clear()
        model = HistGBRegressor(**SMALL, categorical_features=[0], validation_fraction=splitter)
        model.fit(CODES[:, None], target)
        means.append(tables[0].to_numpy(np.array([1]), lone_team())[0, :700])
    assert np.allclose(*means, atol=1e-6) != sees_later


@pytest.mark.parametrize("n_each", [3, 10, 30])
@pytest.mark.parametrize(
    "has_groups", [pytest.param(False, marks=pytest.mark.filterwarnings("error")), True]
)
def test_new_customers_are_predicted_from_the_other_columns(n_each, has_groups, rng):
    customer = np.arange(24_000) // n_each
    x, luck = rng.normal(size=(2, customer.max() + 1))[:, customer]
    luck += 1e-3 * rng.normal(size=24_000)  # exact copies would need no groups
    frame = pd.DataFrame({"x": x, "customer": np.char.add("c", customer.astype(str))})
    model = HistGBRegressor(**hgbt.preset("accurate") | {"learning_rate": 0.2}, random_state=0)
    groups = {"groups": customer[:12_000]} if has_groups else {}
    if has_groups:
        model.set_params(validation_fraction=GroupShuffleSplit(2, random_state=0))
    model.fit(frame[:12_000], (x + luck)[:12_000], **groups)
    assert model.score(frame[12_000:], (x + luck)[12_000:]) > 0.36  # of 0.5 at best
    assert (model.split_counts_[1] == 0) == has_groups


def test_codes_that_are_read_as_numbers_still_get_statistics(rng):
    codes = rng.integers(1500, size=9000)
    frame = pd.DataFrame({"code": codes.astype(str)})
    target = rng.normal(size=1500)[codes] + 0.3 * rng.normal(size=9000)
    model = HistGBRegressor(**SMALL).fit(frame[:7000], target[:7000])
    assert model.is_categorical_ is None and model.score(frame[7000:], target[7000:]) > 0.7
    np.testing.assert_array_equal(model.predict(frame[:3]), model.predict(frame)[:3])
    for code in codes[0], 9999:
        as_number, as_text = (pd.DataFrame({"code": [each]}) for each in (code, str(code)))
        assert model.predict(as_number) == model.predict(as_text)


def test_units_do_not_matter_and_zero_weight_is_absent():
    weights = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
    kept = weights > 0
    expected = HistGBRegressor(**SMALL).fit(X[kept], y[kept], weights[kept]).predict(X_TEST)
    model = HistGBRegressor(**SMALL).fit(X, np.where(kept, y, 1e6) * 2**30, weights / 2**20)
    np.testing.assert_allclose(model.predict(X_TEST) / 2**30, expected, atol=1e-6)


def test_means_are_of_what_the_offset_leaves():
    offset = X["city"].astype(float).to_numpy()
    expected = HistGBRegressor(**SMALL).fit(X, y).predict(X_TEST)
    model = HistGBRegressor(**SMALL).fit(X, y + offset, offset=offset)
    np.testing.assert_allclose(model.predict(X_TEST, offset=0), expected, atol=1e-4)


def test_each_class_gets_its_means():
    classes, test_classes = np.digitize(y, [-1, 1]), np.digitize(Y_TEST, [-1, 1])
    model = HistGBClassifier(**SMALL).fit(X, classes)
    assert [each.name for each in features_of(model).derived_columns] == 2 * (
        3 * ["mean"] + ["count"]
    )
    assert model.score(X_TEST, test_classes) > 0.7


@pytest.mark.parametrize(
    ("constraint", "has_pair"),
    [([["store", "item"], ["x"]], True), ([["store", "x"], ["item"]], False), ("pairwise", False)],
)
def test_paths_obey_interaction_constraints_on_the_users_columns(constraint, has_pair):
    model = HistGBRegressor(**SMALL, interaction_cst=constraint).fit(X, y)
    assert ((1, 2) in origins(model)) == has_pair
    forest, made_of, paths = (
        forest_of(model),
        list(map(features_of(model).origins_of, range(features_of(model).n_columns))),
        {},
    )
    for start, end in zip(forest.starts, forest.starts[1:], strict=False):
        for node in start + np.flatnonzero(forest.nodes.left[start:end] > 0):
            used = paths.get(node, set()) | {
                X.columns[i] for i in made_of[forest.nodes.column[node]]
            }
            paths[start + forest.nodes.left[node]] = paths[start + forest.nodes.left[node] + 1] = (
                used
            )
    assert any("city" in used for used in paths.values())
    for used in paths.values():
        if constraint == "pairwise":
            assert len(used) <= 2
        else:
            assert any(used <= set(allowed) for allowed in [*constraint, ["city"]])


def test_a_monotone_column_stays_monotone():
    model = HistGBRegressor(**SMALL, monotonic_cst={"x": 1}).fit(X, y)
    steps = np.diff(
        [model.predict(X_TEST[:100].assign(x=x)) for x in np.linspace(-3, 3, 20)], axis=0
    )
    assert steps.min() >= 0 < steps.max()


def test_a_warm_start_is_refused_and_loses_nothing():
    model = HistGBRegressor(**SMALL, warm_start=True).fit(X, y)
    expected = model.predict(X_TEST)
    with pytest.raises(ValueError, match="cannot continue a model with target_statistics"):
        model.set_params(max_iter=50).fit(X, y)
    np.testing.assert_array_equal(model.predict(X_TEST), expected)


def test_the_ranker_learns_from_statistics_without_a_leak():
    queries = np.arange(len(y)) // 20
    frame = X.assign(query=queries.astype(str))  # within which gradients add up to zero
    model = hgbt.HistGBRanker(**SMALL | {"max_iter": "auto", "validation_fraction": 100})
    model.fit(frame, np.digitize(y, [0, 2]), qid=queries)
    assert origins(model) >= {(3,), (1, 2)}
    assert (4,) not in origins(model)
    assert np.corrcoef(model.predict(X_TEST.assign(query="new")), Y_TEST)[0, 1] > 0.8


def test_sparse_input_gives_the_same_model():
    numbers = np.column_stack([X.astype(float), y > 3])
    model = HistGBRegressor(**SMALL | {"max_iter": "auto"}, categorical_features=[1, 2, 3])
    expected = model.fit(numbers, y).predict(numbers)
    matrix = csr_array(numbers)
    np.testing.assert_array_equal(model.fit(matrix, y).predict(matrix), expected)


def test_unique_ids_alone_give_a_constant():
    ids = pd.DataFrame({"id": [f"id {number}" for number in range(300)]})
    model = HistGBRegressor(**hgbt.preset("accurate")).fit(ids, y[:300])
    np.testing.assert_allclose(model.predict(ids), y[:300].mean(), atol=0.05)


def test_shap_values_and_files_speak_of_the_users_columns(tmp_path):
    model = HistGBRegressor(**hgbt.preset("accurate") | SMALL).fit(X, y)
    values, expected = model.shap_values(X_TEST[:50]), model.predict(X_TEST[:50])
    assert values.shape[1] == len(model.feature_importances_) == 4
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, expected, atol=1e-9)
    model.save(tmp_path / "model")
    loaded = hgbt.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X_TEST[:50]), expected)
    assert loaded.auto_params_ == model.auto_params_
