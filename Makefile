PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/.installed
	$(BIN)/latentia fit src/latentia/datasets/heights.csv --columns height_cm -k 2 --plot demo.png

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -rs

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports --no-cache

benchmark: $(VENV)/.installed-benchmarks
	$(BIN)/python -m benchmarks $(SUITES)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
