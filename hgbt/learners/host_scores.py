"""Scores that lie in main memory."""

from collections.abc import Callable
from dataclasses import dataclass

from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.table.labels import Labels


@dataclass(frozen=True)
class HostScores:
    values: Array  # which their owner changes in place
    labels: Labels
    loss: Loss
    team: Team

    def read(self) -> Array:
        return self.values

    def bind_mean_loss(self, target: int | None = None) -> Callable[[], float]:
        labels, values = self.labels, self.values
        if target is not None:
            labels, values = labels.of_target(target), values[target : target + 1]
        return self.loss.bind_mean(labels, values, self.team)
