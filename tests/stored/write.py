"""Store small models for every later release to open: `python -m tests.stored.write`.

Run it once before each release. It writes only the folder that is named after the version.
"""

import json
import pickle
from pathlib import Path

import numpy as np

import hgbt
from tests.stored.models import fitted, make_frame, outputs

KINDS = ["regressor", "poisson", "quantiles", "binary", "multiclass", "ranker", "accurate"]


def observe(model, rows):
    """Return what users can see of a model, as JSON's types."""
    attributes = "classes_", "feature_names_in_", "n_iter_", "validation_score_"
    seen = {name: getattr(model, name) for name in attributes if hasattr(model, name)}
    seen = {
        name: np.asarray(value).tolist() for name, value in (seen | outputs(model, rows)).items()
    }
    return seen | {
        "class": type(model).__name__,
        "categories_": repr(model.categories_),
        "parameters": {name: repr(value) for name, value in model.get_params().items()},
    }


def main():
    folder = Path(__file__).with_name(hgbt.__version__)
    folder.mkdir(exist_ok=True)
    rows = make_frame(20, seed=1)
    rows.to_parquet(folder / "rows.parquet")
    for kind in KINDS:
        model = fitted(kind)
        model.save(folder / f"{kind}.hgbt")
        (folder / f"{kind}.pickle").write_bytes(pickle.dumps(model, protocol=5))
        (folder / f"{kind}.json").write_text(json.dumps(observe(model, rows)) + "\n")


if __name__ == "__main__":
    main()
