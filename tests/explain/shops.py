"""A table with every kind of column, each of which matters."""

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

QUICK = {"max_iter": 12, "n_jobs": 1, "random_state": 0}


def shops(n_rows=1500):
    rng = np.random.default_rng(0)
    shop, mood = rng.integers(80, size=n_rows), rng.integers(2, size=n_rows)
    words = rng.choice(["parcel", "staff", "coffee", "queue", "prices", "music"], (n_rows, 4))
    hours = pd.to_timedelta(rng.integers(24 * 50, size=n_rows), "h")
    X = pd.DataFrame(
        {
            "price": rng.uniform(1, 9, n_rows),
            "area": rng.uniform(1, 9, n_rows),
            "city": rng.choice(["Oslo", "Lima", r"$\broken{$", None], n_rows),
            "size": pd.Categorical.from_codes(rng.integers(3, size=n_rows), ["S", "M", "L"], True),
            "shop": [f"s{each}" for each in shop],
            "at": pd.Timestamp("2024-02-01") + hours,
            "wait": pd.to_timedelta(rng.integers(600, size=n_rows), "s"),
            "review": list(map(" ".join, np.c_[np.where(mood, "lovely", "awful"), words])),
        }
    )
    y = X["price"] ** 2 / 12 + 4 * np.sign(X["price"] - X["area"]) + 3 * (X["city"] == "Lima")
    y += 3 * (X["size"] == "M") + 2 * rng.normal(size=80)[shop] + 3 * mood
    y += 4 * (X["at"].dt.day_of_week > 4) + X["wait"].dt.total_seconds() / 200
    X.loc[::11, "price"] = X.loc[::13, "at"] = None
    return X, y.to_numpy()


def raw_scores(model, X):
    if is_classifier(model):
        return model.decision_function(X)
    return np.log(model.predict(X)) if model.loss == "poisson" else model.predict(X)
