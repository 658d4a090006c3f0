"""The public tables that the benchmarks use: one Parquet file each, labelled in `target`."""

import os
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

FOLDER = Path(os.environ.get("HGBT_DATA", Path(__file__).parents[3] / "shared" / "data"))
REGRESSION = [
    "california_housing",
    "diamonds",
    "mtpl_claim_count",
    "mtpl_claim_amount",
    "concrete",
    "sacramento",
    "chicago_ridership",
    "inst_eval",
    "imdb_ratings",
    "loan_interest_rate",
    "wine_quality",
]
CLASSIFICATION = [
    "adult",
    "bank_marketing",
    "higgs_sample",
    "amazon_access",
    "flights_delay",
    "letter",
    "covertype_sample",
    "fashion_mnist_sample",
    "agaricus",
    "sms_spam_bow",
    "cells",
    "credit_default",
    "phoneme",
    "orange_juice",
    "open_payments",
    "app_reviews",
    "police_stops",
    "leaf_flavia",
    "uk_vote",
    "cardiotocography",
    "midwest_survey",
    "bird_strikes",
]


def available(name):
    return (FOLDER / f"{name}.parquet").exists()


def load(name):
    """Return the features as `read_parquet` gives them, and the target (classes as 0, 1, ...)."""
    table = pd.read_parquet(FOLDER / f"{name}.parquet").drop(columns="split", errors="ignore")
    target = table.pop("target")
    return table, pd.factorize(target, sort=True)[
        0
    ] if name in CLASSIFICATION else target.to_numpy()


def split(name, seed=0):
    """Return X_train, X_test, y_train, y_test, with a quarter of the rows for testing."""
    X, y = load(name)
    strata = y if name in CLASSIFICATION else None
    return train_test_split(X, y, test_size=0.25, random_state=seed, stratify=strata)
