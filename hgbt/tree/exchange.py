"""Lets the compiled grower pause while the processes of a cluster add up their histograms."""

import ctypes

from hgbt.runtime.cluster import Cluster
from hgbt.runtime.structs import Job
from hgbt.runtime.views import Array

_Run = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 5)


class Exchange(Job):
    """A job that runs in Python. An error cannot cross compiled code, so it waits for `check`."""

    def __init__(self, partial: Array, cluster: Cluster) -> None:
        self.n_tasks = int(cluster.size > 1)
        errors: list[BaseException] = []

        def add_up(*_: int) -> int:
            try:
                if not errors:
                    partial[0], partial[1:] = cluster.sum(partial.sum(axis=0)), 0
            except BaseException as error:
                errors.append(error)
            if errors:
                partial[:] = 0  # offers no split, which ends the tree
            return 0

        self._errors, self._callback = errors, _Run(add_up)

    def check(self) -> None:
        if self._errors:
            raise self._errors[0]

    def _entry_address(self) -> int:
        return ctypes.cast(self._callback, ctypes.c_void_p).value or 0
