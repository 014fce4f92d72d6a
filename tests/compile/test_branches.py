"""Branches of a trace: each gives what a whole compilation would, and redoes little."""

import pytest
from support.check_pass import main
from support.native import assert_close, floats, step_named

import tensorglass as tg
from tensorglass import passes
from tensorglass.compiler.codegen import executable
from tensorglass.compiler.driver import build, tracing
from tensorglass.workbench.session.edits import entries_of
from tensorglass.workbench.session.script import to_python

TEXT = main(
    "x: f32[8, 16], w: f32[16, 16]",
    "p = x @ w; y = relu(p); e = softmax(y); f = exp(e); g = exp(e); z = f + g; return z",
)
INPUTS = floats(8, 16), floats(16, 16)


@pytest.fixture
def trace():
    return tg.trace(tg.parse(TEXT))


def run(trace):
    return tg.VirtualMachine(trace.executable, tg.cpu())["main"](*INPUTS)


def names(trace):
    return [step.name for step in trace.steps]


@passes.module_pass
def Explode(module):
    raise RuntimeError("no luck")


def test_leaving_out_is_like_disabling_and_shares_earlier_steps(trace):
    branch = trace.without("FuseOps")
    with tg.PassContext(disabled=["FuseOps"]):
        assert str(branch.steps[-1].after) == str(tg.lower(trace.source))
    shared = names(trace).index("FuseOps")
    assert all(a is b for a, b in zip(trace.steps[:shared], branch.steps, strict=False))
    assert_close(run(branch), run(trace))


def test_forbidding_a_fusion_rebuilds_only_its_kernels(trace, monkeypatch):
    built, generate = [], executable.generate_llvm
    monkeypatch.setattr(
        executable, "generate_llvm", lambda k, cpu: built.append(k.name) or generate(k, cpu)
    )
    branch = trace.forbidding_fusion("p")
    assert sorted(built) == ["matmul_kernel", "relu_kernel"]
    [decision] = [r for r in step_named(branch, "FuseOps").remarks if r.subject == "p"]
    assert (decision.is_taken, "you forbade it" in decision.message) == (False, True)
    scheduled = step_named(branch, "ScheduleKernels").remarks
    assert {r.subject for r in scheduled} == {k.name for k in branch.steps[-1].after.kernels}
    assert_close(run(branch), run(trace))


def test_moving_and_inserting(trace):
    before = names(trace)
    moved = trace.moving("DeadCodeElimination", after="FoldConstant")
    assert names(moved)[:7] == [*before[:3], *before[4:7], before[3]]
    assert names(moved.moving("DeadCodeElimination", after=2)) == before
    assert names(trace.inserting(passes.FoldShapes, after=None)) == ["FoldShapes", *before]


def test_an_edit_reruns_what_follows_and_keeps_origins(trace):
    step = step_named(trace, "FuseOps")
    text = str(step.after["fused_matmul_relu"]).replace("= relu(", "= abs(")
    branch = trace.editing(text, after="FuseOps")
    assert_close(run(branch), tg.interpret(tg.parse(TEXT.replace("relu", "abs")), *INPUTS))
    assert branch.first_wrong_step(*INPUTS).name == "EditIR"
    assert branch.steps[-1].after["fused_matmul_relu"].origins == step.after.graphs[1].origins


def test_an_edited_kernel_is_checked(trace):
    kernel = step_named(trace, "LowerOperators").after["fused_matmul_relu"]
    branch = trace.editing(str(kernel).replace("x0[i0, k]", "x0[i0, k * 999]"), "LowerOperators")
    with pytest.raises(IndexError):
        run(branch)


def test_a_failure_keeps_the_steps_before_it_and_can_be_taken_out(trace):
    broken = trace.inserting(Explode, after="FuseOps")
    assert (broken.failure.name, names(broken)[-1]) == ("Explode", "FuseOps")
    with pytest.raises(RuntimeError, match="no luck"):
        run(broken)
    assert names(broken.without("Explode")) == names(trace)
    typo = trace.editing(TEXT.replace("relu(", "rleu("), after=0)
    assert (typo.failure.name, typo.failure.error.span.line) == ("EditIR", 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.without("LowerOperators"), "Code generation depends on LowerOperators"),
        (lambda t: t.without("Fuse"), "no step 'Fuse'"),
        (lambda t: t.without(99), "no step 99"),
        (lambda t: t.moving("GenerateCode", after=0), "must come last"),
        (lambda t: t.inserting(Explode, after=-1), "Nothing can follow"),
        (lambda t: t.inserting(print, after=0), "Expected a pass"),
        (lambda t: t.forbidding_fusion("q"), "No value is called 'q'"),
    ],
)
def test_impossible_changes(trace, change, message):
    with pytest.raises(tg.Error, match=message):
        change(trace)


def test_watchers_see_each_step_even_of_a_plain_compile(monkeypatch):
    seen = []
    monkeypatch.setattr(tracing, "watchers", [lambda t: seen.append((len(t.steps), t.is_running))])
    tg.compile(tg.parse(TEXT))
    count = seen[-1][0]
    assert seen == [*((done, True) for done in range(count + 1)), (count, False)]
    with tg.PassContext(config={"add_graph_pass": [("InferType", Explode)]}):
        assert build.attempt(tg.parse(TEXT)).failure.name == "Explode"
        with pytest.raises(RuntimeError):
            tg.compile(tg.parse(TEXT))


def test_each_loop_nest_has_the_origins_of_its_own_operators(trace):
    kernel = step_named(trace, "LowerOperators").after["fused_matmul_relu"]
    assert [[span.line for span in stmt.origins] for stmt in kernel.body] == [[3], [3], [4]]


def test_a_name_leaves_out_every_run_and_an_index_only_one(trace):
    name = "EliminateCommonSubexpr"
    assert names(trace).count(name) == 2
    branch = trace.without(name)
    with tg.PassContext(disabled=[name]):
        disabled = tg.trace(trace.source)
    assert names(branch) == names(disabled)
    assert str(branch.steps[-1].after) == str(disabled.steps[-1].after)
    assert [entry.pass_.info.name for entry in entries_of(branch) if entry.removed_by] == [name] * 2
    once = trace.without(names(trace).index(name))
    assert names(once).count(name) == 1
    assert f"without({names(trace).index(name)})" in to_python(once)


def test_leaving_out_a_member_keeps_the_rest_of_its_group(trace):
    group = passes.Sequential([passes.FoldConstant, passes.FoldShapes], name="Folds")
    grouped = trace.inserting(group, after=None)
    expected = [name for name in names(grouped) if name != "FoldConstant"]
    assert names(grouped.without("FoldConstant")) == expected
