"""The few places at which tests reach past an estimator, into the engine."""

from dataclasses import replace

from sklearn.base import clone

from hgbt.estimators.base import make_config
from hgbt.estimators.fitted import fitted_attributes
from hgbt.model.model import Fitted
from hgbt.training.fit import Context, fit
from hgbt.training.rows import Dataset


def model_of(estimator):
    return estimator._fitted_model


def report_of(estimator):
    return estimator._fit_report


def forest_of(estimator):
    return estimator._fitted_model.forest


def features_of(estimator):
    return estimator._fitted_model.features


def with_model(estimator, **parts):
    """Return a fitted estimator with some parts of its model replaced."""
    return _holding(
        estimator, Fitted(replace(estimator._fitted_model, **parts), estimator._fit_report)
    )


def fit_in(estimator, X, y, *, evals={}, metrics={}, context={}, **arguments):  # noqa: B006
    """Fit a clone in a `Context` of these fields. `evals` holds the (X, y) of each named set."""
    config = make_config(estimator)
    config = replace(config, metrics={**metrics, **config.metrics})
    sets = {name: Dataset(*rows) for name, rows in evals.items()}
    return _holding(estimator, fit(config, Dataset(X, y, **arguments), sets, Context(**context)))


def _holding(estimator, fitted):
    estimator = clone(estimator)
    vars(estimator).update(fitted_attributes(fitted))
    return estimator
