"""Gives each leaf a ridge regression on the numeric features of its path.

The features are centred on their means in the leaf, weighted by the hessians. So the leaf's value
stays as it is, and the slopes solve one small system. Each of its rows is a vector:

    path          age <= 40, town in {a, b}, pay > 9, age > 25
    lanes         age   pay    .  .  .  .  .  .
    a row's x      31   NaN                          missing counts as the mean
    its z         -.1     0    0  0  0  0  0  0      (x - mean) / range
    system        (sum of h z z' + ridge) slopes = -sum of g z
"""

import numpy as np

from hgbt.binning.data import BinnedData
from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.vectors import Numbers, load, maximum, minimum, store, vector_of, where
from hgbt.jit.views import Array, aligned_empty, clear, flat
from hgbt.learners.cpu.gain import Criterion
from hgbt.learners.cpu.partition import Partition
from hgbt.learners.cpu.records import NONE, Node
from hgbt.learners.cpu.score_update import ScoreUpdate
from hgbt.model.forest import LinearTerms
from hgbt.predict.linear import term_value

MAX_TERMS = 8  # of a leaf: those of the splits nearest to it
FEATURE, CENTRE, SLOPE, LOW, HIGH, GAIN, N_LINES = range(7)  # the lines of a leaf's terms
PRIOR_ROWS = 10  # the ridge, as so many rows that show no slope
LEAST_RIDGE = 0.002  # so that near copies get no large slopes that cancel
MAX_VALUES = 2**31


def read_values(data: BinnedData, team: Team) -> Array:
    """Return the rows' numbers, of shape (n_features, n_rows)."""
    assert data.table is not None
    if len(data.mapper.columns) * data.labels.n_rows > MAX_VALUES:
        raise ValueError(f"linear_leaves needs X dense, with at most {MAX_VALUES:,} values.")
    return data.table.to_numpy(data.mapper.columns, team)


def list_terms(terms: Array, columns: Array) -> LinearTerms:
    """Given the terms of all nodes, list those that have a slope."""
    nodes, lanes = np.nonzero(terms[:, SLOPE])
    features, *numbers = terms[nodes, :, lanes].T.copy()
    return LinearTerms(nodes, columns[features.astype(np.intp)].astype(np.int32), *numbers)


class SlopeFit(Job):
    """A task is a node."""

    partition: Partition
    criterion: Criterion
    values: Array
    terms: Array  # (n_outputs, max_nodes, N_LINES, MAX_TERMS)
    rate: Array
    state: Array  # the round's number, and the output's
    points: Array  # (n_rows, MAX_TERMS), in order of leaf
    grad_hess: Array  # likewise
    systems: Array  # per thread: the matrix, and then the right side

    def __init__(
        self,
        partition: Partition,
        criterion: Criterion,
        values: Array,
        terms: Array,
        rate: Array,
        state: Array,
    ) -> None:
        self.n_tasks, self.partition, self.criterion = terms.shape[1], partition, criterion
        self.values, self.terms, self.rate, self.state = values, terms, rate, state
        self.points = aligned_empty((values.shape[1], MAX_TERMS), np.float64)
        self.points[:], self.grad_hess = 0, np.empty((values.shape[1], 2))
        self.systems = aligned_empty((len(partition.sides), 2 * MAX_TERMS, MAX_TERMS), np.float64)

    @kernel
    def run(self, task: int, thread: int) -> None:
        output, trees = self.state[1], self.partition.trees
        if task >= trees.n_nodes[output]:
            return
        leaf, terms, system = (
            trees.nodes[output, task],
            self.terms[output, task],
            self.systems[thread],
        )
        clear(flat(terms))
        n_terms = self.list_features(leaf, terms[FEATURE]) if leaf.left == NONE else 0
        if n_terms:
            first = self.partition.rows_before(task)
            points, grad_hess = self.points[first : first + leaf.count], self.grad_hess[first:]
            self.gather(task, terms[FEATURE][:n_terms], points, grad_hess)
            _find_bounds(points, grad_hess, n_terms, terms)
            _sum_moments(points, grad_hess, n_terms, terms, system)
            ridge = LEAST_RIDGE + PRIOR_ROWS / leaf.count + self.criterion.l2 / leaf.sum_hessians
            _solve(system, n_terms, ridge, terms[SLOPE])
            self.rescale(terms, n_terms, system[MAX_TERMS])

    @kernel
    def list_features(self, node: Node, features: Array) -> int:
        output, trees, n_terms = self.state[1], self.partition.trees, 0
        while node.parent != NONE and n_terms < MAX_TERMS:
            split, node = trees.splits[output, node.parent], trees.nodes[output, node.parent]
            is_new = split.last_bin != NONE
            for term in range(n_terms):
                is_new &= features[term] != split.feature
            features[n_terms] = split.feature
            n_terms += is_new
        return n_terms

    @kernel
    def gather(self, leaf: int, features: Array, points: Array, grad_hess: Array) -> None:
        gradients, first = self.criterion.gradients, 0
        cells, bits = gradients.cells(self.state[1]), gradients.count_bits
        for shard in range(len(self.partition.ranges)):
            rows = self.partition.rows_of(shard, leaf)
            own, sums = flat(points[first:]), flat(grad_hess[first:])
            for term in range(len(features)):
                values = self.values[int(features[term])]
                for i in range(len(rows)):
                    own[MAX_TERMS * i + term] = values[rows[i]]
            for i in range(len(rows)):
                sums[2 * i], sums[2 * i + 1] = cells[2 * rows[i]], cells[2 * rows[i] + 1] >> bits
            first += len(rows)

    @kernel
    def rescale(self, terms: Array, n_terms: int, pulls: Array) -> None:
        """Put the slopes in the user's units, within the bound on steps."""
        criterion, reach = self.criterion, 0.0
        for term in range(n_terms):
            reach += abs(terms[SLOPE, term])
        share = minimum(1.0, criterion.max_step / reach) if reach else 0.0
        for term in range(n_terms):
            step, width = share * terms[SLOPE, term], terms[HIGH, term] - terms[LOW, term]
            slope = self.rate[0] * criterion.value_unit * step / width
            terms[SLOPE, term] = slope if abs(slope) < np.inf else 0.0
            terms[GAIN, term] = maximum(0.0, step * pulls[term]) * criterion.gain_unit


