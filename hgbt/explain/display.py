"""The user's rows as the shap package's plots need them: numbers to draw, and labels to print."""

import numpy as np

from hgbt.explain.grids import as_users
from hgbt.jit.team import lone_team
from hgbt.jit.views import Array
from hgbt.model.dates import YEAR
from hgbt.model.link import DISTRIBUTIONS
from hgbt.model.model import Model
from hgbt.table.columns import Column, is_missing
from hgbt.table.levels import Levels
from hgbt.table.schema import Schema
from hgbt.table.sources import Source
from hgbt.table.table import Table

MISSING = "missing"


class Year(float):
    """A year with its fraction, which prints as its date.

    As a string, every date would get a tick of its own in a scatter plot.
    """

    text: str

    def __str__(self) -> str:
        return self.text


def describe_rows(schema: Schema, source: Source, table: Table) -> tuple[Array, Array | None]:
    """Return an explanation's `data` and its `display_data`, which plain numbers do without."""
    numbers = table.to_numpy(np.arange(schema.n_columns), lone_team()).T
    labels = {}
    for index in [*schema.levels, *schema.ignored]:
        column = source.column(index)
        if index in schema.ignored and column.kind == "number":
            numbers[:, index] = column.to_numbers()
        else:
            numbers[:, index], labels[index] = _rank_levels(column, schema.levels.get(index))
    for index, kind in schema.times.items():
        if kind == "time":
            dates = np.datetime_as_string(as_users(schema, index, numbers[:, index]), "auto")
            numbers[:, index] = 1970 + numbers[:, index] / YEAR
            labels[index] = np.fromiter(
                map(_year, numbers[:, index], dates.tolist(), strict=True), object
            )
    display = numbers.astype(object) if labels else None
    for index, own in labels.items():
        assert display is not None
        display[:, index] = own
    return np.where(np.isinf(numbers), np.nan, numbers), display


def name_outputs(model: Model) -> list[str]:
    if model.link.quantiles:
        return [f"quantile {each:g}" for each in model.link.quantiles]
    if model.link.family in DISTRIBUTIONS:
        return ["mean", "spread"]
    if model.classes is not None:
        return [str(each) for each in model.classes]
    return [f"output {each}" for each in range(model.forest.n_outputs)]


def _rank_levels(column: Column, known: Levels | None) -> tuple[Array, Array]:
    """Number the levels that occur, in the model's order. New ones follow, and missing is last."""
    places, levels = column.to_levels()
    codes = {} if known is None else known.codes
    shown = levels if column.distinct is None else column.distinct
    if column.distinct is None and column.kind == "time":
        shown = [each if each is None else np.datetime64(int(each), "s").item() for each in levels]
    texts = np.array([*map(_label, shown), MISSING], object)
    keys = [np.inf if each is None else codes.get(each, len(codes)) for each in [*levels, None]]
    used = sorted(np.unique(places).tolist(), key=keys.__getitem__)
    ranks = {text: rank for rank, text in enumerate(dict.fromkeys(texts[used]))}
    return np.array([ranks.get(text, np.nan) for text in texts])[places], texts[places]


def _label(level: object) -> str:
    text = MISSING if is_missing(level) else str(level)
    if text.count("$") > 1:  # which would be drawn as a formula
        text = text.replace("$", r"\$")
    return text + " " * text.endswith("0")  # shap's bar plot would print "A100" as "A1"


def _year(number: float, date: str) -> Year:
    year = Year(number)
    year.text = MISSING if date == "NaT" else date
    return year
