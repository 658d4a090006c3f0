"""The boundary between boosting and the hardware.

A learner owns the gradients, the scores and all scratch. Only finished trees and mean losses must
cross the boundary in each round, so a learner on another device needs nothing else replaced.
"""

from collections.abc import Callable, Mapping
from typing import Protocol

from hgbt.binning.data import BinnedData
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.learners.recipe import Recipe
from hgbt.model.forest import Forest


class Scores(Protocol):
    """The raw scores of one set of rows, which follow the trees as they are added."""

    def read(self) -> Array:
        """Return them in main memory, of shape (n_outputs, n_rows), to be read and not kept."""

    def bind_mean_loss(self, target: int | None = None) -> Callable[[], float]:
        """Return a function that gives the mean loss as it stands, or that of one target."""


class Learner(Protocol):
    @property
    def scores(self) -> Mapping[str, Scores]:
        """Those of each set, by its name."""

    def grow_round(self, number: int, learning_rate: float) -> None:
        """Find the gradients, draw rows, grow a tree for each output, and add it to all scores."""

    def forest(self) -> Forest:
        """Return the rounds that it has grown."""

    def write_scores(self, name: str, values: Array) -> None:
        """Replace the scores of a set. Only the boosters of `boosting/schemes.py` call this."""

    def make_replay(self) -> Replay:
        """Only DART calls this."""

    def acts_jointly(self, column: int) -> bool:
        """Tell whether another column's effect differs by this one's level. Ask before growing."""


class Replay(Protocol):
    """Keeps a learner's rounds in a form in which it can add them to its scores again."""

    def keep_round(self) -> None:
        """Keep the round that was grown last."""

    def sum_rounds(self, rounds: Array, factors: Array) -> Mapping[str, Array]:
        """Return each set's scores from some of the rounds kept, each times a factor."""


# Takes sets of rows by name, of which it grows trees on `TRAIN`, and the baseline.
LearnerFactory = Callable[[Mapping[str, BinnedData], Array, Recipe, Team], Learner]
