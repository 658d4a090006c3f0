from dataclasses import FrozenInstanceError, fields

import numpy as np
import pytest

from hgbt import HistGBClassifier, HistGBRanker, HistGBRegressor, preset
from hgbt.binning.mapper import BinSettings
from hgbt.estimators.base import make_config
from hgbt.learners.recipe import DropoutSettings, TreeSettings
from hgbt.learners.sampling import SamplingSettings
from hgbt.losses.regression import SquaredError
from hgbt.table.labels import Labels
from hgbt.training.config import FeatureSettings, ModelSettings, RoundSettings


def test_resolving_leaves_numbers_in_a_copy():
    config = make_config(HistGBRegressor(**preset("accurate"), max_depth=None, min_split_gain=1))
    before = dict(config.parameters)
    resolved = config.resolve(SquaredError(), Labels(np.zeros((1, 500))), 8)
    assert config.parameters == before and not config.chosen
    for each in fields(resolved.trees):
        assert type(getattr(resolved.trees, each.name)) is each.type
    assert resolved.chosen["max_leaf_nodes"] == resolved.trees.max_leaf_nodes
    for frozen, name in (resolved, "seed"), (resolved.trees, "max_depth"):
        with pytest.raises(FrozenInstanceError):
            setattr(frozen, name, 1)


@pytest.mark.parametrize("kind", [HistGBRegressor, HistGBClassifier, HistGBRanker])
def test_every_parameter_is_documented(kind):
    lines = (HistGBRegressor.__doc__ + kind.__doc__).splitlines()
    documented = {
        name
        for line in lines
        for name in line.split(" : ")[0].replace(",", "").split()
        if " : " in line
    }
    assert kind().get_params().keys() <= documented


@pytest.mark.parametrize("kind", [HistGBRegressor, HistGBClassifier, HistGBRanker])
def test_every_parameter_is_read_by_some_part_of_a_fit(kind):
    config = make_config(kind())
    sections = TreeSettings, SamplingSettings, BinSettings, RoundSettings, config.task
    sections += FeatureSettings, ModelSettings, DropoutSettings
    in_sections = {each.name for section in sections for each in fields(section)}
    on_columns = {"categorical_features", "monotonic_cst", "interaction_cst"}
    others = {"offset_column", "qid_column", "scoring", "metrics", "n_jobs", "verbose"}
    assert config.parameters.keys() <= in_sections | on_columns | others
