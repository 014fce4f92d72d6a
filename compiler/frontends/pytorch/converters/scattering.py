"""Operators that give a tensor with some elements replaced: what `x[...] = y` becomes.

Most find their places by reading. Indexing a tensor that holds 0, 1, 2, ... in just the way that
`x` is written to gives the row-major position of each element that is written.
"""

from collections.abc import Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype
from tensorglass.compiler.frontends.onnx.converters.gathering import flat_position
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.pytorch.converters.indexing import index, own_places
from tensorglass.compiler.frontends.pytorch.converters.shapes import (
    as_strided,
    axis_of,
    cat,
    diagonal,
    with_an_axis,
)
from tensorglass.compiler.frontends.pytorch.node import Node, Number
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ops.slicing import first_and_count, limited

REDUCTIONS = {
    None: "replace",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amax": "maximum",
    "amin": "minimum",
}


def numbered(x: Tensor) -> Tensor:
    return ops.reshape(ops.arange(size=x.type.size), shape=x.type.shape)


def written(
    node: Node, x: Tensor, places: Tensor, updates: Number, reduction: str | None = None
) -> Tensor:
    values = node.operand(updates, x.type.dtype)
    while values.type.rank > places.type.rank:  # PyTorch drops leading axes of size 1
        values = ops.reshape(values, shape=values.type.shape[1:])
    flat, values = ops.reshape(x, shape=(x.type.size,)), node.expand(values, places.type.shape)
    result = ops.scatter(flat, places, values, reduction=REDUCTIONS[reduction])
    return ops.reshape(result, shape=x.type.shape)


@converter("index_put", "_unsafe_index_put")
def index_put(
    node: Node, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool
) -> Term:
    *skipped, mask = indices
    is_mask = mask is not None and mask.type.dtype == "bool" and not any(skipped)
    if mask is not None and is_mask and values.type.size == 1 and not accumulate:
        # One value needs no count of the places, so all shapes stay fixed.
        trailing = (1,) * (x.type.rank - len(skipped) - mask.type.rank)
        chosen = ops.reshape(mask, shape=(*mask.type.shape, *trailing))
        value = ops.reshape(node.operand(values, x.type.dtype), shape=())
        return ops.where(*node.broadcast(chosen, value, x))
    return written(
        node, x, index(node, numbered(x), indices), values, "add" if accumulate else None
    )


@converter("slice_scatter")
def slice_scatter(
    node: Node, x: Tensor, part: Tensor, axis: int, start: Dim | None, end: Dim | None, step: int
) -> Term:
    axis = axis_of(x, axis)
    if step != 1:
        return written(node, x, cut(numbered(x), {axis: (start or 0, end, step)}), part)
    start = limited(start) if isinstance(start, int) else start
    first, _ = first_and_count(x.type.shape[axis], start, None, 1)
    before = cut(x, {axis: (0, first, 1)})
    after = cut(x, {axis: (first + part.type.shape[axis], None, 1)})
    parts = [each for each in (before, part, after) if each.type.shape[axis] != 0]
    return cat(node, parts or [part], axis)


@converter("diagonal_scatter")
def diagonal_scatter(node: Node, x: Tensor, part: Tensor, *which: int) -> Term:
    return written(node, x, diagonal(node, numbered(x), *which), part)


@converter("as_strided_scatter")
def as_strided_scatter(
    node: Node, x: Tensor, part: Tensor, sizes: Sequence[Dim], strides: Sequence[Dim], offset: Dim
) -> Term:
    return written(node, x, as_strided(node, numbered(x), sizes, strides, offset), part)


@converter("scatter", "scatter_add", "scatter_reduce")
def scatter(
    node: Node,
    x: Tensor,
    axis: int,
    indices: Tensor,
    source: Number,
    reduce: str | None = None,
    *,
    include_self: bool = True,
) -> Term:
    reduce = "add" if node.operator == "scatter_add" else reduce
    x = with_an_axis(x)
    places = node.emit(flat_position(x.type.shape, own_places(node, x, axis, indices)))
    if isinstance(source, Tensor) and source.type.rank:  # it may be larger than the indices
        source = cut(source, {at: (0, size, 1) for at, size in enumerate(places.type.shape)})
    if not include_self:
        # Start each place from what changes nothing: for an extreme, one of its own updates.
        x = written(node, x, places, {"sum": 0, "mean": 0, "prod": 1}.get(str(reduce), source))
    result = written(node, x, places, source, reduce)
    if reduce != "mean":
        return result
    if node.example.dtype.is_floating_point:
        own = node.expand(node.operand(int(include_self), node.dtype), x.type.shape)
        return ops.divide(result, ops.maximum(written(node, own, places, 1, "add"), 1))
    raise node.unsupported("the mean of integers")


@converter("masked_scatter")
def masked_scatter(node: Node, x: Tensor, mask: Tensor, source: Tensor) -> Term:
    """The nth true place takes the nth element of `source`."""
    chosen = node.emit(ops.reshape(node.expand(mask, x.type.shape), shape=(x.type.size,)))
    counts = ops.where(chosen, ops.cumsum(as_dtype(chosen, "i64")), 0)
    # With one element in front, the other places have something to read even if `source` is empty.
    supply = ops.pad(ops.reshape(source, shape=(source.type.size,)), widths=[(1, 0)])
    flat = ops.where(chosen, ops.gather(supply, counts), ops.reshape(x, shape=(x.type.size,)))
    return ops.reshape(flat, shape=x.type.shape)
