PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow

demo: .venv/installed
	$(BIN)/mspp demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: .venv/installed-dev
	$(BIN)/pip install --quiet --editable '.[slow-tests]'
	$(BIN)/pytest -m slow

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
