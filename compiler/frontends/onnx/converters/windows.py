"""Convolution and pooling. ONNX's ways to round and to pad all become explicit padding."""

from collections.abc import Sequence
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.onnx.converters.layers import per_channel
from tensorglass.compiler.frontends.onnx.node import Node, Tensor
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.windows import positive_steps

Numbers = Sequence[int]
Padding = list[tuple[int, int]]


class Geometry:
    """How a window slides over `x`."""

    def __init__(
        self, node: Node, x: Tensor, window: Sequence[Dim], strides: Numbers, dilations: Numbers
    ) -> None:
        self.node = node
        self.space = x.type.shape[2:]
        self.window = positive_steps("kernel_shape", tuple(window), x.type)
        self.strides = positive_steps("strides", tuple(strides) or 1, x.type)
        self.dilations = positive_steps("dilations", tuple(dilations) or 1, x.type)
        self.spans = [(k - 1) * d + 1 for k, d in zip(self.window, self.dilations, strict=True)]

    def attrs(self, padding: Padding) -> dict[str, Any]:
        return {"strides": self.strides, "dilations": self.dilations, "padding": padding}

    def padding(self, auto_pad: str, pads: Numbers) -> Padding:
        self.node.require("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        rank = len(self.space)
        if len(pads) not in (0, 2 * rank) or (any(pads) and auto_pad != "NOTSET"):
            raise self.node.invalid(f"cannot use the pads {pads} with auto_pad={auto_pad}")
        if auto_pad in ("NOTSET", "VALID"):
            return list(zip(pads, pads[rank:], strict=False)) or [(0, 0)] * rank
        totals = map(self.same_padding, self.space, self.spans, self.strides)
        halves = [(total // 2, total - total // 2) for total in totals]
        return halves if auto_pad == "SAME_UPPER" else [(more, less) for less, more in halves]

    def same_padding(self, size: Dim, span: int, stride: int) -> int:
        """The padding that gives ceil(size / stride) positions."""
        total = as_dim(apply("max", span - 1 - (size - 1) % stride, 0))
        if not isinstance(total, int):
            what = f"auto_pad and a stride, over the symbolic size {size},"
            raise self.node.unsupported(what, "Fix that size with shapes=.")
        return total

    def round_up(self, padding: Padding) -> Padding:
        """ceil_mode: room for a last, partial window, unless it would begin past the input.

        That may be the only window, and far larger than the image. Then it is cut down instead.
        """
        window, rounded = list(self.window), []
        for axis, (before, after) in enumerate(padding):
            extent = before + self.space[axis] + after
            span, stride = self.spans[axis], self.strides[axis]
            if isinstance(extent, int) and extent > 0 and 0 < span - extent < stride:
                window[axis] = (extent - 1) // self.dilations[axis] + 1
                rounded.append((before, after))
            else:
                rounded.append((before, max(after, min(after + stride - 1, span - 1))))
        self.window = tuple(window)
        return rounded


@converter("Conv")
def conv(
    node: Node,
    x: Tensor,
    w: Operand,
    bias: Operand | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Term:
    window = w.type.shape[2:]
    if w.type.rank != x.type.rank or (kernel_shape and tuple(kernel_shape) != window):
        raise node.invalid(f"cannot apply the weights {w.type} to {x.type} with its kernel_shape")
    geometry = Geometry(node, x, window, strides, dilations)
    x = node.fit(x, {1: as_dim(w.type.shape[1] * group)})
    result = ops.conv(x, w, groups=group, **geometry.attrs(geometry.padding(auto_pad, pads)))
    return result if bias is None else ops.add(result, per_channel(node, bias, result))


@converter("MaxPool")
def max_pool(
    node: Node,
    x: Operand,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = (),
    pads: Numbers = (),
    storage_order: int = 0,  # concerns only the output of indices, which is refused
    strides: Numbers = (),
) -> Term:
    geometry = Geometry(node, x, kernel_shape, strides, dilations)
    padding = geometry.padding(auto_pad, pads)
    if ceil_mode and auto_pad == "NOTSET":
        padding = geometry.round_up(padding)
    return ops.max_pool(x, window=geometry.window, **geometry.attrs(padding))


@converter("AveragePool")
def average_pool(
    node: Node,
    x: Tensor,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Term:
    geometry = Geometry(node, x, kernel_shape, strides, dilations)
    given = geometry.padding(auto_pad, pads)
    padding = geometry.round_up(given) if ceil_mode and auto_pad == "NOTSET" else given
    count_padding = bool(count_include_pad)
    if count_padding and padding != given:
        # The given padding counts towards the average, but what ceil_mode adds does not.
        x = ops.pad(x, widths=[(0, 0), (0, 0), *given])
        padding = [(0, new[1] - old[1]) for new, old in zip(padding, given, strict=True)]
        count_padding = False
    attrs = geometry.attrs(padding)
    return ops.average_pool(x, window=geometry.window, count_padding=count_padding, **attrs)
