"""What a leaf predicts and what a split gains. The formulas take scalars or vectors.

With G and H a node's sums, its loss at value w is 2Gw + (H + l2)w**2 + 2 l1 |w|.
"""

from math import sqrt

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Struct
from hgbt.jit.vectors import Numbers, as_bits, maximum, minimum, where
from hgbt.jit.views import Array
from hgbt.learners.cpu.fixed_point import GRADIENT, HESSIAN, FixedPoint
from hgbt.learners.cpu.records import Node, Split
from hgbt.learners.recipe import TreeSettings

# Gains that agree in 24 bits are tied. The offset keeps round numbers away from the boundaries.
KEY_MASK, KEY_OFFSET = -(2**28), 0x5A3C96D


@inline
def key_of(gain: Numbers) -> Numbers:
    """Return an integer that orders as a positive gain does, with its low bits free."""
    return (as_bits(gain) + KEY_OFFSET) & KEY_MASK


class Criterion(Struct):
    """The regularisation, in the current tree's fixed-point units."""

    settings: TreeSettings
    gradients: FixedPoint
    l2_shares: Array
    min_count: int
    l1: float
    l2: float
    min_hessian: int
    min_gain: float
    max_step: float
    smoothing: float
    value_unit: float
    gain_unit: float

    def __init__(self, settings: TreeSettings, l2_shares: Array, gradients: FixedPoint) -> None:
        self.settings, self.l2_shares, self.gradients = settings, l2_shares, gradients
        self.min_count = settings.min_samples_leaf
        self.l1 = self.l2 = self.min_gain = self.max_step = self.smoothing = 0.0
        self.value_unit, self.gain_unit, self.min_hessian = 0.0, 0.0, 0

    @kernel
    def rescale(self, output: int) -> None:
        settings = self.settings
        per_gradient = self.gradients.scale(output, GRADIENT)
        per_hessian = self.gradients.scale(output, HESSIAN)
        self.value_unit = per_hessian / per_gradient
        self.gain_unit = self.value_unit / per_gradient
        self.l1 = settings.l1_regularization * per_gradient
        self.l2 = minimum(settings.l2_regularization * per_hessian, 1e90)
        self.l2 += self.l2_shares[output] * self.gradients.total(output, HESSIAN)
        self.min_hessian = maximum(
            1, int(minimum(settings.min_hessian_leaf * per_hessian, 2.0**60))
        )
        self.min_gain = settings.min_split_gain * per_gradient / self.value_unit
        self.max_step = settings.max_delta_step / self.value_unit
        self.smoothing = settings.category_smoothing * per_hessian

    @inline
    def best_value(self, gradient: Numbers, hessian: Numbers, node: Node) -> Numbers:
        """Return the value of least loss within a node's bounds."""
        shrunk = gradient - maximum(-self.l1, minimum(self.l1, gradient))
        value = maximum(node.lower, minimum(node.upper, (0.0 - shrunk) / (hessian + self.l2)))
        return self.smooth(value, hessian, node)

    @inline
    def smooth(self, value: Numbers, hessian: Numbers, node: Node) -> Numbers:
        return value

    @inline
    def saving_unsplit(self, node: Node) -> float:
        return 0.0

    @inline
    def is_unconstrained(self, gradient: float, hessian: float, node: Node) -> bool:
        """Tell whether neither L1 nor a bound changes a value."""
        return self.l1 == 0 and node.lower < -gradient / (hessian + self.l2) < node.upper

    @inline
    def gain(
        self,
        left_gradient: Numbers,
        left_hessian: Numbers,
        node: Node,
        direction: int,
        is_constrained: bool,
    ) -> Numbers:
        if is_constrained:
            return self.constrained_gain(left_gradient, left_hessian, node, direction)
        return self.unconstrained_gain(left_gradient, left_hessian, node)

    @inline
    def unconstrained_gain(
        self, left_gradient: Numbers, left_hessian: Numbers, node: Node
    ) -> Numbers:
        """Return the gain without L1 and bounds, which `constrained_gain` never exceeds.

        The textbook's three squares cancel badly where the node's mean dwarfs the signal.
        """
        square, product = self.contrast(left_gradient, left_hessian, node)
        return square / product * (1 / (node.sum_hessians + 2 * self.l2)) - self.shrinkage(node)

    @inline
    def contrast(
        self, left_gradient: Numbers, left_hessian: Numbers, node: Node
    ) -> tuple[Numbers, Numbers]:
        """Return (G_L H_R - G_R H_L)**2 and H_L H_R, with l2 added to each H."""
        left, both = left_hessian + self.l2, node.sum_hessians + 2 * self.l2
        gap = left_gradient * both - float(node.sum_gradients) * left
        return gap * gap, left * (both - left)

    @inline
    def shrinkage(self, node: Node) -> float:
        """Return what any split loses, because l2 then pulls on two leaves."""
        gradient, hessian = float(node.sum_gradients), node.sum_hessians + self.l2
        return gradient * gradient * self.l2 / (hessian * (hessian + self.l2))

    @inline
    def constrained_gain(
        self, left_gradient: Numbers, left_hessian: Numbers, node: Node, direction: int
    ) -> Numbers:
        """Return the gain under L1 and bounds, or zero if the split runs against `direction`."""
        right_gradient = float(node.sum_gradients) - left_gradient
        right_hessian = float(node.sum_hessians) - left_hessian
        left = self.best_value(left_gradient, left_hessian, node)
        right = self.best_value(right_gradient, right_hessian, node)
        gain = self.saving(left_gradient, left_hessian, node.value, left)
        gain += self.saving(right_gradient, right_hessian, node.value, right)
        # The second leaf's penalty.
        gain -= self.l2 * node.value * node.value + 2 * self.l1 * abs(node.value)
        gain -= self.saving_unsplit(node)
        return where((right - left) * float(direction) >= 0.0, gain, 0.0)

    @inline
    def saving(self, gradient: Numbers, hessian: Numbers, old: float, new: Numbers) -> Numbers:
        """Return by how much a node's loss falls when its value changes."""
        quadratic = (old - new) * (2.0 * gradient + (hessian + self.l2) * (old + new))
        return quadratic + 2 * self.l1 * (abs(old) - maximum(new, 0.0 - new))

    @kernel
    def accepts(self, split: Split, node: Node) -> bool:
        """Tell whether a split gains enough, and more than the rounding of gradients could."""
        if split.gain_key <= 0 or split.gain <= self.min_gain:
            return False
        right_hessian = node.sum_hessians - split.left_hessians
        left = split.left_gradients / split.left_hessians
        right = (node.sum_gradients - split.left_gradients) / right_hessian
        noise = (
            sqrt(split.left_count) / split.left_hessians
            + sqrt(node.count - split.left_count) / right_hessian
        )
        return abs(left - right) > noise * (1 + minimum(abs(left), abs(right)))


