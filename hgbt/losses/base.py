"""What boosting needs of a loss."""

from collections.abc import Callable

import numpy as np

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job, Struct
from hgbt.jit.team import Team
from hgbt.jit.vectors import minimum
from hgbt.jit.views import Array
from hgbt.numeric.sums import Summation, padded
from hgbt.table.labels import Labels

CHUNK = 1024  # rows per task
NEWTON_STEPS = 30


class Loss(Struct):
    """A loss that is a sum over rows and outputs. Subclasses write `value` and `derivatives`."""

    n_outputs = 1
    link = "identity"  # the name of what turns scores into predictions; see `hgbt.model.link`
    family = ""  # of the link
    is_custom = False  # whether it calls a function of the user's
    bounds_steps = False  # whether a Newton step can overshoot without limit, as under a log link
    leaf_quantiles = np.empty(0)  # if leaves take quantiles of their residuals, one for each output
    leaf_clip = 0.0

    def value(self, y: float, score: float, output: int) -> float:
        raise NotImplementedError

    def derivatives(self, y: float, score: float, output: int) -> tuple[float, float]:
        raise NotImplementedError

    def shorten(self, step: float, mean: float) -> float:
        """Cut a Newton step from a constant prediction short, where it would pass the least loss.

        Only a loss with a link needs this, and only in a forest, where no later tree mends it.
        """
        raise NotImplementedError

    def check(self, labels: Labels, name: str) -> None:
        """Refuse targets that the loss is not defined for."""

    def baseline(self, labels: Labels, team: Team) -> Array:
        """Return the constant scores of least loss, given the offset."""
        raise NotImplementedError

    def hessian_unit(self, labels: Labels) -> float:
        """Return what the floor on hessians is scaled by, where they have the units of y."""
        return 1.0

    def count_events(self, labels: Labels) -> Array:
        """For each output, return how many events, such as claims, its rows are worth.

        Under a log or logit link that is the inverse variance of the unweighted baseline.
        """
        return np.full(self.n_outputs, np.inf)

    def floor(self, labels: Labels) -> float:
        """Return the mean loss of perfect predictions."""
        return 0.0

    def bind_gradients(
        self, labels: Labels, scores: Array, grad_hess: Array, team: Team
    ) -> Callable[[], None]:
        """Return a function that fills `grad_hess` with the weighted derivatives at `scores`.

        `grad_hess[output]` interleaves the rows' gradients and hessians.
        """
        job = _Gradients(self, labels, scores, grad_hess, team)
        if labels.known is None:
            return lambda: team.do(job)
        own, known = grad_hess[:, : 2 * labels.n_rows], labels.known.repeat(2, axis=1).astype(float)

        def fill_known() -> None:
            team.do(job)
            np.multiply(own, known, own)

        return fill_known

    def derivatives_at(self, labels: Labels, scores: Array, team: Team) -> tuple[Array, Array]:
        """Return the weighted gradients and hessians, each in the shape of `scores`."""
        grad_hess, end = np.zeros((self.n_outputs, padded(2 * labels.n_rows))), 2 * labels.n_rows
        self.bind_gradients(labels, scores, grad_hess, team)()
        return grad_hess[:, 0:end:2], grad_hess[:, 1:end:2]

    def bind_terms(self, labels: Labels, scores: Array, team: Team) -> Callable[[], Array]:
        """Return a function that gives each row's weighted loss at the current scores."""
        job = _Terms(self, labels, scores, np.zeros((1, labels.n_rows)), team)

        def terms() -> Array:
            team.do(job)
            return job.results[0].copy()

        return terms

    def bind_mean(self, labels: Labels, scores: Array, team: Team) -> Callable[[], float]:
        """Return a function that gives the mean loss at the current scores."""
        job = _Terms(self, labels, scores, np.zeros((1, padded(labels.n_rows))), team)
        summation = Summation(
            job.results, labels.cluster.position(labels.n_rows)[1], labels.cluster
        )

        total_weight = labels.total_weight

        def mean() -> float:
            team.do(job)
            return float(summation.compute(team)[0, 0]) / total_weight

        return mean

    def descend(self, start: Array, labels: Labels, team: Team, max_step: float = np.inf) -> Array:
        """Improve a baseline by Newton's method, where no formula gives it."""
        scores = np.empty((self.n_outputs, labels.n_rows))
        grad_hess = np.zeros((self.n_outputs, padded(2 * labels.n_rows)))
        fill = self.bind_gradients(labels, scores, grad_hess, team)
        summation = Summation(
            grad_hess, labels.cluster.position(labels.n_rows)[1], labels.cluster, width=2
        )
        best, step, least = start, np.zeros_like(start), np.inf
        for _ in range(NEWTON_STEPS):
            scores[:] = labels.starting_scores(best + step)
            with np.errstate(all="ignore"):
                fill()
            gradients, hessians = summation.compute(team).T
            size = np.abs(gradients).sum()
            if size < least:
                best, least = best + step, size
                step = np.divide(-gradients, hessians, np.zeros_like(best), where=hessians > 0)
                step = step.clip(-max_step, max_step)
            else:
                step /= 2
            if np.all(np.abs(step) <= 1e-12 * np.abs(best)):
                break
        return best

    @kernel
    def fill_gradients(self, rows: RowPass, begin: int, end: int, thread: int) -> None:
        for output in range(len(rows.scores)):
            y, scores = rows.y[output % len(rows.y)], rows.scores[output]
            grad_hess, weights = rows.results[output], rows.weights
            for row in range(begin, end):
                gradient, hessian = self.derivatives(y[row], scores[row], output)
                weight = weight_of(weights, row)
                grad_hess[2 * row], grad_hess[2 * row + 1] = weight * gradient, weight * hessian

    @kernel
    def fill_terms(self, rows: RowPass, begin: int, end: int, thread: int) -> None:
        terms, weights, share = rows.results[0], rows.weights, 1 / len(rows.scores)
        for output in range(len(rows.scores)):
            y, scores = rows.y[output % len(rows.y)], rows.scores[output]
            for row in range(begin, end):
                term = share * weight_of(weights, row) * self.value(y[row], scores[row], output)
                terms[row] = term + terms[row] if output else term


@inline
def weight_of(weights: Array, row: int) -> float:
    return weights[row] if len(weights) else 1.0


class RowPass(Job):
    loss: Loss
    y: Array
    weights: Array  # empty if all are one
    scores: Array
    results: Array
    scratch: Array  # per thread: two numbers for each row of a task

    def __init__(
        self, loss: Loss, labels: Labels, scores: Array, results: Array, team: Team
    ) -> None:
        self.n_tasks, self.loss, self.y = -(-labels.n_rows // CHUNK), loss, labels.y
        self.weights = np.empty(0) if labels.weights is None else labels.weights
        self.scores, self.results, self.scratch = scores, results, np.empty((team.size, 2, CHUNK))


class _Gradients(RowPass):
    @kernel
    def run(self, task: int, thread: int) -> None:
        self.loss.fill_gradients(
            self, task * CHUNK, minimum((task + 1) * CHUNK, self.y.shape[1]), thread
        )


class _Terms(RowPass):
    @kernel
    def run(self, task: int, thread: int) -> None:
        self.loss.fill_terms(
            self, task * CHUNK, minimum((task + 1) * CHUNK, self.y.shape[1]), thread
        )
