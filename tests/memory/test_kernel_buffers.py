"""Scratch space inside kernels, and results that take over an input's bytes."""

import numpy as np
import pytest
from support.native import assert_close, floats
from support.pools import Guarded, external, tensors

import tensorglass as tg

N = 20_000  # floats, which is more than the stack takes


def compiled(kernel, x, expected, pools, bounds="{}", shape=None):
    shape = shape or ", ".join(map(str, x.shape))
    main = f"@graph(bounds={bounds})\ndef main(x: f32[{shape}]):\n    return -f(-x)"
    trace = tg.trace(tg.parse(f"@kernel\n{kernel.strip()}\n{main}"), pools=pools)
    assert_close(Guarded(trace.executable, threads=3)(-x), -expected)
    return trace


def scratch_of(trace):
    return [each for _, each in tensors(trace).values() if each.is_scratch]


ROWS = """
def f(x: f32[7, {n}], y: Out[f32[7, {n}]]):
    for i in {loop}(7):
        first = alloc(f32[{n}])
        second = alloc(f32[{n}])
        for j in range({n}):
            first[j] = x[i, j] * 2.0
        for j in range({n}):
            y[i, j] = first[{n} - 1 - j]
        for j in range({n}):
            second[j] = x[i, j] + 1.0
        for j in range({n}):
            y[i, j] = y[i, j] + second[{n} - 1 - j]
"""


def rows(x):
    return (x * 2 + x + 1)[:, ::-1]


@pytest.mark.parametrize(("loop", "copies"), [("range", 1), ("parallel", 4)])
def test_scratch_is_planned_for_each_thread_and_reused_within_a_loop(loop, copies):
    x, pools = floats(7, N), external(threads=4)
    trace = compiled(ROWS.format(n=N, loop=loop), x, rows(x), pools)
    assert [each.size for each in scratch_of(trace)] == [copies * N * 4]
    assert "alloc(" not in trace.executable.source("llvm").replace("alloca", "")
    lowered = trace.steps[-1].after
    again = tg.parse(str(lowered))
    assert tg.structural_equal(again, lowered)
    assert_close(Guarded(tg.compile(again, pools=pools), threads=3)(-x), -rows(x))


def test_the_interpreter_and_the_kernel_cache_agree_about_scratch():
    module, x = tg.parse("@kernel" + ROWS.format(n=N, loop="parallel")), floats(7, N)
    assert_close(tg.interpret(tg.lower(module), x), rows(x))
    for _ in range(2):
        assert_close(Guarded(tg.compile(module, pools=external()))(x), rows(x))


def test_a_buffer_that_carries_data_is_live_for_the_whole_loop():
    kernel = f"""
def f(x: f32[3, {N}], y: Out[f32[3, {N}]]):
    total = alloc(f32[{N}])
    passing = alloc(f32[{N}])
    for j in range({N}):
        total[j] = 0.0
    for i in range(3):
        for j in range({N}):
            total[j] = total[j] + x[i, j]
            y[i, j] = total[j]
        for j in range({N}):
            passing[j] = y[i, j] * 2.0
        for j in range({N}):
            y[i, j] = passing[j]
"""
    x = floats(3, N)
    assert len(scratch_of(compiled(kernel, x, x.cumsum(0) * 2, external()))) == 2


def test_scratch_of_symbolic_size_needs_a_bound():
    kernel, x = ROWS.format(n="n", loop="parallel"), floats(7, 33)
    trace = compiled(kernel, x, rows(x), external(threads=2), "{n: (1, 64)}", "7, n")
    assert [each.size for each in scratch_of(trace)] == [2 * 64 * 4]
    trace = compiled(kernel, x, rows(x), external(), shape="7, n")
    assert "first in f, because the kernel takes it from the heap" in str(trace.memory)


@pytest.mark.parametrize(
    ("body", "reference", "is_safe"),
    [
        ("for i in range(40): y[i] = x[i] + 1.0", lambda x: x + 1, True),
        ("for i in range(40): y[i] = x[39 - i]", lambda x: x[::-1], False),
        ("for i in range(40): y[i] = x[i] - x[0]", lambda x: x - x[0], False),
        (  # The last tile overlaps the one before.
            "for t in range(3):\n        for i in vectorized(16):"
            " y[min(t * 16, 24) + i] = x[min(t * 16, 24) + i] + 1.0",
            lambda x: x + 1,
            False,
        ),
        (
            "for i in range(40): y[i] = 1.0\n    for i in range(40): y[i] = y[i] + x[i]",
            lambda x: x + 1,
            False,
        ),
        (
            "for k in range(2):\n        for i in range(40): y[i] = x[i] + 1.0",
            lambda x: x + 1,
            False,
        ),
    ],
)
def test_a_result_works_in_place_only_where_that_is_safe(body, reference, is_safe):
    x = floats(40)
    kernel = f"def f(x: f32[40], y: Out[f32[40]]):\n    {body}"
    trace = compiled(kernel, x, reference(x), external())
    assert trace.executable.pools["ram"].size == (160 if is_safe else 192 + 160)
    assert ("invariant.load" in trace.executable.source("llvm", "f")) != is_safe
    assert_close(tg.interpret(trace.steps[-1].after, -x), -reference(x))


def test_an_input_that_is_passed_twice_or_needed_later_is_left_alone():
    text = """
    @kernel
    def f(a: f32[40], b: f32[40], y: Out[f32[40]]):
        for i in range(40):
            y[i] = a[i] + b[39 - i]

    @graph
    def main(x: f32[40]):
        a = exp(x)
        b = f(a, a)
        c = f(b, x)
        pair = (c, x)
        d = f(c, pair[0])
        return d * b
    """
    x = floats(40)
    b = np.exp(x) + np.exp(x)[::-1]
    c = b + x[::-1]
    with tg.PassContext(opt_level=0, required=["AllowInPlace"]):
        executable = tg.compile(tg.parse(text), pools=external())
    assert_close(Guarded(executable)(x), (c + c[::-1]) * b)


def test_a_cached_kernel_still_works_in_place():
    module = tg.parse("@graph\ndef main(x: f32[100]):\n    return tanh(exp(abs(tanh(x))))")
    with tg.PassContext(disabled=["FuseOps"]):
        assert [tg.compile(module).stats()["workspace_bytes"] for _ in range(2)] == [400, 400]
