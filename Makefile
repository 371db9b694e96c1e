PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test test-gpu lint

install: .venv/installed

.venv/installed: setup.cfg constraints.txt lungseg_monai/label_app/requirements.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[dask,tune,export,test]'
	$(BIN)/lungseg label --install
	touch $@

demo: install
	$(BIN)/lungseg demo

test: install
	$(BIN)/pytest

test-gpu: install
	$(BIN)/pytest -m gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
