"""Losses for times to an event, some of which are censored. A higher score is a higher risk."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from hgbt.jit.compiler import inline, kernel
from hgbt.jit.structs import Job
from hgbt.jit.team import Team, lone_team
from hgbt.jit.vectors import maximum
from hgbt.jit.views import Array, clear
from hgbt.losses.base import Loss
from hgbt.numeric.elementary import exp, log, softplus
from hgbt.numeric.sums import exact_sum
from hgbt.table.labels import Labels

LEAST_SCALE, MOST_SCALE = 0.01, 100.0  # of the logarithms of times
LEAST_SHARE = 1e-12  # of all who have entered, that a sum over those at risk can tell from zero


class LifetimePass(Job):
    """Finds each row's weighted loss and derivatives. One thread does it, in the rows' order."""

    events: Array
    weights: Array
    scores: Array
    terms: Array
    grad_hess: Array

    def __init__(self, labels: Labels, scores: Array, grad_hess: Array | None = None) -> None:
        assert labels.events is not None
        self.n_tasks, self.events, self.scores = 1, labels.events, scores[0]
        self.weights = np.ones(labels.n_rows) if labels.weights is None else labels.weights
        self.terms = np.zeros(labels.n_rows)
        self.grad_hess = np.empty(2 * labels.n_rows) if grad_hess is None else grad_hess[0]

    def find_terms(self) -> Array:
        lone_team().do(self)
        return self.terms


class SurvivalLoss(Loss):
    bounds_steps = True

    def make_pass(
        self, labels: Labels, scores: Array, grad_hess: Array | None = None
    ) -> LifetimePass:
        raise NotImplementedError

    def floor(self, labels: Labels) -> float:
        return -math.inf

    def count_events(self, labels: Labels) -> Array:
        return np.array([np.count_nonzero(np.asarray(labels.events))])

    def bind_gradients(
        self, labels: Labels, scores: Array, grad_hess: Array, team: Team
    ) -> Callable[[], None]:
        job = self.make_pass(labels, scores, grad_hess)
        return lambda: lone_team().do(job)

    def bind_terms(self, labels: Labels, scores: Array, team: Team) -> Callable[[], Array]:
        job = self.make_pass(labels, scores)
        return lambda: job.find_terms().copy()

    def bind_mean(self, labels: Labels, scores: Array, team: Team) -> Callable[[], float]:
        job, total_weight = self.make_pass(labels, scores), labels.total_weight
        return lambda: float(job.find_terms().sum()) / total_weight


class Cox(SurvivalLoss):
    """The negative partial log-likelihood of proportional hazards, with Breslow's rule for ties."""

    def baseline(self, labels: Labels, team: Team) -> Array:
        return np.zeros(1)  # a constant changes no share of the risk

    def make_pass(self, labels: Labels, scores: Array, grad_hess: Array | None = None) -> RiskSets:
        return RiskSets(labels, scores, grad_hess)


class RiskSets(LifetimePass):
    """A row is at risk at the times of events after its entry, up to its own time.

        times of events       2     5     7
        row a, event at 5     a     a              first 0, end 2
        row b, entered at 3         b     b        first 1, end 3
        risks                 Ra  Ra+Rb   Rb       R is the weight times exp(score)
        hazards            0  .     .     .        the running sum of events over risks

    A row's expected events are its R times the hazard from its `first` to its `end`. Its loss is
    then that of a Poisson count, which gives the hessian too.
    """

    firsts: Array
    ends: Array
    counts: Array  # per time: the weight of its events
    risks: Array  # per time, from place 1 on
    absent: Array  # likewise: of the rows that have not entered yet
    hazards: Array  # cumulative, for a score of `top`
    top: Array

    def __init__(self, labels: Labels, scores: Array, grad_hess: Array | None = None) -> None:
        super().__init__(labels, scores, grad_hess)
        self.times = np.unique(labels.y[0][self.events > 0])
        self.ends = self.times.searchsorted(labels.y[0], "right")
        self.firsts = np.zeros_like(self.ends)
        if labels.entries is not None:
            self.firsts = self.times.searchsorted(labels.entries, "right")
        self.counts = np.bincount(self.ends, self.weights * self.events, len(self.times) + 1)
        self.risks, self.absent, self.hazards = np.zeros((3, len(self.counts)))
        self.top = np.zeros(1)

    @kernel
    def run(self, task: int, thread: int) -> None:
        scores, ends, firsts, hazards = self.scores, self.ends, self.firsts, self.hazards
        risks, absent, own, top = self.risks, self.absent, self.terms, -math.inf
        for row in range(len(scores)):
            top = maximum(top, scores[row])
        for row in range(len(scores)):
            own[row] = self.weights[row] * exp(scores[row] - top)
        clear(risks)
        clear(absent)
        for row in range(len(scores)):
            risks[ends[row]] += own[row]
            absent[firsts[row]] += own[row]
        staying, waiting = 0.0, 0.0
        for time in range(len(risks) - 1, 0, -1):
            staying, waiting = staying + risks[time], waiting + absent[time]
            risks[time] = maximum(staying - waiting, LEAST_SHARE * staying)
        for time in range(1, len(risks)):
            hazards[time] = hazards[time - 1] + self.counts[time] / risks[time]
        for time in range(1, len(risks)):
            risks[time] = log(risks[time]) + top
        for row in range(len(scores)):
            observed = self.weights[row] * self.events[row]
            expected = own[row] * (hazards[ends[row]] - hazards[firsts[row]])
            self.grad_hess[2 * row], self.grad_hess[2 * row + 1] = expected - observed, expected
            own[row] = observed * (risks[ends[row]] - scores[row]) + expected - observed
        self.top[0] = top