class SmoothedCriterion(Criterion):
    """Draws a child of n rows towards its parent, keeping n / (n + path_smoothing) of the step.

    The rows are estimated from the hessians. The quick formula for gains is then no bound on them.
    """

    @inline
    def smooth(self, value: Numbers, hessian: Numbers, node: Node) -> Numbers:
        prior = self.settings.path_smoothing * node.sum_hessians / node.count
        return node.value + (value - node.value) * (hessian / (hessian + prior))

    @inline
    def saving_unsplit(self, node: Node) -> float:
        """Return what a split would seem to gain from a second step towards the node's own mean."""
        gradient, hessian = float(node.sum_gradients), float(node.sum_hessians)
        return self.saving(gradient, hessian, node.value, self.best_value(gradient, hessian, node))

    @inline
    def is_unconstrained(self, gradient: float, hessian: float, node: Node) -> bool:
        return False


@kernel
def pass_bounds(parent: Node, left: Node, right: Node, direction: int) -> None:
    """Hand a node's bounds to its children. A monotone split parts them midway."""
    left.lower = right.lower = parent.lower
    left.upper = right.upper = parent.upper
    if direction:
        middle = maximum(parent.lower, minimum(parent.upper, 0.5 * left.value + 0.5 * right.value))
        low, high = (left, right) if direction > 0 else (right, left)
        low.upper = high.lower = middle
