"""What `speed.py` fits: generated and public tables, with parameters in hgbt's names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import public_data
from scipy import sparse

TEST_ROWS = 100_000


@dataclass
class Case:
    load: Callable  # returns X_train, X_test, y_train, y_test
    parameters: dict = field(default_factory=dict)
    is_regression: bool = False
    is_weighted: bool = False
    n_threads: int = 2


def signal(X):
    slopes = np.random.default_rng(1).standard_normal(X.shape[1]) / np.sqrt(
        1 + np.arange(X.shape[1])
    )
    bends = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) * X[:, 3] + np.abs(X[:, 4]) - 0.8
    return X @ slopes.astype(X.dtype) + bends


def generated(n_rows, n_features, target=2, hold=None, missing=0.0, dtype=np.float32):
    """`target` is a number of classes, "real", "count" or "positive"; `hold` converts X."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + TEST_ROWS, n_features), dtype=dtype)
    z = signal(X)
    if target == "count":
        y = rng.poisson(np.exp(z / 4))
    elif target == "positive":
        y = rng.gamma(2, np.exp(z / 4))
    else:
        y = z + rng.logistic(size=len(z))
        if target != "real":
            y = np.searchsorted(np.quantile(y, np.arange(1, target) / target), y)
    if missing:
        X[rng.random(X.shape) < missing] = np.nan
    hold = hold or np.asarray
    return hold(X[:n_rows]), hold(X[n_rows:]), y[:n_rows], y[n_rows:]


def one_hot(n_rows, n_variables, n_levels, is_dense=False):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(2, n_levels + 2)
    codes = rng.choice(n_levels, (n_rows + TEST_ROWS, n_variables), p=shares / shares.sum())
    columns = (codes + n_levels * np.arange(n_variables)).astype(np.int32).ravel()
    starts = np.arange(0, len(columns) + 1, n_variables, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(len(columns), np.float32), columns, starts))
    y = (X @ rng.normal(0, 0.5, X.shape[1]) + rng.logistic(size=X.shape[0]) > 0).astype(int)
    X = X.toarray() if is_dense else X
    return X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]


def public(name, hold=None):
    """Strings become categories beforehand, since no peer takes them."""
    X_train, X_test, y_train, y_test = public_data.split(name)
    texts = X_train.select_dtypes(exclude="number")
    kinds = {
        column: pd.CategoricalDtype(sorted(texts[column].dropna().unique())) for column in texts
    }
    X_test = X_test.assign(
        **{c: X_test[c].where(X_test[c].isin(k.categories)) for c, k in kinds.items()}
    )
    tables = [
        X.astype(kinds).set_axis([f"x{i}" for i in range(X.shape[1])], axis=1)
        for X in (X_train, X_test)
    ]
    return *(map(hold, tables) if hold else tables), y_train, y_test


def as_csr(frame):
    return sparse.csr_matrix(frame.to_numpy(np.float32))


def table(n_rows, n_features, target=2, *, data=None, is_weighted=False, n_threads=2, **parameters):
    load = partial(generated, n_rows, n_features, target, **(data or {}))
    return Case(load, parameters, isinstance(target, str), is_weighted, n_threads)


def real(name, hold=None, **parameters):
    return Case(partial(public, name, hold), parameters, name in public_data.REGRESSION)


CASES = {
    "200x10": table(200, 10),
    "1000x20": table(1000, 20),
    "5000x12, regression": table(5000, 12, "real"),
    "20000x30": table(20_000, 30),
    "200000x30": table(200_000, 30),
    "1000000x28": table(1_000_000, 28),
    "1000000x28, 255 leaves, 30 rounds": table(1_000_000, 28, max_leaf_nodes=255, max_iter=30),
    "1000000x28, goss": table(1_000_000, 28, sampling="goss"),
    "10000000x10, 10 rounds": table(10_000_000, 10, max_iter=10),
    "500000x5": table(500_000, 5),
    "50000x500": table(50_000, 500),
    "5000x2000, 20 rounds": table(5000, 2000, max_iter=20),
    "7 leaves": table(100_000, 40, max_leaf_nodes=7),
    "1023 leaves, 20 rounds": table(100_000, 40, max_leaf_nodes=1023, max_iter=20),
    "3 classes": table(50_000, 25, 3),
    "10 classes": table(20_000, 25, 10),
    "squared error": table(100_000, 25, "real"),
    "absolute error": table(100_000, 25, "real", loss="absolute_error"),
    "quantile": table(100_000, 25, "real", loss="quantile", quantile=0.9),
    "huber": table(100_000, 25, "real", loss="huber", huber_delta=2.0),
    "poisson": table(100_000, 25, "count", loss="poisson"),
    "gamma": table(100_000, 25, "positive", loss="gamma"),
    "tweedie": table(100_000, 25, "count", loss="tweedie"),
    "uniform sampling": table(100_000, 25, sampling="uniform", subsample=0.5),
    "mvs": table(100_000, 25, sampling="mvs", subsample=0.5),
    "half the features": table(100_000, 25, max_features=0.5),
    "weights": table(100_000, 25, is_weighted=True),
    "missing values": table(100_000, 25, data={"missing": 0.2}),
    "monotone": table(100_000, 25, monotonic_cst=[1, 1, 1, -1] + [0] * 21),
    "interactions": table(100_000, 25, interaction_cst=[[*range(10)], [*range(10, 25)]]),
    "early stopping": table(100_000, 25, early_stopping=True),
    "float64, Fortran": table(100_000, 25, data={"dtype": np.float64, "hold": np.asfortranarray}),
    "pandas": table(100_000, 25, data={"hold": pd.DataFrame}),
    "polars": table(100_000, 25, data={"hold": pl.DataFrame}),
    "one thread": table(100_000, 25, n_threads=1),
    "one-hot CSR 500000x4000": Case(partial(one_hot, 500_000, 20, 200)),
    "one-hot dense 50000x1000": Case(partial(one_hot, 50_000, 20, 50, is_dense=True)),
}
PUBLIC_CASES = {
    "california_housing": real("california_housing"),
    "diamonds": real("diamonds"),
    "adult": real("adult"),
    "bank_marketing": real("bank_marketing"),
    "amazon_access": real("amazon_access"),
    "flights_delay": real("flights_delay"),
    "higgs_sample": real("higgs_sample"),
    "letter": real("letter"),
    "covertype_sample": real("covertype_sample"),
    "agaricus": real("agaricus"),
    "mtpl_claim_count": real("mtpl_claim_count", loss="poisson"),
    "sms_spam_bow CSR": real("sms_spam_bow", as_csr),
    "fashion_mnist_sample, 5 rounds": real("fashion_mnist_sample", max_iter=5),
}
if public_data.FOLDER.is_dir():
    CASES |= PUBLIC_CASES
