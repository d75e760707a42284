PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs wheel benchmark

demo: $(VENV)/.installed
	$(BIN)/latentia fit src/latentia/datasets/heights.csv --columns height_cm -k 2 --plot demo.png

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -rs -n auto --maxprocesses 4

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports --no-cache
	$(BIN)/python .ci/check-names

docs: $(VENV)/.installed-docs
	$(BIN)/mkdocs build --strict -q

wheel: $(VENV)/.installed
	$(BIN)/python -m pip wheel -q --no-deps -w dist .
	.ci/try-install $(PYTHON) "$(CURDIR)"/dist/latentia-*.whl

benchmark: $(VENV)/.installed-benchmarks
	$(BIN)/python -m benchmarks $(SUITES)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
