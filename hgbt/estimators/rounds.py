"""The search for the number of rounds: folds grow in step, until their mean score stops rising."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from hgbt.binning.mapper import BinMapper
from hgbt.boosting.booster import Booster, Dataset, Recipe
from hgbt.boosting.evidence import has_shifted
from hgbt.estimators.automatic import MAX_ROUNDS, is_auto, rounds_for_all_rows
from hgbt.estimators.parameters import is_splitter
from hgbt.estimators.scoring import Watched, start_stopping
from hgbt.estimators.validation import Part, Split
from hgbt.jit.team import Team
from hgbt.jit.views import Array
from hgbt.losses.ranking import queries_of
from hgbt.model.forest import Forest
from hgbt.table.table import Table

REACH = 3.0  # rounds times the learning rate, in which trees learn 95% of a plain effect
ENOUGH_QUERIES = 200


@dataclass(frozen=True)
class Search:
    """The rounds for a fit on all rows, and the folds' mean scores after each of theirs."""

    n_rounds: int
    train_scores: list[float]
    validation_scores: list[float]


def search_rounds(
    model: Any,
    whole: Part,
    table_from: Callable[[Array], Table],
    splits: list[Split],
    is_in_time_order: bool,
    recipe: Recipe,
    start: Forest | None,
    mapper: BinMapper,
    team: Team,
) -> Search:
    """`table_from` gives the table of all rows, with statistics made from some of them."""
    cluster, n_earlier = whole.labels.cluster, 0 if start is None else start.n_rounds
    n_kept = cluster.position(sum(len(kept) for kept, _ in splits))[1] / len(splits)
    kept_share = n_kept / cluster.position(whole.labels.n_rows)[1]
    is_open_ended, patience = is_auto(model.max_iter), model.n_iter_no_change
    reach = math.ceil(REACH / recipe.trees.learning_rate)
    if not is_open_ended and not is_splitter(model.validation_fraction):
        # The user asked for no folds, so they must not miss what a fit on all rows would find:
        # a cluster of just enough rows for a leaf, or an interaction that takes some rounds.
        least = max(1, int(kept_share * recipe.trees.min_samples_leaf))
        recipe = replace(recipe, trees=replace(recipe.trees, min_samples_leaf=least))
        patience = max(patience, reach)

    boosters, trained, held_out = [], [], []
    for kept, held in splits:
        data = Dataset(table_from(kept), whole.labels)
        try:
            booster = Booster(data.take(kept), data.take(held), recipe, start, team, mapper)
        except ValueError as error:
            raise ValueError(
                "The search for the number of rounds cannot fit one of its folds, so give max_iter "
                f"a number and set early_stopping=False: {error}"
            ) from error
        assert booster.validation is not None
        boosters.append(booster)
        trained.append(Watched(booster, whole.take(kept), booster.train))
        held_out.append(Watched(booster, whole.take(held), booster.validation))

    limit = MAX_ROUNDS if is_open_ended else int(model.max_iter)
    stopping = start_stopping(
        model, [] if is_open_ended else trained, held_out, start, patience, may_doubt=True
    )
    while boosters[0].n_rounds < limit and not stopping.should_stop():
        for booster in boosters:
            booster.add_round()
        stopping.update()

    n_best = boosters[0].n_rounds - stopping.rounds_past_best() - n_earlier
    n_rounds = rounds_for_all_rows(n_best, kept_share)
    if is_in_time_order and has_shifted(held_out[-1].tracked):
        # No fold trains on the newest rows, so none can tell how long they take to learn.
        n_rounds = max(n_rounds, reach)
    if whole.labels.queries is not None:
        n_judged = sum(len(queries_of(each.tracked.labels)) for each in held_out)
        if cluster.position(n_judged)[1] < ENOUGH_QUERIES:  # whose best round is mostly chance
            n_rounds = max(n_rounds, reach)
    n_rounds += n_earlier
    scores = stopping.scores
    return Search(
        n_rounds if is_open_ended else min(n_rounds, limit),
        [] if is_open_ended else scores[0],
        scores[-1],
    )
