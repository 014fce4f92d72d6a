"""Operators that rearrange, cut, join and pad."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import size_as
from tensorglass.compiler.frontends.onnx.converters.indexing import (
    concat,
    continued,
    counter,
    cropped,
    cut,
    trilu,
)
from tensorglass.compiler.frontends.onnx.converters.shapes import tiled
from tensorglass.compiler.frontends.pytorch.node import Node, Number
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ops.checks import as_axis
from tensorglass.runtime.core.dtypes import is_integer, size_in_bytes


def axis_of(x: Tensor, axis: int) -> int:
    return as_axis(axis, x.type.rank)


def with_an_axis(x: Tensor) -> Tensor:
    """PyTorch lets a scalar have the axis 0. The importer takes that away from the result."""
    return x if x.type.rank else ops.reshape(x, shape=(1,))


def moved_to_end(x: Tensor, *axes: int) -> Tensor:
    others = [axis for axis in range(x.type.rank) if axis not in axes]
    return ops.transpose(x, axes=(*others, *axes))


@converter("view", "_unsafe_view", "squeeze", "unsqueeze")
def reshape(node: Node, x: Tensor, *how: Any) -> Term:
    old, new = x.type.dtype, node.dtype
    are_alike = is_integer(old) and is_integer(new) and size_in_bytes(old) == size_in_bytes(new)
    if old != new and not are_alike:
        raise node.unsupported(f"the bits of {old} as {new}")
    return node.reshape(x, node.shape)


@converter("permute")
def permute(node: Node, x: Tensor, axes: Sequence[int]) -> Term:
    return ops.transpose(x, axes=tuple(axes))


@converter("expand")
def expand(node: Node, x: Tensor, sizes: Any, *, implicit: bool) -> Term:
    return node.expand(x, node.shape)


@converter("repeat")
def repeat(node: Node, x: Tensor, counts: Sequence[Dim]) -> Term:
    return tiled(ops.reshape(x, shape=(1,) * (len(counts) - x.type.rank) + x.type.shape), counts)


@converter("slice")
def slice_(node: Node, x: Tensor, axis: int, start: Dim | None, end: Dim | None, step: int) -> Term:
    return cut(x, {axis_of(x, axis): (start or 0, end, step)})


@converter("select")
def select(node: Node, x: Tensor, axis: int, index: Dim) -> Tensor:
    """A slice is an index map, which fuses better than a gather."""
    axis = axis_of(x, axis)
    size = x.type.shape[axis]
    if not isinstance(index, int):
        return ops.gather(x, size_as(index, "i64"), axis=axis)
    start = index if index >= 0 else as_dim(size + index)
    one = node.fit(cut(x, {axis: (start, as_dim(start + 1), 1)}), {axis: 1})
    return ops.reshape(one, shape=(*x.type.shape[:axis], *x.type.shape[axis + 1 :]))


@converter("split_with_sizes")
def split(node: Node, x: Tensor, sizes: Sequence[Dim], axis: int) -> list[Term]:
    borders = map(as_dim, accumulate([0, *sizes]))
    return [cut(x, {axis_of(x, axis): (start, stop, 1)}) for start, stop in pairwise(borders)]


@converter("flip")
def flip(node: Node, x: Tensor, axes: Sequence[int]) -> Term:
    x = with_an_axis(x)
    return cut(x, {axis_of(x, axis): (-1, None, -1) for axis in axes})


@converter("cat")
def cat(node: Node, parts: Sequence[Tensor], axis: int) -> Term:
    # PyTorch lets an empty vector join tensors of any rank.
    joined = [part for part in parts if part.type.shape != (0,)] or parts
    return concat(node, *(node.emit(node.operand(part, node.dtype)) for part in joined), axis=axis)


def _widths(x: Tensor, amounts: Sequence[Dim]) -> dict[int, tuple[Dim, Dim]]:
    """PyTorch lists a (before, after) pair for each axis, from the last one backwards."""
    pairs = zip(amounts[::2], amounts[1::2], strict=True)
    return {x.type.rank - 1 - at: pair for at, pair in enumerate(pairs)}


@converter("constant_pad_nd")
def pad(node: Node, x: Tensor, amounts: Sequence[Dim], value: float) -> Term:
    widths = _widths(x, amounts)
    added = [
        [apply("max", amount, 0) for amount in widths.get(axis, (0, 0))]
        for axis in range(x.type.rank)
    ]
    return cropped(ops.pad(x, widths=added, value=value), widths)


@converter(*(f"{kind}_pad{n}d.default" for kind in ("reflection", "replication") for n in "123"))
def pad_with_own_elements(node: Node, x: Tensor, amounts: Sequence[Dim]) -> Term:
    mode = "reflect" if node.operator.startswith("reflection") else "edge"
    widths = _widths(x, amounts)
    for axis, pair in widths.items():
        if pair != (0, 0):
            before, after = (as_dim(apply("max", amount, 0)) for amount in pair)
            x = continued(x, axis, before, after, mode)
    return cropped(x, widths)


@converter("tril.default", "triu.default")
def triangle(node: Node, x: Tensor, diagonal: Number) -> Term:
    border = node.operand(diagonal, "i64")
    return trilu(node, node.emit(x), border, upper=node.operator == "triu")


@converter("diagonal")
def diagonal(node: Node, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    """Row by row, each element of a diagonal is one row and one column after the one before."""
    matrices = moved_to_end(x, axis_of(x, first), axis_of(x, second))
    *outer, rows, columns = matrices.type.shape
    spare = (rows, columns - offset) if offset >= 0 else (rows + offset, columns)
    length = as_dim(apply("max", apply("min", *spare), 0))
    start = offset if offset >= 0 else as_dim(-offset * columns)
    steps = ops.multiply(counter(length, 0), size_as(columns + 1, "i64"))
    flat = ops.reshape(matrices, shape=(*outer, rows * columns))
    return ops.gather(flat, ops.add(steps, size_as(start, "i64")), axis=-1)


@converter("unfold.default")
def unfold(node: Node, x: Tensor, axis: int, size: int, step: int) -> Term:
    x = with_an_axis(x)
    axis = axis_of(x, axis)
    count = as_dim((x.type.shape[axis] - size) // step + 1)
    places = ops.add(ops.multiply(counter(count, 1), step), counter(size, 0))
    return node.reshape(moved_to_end(ops.gather(x, places, axis=axis), axis + 1), node.shape)


@converter("as_strided")
def as_strided(
    node: Node, x: Tensor, sizes: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None
) -> Tensor:
    """It reads memory, so first put the elements in the order in which PyTorch stored them."""
    traced = node.fx.args[0].meta["val"]
    order = traced.dim_order()
    if not traced.permute(order).is_contiguous() or node.sizes.of(traced.storage_offset()) != 0:
        raise node.unsupported("a part of a tensor", "Call .contiguous() on it first.")
    memory = ops.reshape(ops.transpose(x, axes=order), shape=(x.type.size,))
    steps = [
        ops.multiply(counter(size, len(sizes) - 1 - axis), size_as(stride, "i64"))
        for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True))
    ]
    return ops.gather(memory, reduce(ops.add, steps, size_as(offset or 0, "i64")))
