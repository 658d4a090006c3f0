"""The steps of a fit that depend on the kind of target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.model.link import Link
from hgbt.model.model import Model
from hgbt.model.side_inputs import SideInputs
from hgbt.table.labels import Labels
from hgbt.table.sources import Source
from hgbt.training.rows import Dataset
from hgbt.training.splits import hold_out


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """Its fields are parameters of the same names, and then what the first targets have taught."""

    loss: Any

    name: ClassVar[str]

    @abstractmethod
    def check_target(self, y: Any, name: str) -> Array: ...

    @abstractmethod
    def encode_target(self, y: Array, labels: Labels, name: str) -> tuple[Self, Labels]:
        """Put y into `labels`. A task that has seen no targets returns a copy that knows these."""

    @abstractmethod
    def make_loss(self, labels: Labels) -> Loss: ...

    def reading(self, y: Any) -> Task:
        """Return the kind of this task that suits the shape and the type of y."""
        return self

    def continuing(self, model: Model) -> Self:
        """Return a copy that knows the targets of an earlier fit."""
        return self

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def known_classes(self) -> Array | None:
        return None

    def make_link(self, loss: Loss) -> Link:
        return Link(loss.link, family=loss.family)

    @property
    def family(self) -> str:
        """That of the link."""
        return ""

    @property
    def calibrates_on(self) -> str | None:
        """The rows that `calibrate` needs: None, TRAIN, or VALIDATION for any unseen ones."""
        return None

    def calibrate(self, model: Model, loss: Loss, labels: Labels, scores: Array) -> Model:
        """Finish a model, given some rows' raw scores."""
        return model

    def find_queries(self, source: Source, given: Dataset, side: SideInputs) -> Array | None:
        return None

    def count_samples(self, labels: Labels) -> int:
        """Count the independent things among some rows, which `hold_out` draws from."""
        return labels.n_rows

    def hold_out(self, labels: Labels, loss: Loss, size: float, seed: int) -> Array:
        return hold_out(self.find_strata(labels, loss), size, seed, labels.cluster)

    def find_strata(self, labels: Labels, loss: Loss) -> Array:
        """Number the kinds of row, each of which is held out in proportion."""
        return np.zeros(labels.n_rows, np.intp)
