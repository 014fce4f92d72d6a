import math
import textwrap

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.runtime.core.dtypes import NUMPY_DTYPES
from tensorglass.runtime.core.errors import DivisionByZeroError, OutOfRangeError

NAN, INF = math.nan, math.inf


def run(params, body, *inputs):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return tg.interpret(tg.parse(f"@kernel\ndef main({params}):\n{body}"), *inputs)


def elementwise(formula, dtype, a, b, result):
    params = f"a: {dtype}[n], b: {dtype}[n], y: Out[{result}[n]]"
    body = f"for i in range(n): y[i] = {formula.replace('A', 'a[i]').replace('B', 'b[i]')}"
    a, b = (np.array(values, NUMPY_DTYPES[dtype]) for values in (a, b or a))
    together = run(params, body, a, b)
    alone = [run(params, body, a[k : k + 1], b[k : k + 1])[0] for k in range(len(a))]
    np.testing.assert_array_equal(together, alone)
    return together


@pytest.mark.parametrize(
    ("formula", "dtype", "a", "b", "result", "expected"),
    [
        ("A + B", "i8", [127, -128], [1, -1], "i8", [-128, 127]),
        ("-A", "u8", [1, 0], None, "u8", [255, 0]),
        ("A // B", "i32", [7, -7, 7, -(2**31)], [2, 2, -2, -1], "i32", [3, -4, -4, -(2**31)]),
        ("A % B", "i32", [7, -7, 7], [2, 2, -2], "i32", [1, 1, -1]),
        ("truncdiv(A, B)", "i64", [-7, 7, 2**62 + 1], [2, -2, 1], "i64", [-3, -3, 2**62 + 1]),
        ("A / B", "f32", [1, 0], [0, 0], "f32", [INF, NAN]),
        ("max(A, B)", "f32", [NAN, 1, 1], [1, NAN, 2], "f32", [NAN, NAN, 2]),
        ("round(A)", "f64", [0.5, 1.5, -2.5], None, "f64", [0, 2, -2]),
        ("erf(A)", "f64", [0, INF], None, "f64", [0, 1]),
        ("A + B - A", "f32", [2**24], [1], "f32", [0]),
        ("i8(A)", "f32", [1e9, -1e9, NAN, -2.7], None, "i8", [127, -128, 0, -2]),
        ("u8(A)", "i32", [257, -1], None, "u8", [1, 255]),
        ("not A or B", "bool", [1, 1, 0], [1, 0, 0], "bool", [1, 0, 1]),
        ("A // B if B != 0 else -1", "i32", [6, 6], [0, 3], "i32", [-1, 2]),
        ("B != 0 and A % B == 0", "i32", [6, 6], [0, 3], "bool", [0, 1]),
        ("B == 0 or A % B == 1", "i32", [6, 6], [0, 3], "bool", [1, 0]),
    ],
)
def test_scalar_operations(formula, dtype, a, b, result, expected):
    np.testing.assert_array_equal(elementwise(formula, dtype, a, b, result), expected)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("A // B", DivisionByZeroError, "divides by zero"),
        ("select(B != 0, A % B, 0)", DivisionByZeroError, "divides by zero"),
        ("a[i + 1]", OutOfRangeError, "index 2 is out of range: the size is 2"),
        ("a[i - 1]", OutOfRangeError, "index -1 is out of range"),
        ("checked(A, 6)", OutOfRangeError, "index 6 is out of range"),
        ("checked(B, -1)", OutOfRangeError, "out of range"),
    ],
)
def test_faults_name_their_line(formula, error, message):
    with pytest.raises(error, match=f"(?s){message}.*line 3"):
        elementwise(formula, "i32", [5, 6], [3, 0], "i32")


def test_each_axis_is_checked_but_a_flat_index_runs_on():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert run("x: f32[2, 3], y: Out[f32]", "y = x.flat[4]", x) == 4
    with pytest.raises(OutOfRangeError):
        run("x: f32[2, 3], y: Out[f32]", "y = x[0, 4]", x)


@pytest.mark.parametrize("count", [0, 1, 8, 21])
def test_masks_and_folds(count):
    x = np.arange(count, dtype=np.float32)
    body = """
        sums = alloc(f32[8])
        sums[ramp(8)] = 0
        for i in range((n + 7) // 8):
            at = i * 8 + ramp(8)
            if at < n:
                sums[ramp(8)] += x[at]
                if at % 2 == 0:
                    y[at] = x[at]
                else:
                    y[at] = -x[at]
        total = reduce_add(sums[ramp(8)])
    """
    y, total = run("x: f32[n], y: Out[f32[n]], total: Out[f32]", body, x)
    np.testing.assert_array_equal(y, x * (-1) ** x)
    assert total == x.sum()


def test_a_vector_reads_every_lane_and_then_writes_in_order():
    body = """
        y[ramp(4)] = ramp(4)
        y[ramp(3) + 1] = y[ramp(3)]
        y[ramp(4) * 0] = ramp(4) + 10
    """
    assert run("y: Out[i64[4]]", body).tolist() == [13, 0, 1, 2]


def test_a_load_that_was_masked_is_checked_when_it_is_not():
    body = """
        for i in range(4):
            if i < 3:
                y[i] = x[i]
            y[i] = x[i]
    """
    with pytest.raises(OutOfRangeError, match="line 7"):
        run("x: f32[3], y: Out[f32[4]]", body, np.ones(3, np.float32))


def test_conditions_and_extents_are_read_once():
    body = """
        for i in range(3):
            go = i != 1
            count = i + 1
            y[i] = 0
            if go:
                go = False
                for j in range(count):
                    count = 0
                    y[i] += 1
            else:
                y[i] = -1
    """
    assert run("y: Out[i32[3]]", body).tolist() == [1, -1, 3]


def test_uninitialised_floats_read_as_nan():
    body = """
        for i in range(2):
            t = alloc(f32[()])
            if i == 0:
                t = 1
            y[i] = t
    """
    np.testing.assert_array_equal(run("y: Out[f32[3]]", body), [1, NAN, NAN])


def test_indices_from_data():
    body = """
        for bin in range(4):
            counts[bin] = 0
        for i in parallel(n):
            counts[x[i]] += 1
    """
    x = np.array([3, 1, 3, 3, 0])
    assert run("x: i64[n], counts: Out[i32[4]]", body, x).tolist() == [1, 1, 0, 3]
