"""A ridge regression under the fit's own loss, for the trees to start from.

Columns are held within their training range and standardised. Newton's method then needs only the
loss's derivatives, so it serves every loss.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.learners.recipe import Recipe
from hgbt.losses.base import Loss
from hgbt.model.forest import Forest, LinearTerms, Nodes
from hgbt.numeric.blas import one_blas_thread
from hgbt.numeric.draws import spread
from hgbt.table.labels import Labels
from hgbt.table.table import Table

PENALTY = 4.0  # in rows of the mean hessian
TAIL = 0.005  # the share of a column's values beyond each of its bounds
FENCE = 2.0  # interquartile ranges beyond the quartiles, within which the bounds lie too
# Slopes are also penalised as if this share of the values were missing. Otherwise two near copies
# get large slopes that cancel, until one of them is missing.
MISSING_SHARE = 0.02
MAX_VALUES, MIN_ROWS = 2**25, 10_000  # of the sample that is fitted
BATCH = 256  # columns
SPARSE_SHARE = 0.1
NEWTON_STEPS, GRADIENT_STEPS, TOLERANCE = 10, 12, 1e-4


class Design(NamedTuple):
    matrix: Any  # (n_rows, n_columns + 1), of which the last column is ones
    low: Array
    high: Array
    centre: Array
    scale: Array
    variance: Array  # once scaled


def fit_linear_start(
    table: Table, labels: Labels, columns: Array, recipe: Recipe, team: Team
) -> Forest:
    """Return a round of one leaf for each output. Over the training rows, its terms add to zero."""
    loss, total_weight = recipe.loss, labels.total_weight
    baseline = loss.baseline(labels, team)
    if (n_rows := max(MIN_ROWS, MAX_VALUES // (len(columns) + 1))) < table.n_rows:
        rows = spread(recipe.seed, n_rows, table.n_rows)
        table, labels = table.take(rows), labels.take(rows)
    with one_blas_thread(), np.errstate(all="ignore"):
        design = _make_design(table, labels.weights, columns, team)
        directions = np.append(recipe.constraints.monotonic[columns], 0)
        slopes, gains = _solve(design, labels, baseline, loss, directions, team)
    # Trees at this rate record about so much more gain for the same effect.
    rate = min(1.0, recipe.trees.learning_rate)
    gains *= total_weight / labels.total_weight / (rate * (2 - rate))

    outputs, places = np.nonzero(slopes[:-1].T)
    terms = LinearTerms(
        outputs,
        columns[places].astype(np.int32),
        design.centre[places],
        slopes[places, outputs] / design.scale[places],
        design.low[places],
        design.high[places],
        gains[places, outputs],
    )
    nodes, starts = Nodes.leaves(np.zeros(loss.n_outputs)), np.arange(loss.n_outputs + 1)
    nodes.weight[:] = total_weight
    return Forest.layered(np.zeros(loss.n_outputs), starts, nodes, np.empty(0, np.int32), terms)


def _make_design(table: Table, weights: Array | None, columns: Array, team: Team) -> Design:
    blocks, summaries = [], [np.empty((5, 0))]
    for start in range(0, len(columns), BATCH):
        values = table.to_numpy(columns[start : start + BATCH], team)
        is_sparse = np.count_nonzero(values) < SPARSE_SHARE * values.size
        low, high = _find_bounds(values, 0 if is_sparse else TAIL)
        values = values.clip(low[:, None], high[:, None], values)
        is_known = ~np.isnan(values)
        shares = is_known if weights is None else is_known * weights
        centre = np.nan_to_num(
            (np.where(is_known, values, 0) * shares).sum(axis=1) / shares.sum(axis=1)
        )
        np.copyto(values, centre[:, None], where=~is_known)
        # By the values that are not zero, or a rare flag would go nearly unpenalised.
        variance = np.count_nonzero(values, axis=1) / table.n_rows
        scale = values.std(axis=1) / np.sqrt(variance)
        scale[~(np.isfinite(scale) & (high > low))] = np.inf
        values = (values if is_sparse else values - centre[:, None]) / scale[:, None]
        values = np.nan_to_num(values.T.astype(np.float32), copy=False)
        blocks.append(sparse.csr_array(values) if is_sparse else values)
        summaries.append(np.array([low, high, centre, scale, variance]))
    blocks.append(np.ones((table.n_rows, 1), np.float32))
    if any(map(sparse.issparse, blocks)):
        return Design(sparse.hstack(blocks, format="csr"), *np.hstack(summaries))
    return Design(np.hstack(blocks), *np.hstack(summaries))


def _find_bounds(values: Array, tail: float) -> tuple[Array, Array]:
    if not tail:
        finite = np.isfinite(values)
        return values.min(1, where=finite, initial=0), values.max(1, where=finite, initial=0)
    ordered = np.sort(np.where(np.isfinite(values), values, np.nan), axis=1)
    last, rows = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0), np.arange(len(values))
    low, lower, upper, high = (
        np.nan_to_num(ordered[rows, np.rint(share * last).astype(np.intp)])
        for share in (tail, 0.25, 0.75, 1 - tail)
    )
    reach = np.where(upper > lower, FENCE * (upper - lower), np.inf)
    return np.maximum(low, lower - reach), np.minimum(high, upper + reach)


def _solve(
    design: Design, labels: Labels, baseline: Array, loss: Loss, directions: Array, team: Team
) -> tuple[Array, Array]:
    """Return the slopes by column and output, and how much of the loss each one explains."""
    matrix, start = design.matrix, labels.starting_scores(baseline)
    first, hessians = _derive(loss, labels, start, team)
    # Each output is put in units in which its hessians and its steps are near one, for float32.
    curvature = hessians.mean(axis=0)
    unit = (
        np.abs(first).mean(axis=0) / curvature
        if loss.link == "identity"
        else np.ones(len(baseline))
    )
    curvature, unit = (np.where(each > 0, each, 1) for each in (curvature, unit))

    def derive_at(slopes: Array) -> tuple[Array, Array]:
        gradients, hessians = _derive(loss, labels, start + ((matrix @ slopes) * unit).T, team)
        pulls = matrix.T @ (gradients / (curvature * unit)).astype(np.float32)
        hessians = (hessians / curvature).astype(np.float32)
        return pulls + _penalty(design, hessians) * slopes, hessians

    slopes = np.zeros((matrix.shape[1], len(baseline)), np.float32)
    gradient, hessians = derive_at(slopes)
    first, explained = gradient, 0.0
    for _ in range(NEWTON_STEPS):
        is_blocked = (slopes == 0) & (directions[:, None] * gradient > 0)
        step = _newton_step(design, hessians, gradient, ~is_blocked)
        descent = -float((step * gradient).sum())
        if not descent > TOLERANCE * explained:
            break
        # Shorten the step to where the slope along it is about zero.
        for _ in range(NEWTON_STEPS):
            trial = slopes + step
            trial[directions[:, None] * trial < 0] = 0
            found = derive_at(trial)
            if (ascent := float((step * found[0]).sum())) <= descent / 4:
                slopes, (gradient, hessians), explained = trial, found, explained + descent
                break
            share = max(0.1, descent / (descent + ascent))
            step, descent = step * np.float32(share), descent * share
    return slopes * unit, np.maximum(-slopes * first, 0) * (curvature * unit**2)


def _penalty(design: Design, hessians: Array) -> Array:
    variance = np.append(design.variance, 0).astype(np.float32)
    return PENALTY + MISSING_SHARE * np.outer(variance, hessians.sum(axis=0))


def _derive(loss: Loss, labels: Labels, scores: Array, team: Team) -> tuple[Array, Array]:
    """Return gradients and hessians by row and output."""
    gradients, hessians = loss.derivatives_at(labels, np.ascontiguousarray(scores), team)
    if len(loss.leaf_quantiles):  # whose hessians know no scale; those of reweighted squares do
        distances = np.abs(scores - labels.y)
        typical = np.median(distances, axis=1, keepdims=True)
        hessians = np.nan_to_num(np.abs(gradients) / np.maximum(distances, typical))
    return gradients.T, hessians.T


def _newton_step(design: Design, hessians: Array, gradient: Array, is_free: Array) -> Array:
    """Solve for all outputs side by side, by conjugate gradients."""
    step, residual = np.zeros_like(gradient), -gradient * is_free
    direction, size = residual, (residual * residual).sum(axis=0)
    matrix, enough, penalty = design.matrix, TOLERANCE * size, _penalty(design, hessians)
    for _ in range(GRADIENT_STEPS):
        pushed = matrix.T @ (hessians * (matrix @ direction)) + penalty * direction
        length = np.nan_to_num(size / (direction * pushed).sum(axis=0))
        step, residual = step + length * direction, residual - length * pushed * is_free
        earlier, size = size, (residual * residual).sum(axis=0)
        if (size <= enough).all():
            break
        direction = residual + np.nan_to_num(size / earlier) * direction
    return step
