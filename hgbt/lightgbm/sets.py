"""The arguments of LightGBM's `fit`, as sets of rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from hgbt.estimators.dispatch import is_distributed
from hgbt.jit.views import Array
from hgbt.model.model import TRAIN
from hgbt.table.checks import check_weights
from hgbt.table.labels import Labels
from hgbt.training.rows import Dataset
from hgbt.training.tasks.classification import Classification, as_labels

PER_SET = "names", "sample_weight", "class_weight", "init_score", "group"
UNBALANCED = "training rows"  # without scale_pos_weight, which LightGBM's metrics do not see


def list_classes(y: Any) -> list:
    task = Classification("log_loss", None, None, None)
    y = task.check_target(y, "y")
    classes = task.encode_target(y, Labels(np.empty((0, len(y)))), "y")[0].classes
    return np.asarray(classes).tolist()


def read_sets(
    arguments: Mapping[str, Any], found: Mapping[str, Any], classes: list
) -> tuple[Dataset, dict[str, Dataset], dict[str, str]]:
    """Return the training rows, the other sets, and the user's names for the sets to watch."""
    X, y, is_ranking = arguments["X"], arguments["y"], "group" in arguments
    if is_distributed(X):
        raise TypeError("hgbt.lightgbm takes rows in memory. On Dask, use hgbt's own estimators.")
    weights = _weigh(y, arguments["sample_weight"], found["class_weight"])
    balance = _find_balance(y, found, classes) if classes else None
    qid = _to_ids(arguments["group"], y, "group") if is_ranking else None
    given = Dataset(X, y, weights, _to_offset(arguments["init_score"], y), qid=qid)
    train = replace(given, sample_weight=_weigh(y, weights, balance)) if balance else given

    evals, names = dict[str, Dataset](), {}
    for place, (own_X, own_y) in enumerate(_list_pairs(arguments)):
        own = {name: _item(arguments.get(f"eval_{name}"), place) for name in PER_SET}
        if own_X is X and own_y is y:
            names[UNBALANCED if balance else TRAIN] = own["names"] or "training"
            evals |= {UNBALANCED: given} if balance else {}
            continue
        weights = _weigh(own_y, own["sample_weight"], own["class_weight"])
        offset = _to_offset(own["init_score"], own_y)
        offset = 0 if offset is None and train.offset is not None else offset
        qid = _to_ids(own["group"], own_y, "eval_group") if is_ranking else None
        key = f"eval_set[{place}]"
        evals[key] = Dataset(own_X, own_y, weights, offset, qid=qid, suffix=f" of {key}")
        names[key] = own["names"] or f"valid_{place}"
    return train, evals, names


def _list_pairs(arguments: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    pairs, X, y = arguments["eval_set"], arguments["eval_X"], arguments["eval_y"]
    if X is None and y is None:
        return [pairs] if isinstance(pairs, tuple) else list(pairs or ())
    if pairs is not None or X is None or y is None:
        raise ValueError("Give either eval_set, or both of eval_X and eval_y.")
    return list(zip(X, y, strict=True)) if isinstance(X, tuple) else [(X, y)]


def _item(values: Any, place: int) -> Any:
    if isinstance(values, Mapping):
        return values.get(place)
    values = [values] if isinstance(values, str) else values
    if not isinstance(values, list | tuple | None):
        raise TypeError(
            "An argument that begins with eval_ must be a list, with an item for each set."
        )
    return values[place] if values is not None and place < len(values) else None


def _weigh(y: Any, weights: Any, class_weight: Any) -> Any:
    if class_weight is None:
        return weights
    factors, weights = (
        compute_sample_weight(class_weight, as_labels(y)),
        check_weights(weights, len(y), "sample_weight"),
    )
    return factors if weights is None else factors * weights


def _find_balance(y: Any, found: Mapping[str, Any], classes: list) -> dict[Any, float]:
    factor, is_unbalanced = (
        found.get("scale_pos_weight", 1),
        found.get("is_unbalance"),
    )
    if factor == 1 and not is_unbalanced:
        return {}
    if len(classes) != 2 or (is_unbalanced and factor != 1):
        raise ValueError("Give scale_pos_weight or is_unbalance, and only for two classes.")
    if callable(found["loss"]):
        raise ValueError(
            "A function as objective must apply scale_pos_weight or is_unbalance itself."
        )
    if not is_unbalanced:
        return dict(zip(classes, (1, factor), strict=True))
    counts = {label: np.count_nonzero(as_labels(y) == label) for label in classes}
    return {label: max(counts.values()) / count for label, count in counts.items()}


def _to_ids(sizes: Any, y: Any, name: str) -> Array:
    if sizes is None or np.sum(sizes) != len(y):
        raise ValueError(f"{name} must hold the sizes of the queries, which add up to {len(y)}.")
    return np.repeat(np.arange(len(sizes)), np.asarray(sizes, np.intp))


def _to_offset(scores: Any, y: Any) -> Any:
    """LightGBM also takes the scores of several classes end to end."""
    is_flattened = np.ndim(scores) == 1 and len(scores) > len(y) and not len(scores) % len(y)
    return np.reshape(scores, (-1, len(y))).T if is_flattened else scores


def find_categoricals(arguments: Mapping[str, Any], found: Mapping[str, Any]) -> Any:
    given, names = (
        "auto" if arguments[name] is None else arguments[name]
        for name in ("categorical_feature", "feature_name")
    )
    if not isinstance(names, str) and len(names) != np.shape(arguments["X"])[1]:
        raise ValueError("feature_name needs a name for each column.")
    if isinstance(given, str):
        given = found.get("categorical_features", "auto") if given == "auto" else given
    if isinstance(given, str):
        if given in ("auto", ""):
            return "from_dtype"
        listed = given.removeprefix("name:").split(",")
        given = listed if given.startswith("name:") else map(int, listed)
    places = {} if isinstance(names, str) else {name: place for place, name in enumerate(names)}
    return [places.get(each, each) for each in given] or "from_dtype"


def list_coded_columns(X: Any) -> list[Any]:
    """List pandas' category columns of numbers that are not their own codes."""
    return [
        name
        for name, dtype in (X.dtypes.items() if hasattr(X, "select_dtypes") else ())
        if hasattr(dtype, "categories")
        and dtype.categories.dtype.kind in "iuf"
        and not np.array_equal(dtype.categories, range(len(dtype.categories)))
    ]


def unit_of_hessians(train: Dataset, parameters: Mapping[str, Any]) -> float:
    """Return what hgbt multiplies `min_hessian_leaf` by, and LightGBM does not."""
    weights, unit = check_weights(train.sample_weight, len(train.y), "sample_weight"), 1.0
    if (loss := parameters["loss"]) in ("poisson", "tweedie"):
        power = 1 if loss == "poisson" else parameters.get("tweedie_power", 1.5)
        unit = np.clip(np.average(np.ravel(train.y), weights=weights), 1e-100, 1) ** (2 - power)
    return float(
        unit if weights is None or not weights.any() else unit * weights[weights > 0].min()
    )
