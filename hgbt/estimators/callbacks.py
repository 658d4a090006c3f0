"""What watches a fit: scikit-learn's callbacks, whose API is experimental, and the progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hgbt.estimators.fitted import fitted_attributes
from hgbt.training.monitor import Monitor, RoundCallback
from hgbt.training.progress import Callback, Progress
from hgbt.training.rows import Dataset


class ScikitLearnCallbacks(RoundCallback):
    """Reports the fit as a task, with a subtask for each round."""

    def __init__(self, estimator: Any, train: Dataset) -> None:
        metadata = {} if train.sample_weight is None else {"sample_weight": train.sample_weight}
        self._estimator = estimator
        self._arguments = {"estimator": estimator, "X": train.X, "y": train.y, "metadata": metadata}

    @classmethod
    def of(cls, estimator: Any, train: Dataset) -> "ScikitLearnCallbacks | None":
        return cls(estimator, train) if has_callbacks(estimator) else None

    @contextmanager
    def watch(self, progress: Progress) -> Iterator[RoundCallback]:
        n_rounds = progress.max_rounds - progress.monitor.n_rounds
        self._progress, self._fit = (
            progress,
            self._estimator._init_callback_context(max_subtasks=n_rounds),
        )
        self._fit.call_on_fit_task_begin(**self._arguments)
        yield self

    def begin_round(self) -> None:
        self._round = self._fit.subcontext(task_name="round")
        self._round.call_on_fit_task_begin(**self._arguments)

    def end_round(self) -> bool:
        def attributes() -> dict[str, Any]:
            return fitted_attributes(self._progress.as_it_stands())

        return bool(
            self._round.call_on_fit_task_end(
                **self._arguments, reconstruction_attributes=attributes
            )
        )

    def end_fit(self) -> None:
        """Call this once the estimator is fitted."""
        self._fit.call_on_fit_task_end(**self._arguments, reconstruction_attributes={})


def has_callbacks(estimator: Any) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))


def progress_bar(name: str) -> Callback:
    @contextmanager
    def watch(progress: Progress) -> Iterator[RoundCallback]:
        with open_bar(name, progress.max_rounds - progress.monitor.n_rounds) as bar:
            yield _Advancing(bar, progress.monitor)

    return watch


def open_bar(name: str, n_rounds: int | None) -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # or tqdm leaves a thread running

    return Bar(total=n_rounds, desc=name, unit="round")


@dataclass
class _Advancing(RoundCallback):
    bar: Any
    monitor: Monitor

    def end_round(self) -> bool:
        sets = self.monitor.history.items()
        scores = (f"{name} score {next(iter(series.values()))[-1]:.5g}" for name, series in sets)
        self.bar.set_postfix_str(", ".join(scores), refresh=False)
        self.bar.update()
        return False
