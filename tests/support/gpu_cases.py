"""Small programs of awkward sizes for each default GPU schedule, with their results by NumPy."""

import re

import numpy as np
import pytest
from support.native import assert_close

import tensorglass as tg
from tensorglass.runtime.core.dtypes import to_numpy

SIZES = {"n": 37, "m": 70, "d": 45, "few": 3, "long": 700}
LAST = 'layout="channels_last"'
RESULT, ROW, TILES, CORES = "each result", "each row", "shared tiles", "tensor cores"
GENERIC = "each independent iteration"


def softmax(x, axis=-1):
    exps = np.exp(x - x.max(axis, keepdims=True))
    return exps / exps.sum(axis, keepdims=True)


def normalize(x, axes=-1):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, size, padding, stride=1, fill=0):
    padded = np.pad(x, [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, size, (1, 2))[:, ::stride, ::stride]


def conv(x, w, padding=1, stride=1, groups=1):
    pairs = zip(np.split(x, groups, -1), np.split(w, groups, -1), strict=True)
    parts = [
        np.einsum("nyxcij,ijco->nyxo", windows(a, b.shape[:2], padding, stride), b)
        for a, b in pairs
    ]
    return np.concatenate(parts, -1)


def scores(q, k):
    return np.einsum("ihd,jhd->hij", q, k)


SCORES = "matmul(transpose(a, axes=(1, 0, 2)), transpose(b, axes=(1, 2, 0)))"
CASES = [
    (RESULT, "relu(add(a, b))", ["f32[n, 5, 7]", "f32[7]"], lambda a, b: np.maximum(a + b, 0)),
    (RESULT, "multiply(a, b)", ["f16[few, n, 12]", "f16[12]"], np.multiply),
    (RESULT, "transpose(a, axes=(1, 0))", ["f64[n, m]"], np.transpose),
    (RESULT, "sum(a, axes=0)", ["f32[1031, 50]"], lambda a: a.sum(0)),
    (RESULT, "min(a, axes=0)", ["f32[long, 33]"], lambda a: a.min(0)),
    (RESULT, "sum(a, axes=1)", ["i32[201, 5]"], lambda a: a.sum(1)),
    (RESULT, "softmax(a, axis=0)", ["f32[n, m]"], lambda a: softmax(a, 0)),
    (RESULT, "matmul(a, b)", ["f32[1, 517]", "f32[517, 67]"], np.matmul),
    (
        RESULT,
        f"max_pool(a, window=3, strides=2, padding=1, {LAST})",
        ["f32[few, 9, 11, 8]"],
        lambda a: windows(a, (3, 3), 1, 2, -np.inf).max((-1, -2)),
    ),
    (
        RESULT,
        f"conv(a, b, padding=1, groups=8, {LAST})",
        ["f32[1, 7, 9, 8]", "f32[3, 3, 1, 8]"],
        lambda a, b: conv(a, b, groups=8),
    ),
    (ROW, "softmax(a)", ["f32[few, 2, m]"], softmax),
    (ROW, "softmax(a)", ["f16[5, 132]"], softmax),
    (ROW, "softmax(a)", ["f32[1, 2501]"], softmax),
    (ROW, "normalize(a, axes=(1, 2))", ["f64[3, 26, 44]"], lambda a: normalize(a, (1, 2))),
    (ROW, "max(a, axes=1)", ["i8[7, 301]"], lambda a: a.max(1)),
    (ROW, "sum(a)", ["f32[40003]"], np.sum),
    (ROW, "sum(multiply(a, a))", ["f32[n, m]"], lambda a: (a * a).sum()),
    (ROW, "matmul(a, b)", ["f32[41, 100]", "f32[100]"], np.matmul),
    (TILES, "relu(matmul(a, b))", ["f32[67, 43]", "f32[43, 35]"], lambda a, b: (a @ b).clip(0)),
    (TILES, "matmul(a, b)", ["f32[few, 9, d]", "f32[d, 20]"], np.matmul),
    (TILES, "matmul(a, b)", ["f32[9, 1030]", "f32[1030, 12]"], np.matmul),
    (TILES, "matmul(a, b)", ["i32[2, 17, 20]", "i32[2, 20, 36]"], np.matmul),
    (TILES, "matmul(transpose(a, axes=(1, 0)), a)", ["f64[22, 34]"], lambda a: a.T @ a),
    (TILES, SCORES, ["f32[19, 3, 16]", "f32[21, 3, 16]"], scores),
    (
        TILES,
        f"conv(a, b, padding=1, strides=2, {LAST})",
        ["f32[2, 9, 11, 3]", "f32[3, 3, 3, 10]"],
        lambda a, b: conv(a, b, stride=2),
    ),
    (
        TILES,
        f"conv(a, b, padding=1, groups=2, {LAST})",
        ["f32[few, 5, 6, 16]", "f32[3, 3, 8, 24]"],
        lambda a, b: conv(a, b, groups=2),
    ),
    (CORES, "matmul(a, b)", ["f16[35, 43]", "f16[43, 19]"], np.matmul),
    (CORES, "matmul(a, b)", ["bf16[n, 64]", "bf16[64, 40]"], np.matmul),
    (CORES, SCORES, ["f16[19, 2, 32]", "f16[21, 2, 32]"], scores),
    (CORES, f"conv(a, b, padding=1, {LAST})", ["f16[1, 5, 7, 8]", "f16[3, 3, 8, 24]"], conv),
    (GENERIC, "cumsum(a, axis=1)", ["f32[few, 11, 50]"], lambda a: a.cumsum(1)),
    (GENERIC, "argsort(a, axis=0)", ["f32[n, 5]"], lambda a: a.argsort(0, kind="stable")),
]
TOLERANCES = {"f16": 2e-3, "bf16": 2e-2}


def program(expression, types):
    params = ", ".join(f"{name}: {type_}" for name, type_ in zip("ab", types, strict=False))
    return tg.parse(f"@graph\ndef main({params}):\n    return {expression}")


def arrays_of(types):
    generator, arrays = np.random.default_rng(0), []
    for dtype, *dims in (re.findall(r"\w+", each) for each in types):
        values = generator.standard_normal([SIZES.get(dim) or int(dim) for dim in dims])
        arrays.append((values * (20 if dtype[0] == "i" else 1)).astype(to_numpy(dtype)))
    return arrays


def assert_agrees(result, reference, arrays, types):
    is_float = "f" in types[0][:2]
    expected = np.asarray(reference(*(a.astype(np.float64) if is_float else a for a in arrays)))
    wide = np.asarray(result).astype(expected.dtype)
    assert_close(wide, expected, TOLERANCES.get(types[0].split("[")[0], 1e-5))


def over(cases):
    names = [f"{expression} {' '.join(types)}" for _, expression, types, _ in cases]
    return pytest.mark.parametrize(
        ("strategy", "expression", "types", "reference"), cases, ids=names
    )
