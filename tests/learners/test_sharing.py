"""A fit has work for many threads, whatever the cores of the machine that tests it."""

import numpy as np

from hgbt import HistGBRegressor
from hgbt.jit.team import Team
from hgbt.learners.cpu.learner import CpuLearner
from tests.seams import fit_in, forest_of
from tests.support import assert_same_forest


def test_a_tall_narrow_table_has_tasks_for_sixteen_threads(monkeypatch, rng):
    X = rng.normal(size=(1_000_000, 5))
    y = np.sin(2 * X).sum(axis=1) + rng.normal(size=len(X))
    settings = {"max_iter": 2, "early_stopping": False, "random_state": 0}
    alone = HistGBRegressor(**settings, n_jobs=1).fit(X, y)
    learners, n_tasks, do = [], [], Team.do

    def make_learner(*given):
        learners.append(CpuLearner(*given))
        monkeypatch.setattr(
            Team, "do", lambda team, job: (n_tasks.append(job.n_tasks), do(team, job))
        )
        return learners[0]

    shared = fit_in(
        HistGBRegressor(**settings, n_jobs=16), X, y, context={"make_learner": make_learner}
    )
    assert_same_forest(shared, alone)

    n_shards, shared_fill_rows = learners[0].sharing
    passes_over_rows = [count for count in n_tasks if count != 1]
    assert len(n_tasks) - len(passes_over_rows) == settings["max_iter"]  # a tree is one task
    assert min(*passes_over_rows, n_shards) >= 16
    counts = forest_of(shared).first_rounds(1).nodes.weight
    summed = np.append(counts[0], np.minimum(counts[1::2], counts[2::2]))
    assert summed[summed >= shared_fill_rows].sum() > 0.95 * summed.sum()
