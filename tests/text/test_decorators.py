# ruff: noqa: F821
# The bodies of decorated functions are IR, whose names Python does not know.

import runpy

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.text.annotations import Out, f32

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_the_ways_to_write_a_type_agree():
    rows = tg.arith.Var("n")

    @tg.graph
    def quoted(x: "f32[n, 3]") -> "f32[n, 3]":
        return relu(x)

    @tg.graph
    def named(x: f32["n", 3]):
        return tg.ops.relu(x)

    @tg.graph
    def symbolic(x: f32[rows, 3]) -> f32[rows, 3]:
        return relu(x)

    module = tg.parse("@graph\ndef main(x: f32[n, 3]):\n    return relu(x)")
    assert all(tg.structural_equal(each, module["main"]) for each in (quoted, named, symbolic))


def test_a_file_with_postponed_annotations(tmp_path):
    path = tmp_path / "my módel.py"
    text = (
        "\ufefffrom __future__ import annotations\r\nimport tensorglass as tg\r\n"
        "@tg.graph(bounds={'n': (1, 4)})\r\ndef main(x: f32[n, 3]):\r\n\treturn exp(x)\r\n"
    )
    path.write_bytes(text.encode())
    main = runpy.run_path(str(path))["main"]
    assert main.bounds[0].highest == 4
    assert str(main.bindings[0].origins[0]) == f"{path}, line 5"


def test_functions_arrays_and_numbers_from_outside():
    weights, gain, shape, width = np.ones((3, 3), np.float32), np.float32(2), [np.int64(-1)], 3

    @tg.kernel
    def scaled(x: f32["n", width], y: Out[f32["n", width]]):
        for i in parallel(n):
            for j in range(width):
                y[i, j] = x[i, j] * gain * shape[0]

    @tg.graph
    def dense(x: "f32[n, width]"):
        return scaled(x @ weights)

    @tg.graph
    def model(x: "f32[n, 3]"):
        return reshape(dense(dense(x)), shape) + gain

    expected = (X @ weights @ weights * 4).ravel() + 2
    weights[:] = 0
    assert [callee.name for callee in model.callees] == ["dense"]
    np.testing.assert_allclose(tg.interpret(model, X), expected)
    module = tg.IRModule([model])
    assert tg.structural_equal(tg.parse(str(model), module.constants), module)


def test_te_kernels_of_one_name_and_te_operators():
    source = tg.te.placeholder(("n", 3))
    plus = tg.te.kernel([source], tg.te.compute(source.shape, lambda i, j: source[i, j] + 1))
    times = tg.te.kernel([source], tg.te.compute(source.shape, lambda i, j: source[i, j] * 3))

    @tg.te.operator
    def upside_down(x):
        return tg.te.compute(x.shape, lambda i, j: x[x.shape[0] - 1 - i, j])

    flip = upside_down

    @tg.graph
    def main(x: "f32[n, 3]"):
        return flip(times(plus(plus(x))))

    np.testing.assert_array_equal(tg.interpret(main, X), ((X + 2) * 3)[::-1])


def test_the_function_is_never_run():
    calls = []

    def spy(x):
        calls.append(x)

    with pytest.raises(tg.DiagnosticError, match="Unknown operator or function spy") as caught:

        @tg.graph
        def main(x: "f32[2]"):
            return spy(x)

    assert calls == []
    span = caught.value.span
    with open(span.source, encoding="utf-8") as file:
        assert file.readlines()[span.line - 1].strip() == span.text.strip() == "return spy(x)"


def test_an_error_in_a_notebook_names_the_cell():
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    try:
        shell.run_cell("import tensorglass as tg", store_history=True)
        cell = "size = 4\n@tg.graph\ndef main(x: 'f32[size, 3]'):\n    return x @ x"
        error = shell.run_cell(cell, store_history=True).error_in_exec
    finally:
        InteractiveShell.clear_instance()
        shell.restore_sys_module_state()
    assert str(error.span) == "cell 2, line 4"
    assert "return x @ x" in str(error)


def test_what_has_no_source_is_refused():
    variables = {}
    exec("def made(x): return x", variables)
    with pytest.raises(tg.Error, match="has not kept the source"):
        tg.graph(variables["made"])
    for wrong in (lambda x: x, "def f(): pass"):
        with pytest.raises(TypeError, match="made with `def`"):
            tg.kernel(wrong)
