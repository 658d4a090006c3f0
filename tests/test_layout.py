"""Imports point down the list in docs/architecture.md, and importing is cheap."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hgbt

ROOT = Path(__file__).parents[1]
ROWS = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
HEIGHTS = {name: -row for row, cell in enumerate(ROWS) for name in re.findall(r"`(\w+)", cell)}
PARTS = sorted({path.relative_to(ROOT).parts[1] for path in ROOT.glob("hgbt/**/*.py")})
SOURCES = sorted(ROOT.glob("hgbt/**/*.py"))
UNKNOWN_TO = dict.fromkeys(["plot", "export", "explain", "importers"], frozenset({"losses"}))
UNKNOWN_TO["losses"] = frozenset({"predict", "binning", "model"})


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("part", [part for part in PARTS if not part.startswith("__")])
def test_imports_point_down(part):
    own = part.removesuffix(".py")
    for path in [*ROOT.glob(f"hgbt/{own}.py"), *ROOT.glob(f"hgbt/{own}/**/*.py")]:
        used = {names[1] for names in imports_of(path) if names[0] == "hgbt" and names[1:]}
        above = {name for name in used & HEIGHTS.keys() if HEIGHTS[name] > HEIGHTS[own]}
        assert not above | (used & UNKNOWN_TO.get(own, set())), path


def test_every_package_is_listed():
    assert {part for part in PARTS if not part.startswith("__")} == HEIGHTS.keys()


def test_only_the_fit_names_the_processors_learner():
    outside = [path for path in SOURCES if path.parent.name != "cpu"]
    users = [path for path in outside if any("cpu" in names for names in imports_of(path))]
    assert users == [ROOT / "hgbt/training/fit.py"]


def test_one_file_imports_numba():
    users = [path for path in SOURCES if any(names[0] == "numba" for names in imports_of(path))]
    assert users == [ROOT / "hgbt/jit/numba_api.py"]


def test_a_numba_that_lacks_a_hook_is_refused():
    code = "import numba.core.codegen as c; del c.CPUCodeLibrary._optimize_functions; import hgbt"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert re.search("ImportError: hgbt cannot work with Numba.*_optimize_functions", done.stderr)


def test_only_the_estimators_touch_an_estimator():
    estimator = hgbt.HistGBRanker(max_iter=1).fit([[0], [1]], [0, 1], qid=[0, 0])
    theirs = {*vars(estimator), *dir(hgbt.HistGBRegressor), *dir(estimator), "classes_"}
    fitted = {name for name in theirs if name.endswith("_") and not name.startswith("_")}
    private = {
        "_fitted_model",
        "_fit_report",
        "_fitted",
        "_open",
        "_keep",
        "_predict_stages",
        "get_params",
        "set_params",
    }
    assert private < theirs
    for path in SOURCES:
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        assert "__new__" not in attributes, path
        if path.parent.name not in ("estimators", "lightgbm", "hgbt"):
            assert not attributes & (fitted | private), path


def test_no_private_module_of_scikit_learn_is_imported():
    found = [names for path in SOURCES for names in imports_of(path)]
    assert not [names for names in found if names[0] == "sklearn" and "._" in ".".join(names)]


def test_import_compiles_nothing_and_loads_no_optional_library(tmp_path):
    code = "import sys, hgbt; print(*sys.modules)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    optional = {"dask", "matplotlib", "onnx", "polars", "lightgbm", "xgboost", "hgbt.importers"}
    assert not optional & set(done.stdout.split())
