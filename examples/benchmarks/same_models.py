"""Checks that another checkout fits the same models, bit for bit: python same_models.py OTHER

Each seed draws a table, a target, parameters and arguments of `fit`. Both checkouts fit it, and all
that a user can see of the two models is compared. A refusal must be the same refusal.
"""

import argparse
import hashlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from against import use_checkout
from scipy.sparse import csr_array
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

N_NEW = 300
OPTIONS = {
    "learning_rate": [0.05, 0.3, "auto"],
    "max_leaf_nodes": [2, 7, 60, None, "auto"],
    "max_depth": [1, 3, 6],
    "min_samples_leaf": [1, 5, 40, "auto"],
    "l1_regularization": [0.5],
    "l2_regularization": [2, "auto"],
    "min_split_gain": [0.1],
    "min_hessian_leaf": [0, 2.0],
    "max_delta_step": [0.5, None],
    "max_features": [0.4, "auto"],
    "max_features_per_tree": [0.6],
    "max_bins": [7, 63, 600],
    "grow_policy": ["depthwise"],
    "sampling": ["goss", "mvs", "uniform"],
    "subsample": [0.6, "auto"],
    "interaction_cst": ["pairwise", [[0, 1], [2, 3]]],
    "bundle_features": [False],
    "max_conflict_rate": [0.05],
    "category_smoothing": [0.0],
    "max_categories_per_split": [2, 32],
    "min_samples_category": [2],
    "target_statistics": [True],
    "early_stopping": [True, True, False],
    "validation_fraction": [0.3, 40, None, "auto", KFold(3), TimeSeriesSplit(2)],
    "n_iter_no_change": [2],
    "tol": [1e-2],
    "n_jobs": [1, 3],
}
ATTRIBUTES = [
    "n_iter_",
    "n_trees_per_iteration_",
    "train_score_",
    "validation_score_",
    "do_early_stopping_",
    "classes_",
    "feature_bundles_",
    "categories_",
    "expected_value_",
    "split_counts_",
    "is_categorical_",
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def pseudo_huber(y, raw):
    root = np.sqrt(1 + (raw - y) ** 2)
    return (raw - y) / root, root**-3


def draw_table(rng, n_rows):
    """Return X in one of its holders, and a signal."""
    numbers = rng.normal(size=(n_rows, 4))
    signal = numbers[:, 0] + numbers[:, 1] * (numbers[:, 2] > 0)
    numbers[rng.random(numbers.shape) < pick(rng, [0, 0.1])] = np.nan
    holder = pick(rng, ["array", "sparse", "frame", "frame"])
    if holder != "frame":
        codes = rng.integers(30, size=n_rows)
        rare = rng.normal(size=(n_rows, 6)) * (rng.random((n_rows, 6)) < 0.05)
        X = np.column_stack([numbers, codes[:, None] == np.arange(30), rare])
        return csr_array(X) if holder == "sparse" else X, signal + (codes % 3 == 0) + rare[:, 0]
    X = pd.DataFrame(numbers, columns=list("abcd"))
    for name, n_levels in ("few", 3), ("some", 25), ("many", pick(rng, [90, 400, n_rows])):
        codes = (n_levels * rng.random(n_rows) ** 2).astype(int)
        signal = signal + pick(rng, [0, 0.7]) * rng.normal(size=n_levels)[codes]
        X[name] = pd.Series([f"{name} {code}" for code in codes]).mask(codes == pick(rng, [-1, 2]))
    X["grade"] = pd.Categorical(rng.integers(6, size=n_rows), ordered=True)
    X["day"] = np.datetime64("2024-01-01") + np.arange(n_rows) // 10
    return X, signal


def draw_task(rng, signal, hgbt):
    """Return an estimator's class, its own parameters, and y."""
    noisy = pick(rng, [0.1, 1, 1]) * signal + rng.standard_t(pick(rng, [2, 30]), len(signal))
    counts, two = rng.poisson(np.exp(signal.clip(-3, 3) / 2)), np.column_stack([noisy, 9 * signal])
    grades = np.digitize(noisy, np.quantile(noisy, [0.5, 0.8]))
    regressor, classifier, ranker = hgbt.HistGBRegressor, hgbt.HistGBClassifier, hgbt.HistGBRanker
    tasks = [
        (regressor, {}, noisy),
        (regressor, {"monotonic_cst": {0: 1, 1: -1}}, noisy),
        (regressor, {"scoring": pick(rng, ["r2", None])}, noisy),
        (regressor, {"loss": pick(rng, ["squared_error", "huber"])}, two),
        (regressor, {"loss": pick(rng, ["absolute_error", "huber", pseudo_huber])}, noisy),
        (regressor, {"loss": "quantile", "quantile": pick(rng, [0.8, [0.9, 0.1]])}, noisy),
        (regressor, {"loss": pick(rng, ["poisson", "tweedie", "gamma"])}, counts + 0.1),
        (classifier, {"scoring": pick(rng, ["loss", "roc_auc", "f1"])}, grades > 0),
        (classifier, {}, noisy > np.quantile(noisy, 0.97)),
        (classifier, {"class_weight": pick(rng, [None, "balanced"])}, np.array([*"xyz"])[grades]),
        (ranker, {"loss": pick(rng, ["lambdarank", "pairwise"])}, grades),
    ]
    return pick(rng, tasks)


def fit(seed):
    """Return a fitted model, new rows and the arguments that go with them."""
    import hgbt

    rng = np.random.default_rng(seed)
    n_rows = pick(rng, [45, 300, 1200, 1200, 4000, 12_000])
    X, signal = draw_table(rng, n_rows + N_NEW)
    kind, parameters, y = draw_task(rng, signal, hgbt)
    parameters |= {"max_iter": pick(rng, [8, 40]), "random_state": seed}
    if rng.random() < 0.25:
        parameters |= hgbt.preset("accurate") | {"learning_rate": 0.2}
    parameters |= {name: pick(rng, each) for name, each in OPTIONS.items() if rng.random() < 0.12}

    by_row = {}
    if rng.random() < 0.35:
        by_row["sample_weight"] = pick(rng, [rng.integers(3, size=len(y)), rng.random(len(y))])
    if rng.random() < 0.15:
        by_row["offset"] = 0.3 * rng.normal(size=len(y))
    if kind is hgbt.HistGBRanker:
        by_row["qid"] = np.arange(len(y)) // 12 % pick(rng, [7, len(y)])
    arguments = {name: values[:n_rows] for name, values in by_row.items()}
    if (way := rng.random()) < 0.15:
        new = {"X": X, "y": y} | by_row
        arguments |= {f"{name}_val": values[n_rows:] for name, values in new.items()}
    elif way < 0.25:
        arguments["groups"], parameters["validation_fraction"] = (
            np.arange(n_rows) // 5,
            GroupKFold(3),
        )

    model = kind(**parameters).fit(X[:n_rows], y[:n_rows], **arguments)
    if rng.random() < 0.2 and model.max_iter != "auto" and not model.target_statistics:
        model.set_params(warm_start=True, max_iter=model.max_iter + 10)
        rows = slice(pick(rng, [0, N_NEW]), None)  # the same ones, or some new ones too
        model.fit(X[rows][:n_rows], y[rows][:n_rows], **arguments)
    return model, X[n_rows:], {"offset": 0.1} if "offset" in by_row else {}


def observe(seed):
    """Return a digest of each thing that can be seen of a model."""
    try:
        model, X, arguments = fit(seed)
    except ValueError as error:
        return {"refusal": str(error)}
    predict = getattr(model, "predict_proba", model.predict)
    seen = {name: getattr(model, name, None) for name in ATTRIBUTES} | model.trees_to_table()
    seen["auto_params_"] = sorted(model.auto_params_.items())
    seen["predictions"] = [predict(rows, **arguments).tolist() for rows in (X, X[:3])]
    texts = {
        name: repr(each.tolist() if isinstance(each, np.ndarray) else each)
        for name, each in seen.items()
    }
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a folder with another version's hgbt in it")
    parser.add_argument("--models", type=int, default=200, help="how many fitted ones to compare")
    options = parser.parse_args()
    pools = [
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_checkout, [path])
        for path in (Path(__file__).parents[2], options.other.resolve())
    ]
    seed = n_fitted = n_different = 0
    while n_fitted < options.models:
        ours, theirs = (each.result() for each in [pool.submit(observe, seed) for pool in pools])
        if ours != theirs:
            names = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
            print(f"Seed {seed} differs in", *names, ours.get("refusal", ""), flush=True)
        seed, n_different = seed + 1, n_different + (ours != theirs)
        n_fitted += "refusal" not in theirs
    print(f"{n_fitted} models and {seed - n_fitted} refusals; {n_different} differ.")
    sys.exit(n_different > 0)


if __name__ == "__main__":
    main()
