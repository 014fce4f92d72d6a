"""The normalisation layers, as composites: layer_norm and batch_norm (for inference)."""

from typing import Any

import numpy as np

from tensorglass.compiler.arith.scalar_ops import FLOATS
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind, Term
from tensorglass.compiler.ir.values import Operand, TensorType
from tensorglass.compiler.ops.broadcasting import require_broadcasts_to
from tensorglass.compiler.ops.checks import as_axis, as_epsilon, common_dtype, mismatch
from tensorglass.compiler.ops.definition import define, widened
from tensorglass.compiler.ops.elementwise import add, divide, multiply, sqrt, subtract
from tensorglass.compiler.ops.index_maps import reshape
from tensorglass.compiler.ops.rows import normalize, standardized
from tensorglass.runtime.core.dtypes import Array


def layer_norm_attrs(
    x: TensorType, *weights: TensorType, axis: object, epsilon: object
) -> dict[str, Any]:
    return {"axis": as_axis(axis, x.rank), "epsilon": as_epsilon(epsilon)}


def layer_norm_type(
    x: TensorType, scale: TensorType, bias: TensorType, *, axis: int = -1, epsilon: float = 1e-5
) -> TensorType:
    common_dtype("layer_norm", [x, scale, bias], FLOATS)
    require_broadcasts_to("layer_norm", scale, x.shape)
    require_broadcasts_to("layer_norm", bias, x.shape)
    return x


def layer_norm_decomposed(
    x: Operand, scale: Operand, bias: Operand, *, axis: int, epsilon: float
) -> Term:
    normalized = normalize(x, axes=tuple(range(axis, x.type.rank)), epsilon=epsilon)
    return add(multiply(normalized, scale), bias)


def layer_norm_reference(x: Array, scale: Array, bias: Array, *, axis: int, epsilon: float) -> Any:
    return (standardized(x, tuple(range(axis, x.ndim)), epsilon) * scale + bias).astype(x.dtype)


layer_norm = define(
    "layer_norm",
    Kind.OPAQUE,
    layer_norm_type,
    None,
    layer_norm_reference,
    decompose=layer_norm_decomposed,
    canonical_attrs=layer_norm_attrs,
)


def batch_norm_attrs(*types: TensorType, epsilon: object) -> dict[str, Any]:
    return {"epsilon": as_epsilon(epsilon)}


def batch_norm_type(
    x: TensorType,
    scale: TensorType,
    bias: TensorType,
    mean: TensorType,
    variance: TensorType,
    *,
    epsilon: float = 1e-5,
) -> TensorType:
    common_dtype("batch_norm", [x, scale, bias, mean, variance], FLOATS)
    if x.rank < 2:
        raise ShapeError(
            f"batch_norm needs a channel axis, but got {x}.",
            remedy="Shape the input as (batch, channels, ...).",
        )
    channels = x.shape[1]
    for name, given in {"scale": scale, "bias": bias, "mean": mean, "variance": variance}.items():
        if given.shape != (channels,):
            cause = f"batch_norm got the {name} {given} for the {channels} channels of {x}."
            raise mismatch(cause, given.size, channels, f"Give it the shape ({channels},).")
    return x


def batch_norm_decomposed(
    x: Operand, scale: Operand, bias: Operand, mean: Operand, variance: Operand, *, epsilon: float
) -> Term:
    """x * factor + shift. With constant statistics, both fold to one number for each channel."""
    factor = divide(scale, sqrt(add(variance, epsilon)))
    shift = subtract(bias, multiply(mean, factor))
    per_channel = (x.type.shape[1],) + (1,) * (x.type.rank - 2)
    return add(multiply(x, reshape(factor, shape=per_channel)), reshape(shift, shape=per_channel))


def batch_norm_reference(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, *, epsilon: float
) -> Any:
    channels_last = np.moveaxis(widened(x), 1, -1)
    result = (channels_last - mean) / np.sqrt(widened(variance) + epsilon) * scale + bias
    return np.moveaxis(result, -1, 1).astype(x.dtype)


batch_norm = define(
    "batch_norm",
    Kind.OPAQUE,
    batch_norm_type,
    None,
    batch_norm_reference,
    decompose=batch_norm_decomposed,
    canonical_attrs=batch_norm_attrs,
)
