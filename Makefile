# The version in .python-version if it is here, as CatBoost has no build for a later one.
PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

.PHONY: demo test test-slow test-released lint docs

demo: .venv/installed
	$(BIN)/outfold demo

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

# Format 1's fixtures, with the scikit-learn that wrote their estimators.
test-released: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/released scikit-learn==1.9.1
	PYTHONPATH=.venv/released $(BIN)/pytest tests/persistence/test_released_files.py -k format_1

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
