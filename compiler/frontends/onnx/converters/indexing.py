"""Operators that cut, join, pad and look up."""

from collections.abc import Mapping, Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.onnx.converters.elementwise import clamp, size_as
from tensorglass.compiler.frontends.onnx.data_sizes import signed_sizes, slice_by
from tensorglass.compiler.frontends.onnx.node import Node, Setting, Tensor, item, plainest
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.checks import as_axes, as_axis, is_nonnegative


def cut(x: Tensor, ranges: Mapping[int, tuple[Dim, Dim | None, int]]) -> Tensor:
    """Slice some axes by (start, stop, step), and keep the others whole."""
    if not ranges:
        return x
    every_axis = [ranges.get(axis, (0, None, 1)) for axis in range(x.type.rank)]
    starts, stops, steps = zip(*every_axis, strict=True)
    return ops.slice(x, starts=starts, stops=stops, steps=steps)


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
def concat(node: Node, *xs: Operand, axis: int) -> Term:
    axis = as_axis(axis, xs[0].type.rank)
    columns = enumerate(zip(*(x.type.shape for x in xs), strict=False))
    shared = {other: plainest(sizes) for other, sizes in columns if other != axis}
    return ops.concat(*(node.fit(x, shared) for x in xs), axis=axis)


def continued(x: Tensor, axis: int, before: Dim, after: Dim, mode: str) -> Tensor:
    """Pad one axis with elements of its own."""
    size = x.type.shape[axis]
    counter, last = ops.arange(size=before + size + after), size_as(size - 1, "i64")
    if mode == "edge":
        at = clamp(ops.subtract(counter, size_as(before, "i64")), 0, last)
        return ops.gather(x, at, axis=axis)
    period = as_dim(apply("max", size if mode == "wrap" else 2 * (size - 1), 1))
    shifted = ops.add(counter, size_as(as_dim((0 - before) % period), "i64"))
    length = size_as(period, "i64")
    at = ops.subtract(shifted, ops.multiply(ops.divide(shifted, length), length))
    if mode == "reflect":  # the second half of a period runs backwards
        at = ops.subtract(last, ops.abs(ops.subtract(last, at)))
    return ops.gather(x, at, axis=axis)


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
        [apply("max", amount, 0) for amount in pairs.get(axis, (0, 0))]
        for axis in range(x.type.rank)
    ]
    if mode == "constant":
        fill = node.scalar(value, "constant_value") if isinstance(value, Operand) else value or 0
        padded: Tensor = ops.pad(x, widths=widths, value=fill)
    elif all(map(is_nonnegative, amounts)):
        padded = x
        for axis, pair in pairs.items():
            padded = padded if pair == (0, 0) else continued(padded, axis, *pair, mode)
    else:
        raise node.unsupported(f"mode={mode!r} and negative pads")
    crops = {
        axis: (apply("max", 0 - before, 0), padded.type.shape[axis] + apply("min", after, 0), 1)
        for axis, (before, after) in pairs.items()
        if not (is_nonnegative(before) and is_nonnegative(after))
    }
    return cut(padded, crops)


@converter("Trilu")
def trilu(node: Node, x: Operand, k: Term | None = None, *, upper: int = 1) -> Term:
    if x.type.rank < 2:
        raise node.invalid(f"needs matrices, but got {x.type}")
    rows, columns = x.type.shape[-2:]
    row = ops.reshape(ops.arange(size=rows), shape=(rows, 1))
    diagonal, border = ops.subtract(ops.arange(size=columns), row), 0 if k is None else k
    is_kept = ops.less_equal(border, diagonal) if upper else ops.less_equal(diagonal, border)
    return ops.where(is_kept, x, 0)


@converter("Gather")
def gather(node: Node, x: Operand, indices: Operand, *, axis: int = 0) -> Term:
    return ops.gather(x, indices, axis=axis)


def pick(x: Operand, coordinates: Sequence[Tensor]) -> Term:
    """`x[i, j, ...]` for index tensors that broadcast together, as a gather from merged axes."""
    leading, rest = x.type.shape[: len(coordinates)], x.type.shape[len(coordinates) :]
    position: Term | None = None
    for size, coordinate in zip(leading, coordinates, strict=True):
        # Looking an index up in 0, 1, 2, ... wraps a negative one, and refuses one out of range.
        checked = ops.gather(ops.arange(size=size), coordinate)
        if position is None:
            position = checked
        else:
            position = ops.add(ops.multiply(position, ops.sizes(values=size)), checked)
    return ops.gather(ops.reshape(x, shape=(product(leading), *rest)), position)


@converter("GatherElements")
def gather_elements(node: Node, x: Operand, indices: Operand, *, axis: int = 0) -> Term:
    rank = x.type.rank
    if indices.type.rank != rank:
        raise node.invalid(f"needs indices with as many axes as {x.type}, but got {indices.type}")
    coordinates: list[Tensor] = [
        ops.reshape(ops.arange(size=size), shape=(size,) + (1,) * (rank - 1 - other))
        for other, size in enumerate(indices.type.shape)
    ]
    coordinates[as_axis(axis, rank)] = indices
    return pick(x, coordinates)


@converter("GatherND")
def gather_nd(node: Node, x: Operand, indices: Operand, *, batch_dims: int = 0) -> Term:
    node.require("batch_dims", batch_dims, 0)
    depth = indices.type.shape[-1] if indices.type.rank else 0
    if not isinstance(depth, int) or not 1 <= depth <= x.type.rank:
        raise node.invalid(f"cannot index {x.type} with {indices.type}")
    return pick(x, [ops.gather(indices, axis, axis=-1) for axis in range(depth)])
