"""Jobs that go through the queries, and put the rows of each in order of score."""

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team
from hgbt.jit.vectors import as_bits, load, minimum, vector_of, where
from hgbt.jit.views import Array
from hgbt.numeric.sums import MAGNITUDE
from hgbt.table.queries import Queries

TASK_ROWS = 512
RUN = 160  # up to this many keys, comparing all with all is quicker than merging


def discounts_of(n_positions: int) -> Array:
    return 1 / np.log2(np.arange(n_positions) + 2.0)


class QueryPass(Job):
    """Calls `visit` on each query. One thread does all of a query, so threads change no bit."""

    rows: Array
    starts: Array
    first_queries: Array  # of each task
    scores: Array
    sorting: Array  # per thread: keys and rows, and a second place for each

    def __init__(self, queries: Queries, scores: Array, team: Team) -> None:
        self.rows, self.starts, self.scores = queries.rows, queries.starts, scores
        firsts = np.searchsorted(self.starts, np.arange(0, len(scores), TASK_ROWS))
        self.first_queries = np.union1d(firsts, [len(queries)])
        self.n_tasks = len(self.first_queries) - 1
        self.sorting = np.zeros((team.size, 4, queries.longest + 16), np.int64)

    def visit(self, query: int, thread: int) -> None:
        raise NotImplementedError

    @kernel
    def run(self, task: int, thread: int) -> None:
        for query in range(self.first_queries[task], self.first_queries[task + 1]):
            self.visit(query, thread)

    @kernel
    def ranked(self, query: int, thread: int) -> Array:
        """Return a query's rows from the highest score down. Tied rows keep their order."""
        given, scores = self.rows[self.starts[query] : self.starts[query + 1]], self.scores
        room, n = self.sorting[thread], len(given)
        keys, rows, other_keys, other_rows = room[0], room[1], room[2], room[3]
        for i in range(n):
            other_keys[i] = _sortable(scores[given[i]])
        for begin in range(0, n, RUN):
            run = given[begin : minimum(begin + RUN, n)]
            _sort_run(other_keys[begin:], run, keys[begin:], rows[begin:])
        width = RUN
        while width < n:
            for begin in range(0, n, 2 * width):
                run = rows[begin : minimum(begin + 2 * width, n)]
                _merge(keys[begin:], run, width, other_keys[begin:], other_rows[begin:])
            keys, rows, other_keys, other_rows = other_keys, other_rows, keys, rows
            width *= 2
        return rows[:n]


@inline
def _sortable(score: float) -> int:
    """Return an integer that orders as the score does. Adding zero turns -0.0 into 0.0."""
    bits = as_bits(score + 0.0)
    return bits ^ ((bits >> 63) & MAGNITUDE)


@kernel
def _sort_run(keys: Array, rows: Array, sorted_keys: Array, sorted_rows: Array) -> None:
    """Find each row's place by counting those that beat it: eight at a time, with no branch."""
    lanes = vector_of(0, 1, 2, 3, 4, 5, 6, 7)
    for begin in range(0, len(rows), 8):
        end = minimum(begin + 8, len(rows))
        own, places = load(keys, begin, 8), lanes * 0
        for i in range(begin):  # earlier rows win ties
            places += where(keys[i] > own - 1, 1, 0)
        for i in range(begin, end):
            places += where(keys[i] > own - where(lanes > i - begin, 1, 0), 1, 0)
        for i in range(end, len(rows)):
            places += where(keys[i] > own, 1, 0)
        for i in range(begin, end):
            sorted_keys[places[i - begin]], sorted_rows[places[i - begin]] = keys[i], rows[i]


@kernel
def _merge(keys: Array, rows: Array, middle: int, sorted_keys: Array, sorted_rows: Array) -> None:
    middle = minimum(middle, len(rows))
    left, right = 0, middle
    for place in range(len(rows)):
        is_left = (right == len(rows)) | ((left < middle) & (keys[left] >= keys[right]))
        winner = where(is_left, left, right)
        sorted_keys[place], sorted_rows[place] = keys[winner], rows[winner]
        left, right = left + is_left, right + 1 - is_left
