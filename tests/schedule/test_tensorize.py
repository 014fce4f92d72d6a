"""`tensorize`, and the steps that prepare a nest for it."""

import re
import textwrap

import numpy as np
import pytest
from support.native import assert_close, floats, native

import tensorglass as tg
from tensorglass import te
from tensorglass.compiler.codegen.llvm.kernels import generate_llvm


def kernel(text):
    return tg.parse("@kernel\n" + textwrap.dedent(text).strip()).kernels[0]


AXPY = """
    def axpy(a: f32[4], c: Out[f32[4]]):
        for lane in vectorized(4):
            c[lane] = c[lane] + a[lane] * 2.0
"""
ROWS = """
    def rows(x: f32[n, 8], y: Out[f32[n, 8]]):
        for r in range(n):
            for i in range(8):
                y[r, i] = 1.0
            for i in range(4):
                y[r, i + 4] = y[r, i + 4] + x[r, i + 1] * 2.0
"""
MMA = """
    def mma(a: f32[4, 4] @ "/pad", b: f32[4, 4] @ "/pad", c: Out[f32[4, 4]] @ "/pad"):
        for k in range(4):
            for i in unrolled(4):
                for j in vectorized(4):
                    c[i, j] += a[i, k] * b[k, j]
"""


def tiled(rows=6, depth=7, columns=5):
    a = te.placeholder((rows, depth), name="a")
    b = te.placeholder((depth, columns), name="b")
    k = te.reduce_axis(depth, "k")
    c = te.compute((rows, columns), lambda i, j: te.sum(a[i, k] * b[k, j], k), "c")
    schedule = tg.Schedule(te.kernel([a, b], c, "matmul"))
    schedule = schedule.cache_write("c", name="acc", scope="pad").compute_at("acc", "j")
    schedule = schedule.split("i", 4).split("j", 4).split("k", 4)
    return schedule.reorder("i_outer", "j_outer", "k_outer", "k_inner", "i_inner", "j_inner")


def staged(*sizes):
    schedule = tiled(*sizes).cache_read("a", "k_outer", layout=("i_inner", "k_inner"), scope="pad")
    return schedule.cache_read("b", "k_outer", layout=("k_inner", "j_inner"), scope="pad")


def tensorized(*sizes):
    return staged(*sizes).pad("k_inner").tensorize("k_inner", kernel(MMA))


def test_the_matching_nest_is_marked_and_its_namesake_is_not():
    schedule = tg.Schedule(kernel(ROWS)).tensorize("i", kernel(AXPY))
    expected = """
        def rows(x: f32[n, 8], y: Out[f32[n, 8]]):
            for r in range(n):
                for i in range(8):
                    y[r, i] = 1.0
                for i in tensorized(1, "axpy"):
                    for axpy_i in vectorized(4):
                        y[r, axpy_i + 4] = y[r, axpy_i + 4] + x[r, axpy_i + 1] * 2.0
    """
    assert str(schedule.kernel) == str(kernel(expected))
    x, y = floats(3, 8), np.ones((3, 8), np.float32)
    y[:, 4:] += x[:, 1:5] * 2
    assert_close(native(schedule.parallel("r").kernel)(x), y)


@pytest.mark.parametrize("name", ["axpy", "kernel", "memset", "llvm", "größe"])
def test_the_nest_becomes_a_call_whatever_its_name(name):
    schedule = tg.Schedule(kernel(ROWS)).tensorize("i", kernel(AXPY.replace("axpy", name)))
    [lowered] = tg.lower(schedule.kernel).kernels
    text, _ = generate_llvm(lowered, tg.Target("cpu").processor)
    [function] = re.findall(r"define internal i32 @(\w+_instruction)\(.*noinline", text)
    assert f"call i32 @{function}(" in text
    assert function.startswith(name[:2])
    assert_close(native(schedule.kernel)(floats(2, 8)), tg.interpret(kernel(ROWS), floats(2, 8)))


def test_a_failure_inside_an_instruction_is_reported():
    gather = """
        def gather(x: f32[n], at: i64[4], y: Out[f32[4]]):
            for i in tensorized(4, "gather4"):
                y[i] = x[index(at[i])]
    """
    run = native(kernel(gather))
    assert_close(run(floats(5), np.array([4, 0, 1, 1])), floats(5)[[4, 0, 1, 1]])
    with pytest.raises(tg.Error, match="5"):
        run(floats(5), np.array([0, 5, 1, 1]))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("range(4)", "range(3)", "`for i in range(3)` where the instruction has `for lane in"),
        ("* 2.0", "* 3.0", "`3.0` where the instruction has `2.0`"),
        ("] + x", "] - x", "where the instruction has `c[lane] + a[lane] * 2.0`"),
        ("x[r, i + 1]", "x[r, i * 2]", "is not `a[lane]` plus a fixed offset"),
        ("x[r, i + 1]", "x[i, i]", "is not `a[lane]` plus a fixed offset"),
        ("x[r, i + 1]", "x[r, i + index(y[r, 4])]", "is not `a[lane]` plus a fixed offset"),
        ("= y[r, i + 4]", "= y[r, i + 3]", "lies apart from the other uses of c"),
        ("x[r, i + 1]", "y[r, i + 1]", "y would be both c, which is written, and a"),
        ("f32", "f64", "y is f64, but c is f32"),
        ("range(4)", "unrolled(4)", "i is already unrolled"),
    ],
)
def test_a_nest_that_differs_is_refused(old, new, message):
    text = ROWS.replace(old, new)
    with pytest.raises(tg.DiagnosticError) as refusal:
        tg.Schedule(kernel(text)).tensorize("i", kernel(AXPY))
    assert message in refusal.value.cause


