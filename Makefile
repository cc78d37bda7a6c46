PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed
TOOLS := .tools/installed

.PHONY: demo test lint test-real wheel soak bench schemas tmux

demo: tmux $(VENV)
	$(BIN)/overseer demo

test: tmux lint
	$(BIN)/pytest -q -n auto

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-real: tmux wheel $(TOOLS)
	$(BIN)/pytest -q tests/install
	tests/real/offline $(BIN)/pytest -q -n 2 tests/real

# The cold cycle runs on this copy. It is installed here because the real tests have no network.
wheel: $(VENV)
	$(PYTHON) -m venv --clear .wheel
	$(BIN)/python -m build --wheel --outdir .wheel/dist . >/dev/null
	.wheel/bin/pip install -q -c constraints.txt .wheel/dist/*.whl

soak: tmux $(VENV)
	$(BIN)/python -m tests.soak $(SOAK)

bench: tmux $(VENV)
	$(BIN)/python -m benchmarks $(ONLY)

schemas: $(VENV)
	$(BIN)/python config/schemas.py

tmux:
	@command -v tmux >/dev/null || { echo "tmux is missing: run 'sudo apt install tmux' or 'brew install tmux'" >&2; exit 1; }

$(VENV): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

$(TOOLS): tests/real/install tests/real/package.json
	tests/real/install .tools
	touch $@
