"""What a model of a messy table is held to, and how it is judged on the new rows."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import hgbt

QUERY_ROWS = 20
PEER_LEVELS = 255
PEER_LOSSES = {"huber": "absolute_error", "tweedie": "poisson", "lambdarank": "squared_error"}


def predict(model, X, table, **arguments):
    model.fit(X[: table.n_rows], table.y[: table.n_rows], **arguments)
    return getattr(model, "predict_proba", model.predict)(X[table.n_rows :])


def by_hgbt(table, parameters, dropped=()):
    X, parameters = table.X.drop(columns=list(dropped)), parameters | {"random_state": 0}
    if table.loss == "lambdarank":
        qid = np.arange(table.n_rows) // QUERY_ROWS
        return predict(hgbt.HistGBRanker(**parameters), X, table, qid=qid)
    kind = hgbt.HistGBClassifier if table.loss == "log_loss" else hgbt.HistGBRegressor
    return predict(kind(table.loss, **parameters), X, table)


def by_constant(table):
    y, n_new = table.y[: table.n_rows], len(table.y) - table.n_rows
    if table.loss == "log_loss":
        return np.tile(np.bincount(y) / len(y), (n_new, 1))
    return np.full(n_new, np.median(y) if table.loss in ("absolute_error", "huber") else y.mean())


def by_scikit_learn(table):
    """It gets the table tidied, with as many of each column's levels as it can take."""
    X = table.X.assign(**table.tidy)
    for name in X.select_dtypes(exclude="number"):
        levels = X[name][: table.n_rows].value_counts().index[:PEER_LEVELS]
        X[name] = pd.Categorical(X[name].where(X[name].isin(levels)), levels)
    is_classes = table.loss == "log_loss"
    kind = HistGradientBoostingClassifier if is_classes else HistGradientBoostingRegressor
    return predict(kind(PEER_LOSSES.get(table.loss, table.loss), random_state=0), X, table)


def losses(table, predicted):
    """Return the loss of each new query or customer, or else of each new row."""
    y = table.y[table.n_rows :]
    if table.loss == "lambdarank":
        return 1 - ndcg(y.reshape(-1, QUERY_ROWS), predicted.reshape(-1, QUERY_ROWS))
    if table.loss == "log_loss":
        each = -np.log(np.maximum(predicted[np.arange(len(y)), y.astype(int)], 1e-15))
    elif table.loss == "tweedie":
        each = 4 * (np.sqrt(y) - np.sqrt(predicted)) ** 2 / np.sqrt(predicted)
    elif table.loss == "poisson":
        each = 2 * (y * np.log(np.maximum(y, 1) / predicted) - y + predicted)
    else:
        each = np.abs(y - predicted) ** (2 if table.loss == "squared_error" else 1)
    if table.units is None:
        return each
    return np.bincount(table.units[table.n_rows :] - table.units[table.n_rows], each)


def ndcg(labels, scores):
    gains, discounts = 2**labels - 1, 1 / np.log2(2 + np.arange(QUERY_ROWS))
    found = np.take_along_axis(gains, np.argsort(-scores, kind="stable"), axis=1) @ discounts
    ideal = -np.sort(-gains) @ discounts
    return np.divide(found, ideal, np.ones(len(ideal)), where=ideal > 0)


def compare(table, parameters):
    """Return, by rival, the share by which hgbt's loss exceeds its own, and what noise allows.

    That is 1%, two standard errors of the difference on the new rows, and for the luck of training
    one standard error of the rival's loss on as many rows as training had.
    """
    ours = losses(table, by_hgbt(table, parameters))
    unstopped = parameters | {"early_stopping": False, "max_iter": 100, "learning_rate": 0.1}
    rivals = {
        "a constant": by_constant(table),
        "no early stopping": by_hgbt(table, unstopped),
        "HistGradientBoosting": by_scikit_learn(table),
    }
    if table.nuisances:
        rivals["no nuisance columns"] = by_hgbt(table, parameters, table.nuisances)
    found = {}
    for name, predicted in rivals.items():
        theirs = losses(table, predicted)
        excess = (ours - theirs) / theirs.mean()
        luck = theirs.std() / theirs.mean() * np.sqrt(len(table.y) / table.n_rows - 1)
        found[name] = excess.mean(), 0.01 + (2 * excess.std() + luck) / np.sqrt(len(excess))
    return found
