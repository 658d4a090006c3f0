"""Which rows are held out: those of the user's splitter, or a seeded draw."""

from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from hgbt.jit.views import Array
from hgbt.numeric.cluster import Cluster
from hgbt.numeric.draws import derive, spread
from hgbt.table.checks import check_length
from hgbt.training.rows import Rows

Split = tuple[Array, Array]  # the rows that are kept, and those that are held out, each in order


def is_splitter(value: Any) -> bool:
    return hasattr(value, "get_n_splits")


def ask_splitter(splitter: Any, rows: Rows) -> list[Split]:
    if isinstance(splitter, PredefinedSplit):  # it speaks of all rows, also those of weight zero
        check_length(splitter.test_fold, rows.source.n_rows, "the test_fold of validation_fraction")
        splitter = PredefinedSplit(rows.select(splitter.test_fold))
    splits = list(splitter.split(*rows.as_given(), rows.units))
    if not splits or not all(len(kept) and len(held) for kept, held in splits):
        raise ValueError("A split of validation_fraction has an empty side.")
    return [(np.unique(kept), np.unique(held)) for kept, held in splits]


def are_in_time_order(splits: list[Split]) -> bool:
    """Tell whether each split holds out only rows that come after those it keeps."""
    return all(kept[-1] < held[0] for kept, held in splits)


def hold_out(strata: Array, size: float | int, seed: int, cluster: Cluster) -> Array:
    """Mark a share or a number of items, from each stratum in proportion, but never all of one."""
    n_strata = int(cluster.max(strata.max(initial=0))) + 1
    counts = np.bincount(strata, minlength=n_strata)
    before, totals = cluster.position(counts)
    n_total = int(totals.sum())
    n_wanted = int(size) if isinstance(size, int | np.integer) else int(np.ceil(size * n_total))
    room = np.maximum(totals - 1, 0)
    if n_wanted >= n_total or not room.any():
        raise ValueError(
            f"validation_fraction={size} leaves too little to train on, with n_samples={n_total}. "
            "Lower it, or set early_stopping=False."
        )
    ideal = totals * (n_wanted / n_total)
    quotas = np.minimum(ideal.astype(np.int64), room)
    neediest = np.argsort(quotas - ideal, kind="stable")
    quotas[neediest[(quotas < room)[neediest]][: n_wanted - quotas.sum()]] += 1
    is_held = np.zeros(len(strata), bool)
    for stratum in np.flatnonzero(quotas).tolist():
        sizes = (
            int(quotas[stratum]),
            int(totals[stratum]),
            int(before[stratum]),
            int(counts[stratum]),
        )
        is_held[np.flatnonzero(strata == stratum)[spread(derive(seed, stratum), *sizes)]] = True
    return is_held
