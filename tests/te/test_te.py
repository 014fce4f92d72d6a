"""Tensor expressions, lowered and interpreted, against NumPy."""

import numpy as np
import pytest

import tensorglass as tg
from tensorglass import te
from tensorglass.compiler.ir.loops import Allocate, walk

RNG = np.random.default_rng(0)
A = RNG.normal(size=(5, 6)).astype(np.float32)
a = te.placeholder(("n", "m"), name="a")
n, m = a.shape


def run(output, *arrays, inputs=(a,)):
    kernel = te.kernel(inputs, output)
    assert tg.structural_equal(tg.parse(str(kernel))["compute"], kernel)
    return tg.interpret(kernel, *arrays)


def along_rows(reduction, element):
    k = te.reduce_axis(m)
    return te.compute((n,), lambda i: reduction(element(i, k), axis=k))


def softmax():
    largest = along_rows(te.max, lambda i, k: a[i, k])
    raised = te.compute(a.shape, lambda i, j: te.exp(a[i, j] - largest[i]))
    total = along_rows(te.sum, lambda i, k: raised[i, k])
    return te.compute(a.shape, lambda i, j: raised[i, j] / total[i])


def gram():
    k = te.reduce_axis(m)
    return te.compute((n, n), lambda i, j: te.maximum(te.sum(a[i, k] * a[j, k], axis=k), 0))


def nested():
    row, column = te.reduce_axis(n, "k"), te.reduce_axis(m, "k")
    return te.compute((), lambda: te.min(te.prod(a[row, column], axis=column), axis=row))


def guarded():
    k = te.reduce_axis(m)
    return te.compute((n + 1,), lambda i: te.if_else(i > 0, te.sum(a[i - 1, k], axis=k), -1))


def running():
    k = te.reduce_axis(m)
    return te.compute(a.shape, lambda i, j: te.sum(te.if_else(k <= j, a[i, k], 0), axis=k))


def one_axis_twice():
    k = te.reduce_axis(m)
    mean = te.compute((n,), lambda i: te.sum(a[i, k], axis=k) / te.cast(m, "f32"))
    return te.compute((n,), lambda i: te.sum((a[i, k] - mean[i]) * (a[i, k] - mean[i]), axis=k))


CASES = {
    softmax: lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    gram: lambda x: np.maximum(x @ x.T, 0),
    nested: lambda x: x.prod(1).min(),
    guarded: lambda x: np.r_[-1, x.sum(1)],
    running: lambda x: x.cumsum(1),
    one_axis_twice: lambda x: x.var(1) * x.shape[1],
}


@pytest.mark.parametrize("formula", CASES)
@pytest.mark.parametrize("array", [A, A[:1, :1]], ids=["5x6", "1x1"])
def test_formulas(formula, array):
    np.testing.assert_allclose(run(formula(), array), CASES[formula](array), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("reduction", "identity"), [(te.sum, 0), (te.prod, 1), (te.max, -np.inf), (te.min, np.inf)]
)
def test_a_reduction_over_nothing(reduction, identity):
    assert run(along_rows(reduction, lambda i, k: a[i, k]), A[:1, :0]).tolist() == [identity]


def test_several_outputs_that_read_each_other():
    doubled = te.compute(a.shape, lambda i, j: a[i, j] * 2)
    turned = te.compute((m, n), lambda i, j: doubled[j, i] + 1)
    first, second = run([turned, doubled], A)
    np.testing.assert_array_equal(first, A.T * 2 + 1)
    np.testing.assert_array_equal(second, A * 2)


def test_indices_as_data_and_data_as_indices():
    order = te.placeholder(("i",), "i32", name="i")  # names that the loops would like to have
    chosen = te.compute(order.shape, lambda i: a[order[i], 0])
    positions = te.compute(order.shape, lambda i: i * 2)
    values, indices = run([chosen, positions], A, np.int32([4, 0]), inputs=(a, order))
    np.testing.assert_array_equal(values, A[[4, 0], 0])
    assert (indices.dtype, indices.tolist()) == (np.int64, [0, 2])


@pytest.mark.parametrize(("inline", "buffers"), [(True, 0), (False, 1)])
def test_inlining(inline, buffers):
    inner = te.compute(a.shape, lambda i, j: a[i, j] + 1, inline=inline)
    outer = te.compute(a.shape, lambda i, j: inner[i, j] * inner[i, 0])
    assert sum(isinstance(s, Allocate) for s in walk(te.kernel([a], outer).body)) == buffers
    np.testing.assert_array_equal(run(outer, A), (A + 1) * (A[:, :1] + 1))


def test_shared_work_is_written_once():
    last = a
    for _ in range(30):
        last = te.compute(a.shape, lambda i, j, x=last: te.tanh(x[i, j] + x[i, j]))
    assert len(str(te.kernel([a], last))) < 5000
    expected = A
    for _ in range(30):
        expected = np.tanh(expected * 2)
    np.testing.assert_allclose(run(last, A), expected, rtol=1e-5)


def test_an_operator_with_attributes():
    @te.operator
    def rolled(x, *, by=1):
        return te.compute(x.shape, lambda i: x[(i + by) % x.shape[0]])

    module = tg.parse("@graph\ndef main(x: f32[i]): return rolled(x), rolled(x, i - 2)")
    assert "rolled(x, by=i - 2)" in str(module)
    left, right = tg.interpret(module, A[0])
    np.testing.assert_array_equal(left, np.roll(A[0], -1))
    np.testing.assert_array_equal(right, np.roll(A[0], 2))


def test_an_operator_cannot_replace_a_built_in_one():
    assert tg.ops.relu.is_trusted

    def relu(x):
        return x

    with pytest.raises(ValueError, match="built-in"):
        te.operator(relu)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: te.compute((n,), lambda i, j: a[i, j]), "1 axes, but the formula takes"),
        (lambda: te.compute((n,), lambda i: a[i]), "a has 2 axes"),
        (lambda: te.compute((n,), lambda i: a), "got a Tensor"),
        (lambda: te.compute((n,), lambda i: max(a[i, 0], 0)), "cannot branch"),
        (lambda: te.sum(a[0, 0], axis=0), "reduce_axis"),
        (lambda: te.kernel([], te.compute((n,), lambda i: a[i, 0])), "not an input"),
        (lambda: te.kernel([a], a), "outputs computed tensors"),
        (lambda: te.kernel([a], te.compute((), lambda: a[0, te.reduce_axis(m)])), "not reduce"),
    ],
)
def test_mistakes(build, message):
    with pytest.raises(tg.DiagnosticError, match=message):
        build()
