"""A learner that shares no code with the processor's gives whole models, with nothing else new."""

from types import SimpleNamespace

import numpy as np
import pytest

from hgbt import HistGBRegressor
from hgbt.model.forest import THRESHOLD, Forest, Nodes
from tests.seams import fit_in
from tests.support import sample


class StumpLearner:
    """Squared error and one split a tree, in plain NumPy. It hands out only copies."""

    def __init__(self, sets, baseline, recipe, team):
        self.sets, self.baseline, self.settings, self.trees = sets, baseline, recipe.trees, []
        self.values = {name: data.starting_scores(baseline) for name, data in sets.items()}
        self.scores = {name: self.follow(name) for name in sets}

    def follow(self, name):
        values, y = self.values[name], self.sets[name].labels.y
        return SimpleNamespace(
            read=values.copy,
            bind_mean_loss=lambda target=None: lambda: np.mean((values - y) ** 2) / 2,
        )

    def grow_round(self, number, learning_rate):
        train = self.sets["train"]
        residuals, bins = (train.labels.y - self.values["train"])[0], train.columns.bytes
        sums = np.array([np.bincount(own, residuals, 256) for own in bins]).cumsum(axis=1)
        counts = np.array([np.bincount(own, None, 256) for own in bins]).cumsum(axis=1)
        sums, counts = (np.array([each, each[:, -1:] - each]) for each in (sums, counts))
        means = sums / np.maximum(counts, 1)
        gains = (sums * means).sum(axis=0) * (counts.min(axis=0) >= self.settings.min_samples_leaf)
        feature, last_bin = np.unravel_index(gains.argmax(), gains.shape)

        left, right = learning_rate * means[:, feature, last_bin]
        for name, data in self.sets.items():
            self.values[name] += np.where(data.columns.bytes[feature] <= last_bin, left, right)
        nodes, edges = Nodes.leaves([0, left, right]), train.mapper.edges
        nodes.kind[0], nodes.left[0], nodes.column[0] = THRESHOLD, 1, train.mapper.columns[feature]
        nodes.threshold[0] = edges.values[edges.starts[feature] + last_bin]
        nodes.gain[0] = gains.max() - residuals.sum() * residuals.mean()
        self.trees.append(
            Forest.layered(self.baseline, np.array([0, 3]), nodes, np.empty(0, np.int32))
        )

    def forest(self):
        return Forest.join(self.trees)

    def acts_jointly(self, column):
        return False


@pytest.mark.parametrize(
    "options",
    [{}, {"early_stopping": True}, {"early_stopping": True, "scoring": "r2"}, {"max_iter": "auto"}],
)
def test_another_learner_serves_plain_fits_stopping_and_folds(options):
    X, y = sample(HistGBRegressor, 600)
    model = HistGBRegressor(max_leaf_nodes=2, learning_rate=0.4, random_state=0, **options)
    other = fit_in(model, X, y, context={"make_learner": StumpLearner})
    assert other.n_iter_ == model.fit(X, y).n_iter_ > 3
    np.testing.assert_allclose(other.predict(X), model.predict(X), atol=1e-9)
    np.testing.assert_allclose(other.validation_score_, model.validation_score_, atol=1e-9)
