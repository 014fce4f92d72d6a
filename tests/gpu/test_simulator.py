"""The simulator computes what NumPy does, with threads that take turns between barriers."""

import numpy as np
import pytest
from support.gpu_kernels import HAND_WRITTEN, REVERSE
from support.native import assert_close, floats

import tensorglass as tg


def simulate(text):
    return tg.VirtualMachine(tg.compile(tg.parse(text), "gpusim"), tg.gpusim())


@pytest.mark.parametrize(("text", "inputs", "reference"), HAND_WRITTEN.values(), ids=HAND_WRITTEN)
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


def test_a_profile_says_that_its_times_are_simulated():
    profile = simulate(REVERSE).profile("main", floats(2, 64))
    for shown in (profile.table(), profile.to_csv(), profile.to_chrome_trace()):
        assert "gpusim:0 (simulated on the CPU)" in shown
    assert "nothing about a GPU" in profile.summary()["Simulated"]
    assert not any(row.has_ceilings for row in profile.rows)
