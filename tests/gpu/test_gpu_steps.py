"""The schedule steps for GPUs: what they make, what they refuse, and that they replay."""

import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from support.native import assert_close, floats, seeds

import tensorglass as tg
from tensorglass import te
from tensorglass.compiler.ir.loops import GPU_AXES
from tensorglass.compiler.strategies.gpu.default import gpu_schedule

SMOOTH = """
@kernel
def smooth(x: f32[6, 9], y: Out[f32[6, 8]]):
    for row in range(6):
        for i in range(8):
            y[row, i] = x[row, i] + x[row, i + 1]
"""
TURN = """
@kernel
def turn(x: f32[3, 4, 8], y: Out[f32[3, 4, 8]]):
    for b in range(3):
        held = alloc(f32[8], scope="shared")
        for step in range(4):
            for t in range(8):
                held[t] = x[b, step, t]
            for t in range(8):
                y[b, step, t] = held[7 - t]
"""


def start(text):
    [kernel] = tg.parse(text).kernels
    return tg.Schedule(kernel)


def matmul(rows, depth, columns):
    a, b = te.placeholder((rows, depth), name="a"), te.placeholder((depth, columns), name="b")
    k = te.reduce_axis(depth, "k")
    c = te.compute((rows, columns), lambda i, j: te.sum(a[i, k] * b[k, j], k), name="c")
    return tg.Schedule(te.kernel([a, b], c, name="matmul"))


def tiled(schedule):
    local = schedule.cache_write("c", name="acc").compute_at("acc", "j")
    tiles = local.split("i", 4).split("j", 4).split("k", 4)
    return tiles.reorder("i_outer", "j_outer", "k_outer", "i_inner", "j_inner", "k_inner")


LAYOUTS = (("k_inner", "i_inner"), ("k_inner", "j_inner"))


def checked(schedule, *arrays):
    report = tg.check_gpu(schedule.kernel, *arrays)
    assert not report.faults, f"{report.faults[0]}\n{schedule}"
    return report.result


def test_binding_puts_barriers_where_threads_meet_and_nowhere_else():
    expected = """
        @kernel
        def turn(x: f32[3, 4, 8], y: Out[f32[3, 4, 8]]):
            for b in block_x(3):
                held = alloc(f32[8], scope="shared")
                for step in range(4):
                    for t in thread_x(8):
                        held[t] = x[b, step, t]
                    barrier()
                    for t in thread_x(8):
                        y[b, step, t] = held[7 - t]
                    barrier()
    """
    bound = start(TURN).bind("b", "block_x").bind("t", "thread_x")
    assert tg.structural_equal(bound.kernel, start(expected).kernel)
    own = start(TURN.replace("held[7 - t]", "held[t]").replace("y[b, step, t]", "y[b, 0, t]"))
    assert "barrier" not in str(own.bind("b", "block_x").bind("t", "thread_x"))


def test_threads_wait_for_each_other_over_a_buffer_at_the_top_of_the_kernel():
    declaration = '        held = alloc(f32[8], scope="shared")\n'
    text = TURN.replace(declaration, "").replace("    for b", "    held = alloc(f32[8])\n    for b")
    x = floats(3, 4, 8)
    assert_close(checked(start(text).bind("t", "thread_x"), x), x[..., ::-1])


def test_a_condition_that_every_thread_reads_waits_for_its_writer():
    schedule = start("""
        @kernel
        def kernel(x: f32[2, 8], y: Out[f32[2, 8]]):
            for b in range(2):
                first = alloc(f32[()], scope="shared")
                first = x[b, 0]
                if first < 100.0:
                    first = 200.0
                    for t in range(8):
                        y[b, t] = x[b, t] + first
    """)
    x = floats(2, 8)
    assert_close(checked(schedule.bind("b", "block_x").bind("t", "thread_x"), x), x + 200)


@pytest.mark.parametrize("ahead", [False, True])
def test_threads_fill_a_cache_together(ahead):
    schedule = start(SMOOTH).add_loop(None).bind("once", "block_x")
    schedule = schedule.cache_read("x", "row", name="near", layout=("i",), read=1, scope="shared")
    schedule = schedule.bind("i", "thread_x").load_together("near", (3, 2), ahead=ahead)
    x = floats(6, 9)
    assert_close(checked(schedule, x), x[:, :-1] + x[:, 1:])


