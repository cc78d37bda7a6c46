NEW_VENV := "$$(scripts/find-python)" -m venv
BIN := .venv/bin
RUNTIME := .venv/runtime
VENV := .venv/installed
TOOLS := .tools/installed
TMUX_TESTS := $(addprefix tests/overseer/,test_tmux_setups.py test_start_project.py test_agents.py)
GIT_TESTS := $(addprefix tests/overseer/,delegation/test_work_on.py shipping/test_local_merge.py pruning/test_pruning.py)
AS_ORDINARY_USER := unshare --map-user=1000 --map-group=1000
MAIN_PATHS := $(patsubst %,tests/real/test_%.py,fresh_install sandbox cold_cycle conformance autopilot_forges plans ssh phone steering web)

.PHONY: demo test test-all lint test-real test-main-paths test-live test-old wheel soak soak-links bench schemas
.PHONY: programs test-programs real-test-programs

demo: $(RUNTIME)
	$(BIN)/overseer demo

test: test-programs lint
	$(BIN)/pytest -q -n auto -m 'not slow'

# With the long sweeps.
test-all: test
	$(BIN)/pytest -q -n auto -m slow

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-real: real-test-programs wheel test-old $(TOOLS)
	$(BIN)/pytest -q tests/install
	tests/real/offline $(BIN)/pytest -q -n 2 tests/real
	tests/real/offline $(AS_ORDINARY_USER) $(BIN)/pytest -q -n 2 tests/real/test_sandbox.py tests/overseer/sandbox

# The part of test-real that every change gets: each real agent, Gitea, sshd and ntfy, on its main path.
test-main-paths: real-test-programs wheel $(TOOLS)
	tests/real/offline $(BIN)/pytest -q -n 2 $(MAIN_PATHS)

# It writes to a repository of yours on a real forge, so no other target runs it. See docs/reference/supported.md.
test-live: $(VENV)
	$(BIN)/python -m tests.live

# The oldest tmux and git that the README claims, and the one tmux that prints `$` differently.
test-old: $(VENV) .tools/old/installed
	PATH="$(CURDIR)/.tools/old/oldest/bin:$$PATH" $(BIN)/pytest -q -n 2 $(TMUX_TESTS) $(GIT_TESTS)
	PATH="$(CURDIR)/.tools/old/tmux-3.4/bin:$$PATH" $(BIN)/pytest -q -n 2 $(TMUX_TESTS)

# The package as a user gets it today: no constraints, and outside the checkout. `.wheel` links to it.
# It is installed here because the real tests have no network.
wheel: $(VENV)
	rm -rf .wheel
	ln -s "$${XDG_CACHE_HOME:-$$HOME/.cache}/overseer-test-wheel-$$(pwd -P | cksum | cut -d' ' -f1)" .wheel
	$(NEW_VENV) --clear "$$(readlink .wheel)"
	$(BIN)/python -m build --wheel --outdir .wheel/dist . >/dev/null
	"$$(readlink .wheel)/bin/pip" install -q .wheel/dist/*.whl

soak: real-test-programs $(VENV)
	$(BIN)/python -m tests.soak $(SOAK)

soak-links: real-test-programs $(VENV) $(TOOLS)
	$(BIN)/python -m tests.soak.links $(SOAK)

bench: $(VENV)
	$(BIN)/python -m benchmarks $(ONLY)

schemas: $(VENV)
	$(BIN)/python config/schemas.py
	$(BIN)/python docs/generate.py

programs:
	@scripts/install-missing python git tmux bwrap

test-programs:
	@scripts/install-missing python git git-lfs tmux bwrap bash fish zsh perl openssl ssh-keygen systemd-analyze

real-test-programs: test-programs
	@scripts/install-missing ip unshare socat chromium

$(RUNTIME): pyproject.toml constraints.txt | programs
	$(NEW_VENV) .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV): $(RUNTIME)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

$(TOOLS): tests/real/install tests/real/package.json
	tests/real/install .tools
	touch $@

.tools/old/installed: tests/real/install-old
	tests/real/install-old .tools/old
	touch $@
