"""The GPU's words in loop IR: they print, parse, verify and run in the interpreter."""

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.ir.launches import launches

TWO_LAUNCHES = """
@kernel
def main(x: f32[n, 64], y: Out[f32[n]]):
    turned = alloc(f32[n, 64], scope="")
    for b in block_y(n):
        row = alloc(f32[65], scope="shared")
        for t in thread_x(64):
            row[t] = x[b, t]
        barrier()
        for w in thread_y(2):
            for t in thread_x(32):
                turned[b, w * 32 + t] = row[63 - w * 32 - t]
    for b in block_x(n):
        y[b] = 0.0
        for lane in tensorized(32, "warp_reduce"):
            y[b] = y[b] + turned[b, lane]
"""


def test_a_gpu_kernel_round_trips_and_is_interpreted():
    module = tg.parse(TWO_LAUNCHES)
    assert tg.structural_equal(tg.parse(str(module)), module)
    assert not tg.structural_equal(tg.parse(TWO_LAUNCHES.replace("barrier()", "pass")), module)
    x = np.arange(192, dtype=np.float32).reshape(3, 64)
    np.testing.assert_array_equal(tg.interpret(module, x), x[:, 32:].sum(axis=1))


def test_launches_have_grids_blocks_and_shared_bytes():
    found = launches(tg.parse(TWO_LAUNCHES)["main"])
    assert [(str(each.grid), each.block, each.shared_bytes) for each in found] == [
        ("(1, n, 1)", (64, 2, 1), 272),
        ("(n, 1, 1)", (32, 1, 1), 0),
    ]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("barrier()", "the barrier is divergent"),
        ('s = alloc(f32[4], scope="shared")', "s is shared, but is in the thread loop t"),
        ("for u in thread_x(2): y[u] = 0.0", "both are bound to thread_x"),
        ("for u in block_x(2): y[u] = 0.0", "the block loop u is inside the thread loop t"),
        ("for u in thread_y(n): y[u] = 0.0", "has the extent `n`"),
    ],
)
def test_misplaced_statements_are_refused_at_their_line(statement, cause):
    text = f"@kernel\ndef main(y: Out[f32[n]]):\n    for t in thread_x(4):\n        {statement}"
    with pytest.raises(tg.DiagnosticError, match=cause) as refusal:
        tg.parse(text)
    assert refusal.value.span.line == 4


def test_cuda_and_the_simulator_describe_the_same_gpu():
    assert tg.Target("cuda -arch=sm_90").gpu == tg.Target("gpusim -arch=sm_90").gpu
    assert tg.Target("cuda").gpu.arch == "sm_80" and tg.Target("cpu").gpu is None
    with pytest.raises(tg.Error, match="sm_90"):
        tg.Target("cuda -arch=sm_35")
