"""A fit as one worker of a cluster runs it: on its own rows, and able to go on after a loss."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Self

from hgbt.distributed.member import JobState
from hgbt.model.model import VALIDATION, Fitted
from hgbt.numeric.cluster import Cluster
from hgbt.training.config import Config
from hgbt.training.fit import Context, fit
from hgbt.training.monitor import RoundCallback
from hgbt.training.progress import Checkpoint, Progress
from hgbt.training.rows import Dataset

SAVING_INTERVAL = 5.0  # seconds between the checkpoints that outlive the loss of all workers


def train_shard(
    config: Config,
    start: Fitted | None,
    constants: dict[str, dict],
    checkpoint: Checkpoint | None,
    sets: list[dict],
    cluster: Cluster,
    n_threads: int,
    state: JobState,
) -> tuple[Fitted, list[str]]:
    """Return the result and the warnings. `constants` are each set's arguments of one number."""
    if (n_jobs := config.parameters["n_jobs"] or -1) < 0:
        config = config.with_values(n_jobs=max(1, n_threads + 1 + n_jobs))
    reporting = partial(Reporting, state, cluster)
    context = Context(cluster, callbacks=[reporting], checkpoint=checkpoint)
    # No name here may keep the raw rows alive.
    given = (Dataset(**sets.pop(0), **own, suffix=suffix) for suffix, own in constants.items())
    fitted = fit(config, next(given), dict(zip([VALIDATION], given, strict=False)), context, start)
    return fitted, cluster.collect_warnings()


@dataclass
class Reporting(RoundCallback):
    """Keeps the state that the client asks for up to date."""

    state: JobState
    cluster: Cluster
    progress: Progress

    def __enter__(self) -> Self:
        self._saved_at = time.monotonic()
        return self

    def begin_round(self) -> None:
        if not self.cluster.rank and time.monotonic() > self._saved_at + SAVING_INTERVAL:
            self.save()
        if self.cluster.size == 1:
            self.cluster.gather(None)  # raises if the client has called the fit off

    def end_round(self) -> bool:
        self.state.n_rounds = self.progress.monitor.n_rounds
        return False

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind and self.progress.monitor.n_rounds:
            self.save()

    def save(self) -> None:
        self.state.checkpoint, self._saved_at = self.progress.checkpoint(), time.monotonic()
