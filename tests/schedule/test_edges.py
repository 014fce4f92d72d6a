"""Kernels in which a step, or a pass after it, could easily change the result."""

import textwrap

import numpy as np
import pytest
from support.native import native

import tensorglass as tg
from tensorglass.compiler.schedule.lookup import ScheduleError


def schedule(text):
    return tg.Schedule(tg.parse("@kernel\n" + textwrap.dedent(text).strip()).kernels[0])


def assert_computes(kernel, inputs, expected):
    arrays = [np.array(each, np.float32) for each in inputs]
    assert tg.interpret(kernel, *arrays).tolist() == expected
    assert native(kernel)(*arrays).tolist() == expected


@pytest.mark.parametrize(("step", "args"), [("rfactor", ()), ("split_sum", (2,))])
def test_partial_sums_are_not_folded_into_rows_beyond_the_last(step, args):
    rows = schedule("""
        def rows(x: f32[n, 3], y: Out[f32[n]]):
            for i in range(n):
                y[i] = 0.0
                for k in range(3):
                    y[i] += x[i, k]
    """)
    guard_in_sum = rows.split("i", 4).reorder("k", "i_inner").reorder("i_inner", "k")
    scheduled = getattr(guard_in_sum, step)("k", *args)
    assert_computes(scheduled.kernel, [[[1, 2, 3], [4, 5, 6]]], [6, 15])


def test_a_sum_that_never_runs_may_have_no_element():
    last = schedule("""
        def last(x: f32[n], y: Out[f32[n]]):
            for i in range(n):
                y[i] = 0.0
            for k in range(n):
                y[n - 1] += x[k]
    """)
    kernel = last.split("k", 4).rfactor("k_inner").kernel
    assert_computes(kernel, [[]], [])
    assert_computes(kernel, [[1, 2]], [0, 3])


@pytest.mark.parametrize("extent", ["n - 2", "1 - 2"])
def test_a_buffer_over_a_loop_of_negative_extent_is_empty(extent):
    short = schedule(f"""
        def short(x: f32[n], y: Out[f32[1]]):
            y[0] = 5.0
            for i in range(2):
                for k in range({extent}):
                    y[0] += x[k]
    """)
    for each in (short.rfactor("k"), short.cache_read("x", "i"), short.split_sum("k", 1)):
        assert_computes(each.kernel, [[1]], [5])


def test_inlining_a_stage_with_a_loop_that_runs_once():
    row = schedule("""
        def row(x: f32[1, 2], y: Out[f32[2]]):
            t = alloc(f32[2])
            for once in range(1):
                for i in range(2):
                    t[i] = x[once, i]
            for j in range(2):
                y[j] = t[1 - j]
    """)
    assert_computes(row.inline("t").kernel, [[[1, 2]]], [2, 1])


@pytest.mark.parametrize(
    "step",
    [
        lambda s: s.cache_read("t", "j"),
        lambda s: s.compute_at("t", "j"),
        lambda s: s.prefetch("z", ahead="j", at="k"),
    ],
    ids=["cache_read", "compute_at", "prefetch"],
)
def test_a_division_stays_behind_its_test(step):
    table = schedule("""
        def table(x: f32[n], z: f32[8], y: Out[f32[3]]):
            t = alloc(f32[n])
            for i in range(n):
                t[i] = x[i] * 2.0
            for j in range(3):
                y[j] = 0.0
                for k in range(2):
                    if n > 0:
                        y[j] += t[j % n] + z[j + 4 % n]
    """)
    kernel = step(table).kernel
    assert_computes(kernel, [[], range(8)], [0, 0, 0])
    assert_computes(kernel, [[1, 2], range(8)], [4, 10, 8])


def test_an_extent_that_divides_cannot_leave_the_loop_that_makes_it_safe():
    shares = schedule("""
        def shares(x: f32[n], y: Out[f32[n, 8]]):
            for i in range(n):
                for k in range(8 // n):
                    y[i, k] = x[i]
    """)
    for step in (lambda: shares.reorder("k", "i"), lambda: shares.fuse("i", "k")):
        with pytest.raises(ScheduleError, match=r"8 // n.* would be computed where it may fail"):
            step()
    assert_computes(shares.split("i", 4).split("k", 2).kernel, [[]], [])


