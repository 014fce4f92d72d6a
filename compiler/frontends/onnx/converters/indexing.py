"""Operators that cut, join, pad and mask."""

from collections.abc import Mapping, Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.emitter import Emitter, Tensor, plainest
from tensorglass.compiler.frontends.onnx.converters.elementwise import (
    as_dtype,
    clamp,
    size_as,
    truncated_mod,
)
from tensorglass.compiler.frontends.onnx.data_sizes import signed_sizes, slice_by
from tensorglass.compiler.frontends.onnx.node import Node, Setting, item
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.frontends.onnx.tensors import dtype_of
from tensorglass.compiler.ir.operator import Term, as_tensor
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.checks import as_axes, as_axis, is_nonnegative
from tensorglass.compiler.ops.symbolic import is_symbolic


def cut(x: Tensor, ranges: Mapping[int, tuple[Dim, Dim | None, int]]) -> Tensor:
    """Slice some axes by (start, stop, step), and keep the others whole."""
    if not ranges:
        return x
    every_axis = [ranges.get(axis, (0, None, 1)) for axis in range(x.type.rank)]
    starts, stops, steps = zip(*every_axis, strict=True)
    return ops.slice(x, starts=starts, stops=stops, steps=steps)


def counter(size: Dim, trailing: int) -> Tensor:
    """0, 1, 2, ... along an axis that has `trailing` others after it."""
    counting = ops.arange(size=size)
    return ops.reshape(counting, shape=(size, *(1,) * trailing)) if trailing else counting


def chosen_axes(node: Node, x: Tensor, axes: Setting | None, count: int) -> tuple[int, ...]:
    """The axes that are named, or else the first `count`."""
    return as_axes(
        tuple(range(count) if axes is None else node.integers(axes, "axes")), x.type.rank
    )


@converter("Slice")
def slice_(
    node: Node,
    x: Tensor,
    starts: Setting,
    ends: Setting,
    axes: Setting | None = None,
    steps: Setting | None = None,
) -> Term:
    firsts, stops = node.known_sizes(starts, "starts"), node.known_sizes(ends, "ends")
    chosen = chosen_axes(node, x, axes, len(firsts))
    steps = [1] * len(firsts) if steps is None else steps
    strides = node.known_sizes(steps, "steps")
    if not len(firsts) == len(stops) == len(chosen) == len(strides):
        raise node.invalid("has starts, ends, axes and steps of different lengths")
    ranges = {}
    for at, (axis, start, stop, step) in enumerate(
        zip(chosen, firsts, stops, strides, strict=True)
    ):
        if start is None or stop is None or not isinstance(step, int):
            x = slice_by(node, x, axis, item(starts, at), item(ends, at), item(steps, at))
            continue
        if step < 0 and start != -1 and not is_nonnegative(start):
            # Going backwards from before the front, ONNX takes the first element; Python, none.
            start = as_dim(apply("max", start, 0 - x.type.shape[axis]))
        ranges[axis] = (start, stop, step)
    return cut(x, ranges)


