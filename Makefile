# Every target sets up what it needs, given Python and make.
PYTHON ?= python3
VENV ?= .venv
BENCH_PYTHON ?= 3.12
BENCHMARKS ?= $(filter-out timing actor_models,$(basename $(notdir $(wildcard benchmarks/*.py))))
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := $(VENV)/bin
INSTALL := $(UV) pip install --quiet --python $(VENV) --constraint .ci/pins.txt

# Without bytecode, every process would compile Numba's own sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint bench golden matrix install install-dev pins

run: install
	$(BIN)/tickwork run

# Three workers suit even two cores, since many tests wait on a server.
test: export PATH := $(CURDIR)/.tools/node/bin:$(PATH)
test: install-dev
	.ci/programs
	UV=$(abspath $(UV)) $(BIN)/pytest -q -n 3 $(ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(VENV) && bin/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache
	$(BIN)/lint-imports

# The peers have an environment of their own, on a Python that they all support.
bench: | $(UV)
	test -d .venv-bench || $(UV) venv --quiet --python $(BENCH_PYTHON) .venv-bench
	$(UV) pip install --quiet --python .venv-bench --constraint .ci/pins.txt --editable . \
		--all-extras --requirements pyproject.toml --group test --requirements benchmarks/peers.txt
	set -e; for name in $(BENCHMARKS); do echo; echo "## $$name"; .venv-bench/bin/python benchmarks/$$name.py; done

golden: install
	$(BIN)/python tests/golden/regenerate.py

matrix: | $(UV)
	UV=$(abspath $(UV)) .ci/matrix $(PLATFORMS)

install: | $(VENV)
	$(INSTALL) --editable .

install-dev: | $(VENV)
	$(INSTALL) --editable . --all-extras --requirements pyproject.toml --group test --group lint

pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group test --group lint pyproject.toml --output-file .ci/pins.txt

$(VENV): | $(UV)
	$(UV) venv --quiet --python $(PYTHON) $(VENV)

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
