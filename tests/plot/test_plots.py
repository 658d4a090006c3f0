import io
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from hgbt import HistGBClassifier, HistGBRegressor, plot
from hgbt.plot import diagram

NAMES = ["dist, km", "$x[0]<1$", r"$\broken{$ <b>&", "start_" + "long" * 60 + "_end"]


@pytest.fixture(autouse=True)
def headless():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 4)), columns=NAMES)
    X[NAMES[2]] = rng.choice(["$a$", "b, c", "d\x00"], len(X))
    y = X[NAMES[0]] + 2 * X[NAMES[1]] + 9 * (X[NAMES[2]] == "$a$") + X[NAMES[3]] / 2
    model = HistGBRegressor(learning_rate=0.5, early_stopping=True, n_jobs=1, random_state=0)
    return model.fit(X, y + rng.normal(size=len(X))), X


def svg_texts(ax):
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.StringIO(), format="svg")
    return [text.text for text in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def boxes(ax):
    return [text for text in ax.texts if text.get_bbox_patch()]


def test_names_stay_text(fitted):
    model, X = fitted
    for ax in plot.importances(model), plot.shap_summary(model, X), plot.tree(model, 4):
        drawn = "\n".join(filter(None, svg_texts(ax)))
        for name in [*NAMES[:3], "start_long", "long_end"]:
            assert name in drawn


@pytest.mark.parametrize("kind", ["gain", "split"])
def test_bars_are_the_largest_importances(fitted, kind):
    model, _ = fitted
    sizes = model.feature_importances_ if kind == "gain" else model.split_counts_
    given = plt.subplots()[1]
    assert plot.importances(model, kind=kind, max_features=2, ax=given) is given
    assert_allclose([bar.get_width() for bar in given.patches], np.sort(sizes)[:-3:-1])
    assert given.get_yticklabels()[0].get_text()[:9] == NAMES[sizes.argmax()][:9]


def test_learning_curves_mark_the_best_round(fitted):
    model, _ = fitted
    training, validation, best = plot.learning_curves(model).lines
    assert_array_equal(training.get_ydata(), -model.train_score_)
    assert_array_equal(validation.get_ydata(), -model.validation_score_)
    assert best.get_xdata()[0] == model.n_iter_ < len(model.train_score_) - 1


def test_the_summary_has_a_dot_for_each_value(fitted):
    _, X = fitted
    X = X[:200]
    model = HistGBClassifier(max_iter=5, n_jobs=1).fit(X, X[NAMES[2]])
    ax = plot.shap_summary(model, X, output=1, max_features=1)
    dots = ax.collections[0]
    assert_array_equal(np.sort(dots.get_offsets()[:, 0]), np.sort(model.shap_values(X)[:, 2, 1]))
    assert ax.get_xlabel().endswith("class b, c")
    ax = plot.shap_summary(model, X, max_features=1, max_rows=50)
    assert len(ax.collections[0].get_offsets()) == 50


def test_255_leaves_fit_the_figure_and_do_not_overlap(fitted):
    _, X = fitted
    model = HistGBRegressor(max_iter=1, max_leaf_nodes=255, min_samples_leaf=2, n_jobs=1)
    ax = plot.tree(model.fit(X, X[NAMES[1]] * X[NAMES[3]]))
    extents = np.array([text.get_window_extent().extents for text in boxes(ax)])
    assert len(extents) == 509
    assert (extents[1:, 3] < extents[:-1, 1]).all()
    assert (extents > 0).all() and (extents[:, 2:] < ax.figure.bbox.max).all()
    cut = [text.get_text() for text in boxes(plot.tree(model, max_depth=1))]
    assert sum(int(text.split()[0]) if "leaves" in text else 1 for text in cut[::2]) == 255


@pytest.mark.parametrize(
    ("low", "high", "rule"),
    [
        (1_700_000_029, 1_700_000_030, "x ≤ 1700000029.5"),
        (1e-49, 2e-49, "x ≤ 1.5e-49"),
        (1.0, np.nan, "x is not missing"),
        (pd.Timestamp("2024-03-01"), pd.Timestamp("2024-03-03"), "x ≤ 2024-03-02"),
        (pd.Timedelta("1min"), pd.Timedelta("3min"), "x ≤ 120 s"),
        ("$a$", "b, c", ("x in {$a$}", 'x in {"b, c"} or missing')),
    ],
)
def test_rules_are_in_the_users_terms(low, high, rule):
    X = pd.DataFrame({"x": [low] * 40 + [high] * 60})
    model = HistGBRegressor(max_iter=1, learning_rate=1).fit(X, [0] * 40 + [1] * 60)
    above, found, below = (text.get_text() for text in boxes(plot.tree(model)))
    assert found in (rule if isinstance(rule, tuple) else [rule])
    assert {above[-5:], below[-5:]} == {"(40%)", "(60%)"}


def test_a_model_without_splits_or_scores():
    X = np.zeros((30, 2))
    model = HistGBRegressor(max_iter=1).fit(X, np.ones(30))
    assert len(boxes(plot.tree(model))) == 1
    assert "x1" in svg_texts(plot.importances(model))
    with pytest.raises(ValueError, match="no splits"):
        plot.shap_summary(model, X)
    with pytest.raises(ValueError, match="early_stopping=True"):
        plot.learning_curves(model)


def test_bad_arguments_are_refused_before_a_figure_is_made(fitted, monkeypatch):
    model, X = fitted
    monkeypatch.setattr(diagram, "MOST_LINES", 15)
    for error, message, call in [
        (NotFittedError, "not fitted", lambda: plot.tree(HistGBRegressor())),
        (TypeError, "last step", lambda: plot.importances(make_pipeline(model))),
        (ValueError, "kind", lambda: plot.importances(model, kind="cover")),
        (ValueError, "max_features", lambda: plot.importances(model, max_features=0)),
        (ValueError, "index", lambda: plot.tree(model, model.n_iter_)),
        (ValueError, "lower max_depth", lambda: plot.tree(model)),
        (ValueError, "output", lambda: plot.shap_summary(model, X, output=1)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not plt.get_fignums()


def test_a_model_with_searched_rounds_and_target_statistics():
    rng = np.random.default_rng(0)
    codes = rng.integers(150, size=1500)
    X = pd.DataFrame({"shop": codes.astype(str), "size": rng.normal(size=1500)})
    model = HistGBRegressor(max_iter="auto", learning_rate=0.5, target_statistics=True, n_jobs=1)
    model.fit(X, rng.normal(size=150)[codes] + X["size"] + rng.normal(size=1500))
    validation, _ = plot.learning_curves(model).lines
    assert_array_equal(validation.get_ydata(), -model.validation_score_)
    assert any(text.get_text().startswith("mean(shop) ≤") for text in boxes(plot.tree(model)))
    for ax in plot.importances(model), plot.shap_summary(model, X):
        assert {label.get_text() for label in ax.get_yticklabels()} == {"shop", "size"}
