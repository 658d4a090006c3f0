import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit

from hgbt import HistGBRegressor
from hgbt.model.features import Features
from hgbt.model.formulas import Formula, Formulas, Operand
from hgbt.table.schema import Schema
from tests.seams import features_of

pytestmark = pytest.mark.kernels
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.lognormal(size=(4000, 6)), columns=list("abcdef"))
X["shop"] = rng.integers(40, size=len(X)).astype(str)
X["price"] = 10 * rng.random(40)[X["shop"].astype(int)] + rng.random(len(X))
TARGETS = {
    "ratio": np.sin(3 * np.log(X["a"] / X["b"])),
    "three columns": np.sin(2 * np.log(X["a"] * X["b"] / X["c"])),
    "against its group": X["price"] - X.groupby("shop")["price"].transform("mean"),
}
SMALL = {"arithmetic_features": True, "random_state": 0}


def origins(model):
    return [set(each.origins) for each in features_of(model).derived_columns]


@pytest.mark.parametrize("name", TARGETS)
def test_a_formula_that_trees_cannot_draw_is_found(name):
    y = TARGETS[name]
    scores = [
        HistGBRegressor(**SMALL | {"arithmetic_features": option})
        .fit(X[:3000], y[:3000])
        .score(X[3000:], y[3000:])
        for option in (False, True)
    ]
    assert 1 - scores[1] < 0.35 * (1 - scores[0])


def test_formulas_are_worked_from_the_left_and_named_so():
    third = Operand(2, by_level=(1.0, 2.0, 4.0))
    formulas = Formulas((Formula((Operand(0, 1.0, 2.0), Operand(1), third), "/+"),))
    columns = np.array([[3, 3, 1, np.nan, np.inf], [8, 0, 0, 1, 1], [np.nan, 0, 0, 0, 0]])
    assert_array_equal(formulas.evaluate(columns.__getitem__), [[4.5, *[np.nan] * 4]])
    features = Features(Schema(3, ["a", "{b}", "c"], {}, {}, ()), (formulas,))
    assert features.name_of(3) == "(2*(a -1) / {b}) + mean by c"


def test_strange_values_give_predictions_like_the_targets():
    model = HistGBRegressor(**SMALL).fit(X, TARGETS["ratio"])
    rows = X[:200].copy()
    rows[[*"abcdef"]] = rng.choice([0, -0.0, np.nan, np.inf, -1e300, 1e300, 5e-324, 1], (200, 6))
    rows.loc[::3, "shop"] = "new"
    assert np.abs(model.predict(rows)).max() < 2
    assert_array_equal(model.predict(rows[:9]), model.predict(rows)[:9])
    assert_allclose(
        model.shap_values(rows).sum(axis=1) + model.expected_value_, model.predict(rows), atol=1e-10
    )


def test_formulas_keep_to_the_constraints():
    y = TARGETS["three columns"] + TARGETS["ratio"]
    assert {0, 1} in origins(HistGBRegressor(**SMALL).fit(X, y))
    found = origins(HistGBRegressor(**SMALL, monotonic_cst={"a": 1}).fit(X, y))
    assert not any(0 in each for each in found)
    found = origins(HistGBRegressor(**SMALL, interaction_cst=[["a", "b"]]).fit(X, y))
    assert found and all(each == {0, 1} or each.isdisjoint({0, 1}) for each in found)
    assert not origins(HistGBRegressor(**SMALL, interaction_cst="pairwise").fit(X, y))


def test_no_fold_is_judged_on_rows_that_chose_its_formulas():
    model = HistGBRegressor(**SMALL, validation_fraction=PredefinedSplit([-1] * 3000 + [0] * 1000))
    y = TARGETS["ratio"].to_numpy()
    found = [
        features_of(model.fit(X, np.append(y[:3000], held_out))).derived[0].formulas
        for held_out in (y[3000:], TARGETS["three columns"][3000:])
    ]
    assert found[0] == found[1]
