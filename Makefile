PYTHON ?= python3
BIN = .venv/bin
READY = .venv/.ready

.PHONY: demo test lint bench

demo: $(READY)
	$(BIN)/funcspace report --depth 3 --activation relu --inputs bias -n 4 --seed 1 --out report.html

test: $(READY)
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks $(CASES)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
