"""The kernel cache, tried in fresh processes on a copy of the runtime and a small kernel."""

import os
import shutil
import subprocess
import sys

import pytest

from hgbt.jit.cache import PACKAGE

CALLEE = """
from hgbt.jit.compiler import kernel

@kernel
def step(x: int) -> int:
    return x + 1
"""
CALLER = """
from hgbt.callee import step
from hgbt.jit.compiler import kernel

@kernel
def total(values) -> int:
    return step(values[0]) + step(values[1])
"""
NOTICE = "compiling kernels"


class Install:
    def __init__(self, folder):
        self.folder, self.package, self.home = folder, folder / "hgbt", folder / "home"
        ignored = shutil.ignore_patterns("kernels")
        shutil.copytree(PACKAGE / "jit", self.package / "jit", ignore=ignored)
        for name, source in [("__init__", ""), ("callee", CALLEE), ("caller", CALLER)]:
            (self.package / f"{name}.py").write_text(source)

    def start(self, values="[10, 20]", after_import="", **variables):
        dropped = "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "NUMBA_BOUNDSCHECK", "PYTHONPATH"
        environment = {name: value for name, value in os.environ.items() if name not in dropped}
        environment |= {"HOME": str(self.home), "USERPROFILE": str(self.home), **variables}
        code = f"import numpy, pathlib, hgbt.caller\n{after_import}\n"
        code += f"print(hgbt.caller.total(numpy.array({values})))"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-B", "-c", code]
        return subprocess.Popen(command, cwd=self.folder, env=environment, **pipes)

    def run(self, **variables):
        """Return the kernel's result, and how often the process said that it was compiling."""
        return finish(self.start(**variables))

    def cached(self):
        return list(self.folder.rglob("total-*"))


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return int(output), errors.count(NOTICE)


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_eight_processes_can_compile_at_once_and_the_next_need_not(install):
    processes = [install.start() for _ in range(8)]
    assert {finish(process) for process in processes} <= {(32, 0), (32, 1)}
    assert install.run() == (32, 0)
    assert install.cached() == list(install.cached()[0].parent.iterdir())


def test_neither_a_changed_callee_nor_a_damaged_file_runs_stale_code(install):
    assert install.run() == (32, 1)
    [file] = install.cached()
    file.write_bytes(file.read_bytes()[:-100])
    assert install.run() == (32, 1)
    (install.package / "callee.py").write_text(CALLEE.replace("x + 1", "x + 2"))
    assert install.run() == (34, 1)


def test_a_process_that_outlives_an_upgrade_does_not_cache_old_code_as_new(install):
    upgrade = f"pathlib.Path('hgbt/callee.py').write_text({CALLEE.replace('x + 1', 'x + 2')!r})"
    assert install.run(after_import=upgrade) == (32, 1)
    assert install.run() == (34, 1)


def test_a_read_only_install_caches_at_home_or_else_not_at_all(install):
    # A file in a folder's place stops even the superuser, whom permissions do not.
    (install.package / "__pycache__").touch()
    install.home.touch()
    assert install.run() == (32, 1)
    assert not install.cached()
    install.home.unlink()
    assert install.run() == (32, 1)
    assert [file.parent for file in install.cached()] == [install.home / ".cache" / "hgbt"]


def test_bounds_checks_work_on_a_warm_cache_in_the_chosen_folder(install):
    chosen = install.folder / "chosen"
    assert install.run(NUMBA_CACHE_DIR=str(chosen)) == (32, 1)
    assert [file.parent for file in install.cached()] == [chosen / "hgbt"]
    checked = install.start("[10]", NUMBA_CACHE_DIR=str(chosen), NUMBA_BOUNDSCHECK="1")
    assert "IndexError" in checked.communicate()[1]


def test_numbas_settings_have_caches_of_their_own_unless_they_leave_the_code_alone(install):
    assert install.run(NUMBA_OPT="0") == (32, 1)
    assert install.run() == (32, 1)
    assert install.run(NUMBA_NUM_THREADS="1", NUMBA_THREADING_LAYER="workqueue") == (32, 0)
    assert install.run(after_import="import numba; numba.config.LOOP_VECTORIZE = 0") == (32, 1)


def test_another_llvmlite_or_a_changed_primitive_compiles_again(install):
    assert install.run() == (32, 1)
    with (install.package / "jit" / "views.py").open("a") as file:
        file.write("# changed\n")
    assert install.run() == (32, 1)
    (install.package / "__init__.py").write_text("import llvmlite; llvmlite.__version__ += '.1'")
    assert install.run() == (32, 1)


def test_a_global_that_changes_before_the_compiler_reads_it_is_not_cached_as_the_old(install):
    (install.package / "callee.py").write_text(CALLEE.replace("x + 1", "x + SIZE") + "SIZE = 1")
    change = "hgbt.caller.total(numpy.zeros(2)); hgbt.callee.SIZE = 2"
    assert install.run(after_import=change) == (34, 1)
    assert install.run() == (32, 1)


def test_a_large_global_array_is_not_cached_by_its_address(install):
    table = "import numpy; TABLE = numpy.arange(2**18)"
    (install.package / "callee.py").write_text(CALLEE.replace("x + 1", "TABLE[x]") + table)
    assert install.run() == (30, 1)
    assert not install.cached()
