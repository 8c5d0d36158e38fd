PYTHON ?= python3
VENV ?= .venv
FLINK_VENV ?= .venv-flink
BIN := $(VENV)/bin

.PHONY: demo notebook test test-install test-notebooks test-flink refresh-notebooks lint format bench

demo: $(VENV)/.base
	@$(BIN)/streamtable demo

notebook: $(VENV)/.notebooks
	$(BIN)/jupyter lab notebooks

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not install"

# Builds a wheel and installs it, and the checkout by its git URL, in fresh environments.
test-install: $(VENV)/.dev
	$(BIN)/pytest -q -m install

test-notebooks: $(VENV)/.notebook-tests
	@command -v chromium >/dev/null || [ -n "$$CHROMIUM" ] || \
		{ apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium fonts-liberation; }
	$(BIN)/pytest -q tests/notebooks tests/browser

# Runs the notebooks and stores their results in them.
refresh-notebooks: $(VENV)/.notebook-tests
	$(BIN)/python -m tests.notebooks.refresh

test-flink: $(FLINK_VENV)/.ready
	@command -v java >/dev/null && command -v ip >/dev/null || \
		{ apt-get update -qq && apt-get install -y -qq default-jre-headless iproute2; }
	$(FLINK_VENV)/bin/python -m tests.cluster.cluster $(FLINK_VENV)/bin/pytest -q tests/cluster

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.notebooks $(VENV)/.notebook-tests: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@ $(VENV)/.base

$(FLINK_VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(FLINK_VENV)
	$(FLINK_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[flink]" \
		"apache-flink==2.3.0" pytest "pytest-asyncio>=1.4" pytest-timeout
	@touch $@
