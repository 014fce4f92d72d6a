import math
import pickle

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.arith import Var, apply, const, substitute
from tensorglass.compiler.arith.dims import as_dim, evaluate_dim, flatten_index, unflatten_index
from tensorglass.compiler.arith.expr import as_expr, cast
from tensorglass.compiler.arith.numeric import convert, erf
from tensorglass.compiler.arith.printing import format_f32

i, m, n = map(Var, "imn")


def test_equal_expressions_are_one_object():
    assert i * 4 + 1 is Var("i") * 4 + 1
    assert const(math.nan, "f32") is const(math.nan, "f32")
    assert const(0.0, "f32") is not const(-0.0, "f32")
    assert pickle.loads(pickle.dumps(i * 4 + 1)) is i * 4 + 1


def test_substitution_is_simultaneous():
    assert substitute(m - n, {m: n, n: m}) is n - m


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: i + const(1, "f32"), "cannot combine index with f32"),
        (lambda: i / 2, "needs float operands"),
        (lambda: i + 0.5, "0.5 is not a value of index"),
        (lambda: const(256, "u8"), "256 is not a value of u8"),
        (lambda: apply("select", i, 1, 2), "must be a bool"),
        (lambda: bool(i < n), "Python cannot branch on it"),
        (lambda: as_dim(const(1, "f32")), "cannot be a size"),
    ],
)
def test_ill_typed_expressions_are_refused(build, message):
    with pytest.raises(tg.DiagnosticError, match=message):
        build()


def test_flat_positions_agree_with_numpy():
    shape, sizes = (n, 3, m), {n: 2, m: 4}
    for position in range(24):
        indices = [
            evaluate_dim(index, sizes) for index in unflatten_index(as_expr(position), shape)
        ]
        assert tuple(indices) == np.unravel_index(position, (2, 3, 4))
        assert evaluate_dim(flatten_index([*map(as_expr, indices)], shape), sizes) == position


def test_erf_is_accurate_to_f64():
    rng = np.random.default_rng(0)
    points = np.r_[rng.normal(size=40_000) * 2, np.logspace(-300, 2, 500), 0, np.inf, -np.inf]
    np.testing.assert_allclose(erf(points), [math.erf(x) for x in points], rtol=5e-16)
    assert np.isnan(erf(np.nan))
    assert erf(np.ones((2, 3), np.float32)).dtype == np.float32


@pytest.mark.parametrize("source", ["f32", "f64"])
@pytest.mark.parametrize(
    ("dtype", "lowest", "highest"),
    [("i8", -128, 127), ("u8", 0, 255), ("i64", -(2**63), 2**63 - 1), ("u64", 0, 2**64 - 1)],
)
def test_casts_to_integers_saturate(source, dtype, lowest, highest):
    values = [math.nan, math.inf, -math.inf, 2.0**64, -1e30, 2.9, -0.9]
    expected = [0, highest, lowest, highest, lowest, 2, 0]
    array = np.array(values, np.float32 if source == "f32" else np.float64)
    assert convert(array, dtype).tolist() == expected
    assert [cast(const(value, source), dtype).value for value in values] == expected


def test_every_f32_reads_back_from_its_text():
    bits = np.random.default_rng(0).integers(0, 0x7F800000, 2000, dtype=np.uint32)
    rounds_twice = np.array([0x15AE43FD], np.uint32)  # 7.038531e-26
    for value in np.r_[bits, rounds_twice].view(np.float32):
        assert np.float32(float(format_f32(float(value)))) == value
