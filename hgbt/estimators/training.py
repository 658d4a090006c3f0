"""One call of `fit`: from the user's arguments to the fitted attributes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from hgbt.boosting.booster import Booster, Dataset, Tracked
from hgbt.boosting.stopping import EarlyStopping
from hgbt.data.schema import learn_schema
from hgbt.data.sources import Source, open_source
from hgbt.estimators.callbacks import Watchers
from hgbt.estimators.inputs import check_columns, check_length, check_offset, check_weights
from hgbt.estimators.recipe import make_recipe
from hgbt.objectives.base import Labels
from hgbt.runtime.cluster import Cluster
from hgbt.runtime.draws import Purpose, derive, spread
from hgbt.runtime.team import Team, count_threads
from hgbt.runtime.views import Array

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


@dataclass(frozen=True)
class Part:
    """Checked rows of a source; `rows` is None for all of them."""

    source: Source
    y: Array  # as the user gave it, for all of the source's rows
    labels: Labels
    rows: Array | None = None

    def take(self, rows: Array) -> "Part":
        chosen = rows if self.rows is None else self.rows[rows]
        return Part(self.source, self.y, self.labels.take(rows), chosen)

    def as_given(self) -> tuple[Any, Array]:
        rows = np.arange(self.source.n_rows) if self.rows is None else self.rows
        return self.source.take(rows), self.y[rows]


class Training:
    """Checks the input and sets the attributes that follow from it; `run` sets the rest.

    `model` is a draft of the estimator, so that a failure leaves the user's own untouched.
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
        model.do_early_stopping_ = self._stops_early(given_validation is not None)
        self.validation: Part | None = None
        if model.do_early_stopping_ and given_validation is None:
            self._split(given.groups)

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

        loss, link = model._choose_loss(self.train.labels)
        if self.start is not None and link != model._link:
            raise ValueError("warm_start cannot change to a loss whose scores mean something else.")
        model._link = link
        if loss.n_outputs * self.train.labels.n_rows > MAX_SCORES:
            raise ValueError(f"Rows times classes or outputs exceed the limit of {MAX_SCORES:,}.")
        for part in filter(None, (self.train, self.validation)):
            loss.check(part.labels)
        model.n_trees_per_iteration_ = loss.n_outputs
        self.recipe = make_recipe(model, loss, source, model._schema, model._seed)

    def _check_warm_start(self, source: Source) -> None:
        model = self.model
        check_columns(model, model._schema, source)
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
        if not self.cluster.position(part.labels.n_rows)[1]:
            raise ValueError(
                f"sample_weight{suffix} is zero for every row; some weight must be non-zero."
            )
        return part

    def _stops_early(self, has_validation: bool) -> bool:
        model = self.model
        if isinstance(model.early_stopping, str):
            n_rows = self.cluster.position(self.train.labels.n_rows)[1]
            has_splitter = hasattr(model.validation_fraction, "split")
            return has_validation or has_splitter or n_rows > AUTO_STOPPING_ROWS
        if has_validation and not model.early_stopping:
            raise ValueError("X_val and y_val are passed to fit while early_stopping is False.")
        return bool(model.early_stopping)

    def _split(self, groups: Any) -> None:
        model, whole, fraction = self.model, self.train, self.model.validation_fraction
        if hasattr(fraction, "split"):
            if groups is not None:
                check_length(groups := np.asarray(groups), whole.source.n_rows, "groups")
                groups = groups if whole.rows is None else groups[whole.rows]
            groups = whole.labels.queries if groups is None else groups
            *_, (kept, held) = fraction.split(*whole.as_given(), groups)
            kept, held = np.unique(kept), np.unique(held)
            if not len(kept) or not len(held):
                raise ValueError("The last split of validation_fraction has an empty side.")
        elif groups is not None:
            raise ValueError(
                "groups needs a splitter as validation_fraction, such as GroupShuffleSplit()."
            )
        elif fraction is None:
            return
        else:
            is_held = model._hold_out(whole.labels, derive(model._seed, Purpose.HOLDOUT))
            kept, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        self.train, self.validation = whole.take(kept), whole.take(held)

    def count_rounds(self) -> int:
        return int(self.model.max_iter - (0 if self.start is None else self.start.n_rounds))

    def run(self, watchers: Watchers) -> None:
        train = _dataset(self.table, self.train)
        validation = _dataset(self.validation_table, self.validation) if self.validation else None
        work = train.table.n_rows * train.table.n_columns * self.recipe.loss.n_outputs
        with Team(max(1, min(count_threads(self.model.n_jobs), work // THREAD_WORK))) as team:
            self.booster = booster = Booster(train, validation, self.recipe, self.start, team)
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
        scores = [*(self.stopping.scores if self.stopping else []), [], []]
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
        model, booster = self.model, self.booster
        watched = [(self.train, booster.train)]
        if self.validation and booster.validation:
            watched.append((self.validation, booster.validation))
        earlier: list[list[float]] = [[] for _ in watched]
        if self.start is not None:
            stored = [
                scores[: model.n_iter_].tolist()
                for scores in (model.train_score_, model.validation_score_)
            ]
            if all(len(scores) == model.n_iter_ for scores in stored[: len(watched)]):
                earlier = stored[: len(watched)]
        if model.scoring == "loss":
            scorers = [_negated(tracked.mean_loss) for _, tracked in watched]
            ceiling = -self.recipe.loss.floor(watched[-1][0].labels)
        else:
            scorers, ceiling = [self._bind_scorer(*pair) for pair in watched], 0.0
        return EarlyStopping(scorers, earlier, model.n_iter_no_change, model.tol, ceiling)

    def _bind_scorer(self, part: Part, tracked: Tracked) -> Callable[[], float]:
        """Score a stand-in for the estimator, which already knows these rows' scores."""
        rows = np.arange(part.labels.n_rows)
        if part is self.train and part.labels.queries is None:
            rows = spread(
                derive(self.model._seed, Purpose.SCORING), SCORED_TRAINING_ROWS, len(rows)
            )
        part = part.take(rows)
        X, y = part.as_given()
        scorer = check_scoring(self.model, self.model.scoring)
        arguments = self.model._scorer_arguments(part.labels)

        stand_in = _stand_in(self.model, self.booster, X, lambda: tracked.scores[:, rows])
        return lambda: float(scorer(stand_in, X, y, **arguments))


def _stand_in(model: Any, booster: Booster, known_X: Any, known_scores: Callable[[], Array]) -> Any:
    class Growing(type(model)):  # type: ignore[misc]
        _forest = property(lambda self: booster.forest())

        def __sklearn_is_fitted__(self) -> bool:
            return True

        def _predict_scores(self, X: Any, offset: Any, n_iter: int | None) -> Array:
            if X is known_X and offset is None and n_iter is None:
                return known_scores()
            return super()._predict_scores(X, offset, n_iter)

    growing = object.__new__(Growing)
    growing.__dict__.update(vars(model))
    return growing


def _dataset(table: Any, part: Part) -> Dataset:
    return Dataset(table if part.rows is None else table.take(part.rows), part.labels)


def _negated(loss: Callable[[], float]) -> Callable[[], float]:
    return lambda: -loss()
