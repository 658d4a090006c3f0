"""The learner for processors. `learner.CpuLearner` puts the parts together.

`fixed_point` turns gradients into integers. Then `grower` repeats three steps: `histograms` sums
them by bin, `search` picks a leaf's best split, and `partition` sends its rows left and right.
"""
