"""One call of `fit`: from the user's arguments to the fitted attributes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from hgbt.boosting.booster import Booster, Dataset, mean_weight
from hgbt.boosting.stopping import EarlyStopping
from hgbt.boosting.target_statistics import TargetStatistics
from hgbt.data.bin_mapper import BinMapper
from hgbt.data.schema import learn_schema
from hgbt.data.sources import Source, open_source
from hgbt.data.table import Table
from hgbt.estimators import automatic
from hgbt.estimators.callbacks import Watchers
from hgbt.estimators.inputs import check_columns, check_length, check_offset, check_weights
from hgbt.estimators.recipe import make_recipe, pairing_rule, with_statistics
from hgbt.estimators.rounds import search_rounds
from hgbt.estimators.validation import Part, Split, bind_scorer, find_splits, perfect_score
from hgbt.metrics.queries import Queries
from hgbt.objectives.base import Labels, Loss
from hgbt.runtime.cluster import Cluster
from hgbt.runtime.draws import Purpose, derive, spread
from hgbt.runtime.team import Team

AUTO_STOPPING_ROWS = 10_000
SCORED_TRAINING_ROWS = 10_000
THREAD_WORK = 2000  # rows times columns times outputs that keep a thread busy
MAX_SCORES = 2**33  # rows times outputs


@dataclass(frozen=True)
class Given:
    """A set of rows as `fit` receives it. `suffix` ends the names of its arguments."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    qid: Any = None
    suffix: str = ""


