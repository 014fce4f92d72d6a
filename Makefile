# Needs only Python. Everything else, Node included, is installed into .venv.
# The tests run on x86-64 Linux: all of them on Python 3.11, and those of test-wheel on 3.15 too.

PYTHON ?= python3
BIN := .venv/bin
NPM := PATH="$(CURDIR)/$(BIN):$$PATH" npm
NPM_PROJECTS := workbench/ui workbench/labextension
NPM_CHECKS := $(NPM_PROJECTS:workbench/%=check-%)
# Installing the package also builds the views and the JupyterLab extension.
PACKAGE := pyproject.toml workbench/hatch_build.py workbench/ui/bundle.mjs \
	$(NPM_PROJECTS:=/package-lock.json) $(shell find $(NPM_PROJECTS:=/src) 2>/dev/null)

WHEEL_PYTHON ?= python3.15
WHEEL_BIN := .venv/wheel/bin
# What leans most on Python itself: its syntax trees, frames, pickles, processes and C interface.
WHEEL_TESTS ?= tests/text tests/te tests/diagnostics tests/passes/test_infrastructure.py \
	tests/compile/test_features_together.py tests/onnx_import/test_graphs.py \
	tests/sessions/test_threads_and_forks.py \
	tests/runtime/test_executable.py tests/runtime/test_native.py tests/runtime/test_vm.py \
	tests/tuning/test_workers.py tests/course/test_exercises.py tests/workbench/test_cli.py \
	tests/workbench/test_magics.py tests/workbench/test_whatif_script.py

.PHONY: help lab test test-full test-wheel check check-python $(NPM_CHECKS) student benchmark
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
	@echo "make test-wheel install the wheel for WHEEL_PYTHON, and run some tests against it"
	@echo "                (with WHEEL_TESTS=tests, all that need no PyTorch or ONNX Runtime)"
	@echo "make check      run only the linters and type checkers"
	@echo "make student    generate notebooks/student from notebooks/source"
	@echo "make benchmark  measure every figure of docs/performance.md"

lab: .venv/installed
	$(BIN)/tensorglass lab $(ARGS)

test: check
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-full: export TENSORGLASS_TEST_FULL = 1
test-full: test

# Installing into .venv has built the front end, so the hook that does that is left out.
test-wheel: .venv/installed
	"$(WHEEL_PYTHON)" -m venv --clear .venv/wheel
	HATCH_BUILD_NO_HOOKS=1 $(WHEEL_BIN)/python -m pip install --quiet --only-binary :all: \
		".[course,tune]" hypothesis playwright pytest pytest-xdist threadpoolctl
	PYTHONPATH= $(WHEEL_BIN)/pytest -p support.installed_wheel -p no:cacheprovider \
		--ignore tests/packaging $(WHEEL_TESTS) $(ARGS)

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
	$(BIN)/python benchmarks/profiler.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/interrupts.py
	$(BIN)/python benchmarks/endurance.py
	$(BIN)/python benchmarks/browser.py
	$(BIN)/python benchmarks/lessons.py

$(BIN)/pip:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Tensorglass needs Python 3.11 or later, but $(PYTHON) says: $$("$(PYTHON)" -V 2>&1)"; \
		echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.11"; \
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