class AcceleratedTime(SurvivalLoss):
    """The logarithm of a row's time is logistic, around minus its score, with one `scale`."""

    def __init__(self, scale: float) -> None:
        self.scale = scale

    @staticmethod
    def fit(labels: Labels, scores: Array) -> tuple[float, float]:
        """Return the likeliest constant to add to some scores, and the likeliest scale."""
        moved = scores.copy()
        job = LogLogistic(1.0, labels, moved)

        def loss_at(point: Array) -> float:
            moved[:], job.scale = scores + point[0], math.exp(point[1])
            return exact_sum(job.find_terms()) / total_weight

        total_weight, start = labels.total_weight, -labels.mean(np.log(labels.y[0]) + scores[0])
        bounds = (start - 50, start + 50), (math.log(LEAST_SCALE), math.log(MOST_SCALE))
        shift, log_scale = minimize(
            loss_at, [start, 0.0], bounds=bounds, method="SLSQP", tol=1e-10
        ).x
        return float(shift), math.exp(log_scale)

    def check(self, labels: Labels, name: str) -> None:
        if not labels.y.all():
            raise ValueError(f"loss='aft' needs times above zero in {name}; loss='cox' does not.")

    def baseline(self, labels: Labels, team: Team) -> Array:
        return np.array(self.fit(labels, labels.starting_scores(np.zeros(1)))[:1])

    def make_pass(
        self, labels: Labels, scores: Array, grad_hess: Array | None = None
    ) -> LogLogistic:
        return LogLogistic(self.scale, labels, scores, grad_hess)


class LogLogistic(LifetimePass):
    scale: float
    log_times: Array
    log_entries: Array  # empty if no row entered late

    def __init__(
        self, scale: float, labels: Labels, scores: Array, grad_hess: Array | None = None
    ) -> None:
        super().__init__(labels, scores, grad_hess)
        self.scale, self.log_times, self.log_entries = scale, np.log(labels.y[0]), np.empty(0)
        if labels.entries is not None:
            self.log_entries = np.log(labels.entries.clip(min=1e-300))

    @kernel
    def run(self, task: int, thread: int) -> None:
        scores, weights, terms, grad_hess = self.scores, self.weights, self.terms, self.grad_hess
        rate, log_scale = 1 / self.scale, log(self.scale)
        for row in range(len(scores)):
            z, event = (self.log_times[row] + scores[row]) * rate, self.events[row]
            hazard, failed = _tail(z)
            terms[row] = weights[row] * ((1 + event) * hazard - event * (z - log_scale))
            grad_hess[2 * row] = weights[row] * rate * ((1 + event) * failed - event)
            grad_hess[2 * row + 1] = (
                weights[row] * rate * rate * (1 + event) * failed * (1 - failed)
            )
        # A row was known to last until its entry. The hessian leaves that out, to stay positive.
        for row in range(len(self.log_entries)):
            hazard, failed = _tail((self.log_entries[row] + scores[row]) * rate)
            terms[row] -= weights[row] * hazard
            grad_hess[2 * row] -= weights[row] * rate * failed


@inline
def _tail(z: float) -> tuple[float, float]:
    """Return the cumulative hazard at a logistic z, and the chance of an event before it."""
    odds = exp(-abs(z))
    return softplus(z), (1.0 if z > 0 else odds) / (1 + odds)
