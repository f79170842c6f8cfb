PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install

demo: install
	$(BIN)/evotune example oxygen .venv/oxygen.csv
	$(BIN)/evotune search .venv/oxygen.csv --target oxygen --horizon 12 --budget 35s

test: install
	$(BIN)/pytest

install: .venv/installed

# uv installs several times faster than pip. Without bytecode, every Ray process would start slowly.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable ".[test]"
	touch $@
