"""What both exports need: the numbers that they take as input, and a forest with no baseline."""

from dataclasses import replace
from typing import Any

import numpy as np

from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.model.model import Model, ModelHolder, view_of


def encode(model: Model | ModelHolder, X: Any) -> Array:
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
    model = view_of(model).model
    schema = model.features.schema
    table = model.features.encode(model.open(X))
    return np.ascontiguousarray(table.to_numpy(np.arange(schema.n_columns), lone_team()).T)


def forest_to_export(model: Model, format_name: str) -> Forest:
    """Return the model's trees in layers, with the baseline moved into the first."""
    forest = in_layers(model.forest)
    if forest.is_linear:
        raise ValueError(f"Cannot export to {format_name}: the model's leaves have linear terms.")
    if (forest.used_columns >= model.features.schema.n_columns).any():
        raise ValueError(
            f"Cannot export to {format_name}: the model splits on statistics of its categorical "
            "columns, and the format's trees split only on the columns themselves. Fit it with "
            "target_statistics=False."
        )
    sizes = np.diff(forest.starts[: forest.n_outputs + 1])
    values = forest.nodes.value.copy()
    values[: sizes.sum()] += np.repeat(forest.baseline, sizes)
    nodes = forest.nodes._replace(value=values)
    return replace(forest, baseline=np.zeros(forest.n_outputs), nodes=nodes)
