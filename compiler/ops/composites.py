"""Operators that are short for a few others. They need no kernels: a pass writes them out."""

import math
from typing import Any

import numpy as np

from tensorglass.compiler.arith import numeric
from tensorglass.compiler.arith.dims import product
from tensorglass.compiler.arith.scalar_ops import FLOATS
from tensorglass.compiler.ir.operator import Call, Kind, Term
from tensorglass.compiler.ir.values import Operand, TensorType
from tensorglass.compiler.ops.checks import as_flag, common_dtype
from tensorglass.compiler.ops.definition import define, widened
from tensorglass.compiler.ops.elementwise import (
    add,
    cast,
    divide,
    equal,
    erf,
    exp,
    log,
    multiply,
    negative,
    subtract,
    tanh,
    where,
)
from tensorglass.compiler.ops.index_maps import broadcast_to
from tensorglass.compiler.ops.pooling import fold_patches, pool_attrs, pooled_type, sum_pool
from tensorglass.compiler.ops.reductions import (
    Axes,
    largest,
    max_,
    reduced_shape,
    reduction_attrs,
    sum_,
)
from tensorglass.compiler.ops.rows import softmax_attrs
from tensorglass.compiler.ops.shapes import sizes
from tensorglass.compiler.ops.windows import Window, join_image, split_image
from tensorglass.runtime.core.dtypes import Array, to_numpy


def sigmoid_type(x: TensorType) -> TensorType:
    common_dtype("sigmoid", [x], FLOATS)
    return x


def sigmoid_decomposed(x: Operand) -> Term:
    return divide(1, add(exp(negative(x)), 1))


def sigmoid_reference(x: Array) -> Any:
    return np.exp(-np.logaddexp(0, -widened(x))).astype(x.dtype)


sigmoid = define(
    "sigmoid", Kind.ELEMENTWISE, sigmoid_type, None, sigmoid_reference, decompose=sigmoid_decomposed
)


def log1p_type(x: TensorType) -> TensorType:
    common_dtype("log1p", [x], FLOATS)
    return x


def log1p_decomposed(x: Operand | Call) -> Term:
    # 1 + x is rounded, so its logarithm is scaled by how much of x survived.
    total = add(x, 1)
    survived = subtract(total, 1)
    correction = where(equal(survived, x), 1, divide(x, survived))
    return where(equal(total, 1), x, multiply(log(total), correction))


def log1p_reference(x: Array) -> Any:
    return np.log1p(widened(x)).astype(x.dtype)


log1p = define(
    "log1p", Kind.ELEMENTWISE, log1p_type, None, log1p_reference, decompose=log1p_decomposed
)

GELU_CUBIC = 0.044715  # makes the curve of tanh follow that of erf


def gelu_type(x: TensorType, *, approximate: bool = False) -> TensorType:
    as_flag("approximate", approximate)
    common_dtype("gelu", [x], FLOATS)
    return x


def gelu_decomposed(x: Operand, *, approximate: bool) -> Term:
    if approximate:
        cubic = add(x, multiply(multiply(multiply(x, x), x), GELU_CUBIC))
        curve = tanh(multiply(cubic, math.sqrt(2 / math.pi)))
    else:
        curve = erf(multiply(x, math.sqrt(0.5)))
    return multiply(multiply(x, 0.5), add(curve, 1))


def gelu_reference(x: Array, *, approximate: bool) -> Any:
    wide = widened(x)
    if approximate:
        curve = np.tanh(np.sqrt(2 / np.pi) * (wide + GELU_CUBIC * wide**3))
    else:
        curve = numeric.erf(np.asarray(wide / np.sqrt(2)))
    return (wide * (1 + curve) / 2).astype(x.dtype)


gelu = define("gelu", Kind.ELEMENTWISE, gelu_type, None, gelu_reference, decompose=gelu_decomposed)


