"""Sums of products: matmul and conv. Each describes one element; the schedule picks the loops."""

from collections.abc import Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np

from tensorglass.compiler import te
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Expr, cast
from tensorglass.compiler.arith.scalar_ops import NUMBERS
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.broadcasting import broadcast_index, broadcast_shapes
from tensorglass.compiler.ops.checks import as_integer, common_dtype, mismatch
from tensorglass.compiler.ops.definition import Index, define, widened
from tensorglass.compiler.ops.windows import Window, sliding_attrs, split_image
from tensorglass.compiler.te.tensor import Axis
from tensorglass.runtime.core.dtypes import Array, working_dtype

T = TypeVar("T")


def sum_of_products(left: Expr, right: Expr, axes: Sequence[Axis]) -> Expr:
    """Halves are widened as they are loaded, and only the finished sum is rounded."""
    working = working_dtype(left.dtype)
    return cast(te.sum(cast(left, working) * cast(right, working), axes), left.dtype)


def matmul_type(a: TensorType, b: TensorType) -> TensorType:
    """As in NumPy: leading axes broadcast, and a vector serves as a row or as a column."""
    dtype = common_dtype("matmul", [a, b], NUMBERS)
    if a.rank == 0 or b.rank == 0:
        raise ShapeError(f"matmul cannot take {a} and {b}.", remedy="Scale with multiply instead.")
    columns, rows = a.shape[-1], b.shape[-2 if b.rank > 1 else 0]
    if columns != rows:
        remedy = f"Give the right operand {columns} rows."
        if columns == b.shape[-1]:
            remedy = "Transpose the right operand if it is stored (outputs, inputs)."
        cause = f"matmul cannot match {columns} columns with {rows} rows: it got {a} and {b}."
        raise mismatch(cause, columns, rows, remedy)
    batch = broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2])
    width = b.shape[-1:] if b.rank > 1 else ()
    return TensorType((*batch, *a.shape[-2:-1], *width), dtype)


def matmul_compute(index: Index, a: te.Tensor, b: te.Tensor) -> Expr:
    rest, column = (index[:-1], index[-1:]) if b.rank > 1 else (index, ())
    batch, row = (rest[:-1], rest[-1:]) if a.rank > 1 else (rest, ())
    k = te.reduce_axis(a.shape[-1], "k")
    left = a[(*broadcast_index(batch, a.shape[:-2]), *row, k)]
    right = b[(*broadcast_index(batch, b.shape[:-2]), k, *column)]
    return sum_of_products(left, right, [k])


def matmul_reference(a: Array, b: Array) -> Any:
    return (widened(a) @ widened(b)).astype(a.dtype)


matmul = define("matmul", Kind.CONTRACTION, matmul_type, matmul_compute, matmul_reference)


def split_filters(items: Sequence[T], layout: str) -> tuple[T, T, tuple[T, ...]]:
    """The output-channel, input-channel and window parts of the weights' shape."""
    if layout == "channels_first":
        return items[0], items[1], tuple(items[2:])
    return items[-1], items[-2], tuple(items[:-2])


def conv_attrs(x: TensorType, w: TensorType, *, groups: object, **sliding: Any) -> dict[str, Any]:
    return {"groups": as_integer("groups", groups, lowest=1), **sliding_attrs(x, **sliding)}


def conv_type(
    x: TensorType,
    w: TensorType,
    *,
    strides: Any = 1,
    dilations: Any = 1,
    padding: Any = 0,
    groups: int = 1,
    layout: str = "channels_first",
) -> TensorType:
    dtype = common_dtype("conv", [x, w], NUMBERS)
    order = "outputs, channels / groups, *window"
    if layout == "channels_last":
        order = "*window, channels / groups, outputs"
    cause = f"conv cannot apply the weights {w} to {x} in {groups} group(s)"
    remedy = f"Shape the weights as ({order})."
    if w.rank != x.rank:
        raise ShapeError(f"{cause}: their numbers of axes differ.", remedy=remedy)
    _, channels, _ = split_image(x.shape, layout)
    outputs, group_channels, window = split_filters(w.shape, layout)
    expected = as_dim(group_channels * groups)
    if channels != expected:
        cause += f": they expect {expected} channels, not {channels}."
        raise mismatch(cause, channels, expected, remedy)
    if as_dim(outputs % groups) != 0:
        raise ShapeError(f"{cause}: {outputs} outputs do not divide evenly.", remedy=remedy)
    if 0 in window:
        raise ShapeError(f"{cause}: the window is empty.", remedy=remedy)
    frame = Window(window, strides, dilations, padding, layout)
    return TensorType(frame.result_shape(x, outputs), dtype)


def conv_compute(index: Index, x: te.Tensor, w: te.Tensor, *, groups: int, **sliding: Any) -> Expr:
    layout = sliding["layout"]
    outputs, group_channels, window = split_filters(w.shape, layout)
    _, output, _ = split_image(index, layout)
    frame = Window(window, **sliding)
    taps = frame.counters()
    c = te.reduce_axis(group_channels, "c")
    channel: Expr = c
    if groups > 1 and outputs != 0:
        group_outputs: Dim = outputs // groups
        channel = output // group_outputs * group_channels + c
    weight = w[(output, c, *taps) if layout == "channels_first" else (*taps, c, output)]
    return sum_of_products(frame.read(x, index, channel, taps, fill=0), weight, [*taps, c])


def conv_reference(x: Array, w: Array, *, groups: int, **sliding: Any) -> Array:
    """One matrix product for each group: its filters, by its windows laid out as columns."""
    if sliding["layout"] == "channels_last":
        w = np.moveaxis(w, (-1, -2), (0, 1))
    outputs, rank = len(w), w.ndim - 2
    frame = Window(w.shape[2:], **sliding)
    patches = frame.patches(x, fill=0)
    batch, positions = len(x), patches.shape[2 : 2 + rank]
    depth = prod(w.shape[1:])
    columns = np.moveaxis(patches, range(-rank, 0), range(2, 2 + rank))
    columns = columns.reshape(batch, groups, depth, prod(positions))
    result = widened(w).reshape(groups, outputs // groups, depth) @ widened(columns)
    return frame.in_layout(result.reshape(batch, outputs, *positions).astype(x.dtype))


conv = define(
    "conv", Kind.CONTRACTION, conv_type, conv_compute, conv_reference, canonical_attrs=conv_attrs
)
