from dataclasses import replace

import numpy as np
import pytest
from support import wrong_passes
from support.wrong_passes import DropsRelu, HatesPools, ReluIsAbs, SkipsLastRow

import tensorglass as tg
from tensorglass import ops, passes
from tensorglass.compiler.codegen.approximations import APPROXIMATIONS
from tensorglass.compiler.driver import tracing
from tensorglass.compiler.driver.checking import reduction, stages
from tensorglass.compiler.ir.graph import FunctionRef
from tensorglass.compiler.ir.loops import Store, map_statements


@pytest.fixture(scope="module")
def trace():
    return tg.trace(tg.examples.stroke_classifier())


def program(params, *lines):
    return tg.parse(f"@graph\ndef main({params}):\n" + "".join(f"    {each}\n" for each in lines))


def operators(module):
    return [binding.op.name for binding in module["main"].bindings]


def rule(name, before, after):
    return passes.graph_pass(name=name)(
        lambda function: passes.rewrite(function, [passes.Rule(name, before, after)], once=True)
    )


def reproduce(trace):
    exec(trace.last_blame.reproducer, {**vars(wrong_passes), "trace": trace})


def test_a_correct_pipeline_is_cleared(trace):
    blame = trace.blame()
    assert (blame.name, blame.module, blame.reproducer) == (None, None, "")
    assert [verdict.name for verdict in blame.verdicts] == [step.name for step in trace.steps]
    for verdict, step in zip(blame.verdicts[:-1], trace.steps, strict=False):
        is_same = step.before.functions == step.after.functions
        assert verdict.outcome == ("unchanged" if is_same else "agrees")
    assert blame.verdicts[-1].detail == "native code"
    assert "No pass changes the result" in str(blame)


def test_a_wrong_rule_is_reduced_to_one_element(trace, monkeypatch):
    branch = trace.inserting(ReluIsAbs, "FoldConstant")
    started = []
    monkeypatch.setattr(tracing, "watchers", [started.append])
    blame = branch.blame()
    assert branch.steps[blame.step].name == blame.name == "ReluIsAbs"
    assert operators(blame.module) == ["relu"] and not blame.module.constants
    [x] = blame.inputs
    assert x.size == 1 and x.min() < 0
    np.testing.assert_array_equal(blame.trial.expected[0], np.maximum(x, 0))
    np.testing.assert_array_equal(blame.trial.actual[0], np.abs(x))
    assert [each.rule for each in blame.trial.rewrites] == ["relu-is-abs"]
    assert "relu(scaled)" in blame.module["main"].bindings[0].origins[0].text
    assert not started  # trials are not compilations, so they do not fill the side panel
    with pytest.raises(AssertionError, match="Mismatched"):
        reproduce(branch)
    exec(blame.reproducer, {"ReluIsAbs": lambda module: module})  # mended, it passes


def test_cut_values_keep_their_real_values():
    x = passes.wildcard("x")
    wrong = rule("NoClip", ops.minimum(x, 1000), x)
    source = program("x: f32[3]", "a = multiply(x, 500.0)", "b = minimum(a, 1000.0)", "return b")
    branch = tg.trace(source).inserting(wrong, None)
    assert branch.blame(np.float32([1, 0, -1])).name is None
    blame = branch.blame(x=np.float32([3, 1, 0]))
    assert operators(blame.module) == ["minimum"]
    assert blame.inputs[0].tolist() == [1500]


def test_a_fault_between_distant_bindings_needs_both():
    @passes.graph_pass
    def MergesSums(function):
        sums = [binding for binding in function.bindings if binding.op is ops.sum]
        return passes.rewrite_bindings(
            function, lambda each, graph: sums[0].result if each in sums[1:] else None
        )

    chain = [f"t{i + 1} = tanh(t{i})" for i in range(300)]
    lines = ["a = sum(t0, axes=(0,))", *chain, "b = sum(t300, axes=(1,))", "return a, b"]
    blame = tg.trace(program("t0: f32[6, 6]", *lines)).inserting(MergesSums, None).blame()
    assert operators(blame.module) == ["sum", "sum"]
    assert len(blame.module["main"].results) == 1
    assert all(each.size == 1 for each in blame.inputs) and blame.reduction.trials < 100


