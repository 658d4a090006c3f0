"""How much a forest uses each of the user's columns."""

from typing import NamedTuple

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.features import Features
from hgbt.model.forest import Forest


class Players(NamedTuple):
    """A *player* is a column of the user's, or a set of them, with all that is derived from it."""

    of_split: Array  # for each split in turn
    starts: Array  # where each player's columns begin in `members`
    members: Array

    @staticmethod
    def find(forest: Forest, features: Features) -> Players:
        used, places = np.unique(forest.nodes.column[forest.nodes.is_split], return_inverse=True)
        origins = [tuple(sorted(set(features.origins_of(column)))) for column in used.tolist()]
        numbers = {player: number for number, player in enumerate(sorted(set(origins)))}
        return Players(
            np.array([numbers[player] for player in origins], np.int64)[places],
            np.cumsum([0, *map(len, numbers)]),
            np.array([column for player in numbers for column in player], np.int64),
        )


def gain_shares(forest: Forest, features: Features) -> Array:
    """Return each column's share of the gain of all splits and terms. Origins share alike."""
    players = Players.find(forest, features)
    sizes = np.diff(players.starts)
    gains = np.bincount(players.of_split, forest.nodes.gain[forest.nodes.is_split]) / sizes
    totals = np.bincount(players.members, gains.repeat(sizes), features.schema.n_columns)
    totals = totals.astype(np.float64)
    for column, gain in zip(forest.terms.column.tolist(), forest.terms.gain.tolist(), strict=True):
        origins = list(features.origins_of(column))
        totals[origins] += gain / len(origins)
    return totals / (totals.sum() or 1.0)


def split_counts(forest: Forest, features: Features) -> Array:
    """Count the splits that read each column. One on a derived column reads all its origins."""
    players = Players.find(forest, features)
    counts = np.bincount(players.of_split).repeat(np.diff(players.starts))
    return np.bincount(players.members, counts, features.schema.n_columns).astype(np.int64)
