"""The `%%tensorglass` cell magic, in a real IPython shell."""

from copy import copy

import numpy as np
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import tensorglass as tg

RELU = "@graph\ndef main(x: f32[n, 8]):\n    return relu(x)\n"


@pytest.fixture
def shell(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell(config=config, user_ns={"np": np, "tg": tg})
    shell.extension_manager.load_extension("tensorglass")
    yield shell
    shell.restore_sys_module_state()


def run(shell, cell):
    return shell.run_cell(cell, store_history=True)


def test_the_module_is_bound_and_shown(shell):
    result = run(shell, f"%%tensorglass\n{RELU}").result
    assert result is shell.user_ns["mod"]
    assert tg.structural_equal(result, tg.parse(RELU))
    assert run(shell, f"%%tensorglass other --quiet  # a comment\n{RELU}").result is None
    assert tg.structural_equal(shell.user_ns["other"], result)


def test_a_cell_uses_the_notebooks_arrays_numbers_kernels_and_operators(shell):
    setup = """
w, bias, gain = np.eye(2, dtype="f4") * 2, np.ones(2, "f4"), 10
@tg.kernel
def negated(x: "f32[2]", y: "Out[f32[2]]"):
    for i in range(2):
        y[i] = -x[i]
@tg.te.operator
def flipped_in_a_cell(x):
    return tg.te.compute(x.shape, lambda i: x[1 - i])
"""
    run(shell, setup).raise_error()
    cell = """%%tensorglass
@graph
def main(x: f32[2]):
    return flipped_in_a_cell(negated(x @ w + const("bias"))) * gain
"""
    module = run(shell, cell).result
    assert tg.interpret(module, np.float32([1, 2])).tolist() == [-50, -30]


def test_a_printed_module_reads_back_with_its_constants(shell):
    text = '@graph\ndef main(x: f32[9]):\n    return x + const("fc.bias")'
    shell.user_ns["old"] = old = tg.parse(text, {"fc.bias": np.arange(9, dtype="f4")})
    assert tg.structural_equal(run(shell, f"%%tensorglass -c old\n{old}").result, old)


@pytest.mark.parametrize("blank_lines", [0, 2])
def test_an_error_points_at_the_cells_own_line(shell, blank_lines):
    run(shell, f"%%tensorglass\n{RELU}")
    kept = shell.user_ns["mod"]
    cell = "\n" * blank_lines + "%%tensorglass\n" + RELU.replace("relu", "rleu")
    error = run(shell, cell).error_in_exec
    assert isinstance(error, tg.DiagnosticError)
    assert str(error.span) == f"cell 2, line {4 + blank_lines}"
    assert cell.split("\n")[error.span.line - 1] == error.span.text
    assert shell.user_ns["mod"] is kept


def test_nothing_is_evaluated(shell):
    shell.user_ns["calls"] = calls = []
    cells = [
        f"%%tensorglass\ncalls.append(1)\n{RELU}",
        "%%tensorglass\n" + RELU.replace("relu(x)", "calls.append(1)"),
        f"%%tensorglass {{calls.append(1)}}\n{RELU}",
    ]
    assert not any(run(shell, cell).success for cell in cells)
    assert calls == []


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("for", "cannot name a variable"),
        ("--fast", "unrecognized arguments"),
        ("--target gpu", "Unknown target"),
        ("--target 'cpu", "quotation"),
        ("--constants missing", "neither"),
    ],
)
def test_a_bad_first_line_is_a_usage_error(shell, line, complaint):
    with pytest.raises(UsageError, match=complaint):
        shell.run_cell_magic("tensorglass", line, RELU)


def test_a_cell_with_no_function_is_refused(shell):
    error = run(shell, "%%tensorglass\n# nothing yet\n").error_in_exec
    assert "no function" in error.cause


def test_a_target_opens_the_explorer(shell):
    explorer = shell.run_cell_magic("tensorglass", '--target "cpu -arch=aarch64"', RELU)
    assert explorer.trace.target == tg.Target("cpu -arch=aarch64")
    assert explorer.trace.source is shell.user_ns["mod"]
    explorer.close()


def test_the_profiling_magic_takes_ir_text_and_python(shell):
    run(shell, "x = np.ones((5, 8), 'f')")
    run(shell, f"%%tensorglass_profile -q -i x --seconds 0 --threads 1\n{RELU}").raise_error()
    assert shell.user_ns["profile"].groups()[0].shapes == "f32[5, 8], f32[5, 8]"
    cell = f"vm = tg.VirtualMachine(tg.compile(tg.parse({RELU!r})))\ny = vm['main'](x=x[:2])"
    found = run(shell, f"%%tensorglass_profile other --seconds 0\n{cell}").result
    assert found is shell.user_ns["other"] and found.passes and shell.user_ns["y"].shape == (2, 8)
    assert found.groups()[0].flops == 16
    assert not run(shell, "%%tensorglass_profile --seconds 0\nvm['main'](x)").result.passes
    for line, body in [("", "1 + 1"), ("-i missing", RELU), ("not-a-name", RELU)]:
        with pytest.raises(UsageError):
            shell.run_cell_magic("tensorglass_profile", line, body)


def test_the_profiling_magic_passes_over_traces_that_have_no_code(shell):
    trace = tg.trace(tg.parse(RELU))
    broken, running = trace.editing("not IR", after=None), copy(trace)
    running.is_running = True
    shell.push({"broken": broken, "running": running, "trace": trace})
    cell = "tg.VirtualMachine(trace.executable)['main'](np.ones((5, 8), 'f'))"
    assert shell.run_cell_magic("tensorglass_profile", "--seconds 0", cell).trace is trace
    with pytest.raises(tg.Error, match="not compiled to the end"):
        tg.profile(broken)
