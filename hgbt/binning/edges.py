"""Where one numeric feature is cut into bins, and which bin a value falls in.

Bin b holds the values above edge b - 1, up to and including edge b.
"""

import math
import sys
from itertools import pairwise

import numpy as np

from hgbt.jit.compiler import inline, kernel, outlined
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team, lone_team
from hgbt.jit.vectors import count_true, load, maximum, minimum, store, where
from hgbt.jit.views import Array
from hgbt.numeric.sums import to_fixed
from hgbt.table.table import count_below

FEW = 4  # edges that one instruction compares
SEVERAL = 16  # edges that are quicker to count than to search
RUN = 16  # values that are counted together
SQUARES = 2
THREADED_SORT = 4000  # values in a sort that is long enough to release the GIL for
HUGE = sys.float_info.max
SLACK = 1 + 1e-9  # keeps the rounding of weights from deciding an exact tie


def find_edges(
    values: Array, weights: Array | None, starts: Array, max_bins: int, team: Team
) -> list[Array]:
    """Cut features into bins of about equal weight, ignoring NaN, and spoil the arrays.

    Feature i's values run from `starts[i]` to `starts[i + 1]`. Zero, whatever its weight, and any
    value heavy enough to fill a bin gets a bin to itself.
    """

    def sort(part: slice) -> None:
        if weights is None:
            values[part].sort()
        else:
            order = values[part].argsort()
            values[part], weights[part] = values[part][order], weights[part][order]

    parts = [slice(*span) for span in pairwise(starts.tolist())]
    is_worth_threads = len(values) > THREADED_SORT * max(len(parts), 32)
    (team if is_worth_threads else lone_team()).map(sort, parts)
    job = _Cutting()
    job.n_tasks, job.values, job.starts, job.max_bins = len(parts), values, starts, max_bins
    job.weights = np.empty(0) if weights is None else weights
    job.counts = np.empty(len(parts), np.int64)
    job.scratch = np.empty((team.size, np.diff(starts).max(initial=0)))
    team.do(job)
    return [
        values[part][:count].copy() for part, count in zip(parts, job.counts.tolist(), strict=True)
    ]


class _Cutting(Job):
    values: Array
    weights: Array
    starts: Array
    max_bins: int
    counts: Array
    scratch: Array

    @kernel
    def run(self, task: int, thread: int) -> None:
        values = self.values[self.starts[task] : self.starts[task + 1]]
        weights = self.scratch[thread]
        for i in range(len(values)):
            weights[i] = self.weights[self.starts[task] + i] if len(self.weights) else 1.0
        self.counts[task] = cut_feature(values, weights, self.max_bins)


@kernel
def cut_feature(values: Array, weights: Array, n_bins: int) -> int:
    """Overwrite the first of some sorted values with their edges, and count those."""
    n_values = _merge_repeats(values, weights)
    values, weights = values[:n_values], weights[:n_values]
    zero = count_below(values, 0.0)
    if zero < n_values and values[zero] == 0:
        weights[zero] = math.inf
    heavy, light_weight, n_heavy = _weigh(weights, n_bins) if n_values > n_bins else (0.0, 0.0, 0)
    n_edges, in_bin = 0, 0.0
    for i in range(n_values - 1):
        is_heavy, next_is_heavy = weights[i] >= heavy, weights[i + 1] >= heavy
        n_heavy -= is_heavy
        in_bin += 0.0 if is_heavy else weights[i]
        n_free = n_bins - n_edges - n_heavy  # bins for light values, the open one among them
        is_full = (in_bin + 0.5 * weights[i + 1]) * n_free * SLACK >= light_weight
        has_room = n_values - i <= n_bins - n_edges
        wants_cut = is_heavy or (n_free > 1 and (next_is_heavy or is_full))
        if has_room or (wants_cut and n_edges + 1 < n_bins):
            values[n_edges] = _between(values[i], values[i + 1])
            n_edges, light_weight, in_bin = n_edges + 1, light_weight - in_bin, 0.0
    return n_edges


@kernel
def _merge_repeats(values: Array, weights: Array) -> int:
    last, previous, weight = -1, math.nan, 0.0
    for i in range(len(values)):
        if values[i] != values[i]:  # NaN sorts last
            break
        is_new = values[i] != previous
        last, previous = last + is_new, values[i]
        weight = where(is_new, 0.0, weight) + weights[i]
        values[last], weights[last] = previous, weight
    return last + 1


@kernel
def _weigh(weights: Array, n_bins: int) -> tuple[float, float, int]:
    """Find the weight from which a value fills a bin; sum the lighter ones and count the others."""
    heavy, n_before = math.inf, -1
    while True:
        light_weight, heaviest, n_heavy = 0.0, 0.0, 0
        for i in range(len(weights)):
            light = where(weights[i] < heavy, weights[i], 0.0)
            light_weight, heaviest = light_weight + light, maximum(light, heaviest)
            n_heavy += weights[i] >= heavy
        share = light_weight / maximum(1, n_bins - n_heavy) * SLACK
        if n_heavy == n_before or heaviest < share or light_weight == 0:
            return heavy, light_weight, n_heavy
        heavy, n_before = share, n_heavy


