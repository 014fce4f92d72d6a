"""`compile`, `lower` and `trace`, as a user meets them."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.check_pass import main
from support.native import IS_FULL_RUN, TARGETS, assert_close, floats, native, step_named

import tensorglass as tg
from tensorglass import ops, passes
from tensorglass.compiler.codegen.approximations import APPROXIMATIONS
from tensorglass.compiler.diagnostics import progress
from tensorglass.compiler.ir.loops import For, map_statements
from tensorglass.compiler.passes.loops import schedule_kernels
from tensorglass.runtime.core.dtypes import to_numpy

WEIGHTS = {"filters": floats(20, 3, 3, 3), "dense": floats(20, 70), "bias": floats(70)}
NETWORK = """
@graph
def main(image: f32[n, 3, 9, 9]):
    features = relu(conv(image, const("filters"), padding=1))
    pooled = mean(max_pool(features, window=2), (2, 3))
    hidden = gelu(pooled @ const("dense") + const("bias"))
    return softmax(normalize(hidden))
"""
IMAGES = floats(3, 3, 9, 9)


def network():
    return tg.parse(NETWORK, WEIGHTS)


@pytest.fixture(scope="module")
def trace():
    return tg.trace(network())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("level", [0, 1, 2])
def test_one_build_serves_every_batch_size(level, target):
    run = native(network(), target, opt_level=level)
    for batch in (0, 1, 3, 14):
        images = floats(batch, 3, 9, 9)
        assert_close(run(images), tg.interpret(network(), images), tolerance=1e-4)


def test_a_trace_is_the_pipeline_that_compile_runs(trace):
    assert trace.executable.as_text() == tg.compile(network()).as_text()
    assert trace.executable.source("llvm") == tg.compile(network()).source("llvm")
    assert tg.structural_equal(trace.steps[0].before, network())
    assert tg.structural_equal(trace.steps[-1].before, tg.lower(network()))
    assert all(a.after is b.before for a, b in zip(trace.steps, trace.steps[1:], strict=False))
    assert trace.first_wrong_step(IMAGES) is None


def test_every_stage_reads_back_and_compiles_again(trace, capsys):
    expected = tg.interpret(network(), IMAGES)
    for number, step in enumerate(s for s in trace.steps if s.after is not s.before):
        module = tg.parse(str(step.after), step.after.constants)
        assert tg.structural_equal(module, step.after), step.name
        if IS_FULL_RUN or number % 3 == 0:
            assert_close(native(module)(IMAGES), expected, tolerance=1e-4)
    assert capsys.readouterr().err == ""


def test_origins_reach_every_call_and_statement(trace):
    lowered = trace.steps[-1].after
    lines = {span.line for call in lowered["main"].bindings for span in call.origins}
    assert lines == {4, 5, 6, 7}

    def require_origins(stmt):
        assert stmt.origins, stmt
        return stmt

    for kernel in lowered.kernels:
        map_statements(kernel.body, require_origins)


def test_a_trace_copies_no_weights(trace):
    for name in ("dense", "dense.packed"):
        held = [s.after.constants[name] for s in trace.steps if name in s.after.constants]
        assert len(held) > 5
        assert all(np.shares_memory(array, held[0]) for array in held)
    assert any(np.shares_memory(array, held[0]) for array in trace.executable.constants)


def optional_passes():
    everything = (getattr(passes, name) for name in passes.__all__)
    infos = (getattr(each, "info", None) for each in everything)
    return [info.name for info in infos if info and not info.is_essential]


@pytest.mark.parametrize("name", optional_passes())
def test_any_optimisation_can_be_disabled(name):
    run = native(network(), disabled=[name])
    assert_close(run(IMAGES), tg.interpret(network(), IMAGES), tolerance=1e-4)


@pytest.mark.parametrize("name", ["Decompose", "LowerOperators", "InsertChecks", "GenerateCode"])
def test_a_step_that_code_generation_needs_cannot(name):
    with pytest.raises(tg.Error, match=name), tg.PassContext(disabled=[name]):
        tg.compile(network())


def test_lowering_phases_see_what_the_manual_says(trace):
    seen = {}

    def observer(phase):
        @passes.module_pass(name=f"Observe{phase}")
        def observe(module):
            seen[phase] = str(module)
            return module

        return phase, observe

    with tg.PassContext(config={"add_lower_pass": [observer(phase) for phase in (7, 2, 0, 1)]}):
        executable = tg.compile(network())
    marks = [".flat[", "vectorized(", "unrolled(", "ramp(", '"register"']
    assert {phase: [mark in text for mark in marks] for phase, text in seen.items()} == {
        0: [False, True, True, False, False],
        1: [True, True, True, False, False],
        2: [True, False, False, True, True],
        7: [True, False, False, True, True],
    }
    assert list(seen) == [0, 1, 2, 7]
    assert executable.source("llvm") == trace.executable.source("llvm")


@passes.graph_pass
def ForgetRelu(function):
    x = passes.wildcard("x")
    return passes.rewrite(function, [passes.Rule("forget-relu", ops.relu(x), ops.abs(x))])


@passes.kernel_pass
def StopEarly(kernel):
    def shorten(stmt):
        is_sum = isinstance(stmt, For) and stmt.var.name == "kh"
        return replace(stmt, extent=stmt.extent - 1) if is_sum else stmt

    return replace(kernel, body=map_statements(kernel.body, shorten))


@pytest.mark.parametrize(
    "config",
    [{"add_graph_pass": [("FoldConstant", ForgetRelu)]}, {"add_lower_pass": [(1, StopEarly)]}],
)
def test_the_first_wrong_step_is_found(config):
    [[(_, culprit)]] = config.values()
    with tg.PassContext(config=config):
        assert tg.trace(network()).first_wrong_step(image=IMAGES).name == culprit.info.name


def test_wrong_native_code_is_blamed_on_code_generation(monkeypatch):
    monkeypatch.setitem(APPROXIMATIONS, "exp", lambda x: x + 1)
    trace = tg.trace(tg.parse(main("x: f32[4]", "return exp(x)")))
    assert trace.first_wrong_step(floats(4)).name == "GenerateCode"


def test_bad_inputs_are_the_callers_error_not_a_steps(trace):
    with pytest.raises(tg.Error, match="image"):
        trace.first_wrong_step(floats(3))


def test_a_saved_executable_runs_without_the_compiler(trace, tmp_path):
    trace.executable.save(tmp_path / "réseau 1.tgx")
    np.save(tmp_path / "images.npy", IMAGES)
    script = """
