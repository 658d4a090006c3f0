"""Runs LightGBM's metrics and callbacks around each round of a fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hgbt.lightgbm.booster import Booster
from hgbt.lightgbm.callbacks import CallbackEnv, Results
from hgbt.lightgbm.metrics import EvalResult, bind_metrics
from hgbt.lightgbm.sets import UNBALANCED
from hgbt.model.model import TRAIN, Fitted
from hgbt.training.monitor import RoundCallback
from hgbt.training.progress import Progress
from hgbt.training.stopping import StoppingRule


@dataclass
class Rounds(RoundCallback):
    found: dict[str, Any]  # the parameters
    names: Mapping[str, str]  # the user's name for each set
    metrics: list[Any]
    callbacks: Sequence[Any]
    hold: Callable[[Fitted], Any]  # makes an estimator of a model
    best_iteration: int = 0  # from one, or zero without early stopping

    @contextmanager
    def watch(self, progress: Progress) -> Iterator[RoundCallback]:
        self._progress, monitor, task = progress, progress.monitor, progress.trainer.problem.task
        # As in LightGBM, the training rows come first.
        self._evaluations = [
            (self.names[key], evaluation)
            for key in sorted(self.names, key=lambda key: key not in (TRAIN, UNBALANCED))
            for evaluation in bind_metrics(self.metrics, monitor.sets[key][0], task, self.found)
        ]
        train_name = self.names.get(TRAIN, self.names.get(UNBALANCED))
        self._booster = Booster(lambda: self.hold(progress.as_it_stands()), train_name)
        self._limits = monitor.n_rounds, progress.max_rounds
        in_order = sorted(self.callbacks, key=lambda each: getattr(each, "order", -1))
        self._before = [each for each in in_order if getattr(each, "before_iteration", False)]
        self._after = [each for each in in_order if not getattr(each, "before_iteration", False)]
        self.results: Results = []
        yield self

    def begin_round(self) -> None:
        for callback in self._before:
            callback(self._env(self._progress.monitor.n_rounds, []))

    def end_round(self) -> bool:
        monitor = self._progress.monitor
        self.results = [
            EvalResult(name, *each)
            for name, evaluation in self._evaluations
            for each in evaluation()
        ]
        env = self._env(monitor.n_rounds - 1, self.results)
        try:
            for callback in self._after:
                callback(env)
        except Exception as error:
            if type(error).__name__ != "EarlyStopException":  # which may be LightGBM's own
                raise
            self.best_iteration, self.results = (
                vars(error)["best_iteration"] + 1,
                vars(error)["best_score"],
            )
            monitor.rule = _Dropping(max(0, monitor.n_rounds - self.best_iteration))
            return True
        return False

    def _env(self, iteration: int, results: Results) -> CallbackEnv:
        return CallbackEnv(self._booster, self.found, iteration, *self._limits, results)


@dataclass
class _Dropping(StoppingRule):
    n_rounds: int

    def rounds_past_best(self) -> int:
        return self.n_rounds
