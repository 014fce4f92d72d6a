"""Operators that sort, or that keep the elements which pass a test.

To keep some elements: count them, read the count as a size, and only then find where they are.
"""

from collections.abc import Sequence

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.control import element, stacked
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, size_as
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.onnx.looping import Outcome, repeat
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.checks import as_axis, is_nonnegative


def positions(node: Emitter, mask: Tensor) -> Operand:
    """The row-major positions of the true elements."""
    flat = node.emit(ops.reshape(mask, shape=(mask.type.size,)))
    count = node.read_size(ops.sum(as_dtype(flat, "i64")), "found")
    return node.emit(ops.nonzero(flat, size=count))


def coordinates(node: Emitter, position: Operand, shape: Sequence[Dim]) -> list[Operand]:
    """The index along each axis of row-major positions."""
    found: list[Operand] = []
    for size in reversed(shape[1:]):
        divisor = size_as(size, "i64")
        outer = node.emit(ops.divide(position, divisor))
        found.append(node.emit(ops.subtract(position, ops.multiply(outer, divisor))))
        position = outer
    return [position, *reversed(found)]


def along(x: Tensor, indices: Operand, axis: int) -> Tensor:
    """NumPy's `take_along_axis`, for indices that are in range."""
    shape = x.type.shape
    position = ops.multiply(indices, size_as(product(shape[axis + 1 :]), "i64"))
    for other, size in enumerate(shape):
        if other != axis and size != 1:
            counter = ops.reshape(
                ops.arange(size=size), shape=(size, *[1] * len(shape[other + 1 :]))
            )
            stride = size_as(product(shape[other + 1 :]), "i64")
            position = ops.add(position, ops.multiply(counter, stride))
    return ops.gather(ops.reshape(x, shape=(x.type.size,)), position)


@converter("NonZero")
def nonzero(node: Node, x: Operand) -> Tensor:
    found = positions(node, as_dtype(x, "bool"))
    if x.type.rank == 0:
        return ops.broadcast_to(np.int64(0), shape=(0, found.type.size))
    return stacked(coordinates(node, found, x.type.shape))


@converter("Compress")
def compress(node: Node, x: Tensor, condition: Operand, *, axis: int | None = None) -> Tensor:
    if condition.type.rank != 1 or condition.type.dtype != "bool":
        raise node.invalid(f"needs a bool vector as its condition, but got {condition.type}")
    if axis is None:
        x, axis = ops.reshape(x, shape=(x.type.size,)), 0
    size = x.type.shape[as_axis(axis, x.type.rank)]
    return ops.gather(x, positions(node, cut(condition, {0: (0, size, 1)})), axis=axis)


