"""LightGBM's callbacks: functions of a `CallbackEnv`, called in `order` around each round."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hgbt.lightgbm.metrics import EvalResult
from hgbt.lightgbm.parameters import NAMES

Results = list[EvalResult]


@dataclass(frozen=True)
class CallbackEnv:
    model: Any
    params: dict[str, Any]
    iteration: int
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: Results


class EarlyStopException(Exception):
    """Raise it from a callback to stop the fit. `best_iteration` counts from zero."""

    def __init__(self, best_iteration: int, best_score: Results) -> None:
        super().__init__()
        self.best_iteration, self.best_score = best_iteration, best_score


def early_stopping(
    stopping_rounds: int,
    first_metric_only: bool = False,
    verbose: bool = True,
    min_delta: float | list[float] = 0.0,
) -> Callable[[CallbackEnv], None]:
    """Stop once any metric of any set, but the training rows, has not gained for so many rounds.

    The model keeps that metric's best round. `min_delta` is the least gain, or one for each metric.
    """
    if not isinstance(stopping_rounds, int):
        raise TypeError(f"stopping_rounds must be an int; got {stopping_rounds!r}.")
    deltas = min_delta if isinstance(min_delta, list) else [min_delta]
    if min(deltas, default=0) < 0:
        raise ValueError(f"min_delta must not be negative; got {min_delta!r}.")
    return _EarlyStopping(stopping_rounds, first_metric_only, verbose, deltas or [0.0])


def log_evaluation(period: int = 1, show_stdv: bool = True) -> Callable[[CallbackEnv], None]:
    """Print the metrics every `period` rounds. A single fit has no deviations for `show_stdv`."""
    return _Logging(period)


def record_evaluation(
    eval_result: dict[str, dict[str, list[float]]],
) -> Callable[[CallbackEnv], None]:
    """Empty a dict, and fill it with each set's values of each metric."""
    if not isinstance(eval_result, dict):
        raise TypeError("eval_result must be a dict.")
    return _Recording(eval_result)


def reset_parameter(**kwargs: Any) -> ResetParameter:
    """Give `learning_rate` as a list with a value for each round, or a function of its number."""
    return ResetParameter(kwargs)


@dataclass
class ResetParameter:
    kwargs: dict[str, Any]


def find_rates(reset: Any, n_rounds: int) -> list[float]:
    """Read the schedule of a `reset_parameter`, ours or LightGBM's."""
    if [NAMES.get(name) for name in reset.kwargs] != ["learning_rate"]:
        raise ValueError(f"hgbt can reset only learning_rate; got {list(reset.kwargs)}.")
    [rates] = reset.kwargs.values()
    if not callable(rates) and len(rates) != n_rounds:
        raise ValueError(f"learning_rate needs {n_rounds} values, one a round; got {len(rates)}.")
    return list(map(rates, range(n_rounds)) if callable(rates) else rates)


@dataclass
class _EarlyStopping:
    patience: int
    first_metric_only: bool
    verbose: bool
    deltas: Sequence[float]
    # By its place among the results, for each that may stop the fit: its least gain, and its best.
    _deltas: dict[int, float] = field(default_factory=dict)
    _best: dict[int, CallbackEnv] = field(default_factory=dict)
    order = 30

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self._deltas, self._best = self._choose(env) if self.patience > 0 else {}, {}
        for place, delta in self._deltas.items():
            best, (_, _, value, rises) = (
                self._best.setdefault(place, env),
                env.evaluation_result_list[place],
            )
            if (value - best.evaluation_result_list[place][2]) * (1 if rises else -1) > delta:
                best = self._best[place] = env
            has_stalled = env.iteration - best.iteration >= self.patience
            if has_stalled or env.iteration == env.end_iteration - 1:
                reason = "Early stopping" if has_stalled else "No early stopping"
                if self.verbose:
                    print(f"{reason}, best iteration is:\n{_describe(best)}")
                raise EarlyStopException(best.iteration, best.evaluation_result_list)

    def _choose(self, env: CallbackEnv) -> dict[int, float]:
        if not (results := env.evaluation_result_list):
            raise ValueError("Early stopping needs an eval_set, and a metric.")
        names = list(dict.fromkeys(each.metric_name for each in results))
        if len(self.deltas) not in (1, len(names)):
            raise ValueError(f"min_delta needs one value, or one for each of {names}.")
        chosen = {
            place: self.deltas[names.index(metric) % len(self.deltas)]
            for place, (name, metric, _, _) in enumerate(results)
            if name != env.model.train_name and (metric == names[0] or not self.first_metric_only)
        }
        if not chosen or env.params["boosting"] == "dart":
            reason = "under DART" if chosen else "on the training rows alone"
            warnings.warn(f"As in LightGBM, there is no early stopping {reason}.", stacklevel=2)
            return {}
        return chosen


@dataclass
class _Logging:
    period: int
    order = 10

    def __call__(self, env: CallbackEnv) -> None:
        if (
            self.period > 0
            and env.evaluation_result_list
            and (env.iteration + 1) % self.period == 0
        ):
            print(_describe(env))


@dataclass
class _Recording:
    record: dict[str, dict[str, list[float]]]
    order = 20

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.record.clear()
        for name, metric, value, _ in env.evaluation_result_list:
            self.record.setdefault(name, {}).setdefault(metric, []).append(value)


def _describe(env: CallbackEnv) -> str:
    cells = [
        f"{name}'s {metric}: {value:g}" for name, metric, value, _ in env.evaluation_result_list
    ]
    return "\t".join([f"[{env.iteration + 1}]", *cells])
