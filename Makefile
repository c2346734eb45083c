# Each target sets up what it needs in .venv, and rebuilds when a source has changed.
PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, since the tests of live feeds spend much of their time waiting.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
SOURCES := $(shell find streamkde -name '*.py') setup.py tools/declarations.py
INSTALL := -m pip install --quiet
# Compiling bytecode takes most of an install, and few of an extra's modules are ever imported.
INSTALL_LAZILY := $(INSTALL) --no-compile
# Those that are, and our own, must then be compiled only once: the tests start many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest lint api bench stress wheel build compiled clean

demo: build
	$(BIN)/streamkde replay

test: compiled .venv/has-test
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

# The tests, with each requirement at its lower bound.
test-oldest: compiled
	$(PYTHON) -m venv --clear build/oldest
	$(PYTHON) tools/requirements.py test --oldest > build/oldest/requirements.txt
	build/oldest/bin/python $(INSTALL_LAZILY) --requirement build/oldest/requirements.txt
	PYTHONPATH="$(CURDIR)" build/oldest/bin/pytest -n auto

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

api:
	$(PYTHON) tools/api_reference.py

bench: compiled .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

# The core's tests with many more random cases, on a copy built with AddressSanitizer (GCC, Linux).
# Then the log reader's, with two minutes of damaged logs.
stress: compiled .venv/has-test
	rm -rf build/stress && mkdir -p build/stress
	cp -r streamkde benchmarks tests tools setup.py pyproject.toml README.md build/stress
	cd build/stress && CFLAGS=-fsanitize=address LDFLAGS=-fsanitize=address \
		../../$(BIN)/python setup.py --quiet build_ext --inplace --force
	cd build/stress && STREAMKDE_THOROUGHNESS=10 PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		../../$(BIN)/python -m pytest -n auto tests/test_stress.py tests/densities tests/models
	STREAMKDE_THOROUGHNESS=10 $(BIN)/pytest -n auto tests/feeds

# The sdist, and from it a manylinux wheel for $(PYTHON), in dist/. The wheel is then tried in a new
# environment, outside the checkout and with no compiler on the PATH.
wheel:
	rm -rf build/wheel
	$(PYTHON) -m venv build/wheel/tools
	build/wheel/tools/bin/python $(INSTALL_LAZILY) auditwheel build patchelf
	build/wheel/tools/bin/python -m build --outdir build/wheel
	cd build/wheel && PATH="$$PWD/tools/bin:$$PATH" auditwheel repair --wheel-dir ready *.whl
	$(PYTHON) -m venv build/wheel/trial
	build/wheel/trial/bin/python $(INSTALL_LAZILY) --only-binary :all: build/wheel/ready/*.whl
	cd / && PYTHONPATH= PATH="$(CURDIR)/build/wheel/trial/bin" streamkde replay
	mkdir -p dist && cp build/wheel/*.tar.gz build/wheel/ready/*.whl dist

build: compiled .venv/has-base

compiled: .venv/built

.venv/built: .venv/installed $(SOURCES)
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

# This compiles too. It takes no requirements, so `make -j2` can install those meanwhile.
.venv/installed: .venv/created
	$(BIN)/python $(INSTALL) --no-deps --no-build-isolation --editable .
	touch $@ .venv/built

.venv/has-base: .venv/created
	$(BIN)/python tools/requirements.py base > $@.txt
	$(BIN)/python $(INSTALL) --requirement $@.txt
	touch $@

.venv/has-%: .venv/has-base
	$(BIN)/python tools/requirements.py $* > $@.txt
	$(BIN)/python $(INSTALL_LAZILY) --requirement $@.txt
	touch $@

.venv/created: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) 'setuptools>=77' 'Cython>=3.3,<4'
	touch $@

clean:
	rm -rf build dist .venv streamkde.egg-info
	find streamkde -name '*.so' -delete
