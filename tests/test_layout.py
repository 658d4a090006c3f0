"""Imports point down the list in docs/architecture.md, and importing is cheap."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ROWS = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
HEIGHTS = {name: -row for row, cell in enumerate(ROWS) for name in re.findall(r"`(\w+)", cell)}
PARTS = sorted({path.relative_to(ROOT).parts[1] for path in ROOT.glob("hgbt/**/*.py")})
TRAINING = {"boosting", "objectives", "tree"}
UNKNOWN_TO = dict.fromkeys(["plot", "export", "explain"], TRAINING)
UNKNOWN_TO |= dict.fromkeys(["objectives", "metrics"], frozenset({"tree", "model"}))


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


def test_no_private_module_of_scikit_learn_is_imported():
    found = [names for path in ROOT.glob("hgbt/**/*.py") for names in imports_of(path)]
    assert not [names for names in found if names[0] == "sklearn" and "._" in ".".join(names)]


def test_import_compiles_nothing_and_loads_no_optional_library(tmp_path):
    code = "import sys, hgbt; print(*sys.modules)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert not {"dask", "matplotlib", "onnx", "polars", "lightgbm"} & set(done.stdout.split())
