"""Contexts, instruments and added passes, in the real pipeline."""

import io

import numpy as np
import pytest
from support.check_pass import main, parse

import tensorglass as tg
from tensorglass.compiler.passes import Rule, graph_pass, kernel_pass, rewrite, wildcard

MODULE = parse(main("x: f32[32]", "y = sigmoid(x); z = exp(y); return z"))
X = np.linspace(-2, 2, 32, dtype=np.float32)


def run(executable):
    return tg.VirtualMachine(executable, tg.cpu())["main"](X)


def compile_with_a_new_composite(after):
    x = wildcard("x")
    rule = Rule("exp-as-sigmoid", tg.ops.exp(x), tg.ops.sigmoid(x))
    mine = graph_pass(name="Mine")(lambda function: rewrite(function, rule))
    with tg.PassContext(config={"add_graph_pass": [(after, mine)]}):
        return tg.compile(parse(main("x: f32[32]", "return exp(x)")))


def test_an_added_graph_pass_changes_the_compiled_code():
    result = run(compile_with_a_new_composite("FoldConstant"))
    np.testing.assert_allclose(result, 1 / (1 + np.exp(-X)), rtol=1e-5)


def test_a_composite_that_comes_too_late_is_named():
    with pytest.raises(tg.Error, match="sigmoid"):
        compile_with_a_new_composite("Decompose")


def test_lowering_passes_run_at_their_phases():
    pairs = [(n, kernel_pass(name=f"Phase{n}")(lambda kernel: kernel)) for n in (5, 2, 1, 0)]
    with tg.PassContext(config={"add_lower_pass": pairs}):
        names = [step.name for step in tg.trace(MODULE).steps]
    order = ["Phase0", "FlattenBuffers", "Phase1", "VectorizeLoops", "Phase2", "Phase5"]
    assert [name for name in names if name in order] == order


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["InlineFunctions", "Decompose", "GenerateCode"])
def test_disabling_what_code_generation_needs_names_the_step(name):
    with tg.PassContext(disabled=[name]), pytest.raises(tg.Error, match=f"depends on {name}"):
        tg.compile(MODULE)


def test_neither_observers_nor_a_second_build_change_the_result(tmp_path):
    text = str(MODULE)
    plain = tg.compile(MODULE)
    tools = tg.instruments
    observers = [tools.Timing(), tools.Print(file=io.StringIO()), tools.Dump(tmp_path)]
    with tg.PassContext(instruments=observers):
        observed = tg.compile(MODULE)
    assert observed.source("llvm") == plain.source("llvm")
    assert observed.as_text() == plain.as_text()
    assert str(MODULE) == text
