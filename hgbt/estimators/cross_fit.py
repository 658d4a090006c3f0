"""Cross-validation that keeps its models, their curves and their predictions."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.callback import with_callbacks
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, StratifiedGroupKFold, check_cv

from hgbt.estimators.base import BaseHistGB, make_config
from hgbt.estimators.callbacks import ScikitLearnCallbacks, progress_bar
from hgbt.estimators.dispatch import is_distributed
from hgbt.estimators.sets import gather_sets
from hgbt.jit.views import Array
from hgbt.model.model import TRAIN, VALIDATION, Fitted
from hgbt.model.side_inputs import read_ids
from hgbt.predict.models import predict
from hgbt.table.checks import check_length
from hgbt.table.queries import encode_qid
from hgbt.table.sources import Source, find_column, open_source
from hgbt.training.automatic import FOLD_SHARE
from hgbt.training.config import Config
from hgbt.training.fit import Context, fit
from hgbt.training.folds import can_share_bins, fit_folds
from hgbt.training.plan import HELD_OUT
from hgbt.training.rows import Dataset
from hgbt.training.splits import Split, is_splitter

INNER_FOLDS = 3


class CrossFit(NamedTuple):
    predictions: Array
    estimators: list[Any]
    history: dict[str, dict[str, Array]]


def cross_fit(
    model: BaseHistGB,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    qid: Any = None,
    loss_data: Any = None,
    return_train_score: bool = False,
) -> CrossFit:
    """Fit a copy of a model on each fold. The rows are binned once, and the folds grow in step.

    With `early_stopping=True` or `max_iter="auto"`, all folds keep the round of the best mean
    score. An ensemble, or a model with features that are learned from y, is instead fitted on each
    fold as `fit` would, so that nothing leaks from the held-out rows.

    Parameters
    ----------
    model : HistGBRegressor, HistGBClassifier or HistGBRanker
        It is left as it is. Its callbacks see each round.
    X, y, sample_weight, offset, groups, qid, loss_data : as in `fit`
    cv : int, splitter or list of splits, default=5
        As in scikit-learn's `cross_val_predict`. A number of folds keeps groups or queries whole.
    return_train_score : bool, default=False
        Also record the curves of the training rows.

    Returns
    -------
    predictions : ndarray
        Each row's prediction, or class probabilities, from the folds that held it out; else NaN.
    estimators : list
        The fitted model of each fold, with its own `history_`.
    history : dict
        `history["validation"][metric]` is the folds' mean at the baseline and after each round.
    """
    if not isinstance(model, BaseHistGB) or is_distributed(X):
        raise TypeError("cross_fit takes an hgbt estimator and rows in memory.")
    model, source = clone(model), open_source(X)
    train = Dataset(X, y, sample_weight, offset, groups, qid, loss_data=loss_data)
    config = make_config(model)
    gather_sets(model, train, Dataset(None, None), None)
    config = replace(config, task=config.task.reading(y))
    train = replace(train, y=config.task.check_target(y, "y"))
    splits = _split(model, cv, train, source)
    results = _fit_all(model, config, train, source, splits, return_train_score)
    estimators = [clone(model) for _ in results]
    for estimator, fitted in zip(estimators, results, strict=True):
        estimator._keep(fitted)
    predictions = _predict_held_out(results, splits, train, source, model.n_jobs)
    return CrossFit(predictions, estimators, _mean_history([each.history_ for each in estimators]))


@with_callbacks
def _fit_all(
    model: BaseHistGB,
    config: Config,
    train: Dataset,
    source: Source,
    splits: list[Split],
    watches_train: bool,
) -> list[Fitted]:
    with ExitStack() as stack:
        callbacks = [stack.enter_context(progress_bar("cross_fit"))] if model.verbose else []
        if theirs := ScikitLearnCallbacks.of(model, train):
            callbacks.append(theirs.watch)
        context = Context(callbacks=callbacks, watches_train=watches_train)
        if can_share_bins(config):
            results = fit_folds(config, train, splits, context)
        else:
            results = [_fit_apart(config, train, source, split, context) for split in splits]
    if theirs:
        model._keep(results[0])
        theirs.end_fit()
    return results


def _split(model: BaseHistGB, cv: Any, train: Dataset, source: Source) -> list[Split]:
    for name, values in vars(train).items():
        if name not in ("X", "suffix") and np.ndim(values):
            check_length(np.asarray(values), source.n_rows, name)
    units, has_classes = train.groups, is_classifier(model) and train.y.ndim == 1
    if model._task.name != "ranking" and train.qid is not None:
        raise ValueError("qid is for the ranker; pass groups to keep rows together.")
    if units is None and model._task.name == "ranking":
        units, column = train.qid, vars(model)["qid_column"]
        if units is None and column is None:
            raise ValueError("cross_fit needs qid, or the ranker's qid_column.")
        units = (
            read_ids(source, find_column(source, column, "qid_column")) if units is None else units
        )
    units = None if units is None else encode_qid(units, source.n_rows, "groups")
    if isinstance(cv, Integral) and units is not None:
        cv = (StratifiedGroupKFold if has_classes else GroupKFold)(cv)
    splitter, numbers = (
        check_cv(cv, train.y, classifier=has_classes),
        np.arange(source.n_rows),
    )
    X = train.X if hasattr(train.X, "shape") else numbers
    splits = [(numbers[kept], numbers[held]) for kept, held in splitter.split(X, train.y, units)]
    if not splits:
        raise ValueError("cv gave no splits.")
    return splits


def _take(given: Dataset, source: Source, rows: Array) -> Dataset:
    arrays = {name: each for name, each in vars(given).items() if name != "X" and np.ndim(each)}
    taken: dict[str, Any] = {name: np.asarray(each)[rows] for name, each in arrays.items()}
    return replace(given, X=source.take(rows), **taken)


def _fit_apart(
    config: Config, train: Dataset, source: Source, split: Split, context: Context
) -> Fitted:
    kept, held = (_take(train, source, rows) for rows in split)
    if kept.groups is not None and not is_splitter(config.parameters["validation_fraction"]):
        inner = GroupShuffleSplit(INNER_FOLDS, test_size=FOLD_SHARE, random_state=config.seed)
        config = config.with_values(validation_fraction=inner)
    if config.task.name == "classification" and held.y.ndim == 1:
        # The fold's model has no loss for a class that it lacks.
        weights = 1 if held.sample_weight is None else held.sample_weight
        held = replace(held, sample_weight=np.isin(held.y, kept.y) * weights)
    model, report = fit(config, kept, {HELD_OUT: held}, context)
    history = {TRAIN: report.history[TRAIN]} if context.watches_train else {}
    return Fitted(model, replace(report, history=history | {VALIDATION: report.history[HELD_OUT]}))


def _predict_held_out(
    results: Sequence[Fitted],
    splits: Sequence[Split],
    train: Dataset,
    source: Source,
    n_jobs: int | None,
) -> Array:
    classes = (
        np.unique(np.concatenate([each.model.classes for each in results]))
        if results[0].model.classes is not None
        else None
    )
    totals, counts = None, np.zeros(source.n_rows)
    for (model, _), (_, held) in zip(results, splits, strict=True):
        rows = _take(replace(train, y=None), source, held)
        found = predict(model, model.open(rows.X), rows.offset, n_jobs=n_jobs)
        if classes is not None and model.classes is not None:  # a fold may lack a rare one
            found = found @ (model.classes[:, None] == classes)
        totals = np.zeros((source.n_rows, *found.shape[1:])) if totals is None else totals
        totals[held] += found
        counts[held] += 1
    assert totals is not None
    return (totals.T / np.where(counts, counts, np.nan)).T


def _mean_history(histories: list[dict[str, dict[str, Array]]]) -> dict[str, dict[str, Array]]:
    """A fold that has ended keeps its last value."""

    def mean(curves: list[Array]) -> Array:
        length = max(map(len, curves))
        return np.mean([np.pad(each, (0, length - len(each)), "edge") for each in curves], axis=0)

    return {
        name: {metric: mean([each[name][metric] for each in histories]) for metric in series}
        for name, series in histories[0].items()
    }