@inline
def _is_known(x: Numbers, n_terms: int) -> Numbers:
    return (x - x == 0.0) & (vector_of(0, 1, 2, 3, 4, 5, 6, 7) < n_terms)


@kernel
def _find_bounds(points: Array, grad_hess: Array, n_terms: int, terms: Array) -> None:
    weight = total = load(terms[CENTRE], 0, 8)  # zeros
    low, high = total + np.inf, total - np.inf
    for row in range(len(points)):
        x = load(points[row], 0, 8)
        is_known = _is_known(x, n_terms)
        weight += where(is_known, grad_hess[row, 1], 0.0)
        total += where(is_known, x * grad_hess[row, 1], 0.0)
        low, high = minimum(low, where(is_known, x, low)), maximum(high, where(is_known, x, high))
    store(terms[CENTRE], 0, total / weight)
    store(terms[LOW], 0, low)
    store(terms[HIGH], 0, high)


@kernel
def _sum_moments(
    points: Array, grad_hess: Array, n_terms: int, terms: Array, system: Array
) -> None:
    clear(flat(system))
    centre, pulls = load(terms[CENTRE], 0, 8), load(system[MAX_TERMS], 0, 8)
    per_width = 1.0 / (load(terms[HIGH], 0, 8) - load(terms[LOW], 0, 8))
    for row in range(len(points)):
        z = (load(points[row], 0, 8) - centre) * per_width
        z = where(_is_known(z, n_terms), z, 0.0)
        pulls -= z * grad_hess[row, 0]
        store(points[row], 0, z * grad_hess[row, 1])
        for term in range(n_terms):
            store(system[term], 0, load(system[term], 0, 8) + z * points[row, term])
    store(system[MAX_TERMS], 0, pulls)


@kernel
def _solve(system: Array, n_terms: int, ridge: float, slopes: Array) -> None:
    """Eliminate without pivots, as the matrix is positive definite. A constant gets no slope."""
    for i in range(n_terms):
        system[i, i] = system[i, i] * (1 + ridge) if system[i, i] > 0 else 1.0
        slopes[i] = system[MAX_TERMS, i]
    for i in range(n_terms):
        for j in range(n_terms):
            factor = 0.0 if j == i else system[j, i] / system[i, i]
            store(system[j], 0, load(system[j], 0, 8) - load(system[i], 0, 8) * factor)
            slopes[j] -= factor * slopes[i]
    for i in range(n_terms):
        slopes[i] /= system[i, i]


class LinearScoreUpdate(ScoreUpdate):
    values: Array
    terms: Array
    is_partitioned: int  # whether the tree grew on just these rows

    def __init__(
        self,
        partition: Partition,
        scores: Array,
        weights: Array | None,
        state: Array,
        values: Array,
        terms: Array,
        is_partitioned: bool,
    ) -> None:
        super().__init__(partition, scores, weights, state)
        self.values, self.terms, self.is_partitioned = values, terms, is_partitioned

    @kernel
    def run(self, task: int, thread: int) -> None:
        partition, output = self.partition, self.state[1]
        if not self.is_partitioned:
            partition.follow_tree(task, output, thread)
        self.add_leaves(task, output)
        scores = self.scores[output]
        for node in range(partition.trees.n_nodes[output]):
            terms, rows = self.terms[output, node], partition.rows_of(task, node)
            for term in range(MAX_TERMS):
                slope, centre = terms[SLOPE, term], terms[CENTRE, term]
                if slope:
                    values = self.values[int(terms[FEATURE, term])]
                    low, high = terms[LOW, term], terms[HIGH, term]
                    for i in range(len(rows)):
                        scores[rows[i]] += term_value(values[rows[i]], slope, centre, low, high)
