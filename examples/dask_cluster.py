"""Train on Parquet files with a Dask cluster, and get the model that one process would."""

import tempfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from hgbt import HistGBClassifier

if __name__ == "__main__":  # Dask's workers import this file
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(50_000, 3)), columns=["price", "age", "visits"])
    table["region"] = rng.choice(["north", "south", "east", "west"], len(table))
    appeal = table.age * table.visits - table.price + (table.region == "south")
    table["bought"] = appeal + rng.normal(size=len(table)) > 0
    features = ["price", "age", "visits", "region"]

    cluster = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as folder, Client(**cluster):
        dd.from_pandas(table, npartitions=5).to_parquet(folder)
        frame = dd.read_parquet(folder)
        model = HistGBClassifier(random_state=0).fit(frame[features], frame.bought)
        frame["predicted"] = model.predict(frame[features])  # nothing is computed yet
        accuracy = (frame.predicted == frame.bought).mean().compute()
        print(f"{model.n_iter_} rounds, accuracy {accuracy:.3f}")

    X = table[features]
    local = HistGBClassifier(random_state=0).fit(X, table.bought)
    print(
        "Equal to the local model:", np.array_equal(model.predict_proba(X), local.predict_proba(X))
    )
