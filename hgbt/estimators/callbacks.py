"""What watches a fit: scikit-learn's callbacks, whose API is experimental, and the progress bar."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from hgbt.estimators.fitted import fitted_attributes
from hgbt.model.model import LOSS
from hgbt.training.monitor import Monitor, RoundCallback
from hgbt.training.progress import Callback, Progress
from hgbt.training.rows import Dataset


class ScikitLearnCallbacks(RoundCallback):
    """Reports the fit as a task, with a subtask for each round of its folds and of its model."""

    def __init__(self, estimator: Any, train: Dataset) -> None:
        metadata = {} if train.sample_weight is None else {"sample_weight": train.sample_weight}
        self._estimator = estimator
        self._fit: Any = None
        self._arguments = {"estimator": estimator, "X": train.X, "y": train.y, "metadata": metadata}

    @classmethod
    def of(cls, estimator: Any, train: Dataset) -> ScikitLearnCallbacks | None:
        return cls(estimator, train) if has_callbacks(estimator) else None

    @contextmanager
    def watch(self, progress: Progress) -> Iterator[RoundCallback]:
        self._progress = progress
        if self._fit is None:
            self._fit = self._estimator._init_callback_context(max_subtasks=progress.rounds_left)
            self._fit.call_on_fit_task_begin(**self._arguments)
        yield self

    def begin_round(self) -> None:
        name = "round of the folds" if self._progress.is_search else "round"
        self._round = self._fit.subcontext(task_name=name)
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


@contextmanager
def progress_bar(name: str) -> Iterator[Callback]:
    """One bar counts the rounds of any folds, and then starts again for the model's."""
    bars: list[Any] = []

    @contextmanager
    def watch(progress: Progress) -> Iterator[RoundCallback]:
        if not bars:
            bars.append(stack.enter_context(open_bar(name, progress.rounds_left)))
        elif not progress.is_search:
            bars[0].reset(progress.rounds_left)
        yield _Advancing(bars[0], progress.monitor)

    with ExitStack() as stack:
        yield watch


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
        scores = (
            f"{name} {metric} {-series[-1] if metric == LOSS else series[-1]:.5g}"
            for name, by_metric in self.monitor.history.items()
            for metric, series in by_metric.items()
        )
        self.bar.set_postfix_str(", ".join(scores), refresh=False)
        self.bar.update()
        return False
