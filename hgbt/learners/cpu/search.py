"""Finds a node's best split on one feature, from the feature's cumulative cells."""

from hgbt.jit.compiler import inline, kernel, outlined
from hgbt.jit.structs import Struct
from hgbt.jit.vectors import Numbers, count_true, load, maximum, minimum, shuffle, vector_of, where
from hgbt.jit.views import Array
from hgbt.learners.cpu.cuts import AllCuts
from hgbt.learners.cpu.gain import KEY_MASK, Criterion, key_of
from hgbt.learners.cpu.records import NONE, Node, Split
from hgbt.numeric.sums import from_fixed

LAST_BIN = 2**16 - 1
NEARLY = 1 - 1e-6  # leaves room for ties
Sums = tuple[int, int, int]  # gradient, hessian, count


class ThresholdSearch(Struct):
    """Splits numeric features. A feature's cells are a histogram's, from `first` on."""

    criterion: Criterion
    cuts: AllCuts
    features: Array
    directions: Array  # per feature: -1, 0 or 1

    def __init__(
        self, criterion: Criterion, cuts: AllCuts, features: Array, directions: Array
    ) -> None:
        self.cuts = cuts
        self.criterion, self.features, self.directions = criterion, features, directions

    @inline
    def sums_at(self, histogram: Array, cell: int) -> Sums:
        gradients = self.criterion.gradients
        count = histogram[len(histogram) - 1, 2 * cell + 1] & gradients.count_mask
        return histogram[0, 2 * cell], histogram[0, 2 * cell + 1] >> gradients.count_bits, count

    @kernel
    def improve(
        self,
        best: Split,
        levels: Array,
        node: Node,
        feature: int,
        histogram: Array,
        first: int,
        thread: int,
    ) -> None:
        """Overwrite the split `best` if the feature has a better one."""
        self.try_thresholds(best, node, feature, histogram, first)

    @kernel
    def try_thresholds(
        self, best: Split, node: Node, feature: int, histogram: Array, first: int
    ) -> None:
        n_bins = self.features[feature].n_bins
        gradient, hessian, count = self.sums_at(histogram, first + n_bins - 1)
        n_missing = node.count - count
        for missing_left in range(2 if n_missing else 1):
            extra = (node.sum_gradients - gradient, node.sum_hessians - hessian, n_missing)
            extra = extra if missing_left else (0, 0, 0)
            cut = self.try_cuts(best, node, feature, histogram, first, n_bins - missing_left, extra)
            if cut != NONE:
                best.last_bin, best.n_levels, best.has_missing = cut, 0, n_missing > 0
                best.missing_left = missing_left if n_missing else 2 * best.left_count > node.count

    @kernel
    def try_cuts(
        self,
        best: Split,
        node: Node,
        feature: int,
        histogram: Array,
        first: int,
        n_cuts: int,
        extra: Sums,
    ) -> int:
        """Try each of some cells, plus `extra`, as the left child. Return a winning cut."""
        criterion, direction = self.criterion, self.directions[feature]
        begin, end = self.allowed_cuts(node, histogram, first, n_cuts, extra)
        if begin >= end:
            return NONE
        begin, end = self.cuts.narrow(begin, end, node, feature)
        cells = histogram[0][2 * first :]
        is_constrained = not criterion.is_unconstrained(
            float(node.sum_gradients), float(node.sum_hessians), node
        )
        if (
            best.gain_key
            and not is_constrained
            and not self.may_reach(best.gain, cells, begin, end, extra, node)
        ):
            return NONE
        # Few winners are constrained, so the quick formula comes first, and the full one only then.
        while True:
            if is_constrained:
                winner = self.scan(cells, begin, end, extra, node, direction, True)
            else:
                winner = self.scan(cells, begin, end, extra, node, direction, False)
            gain_key, cut = winner & KEY_MASK, LAST_BIN - (winner & LAST_BIN)
            if not is_better(gain_key, feature, best):
                return NONE
            gradient, hessian, count = self.sums_at(histogram, first + cut)
            left, left_hessian = float(gradient + extra[0]), float(hessian + extra[1])
            right, right_hessian = node.sum_gradients - left, node.sum_hessians - left_hessian
            rise = left / (left_hessian + criterion.l2) - right / (right_hessian + criterion.l2)
            if is_constrained or (
                criterion.is_unconstrained(left, left_hessian, node)
                and criterion.is_unconstrained(right, right_hessian, node)
                and rise * direction >= 0
            ):
                break
            is_constrained = True
        best.gain_key, best.feature = gain_key, feature
        best.gain = criterion.gain(left, left_hessian, node, direction, is_constrained)
        best.left_gradients = gradient + extra[0]
        best.left_hessians = hessian + extra[1]
        best.left_count = count + extra[2]
        return cut

    @inline
    def allowed_cuts(
        self, node: Node, histogram: Array, first: int, n_cuts: int, extra: Sums
    ) -> tuple[int, int]:
        """Find the range of cuts that leave both children large enough, by two binary searches."""
        min_hessian, min_count = self.criterion.min_hessian, self.criterion.min_count
        low_hessian, low_count = min_hessian - extra[1], min_count - extra[2]
        high_hessian = node.sum_hessians - min_hessian - extra[1]
        high_count = node.count - min_count - extra[2]
        begin = end = first
        while n_cuts > 0:
            half = n_cuts >> 1
            _, hessian, count = self.sums_at(histogram, begin + half)
            begin += where((hessian < low_hessian) | (count < low_count), n_cuts - half, 0)
            _, hessian, count = self.sums_at(histogram, end + half)
            end += where((hessian <= high_hessian) & (count <= high_count), n_cuts - half, 0)
            n_cuts = half
        return begin - first, end - first

    @inline
    def left_sums(self, words: tuple, extra: Sums) -> tuple[Numbers, Numbers]:
        gradients, hessians = words
        hessians = hessians >> self.criterion.gradients.count_bits
        return from_fixed(gradients + extra[0]), from_fixed(hessians + extra[1])

    @inline
    def may_reach(
        self, gain: float, cells: Array, begin: int, end: int, extra: Sums, node: Node
    ) -> bool:
        """Rule out most features at half the cost of a scan: no division, and no note of where."""
        if end - begin < 8:
            return True
        criterion, excess = self.criterion, vector_of(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        bar = NEARLY * (gain + criterion.shrinkage(node)) * (node.sum_hessians + 2 * criterion.l2)
        for cut in range(begin, end, 8):
            gradients, hessians = self.left_sums(_unpack_eight(cells, minimum(cut, end - 8)), extra)
            square, product = criterion.contrast(gradients, hessians, node)
            excess = maximum(square - bar * product, excess)
        return count_true(excess > 0.0) > 0

    @inline
    def scan(
        self,
        cells: Array,
        begin: int,
        end: int,
        extra: Sums,
        node: Node,
        direction: int,
        is_constrained: bool,
    ) -> int:
        """Return the best gain's key, with its cut in the low bits so the lowest wins a tie."""
        best = vector_of(0, 0, 0, 0)
        tags = LAST_BIN - begin - vector_of(0, 2, 1, 3)  # the order that unpacking leaves cuts in
        for cut in range(begin, end, 4):
            gradients, hessians = self.left_sums(_unpack(cells, cut), extra)
            gains = self.criterion.gain(gradients, hessians, node, direction, is_constrained)
            best = maximum(best, where(tags > LAST_BIN - end, key_of(gains) | tags, 0))
            tags -= 4
        return maximum(maximum(best[0], best[1]), maximum(best[2], best[3]))

    @outlined
    def screen(
        self, node: Node, histogram: Array, begin: int, end: int, rival: int, gain_bounds: Array
    ) -> int:
        """Rate the cells of many small features at once, and list those that may beat `rival`.

        A cell's bound is the key of the gain of a cut there, before monotone constraints can lower
        it. The cell's number goes in its low bits. For three flags, and a rival of 40:

            feature        e  e    f  f    g  g
            cell           0  1    2  3    4  5
            rows left     90 100  98 100  60 100    of 100, and a leaf needs 5
            gain          12  -    -  -   55  -
            gain_bounds   55, at cell 4             so only g is searched
        """
        criterion, gradients = self.criterion, self.criterion.gradients
        cells, counted = histogram[0], histogram[len(histogram) - 1]
        fewest, most = criterion.min_count, node.count - criterion.min_count
        is_constrained = not criterion.is_unconstrained(
            float(node.sum_gradients), float(node.sum_hessians), node
        )
        n_bounds, rival = 0, maximum(rival, 1)
        for cell in range(begin, end, 4):
            _, counts = _unpack(counted, cell)
            counts &= gradients.count_mask
            is_allowed = (counts >= fewest) & (counts <= most)
            left, left_hessians = self.left_sums(_unpack(cells, cell), (0, 0, 0))
            gains = criterion.gain(left, left_hessians, node, 0, is_constrained)
            gain_keys = where(is_allowed, key_of(gains), 0)
            if count_true(gain_keys >= rival):
                for step in range(minimum(4, end - cell)):
                    gain_key = gain_keys[(step >> 1) + 2 * (step & 1)]
                    gain_bounds[n_bounds] = gain_key | (cell - begin + step)
                    n_bounds += gain_key >= rival
        return n_bounds


@inline
def _unpack(cells: Array, first: int) -> tuple[Numbers, Numbers]:
    """Return the two words of four cells, in the order 0, 2, 1, 3, which is the quickest."""
    low, high = load(cells, 2 * first, 4), load(cells, 2 * first + 4, 4)
    return shuffle(low, high, 0, 4, 2, 6), shuffle(low, high, 1, 5, 3, 7)


@inline
def _unpack_eight(cells: Array, first: int) -> tuple[Numbers, Numbers]:
    low, high = load(cells, 2 * first, 8), load(cells, 2 * first + 8, 8)
    even = shuffle(low, high, 0, 8, 2, 10, 4, 12, 6, 14)
    return even, shuffle(low, high, 1, 9, 3, 11, 5, 13, 7, 15)


@inline
def is_better(gain_key: int, feature: int, best: Split) -> bool:
    """Ties go to the lowest column, and within one to the split found first."""
    return gain_key > best.gain_key or (
        gain_key == best.gain_key and gain_key > 0 and feature < best.feature
    )
