PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test test-gpu lint

install: .venv/installed

# What segmenting needs.
.venv/runnable: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# The extras, the tests' tools and MONAI Label too.
.venv/installed: .venv/runnable lungseg_monai/label_app/requirements.txt
	$(PIP) --editable '.[dask,tune,export,test]'
	$(BIN)/lungseg label --install
	touch $@

demo: .venv/runnable
	$(BIN)/lungseg demo

test: install
	$(BIN)/pytest

test-gpu: install
	$(BIN)/pytest -m gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
