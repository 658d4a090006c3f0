"""A booster as it grows: what callbacks see of it, and the model that it makes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hgbt.boosting.booster import Growing
from hgbt.jit.views import Array
from hgbt.model.forest import Forest
from hgbt.model.formulas import Formulas
from hgbt.model.model import Fitted, History, Model, Report
from hgbt.model.recoding import send_missing_with_other
from hgbt.training.automatic import is_auto
from hgbt.training.monitor import Monitor, RoundCallback
from hgbt.training.rounds import Search
from hgbt.training.trainer import Trainer


class Checkpoint(NamedTuple):
    """Bins and folds follow from the seed, and draws from the round, so this is all it takes."""

    forest: Forest
    history: History

    @property
    def n_rounds(self) -> int:
        return self.forest.n_rounds


@dataclass
class Progress:
    trainer: Trainer
    booster: Growing
    monitor: Monitor
    stops: bool  # whether the monitor may
    bundles: list[Array] = field(default_factory=list)
    weights: tuple[float, ...] = (1.0,)
    search: Search | None = None  # if folds have found the rounds
    is_search: bool = False  # whether it is the first of the folds that are finding them

    @property
    def max_rounds(self) -> int:
        return self.search.n_rounds if self.search else int(self.trainer.config.rounds.max_iter)

    @property
    def rounds_left(self) -> int | None:
        return None if self.is_search else self.max_rounds - self.monitor.n_rounds

    def checkpoint(self) -> Checkpoint | None:
        """Return what the fit can go on from, without an interrupted round."""
        monitor = self.monitor
        # A user's loss is measured by adding up each row's changes.
        is_integrated = self.trainer.problem.loss.is_custom and bool(monitor.history)
        if is_integrated or monitor.rule.needs_all_rounds:
            return None
        forest = self.booster.forest(monitor.n_rounds)
        return Checkpoint(forest, monitor.copy_history())

    def as_it_stands(self) -> Fitted:
        return self._with_report(self.booster.forest())

    def finish(self) -> Fitted:
        """Keep the best rounds, and only the levels that they need."""
        n_rounds = max(1, self.monitor.best_round)
        n_rounds = min(n_rounds, self.search.n_rounds) if self.search else n_rounds
        model, report = self._with_report(self.booster.forest(n_rounds))
        if (schema := model.features.schema).levels:
            schema = schema.forget_unused(_coded_columns(model))
            model = replace(model, features=replace(model.features, schema=schema))
        return Fitted(model, report)

    def _with_report(self, forest: Forest) -> Fitted:
        config, problem, search = self.trainer.config, self.trainer.problem, self.search
        start, chosen, stops_early = problem.start, dict(config.chosen), self.stops
        if any(levels.has_other for levels in start.features.schema.levels.values()):
            columns, n_earlier = problem.complete_columns, start.forest.starts[-1]
            forest = send_missing_with_other(forest, start.features.schema, columns, n_earlier)
        if search and is_auto(config.rounds.max_iter):
            chosen["max_iter"] = search.n_rounds
        elif search and search.history:
            stops_early = True
        history = self.monitor.copy_history() | (search.history if search else {})
        report = Report(config.seed, chosen, history, stops_early, self.bundles, self.weights)
        return Fitted(replace(start, forest=forest), report)


def _coded_columns(model: Model) -> set[int]:
    """Return the columns whose codes some split or formula reads."""
    formulas = [each for each in model.features.derived if isinstance(each, Formulas)]
    read = [column.origins for each in formulas for column in each.columns]
    return set(model.forest.used_columns.tolist()).union(*read)


# Is entered before a booster's first round, and left after its last.
Callback = Callable[[Progress], AbstractContextManager[RoundCallback]]
