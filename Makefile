PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/.product
	$(BIN)/liveoct demo

bench: .venv/.product
	$(BIN)/liveoct bench

# Tests start hundreds of processes, which would each compile the source where bytecode isn't kept.
test: .venv/.development
	$(BIN)/python -m compileall -q stream plugins drivers
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal --durations 10

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# mkdocstrings formats signatures with the ruff that it finds on the PATH.
docs: .venv/.development
	NO_MKDOCS_2_WARNING=1 PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]" torch==2.13.0
	touch $@ .venv/.product
