"""Operators that write at computed places. Each merges the indexed axes, and scatters rows."""

from collections.abc import Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, floor_mod, size_as
from tensorglass.compiler.frontends.onnx.converters.gathering import (
    element_coordinates,
    flat_position,
    index_columns,
)
from tensorglass.compiler.frontends.onnx.converters.indexing import counter
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term, as_tensor
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.checks import as_axis
from tensorglass.runtime.core.dtypes import is_float, is_signed, working_dtype

REDUCTIONS = {
    "none": "replace",
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
}


def place(
    node: Node, x: Operand, coordinates: Sequence[Tensor], updates: Operand, reduction: str
) -> Term:
    """`x` after `x[i, j, ...] = updates`, for index tensors that broadcast together."""
    node.require("reduction", reduction, *REDUCTIONS, "mean")
    leading, rest = x.type.shape[: len(coordinates)], x.type.shape[len(coordinates) :]
    position = flat_position(leading, coordinates)
    fitted = node.fit(updates, dict(enumerate((*position.type.shape, *rest))))
    rows = ops.reshape(x, shape=(product(leading), *rest))
    if reduction == "mean":
        return ops.reshape(scattered_mean(rows, position, fitted), shape=x.type.shape)
    written = ops.scatter(rows, position, fitted, reduction=REDUCTIONS[reduction])
    return ops.reshape(written, shape=x.type.shape)


def scattered_mean(rows: Tensor, position: Tensor, updates: Tensor) -> Tensor:
    """The old row counts as one of those averaged. Integers round down."""
    dtype = rows.type.dtype
    wide = working_dtype(dtype) if is_float(dtype) else "i64" if is_signed(dtype) else "u64"

    def ones(*shape: Dim) -> Tensor:
        return ops.broadcast_to(as_tensor(1, wide), shape=shape)

    sums = ops.scatter(as_dtype(rows, wide), position, as_dtype(updates, wide), reduction="add")
    unit = (1,) * (rows.type.rank - 1)
    before, added = ones(rows.type.shape[0], *unit), ones(*position.type.shape, *unit)
    counts = ops.scatter(before, position, added, reduction="add")
    divisible = sums if is_float(dtype) else ops.subtract(sums, floor_mod(sums, counts))
    return as_dtype(ops.divide(divisible, counts), dtype)


@converter("Scatter")
@converter("ScatterElements")
def scatter_elements(
    node: Node,
    x: Operand,
    indices: Operand,
    updates: Operand,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Term:
    return place(node, x, element_coordinates(node, x, indices, axis), updates, reduction)


@converter("ScatterND")
def scatter_nd(
    node: Node, x: Operand, indices: Operand, updates: Operand, *, reduction: str = "none"
) -> Term:
    return place(node, x, index_columns(node, x, indices), updates, reduction)


@converter("TensorScatter")
def tensor_scatter(
    node: Node,
    cache: Operand,
    update: Operand,
    starts: Operand | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Term:
    """Write a run of steps into a cache, from a start of its own for each item of the batch."""
    node.require("mode", mode, "linear", "circular")
    axis, shape = as_axis(axis, cache.type.rank), cache.type.shape
    if axis == 0 or update.type.rank != cache.type.rank:
        raise node.invalid(f"cannot write {update.type} along axis {axis} of {cache.type}")
    steps = counter(update.type.shape[axis], 0)
    if starts is not None:
        steps = ops.add(steps, node.reshape(starts, (shape[0], *(1,) * axis)))
    if mode == "circular":
        steps = floor_mod(steps, size_as(shape[axis], "i64"))
    outer = [counter(shape[other], axis - other) for other in range(axis)]
    return place(node, cache, [*outer, steps], update, "none")
