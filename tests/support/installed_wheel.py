"""A plugin for `make test-wheel`, whose environment has the wheel but not the other frameworks.

They are large, and are slow to follow a new Python. The tests that need one are skipped.
"""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# Sought in an error's text, since the import may have failed in a notebook or in another process.
_MISSING = re.compile(
    "No module named '(torch|transformers|onnxruntime|onnxscript)'|PyTorch is not installed"
)


def pytest_configure(config):
    found = find_spec("tensorglass")
    if found is None or not Path(found.origin).is_relative_to(sys.prefix):
        raise pytest.UsageError(f"The tests would not import the wheel in {sys.prefix}: {found}")


def skip_for_a_missing_framework(error):
    if missing := _MISSING.search(str(error)):
        pytest.skip(missing[0], allow_module_level=True)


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
    except Exception as error:
        skip_for_a_missing_framework(error)
        raise


pytest_runtest_setup = pytest_runtest_call
