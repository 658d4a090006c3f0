"""What both exports need: the numbers that they take as input, and a forest with no baseline."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.predict.walk import used_columns


def encode(model: Any, X: Any) -> Array:
    """Turn X into the numbers that an exported model takes.

    Parameters
    ----------
    model : fitted HistGBRegressor, HistGBClassifier or HistGBRanker
        The model that was exported.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows, as `predict` takes them.

    Returns
    -------
    numbers : float64 ndarray of shape (n_samples, n_features)
        A level becomes its place in `model.categories_`, and a time its seconds since 1970.
        A missing value becomes NaN, and a level that is not listed its `model.unlisted_codes_`.
    """
    _check_model(model)
    table = model._schema.encode(model._open(X))
    return np.ascontiguousarray(table.to_numpy(np.arange(model._schema.n_columns), lone_team()).T)


def forest_to_export(model: Any, format_name: str) -> Forest:
    """Return the model's trees, with the baseline moved into the first round."""
    _check_model(model)
    forest, schema = model._forest, model._schema
    if (used_columns(forest) >= schema.n_columns).any():
        raise ValueError(
            f"Cannot export to {format_name}: the model splits on statistics of its categorical "
            "columns, and the format's trees split only on the columns themselves. Fit it with "
            "target_statistics=False."
        )
    sizes = np.diff(forest.starts[: forest.n_outputs + 1])
    values = forest.nodes.value.copy()
    values[: sizes.sum()] += np.repeat(forest.baseline, sizes)
    nodes = forest.nodes._replace(value=values)
    return Forest(np.zeros(forest.n_outputs), forest.starts, nodes, forest.levels)


def takes_offset(model: Any) -> bool:
    return model._needs_offset or "offset" in model._side_columns


def _check_model(model: Any) -> None:
    if not hasattr(model, "_fitted_state"):
        raise TypeError(
            f"Expected an hgbt estimator; got {type(model).__name__}. From a pipeline, pass the "
            "last step, and from a search, its best_estimator_."
        )
    check_is_fitted(model)
