PYTHON ?= python3
BIN = .venv/bin
READY = .venv/.ready

.PHONY: demo test lint docs wheel bench

demo: $(READY)
	$(BIN)/funcspace report --depth 3 --activation relu --inputs bias -n 4 --seed 1 --out report.html

test: $(READY)
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/sphinx-build -q -W --keep-going docs build/docs

wheel: $(READY)
	tools/check_wheel.sh

bench: $(READY)
	$(BIN)/python -m benchmarks $(CASES)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[dev]"
	touch $@
