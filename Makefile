# Each target sets up all that it needs, in a virtual environment of its own.
PYTHON ?= python3
PINS := .ci/requirements.txt
PIP = bin/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench generate pins

demo: .venv/runtime
	.venv/bin/pev demo

# More workers than cores are of use, since many tests wait for a process or a timer.
test: .venv/dev
	.venv/bin/python -m pytest -q -n 4 --dist worksteal

lint: .venv/all
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv-bench/ready
	.venv-bench/bin/python -m tests.benchmarks

# The files that are derived from the code. Tests fail when they are out of step.
generate: .venv/dev
	.venv/bin/python -m tests.generated

pins: .venv/dev
	.venv/$(PIP) uv
	.venv/bin/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras pyproject.toml --output-file $(PINS)

.venv/runtime: pyproject.toml $(PINS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"pev needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/$(PIP) --constraint $(PINS) --editable .
	touch $@

.venv/dev: .venv/runtime
	.venv/$(PIP) --constraint $(PINS) --editable '.[dev]'
	touch $@

.venv/all: .venv/dev
	.venv/$(PIP) --requirement $(PINS)
	touch $@

.venv-bench/ready: pyproject.toml tests/benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/$(PIP) --editable . --requirement tests/benchmarks/requirements.txt
	touch $@
