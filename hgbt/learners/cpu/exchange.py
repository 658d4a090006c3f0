"""Lets the compiled grower pause while the processes of a cluster add up their arrays."""

from hgbt.jit.numba_api import PythonEntry
from hgbt.jit.structs import Job
from hgbt.jit.views import Array
from hgbt.numeric.cluster import Cluster


class Exchange(Job):
    """Task k adds up `arrays[k]`, over its first axis too.

    It runs in Python. An error cannot cross compiled code, so it waits for `check`.
    """

    def __init__(self, arrays: list[Array], cluster: Cluster) -> None:
        self.n_tasks = len(arrays)
        errors: list[BaseException] = []

        def add_up(job: int, task: int, thread: int) -> None:
            partial = arrays[task]
            try:
                if not errors:
                    partial[0], partial[1:] = cluster.sum(partial.sum(axis=0)), 0
            except BaseException as error:
                errors.append(error)
            if errors:
                partial[:] = 0  # offers no split, which ends the tree

        self._errors, self._entry = errors, PythonEntry(add_up, 3)

    def check(self) -> None:
        if self._errors:
            raise self._errors[0]

    def _entry_address(self) -> int:
        return self._entry.address or 0
