"""Between sizes and data: sizes as tensors, and shapes that are only known at run time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim, as_dim, flatten_index
from tensorglass.compiler.arith.expr import Expr, apply, cast, const
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind, Term
from tensorglass.compiler.ir.values import Operand, TensorType
from tensorglass.compiler.ops.checks import as_integer, as_shape, as_size, as_tuple, bad_attribute
from tensorglass.compiler.ops.definition import Index, define
from tensorglass.compiler.ops.index_maps import shape_attrs
from tensorglass.runtime.core.dtypes import Array


def sizes_attrs(*, values: object, shape: object) -> dict[str, Any]:
    dims = tuple(as_size("values", value) for value in as_tuple(values))
    for dim in dims:
        if isinstance(dim, int):
            as_integer("values", dim, -(2**63), 2**63 - 1)
    if shape is None:
        shape = (len(dims),) if isinstance(values, tuple) else ()
    return {"values": dims, "shape": as_shape(shape)}


def sizes_type(*, values: tuple[Dim, ...], shape: Any = None) -> TensorType:
    result = TensorType(shape, "i64")
    if result.size != len(values) or not result.is_static:
        raise bad_attribute("shape", shape, f"a fixed shape with {len(values)} element(s)")
    return result


def sizes_compute(index: Index, *, values: tuple[Dim, ...], shape: tuple[int, ...]) -> Expr:
    position = flatten_index(index, shape)

    def choose(candidates: Sequence[Dim], first: int) -> Expr:
        if len(candidates) == 1:
            return cast(candidates[0], "i64")
        half = len(candidates) // 2
        left, right = choose(candidates[:half], first), choose(candidates[half:], first + half)
        return apply("select", position < first + half, left, right)

    return choose(values, 0) if values else const(0, "i64")


def sizes_reference(*, values: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    return np.array(values, np.int64).reshape(shape)


sizes = define(
    "sizes", Kind.SELECTION, sizes_type, sizes_compute, sizes_reference, canonical_attrs=sizes_attrs
)


def shape_of_type(x: TensorType) -> TensorType:
    return TensorType((x.rank,), "i64")


def shape_of_reference(x: Array) -> Array:
    return np.array(x.shape, np.int64)


def shape_of_decomposed(x: Operand) -> Term:
    return sizes(values=x.type.shape)


shape_of = define(
    "shape_of", Kind.OPAQUE, shape_of_type, None, shape_of_reference, decompose=shape_of_decomposed
)


def arange_attrs(*, size: object) -> dict[str, Any]:
    return {"size": as_size("size", size)}


def arange_type(*, size: Dim) -> TensorType:
    return TensorType((size,), "i64")


def arange_compute(index: Index, *, size: Dim) -> Expr:
    return cast(index[0], "i64")


def arange_reference(*, size: int) -> Array:
    return np.arange(size, dtype=np.int64)


arange = define(
    "arange",
    Kind.SELECTION,
    arange_type,
    arange_compute,
    arange_reference,
    canonical_attrs=arange_attrs,
)


def match_shape_type(x: TensorType, *, shape: tuple[Dim, ...]) -> TensorType:
    result = TensorType(shape, x.dtype)
    gaps = [as_dim(left - right) for left, right in zip(x.shape, shape, strict=False)]
    if x.rank != result.rank or any(isinstance(gap, int) and gap != 0 for gap in gaps):
        raise ShapeError(
            f"match_shape can never succeed: {x} is not {result}.",
            remedy="It only checks a shape. Change one with reshape, slice or pad.",
        )
    return result


def match_shape_reference(x: Array, *, shape: tuple[int, ...]) -> Array:
    if x.shape != shape:
        raise ShapeError(
            f"match_shape expects the shape {shape}, but got {x.shape}.",
            remedy="Check the sizes of the inputs.",
        )
    return x


match_shape = define(
    "match_shape",
    Kind.OPAQUE,
    match_shape_type,
    None,
    match_shape_reference,
    canonical_attrs=shape_attrs,
    is_view=True,
    has_effects=True,
    binds_sizes=True,
)
