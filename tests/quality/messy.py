"""Seeded messy tables with a known signal. Each has one kind of target and a few kinds of mess."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

SIZES = 500, 2000, 8000, 15_000, 40_000
N_NEW = 20_000


@dataclass
class Messy:
    """The first `n_rows` are for training, and the rest are new."""

    n_rows: int
    X: pd.DataFrame
    signal: np.ndarray
    tidy: dict = field(default_factory=dict)  # columns of X as a careful user would convert them
    nuisances: list = field(default_factory=list)  # columns that tell nothing of new rows
    units: np.ndarray = None  # rows that share their luck
    y: np.ndarray = None
    loss: str = "squared_error"
    name: str = ""


def words(prefix, numbers):
    return np.char.add(prefix, numbers.astype(str)).astype(object)


def unique_ids(table, rng):
    table.X["id"] = words("row-", rng.permutation(len(table.X)))
    table.nuisances.append("id")


def recurring_ids(table, rng):
    n_ids = max(30, table.n_rows // rng.choice([3, 15, 60]))
    table.X["clerk"] = words("clerk ", rng.integers(n_ids, size=len(table.X)))
    table.nuisances.append("clerk")


def notes(table, rng):
    """Whether there is a note may matter, but what it says never does."""
    is_filled = rng.random(len(table.X)) < rng.uniform(0.2, 0.7)
    texts = np.where(rng.random(len(table.X)) < 0.1, "ok", words("note ", np.arange(len(table.X))))
    table.X["note"] = np.where(is_filled, texts, None)
    if rng.random() < 0.5:
        table.signal += is_filled - is_filled.mean()
    else:
        table.nuisances.append("note")


def groups(table, rng):
    """Customers have several rows each, and those of the new rows are new."""
    table.units = customers = np.arange(len(table.X)) // rng.choice([4, 10, 25])
    table.X["customer"] = words("customer ", customers)
    table.signal += 0.6 * rng.normal(size=customers.max() + 1)[customers]
    table.nuisances.append("customer")


def time_order(table, rng):
    """The level shifts late in training, and the new rows come after."""
    elapsed = np.arange(len(table.X)) / table.n_rows
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta((700 * elapsed).astype(int), "D")
    table.X["day"], table.tidy["day"] = days.strftime("%Y-%m-%d"), elapsed.round(3)
    table.signal += 0.7 * (elapsed > rng.uniform(0.5, 0.9)) - 0.35


def sentinels(table, rng):
    for name, sentinel in ("a", -999.0), ("b", 1e30):
        table.X[name] = table.X[name].mask(rng.random(len(table.X)) < 0.08, sentinel)


def numbers_as_text(table, rng):
    numbers = table.X["c"].round(3).mask(rng.random(len(table.X)) < 0.002)
    table.X["c"] = np.where(numbers.isna(), "#DIV/0!", numbers.map("{:.3f}".format))
    table.tidy["c"] = numbers


def amounts(table, rng):
    table.y = table.signal + rng.normal(size=len(table.X))


def heavy_tails(table, rng):
    table.y = table.signal + rng.standard_t(2.5, len(table.X))


def skewed_amounts(table, rng):
    table.y = np.exp(table.signal / table.signal.std()) * rng.gamma(10, 0.1, len(table.X))


def sentinel_targets(table, rng):
    amounts(table, rng)
    table.y[rng.choice(table.n_rows, table.n_rows // 200)] = rng.choice([-9999, 1e12, 1e30])
    table.loss = rng.choice(["absolute_error", "huber"])


def rare_amounts(table, rng):
    rate = max(rng.choice([0.01, 0.05]), 40 / table.n_rows)
    pull = np.exp(0.6 * table.signal / table.signal.std())
    table.y, table.loss = rng.gamma(2 * rng.poisson(rate * pull), 500), "tweedie"


def counts(table, rng):
    table.y, table.loss = rng.poisson(np.exp(0.4 * table.signal)).astype(float), "poisson"


def two_classes(table, rng):
    table.y, table.loss = rng.random(len(table.X)) < expit(1.5 * table.signal), "log_loss"


def rare_class(table, rng):
    odds = np.exp(1.5 * table.signal / table.signal.std())
    odds *= rng.choice([20, 60, 200]) / odds[: table.n_rows].sum()
    table.y, table.loss = rng.random(len(table.X)) < odds / (1 + odds), "log_loss"


def rare_third_class(table, rng):
    scores = table.signal[:, None] * [0, 1, -0.5] + [0, 0, np.log(40 / table.n_rows)]
    table.y = (rng.random((len(scores), 1)) > softmax(scores, axis=1).cumsum(axis=1)).sum(axis=1)
    table.loss = "log_loss"


def relevance(table, rng):
    amounts(table, rng)
    table.y = np.digitize(table.y, np.quantile(table.y, [0.6, 0.85, 0.95])).astype(float)
    table.loss = "lambdarank"


MESSES = unique_ids, recurring_ids, notes, groups, time_order, sentinels, numbers_as_text
TARGETS = (
    amounts,
    heavy_tails,
    skewed_amounts,
    sentinel_targets,
    rare_amounts,
    counts,
    two_classes,
    rare_class,
    rare_third_class,
    relevance,
)


def make_table(seed, sizes=SIZES):
    """Seeds take the kinds of target in turn, and likewise their first kind of mess."""
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice(sizes))
    a, b, c, idle = rng.normal(size=(4, n_rows + N_NEW))
    town = rng.integers(8, size=len(a))
    signal = a + np.sin(2 * b) + 0.7 * c * (a > 0) + 0.5 * rng.normal(size=8)[town]
    X = pd.DataFrame({"a": a, "b": b, "c": c, "idle": idle, "town": words("town ", town)})
    table = Messy(n_rows, X, rng.choice([0.4, 0.8, 1.6]) * (signal - signal.mean()))
    target, first = TARGETS[seed % len(TARGETS)], MESSES[seed % len(MESSES)]
    messes = [mess for mess in MESSES if mess is first or rng.random() < 0.2]
    for step in *messes, target:
        step(table, rng)
    table.name = f"{n_rows} rows, " + ", ".join(step.__name__ for step in (target, *messes))
    return table
