"""The profiling instruments, against counts that are worked out by hand or by brute force."""

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.runtime.executable.work import Nest

profiling = tg.profiling

CHAIN = """
@graph
def main(x: f32[64, 32], w: f32[32, 48]):
    y = on_device(matmul(x, w), device="cpu:1")
    return softmax(add(y, 1.0), axis=-1)
"""
X, W = np.ones((64, 32), "f"), np.ones((32, 48), "f")


def machine(text, threads=1, **constants):
    executable = tg.compile(tg.parse(text, constants))
    return tg.VirtualMachine(executable, executable.devices, threads=threads)


def work_of(vm, *inputs):
    vm.set_instrument(operations := profiling.Operations(vm))
    vm["main"](*inputs)
    [record] = (each for each in operations.records if not each.name.startswith("vm."))
    return record


def test_instruments_combine_with_each_other_and_with_a_function():
    vm, seen = machine(CHAIN), []
    timer, copies, memory = profiling.Timer(), profiling.Copies(), profiling.Allocations(vm)

    def mine(func, symbol, before_run, ret, *args):
        if not before_run:
            seen.append((symbol, symbol.flops))

    vm.set_instrument(profiling.combine(mine, copies, memory, timer))
    np.testing.assert_allclose(vm["main"](X, W), np.full((64, 48), 1 / 48), rtol=1e-6)
    assert [each.name for each in timer.records] == [name for name, _ in seen]
    assert 2 * 64 * 32 * 48 in [flops for _, flops in seen]
    assert [(each.bytes, each.destination) for each in copies.records] == [(64 * 48 * 4, "cpu:0")]
    assert {each.type for each in memory.tensors} == {"f32[64, 48]"}
    assert max(each.allocated_bytes for each in memory.records) >= 2 * 64 * 48 * 4
    with pytest.raises(tg.Error, match="not an instrument"):
        profiling.combine(profiling.Timer)


def test_an_instrument_that_raises_leaves_the_machine_usable():
    vm = machine(CHAIN, threads=2)

    def broken(func, symbol, before_run, *rest):
        if "matmul" in symbol and not before_run:
            raise ZeroDivisionError

    expected = vm["main"](X, W)
    vm.set_instrument(profiling.combine(profiling.ThreadTime(vm), broken))
    with pytest.raises(ZeroDivisionError):
        vm["main"](X, W)
    assert vm.profile("main", X, W).kernels_us > 0
    vm.set_instrument(None)
    np.testing.assert_array_equal(vm["main"](X, W), expected)


TRIANGLE = """
@kernel
def main(x: f32[n], y: Out[f32[n]]):
    for i in range(n):
        y[i] = 0.0
        for k in range(i):
            if k % 3 == 0:
                y[i] = y[i] + x[k] * 2.0
            else:
                y[i] = y[i] - 1.0
"""


def test_executed_operations_follow_extents_and_conditions_also_once_saved(tmp_path):
    machine(TRIANGLE).executable.save(tmp_path / "triangle.tgx")
    vm = tg.VirtualMachine(tg.load(tmp_path / "triangle.tgx"))
    for n in (0, 1, 50):
        record = work_of(vm, np.ones(n, "f"))
        assert record.executed_flops == sum(1 if k % 3 else 2 for i in range(n) for k in range(i))
    assert (record.vector_share, record.bytes) == (0, 2 * 50 * 4)


def test_a_huge_nest_is_counted_from_a_sample():
    n = 50_000
    nest = Nest([["var", 0], ["var", 0]], [["lt", ["var", 2], ["var", 1]]], 1, 1, 0, [])
    assert nest.passes([n]) == pytest.approx(n * n / 2, rel=0.1)


def test_padding_is_executed_but_not_useful():
    text = '@graph\ndef main(x: f32[n, 9]):\n    return matmul(x, const("w"))'
    record = work_of(machine(text, w=np.ones((9, 70), "f")), np.ones((7, 9), "f"))
    assert record.flops == 2 * 7 * 9 * 70
    assert record.flops < record.executed_flops <= 2 * 12 * 9 * 128
    assert record.vector_share > 0.5
    assert record.bytes - record.weight_bytes == 4 * (7 * 9 + 7 * 70)


def test_a_lookup_moves_only_the_rows_that_it_reads():
    vm = machine("@graph\ndef main(table: f32[1000, 64], i: i64[3]):\n    return gather(table, i)")
    record = work_of(vm, np.ones((1000, 64), "f"), np.array([1, 5, 7]))
    assert record.bytes == 2 * 3 * 64 * 4 + 3 * 8


def test_a_serial_kernel_keeps_one_thread_busy_and_a_parallel_one_comes_to_use_both():
    vm = machine(TRIANGLE, threads=2)
    [row] = (r for r in vm.profile("main", np.ones(300, "f")).rows if r.kind == "kernel")
    assert row.busy_us == (row.duration_us, 0)
    vm = machine(TRIANGLE.replace("i in range", "i in parallel"), threads=2)
    vm.set_instrument(threads := profiling.ThreadTime(vm))
    while not any(each.busy_us[1] for each in threads.records):  # A busy machine may take a while.
        assert len(threads.records) < 20_000
        vm["main"](np.ones(2000, "f"))


def test_values_finds_the_nan_and_the_kernel_that_is_wrong():
    trace = tg.trace(tg.parse("@graph\ndef main(x: f32[n]):\n    return log(x)"))
    vm = tg.VirtualMachine(trace.executable)
    vm.set_instrument(values := profiling.Values(vm, trace))
    vm["main"](np.float32([-1, 0, 1, np.e]))
    [record] = values.records
    assert (record.low, record.high) == pytest.approx((0, 1))
    assert (record.nans, record.infinities) == (1, 1)
    assert record.against_interpreter.is_close

    text = str(trace.module_after("LowerOperators").kernels[0]).replace("log(x", "sqrt(x")
    wrong = trace.editing(text, after="LowerOperators")
    with pytest.raises(tg.Error, match="does not run"):
        profiling.Values(vm, wrong)
    vm = tg.VirtualMachine(wrong.executable)
    vm.set_instrument(values := profiling.Values(vm, wrong))
    vm["main"](np.float32([1, 1]))
    assert values.records[0].against_interpreter.error == pytest.approx(1)
