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


@dataclass(frozen=True)
class ComputedScores:
    """Scores that are worked out from others whenever they are read, such as a mean of them."""

    read: Callable[[], Array]
    labels: Labels
    loss: Loss
    team: Team

    def bind_mean_loss(self, target: int | None = None) -> Callable[[], float]:
        values = self.read().copy()
        mean_loss = HostScores(values, self.labels, self.loss, self.team).bind_mean_loss(target)

        def current_loss() -> float:
            values[:] = self.read()
            return mean_loss()

        return current_loss
