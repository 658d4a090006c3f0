"""Time saving, loading and pickling beside the peers, each in its own native format.

A load includes the first prediction, of one row, so that nothing put off until then is hidden.
"""

import pickle
import tempfile
from pathlib import Path

import lightgbm
import xgboost
from sklearn.datasets import make_regression
from timing import interleaved

import hgbt

SIZES = [(100, 31), (500, 255)]  # trees, leaves


def fit_all(X, y, n_trees, n_leaves):
    """Return each library's model, with functions that save it, load it and predict."""
    ours = hgbt.HistGBRegressor(
        max_iter=n_trees, max_leaf_nodes=n_leaves, min_samples_leaf=5, early_stopping=False
    ).fit(X, y)
    options = {"num_leaves": n_leaves, "min_data_in_leaf": 5, "verbose": -1}
    light = lightgbm.train(options, lightgbm.Dataset(X, y), n_trees)
    options = {"max_leaves": n_leaves, "max_depth": 0, "grow_policy": "lossguide", "eta": 0.1}
    extreme = xgboost.train(options | {"min_child_weight": 5}, xgboost.DMatrix(X, y), n_trees)
    return {
        "hgbt": (ours, ours.save, hgbt.load, "predict"),
        "LightGBM": (light, light.save_model, lambda p: lightgbm.Booster(model_file=p), "predict"),
        "XGBoost": (
            extreme,
            extreme.save_model,
            lambda p: xgboost.Booster(model_file=p),
            "inplace_predict",
        ),
    }


def steps(model, save, load, predict, path, row):
    pickled = pickle.dumps(model)
    return {
        "save": lambda: save(path),
        "load": lambda: getattr(load(path), predict)(row),
        "pickle": lambda: pickle.dumps(model),
        "unpickle": lambda: getattr(pickle.loads(pickled), predict)(row),
    }


def compare(folder):
    X, y = make_regression(10_000, 8, noise=10, random_state=0)
    print("| Trees, leaves | Library | File, MB | Save, ms | Load | Pickle | Unpickle |")
    print("|---|---|---|---|---|---|---|")
    for size in SIZES:
        libraries = fit_all(X, y, *size)
        paths = {name: folder / f"{name}.ubj" for name in libraries}  # XGBoost's binary format
        contestants = {
            (name, step): function
            for name, library in libraries.items()
            for step, function in steps(*library, paths[name], X[:1]).items()
        }
        seconds, _ = interleaved(contestants, repeats=7)
        for name, path in paths.items():
            times = [f"{1000 * time:.1f}" for (owner, _), time in seconds.items() if owner == name]
            cells = ["{}, {}".format(*size), name, f"{path.stat().st_size / 1e6:.2f}", *times]
            print(f"| {' | '.join(cells)} |")


def main():
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder))


if __name__ == "__main__":
    main()
