"""Building and running in other processes, and all that can go wrong there."""

import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.tuning import (
    doubling,
    is_gone,
    layers,
    matmul,
    naive_matmul,
    wait_until,
    workers_under,
)

import tensorglass as tg
from tensorglass.compiler.tuning.inputs import Inputs, Problem
from tensorglass.workbench.cli import main

Grid = tg.tuning.GridTuner


def outcomes(records):
    ordered = sorted(records, key=lambda record: record.knobs["fault"])
    return {record.knobs["fault"]: record.result.error_no.name for record in ordered}


def test_a_model_is_tuned_and_its_winners_compute_the_same(workers, tmp_path):
    module, reference = layers()
    outcome = tg.tune(module, trials=8, log=tmp_path / "log", **workers)
    logged = tg.tuning.load_records(tmp_path / "log")
    assert len(logged) == 8 + 2 and logged[-2:] == outcome
    assert all(0 < record.cost <= record.default_cost for record in outcome)
    assert len(logged[0].result.costs) == 3 and logged[0].features["vectorized"] > 1
    x = np.random.default_rng(1).standard_normal((13, 56), np.float32)
    run = tg.VirtualMachine(tg.compile(module, records=outcome))["main"]
    np.testing.assert_allclose(run(x), reference(x), atol=1e-6)


def test_a_candidate_with_other_panels_gets_its_weights_packed_to_match(workers):
    task = tg.tuning.extract_tasks(layers()[0])[0]
    [built] = workers["builder"].build(task, [{"vectors": 3}])
    misled = replace(built, panels=replace(built.panels, columns=built.panels.columns - 1))
    results = [result.error_no.name for _, result in workers["runner"].run(task, [built, misled])]
    assert results == ["NO_ERROR", "WRONG_ANSWER"]


def test_each_fault_costs_one_trial(workers, faulty):
    expected = {
        "a_good_one": "NO_ERROR",
        "forgets": "WRONG_ANSWER",  # straight after one that left the right answer in memory
        "build_crashes": "COMPILE_HOST",
        "build_raises": "COMPILE_HOST",
        "rejected": "INSTANTIATION_ERROR",
        "run_crashes": "RUNTIME_DEVICE",
        "typo": "UNKNOWN_ERROR",
        "wrong": "WRONG_ANSWER",
        "the_last": "NO_ERROR",
    }
    tuner = Grid(doubling.task(*expected, target=faulty))
    records = tuner.tune(20, **workers)
    assert outcomes(records) == expected and not tuner.best.result.error_no
    messages = {record.knobs["fault"]: record.result.message for record in records}
    assert "SIGABRT" in messages["run_crashes"] and "tiel" in messages["typo"]


@pytest.mark.parametrize(
    ("part", "fault", "code"),
    [("builder", "build_hangs", "BUILD_TIMEOUT"), ("runner", "run_hangs", "RUN_TIMEOUT")],
)
def test_a_hang_is_a_timeout_and_all_failures_are_summed_up(
    workers, faulty, monkeypatch, part, fault, code
):
    with monkeypatch.context() as patch:
        patch.setattr(workers[part], "timeout", 0.3)
        with pytest.warns(tg.tuning.TuningWarning, match=f"trials of .* failed.\n  1 {code}"):
            Grid(doubling.task(fault, target=faulty)).tune(1, **workers)
    assert not Grid(doubling.task("fine", target=faulty)).tune(1, **workers)[0].result.error_no


def test_a_reference_of_the_users_is_what_counts(workers):
    def error_with(reference):
        task = matmul.task(8, 8, 8, reference=reference)
        [built] = workers["builder"].build(task, [{}])
        return next(workers["runner"].run(task, [built]))[1].error_no.name

    assert error_with(lambda a, b: a @ b) == "NO_ERROR"
    assert error_with(lambda a, b: a @ b * 1.001) == "WRONG_ANSWER"
    assert error_with(lambda a, b: 1 / 0) == "UNKNOWN_ERROR"


def test_workers_inherit_the_context_and_the_builder_overrides_its_config(workers, monkeypatch):
    class Counter:
        passes = 0

        def run_before_pass(self, *arguments):
            self.passes += 1

    @tg.passes.kernel_pass
    def Tell(kernel, context):
        seen = context.opt_level, context.disabled, context.config["verify_each"]
        raise ValueError(f"{seen} {context.instruments[0].passes > 0}")

    counter, builder = Counter(), workers["builder"]
    monkeypatch.setattr(builder, "config", {"verify_each": True})
    config = {"add_lower_pass": [(1, Tell)], "verify_each": False}
    with tg.PassContext(
        1, disabled=["UnrollLoops"], config=config, instruments=[counter]
    ) as context:
        [result] = builder.build(matmul.task(4, 4, 4), [{}])
    assert "(1, ('UnrollLoops',), True) True" in result.message
    assert counter.passes == 0 and not context.config["verify_each"]

    counter.lock = threading.Lock()
    with tg.PassContext(instruments=[counter]), pytest.raises(tg.Error, match="Counter cannot be"):
        Grid(matmul.task(4, 4, 4)).tune(1, **workers)


