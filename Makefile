PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint installs

run: .venv/installed  ## Craig's whole study, and its tables
	$(BIN)/difsim run craig2017

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

installs: .venv/installed-dev  ## Install a wheel and the last commit elsewhere, and run each
	bash .ci/installs $(BIN)/python

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
