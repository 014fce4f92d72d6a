"""Operators that move elements and change none: reshape, transpose and broadcast_to."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim, as_dim, flatten_index, product, unflatten_index
from tensorglass.compiler.arith.expr import Expr, apply
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.broadcasting import broadcast_index, require_broadcasts_to
from tensorglass.compiler.ops.checks import (
    as_axes,
    as_shape,
    bad_attribute,
    is_nonnegative,
    mismatch,
    one_per_axis,
)
from tensorglass.compiler.ops.definition import Index, define
from tensorglass.compiler.te.tensor import Tensor
from tensorglass.runtime.core.dtypes import Array


def fill_in_shape(source: Sequence[Dim], shape: tuple[Dim, ...]) -> tuple[Dim, ...]:
    """Replace a -1 in `shape` with the size that is left over, rounded down."""
    if -1 not in shape:
        return shape
    given = [dim for dim in shape if dim != -1]
    if len(given) < len(shape) - 1 or 0 in given:
        raise bad_attribute("shape", shape, "at most one -1, and no 0 beside it")
    # Cancel whole sizes first: the simplifier cannot divide by a sum such as n + 1.
    dividends, divisors = list(source), []
    for dim in given:
        if dim in dividends:
            dividends.remove(dim)
        else:
            divisors.append(dim)
    left_over = as_dim(product(dividends) // product(divisors))
    return tuple(left_over if dim == -1 else dim for dim in shape)


def reshape_attrs(x: TensorType, *, shape: object) -> dict[str, Any]:
    given = as_shape(shape)
    if any(isinstance(dim, int) and dim < -1 for dim in given):
        raise bad_attribute("shape", shape, "sizes that are not negative, and at most one -1")
    return {"shape": fill_in_shape(x.shape, given)}


def reshape_type(x: TensorType, *, shape: tuple[Dim, ...]) -> TensorType:
    result = TensorType(shape, x.dtype)
    if result.size != x.size:
        raise mismatch(
            f"reshape cannot make {result}, with {result.size} elements, from {x}, with {x.size}.",
            result.size,
            x.size,
            "Give a shape with as many elements.",
        )
    return result


def reshape_compute(index: Index, x: Tensor, *, shape: tuple[Dim, ...]) -> Expr:
    """Keep each element's row-major position.

    Where both shapes have had equally many elements so far, the axes before and after do not mix.
    Cutting there keeps divisions out: in (n, 12) -> (n, 3, 4), the first index passes untouched.
    """
    source_cuts = {product(x.shape[:axis]): axis for axis in range(x.rank + 1)}
    result_cuts = {product(shape[:axis]): axis for axis in range(len(shape) + 1)}
    cuts = [(axis, result_cuts[size]) for size, axis in source_cuts.items() if size in result_cuts]
    source: list[Expr] = []
    for (source_start, start), (source_stop, stop) in pairwise([(0, 0), *cuts]):
        position = flatten_index(index[start:stop], shape[start:stop])
        source += unflatten_index(position, x.shape[source_start:source_stop])
    # Two sizes such as n - 4 may both turn out negative, and then their product does not show it.
    doubtful = [axis for axis, dim in enumerate(x.shape) if not is_nonnegative(dim)]
    if len(doubtful) > 1:
        for axis in doubtful:
            source[axis] = apply("checked", source[axis], apply("max", x.shape[axis], 0))
    return x[source]


def reshape_reference(x: Array, *, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


reshape = define(
    "reshape",
    Kind.INDEX_MAP,
    reshape_type,
    reshape_compute,
    reshape_reference,
    canonical_attrs=reshape_attrs,
    is_view=True,
)


def transpose_attrs(x: TensorType, *, axes: object) -> dict[str, Any]:
    if axes is None:
        return {"axes": tuple(reversed(range(x.rank)))}
    return {"axes": as_axes(one_per_axis("axes", axes, x.rank), x.rank)}


def transpose_type(x: TensorType, *, axes: Any = None) -> TensorType:
    return TensorType((x.shape[axis] for axis in axes), x.dtype)


def transpose_compute(index: Index, x: Tensor, *, axes: tuple[int, ...]) -> Expr:
    return x[[index[axes.index(axis)] for axis in range(x.rank)]]


transpose = define(
    "transpose",
    Kind.INDEX_MAP,
    transpose_type,
    transpose_compute,
    np.transpose,
    canonical_attrs=transpose_attrs,
)


def shape_attrs(x: TensorType, *, shape: object) -> dict[str, Any]:
    return {"shape": as_shape(shape)}


def broadcast_to_type(x: TensorType, *, shape: tuple[Dim, ...]) -> TensorType:
    result = TensorType(shape, x.dtype)
    require_broadcasts_to("broadcast_to", x, shape)
    return result


def broadcast_to_compute(index: Index, x: Tensor, *, shape: tuple[Dim, ...]) -> Expr:
    return x[broadcast_index(index, x.shape)]


broadcast_to = define(
    "broadcast_to",
    Kind.INDEX_MAP,
    broadcast_to_type,
    broadcast_to_compute,
    np.broadcast_to,
    canonical_attrs=shape_attrs,
)
