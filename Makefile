PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint benchmark docs

demo: .venv/installed
	$(BIN)/acrelake demo

test: .venv/installed
	$(BIN)/pytest

quick: .venv/installed
	$(BIN)/pytest -m "not slow"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

benchmark: .venv/installed
	$(BIN)/python benchmarks/acreage.py

docs: .venv/installed
	$(BIN)/python docs/write_tables.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
