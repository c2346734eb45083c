# Each target sets up what it needs in .venv, and rebuilds when a source has changed.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find streamkde -name '*.py') setup.py tools/declarations.py

.PHONY: demo test lint bench build clean

demo: build
	$(BIN)/streamkde replay

test: build .venv/has-test
	$(BIN)/pytest -n auto

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: build .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

build: .venv/built

.venv/built: .venv/installed $(SOURCES)
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'setuptools>=77' 'Cython>=3.3,<4'
	$(BIN)/python setup.py --quiet build_ext --inplace
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@

# An extra's requirements alone: installing the project again would compile it again.
.venv/has-%: .venv/installed
	$(BIN)/python tools/extra_requirements.py $* > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

clean:
	rm -rf build dist .venv streamkde.egg-info
	find streamkde -name '*.so' -delete
