"""Prediction for many rows, a tile at a time: from the baseline, through the trees, to the link."""

import numpy as np

from hgbt.jit.compiler import kernel
from hgbt.jit.permutes import can_look_up
from hgbt.jit.structs import Job, address_of, call
from hgbt.jit.team import Team
from hgbt.jit.vectors import minimum
from hgbt.jit.views import Array, aligned_empty, copy, flat
from hgbt.model.forest import Forest
from hgbt.model.link import Link, apply_link
from hgbt.predict.marking import Marking, choose_marking
from hgbt.predict.program import Program
from hgbt.predict.replay import (
    BYTE_LEAVES,
    FEW_LEAVES,
    MAX_LEAVES,
    SET,
    add_few_values,
    add_large_tree,
    add_values,
    divide_rows,
    leaf_room,
    number_leaves,
    place_of,
)
from hgbt.predict.walk import TileWalk
from hgbt.table.table import TILE, Table

BATCH = 16  # trees whose values are added in one pass over a tile
NO_OFFSET = np.empty((0, 0))


class TilePrediction(Job):
    """Adds the layers of a forest that is in layers, and writes the `results`.

    With `is_staged`, a run goes on from the scores that the last one left.
    """

    baseline: Array
    offset: Array  # (0, 1 or n_outputs, n_rows)
    scores: Array  # (n_tiles if staged or else n_threads, n_outputs, TILE), by place
    is_staged: int
    first_layer: int
    end_layer: int
    link: int
    results: Array

    def __init__(
        self, forest: Forest, table: Table, offset: Array | None, n_threads: int, is_staged: bool
    ) -> None:
        self.n_tasks, self.baseline = -(-table.n_rows // TILE), forest.baseline
        self.offset = NO_OFFSET if offset is None else np.ascontiguousarray(offset)
        self.is_staged, self._n_rows = is_staged, table.n_rows
        self.first_layer = self.end_layer = self.link = 0
        self.results = NO_OFFSET
        shape = self.n_tasks if is_staged else n_threads, forest.n_outputs, TILE
        self.scores = aligned_empty(shape, np.float64)

    def add_layers(self, first: int, end: int, link: Link, team: Team) -> Array:
        self.first_layer, self.end_layer = first, end
        self.link, self.results = link.make_room(self._n_rows, len(self.baseline))
        team.do(self)
        return self.results

    def read_tile(self, task: int, thread: int) -> None:
        raise NotImplementedError

    def add_trees(self, task: int, thread: int, begin: int, end: int, scores: Array) -> None:
        """Add a range of layers to the scores of the tile that was read."""
        raise NotImplementedError

    @kernel
    def run(self, task: int, thread: int) -> None:
        begin, offset = task * TILE, self.offset
        results = self.results[begin : minimum(begin + TILE, len(self.results))]
        scores = self.scores[task if self.is_staged else thread]
        if self.first_layer == 0:
            for output in range(len(scores)):
                own, baseline = scores[output], self.baseline[output]
                for row in range(TILE):
                    own[row] = baseline
                if len(offset):
                    for row in range(len(results)):
                        own[place_of(row)] += offset[output % len(offset), begin + row]
        self.read_tile(task, thread)
        self.add_trees(task, thread, self.first_layer, self.end_layer, scores)
        for output in range(len(scores)):
            own, cells, width = scores[output], flat(results)[output:], results.shape[1]
            for row in range(len(results)):
                cells[row * width] = own[place_of(row)]
        apply_link(self.link, results)


class Replay(TilePrediction):
    program: Program
    marking: Job
    sets: Array  # the marking's
    kept_sets: Array  # per tile, if staged: those that steps read
    leaf_sets: Array  # per thread, as are the rest
    leaves: Array
    value_starts: Array
    max_leaves: int

    def __init__(
        self, forest: Forest, table: Table, offset: Array | None, n_threads: int, is_staged: bool
    ) -> None:
        super().__init__(forest, table, offset, n_threads, is_staged)
        self.program = program = forest.cached(Program)
        marking: Marking = choose_marking(program, table)(program, table, n_threads)
        self.marking, self.sets = marking, marking.sets
        self.kept_sets = np.empty((self.n_tasks * is_staged, SET * program.n_step_sets), np.int64)
        self.leaf_sets = aligned_empty((n_threads, leaf_room(forest.max_leaves)))
        self.leaves = aligned_empty((n_threads, BATCH, TILE), np.uint8)
        self.max_leaves = forest.max_leaves
        self.value_starts = aligned_empty((n_threads, BATCH))

    @kernel
    def read_tile(self, task: int, thread: int) -> None:
        if self.first_layer == 0:
            call(address_of(self.marking), task, thread)
            if self.is_staged:
                copy(self.kept_sets[task], self.sets[thread][: SET * self.program.n_step_sets])

    @kernel
    def add_trees(self, task: int, thread: int, begin: int, end: int, scores: Array) -> None:
        program, sets = (
            self.program,
            self.kept_sets[task] if self.first_layer else self.sets[thread],
        )
        leaf_sets, leaves = self.leaf_sets[thread], self.leaves[thread]
        for first in range(begin, end, BATCH):
            starts = self.value_starts[thread][: minimum(BATCH, end - first)]
            for output in range(len(scores)):
                for i in range(len(starts)):
                    tree = (first + i) * len(scores) + output
                    steps = program.steps[program.step_starts[tree] : program.step_starts[tree + 1]]
                    divide_rows(steps, sets, leaf_sets)
                    starts[i] = start = program.step_starts[tree] + tree
                    if self.max_leaves > BYTE_LEAVES:
                        values = program.leaf_values[start : start + len(steps) + 1]
                        add_large_tree(values, leaf_sets, leaves, scores[output])
                    else:
                        number_leaves(leaf_sets, len(steps) + 1, leaves[i])
                if self.max_leaves <= FEW_LEAVES and can_look_up():
                    add_few_values(program.leaf_values, starts, leaves, scores[output])
                elif self.max_leaves <= BYTE_LEAVES:
                    add_values(program.leaf_values, starts, leaves, scores[output])


class Descent(TilePrediction):
    """For trees of so many leaves that a row's own path is less work than its share of a replay."""

    walk: TileWalk

    def __init__(
        self, forest: Forest, table: Table, offset: Array | None, n_threads: int, is_staged: bool
    ) -> None:
        super().__init__(forest, table, offset, n_threads, is_staged)
        self.walk = TileWalk(forest, table, n_threads)

    @kernel
    def read_tile(self, task: int, thread: int) -> None:
        self.walk.read_tile(task, thread)

    @kernel
    def add_trees(self, task: int, thread: int, begin: int, end: int, scores: Array) -> None:
        walk, n_outputs = self.walk, len(scores)
        n_rows = minimum(TILE, walk.table.n_rows - task * TILE)
        for tree in range(begin * n_outputs, end * n_outputs):
            for row in range(n_rows):
                leaf = walk.leaf_of(tree, row, thread)
                scores[tree % n_outputs, place_of(row)] += walk.value_of(leaf)


def choose_engine(forest: Forest) -> type[Replay | Descent]:
    return Replay if forest.max_leaves <= MAX_LEAVES else Descent


def number_nodes(forest: Forest, n_outputs: int) -> Forest:
    """Make each tree predict the number of its leaf, so that the engines can find leaves too."""
    numbers = np.arange(forest.starts[-1], dtype=np.float64) - forest.starts[forest.tree_of_node]
    nodes = forest.nodes._replace(value=numbers)
    return Forest.layered(np.zeros(n_outputs), forest.starts, nodes, forest.levels)
