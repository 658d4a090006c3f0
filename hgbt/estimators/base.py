"""What the three estimators share."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hgbt.boosting.stopping import hold_out
from hgbt.estimators.callbacks import CallbackSupportMixin, Watchers, with_callbacks
from hgbt.estimators.dispatch import fit_on_cluster, is_distributed
from hgbt.estimators.explaining import ExplainingMixin
from hgbt.estimators.idle import warn_of_idle_parameters
from hgbt.estimators.inputs import check_columns, check_offset, offset_from
from hgbt.estimators.parameters import COMMON_CONSTRAINTS, Constraint, check_parameters
from hgbt.estimators.storing import StoringMixin
from hgbt.estimators.training import Given, Training
from hgbt.jit.views import Array
from hgbt.losses.base import Loss
from hgbt.model.forest import Forest
from hgbt.model.link import RAW, Link
from hgbt.numeric.cluster import ALONE, Cluster
from hgbt.predict.engines import FEW_ROWS, predict, predict_rows, predict_stages
from hgbt.table.labels import Labels
from hgbt.table.schema import Schema
from hgbt.table.sources import Source, find_column, open_source

# A dataclass writes the constructor that scikit-learn expects, so each parameter is listed once.
estimator = dataclass(repr=False, eq=False)


@estimator
class BaseHistGB(ExplainingMixin, StoringMixin, CallbackSupportMixin, BaseEstimator):
    loss: Any
    _: KW_ONLY
    learning_rate: float | str = 0.1
    max_iter: int | str = 100
    max_leaf_nodes: int | str | None = 31
    max_depth: int | None = None
    min_samples_leaf: int | str = 20
    l2_regularization: float | str = 0.0
    max_features: float | str = 1.0
    max_bins: int = 255
    categorical_features: Any = "from_dtype"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    warm_start: bool = False
    early_stopping: bool | str = "auto"
    scoring: Any = "loss"
    validation_fraction: Any = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7
    verbose: int = 0
    random_state: Any = None
    n_jobs: int | None = None
    grow_policy: str = "leafwise"
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    min_hessian_leaf: float = 1e-3
    max_delta_step: float | str | None = "auto"
    sampling: str | None = "auto"
    top_rate: float = 0.2
    other_rate: float = 0.1
    subsample: float | str | None = None
    max_features_per_tree: float = 1.0
    bundle_features: bool = True
    max_conflict_rate: float = 0.0
    category_smoothing: float = 10.0
    max_categories_per_split: int = 8
    min_samples_category: int = 10
    target_statistics: bool = False
    offset_column: int | str | None = None

    __metadata_request__fit = {"groups": False}  # a search's groups are for its splitter
    _constraints: ClassVar[dict[str, list[Constraint]]] = COMMON_CONSTRAINTS
    # Fitting sets these, beside the attributes that end in an underscore.
    _STATE: ClassVar[tuple[str, ...]] = (
        "_forest",
        "_schema",
        "_seed",
        "_side_columns",
        "_needs_offset",
        "_link",
    )
    _forest: ClassVar[Forest]
    _schema: ClassVar[Schema]
    _side_columns: ClassVar[dict[str, int]]
    _link: ClassVar[Link]
    _needs_offset: ClassVar[bool]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            NaN and null are missing values. A frame's string and category columns are categorical.
        y : array-like of shape (n_samples,)
            The targets. The regressor also takes shape (n_samples, n_outputs).
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Rows of weight zero are as if absent.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            Rows to stop early on, in place of a share of X.
        offset, offset_val : float or array-like of shape (n_samples,) or (n_samples, n_outputs)
            Added to the raw score: the logarithm of an exposure, or another model's score.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter given as `validation_fraction`. Statistics stay out of a row's
            own group.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        train = Given(X, y, sample_weight, offset, groups)
        return self._fit(train, Given(X_val, y_val, sample_weight_val, offset_val, suffix="_val"))

    @with_callbacks
    def _fit(self, train: Given, validation: Given, cluster: Cluster = ALONE) -> Self:
        check_parameters(self, self._constraints)
        warn_of_idle_parameters(self)
        if validation.X is None and any(
            value is not None
            for value in (validation.y, validation.sample_weight, validation.offset)
        ):
            raise ValueError("Arguments that end in _val were passed to fit, but X_val is None.")
        if is_distributed(train.X):
            return fit_on_cluster(self, train, validation)
        draft = object.__new__(type(self))
        stale = {} if self.warm_start else self._fitted_state()
        draft.__dict__.update(
            {name: value for name, value in vars(self).items() if name not in stale}
        )
        training = Training(draft, train, None if validation.X is None else validation, cluster)
        watchers = Watchers(self, training.count_rounds(), train.X, train.y, train.sample_weight)
        training.run(watchers)
        for name in stale:
            delattr(self, name)
        self.__dict__.update(draft._fitted_state())
        watchers.finish()
        return self

    def _fitted_state(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name in self._STATE or (name.endswith("_") and not name.startswith("_"))
        }

    # The steps of a fit in which the estimators differ.

    def _check_target(self, y: Any, name: str) -> Array:
        raise NotImplementedError

    def _encode_target(self, y: Array, labels: Labels, learns: bool, name: str) -> Labels:
        """Put y and its weights into `labels`. `learns` is True for the first set only."""
        raise NotImplementedError

    def _count_outputs(self) -> int:
        raise NotImplementedError

    def _choose_loss(self, labels: Labels) -> tuple[Loss, Link]:
        raise NotImplementedError

    def _find_side_columns(self, source: Source) -> dict[str, int]:
        """Return the position, by role, of each column of X that is no feature."""
        if self.offset_column is None:
            return {}
        return {"offset": find_column(source, self.offset_column, "offset_column")}

    def _find_queries(self, source: Source, given: Given, learns: bool) -> Array | None:
        return None

    def _count_samples(self, labels: Labels) -> int:
        """Count the independent things among some rows, which `_hold_out` draws from."""
        return labels.n_rows

    def _hold_out(self, labels: Labels, size: float, seed: int) -> Array:
        return hold_out(self._strata(labels), size, seed, labels.cluster)

    def _strata(self, labels: Labels) -> Array:
        """Number the kinds of row, each of which is held out in proportion."""
        return np.zeros(labels.n_rows, np.intp)

    def _scorer_arguments(self, labels: Labels) -> dict[str, Any]:
        return {} if labels.weights is None else {"sample_weight": labels.weights}

    def _describe_columns(self) -> None:
        schema = self._schema
        self.n_features_in_ = schema.n_columns
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, object)
        self.is_categorical_ = schema.is_categorical if schema.levels else None

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        check_is_fitted(self)
        return self._forest.n_rounds

    @property
    def categories_(self) -> dict[int, list]:
        """The levels of each categorical column, by its position. A level's code is its place."""
        check_is_fitted(self)
        return {column: list(levels.values) for column, levels in self._schema.levels.items()}

    @property
    def unlisted_codes_(self) -> dict[int, float]:
        """For each categorical column, the code of any level that is not in `categories_`."""
        check_is_fitted(self)
        return {column: levels.unlisted_code for column, levels in self._schema.levels.items()}

    # Prediction.

    def _open(self, X: Any) -> Source:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        source = open_source(X)
        check_columns(self, self._schema, source)
        return source

    def _find_offset(self, source: Source, offset: Any, name: str = "offset") -> Any:
        if offset is None and "offset" in self._side_columns:
            return offset_from(source, self._side_columns["offset"])
        if offset is None and self._needs_offset:
            raise ValueError(
                f"The model was fitted with an offset, so it needs {name}= here too; pass {name}=0 "
                "to go without. With offset_column, the offset reaches scorers as a column of X."
            )
        return offset

    def _checked_offset(self, source: Source, offset: Any) -> Array | None:
        offset = self._find_offset(source, offset)
        return check_offset(offset, source.n_rows, self._forest.n_outputs, "offset")

    def _predict(self, X: Any, offset: Any, n_iter: int | None, is_raw: bool) -> Array:
        """Return raw scores, or what the link makes of them."""
        source, forest = self._open(X), self._forest
        if n_iter is None:
            n_iter = forest.n_rounds
        elif not isinstance(n_iter, Integral) or not 0 <= n_iter <= forest.n_rounds:
            raise ValueError(f"n_iter must be an int from 0 to {forest.n_rounds}; got {n_iter!r}.")
        offset, link = self._checked_offset(source, offset), RAW if is_raw else self._link
        if source.n_rows <= FEW_ROWS:
            return predict_rows(forest, self._schema.encode_rows(source), offset, int(n_iter), link)
        return predict(forest, self._schema.encode(source), offset, int(n_iter), link, self.n_jobs)

    def _predict_stages(self, X: Any, offset: Any, is_raw: bool) -> Iterator[Array]:
        source, link = self._open(X), RAW if is_raw else self._link
        table, offset = self._schema.encode(source), self._checked_offset(source, offset)
        return predict_stages(self._forest, table, offset, link, self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return "_forest" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags
