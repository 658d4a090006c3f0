"""What LightGBM and XGBoost call hgbt's parameters and arguments, for errors that say so."""

from collections.abc import Callable, Collection, Iterable
from functools import wraps
from inspect import signature
from typing import Any, cast

# All of LightGBM's names for each parameter. `hgbt.lightgbm` translates by this table.
LIGHTGBM = {
    "loss": "objective objective_type app application loss",
    "boosting": "boosting boosting_type boost",
    "max_iter": "num_iterations num_iteration n_estimators num_boost_round n_iter max_iter "
    "num_tree num_trees num_round num_rounds nrounds",
    "learning_rate": "learning_rate shrinkage_rate eta",
    "max_leaf_nodes": "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes",
    "max_depth": "max_depth",
    "min_samples_leaf": "min_data_in_leaf min_child_samples min_data_per_leaf min_data "
    "min_samples_leaf",
    "min_hessian_leaf": "min_sum_hessian_in_leaf min_child_weight min_sum_hessian_per_leaf "
    "min_sum_hessian min_hessian",
    "min_split_gain": "min_gain_to_split min_split_gain",
    "l1_regularization": "lambda_l1 reg_alpha l1_regularization",
    "l2_regularization": "lambda_l2 reg_lambda lambda l2_regularization",
    "max_delta_step": "max_delta_step max_tree_output max_leaf_output",
    "max_bins": "max_bin max_bins",
    "max_features": "feature_fraction_bynode colsample_bynode sub_feature_bynode",
    "max_features_per_tree": "feature_fraction colsample_bytree sub_feature",
    "sampling": "data_sample_strategy",
    "subsample": "bagging_fraction subsample sub_row bagging",
    "subsample_period": "bagging_freq subsample_freq",
    "top_rate": "top_rate",
    "other_rate": "other_rate",
    "bundle_features": "enable_bundle is_enable_bundle bundle",
    "categorical_features": "categorical_feature categorical_features cat_feature "
    "categorical_column cat_column",
    "category_smoothing": "cat_smooth",
    "max_categories_per_split": "max_cat_threshold",
    "monotonic_cst": "monotone_constraints monotone_constraint monotonic_cst mc",
    "interaction_cst": "interaction_constraints",
    "extra_trees": "extra_trees extra_tree",
    "linear_leaves": "linear_tree linear_trees",
    "path_smoothing": "path_smooth",
    "drop_rate": "drop_rate rate_drop",
    "max_drop": "max_drop",
    "skip_drop": "skip_drop",
    "tweedie_power": "tweedie_variance_power",
    "gain": "label_gain",
    "truncation": "lambdarank_truncation_level",
    "normalize": "lambdarank_norm",
    "position_regularization": "lambdarank_position_bias_regularization",
    "metrics": "metric metrics metric_types",
    "n_iter_no_change": "early_stopping_round early_stopping_rounds early_stopping "
    "n_iter_no_change",
    "n_jobs": "num_threads num_thread nthread nthreads n_jobs",
    "random_state": "seed random_seed random_state",
}
# XGBoost's other names, and the arguments of both libraries' methods.
OTHERS = {
    "min_split_gain": "gamma min_split_loss",
    "max_features": "colsample_bylevel",
    "sampling": "sampling_method",
    "boosting": "booster",
    "quantile": "quantile_alpha",
    "huber_delta": "huber_slope",
    "quantile, huber_delta or, for XGBoost's, l1_regularization": "alpha",
    "class_weight": "scale_pos_weight is_unbalance",
    "the parameter categorical_features": "categorical_feature enable_categorical",
    "the parameter metrics": "eval_metric",
    "the parameter n_iter_no_change, with early_stopping=True": "early_stopping_rounds "
    "early_stopping_round",
    "the parameter verbose": "verbose verbosity",
    "the parameter warm_start": "init_model xgb_model",
    "the method set_callbacks": "callbacks",
    "eval_sets, or X_val and y_val": "eval_set eval_X eval_y eval_names eval_sample_weight "
    "sample_weight_eval_set eval_group eval_qid eval_init_score base_margin_eval_set",
    "offset": "init_score base_margin base_score",
    "qid, with an id for each row": "group",
    "n_iter": "num_iteration iteration_range ntree_limit",
    "the method decision_function": "raw_score output_margin",
    "the method shap_values": "pred_contrib pred_contribs",
    "the method apply": "pred_leaf",
    "the attributes feature_importances_ and split_counts_": "importance_type",
    "nothing, as hgbt does not need it": "tree_method num_class use_label_encoder force_col_wise "
    "force_row_wise deterministic",
}


def list_equivalents(keywords: Iterable[str], known: Collection[str]) -> str:
    """Return a sentence for each unknown keyword that one of the other libraries has."""
    tables = [*LIGHTGBM.items(), *OTHERS.items()]
    ours = {theirs: own for own, names in tables for theirs in names.split()}
    unknown = [each for each in keywords if each in ours and each not in known]
    return "".join(f" For LightGBM's or XGBoost's {each}, use {ours[each]}." for each in unknown)


def names_equivalents[Method: Callable[..., Any]](method: Method) -> Method:
    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except TypeError as error:
            add_equivalents(error, method, keywords)
            raise

    return cast(Method, call)


def add_equivalents(error: TypeError, method: Callable, keywords: Iterable[str]) -> None:
    if advice := list_equivalents(keywords, signature(method).parameters):
        error.args = (f"{error}.{advice}",)