def test_a_template_from_a_cell_may_define_a_kernel(workers):
    from IPython.core.compilerop import CachingCompiler

    cell = """
@tg.tuning.template
def copy(knobs):
    @tg.kernel
    def plain(x: "f32[8]", y: "Out[f32[8]]"):
        for i in range(8):
            y[i] = x[i]

    return tg.Schedule(plain).split("i", knobs.define_knob("width", [2, 4]))
"""
    exec(compile(cell, CachingCompiler().cache(cell), "exec"), names := {"tg": tg})
    records = Grid(names["copy"].task()).tune(2, **workers)
    assert [record.result.message for record in records] == ["", ""]


def test_a_gpu_limit_rejects_a_config_with_no_gpu(workers):
    @tg.tuning.template
    def threads(knobs):
        schedule = naive_matmul(2048, 2, 2).split("i", knobs.define_knob("threads", [64, 2048]))
        return schedule.bind("i_outer", "block_x").bind("i_inner", "thread_x")

    task = threads.task(target="cuda -arch=sm_90")
    built, refused = workers["builder"].build(task, list(task.space))
    assert built.executable and refused.error_no.name == "INSTANTIATION_ERROR"
    assert "2,048 threads" in refused.message and "1,024" in refused.message


def test_the_simulators_times_are_never_a_gpus(workers):
    module = tg.parse("@graph\ndef main(x: f32[4, 64]):\n    return sum(x, axes=(1,))")
    [record] = outcome = tg.tune(module, "gpusim", 2, "grid", None, **workers)
    assert record.is_simulated and "say nothing of a GPU's speed" in outcome.table()
    with pytest.warns(tg.tuning.TuningWarning, match="no tuning record of .* on sm_80"):
        tg.lower(module, "cuda", records=outcome)


def test_weights_are_as_cold_as_the_model_leaves_them():
    def addresses(model_bytes):
        problem = Problem(naive_matmul(4, 64, 64).kernel, {}, None, (1,), model_bytes)
        inputs = Inputs(problem, is_checked=False)
        calls = inputs.with_cold_weights(inputs.arrays)
        columns = zip(*(next(calls) for _ in range(30)), strict=True)
        return [len({array.ctypes.data for array in column}) for column in columns]

    assert (addresses(10 * 64 * 64 * 4), addresses(64 * 64 * 4)) == ([1, 10], [1, 1])


SCRIPT = """
import tensorglass as tg
from support.tuning import doubling, register_faulty
task = doubling.task("first", "second", "third", "run_hangs", target=register_faulty())
builder, runner = tg.tuning.Builder(timeout=120, processes=1), tg.tuning.Runner(timeout=500)
log = tg.tuning.log_to_file("log")
tg.tuning.GridTuner(task, batch_size=2).tune(4, None, [log], builder=builder, runner=runner)
"""


@pytest.mark.parametrize(("how", "kept"), [(signal.SIGINT, 3), (signal.SIGKILL, 2)])
def test_an_interrupt_or_a_kill_leaves_no_worker_and_keeps_the_log(tmp_path, how, kept):
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path, "HANGING_MARK": str(tmp_path / "hanging")}
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", listening + SCRIPT]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL) as run:
        try:
            wait_until((tmp_path / "hanging").exists)
            children = workers_under(run.pid)
            run.send_signal(how)
            run.wait(120)
        finally:
            run.kill()
    assert len(children) == 2
    wait_until(lambda: all(map(is_gone, children)))
    assert len(tg.tuning.load_records(tmp_path / "log")) == kept


def test_the_command_writes_a_log_and_ends_its_workers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("sum.tgir").write_text("@graph\ndef main(x: f32[4, 64]):\n    return sum(x, axes=(1,))\n")
    before = workers_under(os.getpid())
    assert main(["tune", "sum.tgir", "--trials", "1", "--tuner", "grid", "--threads", "1"]) == 0
    assert "the default stays" in capsys.readouterr().out
    assert len(tg.tuning.load_records("tuning.jsonl")) == 2
    assert workers_under(os.getpid()) == before
    assert main(["run", "sum.tgir", "--records", "tuning.jsonl"]) == 0
    assert "warning" not in capsys.readouterr().err
    assert main(["tune", "sum.tgir", "--log", "sum.tgir"]) == 1
