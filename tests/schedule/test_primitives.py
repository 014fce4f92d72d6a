import textwrap

import numpy as np
import pytest
from support.native import assert_close, floats, native

import tensorglass as tg
from tensorglass import te


def kernel(text):
    return tg.parse("@kernel\n" + textwrap.dedent(text).strip()).kernels[0]


def matmul(rows=13, depth=9, columns=20):
    a = te.placeholder((rows, depth), name="a")
    b = te.placeholder((depth, columns), name="b")
    k = te.reduce_axis(depth, "k")
    c = te.compute((rows, columns), lambda i, j: te.sum(a[i, k] * b[k, j], k), "c")
    return te.kernel([a, b], c, "matmul")


def assert_is(schedule, text):
    assert str(schedule.kernel) == str(kernel(text))


COPY = """
    def copy(x: f32[{0}], y: Out[f32[{0}]]):
        for i in range({0}):
            y[i] = x[i]
"""


def test_an_even_split_needs_no_guard():
    expected = """
        def copy(x: f32[8], y: Out[f32[8]]):
            for i_outer in range(2):
                for i_inner in range(4):
                    y[i_outer * 4 + i_inner] = x[i_outer * 4 + i_inner]
    """
    assert_is(tg.Schedule(kernel(COPY.format(8))).split("i", 4), expected)


def test_a_symbolic_split_is_guarded():
    expected = """
        def copy(x: f32[n], y: Out[f32[n]]):
            for a in range((n + 3) // 4):
                for b in range(4):
                    if a * 4 + b < n:
                        y[a * 4 + b] = x[a * 4 + b]
    """
    assert_is(tg.Schedule(kernel(COPY.format("n"))).split("i", 4, names=("a", "b")), expected)


def test_reordering_grows_the_accumulator_into_a_tile():
    schedule = tg.Schedule(matmul(2, 3, 4)).cache_write("c", name="acc").compute_at("acc", "j")
    expected = """
        def matmul(a: f32[2, 3], b: f32[3, 4], c: Out[f32[2, 4]]):
            for i in range(2):
                acc = alloc(f32[4])
                for j in range(4):
                    acc[j] = 0.0
                for k in range(3):
                    for j in range(4):
                        acc[j] = acc[j] + a[i, k] * b[k, j]
                for j in range(4):
                    c[i, j] = acc[j]
    """
    assert_is(schedule.reorder("k", "j"), expected)


def test_compute_at_keeps_just_the_window_that_is_read():
    x = te.placeholder((10,), name="x")
    doubled = te.compute((10,), lambda p: x[p] * 2, "doubled", inline=False)
    y = te.compute((8,), lambda i: doubled[i] + doubled[i + 2], "y")
    expected = """
        def blur(x: f32[10], y: Out[f32[8]]):
            for i in range(8):
                doubled = alloc(f32[3])
                for p in range(3):
                    doubled[p] = x[i + p] * 2.0
                y[i] = doubled[0] + doubled[2]
    """
    assert_is(tg.Schedule(te.kernel([x], y, "blur")).compute_at("doubled", "i"), expected)


def test_cache_read_lays_data_out_in_reading_order():
    text = """
        def flip(x: f32[3, 4], y: Out[f32[2, 4, 3]]):
            for b in range(2):
                {}
                for i in range(4):
                    for j in range(3):
                        y[b, i, j] = {}
    """
    copy = """packed = alloc(f32[4, 3])
                for i in range(4):
                    for j in range(3):
                        packed[i, j] = x[j, i]"""
    schedule = tg.Schedule(kernel(text.format("", "x[j, i]"))).cache_read("x", "b", name="packed")
    assert_is(schedule, text.format(copy, "packed[i, j]"))


def test_prefetching_spreads_the_next_block_over_the_inner_loops():
    text = """
        def sums(w: f32[3, 64], y: Out[f32[3, 4, 8]]):
            for panel in range(3):
                for strip in range(4):
                    for k in range(8):
                        {}
                        y[panel, strip, k] = w[panel, k * 8]
    """
    schedule = tg.Schedule(kernel(text.format(""))).prefetch("w", ahead="panel", at="k")
    assert_is(schedule, text.format("prefetch(w.flat[panel * 64 + strip * 16 + k * 2 + 64])"))
    assert "llvm.prefetch" in tg.compile(schedule.kernel).source("llvm")
    w = floats(3, 64)  # the last panel's hints lie past the end, which is no error
    assert_close(native(schedule.kernel)(w), np.stack([w[:, ::8]] * 4, axis=1))


def tiled(schedule):
    schedule = schedule.cache_write("c").compute_at("c_local", "j").split("i", 4).split("j", 8)
    schedule = schedule.reorder("i_outer", "j_outer", "k", "i_inner", "j_inner")
    schedule = schedule.fuse("i_outer", "j_outer", name="tile").parallel("tile")
    return schedule.vectorize("j_inner").unroll("i_inner")


@pytest.mark.parametrize("sizes", [(13, 9, 20), ("m", "d", "n")])
def test_a_tiled_matmul_is_right_and_needs_no_checks(sizes, capsys):
    schedule = tiled(tg.Schedule(matmul(*sizes)))
    a, b = floats(13, 9), floats(9, 20)
    assert_close(native(schedule.kernel)(a, b), a @ b)
    assert "checked" not in str(tg.lower(schedule.kernel))
    assert capsys.readouterr().err == ""


