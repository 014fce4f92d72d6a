"""TENSORGLASS_BACKTRACE, in scripts and in IPython."""

import os
import subprocess
import sys

import pytest

import tensorglass as tg
from tensorglass.compiler.diagnostics.backtrace import render_uncaught

MISTAKE = """
import tensorglass as tg
tg.parse('''
@graph
def main(x: f32[2, 3]):
    return matmul(x, x)
''')
"""


def run(code, folder):
    environment = {k: v for k, v in os.environ.items() if k != "TENSORGLASS_BACKTRACE"}
    environment["IPYTHONDIR"] = str(folder)
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("in_ipython", [False, True])
@pytest.mark.parametrize("setting", [None, "1", "yes"])
def test_an_uncaught_diagnostic(tmp_path, setting, in_ipython):
    # The variable is set after the import, since it is read only when the error is displayed.
    code = "import os, tensorglass; tensorglass.DiagnosticError\n"
    code += f"os.environ['TENSORGLASS_BACKTRACE'] = {setting!r}\n" if setting else ""
    code += MISTAKE
    if in_ipython:
        code = (
            f"from IPython import InteractiveShell; InteractiveShell.instance().run_cell({code!r})"
        )
    finished = run(code, tmp_path)
    shown = finished.stdout + finished.stderr
    assert finished.returncode == (0 if in_ipython else 1)
    assert "matmul cannot match 3 columns" in shown and "return matmul(x, x)" in shown
    assert ("parser.py" in shown) == (setting == "1")
    assert ("Set TENSORGLASS_BACKTRACE=1" in shown) == (setting is None)
    complaint = "ValueError: TENSORGLASS_BACKTRACE is 'yes', but must be 0 or 1."
    assert (complaint in shown) == (setting == "yes")


def test_other_exceptions_reach_the_previous_handler_and_ipython_is_not_imported(tmp_path):
    code = """
import sys
sys.excepthook = lambda kind, error, frames: print("mine", repr(error), "IPython" in sys.modules)
import tensorglass as tg
tg.DiagnosticError
raise KeyError(1)
"""
    assert run(code, tmp_path).stdout == "mine KeyError(1) False\n"


def test_under_pytest_the_backtrace_is_shown(monkeypatch):
    monkeypatch.setenv("TENSORGLASS_BACKTRACE", "0")
    with pytest.raises(tg.DiagnosticError) as caught:
        exec(MISTAKE)
    assert any("parser.py" in line for line in render_uncaught(caught.value))
