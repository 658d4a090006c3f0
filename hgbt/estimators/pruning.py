"""A callback by which Optuna stops a trial that is going badly."""

import re
from typing import Any

from sklearn.callback import FitCallback
from sklearn.metrics import get_scorer_names

from hgbt.model.model import TRAIN, VALIDATION

FALLING = re.compile(r"loss|log_loss|r?mse|mae|(poisson|gamma|tweedie)_deviance")
RISING = re.compile(r"score|auc|(ndcg|map|mrr)(@\d+)?")


class OptunaPruning(FitCallback):
    """Reports a held-out metric to an Optuna trial after each round. Pass it to `set_callbacks`.

    Parameters
    ----------
    trial : optuna.Trial
    metric : str, default=None
        One of those in `history_`. By default, the loss or the `scoring`. If it improves in the
        other direction than the study does, it is reported negated.
    set_name : str, default=None
        By default, the rows of early stopping or of the folds, or else the last of `eval_sets`.
    """

    def __init__(self, trial: Any, metric: str | None = None, set_name: str | None = None) -> None:
        self.trial, self.metric, self.set_name = trial, metric, set_name
        self._last_step = 0

    def setup(self, estimator: Any, context: Any) -> None: ...

    def teardown(self, estimator: Any, context: Any) -> None: ...

    def on_fit_task_begin(self, estimator: Any, context: Any) -> None: ...

    def on_fit_task_end(
        self, estimator: Any, context: Any, *, fitted_estimator: Any = None
    ) -> bool:
        from optuna import TrialPruned

        history = fitted_estimator.history_
        held_out = [name for name in history if name != TRAIN]
        name = self.set_name or (
            VALIDATION if VALIDATION in history or not held_out else held_out[-1]
        )
        if name not in history or self.metric not in (None, *history[name]):
            raise ValueError(
                f"The fit records no {self.metric or 'score'} of {name!r} to prune by. It needs "
                "early_stopping=True, max_iter='auto' or eval_sets, and that name in metrics."
            )
        metric = self.metric or next(iter(history[name]))
        step = len(history[name][metric]) - 1
        if step > self._last_step:  # a fit on all rows adds nothing to its folds' scores
            self._last_step = step
            self.trial.report(self._sign_of(metric) * history[name][metric][step], step)
            if self.trial.should_prune():
                raise TrialPruned(f"Pruned after round {step}.")
        return False

    def _sign_of(self, metric: str) -> int:
        if self.trial.study.direction.name == "MAXIMIZE":
            return -1 if FALLING.fullmatch(metric) else 1
        return -1 if RISING.fullmatch(metric) or metric in get_scorer_names() else 1
