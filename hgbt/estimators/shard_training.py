"""A fit as one worker of a cluster runs it: on its own rows, and able to go on after a loss."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hgbt.boosting.booster import Dataset
from hgbt.boosting.stopping import EarlyStopping
from hgbt.estimators.training import Given, Training
from hgbt.estimators.validation import Part
from hgbt.model.forest import Forest
from hgbt.numeric.cluster import Cluster
from hgbt.table.table import Table

SAVING_INTERVAL = 5.0  # seconds between the checkpoints that outlive the loss of all workers


@dataclass(frozen=True)
class Checkpoint:
    """Bins and hold-out follow from the seed, and draws from the round, so this is all it takes."""

    forest: Forest
    scores: list[list[float]]

    @property
    def n_rounds(self) -> int:
        return self.forest.n_rounds


def train_shard(
    model: Any,
    constants: dict[str, dict],
    checkpoint: Checkpoint | None,
    sets: list[dict],
    cluster: Cluster,
    n_threads: int,
    report: Any,
) -> tuple[dict[str, Any], list[str]]:
    """Return the fitted attributes and the warnings.

    `constants` are each set's arguments that are one number.
    """
    if model.n_jobs is None or model.n_jobs < 0:
        model.n_jobs = max(1, n_threads + 1 + (model.n_jobs or -1))
    # No name here may keep the raw rows alive.
    given = (
        Given(**sets.pop(0), **numbers, suffix=suffix) for suffix, numbers in constants.items()
    )
    training = ShardTraining(model, next(given), next(given, None), cluster)
    training.resume(checkpoint)
    training.run(_Rounds(training, report))  # type: ignore[arg-type]
    return model._fitted_state(), cluster.collect_warnings()


class ShardTraining(Training):
    def resume(self, checkpoint: Checkpoint | None) -> None:
        self._checkpoint = checkpoint
        if checkpoint is not None:
            self.start = checkpoint.forest
        self.n_left = self.count_rounds()

    def _start_stopping(self) -> EarlyStopping:
        stopping = super()._start_stopping()
        if self._checkpoint is not None:
            stopping.restore(self._checkpoint.scores)
        return stopping

    def free_raw_rows(self) -> None:
        if self.plan.checks_signal:  # its few rows may yet be needed for folds
            return
        for name, value in list(vars(self).items()):
            if isinstance(value, Table | Dataset | Part):
                delattr(self, name)

    def save(self, n_rounds: int, n_scores: int) -> Checkpoint | None:
        """Leave out what an interrupted round has added."""
        stopping = self.stopping
        if stopping and (callable(self.model.loss) or getattr(stopping, "bulk", None)):
            return None  # these remember each row's earlier loss
        scores = [series[:n_scores] for series in stopping.scores] if stopping else []
        return Checkpoint(self.booster.forest().first_rounds(n_rounds), scores)


class _Rounds:
    """Takes the place of `Watchers`, and keeps a report for the client."""

    def __init__(self, training: ShardTraining, report: Any) -> None:
        self._training, self._report = training, report

    def run(self, step: Callable[[], bool], *_: object) -> None:
        training, report, saved_at = self._training, self._report, time.monotonic()
        training.free_raw_rows()
        for _round in range(training.n_left):
            whole = (
                training.booster.n_rounds,
                len(training.stopping.scores[-1]) if training.stopping else 0,
            )
            if not training.cluster.rank and time.monotonic() > saved_at + SAVING_INTERVAL:
                report.checkpoint, saved_at = training.save(*whole), time.monotonic()
            if training.cluster.size == 1:
                training.cluster.gather(None)  # raises if the client has called the fit off
            try:
                is_done = step()
            except Exception:
                report.checkpoint = training.save(*whole) if whole[0] else None
                raise
            report.n_rounds = training.booster.n_rounds
            if is_done:
                break
