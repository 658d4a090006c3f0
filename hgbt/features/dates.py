"""Chooses the parts of a column of times that trees can learn from."""

from bisect import bisect_left
from dataclasses import replace
from datetime import datetime, tzinfo
from itertools import compress

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.dates import DAY, PERIODS, DateParts
from hgbt.model.features import Inputs, derive
from hgbt.numeric.cluster import Cluster

LEAST_PERIODS = 2  # in fewer, a part is only the time again, and would mislead on later rows
MANY_PERIODS = 10  # in fewer, a month or a year must be seen to recur, for the same reason
N_PHASES = 12  # of a period, whose mean targets are compared
MIN_RECURRENCE = 2.3  # standard errors of their correlation
ZONE_END = 130 * 365 * DAY  # seconds after 1970; later times keep the offset of then
ZONE_STEP = 7 * DAY  # in which clocks change at most once


def learn_date_parts(
    column: int, zone: tzinfo | None, inputs: Inputs, derivatives: Array, cluster: Cluster
) -> DateParts:
    times = inputs.numbers(column)
    span, parts = _spread(times, cluster), []
    for part, period in PERIODS.items():
        is_doubted = period > PERIODS["weekday"] and span < MANY_PERIODS * period
        if span >= LEAST_PERIODS * period and (
            not is_doubted or _recurs(times / period, derivatives, cluster)
        ):
            parts.append(part)
    found = DateParts(column, tuple(parts), *_read_zone(zone))
    varied = [_spread(values, cluster) > 0 for values in derive([found], inputs)]
    return replace(found, parts=tuple(compress(parts, varied)))


def _recurs(periods: Array, derivatives: Array, cluster: Cluster) -> bool:
    """Tell whether the target rises and falls as it did one period earlier. A trend does not count.

    Sums are of integers, so that every worker of a cluster comes to the same verdict.
    """
    is_known = np.isfinite(periods)
    phases = np.floor(periods[is_known] * N_PHASES).astype(np.int64)
    phases += cluster.max(-phases.min(initial=2**62))
    n_phases = int(cluster.max(phases.max(initial=0))) + 1
    for gradients, hessians in derivatives[:, :, is_known]:
        sums = np.zeros((2, n_phases), np.int64)
        for totals, terms in zip(sums, (gradients, hessians), strict=True):
            peak = float(cluster.max(np.abs(terms).max(initial=0))) or 1.0
            np.add.at(totals, phases, np.rint(terms / peak * 2**30).astype(np.int64))
        sums = cluster.sum(sums)
        changes = np.diff(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))
        pairs = np.array([changes[:-N_PHASES], changes[N_PHASES:]])
        pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
        if pairs.shape[1] > 1 and np.ptp(pairs, axis=1).all():
            then, now = pairs - pairs.mean(axis=1, keepdims=True)
            correlation = (then * now).sum() / np.sqrt((then * then).sum() * (now * now).sum())
            if correlation * np.sqrt(len(now)) > MIN_RECURRENCE:
                return True
    return False


def _spread(values: Array, cluster: Cluster) -> float:
    values = values[np.isfinite(values)]
    ends = cluster.max(np.array([values.max(initial=-np.inf), -values.min(initial=np.inf)]))
    return float(ends.sum())


def _read_zone(zone: tzinfo | None) -> tuple[Array, Array]:
    """Return the times at which a zone's clocks change, and its offsets from UTC around those."""

    def offset_at(second: int) -> float:
        offset = datetime.fromtimestamp(second, zone).utcoffset()
        return offset.total_seconds() if offset else 0.0

    if zone is None or zone.utcoffset(None) is not None:  # its offset is fixed
        return np.empty(0), np.array([offset_at(0)])
    changes, offsets = [], [offset_at(0)]
    for end in range(ZONE_STEP, ZONE_END, ZONE_STEP):
        if (offset := offset_at(end)) != offsets[-1]:
            week = range(end - ZONE_STEP, end + 1)
            changes.append(
                week[bisect_left(week, True, key=lambda at: offset_at(at) != offsets[-1])]
            )
            offsets.append(offset)
    return np.array(changes, np.float64), np.array(offsets)