@pytest.mark.parametrize("heavy_flops", [stages.HEAVY_FLOPS, 0], ids=["interpreted", "compiled"])
def test_a_pass_over_kernels_keeps_one_kernel_and_its_call(trace, monkeypatch, heavy_flops):
    monkeypatch.setattr(stages, "HEAVY_FLOPS", heavy_flops)
    branch = trace.inserting(SkipsLastRow, "FlattenBuffers")
    blame = branch.blame(tg.examples.stroke_images())
    assert (blame.name, blame.fault.kind) == ("SkipsLastRow", "wrong value")
    [kernel] = blame.module.kernels
    assert operators(blame.module) == [kernel.name] and "kh" in str(kernel)
    with pytest.raises(AssertionError, match="Mismatched"):
        reproduce(branch)


def test_a_kernel_that_is_wrong_only_in_its_second_call():
    @passes.kernel_pass
    def Clamps(kernel):
        def clamp(stmt):
            is_store = isinstance(stmt, Store)
            return (
                replace(stmt, value=tg.arith.apply("min", stmt.value, 50.0)) if is_store else stmt
            )

        return replace(kernel, body=map_statements(kernel.body, clamp))

    with tg.PassContext(disabled=["FuseOps"]):
        trace = tg.trace(program("x: f32[2]", "return exp(exp(x))"))
    branch = trace.inserting(Clamps, "LowerOperators")
    assert len(branch.steps[-1].after.kernels) == 1
    blame = branch.blame(np.float32([2, 2]))
    assert (blame.name, blame.fault.kind) == ("Clamps", "wrong value")
    np.testing.assert_allclose(blame.inputs[0], np.exp(2), rtol=1e-6)


def test_an_error_stays_the_same_error(trace):
    branch = trace.inserting(HatesPools, "FoldConstant")
    blame = branch.blame()
    assert (blame.step, blame.fault.kind) == (len(branch.steps), "raises")
    assert operators(blame.module) == ["max_pool"]
    with pytest.raises(ValueError, match="among 1 bindings"):
        reproduce(branch)


def test_invalid_ir(trace):
    branch = trace.inserting(DropsRelu, None)
    blame = branch.blame()
    assert (blame.name, blame.fault.kind) == ("DropsRelu", "invalid IR")
    assert "relu" in operators(blame.module) and len(operators(blame.module)) <= 2
    with pytest.raises(tg.DiagnosticError, match="used before it is defined"):
        reproduce(branch)


def test_a_wrong_type(trace):
    @passes.graph_pass
    def ReturnsEarly(function):
        return replace(function, results=function.bindings[-1].args[:1] * 2)

    blame = trace.inserting(ReturnsEarly, None).blame()
    assert blame.fault.kind == blame.trial.fault.kind == "wrong type"
    assert len(operators(blame.module)) == 1


def test_a_program_that_fails_when_run():
    table, i = passes.wildcards("table", "i")
    wrong = rule("OffByTen", ops.gather(table, i), ops.gather(table, ops.add(i, 10)))
    source = program("x: f32[4], i: i64[3]", "return exp(gather(tanh(x), i))")
    blame = tg.trace(source).inserting(wrong, None).blame()
    assert blame.fault.kind == "fails when run" and "OutOfRangeError" in blame.fault.message
    assert operators(blame.module) == ["gather"]


def test_wrong_native_code(monkeypatch):
    monkeypatch.setitem(APPROXIMATIONS, "exp", lambda x: x + 1)
    with tg.PassContext(disabled=["FuseOps"]):
        trace = tg.trace(program("x: f32[8]", "return negative(exp(abs(x)))"))
    executable = trace.executable
    blame = trace.blame()
    assert (blame.name, operators(blame.module)) == ("GenerateCode", ["exp_kernel"])
    assert trace.executable is executable
    with pytest.raises(AssertionError, match="Mismatched"):
        reproduce(trace)


def test_a_wrong_memory_plan():
    @passes.module_pass
    def SharesEverything(module):
        planned = passes.PlanMemory(module)["main"]

        def moved(value):
            return replace(value, offset=0) if getattr(value, "offset", None) else value

        bindings = [
            replace(
                each, results=tuple(map(moved, each.results)), args=tuple(map(moved, each.args))
            )
            for each in planned.bindings
        ]
        return module.with_functions([replace(planned, bindings=tuple(bindings))])

    with tg.PassContext(disabled=["FuseOps", "AllowInPlace", "PlanMemory"]):
        trace = tg.trace(program("x: f32[8]", "return negative(tanh(exp(abs(sqrt(abs(x))))))"))
    blame = trace.inserting(SharesEverything, -2).blame()
    assert blame.name == "SharesEverything"
    assert [type(each.op) for each in blame.module["main"].bindings] == [FunctionRef] * 3


