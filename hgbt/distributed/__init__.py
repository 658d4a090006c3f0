"""Dask: spreads rows over the workers, runs the same job on each, and links them meanwhile.

The client's side is `supervisor` and `placement`; a worker's is `member`, `mesh` and `buffers`.
"""
