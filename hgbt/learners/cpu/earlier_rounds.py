"""Keeps rounds as they grew, in bins, so that they can be run over the binned rows again."""

from collections.abc import Mapping

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.learners.cpu.partition import Partition, shard_bounds
from hgbt.learners.cpu.records import Trees
from hgbt.learners.cpu.score_update import TraversingScoreUpdate


class EarlierRounds:
    def __init__(self, grown: Trees, sets: Mapping[str, BinnedData], team: Team) -> None:
        n_outputs, max_nodes, max_levels = grown.levels.shape
        self._grown, self._team, self._state = grown, team, np.zeros(2, np.int64)
        self._loaded = Trees(n_outputs, max_nodes // 2 + 1, max_levels)
        self._sources, self._targets = _as_bytes(grown), _as_bytes(self._loaded)
        self._values = self._loaded.nodes["value"]
        self._rounds: list[tuple[Array, list[Array]]] = []
        self._sums, self._updates = {}, []
        for name, data in sets.items():
            bounds = shard_bounds(data.labels.n_rows, team.size)
            partition = Partition(data.columns, self._loaded, bounds, team.size)
            self._sums[name] = sums = np.empty((n_outputs, data.labels.n_rows))
            self._updates.append(TraversingScoreUpdate(partition, sums, None, self._state))

    def keep_round(self) -> None:
        sizes = self._grown.n_nodes.copy()
        self._rounds.append((sizes, [each[:, : sizes.max()].copy() for each in self._sources]))

    def sum_rounds(self, rounds: Array, factors: Array) -> Mapping[str, Array]:
        for sums in self._sums.values():
            sums[:] = 0
        for number, factor in zip(rounds.tolist(), factors.tolist(), strict=True):
            self._loaded.n_nodes[:], arrays = self._rounds[number]
            for target, array in zip(self._targets, arrays, strict=True):
                target[:, : array.shape[1]] = array
            self._values[:, : arrays[0].shape[1]] *= factor
            for output in range(len(self._values)):
                self._state[1] = output
                for update in self._updates:
                    self._team.do(update)
        return self._sums


def _as_bytes(trees: Trees) -> list[Array]:
    """Bytes are far quicker to copy than records."""
    return [
        trees.nodes[..., None].view(np.uint8),
        trees.splits[..., None].view(np.uint8),
        trees.levels,
    ]
