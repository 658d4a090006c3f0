"""Lets the compiled grower pause while the processes of a cluster add up their arrays."""

import ctypes

from hgbt.jit.structs import Job
from hgbt.jit.views import Array
from hgbt.numeric.cluster import Cluster

_Run = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 5)


class Exchange(Job):
    """Task k adds up `arrays[k]`, over its first axis too. Running the job does the first alone.

    It runs in Python. An error cannot cross compiled code, so it waits for `check`.
    """

    def __init__(self, arrays: list[Array], cluster: Cluster) -> None:
        self.n_tasks = int(cluster.size > 1)
        errors: list[BaseException] = []

        def add_up(result: int, exception: int, job: int, task: int, thread: int) -> int:
            partial = arrays[task]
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
