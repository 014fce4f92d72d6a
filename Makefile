# Needs only Python 3.11 or later. Everything else, Node included, is installed into .venv.

PYTHON ?= python3
BIN := .venv/bin
NPM := PATH="$(CURDIR)/$(BIN):$$PATH" npm
NPM_PROJECTS := workbench/ui workbench/labextension
NPM_CHECKS := $(NPM_PROJECTS:workbench/%=check-%)
# Installing the package also builds the views and the JupyterLab extension.
PACKAGE := pyproject.toml workbench/hatch_build.py workbench/ui/bundle.mjs \
	$(NPM_PROJECTS:=/package-lock.json) $(shell find $(NPM_PROJECTS:=/src) 2>/dev/null)

.PHONY: help lab test test-full check check-python $(NPM_CHECKS) student benchmark
# Two goals could install into .venv at once.
ifneq ($(word 2,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif
# Or each of the many processes that the tests start would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

help:
	@echo "make lab        set up, and open JupyterLab on the tour (ARGS go to JupyterLab)"
	@echo "make test       run the checks and the tests (ARGS go to pytest)"
	@echo "make test-full  the same, with the long suites run whole"
	@echo "make check      run only the linters and type checkers"
	@echo "make student    generate notebooks/student from notebooks/source"
	@echo "make benchmark  measure every figure of docs/performance.md"

lab: .venv/installed
	$(BIN)/tensorglass lab $(ARGS)

test: check
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-full: export TENSORGLASS_TEST_FULL = 1
test-full: test

check: check-python $(NPM_CHECKS)

check-python: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(NPM_CHECKS): check-%: workbench/%/node_modules/.package-lock.json
	cd workbench/$* && $(NPM) run check

student: .venv/installed-dev
	$(BIN)/python -m tensorglass.workbench.course.grading.student_versions notebooks

benchmark: .venv/installed-dev
	$(BIN)/python -m pip install --quiet openvino
	$(BIN)/python benchmarks/models.py
	$(BIN)/python benchmarks/quantized.py
	$(BIN)/python benchmarks/generation.py
	$(BIN)/python benchmarks/pytorch.py
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/placement.py
	$(BIN)/python benchmarks/profiling.py
	$(BIN)/python benchmarks/browser.py
	$(BIN)/python benchmarks/lessons.py

$(BIN)/pip:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Tensorglass needs Python 3.11 or later, but $(PYTHON) says: $$("$(PYTHON)" -V 2>&1)"; \
		echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	"$(PYTHON)" -m venv .venv

.venv/installed: $(PACKAGE) | $(BIN)/pip
	$(BIN)/python -m pip install --editable .
	touch $@

# The tests and benchmarks pin torch. The package's users may have another version, or none.
.venv/installed-dev: $(PACKAGE) | $(BIN)/pip
	$(BIN)/python -m pip install --editable ".[dev]" torch==2.13.0
	touch $@ .venv/installed

%/node_modules/.package-lock.json: %/package-lock.json | .venv/installed-dev
	cd $* && $(NPM) ci --ignore-scripts --no-audit --no-fund
