PYTHON ?= python3
NEWEST ?= python3.15
BIN := .venv/bin
# Modules are compiled when they are first imported, which spares a minute on those that never are.
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-cuda test test-slow test-ptx test-barriers test-bounds test-newest test-arm lint bench docs gpu-check

demo: .venv
	$(BIN)/raggedpc demo $(FILES)

# On a GPU if there is one, and else with the real CuPy on the host.
demo-cuda: .venv/test
	$(BIN)/python -m tests.ptx --unless-gpu raggedpc demo --backend cuda $(FILES)

test: .venv/test
	$(BIN)/python -m pytest -n auto --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/test
	$(BIN)/python -m pytest -n auto --dist worksteal -m slow $(ARGS)

test-ptx: .venv/test
	$(BIN)/python -m pytest -n auto --dist worksteal --ptx -m "cuda or ptx" $(ARGS)

test-barriers: .venv/test
	$(BIN)/python -m tests.ptx.barriers $(ARGS)

# Unoptimised, since compiling takes most of the time.
test-bounds: .venv/test
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=0 $(BIN)/python -m pytest tests/safety/checked_mode.py $(ARGS)

# Without the whole io extra, whose wheels come late to a new Python.
test-newest:
	$(NEWEST) -m venv build/newest
	build/newest/bin/pip install --quiet -e ".[viz]" hypothesis pytest pytest-xdist scikit-learn shapely \
		python-neo-lzf webencodings
	build/newest/bin/python -m pytest -n auto tests/ops tests/types -m "not emulated" $(ARGS)

test-arm:
	tools/on_arm.sh -m pytest -o faulthandler_timeout=0 tests/safety/against_twins.py $(ARGS)

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# Installs nothing, so that it runs offline with whichever Python has CuPy.
gpu-check:
	$(PYTHON) tools/gpu_check.py $(ARGS)

# The package alone. The stamp files are written last, so an interrupted install is taken up again.
.venv: .venv/core ;

.venv/core: setup.cfg
	$(PYTHON) -m venv .venv
	$(PIP) -e .
	@touch $@

.venv/torch: .venv/core
	$(PIP) torch==2.13.0
	@touch $@

# Each installs the extra of its name. mypy and the benchmarks also use what the tests do.
.venv/test .venv/lint .venv/docs .venv/bench .venv/dev: .venv/core
	$(PIP) -e ".[$(@F)]"
	@touch $@

.venv/test .venv/dev: .venv/torch
.venv/lint .venv/bench: .venv/test
