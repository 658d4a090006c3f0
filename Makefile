# The tests need Python 3.14, as .python-version says: onnxruntime has no build for 3.15 yet.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-messy lint bench

demo: .venv/base.stamp
	$(BIN)/python examples/compare_with_sklearn.py

test: .venv/test.stamp lint
	$(BIN)/python -m hgbt compile
	$(BIN)/pytest -q -n auto
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n auto -m kernels

test-messy: .venv/test.stamp
	HGBT_MESSY_TABLES=700 $(BIN)/pytest -q -n auto tests/quality

lint: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/bench.stamp
	$(BIN)/python examples/benchmarks/speed.py $(CASES)

.venv/base.stamp: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/%.stamp: .venv/base.stamp
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