def test_a_default_schedule_replays_at_other_sizes():
    naive = replace(matmul(40, 24, 40).kernel, auto_schedule=True)
    _, schedule = gpu_schedule(naive, tg.Target("cuda").gpu)
    assert "load_together" in str(schedule)
    a, b = floats(33, 50), floats(50, 21)
    assert_close(checked(matmul(33, 50, 21).replay(schedule.steps), a, b), a @ b)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (lambda s: s.bind("k", "thread_x"), r"one iteration of k writes c\[i, j\]"),
        (lambda s: s.bind("i", "warp"), "no axis 'warp'"),
        (lambda s: s.bind("j", "block_x"), "not at the top"),
        (lambda s: s.bind("i", "thread_x").bind("j", "thread_x"), "both are bound"),
        (lambda s: s.vectorize("i").bind("j", "thread_x"), "inside the vectorized loop"),
        (lambda s: s.bind("i", "thread_x").reorder("j", "i"), "bind threads last"),
        (lambda s: s.bind("i", "thread_x").unroll("i"), "already bound to thread_x"),
        (lambda s: s.reduce_in_warp("k"), "not 32 iterations"),
        (lambda s: s.tensorize_mma("i"), "loops are not of 32"),
        (lambda s: s.spread(0), "cannot have 0 threads"),
        (lambda s: s.set_scope("a", "shared"), "is a parameter"),
        (lambda s: s.cache_write("c").inline("c_local"), "one lasting formula"),
        (lambda s: s.split_sum("j", 2), "not one unguarded reduction"),
        (lambda s: s.load_together("a", (4, 4)), "no shared buffer"),
        (lambda s: s.cache_factors("i", LAYOUTS), "not one loop of just loops and guards"),
        (lambda s: tiled(s).cache_factors("k_outer", (("k_inner",),) * 2), "Cannot lay out"),
        (lambda s: tiled(s).set_layout("acc", ("i_inner",)), "do not stand for its elements"),
        (
            lambda s: (
                s.split("i", 4)
                .split("k", 4)
                .reorder("i_outer", "j", "k_outer", "i_inner", "k_inner")
                .cache_factors("k_outer", (("k_inner", "i_inner"), ("k_inner",)))
            ),
            "could change a result",
        ),
    ],
)
def test_a_step_that_could_change_the_result_is_refused(steps, cause):
    with pytest.raises(tg.DiagnosticError, match=cause):
        steps(matmul(6, 7, 5))


def test_threads_that_would_meet_inside_a_thread_loop_are_refused():
    text = TURN.replace("f32[8]", "f32[4, 8]").replace("held[", "held[step, ")
    with pytest.raises(tg.DiagnosticError, match="would need a barrier inside a thread loop"):
        start(text).bind("t", "thread_x").bind("step", "thread_y")


def random_step(schedule, choose):
    loop = choose.choice(schedule.loops)
    return choose.choice(
        [
            lambda: schedule.split(loop, choose.choice([2, 3])),
            lambda: schedule.reorder(*choose.sample(schedule.loops, 2)),
            lambda: schedule.unroll(loop),
            lambda: schedule.load_together(
                choose.choice(["a_tile", "b_tile"]), (2, 3), ahead=choose.random() < 0.5
            ),
            *[lambda: schedule.bind(loop, choose.choice(GPU_AXES))] * 4,
        ]
    )()


@seeds(6, 150)
def test_no_sequence_of_steps_makes_a_race(seed):
    choose = random.Random(seed)
    schedule = tiled(matmul(6, 7, 5)).cache_factors("k_outer", LAYOUTS, padding=seed % 3)
    schedule = schedule.set_scope("acc", "shared")
    for _ in range(25):
        with suppress(tg.DiagnosticError):
            schedule = random_step(schedule, choose)
    a, b = floats(6, 7), floats(7, 5)
    assert_close(checked(schedule, a, b), np.matmul(a, b))
