"""`from_lightgbm` and `from_xgboost`. The importers are loaded on use, and the libraries never."""

import io
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from hgbt.estimators.storing import estimator_of
from hgbt.model.model import Fitted, Report

if TYPE_CHECKING:
    from hgbt.importers.assembly import Imported

SHARE_OBJECTIVES = "cross_entropy", "reg:logistic"  # of regression on targets from 0 to 1


def from_lightgbm(x: Any, *, categories: Mapping | None = None) -> Any:
    """Convert a LightGBM model to an estimator that predicts the same.

    Parameters
    ----------
    x : LGBMRegressor, LGBMClassifier, LGBMRanker, Booster, str or path-like
        A fitted model, or the path of a file that `save_model` wrote. A file needs no LightGBM.
    categories : dict, default=None
        For every category column of the training frame, by name or position, its categories in
        order. They replace those that the model stores.

    Returns
    -------
    model : HistGBRegressor, HistGBClassifier or HistGBRanker
        A fitted estimator, with the rounds that LightGBM predicts with.

    Raises
    ------
    ValueError
        If the file is truncated or damaged, or hgbt cannot predict as the model does.
    """
    from hgbt.importers.lightgbm_model import read_lightgbm

    content = None
    if not isinstance(x, str | os.PathLike):
        booster = x.booster_ if hasattr(type(x), "booster_") else x
        _check_booster(booster, "model_to_string", "LightGBM")
        content = booster.model_to_string().encode()  # up to its best round, as `predict` goes
    with _opened(x, content) as file:
        return _finish(read_lightgbm(file, categories), x)


def from_xgboost(x: Any, *, categories: Mapping | None = None, missing: float | None = None) -> Any:
    """Convert an XGBoost model to an estimator that predicts the same, up to float32's rounding.

    Parameters
    ----------
    x : XGBRegressor, XGBClassifier, XGBRanker, Booster, str or path-like
        A fitted model, or the path of a JSON or UBJSON file that `save_model` wrote. A file needs
        no XGBoost.
    categories : dict, default=None
        For every category column of the training frame, by name or position, its categories in
        order. They replace those that the model stores, as it does from XGBoost 3.1 on.
    missing : float, default=None
        The number that stands for a missing value, beside NaN. None takes an estimator's own; a
        booster or a file has none.

    Returns
    -------
    model : HistGBRegressor, HistGBClassifier or HistGBRanker
        A fitted estimator, with the rounds that XGBoost predicts with.

    Raises
    ------
    ValueError
        If the file is truncated or damaged, or hgbt cannot predict as the model does.
    """
    from hgbt.importers.xgboost_model import read_xgboost

    content, config, stops_at_best = None, "{}", None
    if not isinstance(x, str | os.PathLike):
        stops_at_best = hasattr(x, "get_booster")  # a booster predicts with all its rounds
        booster = x.get_booster() if stops_at_best else x
        _check_booster(booster, "save_raw", "XGBoost")
        content, config = booster.save_raw("ubj"), booster.save_config()
    if missing is None:
        missing = getattr(x, "missing", None)
    if not isinstance(missing, Real | None):
        raise ValueError(f"missing must be a number; got {missing!r}.")
    marker = np.nan if missing is None else float(missing)
    with _opened(x, content) as file:
        return _finish(read_xgboost(file, categories, marker, config, stops_at_best), x)


def _check_booster(booster: Any, method: str, library: str) -> None:
    if not hasattr(booster, method):
        raise TypeError(
            f"Expected an estimator or a Booster of {library}, or a path; got "
            f"{type(booster).__name__}. From a pipeline, pass the last step, and from a search, "
            "its best_estimator_."
        )


@contextmanager
def _opened(x: Any, content: bytes | None) -> Iterator[BinaryIO]:
    """Open the content or else the path, and say what an error is about."""
    subject = repr(os.fspath(x)) if content is None else f"the {type(x).__name__}"
    with open(x, "rb") if content is None else io.BytesIO(content) as file:
        try:
            with np.errstate(all="ignore"):  # the importers refuse what is not finite
                yield file
        except ValueError as error:
            raise ValueError(f"Cannot import {subject}: {error}.") from None


def _finish(imported: Imported, x: Any) -> Any:
    model, parameters, objective = imported
    classes = np.array(getattr(x, "classes_", ()))
    if model.classes is not None and classes.shape == model.classes.shape:
        model = replace(model, classes=classes)
    elif model.classes is not None and (objective in SHARE_OBJECTIVES or hasattr(x, "fit")):
        warnings.warn(
            f"Under the objective {objective!r}, the model becomes a classifier of the classes "
            f"0 to {len(model.classes) - 1}. Its probabilities come from predict_proba.",
            stacklevel=3,
        )
    report = Report(seed=0, chosen={}, history={}, stops_early=False, bundles=[])
    return estimator_of(Fitted(model, report), parameters)
