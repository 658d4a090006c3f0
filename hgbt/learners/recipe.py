"""What a learner is told: the loss, how to draw rows, and what trees may look like."""

from collections.abc import Callable
from dataclasses import dataclass

from hgbt.jit.structs import Struct
from hgbt.jit.views import Array
from hgbt.learners.sampling import Sampler
from hgbt.losses.base import Loss


@dataclass(frozen=True)
class TreeSettings(Struct):
    """The estimators' parameters of the same names, with limits in place of None.

    A field is filled in by its name, and kernels can read it.
    """

    learning_rate: float  # of a schedule, the highest
    max_leaf_nodes: int
    max_depth: int
    grow_policy: str
    extra_trees: bool
    shared_trees: bool
    linear_leaves: bool
    path_smoothing: float
    min_samples_leaf: int
    min_hessian_leaf: float
    min_split_gain: float
    l1_regularization: float
    l2_regularization: float
    max_delta_step: float
    max_features: float
    max_features_per_tree: float
    category_smoothing: float
    max_categories_per_split: int
    min_samples_category: int


@dataclass(frozen=True)
class DropoutSettings:
    drop_rate: float
    max_drop: int
    skip_drop: float


@dataclass(frozen=True)
class Constraints:
    monotonic: Array  # per column: -1, 0 or 1
    interactions: list[set[int]] | int | None  # sets of columns, or the most on a path


@dataclass(frozen=True)
class Recipe:
    loss: Loss
    sampler: Sampler | None
    trees: TreeSettings
    constraints: Constraints
    l2_shares: Array  # per output: the share of a tree's sum of hessians that adds to its L2
    seed: int
    boosting: str = "gradient"
    schedule: Callable[[int], float] | None = None
    dropout: DropoutSettings | None = None

    def rate_of(self, number: int) -> float:
        return self.schedule(number) if self.schedule else self.trees.learning_rate
