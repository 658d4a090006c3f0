"""The search for the number of rounds: folds grow in step, until their mean score stops rising."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hgbt.binning.data import BinnedData
from hgbt.boosting.booster import Booster, scored_by
from hgbt.boosting.evidence import explained_share, has_shifted
from hgbt.losses.ranking import queries_of
from hgbt.model.model import TRAIN, VALIDATION, History
from hgbt.training import automatic
from hgbt.training.automatic import is_auto
from hgbt.training.monitor import boost
from hgbt.training.plan import Plan, draw_folds
from hgbt.training.rows import Rows
from hgbt.training.splits import Split, is_splitter
from hgbt.training.stopping import Patience
from hgbt.training.tables import Tables
from hgbt.training.trainer import Trainer

ENOUGH_QUERIES = 200


class Search(NamedTuple):
    n_rounds: int  # for a fit on all rows
    history: History  # the folds' mean scores


@dataclass(frozen=True)
class Folds:
    """The training rows, ready to be divided. They are not binned again."""

    trainer: Trainer
    plan: Plan
    rows: Rows
    tables: Tables
    data: BinnedData

    def search_if_weak(self, booster: Booster) -> Search | None:
        """Search only if a booster's first round has explained little."""
        config, problem = self.trainer.config, self.trainer.problem
        if explained_share(booster) >= automatic.weak_share(problem.n_rows):
            return None
        n_folds = automatic.count_folds(problem.n_rows, automatic.FOLD_SHARE)
        return self.search(draw_folds(config, problem, self.rows, n_folds))

    def search(self, splits: list[Split]) -> Search:
        trainer, cluster = self.trainer, self.rows.labels.cluster
        rounds, trees, start = trainer.config.rounds, trainer.config.trees, trainer.problem.start
        n_kept = cluster.position(sum(len(kept) for kept, _ in splits))[1] / len(splits)
        kept_share = n_kept / trainer.problem.n_rows
        is_open_ended, n_patient = is_auto(rounds.max_iter), rounds.n_iter_no_change
        reach = math.ceil(automatic.REACH / trees.learning_rate)
        if not is_open_ended and not is_splitter(rounds.validation_fraction):
            # The user asked for no folds, so they must not miss what a fit on all rows would find:
            # a cluster of just enough rows for a leaf, or an interaction that takes some rounds.
            least = max(1, int(kept_share * trees.min_samples_leaf))
            trainer, n_patient = trainer.with_values(min_samples_leaf=least), max(n_patient, reach)

        data = scored_by(start.forest, self.data, self.tables.by_set[TRAIN], trainer.team)
        boosters = [self._make_booster(trainer, data, split) for split in splits]
        watched = [
            ({} if is_open_ended else {TRAIN: self.rows.take(kept)})
            | {VALIDATION: self.rows.take(held)}
            for kept, held in splits
        ]
        patience = Patience(n_patient, rounds.tol, is_held_out=True, may_doubt=True)
        monitor = trainer.make_monitor(boosters, watched, patience)
        limit = automatic.MAX_ROUNDS if is_open_ended else int(rounds.max_iter)
        boost(boosters, monitor, limit)

        n_earlier = start.forest.n_rounds
        n_rounds = automatic.rounds_for_all_rows(monitor.best_round - n_earlier, kept_share)
        if self._may_stop_too_soon(boosters):
            n_rounds = max(n_rounds, reach)
        n_rounds += n_earlier
        return Search(n_rounds if is_open_ended else min(n_rounds, limit), monitor.history)

    def _make_booster(self, trainer: Trainer, data: BinnedData, split: Split) -> Booster:
        kept, held = split
        data = self.tables.for_fold(data, kept, trainer.team)
        sets = {TRAIN: data.take(kept).bundled(trainer.config.bins), VALIDATION: data.take(held)}
        try:
            return trainer.make_booster(sets, trainer.problem.start.forest)
        except ValueError as error:
            raise ValueError(
                "The search for the number of rounds cannot fit one of its folds, so give max_iter "
                f"a number and set early_stopping=False: {error}"
            ) from error

    def _may_stop_too_soon(self, boosters: list[Booster]) -> bool:
        held_out = [booster.sets[VALIDATION] for booster in boosters]
        # No fold trains on the newest rows, so none can tell how long they take to learn.
        if self.plan.is_in_time_order and has_shifted(held_out[-1]):
            return True
        if self.rows.labels.queries is None:
            return False
        n_judged = sum(len(queries_of(each.labels)) for each in held_out)
        # The best round of a few queries is mostly chance.
        return bool(self.rows.labels.cluster.position(n_judged)[1] < ENOUGH_QUERIES)
