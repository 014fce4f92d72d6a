"""Operators that look elements up by tensors of indices."""

from collections.abc import Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.indexing import counter
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.checks import as_axis


@converter("Gather")
def gather(node: Node, x: Operand, indices: Operand, *, axis: int = 0) -> Term:
    return ops.gather(x, indices, axis=axis)


def flat_position(sizes: Sequence[Dim], coordinates: Sequence[Tensor]) -> Tensor:
    """The row-major position of `[i, j, ...]`, for index tensors that broadcast together."""
    # Looking an index up in 0, 1, 2, ... wraps a negative one, and refuses one out of range.
    position, *others = map(ops.gather, (counter(size, 0) for size in sizes), coordinates)
    for size, checked in zip(sizes[1:], others, strict=True):
        position = ops.add(ops.multiply(position, ops.sizes(values=size)), checked)
    return position


def pick(x: Operand, coordinates: Sequence[Tensor]) -> Term:
    """`x[i, j, ...]`, as a gather from merged axes."""
    leading, rest = x.type.shape[: len(coordinates)], x.type.shape[len(coordinates) :]
    rows = ops.reshape(x, shape=(product(leading), *rest))
    return ops.gather(rows, flat_position(leading, coordinates))


def element_coordinates(node: Emitter, x: Operand, indices: Operand, axis: int) -> list[Tensor]:
    """Each index's own place, except along `axis`, where it is the index."""
    rank = x.type.rank
    if indices.type.rank != rank:
        raise node.invalid(f"needs indices with as many axes as {x.type}, but got {indices.type}")
    coordinates = [counter(size, rank - 1 - other) for other, size in enumerate(indices.type.shape)]
    coordinates[as_axis(axis, rank)] = indices
    return coordinates


def index_columns(node: Node, x: Operand, indices: Operand, skipped: int = 0) -> list[Tensor]:
    """Take apart indices whose last axis lists coordinates in `x`, from the axis `skipped` on."""
    depth = indices.type.shape[-1] if indices.type.rank > skipped >= 0 else 0
    if not isinstance(depth, int) or not 1 <= depth <= x.type.rank - skipped:
        raise node.invalid(f"cannot index {x.type} with {indices.type}")
    return [ops.gather(indices, axis, axis=-1) for axis in range(depth)]


@converter("GatherElements")
def gather_elements(node: Node, x: Operand, indices: Operand, *, axis: int = 0) -> Term:
    return pick(x, element_coordinates(node, x, indices, axis))


@converter("GatherND")
def gather_nd(node: Node, x: Operand, indices: Operand, *, batch_dims: int = 0) -> Term:
    columns = index_columns(node, x, indices, batch_dims)
    sizes, last = indices.type.shape, indices.type.rank - 2
    return pick(x, [*(counter(sizes[axis], last - axis) for axis in range(batch_dims)), *columns])


@converter("ReverseSequence")
def reverse_sequence(
    node: Node, x: Operand, lengths: Operand, *, batch_axis: int = 1, time_axis: int = 0
) -> Term:
    if {batch_axis, time_axis} != {0, 1} or x.type.rank < 2:
        raise node.invalid(f"needs the first two axes of {x.type} as its batch and time")
    coordinates = [counter(x.type.shape[0], 1), counter(x.type.shape[1], 0)]
    time = coordinates[time_axis]
    length = node.reshape(lengths, coordinates[batch_axis].type.shape)
    backwards = ops.subtract(ops.subtract(length, 1), time)
    coordinates[time_axis] = ops.where(ops.less(time, length), backwards, time)
    return pick(x, coordinates)
