# Each target sets up what it needs in .venv, and rebuilds when a source has changed.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find streamkde -name '*.py') setup.py tools/declarations.py

.PHONY: demo test lint api bench stress build clean

demo: build
	$(BIN)/streamkde replay

test: build .venv/has-test
	$(BIN)/pytest -n auto

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

api:
	$(PYTHON) tools/api_reference.py

bench: build .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

# The core's tests with many more random cases, on a copy built with AddressSanitizer (GCC, Linux).
# Then the log reader's, with two minutes of damaged logs.
stress: build .venv/has-test
	rm -rf build/stress && mkdir -p build/stress
	cp -r streamkde tests tools setup.py pyproject.toml README.md build/stress
	cd build/stress && CFLAGS=-fsanitize=address LDFLAGS=-fsanitize=address \
		../../$(BIN)/python setup.py --quiet build_ext --inplace --force
	cd build/stress && STREAMKDE_THOROUGHNESS=10 PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		../../$(BIN)/python -m pytest -n auto tests/test_stress.py tests/densities tests/models
	STREAMKDE_THOROUGHNESS=10 $(BIN)/pytest -n auto tests/feeds

build: .venv/built

.venv/built: .venv/installed $(SOURCES)
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'setuptools>=77' 'Cython>=3.3,<4'
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@ .venv/built

# An extra's requirements alone: installing the project again would compile it again.
.venv/has-%: .venv/installed
	$(BIN)/python tools/extra_requirements.py $* > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

clean:
	rm -rf build dist .venv streamkde.egg-info
	find streamkde -name '*.so' -delete