@kernel
def _between(low: float, high: float) -> float:
    middle = 0.5 * maximum(low, -HUGE) + 0.5 * minimum(high, HUGE)
    return middle if low <= middle < high else low


class Edges(Struct):
    """The edges of many features, laid out for quick search.

    An even grid over a feature's range tells how many edges lie in earlier squares than a value's.
    Few share its square, and those are compared with it.
    """

    counts: Array
    starts: Array
    values: Array  # each feature's edges, then FEW infinities
    grid: Array  # SQUARES for each of the values
    origins: Array
    scales: Array  # squares per unit
    first_steps: Array  # of the binary search that leaves at most FEW edges

    def __init__(self, edges: Array, counts: Array) -> None:
        """Take all features' edges end to end, and the number that each has."""
        self.counts = np.asarray(counts, np.int64)
        self.starts = np.append(0, np.cumsum(self.counts + FEW))
        self.values = np.full(self.starts[-1], np.inf)
        self.values[
            np.arange(len(edges)) + np.repeat(FEW * np.arange(len(counts)), self.counts)
        ] = edges
        self.grid = np.zeros(SQUARES * len(self.values), np.uint16)
        self.origins, self.scales = np.zeros((2, len(counts)))
        self.first_steps = np.zeros(len(counts), np.int64)
        self.draw_grids()

    @kernel
    def draw_grids(self) -> None:
        for feature in range(len(self.counts)):
            edges, grid = self.edges_of(feature)[: self.counts[feature]], self.grid_of(feature)
            if len(edges) <= SEVERAL:
                continue
            origin = self.origins[feature] = maximum(edges[1], -HUGE / 4)
            width = minimum(edges[len(edges) - 2], HUGE / 4) - origin
            scale = self.scales[feature] = (len(grid) - 4) / maximum(width, 1e-300)
            n_before = crowd = 0
            for square in range(len(grid)):
                grid[square] = n_before
                while (
                    n_before < len(edges)
                    and _square(edges[n_before], origin, scale, len(grid)) == square
                ):
                    n_before += 1
                crowd = maximum(crowd, n_before - grid[square])
            step = FEW // 2
            while 2 * step < crowd:
                step *= 2
            self.first_steps[feature] = step

    @kernel
    def edges_of(self, feature: int) -> Array:
        return self.values[self.starts[feature] : self.starts[feature + 1]]

    @kernel
    def grid_of(self, feature: int) -> Array:
        return self.grid[SQUARES * self.starts[feature] : SQUARES * self.starts[feature + 1]]

    @outlined
    def find_bins(
        self, feature: int, tile: Array, n_values: int, missing: int, bins: Array
    ) -> None:
        """Write to `bins`, which are int64, those of a tile's first values and perhaps of more."""
        edges, n_edges = self.edges_of(feature), self.counts[feature]
        if n_edges <= SEVERAL:
            for first in range(0, n_values, RUN):
                run = load(tile, first, RUN)
                counts = where(run == run, 0, missing)
                for i in range(n_edges):
                    counts = where(run > edges[i], counts + 1, counts)
                store(bins, first, counts)
            return
        values, n_missing = tile[:n_values], 0
        grid, origin, scale = self.grid_of(feature), self.origins[feature], self.scales[feature]
        for i in range(len(values)):
            bins[i] = _square(values[i], origin, scale, len(grid))
            n_missing += values[i] != values[i]
        step = self.first_steps[feature]
        if step < FEW:
            for i in range(len(values)):
                found = grid[bins[i]]
                bins[i] = found + count_true(load(edges, found, FEW) < values[i])
        else:
            for i in range(len(values)):
                bins[i] = grid[bins[i]]
            while step >= FEW:
                for i in range(len(values)):
                    bins[i] += step * (edges[minimum(bins[i] + step - 1, n_edges)] < values[i])
                step >>= 1
            for i in range(len(values)):
                bins[i] += count_true(load(edges, bins[i], FEW) < values[i])
        if n_missing:
            for i in range(len(values)):
                bins[i] = where(values[i] == values[i], bins[i], missing)


@inline
def _square(value: float, origin: float, scale: float, n_squares: int) -> int:
    """Place a value on the grid. Rounding does no harm, since it never reverses two values."""
    return to_fixed(minimum(maximum((value - origin) * scale + 1.0, 0.0), n_squares - 1.0))


@outlined
def narrow(bins: Array, shift: int, codes: Array) -> None:
    """Store bins, plus a shift, as smaller integers."""
    for i in range(len(bins)):
        codes[i] = bins[i] + shift
