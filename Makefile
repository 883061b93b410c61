PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
IN_PARALLEL := -n 3 --dist loadgroup --no-loadscope-reorder

.PHONY: install demo test test-all test-cockroach lint bench

install: .venv/.installed

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/.installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/swarm demo

test: install
	$(BIN)/pytest $(IN_PARALLEL)

test-all: install
	$(BIN)/pytest -m ''

# Needs `cockroach` on PATH. The fault run goes ahead even if a test fails.
test-cockroach: install
	$(BIN)/python -m tests.db.on_cockroach $(IN_PARALLEL); tests=$$?; \
	$(BIN)/swarm loadtest --engine cockroach --agents 100 --faults 6 && exit $$tests

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m loadtest.bench
