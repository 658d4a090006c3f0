"""One call of `fit`: from the user's arguments to the fitted attributes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from hgbt.binning.mapper import BinMapper
from hgbt.boosting.booster import Booster, Dataset, mean_weight
from hgbt.boosting.evidence import explained_share
from hgbt.boosting.stopping import EarlyStopping
from hgbt.boosting.target_statistics import Candidate, TargetStatistics
from hgbt.estimators import automatic
from hgbt.estimators.callbacks import Watchers
from hgbt.estimators.inputs import check_columns, check_length, check_offset, check_weights
from hgbt.estimators.planning import draw_folds, make_plan
from hgbt.estimators.recipe import find_directions, make_recipe, pairing_rule, with_statistics
from hgbt.estimators.rounds import Search, search_rounds
from hgbt.estimators.scoring import Watched, start_stopping
from hgbt.estimators.validation import Part, Split
from hgbt.features.cross_fitting import CrossFitting
from hgbt.jit.team import Team, lone_team
from hgbt.losses.base import Loss
from hgbt.model.recoding import recode, send_missing_with_other
from hgbt.numeric.cluster import Cluster
from hgbt.numeric.draws import Purpose, derive
from hgbt.predict.walk import used_columns
from hgbt.table.inference import ColumnSettings, Inference
from hgbt.table.labels import Labels
from hgbt.table.queries import Queries
from hgbt.table.schema import to_codes
from hgbt.table.sources import Source, open_source
from hgbt.table.table import Table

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
        inference = self._encode_tables(source, given_validation)
        self._complete_columns = inference.complete_columns(self.n_rows)

        loss, labels = self._choose_loss(), self.train.labels
        if automatic.is_auto(model.l2_regularization):
            self._choose(l2_regularization=mean_weight(labels) * loss.hessian_unit(labels))
        n_events = loss.count_events(labels)
        shares = automatic.l2_shares(n_events, self.n_rows)
        self.recipe = make_recipe(model, loss, source, model._schema, shares, model._seed)

        self._has_own_validation = given_validation is not None
        self.plan = plan = make_plan(model, self.train, n_events, self._has_own_validation)
        model.do_early_stopping_ = plan.stops
        if plan.max_iter:
            self._choose(max_iter=plan.max_iter)
        if plan.holdout:
            self.train, self.validation = map(self.train.take, plan.holdout)
            self.plan = replace(plan, holdout=None)  # its row numbers are large
        self.data = _dataset(self.table, self.train)
        self._group_names = self._hide_group_names() if self.train.groups is not None else []
        self.statistics: TargetStatistics | None = None
        if model.target_statistics and self.start is None:
            self._learn_statistics(inference)

        self._origin = self.start  # which a checkpoint does not replace
        self.mapper: BinMapper | None = None
        self.search: Search | None = None
        if plan.folds or "max_features" in model.auto_params_:
            with self._team() as team:
                self.mapper = self.recipe.find_bins(self.data, team)[0]
                if "max_features" in model.auto_params_:
                    self._keep_dominant_features(team)
                if plan.folds:
                    self._search_rounds(plan.folds, self.mapper, team)

    def _choose(self, **values: Any) -> None:
        vars(self.model).update(values)
        self.model.auto_params_ |= values

    def _encode_tables(self, source: Source, given_validation: Given | None) -> Inference:
        model, cluster = self.model, self.cluster
        settings = ColumnSettings(
            model.categorical_features,
            int(model.min_samples_category),
            ignored=list(model._side_columns.values()),
            monotone=np.flatnonzero(find_directions(model.monotonic_cst, source)).tolist(),
        )
        inference = Inference(source, settings, self.train.rows, cluster)
        if self.start is None:
            model._schema = inference.learn()
            model._describe_columns()
        else:
            earlier, model._schema = model._schema, inference.extend(model._schema)
            self.start = recode(self.start, earlier, model._schema)
        table = model._schema.encode(source, inference.opened, cluster.warn)
        self.table = self.validation_table = table
        if given_validation is not None:
            other = open_source(given_validation.X)
            check_columns(model, model._schema, other)
            self.validation = self._check(other, given_validation, learns=False)
            self.validation_table = model._schema.encode(other, warn=cluster.warn)
        return inference

    def _choose_loss(self) -> Loss:
        model = self.model
        loss, link = model._choose_loss(self.train.labels)
        if self.start is not None and link != model._link:
            raise ValueError("warm_start cannot change to a loss whose scores mean something else.")
        model._link = link
        if loss.n_outputs * self.train.labels.n_rows > MAX_SCORES:
            raise ValueError(f"Rows times classes or outputs exceed the limit of {MAX_SCORES:,}.")
        loss.check(self.train.labels, "y")
        if self.validation:
            loss.check(self.validation.labels, "y_val")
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
            y, Labels(np.empty((0, n_rows)), weights, cluster=self.cluster), learns, f"y{suffix}"
        )
        if learns:
            model._needs_offset = given.offset is not None
            if model._needs_offset and "offset" in model._side_columns:
                raise ValueError("Give either offset or offset_column, not both.")
        offset = model._find_offset(source, given.offset, f"offset{suffix}")
        offset = check_offset(offset, n_rows, model._count_outputs(), f"offset{suffix}")
        queries = model._find_queries(source, given, learns)
        groups = given.groups
        if groups is not None:
            check_length(groups := np.asarray(groups), n_rows, "groups")
        part = Part(source, y, replace(labels, offset=offset, queries=queries), groups)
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

    def _team(self) -> Team:
        work = self.data.table.n_rows * self.data.table.n_columns * self.recipe.loss.n_outputs
        return Team.for_work(work // THREAD_WORK, self.model.n_jobs)

    def _hide_group_names(self) -> list[int]:
        """Hide the categoricals whose every level lies in one group: new groups have none."""
        groups, table = self.train.number_units(), self.data.table
        assert groups is not None
        hidden = []
        for column in np.flatnonzero(self.model._schema.is_unordered).tolist():
            codes = table.to_numpy(np.array([column]), lone_team())[0]
            has_level = ~np.isnan(codes)
            pairs = np.unique(codes[has_level] * len(groups) + groups[has_level])
            if groups.any() and len(pairs) == len(np.unique(codes[has_level])):
                hidden.append(column)
        self.data = replace(self.data, table=table.without(hidden))
        return hidden

    def _learn_statistics(self, inference: Inference) -> None:
        model, recipe, train = self.model, self.recipe, self.train
        if self.cluster.size > 1:
            raise ValueError("target_statistics=True needs all rows in one process; set it False.")
        candidates = {}
        for column, levels in inference.statistic_levels(model._schema).items():
            if column in self._group_names:
                continue
            codes = to_codes(inference.opened[column], levels)
            own = model._schema.levels.get(column)
            unlisted = own.unlisted_code if own is not None and not own.is_ordered else None
            candidates[column] = Candidate(levels, train.select(codes), unlisted)
        if not candidates:
            return
        seed = derive(derive(model._seed, Purpose.ROWS), -1)  # a draw of rows before round 0
        fitting = CrossFitting(
            train.labels.n_rows, train.number_units(), self.plan.is_in_time_order, seed
        )
        with self._team() as team:
            self.statistics = found = TargetStatistics(
                self.data, candidates, pairing_rule(recipe), recipe, fitting, team
            )
        model._schema = replace(
            model._schema, statistics=found.learned, statistic_levels=found.levels
        )
        self.recipe = with_statistics(recipe, model._schema)
        self.data = Dataset(found.table(), self.data.labels)
        if self.validation:
            source = self.validation.source
            self.validation_table = model._schema.encode(source, warn=lambda _: None)

    def _keep_dominant_features(self, team: Team) -> None:
        """Sample no features if one tree on all of them explains nearly everything."""
        recipe = replace(self.recipe, trees=replace(self.recipe.trees, max_features=1.0))
        probe = Booster(self.data, None, replace(recipe, sampler=None), None, team, self.mapper)
        probe.add_round()
        if explained_share(probe) > automatic.DOMINANT_SHARE:
            self._choose(max_features=1.0)
            self.recipe = recipe

    def _check_signal(self, team: Team) -> None:
        if explained_share(self.booster) < automatic.weak_share(self.n_rows):
            n_folds = automatic.count_folds(self.n_rows, automatic.FOLD_SHARE)
            folds = draw_folds(self.model, self.train, n_folds)
            self._search_rounds(folds, self.booster.mapper, team)

    def _search_rounds(self, folds: list[Split], mapper: BinMapper, team: Team) -> None:
        table_from = self.statistics.table if self.statistics else lambda _: self.data.table
        self.search = search_rounds(
            self.model,
            self.train,
            table_from,
            folds,
            self.plan.is_in_time_order,
            self.recipe,
            self._origin,
            mapper,
            team,
        )
        if automatic.is_auto(self.model.max_iter):
            self._choose(max_iter=self.search.n_rounds)
        else:
            self.model.do_early_stopping_ = True

    def count_rounds(self) -> int:
        n_rounds = self.search.n_rounds if self.search else self.model.max_iter
        return int(n_rounds - (0 if self.start is None else self.start.n_rounds))

    def run(self, watchers: Watchers) -> None:
        validation = _dataset(self.validation_table, self.validation) if self.validation else None
        with self._team() as team:
            self.booster = booster = Booster(
                self.data, validation, self.recipe, self.start, team, self.mapper
            )
            del validation  # binned by now; a worker of a cluster frees its raw rows
            self.stopping = stopping = self._start_stopping() if self.plan.stops else None
            is_unchecked = self.plan.checks_signal

            def step() -> bool:
                nonlocal is_unchecked
                booster.add_round()
                if stopping:
                    stopping.update()
                    return stopping.should_stop()
                if is_unchecked:
                    self._check_signal(team)
                is_unchecked = False
                return self.search is not None and booster.n_rounds >= self.search.n_rounds

            watchers.run(step, self.attributes, self._status)
            vars(self.model).update(self.attributes())
        model, n_kept = self.model, self.search.n_rounds if self.search else booster.n_rounds
        if stopping:
            n_kept = max(1, n_kept - stopping.rounds_past_best())
        model._forest = model._forest.first_rounds(n_kept)
        if model._schema.levels:
            model._schema = model._schema.forget_unused(set(used_columns(model._forest).tolist()))

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes of the model as it stands."""
        scores = [*(self.stopping.scores if self.stopping else []), [], []]
        if self.search:
            scores = [self.search.train_scores, self.search.validation_scores]
        forest, schema = self.booster.forest(), self.model._schema
        if any(levels.has_other for levels in schema.levels.values()):
            n_earlier = 0 if self._origin is None else len(self._origin.nodes.left)
            forest = send_missing_with_other(forest, schema, self._complete_columns, n_earlier)
        return self.model._fitted_state() | {
            "_forest": forest,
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
        booster, held_out = self.booster, []
        if self.validation and booster.validation:
            held_out = [Watched(booster, self.validation, booster.validation)]
        may_doubt = not self._has_own_validation  # the user's own rows are taken at their word
        trained = [Watched(booster, self.train, booster.train)]
        patience = self.model.n_iter_no_change
        return start_stopping(self.model, trained, held_out, self._origin, patience, may_doubt)


def _dataset(table: Table, part: Part) -> Dataset:
    return Dataset(table if part.rows is None else table.take(part.rows), part.labels)
