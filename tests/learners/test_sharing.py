"""A fit has work for many threads, whatever the cores of the machine that tests it."""

import numpy as np

from hgbt import HistGBRegressor
from hgbt.jit.team import Team
from hgbt.learners.cpu.grower import Grower
from tests.support import assert_same_forest


def test_a_tall_narrow_table_has_tasks_for_sixteen_threads(monkeypatch, rng):
    X = rng.normal(size=(1_000_000, 5))
    y = np.sin(2 * X).sum(axis=1) + rng.normal(size=len(X))
    settings = {"max_iter": 2, "early_stopping": False, "random_state": 0}
    alone = HistGBRegressor(**settings, n_jobs=1).fit(X, y)
    jobs, do = [], Team.do
    monkeypatch.setattr(Team, "do", lambda team, job: (jobs.append(job), do(team, job)))
    shared = HistGBRegressor(**settings, n_jobs=16).fit(X, y)
    assert_same_forest(shared, alone)

    first, second = (i for i, job in enumerate(jobs) if isinstance(job, Grower))
    grower, row_passes = jobs[first], jobs[first + 1 : second]
    assert row_passes
    for job in (*row_passes, grower.evaluation.fill, grower.scoring):
        assert job.n_tasks >= 16
    assert len(grower.splitting.sample.sizes) >= 16
    counts = grower.trees.nodes["count"][0]
    summed = np.append(counts[0], np.minimum(counts[1::2], counts[2::2]))
    assert summed[summed >= grower.shared_fill_rows].sum() > 0.95 * summed.sum()
