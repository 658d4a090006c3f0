"""What single options buy: python options.py [sampling] [insurance] [bundling]"""

import sys
from functools import partial

import lightgbm
import numpy as np
import public_data
from cases import generated, one_hot, public
from sklearn.metrics import log_loss, mean_tweedie_deviance
from timing import interleaved

from hgbt import HistGBClassifier, HistGBRegressor


def compare(choices, data, repeats=3, **shared):
    X, X_test, y, y_test = data
    shared |= {"early_stopping": False, "random_state": 0}
    models = {name: HistGBClassifier(**shared, **choice) for name, choice in choices.items()}
    seconds, _ = interleaved({name: partial(m.fit, X, y) for name, m in models.items()}, repeats)
    for name, model in models.items():
        loss, speed = (
            log_loss(y_test, model.predict_proba(X_test)),
            max(seconds.values()) / seconds[name],
        )
        print(f"  {name:14} {seconds[name]:6.2f} s ({speed:.2f}x)  log loss {loss:.4f}", flush=True)


def sampling():
    choices = {"none": {}, "goss": {"sampling": "goss"}}
    print("1,000,000 x 28")
    compare(choices, generated(1_000_000, 28))
    for share in (0.3, 0.1):
        for name in ("mvs", "uniform"):
            choices[f"{name} {share}"] = {"sampling": name, "subsample": share}
    choices["goss 0.05/0.05"] = {"sampling": "goss", "top_rate": 0.05, "other_rate": 0.05}
    print("flights_delay, 300 rounds")
    compare(choices, public("flights_delay"), max_iter=300)


def insurance():
    """Both libraries get the log of the exposure; LightGBM's also includes the mean rate."""
    for name, loss, power in (
        ("mtpl_claim_count", "poisson", 1),
        ("mtpl_claim_amount", "tweedie", 1.5),
    ):
        deviances = []
        for seed in range(3):
            *tables, y, y_test = public_data.split(name, seed)
            offset, test_offset = (np.log(X.pop("expo").to_numpy()) for X in tables)
            X, X_test = (
                X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
                for X in tables
            )
            ours = HistGBRegressor(loss, early_stopping=False, random_state=0).fit(
                X, y, offset=offset
            )
            rate = np.log(y.sum() / np.exp(offset).sum())
            peer = lightgbm.LGBMRegressor(objective=loss, verbose=-1).fit(
                X, y, init_score=offset + rate
            )
            predictions = (
                ours.predict(X_test, offset=test_offset),
                peer.predict(X_test) * np.exp(test_offset + rate),
            )
            deviances.append([mean_tweedie_deviance(y_test, p, power=power) for p in predictions])
        own, theirs = np.mean(deviances, axis=0)
        print(f"{name}: deviance {own:.5g}, LightGBM's {theirs:.5g}, ratio {own / theirs:.4f}")


def bundling():
    choices = {"bundled": {}, "not bundled": {"bundle_features": False}}
    print("CSR, 500,000 x 4,000")
    compare(choices, one_hot(500_000, 20, 200))
    print("dense, 50,000 x 1,000")
    compare(choices, one_hot(50_000, 20, 50, is_dense=True))


if __name__ == "__main__":
    for section in (sampling, insurance, bundling):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
