"""One program with a branch, a loop and two devices, through features that each work alone."""

import numpy as np
import pytest
from support.native import assert_close, floats
from support.pools import Guarded, softmax
from support.tuning import record_of

import tensorglass as tg
from tensorglass.compiler.driver.pipeline import lowering_passes

WEIGHTS = floats(16, 16) / 4
TEXT = """
@graph
def repeat(times: i64, x: f32[n, 16]) -> f32[n, 16]:
    return x if times == 0 else repeat(times - 1, softmax(x @ const("w")))

@graph(bounds={n: (0, 9)})
def main(x: f32[n, 16], is_looping: bool):
    far = on(softmax(x @ const("w")), "cpu:1")
    kept = on(softmax(far + x), "HOME")
    looped = repeat(2, kept) if is_looping else kept
    return softmax(softmax(x * 2.0)) + looped, reshape(x, (n * 16,))
"""


def program(home="cpu"):
    return tg.parse(TEXT.replace("HOME", f"{home}:0"), {"w": WEIGHTS})


def expected(x, is_looping):
    looped = softmax(softmax(x @ WEIGHTS) + x)
    for _ in range(2 * is_looping):
        looped = softmax(looped @ WEIGHTS)
    return softmax(softmax(x * 2)) + looped, x.ravel().copy()


@pytest.mark.parametrize("target", ["cpu", "gpusim"])
def test_a_saved_executable_with_records_and_external_pools(target, tmp_path):
    tasks = tg.tuning.extract_tasks(program(target), target, sizes={"n": 4})
    records = [record_of(task, **task.space[min(1, len(task.space) - 1)]) for task in tasks]
    devices = dict.fromkeys([f"{target}:0", "cpu:0", "cpu:1"])
    pools = [
        kind([tg.PoolInfo(f"{name} {each}", device=each, external=True) for each in devices])
        for name, kind in [("ram", tg.WorkspaceMemoryPools), ("rom", tg.ConstantMemoryPools)]
    ]
    tg.compile(program(target), target, pools, records).save(tmp_path / "model.tgx")
    run = Guarded(tg.load(tmp_path / "model.tgx"))
    for rows, is_looping in [(9, True), (2, False), (9, False)]:
        x = floats(rows, 16)
        assert_close(run(x, np.array(is_looping)), expected(x, is_looping))
    kernels = [row for row in run.vm.profile("main", x, True).rows if row.kind == "kernel"]
    assert {row.device.split()[0] for row in kernels} == {f"{target}:0", "cpu:1"}
    assert_close(run.vm.debug("main", x, True).run().result, expected(x, True))
    run.check_guards()


def test_a_result_that_is_only_a_view_shows_the_input_of_its_own_call():
    text = "@graph\ndef main(x: f32[2, 3], flag: bool):\n    return reshape(x, (6,)), flag"
    run, x = tg.VirtualMachine(tg.compile(tg.parse(text)))["main"], np.zeros((2, 3), np.float32)
    results = []
    for turn in range(4):  # interpreted, recorded, and replayed
        x[...] = turn
        results.append(run(x, np.array(turn % 2 == 1)))
    assert [(flat.tolist(), flag.item()) for flat, flag in results] == [
        ([turn] * 6, turn % 2 == 1) for turn in range(4)
    ]


def test_every_pass_may_run_twice_directly_or_in_a_sequential():
    module, x = program(), floats(5, 16)
    for each in lowering_passes("cpu"):
        before = str(module)
        twice = each(each(module))
        assert tg.structural_equal(tg.passes.Sequential([each, each])(module), twice), each
        assert str(module) == before, each
        module = twice
    executable = tg.compile(module)
    assert_close(
        tg.VirtualMachine(executable, executable.devices)["main"](x, True), expected(x, True)
    )
