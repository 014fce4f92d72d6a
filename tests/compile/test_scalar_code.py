"""Each scalar operation in native code, alone and in vectors, against NumPy."""

import math

import numpy as np
import pytest
from support.native import IS_FULL_RUN, TARGETS, native

from tensorglass.runtime.core.dtypes import NUMPY_DTYPES

LOOPS = {"scalar": "for j in range(8)", "vector": "for j in vectorized(8)"}
INTEGERS = [name for name, dtype in NUMPY_DTYPES.items() if dtype.kind in "iu"]
over_loops = pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)


def edge_values(dtype):
    kind = NUMPY_DTYPES[dtype]
    if kind.kind == "f":
        large = min(1e10, float(np.finfo(kind).max))
        return np.array([np.nan, np.inf, -np.inf, 0.0, -2.5, 3.5, large, -300.7], kind)
    if kind.kind == "b":
        return np.array([True, False] * 4)
    limits = np.iinfo(kind)
    return np.array(
        [limits.min or 9, limits.max, 1, 2, 7, 100, *np.array([-1, -7]).astype(kind)], kind
    )


def check_table(dtype, loop, formulas):
    """Compute every formula for every pair of edge values, in one kernel."""
    values = edge_values(dtype)
    with np.errstate(all="ignore"):
        expected = [
            oracle(*np.meshgrid(values, values, indexing="ij")) for oracle in formulas.values()
        ]
    names = {kind: name for name, kind in NUMPY_DTYPES.items()}
    outputs = ", ".join(f"y{n}: Out[{names[e.dtype]}[8, 8]]" for n, e in enumerate(expected))
    lines = [f"@kernel\ndef table(x: {dtype}[8], {outputs}):\n  for i in range(8):\n    {loop}:"]
    lines += [f"      {each}" for each in ("a = x[i]", "b = x[j]")]
    lines += [f"      y{n}[i, j] = {formula}" for n, formula in enumerate(formulas)]
    for formula, got, wanted in zip(
        formulas, native("\n".join(lines))(values), expected, strict=True
    ):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-6, err_msg=formula)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=formula)


ORDERED = {
    "a < b": np.less,
    "a <= b": np.less_equal,
    "a == b": np.equal,
    "a != b": np.not_equal,
    "min(a, b)": np.minimum,
    "max(a, b)": np.maximum,
    "a if a > b else b": lambda a, b: np.where(a > b, a, b),
}
ARITHMETIC = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "-b": lambda a, b: -b,
    "abs(b)": lambda a, b: np.abs(b),
}


@over_loops
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype, loop):
    divisions = {
        "a // b": np.floor_divide,
        "a % b": np.mod,
        "truncdiv(a, b)": lambda a, b: (a - np.fmod(a, b)) // b,
        "b // 4": lambda a, b: b // 4,
    }
    check_table(dtype, loop, ORDERED | ARITHMETIC | divisions)


@over_loops
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_floats(dtype, loop):
    functions = ["exp", "log", "sqrt", "tanh", "sin", "cos", "floor", "ceil", "round"]
    unary = {f"{name}(b)": lambda a, b, name=name: getattr(np, name)(b) for name in functions}
    check_table(
        dtype, loop, ORDERED | ARITHMETIC | unary | {"a / b": np.divide, "a ** b": np.power}
    )


@over_loops
def test_booleans(loop):
    logic = {"a and b": np.logical_and, "a or b": np.logical_or, "not b": lambda a, b: ~b}
    check_table("bool", loop, ORDERED | logic)


def converted(array, kind):
    if array.dtype.kind != "f" or kind.kind not in "iu":
        return array.astype(kind)
    limits = np.iinfo(kind)
    saturated = [
        0 if np.isnan(v) else int(min(max(float(v), limits.min), limits.max)) for v in array.flat
    ]
    return np.array(saturated, kind).reshape(array.shape)


@over_loops
@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_casts(dtype, loop):
    casts = {
        f"{name}(b)": lambda a, b, k=kind: converted(b, k) for name, kind in NUMPY_DTYPES.items()
    }
    check_table(dtype, loop, casts)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("name", "exact", "ulps"),
    [("exp", np.exp, 2), ("tanh", np.tanh, 6), ("erf", np.vectorize(math.erf), 6)],
)
def test_approximations_over_all_magnitudes(name, exact, ulps, target):
    with np.errstate(all="ignore"):
        bits = np.arange(0, 2**32, 997 if IS_FULL_RUN else 9973).astype(np.uint32)
        x = np.concatenate([bits.view(np.float32), np.linspace(-110, 110, 10**5, dtype="f")])
        x = np.concatenate([x, np.float32([np.inf, -np.inf, 0.0, -0.0])])
        got = native(f"@graph\ndef main(x: f32[n]):\n  return {name}(x)", target)(x)
        wanted = exact(x.astype(np.float64))
        rounded = wanted.astype(np.float32)
        finite = np.isfinite(rounded)
        is_flushed = (got == 0) & (wanted < 2e-38) & (name == "exp")
        errors = np.where(is_flushed, 0, np.abs(got - wanted))[finite] / np.spacing(
            np.abs(rounded[finite])
        )
    assert errors.max() <= ulps
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(got[-4:], rounded[-4:])


@pytest.mark.parametrize("target", TARGETS)
def test_erf_keeps_its_last_digits_near_one(target):
    x = np.linspace(2, 5, 10**4, dtype=np.float32)
    got = native("@graph\ndef main(x: f32[n]):\n  return erf(x)", target)(x)
    assert np.abs(got - np.vectorize(math.erf)(x.astype(np.float64))).max() <= 2 * 2**-24