def test_steps_change_nothing_and_replay_on_other_sizes():
    start = tg.Schedule(matmul())
    text = str(start.kernel)
    done = tiled(start)
    assert (str(start.kernel), start.steps) == (text, ())
    assert str(done.steps[2]) == "split('i', 4, names=('i_outer', 'i_inner'))"
    other = tg.Schedule(matmul(32, 5, 16))
    assert other.replay(done.steps).kernel == tiled(other).kernel


def test_lanes_can_share_a_reduction():
    schedule = tg.Schedule(matmul(3, 37, 2)).split("k", 8)
    with pytest.raises(tg.DiagnosticError, match="rfactor"):
        schedule.vectorize("k_inner")
    a, b = floats(3, 37), floats(37, 2)
    assert_close(native(schedule.rfactor("k_inner").vectorize("k_inner").kernel)(a, b), a @ b)


def stencil(read):
    return kernel(f"""
        def sweep(x: f32[6, 6], y: Out[f32[6, 6]]):
            for a in range(6):
                for b in range(6):
                    y[a, b] = x[a, b]
            for i in range(4):
                for j in range(4):
                    y[i + 1, j + 1] = {read} + 1.0
    """)


@pytest.mark.parametrize(
    ("read", "step", "is_legal"),
    [
        ("y[i, j + 2]", lambda s: s.reorder("j", "i"), False),
        ("y[i, j]", lambda s: s.reorder("j", "i"), True),
        ("y[i, j + 1] + y[i + 1, j]", lambda s: s.reorder("j", "i"), True),
        ("y[j, i]", lambda s: s.reorder("j", "i"), False),
        ("y[i, j + 1]", lambda s: s.parallel("i"), False),
        ("y[i, j + 1]", lambda s: s.parallel("j"), True),
        ("y[i, j + 1]", lambda s: s.fuse("i", "j").parallel("i_j"), False),
        ("y[i + 1, j + 1]", lambda s: s.fuse("i", "j").parallel("i_j"), True),
        ("y[i + 1, j]", lambda s: s.vectorize("j"), False),
        ("y[0, j]", lambda s: s.parallel("i"), True),
    ],
)
def test_dependences_decide(read, step, is_legal):
    schedule, x = tg.Schedule(stencil(read)), floats(6, 6)
    if is_legal:
        assert_close(native(step(schedule).kernel)(x), tg.interpret(schedule.kernel, x))
    else:
        with pytest.raises(tg.DiagnosticError, match=r"(?s)one iteration of .* y\[.*line [67]"):
            step(schedule)


def test_an_index_from_memory_may_be_anything():
    scatter = kernel("""
        def scatter(at: i64[4], y: Out[f32[4]]):
            for i in range(4):
                y[at[i]] = f32(i)
    """)
    with pytest.raises(tg.DiagnosticError, match="may be the same element"):
        tg.Schedule(scatter).parallel("i")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s: s.split("q", 2), "no loop called 'q'.*Its loops are: i, j, k"),
        (lambda s: s.split("i", 0), "positive whole number"),
        (lambda s: s.split("i", 2.5), "positive whole number"),
        (lambda s: s.split("i", 2, names=("j", "z")), "cannot name something new"),
        (lambda s: s.split("i", 2, names="ab"), "two loops"),
        (lambda s: s.parallel("i").split("i", 2), "already parallel"),
        (lambda s: s.parallel("k"), r"writes c\[i, j\]"),
        (lambda s: s.parallel("i").parallel("j"), "would be in the parallel i"),
        (lambda s: s.vectorize("i").vectorize("j"), "would be in the vectorized i"),
        (lambda s: s.unroll("i").unroll("j").unroll("k"), "the limit is 2048"),
        (lambda s: s.fuse("j", "k"), "k is not the only statement in j"),
        (lambda s: s.fuse("i"), "at least two"),
        (lambda s: s.reorder("i", "i"), "named twice"),
        (lambda s: s.compute_at("c", "i"), "cache_write first"),
        (lambda s: s.compute_at("z", "i"), "no buffer called 'z'"),
        (lambda s: s.split("i", 2).cache_write("c"), "before you split"),
        (lambda s: s.cache_write("a"), "not filled by one plain loop nest"),
        (lambda s: s.cache_read("c", "i"), "go stale"),
        (lambda s: s.cache_read("a", "i", read=1), "in 1 place"),
        (lambda s: s.cache_read("a", "i", layout="z"), "Unknown layout"),
        (lambda s: s.prefetch("b", ahead="i", at="k"), "moves forward with i"),
        (lambda s: s.rfactor("j"), "not a reduction"),
        (lambda s: s.replay(["split"]), "not a schedule step"),
    ],
)
def test_refusals_give_the_reason(step, message):
    with pytest.raises(tg.Error, match=f"(?s){message}"):
        step(tg.Schedule(matmul()))


def test_symbolic_loops_cannot_be_vectors_or_unrolled():
    schedule = tg.Schedule(matmul("m", "d", "n"))
    for step in (schedule.vectorize, schedule.unroll):
        with pytest.raises(tg.DiagnosticError, match="`n` is not a constant"):
            step("j")


def test_a_wrong_mark_in_source_is_reported_and_not_obeyed(capsys):
    prefix_sums = kernel("""
        def prefix_sums(x: f32[16], y: Out[f32[16]]):
            y[0] = x[0]
            for i in vectorized(15):
                y[i + 1] = y[i] + x[i + 1]
    """)
    x = floats(16)
    assert_close(native(prefix_sums)(x), np.cumsum(x))
    assert "The loop i runs as a plain loop" in capsys.readouterr().err
