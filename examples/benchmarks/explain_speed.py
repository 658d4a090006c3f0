"""Time interaction values, interventional values and partial dependence against their peers.

Both sides explain the same trees: the peer fits them, and they are copied into an hgbt estimator.
Each line also gives the largest difference between the two results. Both sides have one thread.
The peer's explainer and its DMatrix are made before the clock starts.
"""

import argparse
import json
import statistics
import time
from dataclasses import replace
from functools import partial

import numpy as np
import public_data
import shap
import xgboost
from shap_speed import load
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import hgbt
from hgbt.model.forest import THRESHOLD, Forest, Nodes


def with_trees(X, baseline, trees):
    """Make an estimator of trees that are (left, right, column, threshold, value, weight)."""
    forests = []
    for left, right, column, threshold, value, weight in trees:
        order = [0]
        for node in order:
            order += [left[node], right[node]] if left[node] > 0 else []
        nodes, is_split = Nodes.leaves(value[order]), left[order] > 0
        nodes.kind[is_split], nodes.left[is_split] = THRESHOLD, np.arange(1, len(order), 2)
        nodes.column[:], nodes.threshold[:] = column[order], threshold[order]
        nodes.weight[:], starts = weight[order], np.array([0, len(order)])
        forests.append(Forest.layered(np.array([baseline]), starts, nodes, np.empty(0, np.int32)))
    model = hgbt.HistGBRegressor(max_iter=1, n_jobs=1).fit(X, X[:, 0])
    model._fitted_model = replace(model._fitted_model, forest=Forest.join(forests))
    return model


def fit_xgboost(X, y, n_leaves, n_trees):
    settings = {"max_leaves": n_leaves, "grow_policy": "lossguide", "max_depth": 0, "eta": 0.1}
    peer = xgboost.train(settings | {"nthread": 1, "base_score": 0}, xgboost.DMatrix(X, y), n_trees)
    keys = "left_children", "right_children", "split_indices", "split_conditions", "sum_hessian"
    trees = []
    for tree in json.loads(peer.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
        left, right, column, number, weight = (np.array(tree[key]) for key in keys)
        below = np.nextafter(np.float32(number), np.float32(-np.inf))  # XGBoost tests x < number
        trees.append((left, right, column, below, number, weight))
    return peer, with_trees(X, 0.0, trees)


def fit_scikit_learn(X, y, n_leaves, n_trees):
    peer = HistGradientBoostingRegressor(max_iter=n_trees, max_leaf_nodes=n_leaves)
    peer.set_params(early_stopping=False).fit(X, y)
    keys = "left", "right", "feature_idx", "num_threshold", "value", "count"
    # Its recursion leaves the baseline out.
    return peer, with_trees(
        X, 0.0, ([own.nodes[key] for key in keys] for (own,) in peer._predictors)
    )


def race(title, ours, theirs):
    """Print medians of processor time. The two take turns, more often if they are quick."""
    ours()  # loads the kernels
    seconds, results = ([], []), [None, None]
    while len(seconds[0]) < 3 or (len(seconds[0]) < 25 and sum(seconds[1]) < 0.5):
        for side, contestant in enumerate([ours, theirs]):
            start = time.process_time()
            results[side] = contestant()
            seconds[side].append(time.process_time() - start)
    own, peer = (1e3 * statistics.median(each) for each in seconds)
    gap = np.abs(results[0].ravel() - results[1].ravel()).max()
    print(f"  {title}: {own:.2f} ms against {peer:.2f}, {peer / own:.1f}x ({gap:.0e})", flush=True)


def interactions(X, peer, model, options):
    for n_rows in options.interaction_rows:
        rows, matrix = X[:n_rows], xgboost.DMatrix(X[:n_rows])
        race(
            f"interactions of {n_rows} rows",
            partial(model.shap_interaction_values, rows),
            lambda matrix=matrix: peer.predict(matrix, pred_interactions=True)[:, :-1, :-1],
        )


def interventional(X, peer, model, options):
    for n_rows, n_others in options.backgrounds:
        rows, background = X[:n_rows], X[-n_others:]
        masker = shap.maskers.Independent(background, max_samples=n_others)
        explainer = shap.TreeExplainer(peer, masker, feature_perturbation="interventional")
        race(
            f"{n_rows} rows against a background of {n_others}",
            partial(model.shap_values, rows, background=background),
            partial(explainer.shap_values, rows, check_additivity=False),
        )


def dependence(X, peer, model):
    """The peer's time is that of its bare recursion, without `sklearn.inspection`'s checks."""
    top = np.argsort(-model.split_counts_)[:2].tolist()
    for columns, n_points in (top[:1], 10), (top[:1], 100), (top, 30), (top, 100):
        grid = {
            each: np.quantile(X[:, each], np.linspace(0.05, 0.95, n_points)) for each in columns
        }
        cells = np.stack(np.meshgrid(*grid.values(), indexing="ij"), -1).reshape(-1, len(columns))
        race(
            f"partial dependence at {' x '.join([str(n_points)] * len(columns))} points",
            lambda grid=grid: model.partial_dependence(list(grid), grid=grid).values,
            partial(peer._compute_partial_dependence_recursion, cells, columns),
        )


def pair(text):
    first, second = text.split("x")
    return int(first), int(second)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    tables = ["generated", "higgs_sample", "phoneme"]
    parts = ["interactions", "interventional", "dependence"]
    forests = [(100, 31), (20, 255)]
    sizes = [(1, 100), (10, 100), (100, 100), (1000, 10), (1000, 100), (100, 1000)]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--forests", nargs="+", type=pair, default=forests, metavar="TREESxLEAVES")
    parser.add_argument("--interaction-rows", nargs="+", type=int, default=[1, 100])
    parser.add_argument("--backgrounds", nargs="+", type=pair, default=sizes, metavar="ROWSxOTHERS")
    options = parser.parse_args(arguments)
    for name in options.tables:
        if name != "generated" and not public_data.available(name):
            continue
        X, y = load(name)
        is_whole = ~np.isnan(X).any(axis=1)  # `with_trees` copies no sides for missing values
        X, y = X[is_whole].astype(np.float32).astype(float), np.asarray(y, float)[is_whole]
        for n_trees, n_leaves in options.forests:
            print(f"{name}, {X.shape[1]} columns, {n_trees} trees of {n_leaves} leaves")
            if options.parts != ["dependence"]:
                fitted = fit_xgboost(X, y, n_leaves, n_trees)
            for part in interactions, interventional:
                if part.__name__ in options.parts:
                    part(X, *fitted, options)
            if "dependence" in options.parts:
                dependence(X, *fit_scikit_learn(X, y, n_leaves, n_trees))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
