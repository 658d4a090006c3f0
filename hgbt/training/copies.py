"""Finds rows that are copies of one another, as oversampling or a join leaves them.

A copy among the held-out rows would reward a fit for learning its original by heart. But rows of a
few coarse columns are often equal by chance, and new rows then are too. So equal rows count as
copies only if two columns each nearly tell all other rows apart, as measurements and texts do.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from hgbt.jit.views import Array
from hgbt.table.columns import factorize
from hgbt.training.rows import Rows

LEAST_SHARE = 0.02  # of the rows, that must be copies
LEAST_ORIGINALS = 50
FINE_SHARE = 0.5  # of the originals: the distinct values of a column that tells them apart


def with_copies(rows: Rows) -> Rows:
    source, n_rows = rows.source, rows.labels.n_rows
    if rows.units is not None or rows.labels.cluster.size > 1 or sparse.issparse(source.data):
        return rows
    numbers, sizes = _number(rows.labels.y[0]), []
    for column in range(source.n_columns):
        if numbers.max() >= (1 - LEAST_SHARE) * n_rows:
            return rows
        codes = _number(rows.select(source.column(column).values))
        numbers = _number(numbers * (codes.max() + 1) + codes)
        sizes.append(codes.max() + 1)
    n_originals = numbers.max() + 1
    n_fine = sum(size >= FINE_SHARE * n_originals for size in sizes)
    if n_fine < 2 or not LEAST_ORIGINALS <= n_originals < (1 - LEAST_SHARE) * n_rows:
        return rows
    return replace(rows, copies=numbers)


def _number(values: Array) -> Array:
    return factorize(values)[0].astype(np.int64)
