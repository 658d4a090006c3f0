"""Runs the presets' peers, and adds what is missing to preset_peers.jsonl: python preset_peers.py

It takes some hours. The stored seconds hold only for the machine that made them, so delete the
file to measure on another.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import public_data
from preset_tables import LARGEST, PLAIN, TEXTS, Trial
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

STORED = Path(__file__).with_suffix(".jsonl")
PORTFOLIO = public_data.FOLDER.parent / "lightgbm_portfolio.csv"
N_FOLDS, PATIENCE, MAX_ROUNDS, MIXING_STEPS = 5, 50, 10_000, 20


class Portfolio:
    """Stands for tuned and ensembled LightGBM: five settings, each on five folds, then mixed."""

    def __init__(self, classifies, seed):
        self.classifies, self.seed = classifies, seed

    def fit(self, X, y):
        import lightgbm

        n_classes = y.max() + 1 if self.classifies else 0
        objective = {0: "regression", 2: "binary"}.get(n_classes, "multiclass")
        shared = {"objective": objective, "num_class": n_classes if n_classes > 2 else 1}
        shared |= {"verbose": -1, "num_threads": 1, "seed": self.seed, "early_stopping": PATIENCE}
        kind = StratifiedKFold if self.classifies else KFold
        folds = list(kind(N_FOLDS, shuffle=True, random_state=self.seed).split(X, y))
        self.members, out_of_fold = [], []
        for settings in pd.read_csv(PORTFOLIO).to_dict("records"):
            self.members.append([])
            out_of_fold.append(np.zeros((len(y), shared["num_class"])).squeeze())
            for kept, held in folds:
                train, valid = (lightgbm.Dataset(X.iloc[rows], y[rows]) for rows in (kept, held))
                model = lightgbm.train(settings | shared, train, MAX_ROUNDS, [valid])
                out_of_fold[-1][held] = model.predict(X.iloc[held], raw_score=True, num_threads=1)
                self.members[-1].append(model)
        self.weights = self.mix(np.array(out_of_fold), y)

    def mix(self, scores, y):
        loss = log_loss if self.classifies else mean_squared_error
        steps = np.full(len(scores), 0.5)
        for _ in range(MIXING_STEPS):
            trials = steps + np.eye(len(steps))
            losses = [loss(y, self.link(np.average(scores, 0, each))) for each in trials]
            steps = trials[np.argmin(losses)]
        return steps

    def link(self, scores):
        if not self.classifies:
            return scores
        return expit(scores) if scores.ndim == 1 else softmax(scores, axis=1)

    def predict(self, X):
        scores = [
            np.mean([model.predict(X, raw_score=True, num_threads=1) for model in folds], axis=0)
            for folds in self.members
        ]
        return self.link(np.average(scores, 0, self.weights))

    predict_proba = predict


def portfolio(trial):
    X = trial.parts[0]
    words = X.select_dtypes(exclude=["number", "bool"])
    types = {name: pd.CategoricalDtype(sorted(X[name].dropna().unique())) for name in words}
    names = [f"x{place}" for place in range(X.shape[1])]  # LightGBM refuses some characters
    return trial.measure(
        Portfolio(trial.classifies, trial.seed),
        lambda frame: frame.astype(types).set_axis(names, axis=1),
    )


def catboost(trial):
    from catboost import CatBoostClassifier, CatBoostRegressor

    X, texts = trial.parts[0], trial.texts
    times = list(X.select_dtypes(["datetime", "datetimetz"]))
    words = [name for name in X.select_dtypes(exclude=["number", "bool"]) if name not in times]

    def convert(frame):
        seconds = {name: (frame[name] - X[name].min()).dt.total_seconds() for name in times}
        strings = {name: frame[name].astype(object).fillna("").astype(str) for name in words}
        return frame.assign(**seconds, **strings).astype(dict.fromkeys(words, object))

    model = (CatBoostClassifier if trial.classifies else CatBoostRegressor)(
        cat_features=[name for name in words if name not in texts],
        text_features=texts or None,
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    )
    return trial.measure(model, convert)


def skrub(trial):
    from skrub import tabular_pipeline

    return trial.measure(tabular_pipeline("classifier" if trial.classifies else "regressor"))


RUNS = {
    "catboost": [(catboost, name, False) for name in PLAIN],
    "portfolio": [(portfolio, name, False) for name in PLAIN],
    "skrub": [(skrub, name, False) for name in TEXTS],
    "text": [(catboost, name, False) for name in TEXTS],
    "full": [(catboost, name, True) for name in LARGEST],
}


def read_stored():
    """Return each (loss, seconds) by peer, table, seed and whether the table was whole."""
    records = map(json.loads, STORED.read_text().splitlines() if STORED.exists() else [])
    keys = "peer", "table", "seed", "is_full"
    return {tuple(map(each.get, keys)): (each["loss"], each["seconds"]) for each in records}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {list(RUNS)}; by default, all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--skip", nargs="+", default=[], help="tables")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for seed in options.seeds:
        for peer, name, is_full in (run for group in options.groups or RUNS for run in RUNS[group]):
            is_stored = (peer.__name__, name, seed, is_full) in read_stored()
            if not is_stored and name not in options.skip:
                loss, seconds = peer(Trial(name, seed, is_full))
                record = {"peer": peer.__name__, "table": name, "seed": seed, "is_full": is_full}
                with STORED.open("a") as file:
                    print(
                        json.dumps(record | {"loss": loss, "seconds": round(seconds, 2)}), file=file
                    )


if __name__ == "__main__":
    main()
