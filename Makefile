PYTHON ?= python3
PYTHONS ?= $(PYTHON)
SOURCES ?= wheel git lowest
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
NEWEST_NUMBA := .venv/newest-numba
# Peers get the BLAS kernels that suit this processor, whatever the shell asks for.
BENCHMARK := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m

.PHONY: demo test test-peers test-newest-numba lint installs bench bench-accuracy coverage-study fuzz example-pages

demo: .venv/.base
	$(BIN)/foldwise fit examples/penguins.csv --target species

test: .venv/.dev
	$(BIN)/python -m pytest -q --numprocesses auto

test-peers: .venv/.peers
	$(BIN)/python -m pytest -q -m peers

# The upgrade has no constraints, or a pinned NumPy could make pip fall back silently to an older Numba.
test-newest-numba: $(NEWEST_NUMBA)/.dev
	$(NEWEST_NUMBA)/bin/python -m pip install --quiet --upgrade --no-warn-conflicts numba llvmlite
	$(NEWEST_NUMBA)/bin/python -m pip freeze | grep -E '^(numba|llvmlite|numpy)=='
	$(NEWEST_NUMBA)/bin/python -m pytest -q --numprocesses auto $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

installs: .venv/.dev
	$(BIN)/python -m tests.installs --pythons $(PYTHONS) --sources $(SOURCES)

fuzz: .venv/.base
	$(BIN)/python -m fuzz

bench: .venv/.peers
	$(BENCHMARK) benchmarks $(SUITES)

bench-accuracy: .venv/.peers
	$(BENCHMARK) benchmarks accuracy

coverage-study: .venv/.dev
	$(BIN)/python -m benchmarks coverage prediction_intervals

example-pages: .venv/.dev
	$(BIN)/python -m tests.report.notebooks

.venv/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(PIP) --editable ".[dev]"
	touch $@

.venv/.peers: .venv/.dev
	$(PIP) --editable ".[dev,peers]"
	touch $@

$(NEWEST_NUMBA)/.dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(NEWEST_NUMBA)
	$(NEWEST_NUMBA)/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
