"""The search for the number of rounds: folds grow in step, until their mean score stops rising."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from hgbt.boosting.booster import Booster, Dataset, Recipe
from hgbt.boosting.stopping import EarlyStopping
from hgbt.data.bin_mapper import BinMapper
from hgbt.data.table import Table
from hgbt.estimators.automatic import MAX_ROUNDS, rounds_for_all_rows
from hgbt.estimators.validation import Part, Split, bind_scorer, perfect_score
from hgbt.runtime.team import Team
from hgbt.runtime.views import Array


def search_rounds(
    model: Any,
    whole: Part,
    table_without: Callable[[Array], Table],
    splits: list[Split],
    recipe: Recipe,
    mapper: BinMapper,
    team: Team,
) -> tuple[int, list[float]]:
    """Return the rounds for a fit on all rows, and the folds' mean score after each of theirs.

    `table_without` gives the table of all rows, with statistics that ignore some rows' targets.
    """
    boosters, scorers, ceilings = [], [], []
    for kept, held in splits:
        data = Dataset(table_without(held), whole.labels)
        try:
            booster = Booster(data.take(kept), data.take(held), recipe, None, team, mapper)
        except ValueError as error:
            raise ValueError(
                f"max_iter='auto' cannot fit one of its folds, so give it a number: {error}"
            ) from error
        assert booster.validation is not None
        boosters.append(booster)
        scorers.append(bind_scorer(model, booster, whole.take(held), booster.validation))
        ceilings.append(perfect_score(model, booster.validation))

    def mean_score() -> float:
        return fmean([scorer() for scorer in scorers])

    stopping = EarlyStopping([mean_score], [[]], model.n_iter_no_change, model.tol, fmean(ceilings))
    while boosters[0].n_rounds < MAX_ROUNDS and not stopping.should_stop():
        for booster in boosters:
            booster.add_round()
        stopping.update()
    cluster = whole.labels.cluster
    n_kept = cluster.position(sum(len(kept) for kept, _ in splits))[1] / len(splits)
    best_round = boosters[0].n_rounds - stopping.rounds_past_best()
    kept_share = n_kept / cluster.position(whole.labels.n_rows)[1]
    return rounds_for_all_rows(best_round, kept_share), stopping.scores[0]
