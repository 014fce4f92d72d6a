"""Each default GPU schedule, on the simulator in its checking mode, beside NumPy."""

import numpy as np
import pytest
from support.gpu_cases import CASES, LAST, arrays_of, assert_agrees, over, program
from support.native import IS_FULL_RUN, step_named

import tensorglass as tg


@over(CASES)
def test_strategy_is_right_and_has_no_fault(strategy, expression, types, reference):
    trace, arrays = tg.trace(program(expression, types), "gpusim"), arrays_of(types)
    remarks = [each.message for each in step_named(trace, "ScheduleKernels").remarks]
    assert any(strategy in each.split(":")[0] for each in remarks), remarks
    report = tg.check_gpu(trace, *arrays)
    assert not report.faults, report.faults[0]
    assert_agrees(report.result, reference, arrays, types)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize(
    "shape",
    [(128, 384)]
    + [(2048, 1024), (1024, 1024), (1024, 512), (512, 512), (32, 8192), (16384, 16), (16, 64)]
    * IS_FULL_RUN,
    ids=str,
)
def test_aligned_tiles_waste_no_transaction_and_meet_in_no_bank(dtype, shape):
    types = [f"{dtype}[{shape[0]}, 64]", f"{dtype}[64, {shape[1]}]"]
    arrays = arrays_of(types)
    report = tg.check_gpu(program("matmul(a, b)", types), *arrays, blocks=1)
    [kernel] = report.kernels.values()
    reads = [each for each in kernel.accesses if each.scope == "global" and not each.is_write]
    assert not report.faults and kernel.bank_conflicts == 0
    assert {(each.efficiency, each.width * arrays[0].itemsize) for each in reads} == {(1.0, 16)}
    assert_agrees(report.result, np.matmul, arrays, types)


def test_cuda_and_the_simulator_get_the_same_kernels():
    module = program("softmax(matmul(a, b))", ["f16[n, 64]", "f16[64, 96]"])
    simulated, real = (str(tg.lower(module, target)) for target in ("gpusim", "cuda"))
    assert "mma_m16n8k16" in real and simulated.replace("gpusim", "cuda") == real


def test_a_gpu_without_the_instruction_multiplies_halves_on_its_ordinary_cores():
    types = ["f16[35, 48]", "f16[48, 24]"]
    trace, arrays = tg.trace(program("matmul(a, b)", types), "gpusim -arch=sm_75"), arrays_of(types)
    assert "mma" not in str(trace.steps[-1].after)
    assert_agrees(tg.check_gpu(trace, *arrays).result, np.matmul, arrays, types)


def test_an_infinity_beside_a_partial_tile_stays_in_its_own_row():
    a, b = arrays_of(types := ["f32[20, 21]", "f32[21, 20]"])
    a[1, 0] = np.inf
    result = tg.check_gpu(program("matmul(a, b)", types), a, b).result
    assert np.isfinite(result).all(axis=1).tolist() == [row != 1 for row in range(20)]


def test_rewrites_that_suit_a_cpu_follow_each_operator_s_device():
    text = f"""
        @graph
        def main(x: f32[1, 28, 28, 64]):
            y = on_device(conv(x, const("w"), padding=1, {LAST}), device="DEVICE")
            return relu(y)
    """
    weights = {"w": np.ones((3, 3, 64, 64), np.float32)}
    on_cpu, on_gpu = (
        str(tg.lower(tg.parse(text.replace("DEVICE", device), weights), ["cpu", "cuda"]))
        for device in ("cpu:0", "cuda:0")
    )
    for word in ("winograd", "packed", "pad_kernel"):
        assert word in on_cpu and word not in on_gpu
