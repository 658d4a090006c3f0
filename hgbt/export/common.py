"""What both exports need: the numbers that they take as input, and a forest that reads those."""

from dataclasses import replace
from typing import Any

import numpy as np

from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.features import Inputs
from hgbt.model.forest import Forest
from hgbt.model.layers import in_layers
from hgbt.model.model import Model, ModelHolder, view_of
from hgbt.predict.linear import LinearPart


def encode(model: Model | ModelHolder, X: Any, *, for_onnx: bool = False) -> Array:
    """Turn X into the numbers that an exported model takes.

    Parameters
    ----------
    model : fitted HistGBRegressor, HistGBClassifier or HistGBRanker
        The model that was exported.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows, as `predict` takes them.
    for_onnx : bool, default=False
        Leave out the last columns, which an ONNX graph computes itself and does not read.

    Returns
    -------
    numbers : float64 ndarray of shape (n_samples, n_features) or wider
        A level becomes its place in `model.categories_`, and a time its seconds since 1970.
        A missing value becomes NaN, and a level that is not listed its `model.unlisted_codes_`.
        Derived features that the model uses, and its linear start, follow in further columns.
    """
    model = view_of(model).model
    source, layout = model.open(X), InputLayout(model)
    table = model.features.encode(source)
    inputs = Inputs(source, table, {})
    given, traced = (table.to_numpy(each, lone_team()) for each in (layout.given, layout.traced))
    columns = [*given, *(inputs.codes(*each) for each in layout.coded)]
    if not for_onnx:
        columns += [*traced]
        if (forest := in_layers(model.forest)).is_linear:
            linear = LinearPart(forest, table, 1)
            columns += [*linear.advance(forest.n_trees // forest.n_outputs, lone_team())]
    return np.column_stack(columns)


class InputLayout:
    """The columns of `encode`, of which the derived ones are only those that the forest uses:

    the user's | text scores | codes for statistics | other derived | linear start, by output
    ---------- what ONNX reads ---------------------  ---------- and what it computes -------
    """

    def __init__(self, model: Model) -> None:
        features, used = model.features, set(model.forest.used_columns.tolist())
        given, traced = list(range(features.schema.n_columns)), list[int]()
        self.model, self.traced_kinds, start = model, [], features.schema.n_columns
        for kind in features.derived:
            columns = range(start, start := start + len(kind.columns))
            if not used.isdisjoint(columns):
                (traced if kind.is_traceable else given).extend(columns)
                self.traced_kinds += [kind] * kind.is_traceable
        self.given, self.traced = np.array(given), np.array(traced, np.int64)
        coded = [each for kind in self.traced_kinds for each in kind.coded_columns.items()]
        self.coded = {each: place for place, each in enumerate(coded, len(given))}
        self.n_read = len(given) + len(coded)
        self.n_columns = self.n_read + len(traced)  # without the linear start's

    def derived_names(self) -> list[str]:
        features, n_own = self.model.features, self.model.features.schema.n_columns
        codes = [f"code({features.name_of(column)})" for column, _ in self.coded]
        names = [
            *map(features.name_of, self.given[n_own:]),
            *codes,
            *map(features.name_of, self.traced),
        ]
        n_linear = self.model.forest.n_outputs * self.model.forest.is_linear
        return names + [f"linear[{output}]" for output in range(n_linear)]

    def make_forest(self, format_name: str) -> Forest:
        """Return the trees in layers, on these columns, with the baseline moved into the first."""
        forest = in_layers(self.model.forest)
        if forest.has_linear_splits:
            raise ValueError(
                f"Cannot export to {format_name}: trees have linear terms in their leaves."
            )
        places = np.zeros(self.model.features.n_columns, np.int32)
        places[self.given] = np.arange(len(self.given))
        places[self.traced] = np.arange(self.n_read, self.n_columns)
        sizes = np.diff(forest.starts[: forest.n_outputs + 1])
        values = forest.nodes.value.copy()
        values[: sizes.sum()] += np.repeat(forest.baseline, sizes)
        return replace(
            forest,
            baseline=np.zeros(forest.n_outputs),
            nodes=forest.nodes._replace(value=values, column=places[forest.nodes.column]),
            terms=forest.terms._replace(column=places[forest.terms.column]),
        )
