import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

from hgbt import HistGBClassifier, HistGBRegressor, plot
from tests.explain.shops import QUICK, shops

ODD = r"$\broken{$"


@pytest.fixture(autouse=True)
def headless():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def classes():
    X, y = shops()
    X = X.drop(columns="review")
    return HistGBClassifier(**QUICK).fit(X, pd.qcut(y, 3, labels=list("abc")).astype(str)), X


@pytest.fixture(scope="module")
def rates():
    X, y = shops()
    X = X.drop(columns="review").rename(columns={"price": ODD})
    model = HistGBRegressor("poisson", interaction_cst="no_interactions", **QUICK)
    return model.set_params(max_iter=40, learning_rate=0.5).fit(X, np.exp(y / 8))


def texts(figure):
    figure.draw_without_rendering()
    return {each.get_text() for each in figure.findobj(matplotlib.text.Text)}


def test_dependence_on_one_column(classes):
    model, _ = classes
    ax = plot.partial_dependence(model, "price", grid=[3, None, 1, np.inf, 8], output=2)
    assert_array_equal(ax.lines[0].get_xdata(), [1, 3, 8])
    expected = model.partial_dependence("price", grid=[1, 3, 8]).values[:, 2]
    assert_array_equal(ax.lines[0].get_ydata(), expected)
    assert {"price", "Mean raw score of class c"} < texts(ax.figure)
    assert {"Lima", ODD} < texts(plot.partial_dependence(model, "city").figure)
    assert "Mar" in texts(plot.partial_dependence(model, "at").figure)
    with pytest.raises(ValueError, match="output must be an int from 0 to 2"):
        plot.partial_dependence(model, "price", output=3)
    with pytest.raises(ValueError, match="no finite value"):
        plot.partial_dependence(model, "price", grid=[None])


def test_dependence_on_two_columns(rates):
    ax = plot.partial_dependence(rates, [ODD, "city"])
    expected = rates.partial_dependence([ODD, "city"]).values
    assert_array_equal(ax.collections[0].get_array(), expected.T)
    assert {ODD, "Oslo"} < texts(ax.figure)
    ax = plot.partial_dependence(rates, ["shop", "at"])
    assert len(ax.get_xticks()) == 30
    assert any(text.startswith("shop (30 of") for text in texts(ax.figure))


def test_shape_functions(rates):
    axes = plot.shape_functions(rates)
    assert len(axes) == len(axes[0].figure.axes) == 7
    assert {"Relativity", ODD, "wait (seconds)"} < texts(axes[0].figure)
    (ax,) = plot.shape_functions(rates, ODD, ax=plt.subplots()[1])
    function, (line, _, if_missing) = rates.shape_functions().functions[ODD], ax.lines
    assert_allclose(line.get_ydata(), np.exp(function(line.get_xdata())))
    assert_allclose(if_missing.get_ydata()[0], np.exp(function([None])))
    with pytest.raises(ValueError, match="7 columns to draw"):
        plot.shape_functions(rates, ax=ax)


def test_shape_functions_need_an_additive_model(classes):
    with pytest.raises(ValueError, match="not additive"):
        plot.shape_functions(classes[0])


@pytest.mark.parametrize("n_rows", [1, 3, 7, 20])  # as many as there are classes, or columns
def test_an_explanation_adds_up_and_slices_by_name(classes, n_rows):
    model, X = classes
    found = model.shap_explanation(X[:n_rows], background=X[50:60])
    assert_allclose(found.values.sum(1) + found.base_values, model.decision_function(X[:n_rows]))
    assert_array_equal(found[:, :, "b"].values, found.values[:, :, 1])
    assert_array_equal(found[:, :, 1].base_values, found.base_values[:, 1])
    assert_array_equal(found[:, "size", 1].display_data, X["size"][:n_rows])
    assert_array_equal(found[0, :, 2].values, found.values[0, :, 2])


@pytest.mark.parametrize("n_rows", [1, 3, 5])
def test_an_explanation_of_plain_numbers(n_rows):
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = HistGBRegressor(**QUICK).fit(X, X[:, 0])
    found = model.shap_explanation(X[:n_rows])
    assert_array_equal(found[:, "x1"].data, X[:n_rows, 1])
    assert found[0].base_values + found[0].values.sum() == pytest.approx(model.predict(X)[0])
    shap.plots.waterfall(found[0], show=False)
    assert any(text.endswith(" = x0") for text in texts(plt.gcf()))


SHAP_PLOTS = {
    "bar": (lambda found: shap.plots.bar(found, show=False), "city"),
    "bar of a row": (lambda found: shap.plots.bar(found[1], show=False), "s50 "),
    "beeswarm": (lambda found: shap.plots.beeswarm(found, show=False), "at"),
    "violin": (lambda found: shap.plots.violin(found, show=False), "shop"),
    "waterfall": (lambda found: shap.plots.waterfall(found[1], show=False), "2024-0"),
    "scatter": (lambda found: shap.plots.scatter(found[:, "city"], found, show=False), "Lima"),
    "dates": (lambda found: shap.plots.scatter(found[:, "at"], show=False), "2.024e3"),
    "heatmap": (lambda found: shap.plots.heatmap(found, show=False), "size"),
    "force": (lambda found: shap.plots.force(found[1], matplotlib=True, show=False), "price = "),
    "decision": (
        lambda found: shap.plots.decision(
            found.base_values[0], found.values, found.data, found.feature_names, show=False
        ),
        "wait",
    ),
}


@pytest.mark.parametrize("name", SHAP_PLOTS)
def test_shaps_plots_take_an_explanation(classes, name):
    model, X = classes
    draw, expected = SHAP_PLOTS[name]
    draw(model.shap_explanation(X[:40])[:, :, 1])
    assert any(expected in text for text in texts(plt.gcf()))


def test_shaps_page_of_many_rows(classes):
    model, X = classes
    shap.save_html(page := io.StringIO(), shap.plots.force(model.shap_explanation(X[:9])[:, :, 0]))
    assert '"value": "Lima"' in page.getvalue()
