"""Bad data and bad programs end in errors."""

from dataclasses import replace

import numpy as np
import pytest
from support.native import assert_close, floats, native

import tensorglass as tg
from tensorglass import te
from tensorglass.compiler.ir.loops import For, map_statements

over_levels = pytest.mark.parametrize("level", [0, 2])


@over_levels
@pytest.mark.parametrize("bad", [50, -51, 2**62, -(2**63)])
@pytest.mark.parametrize("width", ["", ", 40"])
def test_gather_out_of_range(bad, width, level):
    text = f"@graph\ndef main(table: f32[50{width}], at: i64[n]):\n  return gather(table, at)"
    lookup = native(text, opt_level=level)
    table, at = floats(*((50, 40) if width else (50,))), np.arange(3001) % 100 - 50
    with pytest.raises(IndexError, match=r"(?s)out of range.*size 50.*line 3") as caught:
        lookup(table, np.where(np.arange(3001) == 2999, bad, at))
    assert isinstance(caught.value, tg.Error)
    assert_close(lookup(table, at), table[at])


@over_levels
def test_integer_division_by_zero(level):
    divide = native("@graph\ndef main(a: i32[n], b: i32[n]):\n  return a / b", opt_level=level)
    a, b = np.int32([7, -7, -(2**31)]), np.int32([2, 2, -1])
    with pytest.raises(ZeroDivisionError, match="line 3"):
        divide(a, b * np.int32([1, 0, 1]))
    # The idle lanes of the last vector hold zeros, which must not count.
    assert divide(a, b).tolist() == [3, -3, -(2**31)]


@pytest.mark.parametrize("loop", ["range", "parallel", "vectorized", "unrolled"])
@pytest.mark.parametrize("statement", ["y[i] = x[i + 1]", "y[i - 1] = x[i]", "y[i] = x[i * i]"])
def test_a_users_kernel_is_checked(statement, loop):
    text = f"@kernel\ndef k(x: f32[8], y: Out[f32[8]]):\n  for i in {loop}(8):\n    {statement}"
    with pytest.raises(IndexError, match=r"is out of range for an axis of [xy], of size 8"):
        native(text)(floats(8))


def test_only_unproved_indices_are_checked():
    module = tg.parse("""
@kernel
def k(x: f32[n], y: Out[f32[n]]):
    for i in range(n):
        y[i] = x[n - 1 - i] + (x[i - 1] if i > 0 else 0.0) + x[i * 2]
""")
    assert str(tg.passes.InsertChecks(module)).count("checked") == 1


def test_a_users_operator_is_checked():
    @te.operator
    def shifted_too_far(x):
        return te.compute(x.shape, lambda i: x[i + 1])

    with pytest.raises(IndexError, match="Index 40 is out of range"):
        native("@graph\ndef main(x: f32[n]):\n  return shifted_too_far(x)")(floats(40))


@pytest.mark.parametrize("phase", range(4))
def test_a_users_lowering_pass_is_checked(phase):
    @tg.passes.kernel_pass
    def RunTooFar(kernel):
        def stretch(stmt):
            is_stretched = isinstance(stmt, For) and stmt.kind != "vectorized"
            return replace(stmt, extent=stmt.extent * 10**6) if is_stretched else stmt

        return replace(kernel, body=map_statements(kernel.body, stretch))

    text = "@graph\ndef main(x: f32[64]):\n  return exp(x)"
    with pytest.raises(IndexError):
        native(text, config={"add_lower_pass": [(phase, RunTooFar)]})(floats(64))


@over_levels
def test_uninitialised_scalars_cannot_crash(level):
    text = """
@kernel
def k(x: f32[4], y: Out[f32[4]]):
    at = alloc(i64[()])
    for i in range(4):
        y[i] = x[at] if at < 2 else x[3]
"""
    x = floats(4)
    assert set(native(text, opt_level=level)(x)) <= set(x)


def test_scratch_that_cannot_be_had():
    text = """
@kernel
def k(x: f32[n], y: Out[f32[n]]):
    scratch = alloc(f32[n, n, n, n])
    for i in range(n):
        scratch[i, i, i, i] = x[i]
    for i in range(n):
        y[i] = scratch[i, i, i, i]
"""
    copy = native(text)
    assert_close(copy(floats(5)), floats(5))
    with pytest.raises(MemoryError, match="the buffer scratch"):
        copy(floats(2**16))  # 2**66 bytes, which would wrap around to none


def test_sizes_that_turn_out_wrong():
    window = native("@graph\ndef main(x: f32[1, 1, n]):\n  return max_pool(x, window=5, strides=1)")
    with pytest.raises(tg.Error, match="negative"):
        window(floats(1, 1, 2))
    pair = native("@graph\ndef main(a: f32[n], b: f32[n + 1]):\n  return concat(a, b)")
    with pytest.raises(ValueError, match=r"'b' of main must have size n \+ 1 = 4 .* but has 9"):
        pair(floats(3), floats(9))
    add = native("@graph\ndef main(a: f32[n], b: f32[m]):\n  return a + match_shape(b, (n,))")
    with pytest.raises(ValueError, match=r"(?s)b must have size n = 3 .* but has 2.*line 3"):
        add(floats(3), floats(2))


def test_a_division_by_a_size_fails_only_where_it_is_reached():
    text = """
@kernel
def k(x: f32[n], flags: bool[4], y: Out[i64[4]]):
    for i in range(4):
        y[i] = i64(12 // n) if flags[i] else -1
"""
    divide, flags = native(text), np.array([False, True, False, False])
    assert divide(floats(5), flags).tolist() == [-1, 2, -1, -1]
    assert divide(floats(0), flags & False).tolist() == [-1] * 4
    with pytest.raises(ZeroDivisionError):
        divide(floats(0), flags)
