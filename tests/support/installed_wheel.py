"""A plugin for `make test-wheel`, whose environment has the wheel but not the other frameworks.

They are large, and are slow to follow a new Python. The tests that need one are skipped.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

_FRAMEWORKS = {"torch", "transformers", "onnxruntime", "onnxscript"}


def pytest_configure(config):
    found = find_spec("tensorglass")
    if found is None or not Path(found.origin).is_relative_to(sys.prefix):
        raise pytest.UsageError(f"The tests would not import the wheel in {sys.prefix}: {found}")


def skip_for_a_missing_framework(error):
    """The package itself reports a missing extra with an error of its own, which has this cause."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and error.name in _FRAMEWORKS:
            pytest.skip(f"needs {error.name}", allow_module_level=True)
        error = error.__cause__


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            skip_for_a_missing_framework(error)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError as error:
        skip_for_a_missing_framework(error)
        raise


pytest_runtest_setup = pytest_runtest_call
