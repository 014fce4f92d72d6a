"""Shapes, bounds and pads that the data decides.

Kernels work out what each number means, such as a -1 in a shape or a bound past the end of an axis.
The VM then reads the outcome as a new symbolic size, and everything after it compiles as usual.
"""

from collections.abc import Sequence

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.node import Node, Setting, item
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import MAX_ELEMENTS, Operand
from tensorglass.runtime.core.dtypes import is_float


def signed_sizes(node: Node, setting: Setting, what: str) -> list[Dim]:
    """A symbolic size is never negative, so a number of either sign is a difference of two."""

    def read(position: int) -> Dim:
        number = _between(item(setting, position), -MAX_ELEMENTS, MAX_ELEMENTS)
        above, below = ops.maximum(number, 0), ops.maximum(ops.negative(number), 0)
        return as_dim(node.read_size(above, what) - node.read_size(below, what))

    known = node.known_sizes(setting, what)
    return [read(position) if size is None else size for position, size in enumerate(known)]


def steps_between(node: Node, start: Term, limit: Term, step: Tensor) -> Dim:
    """How many of start, start + step, ... come before `limit`. A step of 0 is an error."""
    dtype = "f64" if is_float(step.type.dtype) else "i64"
    start, limit, step = (ops.cast(each, dtype=dtype) for each in (start, limit, step))
    distance = ops.subtract(limit, start)
    if dtype == "f64":
        count = ops.cast(ops.ceil(ops.divide(distance, step)), dtype="i64")
    else:
        whole = ops.divide(distance, step)
        falls_short = ops.less(ops.abs(ops.multiply(whole, step)), ops.abs(distance))
        is_ahead = ops.equal(ops.less(distance, 0), ops.less(step, 0))
        count = ops.add(whole, ops.cast(ops.logical_and(falls_short, is_ahead), dtype="i64"))
    return node.read_size(ops.reshape(ops.maximum(count, 0), shape=()), "count")


def slice_by(node: Node, x: Tensor, axis: int, start: Tensor, stop: Tensor, step: Tensor) -> Tensor:
    """Slice one axis by three i64 scalars."""
    size = ops.sizes(values=x.type.shape[axis])
    is_backward = ops.cast(ops.less(step, 0), dtype="i64")
    last = ops.subtract(size, is_backward)

    def from_the_front(bound: Tensor) -> Tensor:
        return ops.where(ops.less(bound, 0), ops.add(bound, size), bound)

    first = node.emit(_between(from_the_front(start), 0, last))
    end = _between(from_the_front(stop), ops.negative(is_backward), last)
    count = steps_between(node, first, end, _between(step, -MAX_ELEMENTS, MAX_ELEMENTS))
    return ops.gather(x, ops.add(first, ops.multiply(ops.arange(size=count), step)), axis=axis)


def reshape_by(
    node: Node, x: Operand, shape: Operand, known: Sequence[Dim | None], copies_zeros: bool
) -> Tensor:
    target: Tensor = ops.reshape(shape, shape=(len(known),))
    if copies_zeros:
        own = (*x.type.shape, *[0] * len(known))[: len(known)]
        target = ops.where(ops.equal(target, np.int64(0)), ops.sizes(values=own), target)
    sizes = [node.new_size() if size in (None, -1) else size for size in known]
    return ops.reshape_by(x, target, shape=sizes)


def expanded_size(node: Node, own: Dim, wanted: Tensor) -> Dim:
    """The size that an axis has after broadcasting against the i64 scalar `wanted`."""
    if own == 1:
        return node.read_size(wanted)
    result = ops.where(ops.equal(wanted, 1), ops.sizes(values=own), wanted)
    node.emit(ops.read_sizes(result, shape=(own,)))  # a size that is not new is checked
    return own


def _between(x: Term, lowest: Term, highest: Term) -> Tensor:
    return ops.minimum(ops.maximum(x, lowest), highest)
