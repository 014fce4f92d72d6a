"""A window that slides over the spatial axes of an image: what convolution and pooling share.

An image is (batch, channels, *space) in the layout "channels_first", and (batch, *space, channels)
in "channels_last". Output position p sees the input at p * stride + k * dilation - padding before.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Expr, ExprLike
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import as_integer, bad_attribute
from tensorglass.compiler.ops.selection import read_padded
from tensorglass.compiler.te.tensor import Axis, Tensor, reduce_axis
from tensorglass.runtime.core.dtypes import Array

T = TypeVar("T")

LAYOUTS = ("channels_first", "channels_last")


def is_channels_first(call: Binding) -> bool:
    """False for an operator that has no layout, such as matmul."""
    return call.attrs.get("layout") == "channels_first"


def split_image(items: Sequence[T], layout: str) -> tuple[T, T, tuple[T, ...]]:
    """The batch, channel and spatial parts of an image's shape or index."""
    if layout == "channels_first":
        return items[0], items[1], tuple(items[2:])
    return items[0], items[-1], tuple(items[1:-1])


def join_image(batch: T, channel: T, space: Sequence[T], layout: str) -> tuple[T, ...]:
    return (batch, channel, *space) if layout == "channels_first" else (batch, *space, channel)


def per_spatial_axis(name: str, value: object, x: TensorType) -> tuple[Any, ...]:
    """One item for each spatial axis. A lone item stands for them all."""
    if x.rank < 3:
        raise ShapeError(
            f"A window needs a batch axis, a channel axis and a spatial axis, but got {x}.",
            remedy="Reshape the tensor, adding axes of size 1.",
        )
    items = value if isinstance(value, tuple) else (value,) * (x.rank - 2)
    if len(items) != x.rank - 2:
        raise bad_attribute(name, value, f"{x.rank - 2} item(s), one for each spatial axis of {x}")
    return items


def positive_steps(name: str, value: object, x: TensorType) -> tuple[int, ...]:
    return tuple(as_integer(name, item, lowest=1) for item in per_spatial_axis(name, value, x))


def as_padding_pair(item: object) -> tuple[int, ...]:
    pair = item if isinstance(item, tuple) else (item, item)
    if len(pair) != 2:
        raise bad_attribute("padding", item, "a (before, after) pair for each spatial axis")
    return tuple(as_integer("padding", width, lowest=0) for width in pair)


def sliding_attrs(
    x: TensorType, *, strides: object, dilations: object, padding: object, layout: object
) -> dict[str, Any]:
    if layout not in LAYOUTS:
        raise bad_attribute("layout", layout, " or ".join(map(repr, LAYOUTS)))
    return {
        "strides": positive_steps("strides", strides, x),
        "dilations": positive_steps("dilations", dilations, x),
        "padding": tuple(map(as_padding_pair, per_spatial_axis("padding", padding, x))),
    }


@dataclass(frozen=True)
class Window:
    shape: tuple[Dim, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    layout: str

    def result_shape(self, x: TensorType, channels: Dim) -> tuple[Dim, ...]:
        """Only windows that lie wholly within the padded input count, so no read leaves it."""
        batch, _, space = split_image(x.shape, self.layout)
        positions = []
        for axis, size in enumerate(space):
            span = as_dim((self.shape[axis] - 1) * self.dilations[axis] + 1)
            padded = as_dim(size + sum(self.padding[axis]))
            room = as_dim(padded - span)
            if isinstance(room, int) and room < 0:
                raise ShapeError(
                    f"A window that spans {span} does not fit spatial axis {axis} of {x}, "
                    f"whose size with padding is {padded}.",
                    remedy="Use a smaller window, more padding or a larger input.",
                )
            positions.append(room // self.strides[axis] + 1)
        return join_image(batch, channels, positions, self.layout)

    def counters(self) -> list[Axis]:
        """The reduction axes that run over the window."""
        rank = len(self.shape)
        names = ("kd", "kh", "kw")[-rank:] if rank <= 3 else [f"k{axis}" for axis in range(rank)]
        return list(map(reduce_axis, self.shape, names))

    def read(
        self, x: Tensor, index: Sequence[Expr], channel: Expr, taps: Sequence[Expr], fill: ExprLike
    ) -> Expr:
        """The element of `channel` at place `taps` in the window of the result's `index`."""
        batch, _, position = split_image(index, self.layout)
        steps = zip(position, self.strides, taps, self.dilations, strict=True)
        space = [at * stride + tap * dilation for at, stride, tap, dilation in steps]
        widths = join_image((0, 0), (0, 0), self.padding, self.layout)
        return read_padded(x, join_image(batch, channel, space, self.layout), widths, fill)

    def patches(self, x: Array, fill: Any) -> Array:
        """For references: every window, as an array of (batch, channels, *positions, *window)."""
        if self.layout == "channels_last":
            x = np.moveaxis(x, -1, 1)
        x = np.pad(x, ((0, 0), (0, 0), *self.padding), constant_values=x.dtype.type(fill))
        for axis, size in enumerate(self.shape):
            assert isinstance(size, int)
            taps = np.arange(size) * self.dilations[axis]
            starts = np.arange(0, x.shape[2 + axis] - taps.max(initial=0), self.strides[axis])
            x = np.moveaxis(x.take(starts[:, None] + taps, axis=2 + axis), 3 + axis, -1)
        return x

    def in_layout(self, channels_first: Array) -> Array:
        is_last = self.layout == "channels_last"
        return np.moveaxis(channels_first, 1, -1) if is_last else channels_first
