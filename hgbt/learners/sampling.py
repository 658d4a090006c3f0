"""Row sampling: each round's trees see some of the rows, weighted so that sums stay unbiased.

A learner counts the rows into buckets by importance, which takes linear time and no sort. A
`Sampler` turns the counts into chances.
"""

from dataclasses import dataclass

import numpy as np

from hgbt.jit.views import Array

# A bucket is the exponent and leading bits of the squared importance, which is at most one.
N_BUCKETS, BUCKET_SHIFT = 1024, 48
FIRST_BUCKET = (1023 << (52 - BUCKET_SHIFT)) - N_BUCKETS + 1
IMPORTANCES = np.sqrt(((np.arange(N_BUCKETS) + FIRST_BUCKET) << BUCKET_SHIFT).view(np.float64))
SLOPES = np.append(0, 1 / IMPORTANCES[::-1])  # that make no bucket certain, the last, and so on
DEFAULT_SUBSAMPLE = 0.5


class Sampler:
    hessian_share: float | None = None
    """How much the hessian adds to a row's importance; None where importance plays no part."""
    period = 1  # the rounds that share a draw

    def chances(self, counts: Array) -> tuple[Array, Array]:
        """Given the rows in each bucket, least important first, return two chances for each bucket.

        The first is that of being kept as it is. The second is that of the other rows being drawn,
        and then weighted by its inverse.
        """
        raise NotImplementedError


@dataclass
class Uniform(Sampler):
    rate: float
    period: int = 1

    def chances(self, counts: Array) -> tuple[Array, Array]:
        return np.zeros(N_BUCKETS), np.full(N_BUCKETS, self.rate)


@dataclass
class Goss(Sampler):
    """Gradient-based one-side sampling. Both rates are shares of all rows."""

    top_rate: float
    other_rate: float
    hessian_share = 0.0

    def chances(self, counts: Array) -> tuple[Array, Array]:
        n_above = counts.sum() - counts.cumsum()
        certain = (self.top_rate * counts.sum() - n_above) / np.maximum(counts, 1)
        return certain.clip(0, 1), np.full(N_BUCKETS, min(1, self.other_rate / (1 - self.top_rate)))


@dataclass
class MinimalVariance(Sampler):
    """Draws each row in proportion to its regularised gradient (Ibragimov and Gusev, 2019)."""

    rate: float
    hessian_share = 0.5

    def chances(self, counts: Array) -> tuple[Array, Array]:
        n_rows, sizes = counts.sum(), np.zeros(N_BUCKETS + 1)
        # The expected number of rows drawn, if those from each bucket up were certain.
        sizes[:0:-1] = n_rows - counts.cumsum() + (counts * IMPORTANCES).cumsum() / IMPORTANCES
        slope = np.interp(self.rate * n_rows, sizes, SLOPES)
        return np.zeros(N_BUCKETS), np.minimum(1, slope * IMPORTANCES)


@dataclass(frozen=True)
class SamplingSettings:
    sampling: str | None
    subsample: float | None
    subsample_period: int
    top_rate: float
    other_rate: float

    def check(self) -> None:
        is_goss, total = (
            self.sampling == "goss" and self.top_rate < 1,
            self.top_rate + self.other_rate,
        )
        if is_goss and (total > 1 + 1e-12 or self.other_rate == 0):
            raise ValueError(
                "GOSS needs other_rate above 0, and top_rate + other_rate at most 1; got "
                f"{self.top_rate} and {self.other_rate}."
            )

    def make_sampler(self) -> Sampler | None:
        if self.sampling == "goss" and self.top_rate < 1:
            return Goss(self.top_rate, self.other_rate)
        if self.sampling in ("auto", "mvs", "uniform"):
            rate = float(self.subsample or (1 if self.sampling == "auto" else DEFAULT_SUBSAMPLE))
            if rate < 1 and self.sampling == "mvs":
                return MinimalVariance(rate)
            if rate < 1:
                return Uniform(rate, self.subsample_period)
        return None
