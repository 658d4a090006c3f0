"""What watches a fit: scikit-learn's callbacks, whose API is experimental, and the progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks

__all__ = ["CallbackSupportMixin", "Watchers", "with_callbacks"]


class Watchers:
    """Reports the fit as a task, with a subtask for each round."""

    def __init__(self, estimator: Any, n_rounds: int, X: Any, y: Any, sample_weight: Any) -> None:
        self._estimator, self._n_rounds = estimator, n_rounds
        self._context = estimator._init_callback_context(max_subtasks=n_rounds)
        self._is_watched = hasattr(estimator, "_skl_callbacks")
        has_weights = self._is_watched and sample_weight is not None
        metadata = {"sample_weight": sample_weight} if has_weights else {}
        self._arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._context.call_on_fit_task_begin(**self._arguments)

    def run(
        self, step: Callable[[], bool], attributes: Callable[[], dict], status: Callable[[], str]
    ) -> None:
        """Call `step` once a round, until it or a callback returns True.

        `attributes` gives the fitted attributes so far, and `status` a line for the progress bar.
        """
        with self._progress_bar(status) as advance:
            for _ in range(self._n_rounds):
                # A task's context costs a fifth of a small round, so none is made for nobody.
                is_done = self._report(step, attributes) if self._is_watched else step()
                advance()
                if is_done:
                    break

    def _report(self, step: Callable[[], bool], attributes: Callable[[], dict]) -> bool:
        task = self._context.subcontext(task_name="round")
        task.call_on_fit_task_begin(**self._arguments)
        is_done = step()
        stops = task.call_on_fit_task_end(**self._arguments, reconstruction_attributes=attributes)
        return stops or is_done

    def finish(self) -> None:
        self._context.call_on_fit_task_end(**self._arguments, reconstruction_attributes={})

    @contextmanager
    def _progress_bar(self, status: Callable[[], str]) -> Iterator[Callable[[], None]]:
        if not self._estimator.verbose:
            yield lambda: None
            return
        from tqdm import tqdm

        class Bar(tqdm):
            monitor_interval = 0  # or tqdm leaves a thread running

        with Bar(total=self._n_rounds, desc=type(self._estimator).__name__, unit="round") as bar:

            def advance() -> None:
                bar.set_postfix_str(status(), refresh=False)
                bar.update()

            yield advance
