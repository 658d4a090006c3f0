"""The round loop, and the monitor that scores each round and says when it is over."""

import math
from collections.abc import Collection, Mapping, Sequence

from hgbt.boosting.booster import Growing
from hgbt.model.model import LOSS, History
from hgbt.training.metrics import Metric, NegativeLoss, WatchedSet
from hgbt.training.stopping import Patience, StoppingRule


class RoundCallback:
    def begin_round(self) -> None:
        pass

    def end_round(self) -> bool:
        """Return True to stop the fit."""
        return False


class Monitor:
    """Scores any named sets by any named metrics, and always by the loss.

    A set has a `WatchedSet` for each booster, and the history has their mean. With `patience`, the
    first metric stops the fit, and higher must be better. `earlier` is the history of the
    `n_rounds` that the boosters start with.
    """

    def __init__(
        self,
        n_rounds: int = 0,
        sets: Mapping[str, Sequence[WatchedSet]] = {},
        metrics: Mapping[str, Metric] = {},
        patience: Patience | None = None,
        earlier: History = {},  # noqa: B006
    ) -> None:
        metrics = {**metrics, LOSS: NegativeLoss()}
        self.n_rounds, self.is_stopped, self.sets = n_rounds, False, sets
        known = {
            name: earlier.get(name, {}).get(next(iter(metrics)), [])[:n_rounds] for name in sets
        }
        if any(len(scores) < n_rounds for scores in known.values()):
            known = {name: [] for name in sets}
        self._first_round = n_rounds - min(map(len, known.values()), default=0)  # of the history
        self.history = {name: _continue(scores, metrics) for name, scores in known.items()}
        self.by_fold: dict[tuple[str, str], list[list[float]]] = {}  # by set and metric
        self._scorers = [
            (
                self.history[name][key],
                self.by_fold.setdefault((name, key), []),
                list(map(metric.bind, folds)),
            )
            for name, folds in sets.items()
            for key, metric in metrics.items()
        ]
        self._record()
        self.rule = StoppingRule()
        if patience:
            folds = [each.scored for each in sets[patience.set_name]]
            self.rule = patience.make_rule(self.history[patience.set_name], folds)

    def end_round(self) -> None:
        self._record()
        self.rule.update()
        self.n_rounds, self.is_stopped = self.n_rounds + 1, self.rule.should_stop()

    @property
    def best_round(self) -> int:
        return self.n_rounds - self.rule.rounds_past_best()

    def copy_history(self) -> History:
        """Leave out what an interrupted round has added."""
        end = self.n_rounds + 1 - self._first_round
        return {
            name: {metric: scores[:end] for metric, scores in series.items()}
            for name, series in self.history.items()
        }

    def history_of(self, fold: int) -> History:
        return {
            name: {key: [scores[fold] for scores in self.by_fold[name, key]] for key in series}
            for name, series in self.history.items()
        }

    def resume(self, n_rounds: int, history: History) -> None:
        """Take over from an interrupted run of the same fit."""
        self.n_rounds = n_rounds
        for name, series in history.items():
            for metric, scores in series.items():
                self.history[name][metric][:] = scores

    def _record(self) -> None:
        for means, by_fold, scorers in self._scorers:
            by_fold.append(scores := [scorer() for scorer in scorers])
            means.append(sum(scores) / len(scores))


def boost(
    boosters: Sequence[Growing],
    monitor: Monitor,
    max_rounds: int,
    callbacks: Sequence[RoundCallback] = (),
) -> None:
    """Grow some boosters in step. This is the loop of every fit, fold and pilot, on any cluster."""
    while monitor.n_rounds < max_rounds and not monitor.is_stopped:
        for callback in callbacks:
            callback.begin_round()
        for booster in boosters:
            booster.step()
        monitor.end_round()
        for callback in callbacks:
            monitor.is_stopped |= callback.end_round()


def _continue(scores: list[float], metrics: Collection[str]) -> dict[str, list[float]]:
    """Begin the first metric's series with a warm start's scores, and the others with NaN."""
    return {name: [math.nan] * len(scores) for name in metrics} | {next(iter(metrics)): scores}
