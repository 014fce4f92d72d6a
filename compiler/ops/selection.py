"""Operators that choose each element by a test or a lookup: pad, concat and gather."""

import operator
import sys
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Expr, ExprLike, apply, cast, const
from tensorglass.compiler.arith.extents import require_small_size
from tensorglass.compiler.arith.scalar_ops import INTEGERS
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import (
    as_axis,
    as_size,
    bad_attribute,
    common_dtype,
    is_nonnegative,
    mismatch,
    one_per_axis,
)
from tensorglass.compiler.ops.definition import Index, define
from tensorglass.compiler.te.tensor import Tensor
from tensorglass.runtime.core.dtypes import INDEX, Array, is_float, is_signed
from tensorglass.runtime.core.errors import OutOfRangeError

Widths = Sequence[tuple[Dim, Dim]]  # how much to add before and after, for each axis


def read_padded(x: Tensor, index: Sequence[Expr], widths: Widths, fill: ExprLike) -> Expr:
    """The element at `index` of `x` with a border of `fill` around it."""
    source = []
    tests = []
    for i, size, (before, after) in zip(index, x.shape, widths, strict=True):
        inner = i if before == 0 else i - before
        source.append(inner)
        if before != 0:
            tests.append(inner >= 0)
        if after != 0:
            tests.append(inner < size)
    return apply("if_else", reduce(operator.and_, tests), x[source], fill) if tests else x[source]


def as_width_pair(pair: object) -> tuple[Dim, ...]:
    if isinstance(pair, tuple) and len(pair) == 2:
        widths = tuple(as_size("widths", width) for width in pair)
        if all(map(is_nonnegative, widths)):
            return widths
    raise bad_attribute("widths", pair, "a (before, after) pair for each axis, never negative")


def as_element(value: object, dtype: str) -> float:
    if isinstance(value, float) and is_float(dtype):
        return value
    if isinstance(value, int | float) and abs(value) <= sys.float_info.max:
        return float(value) if is_float(dtype) else const(value, dtype).value
    raise bad_attribute("value", value, f"a number that {dtype} can hold")


def pad_attrs(x: TensorType, *, widths: object, value: object) -> dict[str, Any]:
    pairs = tuple(map(as_width_pair, one_per_axis("widths", widths, x.rank)))
    return {"widths": pairs, "value": as_element(value, x.dtype)}


def pad_type(x: TensorType, *, widths: Widths, value: float = 0) -> TensorType:
    sizes = zip(x.shape, widths, strict=True)
    return TensorType((before + size + after for size, (before, after) in sizes), x.dtype)


def pad_compute(index: Index, x: Tensor, *, widths: Widths, value: float) -> Expr:
    return read_padded(x, index, widths, const(value, x.dtype))


def pad_reference(x: Array, *, widths: Any, value: float) -> Array:
    return np.pad(x, widths, constant_values=x.dtype.type(value)) if x.ndim else x


pad = define("pad", Kind.SELECTION, pad_type, pad_compute, pad_reference, canonical_attrs=pad_attrs)


def concat_attrs(*xs: TensorType, axis: object) -> dict[str, Any]:
    if not xs:
        raise ShapeError("concat has nothing to join.", remedy="Write concat(a, b, axis=0).")
    return {"axis": as_axis(axis, xs[0].rank)}


def concat_type(*xs: TensorType, axis: int = 0) -> TensorType:
    first = xs[0]
    for x in xs:
        cause = f"concat cannot join {first} and {x} along axis {axis}."
        if x.rank != first.rank:
            raise ShapeError(cause, remedy="Give them the same number of axes.")
        for other_axis, (expected, dim) in enumerate(zip(first.shape, x.shape, strict=True)):
            if other_axis != axis and dim != expected:
                raise mismatch(cause, expected, dim, "Their other axes must have equal sizes.")
    shape = (*first.shape[:axis], joined_size(xs, axis), *first.shape[axis + 1 :])
    return TensorType(shape, common_dtype("concat", xs))


def joined_size(xs: Sequence[TensorType | Tensor], axis: int) -> Dim:
    total: Dim = 0
    for x in xs:
        total = as_dim(total + x.shape[axis])
        require_small_size(total)  # at each step, since each costs more than the last
    return total


def concat_compute(index: Index, *xs: Tensor, axis: int) -> Expr:
    """Find the right input by halving, so that many inputs need few tests."""

    def read(parts: Sequence[Tensor], position: Expr) -> Expr:
        if len(parts) == 1:
            return parts[0][(*index[:axis], position, *index[axis + 1 :])]
        left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        border = joined_size(left, axis)
        in_left, in_right = read(left, position), read(right, position - border)
        return apply("if_else", position < border, in_left, in_right)

    return read([x for x in xs if x.shape[axis] != 0] or xs[:1], index[axis])


def concat_reference(*xs: Array, axis: int) -> Array:
    return np.concatenate(xs, axis)


concat = define(
    "concat",
    Kind.SELECTION,
    concat_type,
    concat_compute,
    concat_reference,
    canonical_attrs=concat_attrs,
)


def gather_attrs(x: TensorType, indices: TensorType, *, axis: object) -> dict[str, Any]:
    return {"axis": as_axis(axis, x.rank)}


def gather_type(x: TensorType, indices: TensorType, *, axis: int = 0) -> TensorType:
    common_dtype("The index tensor of gather", [indices], INTEGERS)
    return TensorType((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype)


def gather_compute(index: Index, x: Tensor, indices: Tensor, *, axis: int) -> Expr:
    size = x.shape[axis]
    chosen = cast(indices[index[axis : axis + indices.rank]], INDEX)
    if is_signed(indices.dtype):
        chosen = apply("select", chosen < 0, chosen + size, chosen)
    return x[(*index[:axis], apply("checked", chosen, size), *index[axis + indices.rank :])]


def gather_reference(x: Array, indices: Array, *, axis: int) -> Any:
    size = x.shape[axis]
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if 0 in shape:
        return np.empty(shape, x.dtype)
    for extreme in (int(indices.min()), int(indices.max())):
        if not -size <= extreme < size:
            raise OutOfRangeError(
                f"The index {extreme} is out of range for an axis of size {size}.",
                remedy="Check the indices given to gather.",
            )
    return x[(slice(None),) * axis + (indices.astype(np.int64), ...)]


gather = define(
    "gather",
    Kind.SELECTION,
    gather_type,
    gather_compute,
    gather_reference,
    canonical_attrs=gather_attrs,
)
