"""Explain a model of house prices: what it uses, why it priced one house so, and four pictures.

The pictures go to the folder given on the command line, or else to a temporary one.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hgbt

rng = np.random.default_rng(0)
n_rows = 5000
premiums = {"Old Town": 90, "Harbour": 60, "Hillside": 10, "Airport": -40}
X = pd.DataFrame(
    {
        "area, m²": rng.lognormal(4.4, 0.35, n_rows).round(),
        "district": rng.choice(list(premiums), n_rows),
        "year built": rng.integers(1920, 2025, n_rows).astype(float),
        "door number": rng.integers(1, 200, n_rows),
    }
)
price = 3 * X["area, m²"] + X["district"].map(premiums) + 0.02 * (X["year built"] - 1965) ** 2
X.loc[::12, "year built"] = np.nan

model = hgbt.HistGBRegressor(max_iter=500, early_stopping=True, random_state=0)
model.fit(X, price + rng.normal(0, 25, n_rows))

usage = {"share of gain": model.feature_importances_.round(3), "splits": model.split_counts_}
print(pd.DataFrame(usage, index=X.columns), end="\n\n")

house = X[1:2]
print(f"{'the average house':28}{model.expected_value_:7.1f}")
for name, effect in zip(X.columns, model.shap_values(house)[0], strict=True):
    print(f"{f'{name} = {house[name].item()}':28}{effect:+7.1f}")
print(f"{'predicted price':28}{model.predict(house)[0]:7.1f}", end="\n\n")

nodes = pd.DataFrame(model.trees_to_table())
print(nodes[["node", "left", "right", "feature", "threshold", "levels", "weight"]].head(7))

folder = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="hgbt-"))
folder.mkdir(parents=True, exist_ok=True)
hgbt.plot.importances(model).figure.savefig(folder / "importances.png")
hgbt.plot.learning_curves(model).figure.savefig(folder / "learning_curves.png")
hgbt.plot.shap_summary(model, X).figure.savefig(folder / "shap_summary.png")
hgbt.plot.tree(model, max_depth=3).figure.savefig(folder / "tree.png")
print(f"\nThe pictures are in {folder}")
