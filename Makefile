PYTHON ?= python3
BIN := .venv/bin
CORE := .venv/.core
READY := .venv/.ready
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
# The files run side by side, so the libraries' own threads would only get in the way.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# Packages are installed uncompiled, so without bytecode each new process would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test studies check lint docs d3rlpy

demo: $(CORE)
	$(BIN)/abc-control demo

test: $(READY)
	$(PYTEST) -m "not study"

studies: $(READY)
	$(PYTEST) -m study

check: lint
	$(PYTEST) -m "not slow"

docs: $(READY)
	$(BIN)/mkdocs build --strict

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# The deep baselines pin an older Gymnasium, so they get an environment of their own.
d3rlpy:
	$(PYTHON) -m venv .venv-d3rlpy
	.venv-d3rlpy/bin/python -m pip install --quiet d3rlpy==2.8.1 $(shell grep '^torch==' constraints.txt)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

$(CORE): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(READY): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	$(BIN)/python -m pip install --quiet --no-deps simglucose==0.2.11
	touch $@ $(CORE)