@converter("Split")
def split(
    node: Node, x: Tensor, split: Setting | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Tensor]:
    axis, count = as_axis(axis, x.type.rank), len(node.proto.output)
    total = x.type.shape[axis]
    if split is not None:
        sizes = node.sizes(split, "split")
    elif num_outputs:  # the last part may be shorter
        part = as_dim((total + count - 1) // count)
        sizes = [part] * (count - 1) + [as_dim(total - part * (count - 1))]
    else:
        sizes = [as_dim(total // count)] * count
    borders: list[Dim] = [0]
    for size in sizes:
        borders.append(as_dim(borders[-1] + size))
    x = node.fit(x, {axis: borders[-1]})
    has_negative = any(isinstance(size, int) and size < 0 for size in sizes)
    is_whole = len(sizes) == count and x.type.shape[axis] == borders[-1]
    if has_negative or not is_whole or num_outputs not in (0, count):
        raise node.invalid(f"cannot cut an axis of size {total} into {count} parts of {sizes}")
    return [cut(x, {axis: (borders[part], borders[part + 1], 1)}) for part in range(count)]


@converter("Concat")
def concat(node: Emitter, *xs: Operand, axis: int) -> Term:
    axis = as_axis(axis, xs[0].type.rank)
    columns = enumerate(zip(*(x.type.shape for x in xs), strict=False))
    shared = {other: plainest(sizes) for other, sizes in columns if other != axis}
    return ops.concat(*(node.fit(x, shared) for x in xs), axis=axis)


def continued(x: Tensor, axis: int, before: Dim, after: Dim, mode: str) -> Tensor:
    """Pad one axis with elements of its own."""
    size = x.type.shape[axis]
    counting, last = counter(before + size + after, 0), size_as(size - 1, "i64")
    if mode == "edge":
        at = clamp(ops.subtract(counting, size_as(before, "i64")), 0, last)
        return ops.gather(x, at, axis=axis)
    period = as_dim(apply("max", size if mode == "wrap" else 2 * (size - 1), 1))
    shifted = ops.add(counting, size_as(as_dim((0 - before) % period), "i64"))
    at = truncated_mod(shifted, size_as(period, "i64"))
    if mode == "reflect":  # the second half of a period runs backwards
        at = ops.subtract(last, ops.abs(ops.subtract(last, at)))
    return ops.gather(x, at, axis=axis)


def filled(
    node: Node, x: Tensor, widths: Sequence[Sequence[Dim]], value: Operand | float
) -> Tensor:
    """Pad with one number. If only the running program knows it, a padded mask chooses it."""
    if not isinstance(value, Operand):
        return ops.pad(x, widths=widths, value=value)
    fill, known = node.reshape(value, ()), node.values.of(value)
    if known is not None and not is_symbolic(known):
        return ops.pad(x, widths=widths, value=known.item())
    is_inside = ops.pad(ops.broadcast_to(True, shape=x.type.shape), widths=widths)
    return ops.where(is_inside, ops.pad(x, widths=widths), fill)


@converter("Pad")
def pad(
    node: Node,
    x: Operand,
    pads: Setting,
    value: Operand | float | None = None,
    axes: Setting | None = None,
    *,
    mode: str = "constant",
) -> Term:
    """A negative width crops."""
    node.require("mode", mode, "constant", "edge", "reflect", "wrap")
    amounts = signed_sizes(node, pads, "pads") if mode == "constant" else node.sizes(pads, "pads")
    chosen = chosen_axes(node, x, axes, x.type.rank)
    if len(amounts) != 2 * len(chosen):
        raise node.invalid(f"has {len(amounts)} pads for {len(chosen)} axes")
    pairs = dict(zip(chosen, zip(amounts, amounts[len(chosen) :], strict=False), strict=True))
    widths = [
        [as_dim(apply("max", amount, 0)) for amount in pairs.get(axis, (0, 0))]
        for axis in range(x.type.rank)
    ]
    if mode == "constant":
        return cropped(filled(node, x, widths, 0 if value is None else value), pairs)
    result = cropped(x, pairs)
    for axis, (before, after) in enumerate(widths):
        if (before, after) != (0, 0):
            result = continued(result, axis, before, after, mode)
    return result


def cropped(x: Tensor, pads: Mapping[int, tuple[Dim, Dim]]) -> Tensor:
    """Cut off what the negative pads ask for."""
    crops = {
        axis: (apply("max", 0 - before, 0), x.type.shape[axis] + apply("min", after, 0), 1)
        for axis, (before, after) in pads.items()
        if not (is_nonnegative(before) and is_nonnegative(after))
    }
    return cut(x, crops)


@converter("Trilu")
def trilu(node: Emitter, x: Operand, k: Term | None = None, *, upper: int = 1) -> Term:
    if x.type.rank < 2:
        raise node.invalid(f"needs matrices, but got {x.type}")
    rows, columns = x.type.shape[-2:]
    diagonal, border = diagonals(rows, columns), 0 if k is None else k
    is_kept = ops.less_equal(border, diagonal) if upper else ops.less_equal(diagonal, border)
    return ops.where(is_kept, x, as_tensor(0, x.type.dtype))


def diagonals(rows: Dim, columns: Dim) -> Tensor:
    """Which diagonal each element of a matrix is on. The main one is 0."""
    return ops.subtract(counter(columns, 0), counter(rows, 1))


@converter("EyeLike")
def eye_like(node: Node, x: Operand, *, dtype: int | None = None, k: int = 0) -> Term:
    if x.type.rank != 2:
        raise node.invalid(f"needs a matrix, but got {x.type}")
    wanted = x.type.dtype if dtype is None else dtype_of(dtype, "The result of EyeLike")
    return as_dtype(ops.equal(diagonals(*x.type.shape), k), wanted)


@converter("OneHot")
def one_hot(
    node: Node, indices: Operand, depth: Operand, values: Operand, *, axis: int = -1
) -> Term:
    axis, shape = as_axis(axis, indices.type.rank + 1), indices.type.shape
    depth = node.emit(as_dtype(node.reshape(depth, (1,)), "i64"))
    (classes,) = node.sizes(depth, "depth")
    chosen = ops.reshape(as_dtype(indices, "i64"), shape=(*shape[:axis], 1, *shape[axis:]))
    wrapped = ops.where(ops.less(chosen, 0), ops.add(chosen, size_as(classes, "i64")), chosen)
    off, on = (ops.gather(node.reshape(values, (2,)), which) for which in (0, 1))
    return ops.where(ops.equal(wrapped, counter(classes, len(shape) - axis)), on, off)
