"""The simulator computes what NumPy does, with threads that take turns between barriers."""

import numpy as np
import pytest
from support.gpu_kernels import (
    REVERSE,
    ROW_SUMS,
    TENSOR_CORES,
    TILED_MATMUL,
    TRANSPOSE,
    TWO_LAUNCHES,
)
from support.native import assert_close, floats

import tensorglass as tg


def halves(*shape):
    return floats(*shape).astype(np.float16)


CASES = {
    "barrier": (REVERSE, [floats(3, 64)], lambda x: x[:, ::-1]),
    "no blocks": (REVERSE, [floats(0, 64)], lambda x: x),
    "barriers in a loop": (TILED_MATMUL, [floats(32, 48), floats(48, 16)], np.matmul),
    "two axes": (TRANSPOSE, [floats(32, 32)], np.transpose),
    "warp reduction": (ROW_SUMS, [floats(5, 4, 64)], lambda x: x.sum(axis=2)),
    "mma": (TENSOR_CORES, [halves(16, 64), halves(64, 8)], lambda a, b: a.astype("f4") @ b),
    "two launches": (TWO_LAUNCHES, [floats(7, 32)], lambda x: 2 * x[::-1]),
}


def simulate(text):
    return tg.VirtualMachine(tg.compile(tg.parse(text), "gpusim"), tg.gpusim())


@pytest.mark.parametrize(("text", "inputs", "reference"), CASES.values(), ids=CASES)
def test_a_correct_kernel_gives_numpys_result_and_no_faults(text, inputs, reference):
    assert_close(simulate(text)["main"](*inputs), reference(*inputs))
    report = tg.check_gpu(tg.parse(text), *inputs)
    assert report.faults == []
    assert_close(report.result, reference(*inputs))


def test_without_its_barrier_a_thread_reads_before_the_later_ones_write():
    x = floats(1, 64)
    y = simulate(REVERSE.replace("barrier()", "pass"))["main"](x)
    np.testing.assert_array_equal(y[0, 32:], x[0, :32][::-1])
    assert not np.isin(y[0, :32], x).any()