import sys, numpy as np, tensorglass as tg
vm = tg.VirtualMachine(tg.load("réseau 1.tgx"), tg.cpu())
np.save("result.npy", vm["main"](np.load("images.npy")))
print([name for name in sys.modules if name.startswith(("tensorglass.compiler", "onnx", "IPy"))])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"[]"
    assert_close(np.load(tmp_path / "result.npy"), tg.interpret(network(), IMAGES), 1e-4)


def test_compiling_imports_no_notebook_or_framework():
    script = """
import sys, tensorglass as tg
tg.compile(tg.parse("@graph\\ndef main(x: f32[4]):\\n  return exp(x)"))
print({"IPython", "ipywidgets", "matplotlib", "torch", "onnx"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"


def test_results_that_need_no_kernel_are_fresh_copies():
    body = "return x, reshape(x, (2, 2)), f32([1.0, 2.0]), shape_of(x)"
    run, x = native(main("x: f32[4]", body)), floats(4)
    results = run(x)
    assert_close(results, (x, x.reshape(2, 2), np.float32([1, 2]), np.int64([4])))
    assert not any(np.shares_memory(result, x) for result in results)
    results[2][:] = 0
    assert run(x)[2].tolist() == [1, 2]


def test_every_uncalled_function_is_an_entry_point():
    text = main("x: f32[n]", "return twice(x)") + "".join(
        f"@graph\ndef {name}(x: f32[n]):\n  return x * {factor}\n"
        for name, factor in (("twice", 2.0), ("thrice", 3.0))
    )
    vm, x = tg.VirtualMachine(tg.compile(tg.parse(text)), tg.cpu()), floats(5)
    assert_close((vm["main"](x), vm["thrice"](x)), (x * 2, x * 3))


def test_a_size_can_come_from_the_data():
    tg.register_func("test.positives", lambda x: x[x > 0], override=True)
    body = 'kept = call_external(x, name="test.positives", type=f32[m]); return softmax(kept)'
    x = floats(50)
    assert_close(native(main("x: f32[n]", body))(x), np.exp(x[x > 0]) / np.exp(x[x > 0]).sum())
    with pytest.raises(tg.Error, match="must have size n = 50"):
        native(main("x: f32[n]", body.replace("[m]", "[n]")))(x)
    tg.remove_global_func("test.positives")


def test_the_profile_counts_useful_operations_only():
    executable = tg.compile(tg.parse(main("a: f32[n, 9], b: f32[9, 70]", "return a @ b")))
    profile = tg.VirtualMachine(executable, tg.cpu()).profile("main", floats(7, 9), floats(9, 70))
    assert [row.flops for row in profile.rows if row.kind == "kernel"] == [2 * 7 * 9 * 70]


@pytest.mark.parametrize(
    ("target", "instruction"),
    [("x86-64-v4", r"vfmadd\d+ps.*zmm"), ("x86-64-v3", r"vfmadd\d+ps.*ymm"), ("aarch64", "fmla")],
)
def test_the_register_tile_uses_the_targets_vectors(target, instruction):
    module = tg.parse(main("a: f32[12, 64], b: f32[64, 64]", "return a @ b"))
    assembly = tg.compile(module, f"cpu -arch={target}").source("asm")
    assert len(re.findall(instruction, assembly)) >= 12


@pytest.mark.parametrize("target", ["gpu", "cpu -arch=z80", "", 3])
def test_unknown_targets(target):
    with pytest.raises(tg.Error, match='"cpu"'):
        tg.compile(network(), target)


@pytest.mark.parametrize("program", ["model.onnx", None, tg.IRModule()])
def test_things_that_are_not_programs(program):
    with pytest.raises(tg.Error, match="graph function"):
        tg.compile(program)


def test_a_long_compilation_shows_progress_in_a_terminal(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("TENSORGLASS_CACHE", str(tmp_path))  # or there is nothing left to build
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    tg.compile(network())
    shown = capsys.readouterr().err
    assert "Compiling: FuseOps" in shown
    assert "Compiling: building kernel 2 of" in shown
    assert shown.endswith("\r\x1b[K")


def test_the_schedule_in_a_remark_replays_as_python(trace):
    step = step_named(trace, "ScheduleKernels")
    remarks = [remark for remark in step.remarks if remark.topic == "schedule"]
    for kernel, remark in zip(step.before.kernels, remarks, strict=True):
        calls = remark.message.split(": ", 1)[1]
        schedule = eval(calls, {"Schedule": tg.Schedule, kernel.name: kernel})
        assert schedule.kernel == step.after[kernel.name]


@pytest.mark.parametrize("groups", [1, 2, 8, 48])
def test_convolutions_get_a_register_tile_whatever_their_groups(groups):
    text = main("x: f32[1, 48, 9, 9]", f'return conv(x, const("w"), padding=1, groups={groups})')
    module, x = tg.parse(text, {"w": floats(48, 48 // groups, 3, 3)}), floats(1, 48, 9, 9)
    trace = tg.trace(module)
    assert any("a register tile" in r.message for r in step_named(trace, "ScheduleKernels").remarks)
    assert_close(native(module)(x), tg.interpret(module, x))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["f32", "f64", "i8", "bool"])
@pytest.mark.parametrize("shape", ["2, 32, 48", "2, 19, 37", "a, b, c"])
def test_transposes_turn_tiles_over_in_registers(shape, dtype, target):
    module = tg.parse(main(f"x: {dtype}[{shape}]", "return transpose(x, (0, 2, 1))"))
    executable = tg.compile(module, target)
    assert "masked.gather" not in executable.source("llvm")
    sizes = (2, 32, 48) if "48" in shape else (2, 19, 37)
    x = (floats(*sizes) * 3).astype(np.int8).astype(to_numpy(dtype))
    assert_close(tg.VirtualMachine(executable, tg.cpu())["main"](x), x.transpose(0, 2, 1))


def test_a_warm_compilation_schedules_nothing_and_gives_the_same(trace, monkeypatch):
    tg.compile(network())
    monkeypatch.setattr(schedule_kernels, "default_schedule", None)  # calling it would raise
    warm = tg.compile(network())
    assert (warm.as_text(), warm.kernels) == (trace.executable.as_text(), trace.executable.kernels)
    with pytest.raises(TypeError), tg.PassContext(disabled=["UnrollLoops"]):
        tg.compile(network())


def test_a_size_that_a_kernel_turns_out_not_to_need():
    text = (
        main("x: f32[4]", "return copy(x, unused=3)")
        + """
@kernel
def copy(x: f32[4], y: Out[f32[4]], *, unused: index):
    for i in range(4):
        y[i + unused - unused] = x[i]
"""
    )
    assert_close(native(text)(floats(4)), floats(4))
