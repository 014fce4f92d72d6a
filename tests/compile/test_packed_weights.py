"""Packed weights are read where they lie, whether or not fusion reaches their product."""

import numpy as np
import pytest
from support.check_pass import main
from support.native import assert_close, floats

import tensorglass as tg

X, W = floats(4, 32), floats(32, 32)


def kernels_of(steps, **context):
    text = main("x: f32[4, 32]", 'y = x @ const("w");' + "y = abs(y);" * steps + "return y")
    with tg.PassContext(**context):
        trace = tg.trace(tg.parse(text, {"w": W}))
    assert list(trace.steps[-1].after.constants) == ["w.packed"]
    assert_close(tg.VirtualMachine(trace.executable)["main"](X), np.abs(X @ W))
    return [kernel.name for kernel in trace.executable.kernels]


@pytest.mark.parametrize(
    "context", [{"disabled": ["FuseOps"]}, {"opt_level": 0, "required": ["PackWeights"]}]
)
def test_without_fusion_there_is_one_kernel_for_each_operator(context):
    assert kernels_of(1, **context) == ["matmul_kernel", "abs_kernel_1"]


def test_a_full_group_still_takes_the_unpacking():
    assert len(kernels_of(31)) == 1


def test_forbidding_it_still_sends_the_weights_through_memory():
    assert "unpack_panels_kernel" in kernels_of(1, config={"unfused_values": ["unpack_panels"]})