def mean_type(x: TensorType, *, axes: Any = None, keepdims: bool = False) -> TensorType:
    return TensorType(reduced_shape(x.shape, axes, keepdims), common_dtype("mean", [x], FLOATS))


def mean_decomposed(x: Operand, *, axes: Axes, keepdims: bool) -> Term:
    count = product(x.type.shape[axis] for axis in axes)
    divisor = count if isinstance(count, int) else cast(sizes(values=count), dtype=x.type.dtype)
    return divide(sum_(x, axes=axes, keepdims=keepdims), divisor)


def mean_reference(x: Array, *, axes: Axes, keepdims: bool) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    return (widened(x).sum(axis=axes, keepdims=keepdims) / count).astype(x.dtype)


mean = define(
    "mean",
    Kind.REDUCTION,
    mean_type,
    None,
    mean_reference,
    decompose=mean_decomposed,
    canonical_attrs=reduction_attrs,
)


def log_softmax_type(x: TensorType, *, axis: int = -1) -> TensorType:
    common_dtype("log_softmax", [x], FLOATS)
    return x


def log_softmax_decomposed(x: Operand, *, axis: int) -> Term:
    # Not log(softmax(x)), which would turn a tiny probability into minus infinity.
    shifted = subtract(x, max_(x, axes=axis, keepdims=True))
    # The largest element adds exactly 1 to the sum. Kept apart, it cannot swamp the others.
    is_largest = equal(shifted, 0)
    others = sum_(where(is_largest, 0, exp(shifted)), axes=axis, keepdims=True)
    ties = subtract(sum_(cast(is_largest, dtype=x.type.dtype), axes=axis, keepdims=True), 1)
    return subtract(shifted, log1p_decomposed(add(others, ties)))


def log_softmax_reference(x: Array, *, axis: int) -> Any:
    shifted = widened(x) - largest(x, axis=axis, keepdims=True)
    return (shifted - np.logaddexp.reduce(shifted, axis, keepdims=True)).astype(x.dtype)


log_softmax = define(
    "log_softmax",
    Kind.ROW,
    log_softmax_type,
    None,
    log_softmax_reference,
    decompose=log_softmax_decomposed,
    canonical_attrs=softmax_attrs,
)


def average_pool_attrs(x: TensorType, *, count_padding: object, **rest: Any) -> dict[str, Any]:
    return {"count_padding": as_flag("count_padding", count_padding), **pool_attrs(x, **rest)}


def average_pool_type(
    x: TensorType,
    *,
    window: Any,
    strides: Any = None,
    dilations: Any = 1,
    padding: Any = 0,
    layout: str = "channels_first",
    count_padding: bool = False,
) -> TensorType:
    common_dtype("average_pool", [x], FLOATS)
    return pooled_type(x, Window(window, strides, dilations, padding, layout))


def average_pool_decomposed(x: Operand, *, count_padding: bool, **attrs: Any) -> Term:
    if count_padding or not any(map(any, attrs["padding"])):
        return divide(sum_pool(x, **attrs), float(math.prod(attrs["window"])))
    # Pooling an image of ones counts the real elements in each window.
    _, _, space = split_image(x.type.shape, attrs["layout"])
    one = np.ones((), to_numpy(x.type.dtype))
    ones = broadcast_to(one, shape=join_image(1, 1, space, attrs["layout"]))
    return divide(sum_pool(x, **attrs), sum_pool(ones, **attrs))


def average_pool_reference(x: Array, *, window: Any, count_padding: bool, **sliding: Any) -> Any:
    frame = Window(window, **sliding)
    counts = fold_patches(np.ones(x.shape), frame, np.sum, fill=count_padding)
    return (fold_patches(widened(x), frame, np.sum, fill=0) / counts).astype(x.dtype)


average_pool = define(
    "average_pool",
    Kind.REDUCTION,
    average_pool_type,
    None,
    average_pool_reference,
    decompose=average_pool_decomposed,
    canonical_attrs=average_pool_attrs,
)