def test_scopes_must_agree_and_guards_must_be_gone():
    with pytest.raises(tg.DiagnosticError, match="a is in the scope global, but a must be in pad"):
        tiled(8, 8, 8).tensorize("k_inner", kernel(MMA))
    with pytest.raises(tg.DiagnosticError, match="the nest has `if "):
        staged().tensorize("k_inner", kernel(MMA))


@pytest.mark.parametrize(
    "instruction, message",
    [
        ("axpy", "described by a kernel, not a str"),
        (kernel(AXPY.replace("4", "m")), "constant sizes"),
        (kernel(AXPY.replace("vectorized", "parallel")), "no parallel"),
    ],
)
def test_only_a_plain_nest_describes_an_instruction(instruction, message):
    with pytest.raises(tg.DiagnosticError, match=message):
        tg.Schedule(kernel(ROWS)).tensorize("i", instruction)


def test_a_wrong_mark_in_the_description_is_refused():
    text = """
        def scan(c: Out[f32[5]]):
            for i in {}(4):
                c[i + 1] = c[i] + 1.0
    """
    with pytest.raises(tg.DiagnosticError, match="cannot be vectorized"):
        tg.Schedule(kernel(text.format("range"))).tensorize("i", kernel(text.format("vectorized")))


@pytest.mark.parametrize(
    "step",
    [
        lambda s: s.split("k_inner", 2),
        lambda s: s.unroll("k_inner"),
        lambda s: s.unroll("mma_j_inner"),
        lambda s: s.reorder("mma_i_inner", "k_inner"),
        lambda s: s.add_loop("mma_j_inner"),
        lambda s: s.cache_read("a_packed", "k_inner"),
        lambda s: s.tensorize("k_inner", kernel(MMA)),
        lambda s: s.vectorize("j_outer"),
    ],
)
def test_later_steps_cannot_break_the_nest(step):
    with pytest.raises(tg.DiagnosticError, match=r"instruction|tensorized|vectorized"):
        step(tensorized())


def test_steps_replay_at_other_sizes():
    steps = tensorized().parallel("i_outer").steps
    assert str(steps[-2]) == "tensorize('k_inner', mma)"
    again = tg.Schedule(tiled(9, 13, 4).start).replay(steps)
    a, b = floats(9, 13), floats(13, 4)
    assert 'tensorized(4, "mma")' in str(again)
    assert_close(native(again.kernel)(a, b), a @ b)


def test_a_scope_is_recorded_only_when_given():
    naive = tg.Schedule(tiled().start)
    assert str(naive.cache_write("c").steps[0]) == "cache_write('c', name='c_local')"
    assert "scope" not in str(naive.cache_read("a", "i"))
    assert 'alloc(f32[7], scope="pad")' in str(naive.cache_read("a", "i", scope="pad"))
    with pytest.raises(tg.DiagnosticError, match="cannot name a scope"):
        naive.cache_write("c", scope="a b")


@pytest.mark.parametrize("layout", [("i_inner",), ("i_inner", "k_inner", "k_inner"), ("q", [])])
def test_a_layout_names_each_moving_loop_once(layout):
    with pytest.raises(tg.DiagnosticError, match="Cannot lay out"):
        tiled().cache_read("a", "k_outer", layout=layout)


PADDED = """
    def dot(x: f32[4], w: f32[4], y: Out[f32[2]]):
        a = alloc(f32[4])
        b = alloc(f32[4])
        for i in range(4):
            a[i] = x[i]
            b[i] = w[i]
        y[0] = 0.0
        y[1] = 0.0
        for k in range(4):
            if k < 3:
                y[0] = y[0] + a[k] * b[k]
"""


def test_padding_clears_both_factors():
    padded = tg.Schedule(kernel(PADDED)).pad("k").kernel
    assert "if k" not in str(padded)
    x, w = np.float32([1, 2, 3, np.inf]), np.float32([1, 1, 1, np.nan])
    assert list(tg.interpret(padded, x, w)) == list(native(padded)(x, w)) == [6, 0]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("b[k]", "w[k]", "the sum could change"),  # an input cannot be cleared
        ("y[1] = 0.0", "y[1] = b[3]", "the sum could change"),  # nor what is read elsewhere
        ("b[k]", "b[0]", "the sum could change"),
        ("b[k]", "b[k + 1]", "may be out of range"),
        ("a[k] * b[k]", "a[k] / b[k]", "not just loops and guards"),
        ("k < 3", "x[k] < 3.0", "not just loops and guards"),
        ("y[0] + a[k]", "a[k]", "0 loops of that name hold a sum"),
    ],
)
def test_padding_that_could_change_the_result_is_refused(old, new, message):
    with pytest.raises(tg.DiagnosticError, match=message):
        tg.Schedule(kernel(PADDED.replace(old, new))).pad("k")