HIDING = """
    def hiding(x: f32[4], y: Out[f32[4]]):
        t = alloc(f32[()])
        t = 5.0
        for i in {}(4):
            y[i] = t
            t = alloc(f32[()])
            t = x[i]
            y[i] += t
"""


@pytest.mark.parametrize("kind", ["unrolled", "vectorized"])
def test_a_buffer_that_hides_another_stays_apart_from_it(kind):
    [kernel] = tg.parse("@kernel" + textwrap.dedent(HIDING.format(kind))).kernels
    assert_computes(kernel, [[1, 2, 3, 4]], [6, 7, 8, 9])


def test_a_hidden_buffer_still_carries_its_dependence():
    counting = schedule(HIDING.format("range").replace("y[i] = t", "t += 1.0; y[i] = t"))
    with pytest.raises(ScheduleError, match="writes t"):
        counting.parallel("i")


def test_two_buffers_of_one_name_are_never_put_side_by_side():
    twins = schedule("""
        def twins(x: f32[2, 2], y: Out[f32[2]]):
            for i in range(2):
                y[i] = 0.0
                if i < 2:
                    for k in range(2):
                        t = alloc(f32[2])
                        t[k] = x[i, k]
                        y[i] += t[k]
                for r in range(2):
                    t = alloc(f32[()])
                    t = x[r, i]
                    y[i] += t
    """)
    assert_computes(twins.unroll("k").unroll("r").unroll("i").kernel, [[[1, 2], [3, 4]]], [7, 13])
    branches = schedule("""
        def branches(x: f32[2, 2], y: Out[f32[2]]):
            for i in range(2):
                if i < 1:
                    t = alloc(f32[()])
                    for k in range(2):
                        t = x[i, k]
                    y[i] = t
                else:
                    t = alloc(f32[2])
                    for k in range(2):
                        t[k] = x[i, k]
                    y[i] = t[0]
    """)
    with pytest.raises(ScheduleError, match="two buffers called t"):
        branches.reorder("k", "i")


def test_a_sum_counts_each_lane_even_if_all_are_equal():
    clamped = schedule("""
        def clamped(x: f32[4], y: Out[f32[1]]):
            y[0] = 0.0
            for k in range(8):
                y[0] += x[min(k, 3)]
    """)
    kernel = clamped.split("k", 4).vectorize("k_inner").unroll("k_outer").kernel
    assert_computes(kernel, [[1, 2, 3, 4]], [26])


def test_a_sum_counts_each_lane_on_a_gpu_too():
    counted = schedule("""
        def counted(x: f32[1], y: Out[f32[1]]):
            y[0] = x[0]
            for k in range(12):
                y[0] += 1.0 if k < 8 else 0.0
    """)
    executable = tg.compile(counted.split("k", 4).vectorize("k_inner").kernel, "gpusim")
    assert tg.VirtualMachine(executable, tg.gpusim())["main"](np.float32([0])).tolist() == [8]


def test_a_fold_under_a_mask_takes_all_of_its_lanes():
    masked = schedule("""
        def masked(x: f32[4], y: Out[f32[2]]):
            if ramp(4) < 2:
                y[ramp(4)] = x[ramp(4)] + reduce_add(x[ramp(4)] * f32(min(ramp(4), 1)))
    """)
    assert_computes(masked.kernel, [[1, 2, 3, 4]], [10, 11])


def test_a_loop_may_overwrite_what_its_extent_was_read_from():
    shrinking = schedule("""
        def shrinking(x: f32[4], y: Out[f32[4]]):
            count = index(4)
            for i in range(count):
                count = index(1)
                y[i] = x[min(i, count)]
    """)
    assert_computes(shrinking.kernel, [[1, 2, 3, 4]], [1, 2, 2, 2])
