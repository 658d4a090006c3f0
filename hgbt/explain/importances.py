"""How much a forest uses each of the user's columns."""

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.forest import LEAF, Forest
from hgbt.table.schema import Schema


def source_columns(forest: Forest, schema: Schema) -> Array:
    """Return, for each split in turn, the two user's columns behind it; one alone comes twice."""
    used, places = np.unique(forest.nodes.column[forest.nodes.left != LEAF], return_inverse=True)
    origins = schema.origins
    pairs = [(min(origins[column]), max(origins[column])) for column in used]
    return np.array(pairs, np.int64).reshape(-1, 2)[places]


def gain_shares(forest: Forest, schema: Schema) -> Array:
    """Return each column's share of the gain of all splits. A pair's gain is halved."""
    gains = forest.nodes.gain[forest.nodes.left != LEAF]
    totals = np.bincount(source_columns(forest, schema).ravel(), gains.repeat(2), schema.n_columns)
    return totals / (totals.sum() or 1.0)


def split_counts(forest: Forest, schema: Schema) -> Array:
    """Count the splits that read each column. A split on a pair reads both."""
    first, second = source_columns(forest, schema).T
    return np.bincount(np.append(first, second[second != first]), minlength=schema.n_columns)