def test_the_right_member_of_a_sequential_is_rerun(trace):
    @passes.graph_pass
    class Swaps:
        def __init__(self, old):
            self.old = old

        def transform(self, function):
            x = passes.wildcard("x")
            return passes.rewrite(function, [passes.Rule("swap", self.old(x), ops.abs(x))])

    group = passes.Sequential([Swaps(ops.tanh), Swaps(ops.relu)])
    branch = trace.inserting(group, None)
    assert (branch.blame().step, operators(branch.last_blame.module)) == (1, ["relu"])
    with pytest.raises(AssertionError, match="Mismatched"):
        reproduce(branch)


def test_a_callee_becomes_the_main_function():
    source = tg.parse("""
@graph
def block(x: f32[4]):
    return exp(relu(tanh(x)))

@graph
def main(x: f32[4]):
    return negative(block(x))
""")
    blame = tg.trace(source).inserting(ReluIsAbs, None).blame()
    assert list(blame.module.functions) == ["main"] and operators(blame.module) == ["relu"]


def test_a_size_that_only_a_cut_parameter_gave():
    source = program("x: f32[n]", "both = concat(x, x, axis=0)", "return relu(both)")
    branch = tg.trace(source).inserting(ReluIsAbs, None)
    assert operators(branch.blame().module) == ["relu"]
    with pytest.raises(AssertionError, match="Mismatched"):
        reproduce(branch)


def test_an_edit_of_main_is_blamed_but_not_cut():
    trace = tg.trace(program("x: f32[4]", "return relu(exp(x))"))
    blame = trace.editing(str(program("x: f32[4]", "return relu(tanh(x))")), None).blame()
    assert (blame.name, operators(blame.module)) == ("EditIR", ["exp", "relu"])


def test_the_search_is_bounded(trace, monkeypatch):
    monkeypatch.setattr(reduction, "MOST_TRIALS", 2)
    blame = trace.inserting(HatesPools, None).blame()
    assert blame.reduction.trials <= 3 and blame.reduction.was_cut_short
    assert "max_pool" in operators(blame.module)


def test_an_interruption_keeps_what_was_found(trace, capsys):
    runs = []

    @passes.module_pass
    def Interrupted(module):
        print("running")
        runs.append(module)
        if len(runs) == 3:
            raise KeyboardInterrupt
        return ReluIsAbs(module)

    branch = trace.inserting(Interrupted, None)
    with pytest.raises(KeyboardInterrupt):
        branch.blame()
    assert not branch.last_blame.is_finished and operators(branch.last_blame.module) == ["relu"]
    assert capsys.readouterr().out == "running\n"


X = passes.wildcard("x")


@pytest.mark.parametrize(
    ("params", "result", "before", "after"),
    [
        ("x: i32[8]", "multiply(x, x)", ops.multiply(X, X), X),  # right for 0 and 1
        ("x: f32[64]", "log(min(x, axes=(0,)))", ops.log(X), ops.sqrt(X)),  # NaN for a negative
        ("x: i64[64], y: i64[64]", "abs(divide(y, x))", ops.abs(X), ops.negative(X)),  # no zeros
    ],
)
def test_seeded_inputs_are_valid_and_telling(params, result, before, after):
    branch = tg.trace(program(params, f"return {result}")).inserting(rule("W", before, after), None)
    assert branch.blame().name == "W"


def test_inputs_that_cannot_be_used(trace):
    with pytest.raises(tg.Error, match="images"):
        trace.blame(np.zeros(3))
    with pytest.raises(tg.Error, match=r"trace\.blame\(\*inputs\)"):
        tg.trace(program("x: f32[4]", "return log(subtract(tanh(x), 2.0))")).blame()


def test_code_for_another_processor_is_not_called_right():
    other = "x86-64" if tg.Target().processor.architecture == "aarch64" else "aarch64"
    blame = tg.trace(program("x: f32[4]", "return exp(x)"), f"cpu -arch={other}").blame()
    assert blame.verdicts[-1].outcome == "not run" and "incomplete" in str(blame)