@converter("TopK")
def top_k(
    node: Node, x: Operand, k: Operand | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    """The result is in order even if it need not be."""
    axis = as_axis(axis, x.type.rank)
    counts = node.sizes([k] if isinstance(k, int) else k, "k")
    if len(counts) != 1 or is_nonnegative(-1 - counts[0]):
        raise node.invalid(f"needs one k that is not negative, but got {counts}")
    order = ops.argsort(x, axis=axis, descending=bool(largest))
    best = node.emit(node.fit(cut(order, {axis: (0, counts[0], 1)}), {axis: counts[0]}))
    if best.type.shape[axis] != counts[0]:
        raise node.invalid(f"cannot take {counts[0]} elements along axis {axis} of {x.type}")
    return [along(x, best, axis), best]


def dictionary_order(node: Node, rows: Operand) -> Operand:
    """Sort by the last column, then by each before it. A stable sort keeps the earlier work."""
    count, width = rows.type.shape
    if width == 1:
        return node.emit(ops.argsort(ops.reshape(rows, shape=(count,))))

    def trip(number: Var, states: Sequence[Operand]) -> Outcome:
        [order] = states
        column = ops.gather(element(rows, width - 1 - number, axis=1), order)
        return Outcome([node.emit(ops.gather(order, ops.argsort(column)))])

    return repeat(node, width, [node.emit(ops.arange(size=count))], trip).states[0]


@converter("Unique")
def unique(node: Node, x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    """Once the slices are sorted, equal ones form runs."""
    if axis is None:
        x, axis = ops.reshape(x, shape=(x.type.size,)), 0
    axis = as_axis(axis, x.type.rank)
    size, others = x.type.shape[axis], [each for each in range(x.type.rank) if each != axis]
    width = product(x.type.shape[each] for each in others)
    rows = node.emit(ops.reshape(ops.transpose(x, axes=(axis, *others)), shape=(size, width)))
    order = dictionary_order(node, rows)

    place = ops.arange(size=size)
    previous = ops.gather(order, ops.maximum(ops.subtract(place, 1), 0))
    differs = ops.logical_not(ops.equal(ops.gather(rows, order), ops.gather(rows, previous)))
    differences = ops.sum(as_dtype(differs, "i64"), axes=1)
    begins_run = node.emit(ops.logical_or(ops.equal(place, 0), ops.less(0, differences)))
    starts = positions(node, begins_run)
    ends = cut(ops.concat(starts, ops.sizes(values=(size,)), axis=0), {0: (1, None, 1)})

    firsts: Tensor = node.emit(ops.gather(order, starts))
    counts: Tensor = ops.subtract(ends, starts)
    runs = ops.subtract(ops.cumsum(as_dtype(begins_run, "i64")), 1)
    inverse: Tensor = ops.scatter(order, order, runs)
    if not sorted:
        as_met = node.emit(ops.argsort(firsts))
        firsts, counts = ops.gather(firsts, as_met), ops.gather(counts, as_met)
        inverse = ops.gather(ops.argsort(as_met), inverse)
    return [ops.gather(x, firsts, axis=axis), firsts, inverse, counts]


def corners(boxes: Operand, are_centered: int) -> Tensor:
    """Each box as its low corner, then its high one."""
    one, other = cut(boxes, {2: (0, 2, 1)}), cut(boxes, {2: (2, 4, 1)})
    if are_centered:
        half = ops.divide(other, 2)
        return ops.concat(ops.subtract(one, half), ops.add(one, half), axis=2)
    return ops.concat(ops.minimum(one, other), ops.maximum(one, other), axis=2)


@converter("NonMaxSuppression")
def non_max_suppression(
    node: Node,
    boxes: Operand,
    scores: Operand,
    limit: Operand | None = None,
    overlap: Operand | None = None,
    lowest_score: Operand | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    node.require("center_point_box", center_point_box, 0, 1)
    mismatch = node.invalid(f"cannot pair the boxes {boxes.type} with the scores {scores.type}")
    if scores.type.rank != 3:
        raise mismatch
    batch, _, count = scores.type.shape
    boxes = node.emit(node.fit(boxes, {0: batch, 1: count, 2: 4}))
    if boxes.type.shape != (batch, count, 4):
        raise mismatch

    order = node.emit(ops.argsort(scores, descending=True))
    image = ops.reshape(ops.arange(size=batch), shape=(batch, 1, 1))
    every_box = ops.reshape(corners(boxes, center_point_box), shape=(product((batch, count)), 4))
    ranked = ops.gather(every_box, ops.add(ops.multiply(image, size_as(count, "i64")), order))
    candidates: Tensor = ops.broadcast_to(np.True_, shape=scores.type.shape)
    if lowest_score is not None:
        candidates = ops.less(node.reshape(lowest_score, ()), along(scores, order, 2))
    threshold = np.float32(0) if overlap is None else node.reshape(overlap, ())
    most = np.int64(0) if limit is None else node.reshape(limit, ())

    kept = positions(node, ops.suppress_overlaps(ranked, candidates, threshold, most))
    images, classes, _ = coordinates(node, kept, scores.type.shape)
    chosen = ops.gather(ops.reshape(order, shape=(order.type.size,)), kept)
    return ops.transpose(stacked([images, classes, chosen]))
