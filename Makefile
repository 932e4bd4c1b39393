PYTHON ?= python3
BIN := .venv/bin
TEST := $(BIN)/pytest -m 'not full' -n 2 --dist worksteal

.PHONY: setup bench lint test test-unit test-engine test-real test-full

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

bench: setup
	TORCHRL_BENCH_PROFILE=quick $(BIN)/asv run -k 'HEAD~3..HEAD'
	$(BIN)/asv publish
	@echo
	@echo "To open the site: $(BIN)/asv preview --browser"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Without micromamba, the tests use an actionlint on PATH, or skip that check.
.venv/actionlint: .venv/installed-dev
	! command -v micromamba >/dev/null || micromamba create -qy -p "$(CURDIR)/$@" -c conda-forge actionlint

test: lint .venv/actionlint
	$(TEST)

test-unit test-engine test-real: test-%: .venv/installed-dev
	$(TEST) tests/$*

test-full: .venv/installed-dev
	$(BIN)/pytest -m full -n 2
