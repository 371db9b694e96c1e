PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
# uv fetches, unpacks and compiles in parallel. Without bytecode, importing MONAI takes twice as long.
INSTALL := $(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python $(BIN)/python --constraint constraints.txt

.PHONY: install demo int8 test test-gpu lint

install: .venv/installed

# What segmenting needs. A .venv of another Python is made anew.
.venv/runnable: setup.cfg constraints.txt .python-version
	test -x $(BIN)/python$(PYTHON_VERSION) || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q lungseg_monai
	touch $@

# The extras, the tests' tools and MONAI Label too.
.venv/installed: .venv/runnable lungseg_monai/label_app/requirements.txt
	$(INSTALL) --editable '.[dask,tune,export,test]'
	$(BIN)/lungseg label --install
	touch $@

demo: .venv/runnable
	$(BIN)/lungseg demo

# After the weights of a shipped model have changed. benchmarks/precision.py measures on other scans than these.
DATA ?= ../shared/data
INT8_BUNDLES ?= lobes infection
INT8_SCANS = $(DATA)/dicom/covid-negative $(patsubst %,$(DATA)/%/image.nii.gz,volumes/radiopaedia-2 \
	chests/coronacases-2 chests/coronacases-9 chests/plethora-1)
int8:
	for bundle in $(INT8_BUNDLES); do $(BIN)/lungseg quantize $$bundle $(INT8_SCANS) || failed=1; done; exit $${failed:-0}

# Two workers with one thread each are quicker than one with two. A file's tests share their fixtures.
# In their own order, a folder's files share its server, and the short files come last.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-gpu: install
	$(BIN)/pytest -m gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
