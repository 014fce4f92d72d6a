"""Operators that measure a row, then rescale it: softmax and normalize.

What is the same along a row gets a stage of its own (`inline=False`), so that a row costs one
division and its elements only a multiplication each.
"""

from math import prod
from typing import Any

import numpy as np

from tensorglass.compiler import te
from tensorglass.compiler.arith.dims import product
from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.arith.scalar_ops import FLOATS
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import as_axes, as_axis, as_epsilon, common_dtype
from tensorglass.compiler.ops.definition import Index, define, widened
from tensorglass.compiler.ops.reductions import Axes, fold, largest, without
from tensorglass.runtime.core.dtypes import Array


def softmax_attrs(x: TensorType, *, axis: object) -> dict[str, Any]:
    return {"axis": as_axis(axis, x.rank)}


def softmax_type(x: TensorType, *, axis: int = -1) -> TensorType:
    common_dtype("softmax", [x], FLOATS)
    return x


def softmax_compute(index: Index, x: te.Tensor, *, axis: int) -> Expr:
    axes = (axis,)
    rows = without(x.shape, axes)
    # Subtracting the peak changes nothing in exact arithmetic, and keeps exp from overflowing.
    peak = te.compute(rows, lambda *row: fold("max", x, axes, row, lambda at: x[at]), "peak")
    exps = te.compute(
        x.shape, lambda *at: te.exp(x[at] - peak[without(at, axes)]), "exps", inline=False
    )
    total = te.compute(rows, lambda *row: fold("add", x, axes, row, lambda at: exps[at]), "total")
    scale = te.compute(rows, lambda *row: 1 / total[row], "scale", inline=False)
    return exps[index] * scale[without(index, axes)]


def softmax_reference(x: Array, *, axis: int) -> Any:
    exps = np.exp(widened(x) - largest(x, axis=axis, keepdims=True))
    return (exps / exps.sum(axis, keepdims=True)).astype(x.dtype)


softmax = define(
    "softmax",
    Kind.ROW,
    softmax_type,
    softmax_compute,
    softmax_reference,
    canonical_attrs=softmax_attrs,
)


def normalize_attrs(x: TensorType, *, axes: object, epsilon: object) -> dict[str, Any]:
    return {"axes": tuple(sorted(as_axes(axes, x.rank))), "epsilon": as_epsilon(epsilon)}


def normalize_type(x: TensorType, *, axes: Axes = (-1,), epsilon: float = 1e-5) -> TensorType:
    common_dtype("normalize", [x], FLOATS)
    return x


def normalize_compute(index: Index, x: te.Tensor, *, axes: Axes, epsilon: float) -> Expr:
    rows = without(x.shape, axes)
    count = te.cast(product(x.shape[axis] for axis in axes), x.dtype)
    mean = te.compute(
        rows, lambda *row: fold("add", x, axes, row, lambda at: x[at]) / count, "mean", inline=False
    )

    def centred(at: Index) -> Expr:
        return x[at] - mean[without(at, axes)]

    # A second pass over the row: the mean of squares less the squared mean would cancel badly.
    def variance_of(*row: Expr) -> Expr:
        return fold("add", x, axes, row, lambda at: centred(at) * centred(at)) / count

    variance = te.compute(rows, variance_of, "variance")
    scale = te.compute(
        rows, lambda *row: 1 / te.sqrt(variance[row] + epsilon), "scale", inline=False
    )
    return centred(index) * scale[without(index, axes)]


def standardized(x: Array, axes: Axes, epsilon: float) -> Any:
    """(x - mean) / sqrt(variance + epsilon), in float64."""
    count = prod(x.shape[axis] for axis in axes)
    centred = widened(x) - widened(x).sum(axes, keepdims=True) / count
    variance = np.square(centred).sum(axes, keepdims=True) / count
    return centred / np.sqrt(variance + epsilon)


def normalize_reference(x: Array, *, axes: Axes, epsilon: float) -> Any:
    return standardized(x, axes, epsilon).astype(x.dtype)


normalize = define(
    "normalize",
    Kind.ROW,
    normalize_type,
    normalize_compute,
    normalize_reference,
    canonical_attrs=normalize_attrs,
)
