"""Operators that look elements up."""

import math
from collections.abc import Sequence
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, size_as
from tensorglass.compiler.frontends.onnx.converters.gathering import element_coordinates, pick
from tensorglass.compiler.frontends.onnx.converters.indexing import counter, cut
from tensorglass.compiler.frontends.onnx.converters.searching import coordinates, positions
from tensorglass.compiler.frontends.pytorch.converters.shapes import axis_of, with_an_axis
from tensorglass.compiler.frontends.pytorch.node import Node
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.operator import Term


def not_wrapping(indices: Tensor, size: Dim) -> Tensor:
    """Our gather counts a negative index from the end, where PyTorch's refuses it.

    So move it out of range. The kernel adds the size again, and reports the index as it was.
    """
    indices = as_dtype(indices, "i64")
    return ops.where(ops.less(indices, 0), ops.subtract(indices, size_as(size, "i64")), indices)


@converter("embedding")
def embedding(node: Node, table: Tensor, indices: Tensor, *for_gradients: Any) -> Term:
    return ops.gather(table, not_wrapping(indices, table.type.shape[0]))


@converter("index_select")
def index_select(node: Node, x: Tensor, axis: int, indices: Tensor) -> Term:
    x = with_an_axis(x)
    return ops.gather(x, not_wrapping(with_an_axis(indices), x.type.shape[axis]), axis=axis)


def own_places(node: Node, x: Tensor, axis: int, indices: Tensor) -> list[Tensor]:
    """The coordinates of `gather` and `scatter`."""
    checked = node.emit(not_wrapping(with_an_axis(indices), x.type.shape[axis]))
    return element_coordinates(node, node.emit(x), checked, axis_of(x, axis))


@converter("gather")
def gather(node: Node, x: Tensor, axis: int, indices: Tensor, *, sparse_grad: bool) -> Term:
    x = node.emit(with_an_axis(x))
    return pick(x, own_places(node, x, axis, indices))


def by_axis(node: Node, indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """The integer index of each axis that has one. A mask stands for one along each of its axes."""
    found: dict[int, Tensor] = {}
    axis = 0
    for each in indices:
        if each is None:
            axis += 1
            continue
        is_mask = each.type.dtype in ("bool", "u8")
        chosen = _true_places(node, each) if is_mask else [as_dtype(each, "i64")]
        found.update(enumerate(chosen, axis))
        axis += len(chosen)
    return dict(zip(found, node.broadcast(*found.values()), strict=True))


def _true_places(node: Node, mask: Tensor) -> list[Tensor]:
    if mask.type.rank == 0:
        raise node.unsupported("a mask without axes", "Use torch.where.")
    return list(coordinates(node, positions(node, as_dtype(mask, "bool")), mask.type.shape))


@converter("index", "_unsafe_index")
def index(node: Node, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """NumPy's rule: the indices' axes replace the indexed ones if those adjoin, and else lead."""
    chosen = by_axis(node, indices)
    first = min(chosen)
    if len(chosen) == 1:
        return ops.gather(x, chosen[first], axis=first)
    others = [axis for axis in range(x.type.rank) if axis not in chosen]
    indexed_first = node.emit(ops.transpose(x, axes=(*chosen, *others)))
    picked = node.emit(pick(indexed_first, list(chosen.values())))
    if max(chosen) - first >= len(chosen):
        return picked
    new, rank = picked.type.rank - len(others), picked.type.rank
    order = (*range(new, new + first), *range(new), *range(new + first, rank))
    return ops.transpose(picked, axes=order)


@converter("nonzero")
def nonzero(node: Node, x: Tensor) -> Term:
    columns = [ops.reshape(each, shape=(each.type.size, 1)) for each in _true_places(node, x)]
    return ops.concat(*columns, axis=1)


@converter("masked_select")
def masked_select(node: Node, x: Tensor, mask: Tensor) -> Term:
    shape = ops.where(*node.broadcast(mask, x, x)).type.shape
    return index(node, node.expand(x, shape), [node.expand(mask, shape)])


@converter("searchsorted", "bucketize")
def count_below(
    node: Node,
    first: Any,
    second: Any,
    *,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Term:
    """Where a value belongs in a sorted row is how many elements come before it, in any order."""
    rows, values = (second, first) if node.operator == "bucketize" else (first, second)
    rows, values = node.operand(rows, "f64"), node.operand(values, "f64")
    *outer, length = rows.type.shape
    rows = ops.reshape(rows, shape=(*outer, 1, length)) if outer else rows
    values = ops.reshape(values, shape=(*values.type.shape, 1))
    is_after = ops.less(values, rows) if right or side == "right" else ops.less_equal(values, rows)
    return ops.sum(as_dtype(ops.logical_not(is_after), "i64"), axes=-1)


def _segments(starts: Tensor, length: Dim) -> Tensor:
    """For each of 0 to `length` - 1, how many of the `starts` it has reached."""
    has_reached = ops.less_equal(as_dtype(starts, "i64"), counter(length, 1))
    return ops.sum(as_dtype(has_reached, "i64"), axes=1)


@converter("repeat_interleave.Tensor")
def repeated_indices(node: Node, counts: Tensor, *, output_size: Dim | None) -> Term:
    """Each index, as many times as its count says."""
    counts = as_dtype(counts, "i64")
    total = node.as_size(ops.sum(counts)) if output_size is None else output_size
    return _segments(ops.cumsum(counts), total)


@converter("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    node: Node,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales_gradients: bool,
    mode: int,
    is_sparse: bool,
    weights: Tensor | None,
    has_last_offset: bool,
    padding: int,
) -> list[Term]:
    """The sum, the mean or the maximum of the rows in each bag. An empty bag gives zeros."""
    (count,), (bags, width), dtype = indices.type.shape, node.shape, table.type.dtype
    rows = embedding(node, table, indices)
    if weights is not None:
        rows = ops.multiply(rows, ops.reshape(weights, shape=(count, 1)))
    # What is left out goes to one spare bag at the end.
    own = ops.subtract(_segments(offsets, count), 1)
    bag = node.emit(
        ops.where(ops.equal(as_dtype(indices, "i64"), padding), size_as(bags, "i64"), own)
    )

    def collected(start: float, values: Term, columns: Dim, reduction: str) -> Tensor:
        empty = node.expand(node.operand(start, dtype), (bags + 1, columns))
        return cut(ops.scatter(empty, bag, values, reduction=reduction), {0: (0, bags, 1)})

    if mode == 0:
        return [collected(0, rows, width, "add")]
    sizes = collected(0, node.expand(node.operand(1, dtype), (count, 1)), 1, "add")
    if mode == 1:
        return [ops.divide(collected(0, rows, width, "add"), ops.maximum(sizes, 1))]
    return [ops.where(ops.equal(sizes, 0), 0, collected(-math.inf, rows, width, "maximum"))]
