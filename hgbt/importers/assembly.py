"""What both importers end with: a checked `Model`, and the parameters of an estimator for it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hgbt.model.features import Features
from hgbt.model.forest import Forest
from hgbt.model.invariants import check_model, check_schema
from hgbt.model.layers import in_layers
from hgbt.model.link import Link
from hgbt.model.model import Model
from hgbt.model.side_inputs import SideInputs
from hgbt.model.stored import require
from hgbt.table.schema import Schema


class Objective(NamedTuple):
    task: str
    link: str
    loss: str | None  # hgbt's, if it has the same one


class Imported(NamedTuple):
    model: Model
    parameters: dict[str, Any]
    objective: str  # in the other library's words


def find_objective(known: dict[str, Objective], name: str) -> Objective:
    if name not in known:
        raise ValueError(
            f"hgbt cannot predict as its objective {name[:50]!r} does. It can for "
            f"{', '.join(known)}"
        )
    return known[name]


def assemble(
    name: str,
    objective: Objective,
    schema: Schema,
    forest: Forest,
    link: Link,
    parameters: dict[str, Any],
) -> Imported:
    if link.name == "softmax" and forest.n_outputs == 2:
        forest, link = _to_log_odds(forest), Link("logit")
    numbers = forest.baseline, forest.nodes.value, forest.nodes.weight, forest.vectors
    require(all(np.isfinite(each).all() for each in numbers), "a score or a weight is not finite")
    is_classifier = objective.task == "classification"
    classes = np.arange(max(2, forest.n_outputs)) if is_classifier else None
    model = Model(objective.task, Features(schema), forest, link, classes, SideInputs())
    check_schema(schema)
    check_model(model)
    # No parameter accepts the note, so `fit` shows it instead of going on with another loss.
    note = f"<hgbt has no loss like {name}; choose one with set_params>"
    shared = {"loss": objective.loss or note, "max_iter": forest.n_rounds, "early_stopping": False}
    if schema.unordered_columns:
        shared["categorical_features"] = schema.unordered_columns
    return Imported(model, shared | parameters, name)


def _to_log_odds(forest: Forest) -> Forest:
    """The softmax of two scores is the logistic function of the second less the first."""
    forest = in_layers(forest)
    signs = np.where(forest.outputs == 0, -1.0, 1.0)[forest.tree_of_node]
    return replace(
        forest,
        baseline=np.diff(forest.baseline),
        outputs=np.zeros_like(forest.outputs),
        nodes=forest.nodes._replace(value=signs * forest.nodes.value),
        vectors=np.empty((0, 1)),
        terms=forest.terms._replace(slope=signs[forest.terms.node] * forest.terms.slope),
    )
