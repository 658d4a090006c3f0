"""Grows one tree, from the root's sums to the updated scores, without returning to Python."""

from dataclasses import dataclass

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import JobList, Team
from hgbt.jit.views import Array, copy
from hgbt.learners.cpu.fixed_point import GRADIENT, HESSIAN
from hgbt.learners.cpu.gain import Criterion, pass_bounds
from hgbt.learners.cpu.partition import Splitting
from hgbt.learners.cpu.queues import HistogramPool, LeafQueue
from hgbt.learners.cpu.records import NONE, Node, Trees
from hgbt.learners.cpu.search import is_better
from hgbt.learners.cpu.split_finder import LARGE, SMALL, SplitFinder
from hgbt.learners.recipe import TreeSettings

SHARED_SPLIT_ROWS = 2048  # from which a node is worth splitting on several threads


@dataclass(eq=False, kw_only=True)
class Grower(Job):
    """Task k grows the tree of output k."""

    n_tasks: int
    team: Team
    settings: TreeSettings
    trees: Trees
    criterion: Criterion
    queue: LeafQueue
    pool: HistogramPool
    splitting: Splitting
    finder: SplitFinder
    feature_choices: JobList  # say which features a node may split on
    exchanges: JobList  # add up a cluster's shared fills, or the leaves' weights of one output
    leaf_rules: JobList  # set the leaves of a finished tree anew
    train_update: Job  # adds the tree to the training rows' scores, and weighs its leaves
    other_updates: JobList  # one for each other set of rows
    rate: Array  # the round's learning rate
    state: Array  # the round's number, and the output's
    samples_rows: int
    shared_fill_rows: int  # from which threads share a node's rows rather than its features

    @kernel
    def run(self, task: int, thread: int) -> None:
        output, trees = task, self.trees
        nodes = trees.nodes[output]
        self.start_tree(output)
        n_nodes = 1
        while self.queue.size and n_nodes < len(nodes):
            parent = self.queue.pop()
            self.split(parent, n_nodes)
            n_nodes += 2
            if n_nodes < len(nodes):
                self.find_child_splits(parent)
        trees.n_nodes[output] = n_nodes
        self.finish(output)

    @kernel
    def start_tree(self, output: int) -> None:
        criterion, splitting = self.criterion, self.splitting
        self.state[1] = splitting.output = output
        self.finder.output = self.finder.fill.output = output
        self.queue.reset(output)
        self.pool.reset(output)
        criterion.rescale(output)
        root = self.trees.nodes[output, 0]
        root.value = 0.0  # towards which it is smoothed
        root.lower = -criterion.max_step
        root.upper = criterion.max_step
        root.count = splitting.sample.n_total
        root.sum_gradients = criterion.gradients.total(output, GRADIENT)
        root.sum_hessians = criterion.gradients.total(output, HESSIAN)
        self.start_leaf(root, root, NONE, 0)
        splitting.node, splitting.n_tasks = NONE, len(splitting.sample.sizes)
        self.team.run(splitting)
        if self.can_split(root):
            self.find_splits(0, NONE)

    @kernel
    def start_leaf(self, leaf: Node, bounds: Node, parent: int, depth: int) -> None:
        leaf.parent, leaf.left, leaf.depth, leaf.slot = parent, NONE, depth, NONE
        gradients, hessians = float(leaf.sum_gradients), float(leaf.sum_hessians)
        leaf.value = self.criterion.best_value(gradients, hessians, bounds) if hessians else 0.0

    @kernel
    def can_split(self, node: Node) -> bool:
        return (
            node.count >= 2 * self.criterion.min_count
            and node.sum_hessians >= 2 * self.criterion.min_hessian
            and node.depth < self.settings.max_depth
        )

    @kernel
    def split(self, index: int, first_child: int) -> None:
        splitting = self.splitting
        nodes = self.trees.nodes[splitting.output]
        split = self.trees.splits[splitting.output, index]
        parent, left, right = nodes[index], nodes[first_child], nodes[first_child + 1]
        parent.left = first_child
        left.sum_gradients, left.sum_hessians = split.left_gradients, split.left_hessians
        right.sum_gradients = parent.sum_gradients - left.sum_gradients
        right.sum_hessians = parent.sum_hessians - left.sum_hessians
        left.count, right.count = split.left_count, parent.count - split.left_count
        self.start_leaf(left, parent, index, parent.depth + 1)
        self.start_leaf(right, parent, index, parent.depth + 1)
        pass_bounds(parent, left, right, self.finder.search.directions[split.feature])
        splitting.node = index
        splitting.n_tasks = len(splitting.sample.sizes) if parent.count >= SHARED_SPLIT_ROWS else 1
        self.team.run(splitting)

    @kernel
    def find_child_splits(self, index: int) -> None:
        nodes = self.trees.nodes[self.queue.output]
        parent = nodes[index]
        small, large = parent.left, parent.left + 1
        if nodes[small].count > nodes[large].count:
            small, large = large, small
        if parent.slot != NONE and self.can_split(nodes[large]):
            nodes[large].slot = parent.slot
            self.find_splits(small, large)
        else:
            self.pool.take_back(parent)
            for child in range(parent.left, parent.left + 2):
                if self.can_split(nodes[child]):
                    self.find_splits(child, NONE)

    @kernel
    def find_splits(self, small: int, large: int) -> None:
        """Find the best splits of a node and, by subtraction, of its sibling; queue them."""
        finder = self.finder
        node = self.trees.nodes[finder.output, small]
        self.pool.lend(node)
        finder.small, finder.large = small, large
        finder.searches_small = self.can_split(node)
        finder.is_filled = node.count >= self.shared_fill_rows
        self.feature_choices.call(small, SMALL)
        if large != NONE:
            self.feature_choices.call(large, LARGE)
        if finder.is_filled:
            finder.fill.node = small
            self.team.run(finder.fill)
            self.exchanges.call(0, 0)
        self.team.run(finder)
        self.adopt_best(small, SMALL)
        if large != NONE:
            self.adopt_best(large, LARGE)

    @kernel
    def adopt_best(self, index: int, side: int) -> None:
        output, candidates = self.finder.output, self.finder.candidates
        node, winner = self.trees.nodes[output, index], 0
        for group in range(1, len(candidates)):
            candidate = candidates[group, side]
            if is_better(candidate.gain_key, candidate.feature, candidates[winner, side]):
                winner = group
        if len(candidates) and self.criterion.accepts(candidates[winner, side], node):
            self.trees.splits[output, index] = candidates[winner, side]
            copy(self.trees.levels[output, index], self.finder.candidate_levels[winner, side])
            self.queue.push(index)
            self.pool.holders.push(index)
        else:
            self.pool.take_back(node)

    @kernel
    def finish(self, output: int) -> None:
        """Turn fixed-point units into the user's, and add the tree to the scores."""
        n_nodes = self.trees.n_nodes[output]
        nodes = self.trees.nodes[output]
        splits = self.trees.splits[output]
        for i in range(n_nodes):
            nodes[i].value *= self.criterion.value_unit
            splits[i].gain *= self.criterion.gain_unit
            self.trees.weights[output, i] = 0
        self.leaf_rules.run(self.team)
        for i in range(n_nodes):
            nodes[i].value *= self.rate[0]
        self.team.run(self.train_update)
        self.weigh_nodes(output)
        self.other_updates.run(self.team)

    @kernel
    def weigh_nodes(self, output: int) -> None:
        """Add up the leaves' weights. Where no value was missing, one will go the heavier way."""
        self.exchanges.call(1 + output, 0)
        trees = self.trees
        nodes, splits, weights = trees.nodes[output], trees.splits[output], trees.weights[output]
        for i in range(trees.n_nodes[output] - 1, -1, -1):
            if nodes[i].left != NONE:
                left, right = weights[nodes[i].left], weights[nodes[i].left + 1]
                weights[i] = left + right
                # Rows outside a sample have already gone the way of the larger count.
                if not (splits[i].has_missing or self.samples_rows):
                    splits[i].missing_left = left > right