class Training:
    """Checks the input and sets the attributes that follow from it; `run` sets the rest.

    `model` is a draft of the estimator, so that a failure leaves the user's own untouched.
    The draft's parameters that are "auto" are overwritten with the values chosen.
    """

    def __init__(
        self, model: Any, given: Given, given_validation: Given | None, cluster: Cluster
    ) -> None:
        self.model, self.cluster = model, cluster
        self.start = model._forest if model.warm_start and hasattr(model, "_forest") else None
        source = open_source(given.X)
        if self.start is None:
            model._seed = cluster.gather(
                int(check_random_state(model.random_state).randint(2**31))
            )[0]
            model._side_columns = model._find_side_columns(source)
        else:
            self._check_warm_start(source)
        self.train = self._check(source, given, learns=self.start is None)
        self.n_rows = cluster.position(self.train.labels.n_rows)[1]
        model.auto_params_ = {}
        shape = self.n_rows, source.n_columns - len(model._side_columns), model._count_outputs()
        self._choose(**automatic.choose_parameters(model, *shape))
        self.validation: Part | None = None
        self.folds: list[Split] = []
        self._plan_validation(given.groups, given_validation is not None)
        self._encode_tables(source, given_validation)

        loss, labels = self._choose_loss(), self.train.labels
        if automatic.is_auto(model.l2_regularization):
            self._choose(l2_regularization=mean_weight(labels) * loss.hessian_unit(labels))
        self.recipe = make_recipe(model, loss, source, model._schema, model._seed)

        self.data = _dataset(self.table, self.train)
        self.statistics: TargetStatistics | None = None
        if model.target_statistics and model._schema.levels and self.start is None:
            self._learn_statistics()
        self.mapper: BinMapper | None = None
        self.fold_scores: list[float] = []
        if self.folds:
            self._search_rounds()

    def _choose(self, **values: Any) -> None:
        vars(self.model).update(values)
        self.model.auto_params_ |= values

    def _encode_tables(self, source: Source, given_validation: Given | None) -> None:
        model, cluster = self.model, self.cluster
        if self.start is None:
            ignored = list(model._side_columns.values())
            model._schema, table = learn_schema(
                source, model.categorical_features, ignored, self.train.rows, cluster
            )
            model._describe_columns()
        else:
            table = model._schema.encode(source)
        self.table = self.validation_table = table
        if model.do_early_stopping_ and given_validation is not None:
            other = open_source(given_validation.X)
            check_columns(model, model._schema, other)
            self.validation = self._check(other, given_validation, learns=False)
            self.validation_table = model._schema.encode(other)

    def _choose_loss(self) -> Loss:
        model = self.model
        loss, link = model._choose_loss(self.train.labels)
        if self.start is not None and link != model._link:
            raise ValueError("warm_start cannot change to a loss whose scores mean something else.")
        model._link = link
        if loss.n_outputs * self.train.labels.n_rows > MAX_SCORES:
            raise ValueError(f"Rows times classes or outputs exceed the limit of {MAX_SCORES:,}.")
        for part in filter(None, (self.train, self.validation)):
            loss.check(part.labels)
        model.n_trees_per_iteration_ = loss.n_outputs
        return loss

    def _check_warm_start(self, source: Source) -> None:
        model = self.model
        check_columns(model, model._schema, source)
        if automatic.is_auto(model.max_iter):
            raise ValueError(
                "warm_start needs a number as max_iter: 'auto' would judge the earlier trees on "
                "rows that they may have been fitted to."
            )
        if model._schema.statistics:
            raise ValueError(
                "warm_start cannot continue a model with target_statistics: they may hold the "
                "targets of these very rows."
            )
        if model.max_iter < model.n_iter_:
            raise ValueError(
                f"max_iter={model.max_iter} must be larger than or equal to "
                f"n_iter_={model.n_iter_} when warm_start==True"
            )

    def _check(self, source: Source, given: Given, learns: bool) -> Part:
        """Check a set's labels, and drop its rows of weight zero."""
        model, n_rows, suffix = self.model, source.n_rows, given.suffix
        if given.y is None:
            raise ValueError(
                f"{type(model).__name__} requires y{suffix} to be passed, but the target y is None."
            )
        y = model._check_target(given.y, f"y{suffix}")
        check_length(y, n_rows, f"y{suffix}")
        weights = check_weights(given.sample_weight, n_rows, f"sample_weight{suffix}")
        labels = model._encode_target(
            y, Labels(np.empty((0, n_rows)), weights, cluster=self.cluster), learns
        )
        if learns:
            model._needs_offset = given.offset is not None
            if model._needs_offset and "offset" in model._side_columns:
                raise ValueError("Give either offset or offset_column, not both.")
        offset = model._find_offset(source, given.offset, f"offset{suffix}")
        offset = check_offset(offset, n_rows, model._count_outputs(), f"offset{suffix}")
        queries = model._find_queries(source, given, learns)
        part = Part(source, y, replace(labels, offset=offset, queries=queries))
        weights = labels.weights
        if weights is not None and not weights.all():
            part = part.take(np.flatnonzero(weights))
        if part.labels.queries is not None:
            # Draws go by a row's place, and a cluster has to keep each query's rows together.
            by_query = Queries(part.labels.queries).rows
            if (np.diff(by_query) < 0).any():
                part = part.take(by_query)
        if not self.cluster.position(part.labels.n_rows)[1]:
            raise ValueError(
                f"sample_weight{suffix} is zero for every row; some weight must be non-zero."
            )
        return part

    def _plan_validation(self, groups: Any, has_validation: bool) -> None:
        """Hold rows out of the fit to stop it early, or plan the folds that find its rounds."""
        model, whole, fraction = self.model, self.train, self.model.validation_fraction
        has_splitter = hasattr(fraction, "split")
        n_samples = self.cluster.position(model._count_samples(whole.labels))[1]
        if has_validation and not model.early_stopping:
            raise ValueError("X_val and y_val are passed to fit while early_stopping is False.")
        if not automatic.is_auto(model.max_iter):
            is_wanted = has_validation or has_splitter or n_samples > AUTO_STOPPING_ROWS
            stops = is_wanted if automatic.is_auto(model.early_stopping) else model.early_stopping
        elif not model.early_stopping or (fraction is None and not has_validation):
            raise ValueError(
                "max_iter='auto' needs held-out rows, which early_stopping=False and "
                "validation_fraction=None forbid. Give max_iter a number."
            )
        elif stops := has_validation or (self.n_rows > automatic.REFIT_ROWS and not has_splitter):
            self._choose(max_iter=automatic.MAX_ROUNDS)
        elif has_splitter or self.n_rows >= automatic.TINY:
            n_folds = 1 if has_splitter else automatic.count_folds(n_samples, fraction)
            self.folds = find_splits(model, whole, groups, n_folds)
        else:
            self._choose(max_iter=automatic.TINY_ROUNDS)
        model.do_early_stopping_ = bool(stops)
        if stops and not has_validation:
            for kept, held in find_splits(model, whole, groups):
                self.train, self.validation = whole.take(kept), whole.take(held)

    def _team(self) -> Team:
        work = self.data.table.n_rows * self.data.table.n_columns * self.recipe.loss.n_outputs
        return Team.for_work(work // THREAD_WORK, self.model.n_jobs)

    def _learn_statistics(self) -> None:
        model, recipe = self.model, self.recipe
        if self.cluster.size > 1:
            raise ValueError("target_statistics=True needs all rows in one process; set it False.")
        seed = derive(derive(model._seed, Purpose.ROWS), -1)  # a draw of rows before round 0
        with self._team() as team:
            self.statistics = TargetStatistics(
                self.data, model._schema.levels, pairing_rule(recipe), recipe, seed, team
            )
        model._schema = replace(model._schema, statistics=self.statistics.learned)
        self.recipe = with_statistics(recipe, model._schema)
        self.data = Dataset(self.statistics.table(), self.data.labels)
        if self.validation:
            self.validation_table = model._schema.encode(self.validation.source)

    def _search_rounds(self) -> None:
        table_without = self.statistics.table if self.statistics else lambda _: self.data.table
        with self._team() as team:
            self.mapper = self.recipe.find_bins(self.data, team)[0]
            n_rounds, self.fold_scores = search_rounds(
                self.model, self.train, table_without, self.folds, self.recipe, self.mapper, team
            )
        self._choose(max_iter=n_rounds)

    def count_rounds(self) -> int:
        return int(self.model.max_iter - (0 if self.start is None else self.start.n_rounds))

    def run(self, watchers: Watchers) -> None:
        validation = _dataset(self.validation_table, self.validation) if self.validation else None
        with self._team() as team:
            self.booster = booster = Booster(
                self.data, validation, self.recipe, self.start, team, self.mapper
            )
            del validation  # binned by now; a worker of a cluster frees its raw rows
            self.stopping = stopping = (
                self._start_stopping() if self.model.do_early_stopping_ else None
            )

            def step() -> bool:
                booster.add_round()
                if stopping:
                    stopping.update()
                return stopping is not None and stopping.should_stop()

            watchers.run(step, self.attributes, self._status)
            vars(self.model).update(self.attributes())
        if stopping:
            n_kept = max(1, booster.n_rounds - stopping.rounds_past_best())
            self.model._forest = self.model._forest.first_rounds(n_kept)

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes of the model as it stands."""
        scores = [*(self.stopping.scores if self.stopping else [[], self.fold_scores]), []]
        return self.model._fitted_state() | {
            "_forest": self.booster.forest(),
            "train_score_": np.array(scores[0]),
            "validation_score_": np.array(scores[1]),
            "feature_bundles_": self.booster.bundles,
        }

    def _status(self) -> str:
        scores = self.stopping.scores if self.stopping else []
        return ", ".join(
            f"{name} score {series[-1]:.5g}"
            for name, series in zip(["train", "validation"], scores, strict=False)
        )

    def _start_stopping(self) -> EarlyStopping:
        model, booster, labels = self.model, self.booster, self.train.labels
        seed = derive(model._seed, Purpose.SCORING)
        is_sampled = model.scoring != "loss" and labels.queries is None
        rows = spread(seed, SCORED_TRAINING_ROWS, labels.n_rows) if is_sampled else None
        scorers = [bind_scorer(model, booster, self.train, booster.train, rows)]
        if self.validation and booster.validation:
            scorers.append(bind_scorer(model, booster, self.validation, booster.validation))
        earlier: list[list[float]] = [[] for _ in scorers]
        if self.start is not None:
            stored = [
                scores[: model.n_iter_].tolist()
                for scores in (model.train_score_, model.validation_score_)
            ]
            if all(len(scores) == model.n_iter_ for scores in stored[: len(scorers)]):
                earlier = stored[: len(scorers)]
        ceiling = perfect_score(model, booster.validation or booster.train)
        return EarlyStopping(scorers, earlier, model.n_iter_no_change, model.tol, ceiling)


def _dataset(table: Table, part: Part) -> Dataset:
    return Dataset(table if part.rows is None else table.take(part.rows), part.labels)
