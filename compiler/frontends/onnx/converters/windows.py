"""Convolution and pooling. ONNX's ways to round and to pad all become explicit padding."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, size_as, widened
from tensorglass.compiler.frontends.onnx.converters.indexing import counter
from tensorglass.compiler.frontends.onnx.converters.layers import per_channel
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Operator, Term, as_tensor
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.windows import positive_steps
from tensorglass.compiler.te.tensor import identity_of

Numbers = Sequence[int]
Padding = list[tuple[Dim, Dim]]


class Geometry:
    """How a window slides over `x`."""

    def __init__(
        self,
        node: Emitter,
        x: Tensor,
        window: Sequence[Dim],
        strides: Numbers,
        dilations: Numbers,
        auto_pad: str = "NOTSET",
        pads: Numbers = (),
    ) -> None:
        node.require("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        self.node = node
        self.auto_pad = auto_pad
        self.space = x.type.shape[2:]
        self.window = positive_steps("kernel_shape", tuple(window), x.type)
        self.strides = positive_steps("strides", tuple(strides) or 1, x.type)
        self.dilations = positive_steps("dilations", tuple(dilations) or 1, x.type)
        rank = len(self.space)
        is_explicit = auto_pad == "NOTSET" or not any(pads)
        if len(pads) not in (0, 2 * rank) or min(pads, default=0) < 0 or not is_explicit:
            raise node.invalid(f"cannot use the pads {pads} with auto_pad={auto_pad}")
        self.padding: Padding = list(zip(pads, pads[rank:], strict=False)) or [(0, 0)] * rank
        if auto_pad.startswith("SAME"):  # as much as gives ceil(size / stride) positions
            self.padding = [
                self.halves(as_dim(apply("max", span - 1 - (size - 1) % stride, 0)))
                for size, span, stride in zip(self.space, self.spans, self.strides, strict=True)
            ]

    @property
    def spans(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.window, self.dilations, strict=True)]

    @property
    def has_fixed_padding(self) -> bool:
        return all(isinstance(width, int) for pair in self.padding for width in pair)

    def halves(self, total: Dim) -> tuple[Dim, Dim]:
        less, more = as_dim(total // 2), as_dim((total + 1) // 2)
        return (less, more) if self.auto_pad == "SAME_UPPER" else (more, less)

    def positions(self) -> list[Dim]:
        """How many places the window takes along each axis."""
        if self.auto_pad.startswith("SAME"):
            return [as_dim((n + s - 1) // s) for n, s in zip(self.space, self.strides, strict=True)]
        axes = zip(self.space, self.padding, self.spans, self.strides, strict=True)
        return [as_dim((lo + n + hi - span) // stride + 1) for n, (lo, hi), span, stride in axes]

    def tap_coordinates(self) -> list[Tensor]:
        """Where the taps lie along each spatial axis. They broadcast to (*window, *positions)."""
        rank, coordinates = len(self.space), []
        for axis, count in enumerate(self.positions()):
            taps = ops.multiply(
                counter(self.window[axis], 2 * rank - 1 - axis), self.dilations[axis]
            )
            starts = ops.multiply(counter(count, rank - 1 - axis), self.strides[axis])
            before = size_as(self.padding[axis][0], "i64")
            coordinates.append(self.node.emit(ops.subtract(ops.add(starts, taps), before)))
        return list(coordinates)

    def round_up(self) -> None:
        """ceil_mode: room for a last, partial window, unless it would begin past the input.

        That may be the only window, and far larger than the image. Then it is cut down instead.
        """
        if self.auto_pad != "NOTSET":
            return
        window, rounded = list(self.window), []
        for axis, (before, after) in enumerate(self.padding):
            assert isinstance(after, int)
            extent = before + self.space[axis] + after
            span, stride = self.spans[axis], self.strides[axis]
            if isinstance(extent, int) and extent > 0 and 0 < span - extent < stride:
                window[axis] = (extent - 1) // self.dilations[axis] + 1
            elif not isinstance(extent, int) or (extent - span) % stride:
                after = max(after, min(after + stride - 1, span - 1))
            rounded.append((before, after))
        self.window, self.padding = tuple(window), list(rounded)

    def slide(self, op: Operator, x: Tensor, *weights: Tensor, **attrs: Any) -> Tensor:
        """Apply a convolution or a pool. Those pad by fixed amounts only, so others come first."""
        attrs |= {"strides": self.strides, "dilations": self.dilations}
        if self.has_fixed_padding:
            return op(x, *weights, padding=self.padding, **attrs)
        fill = identity_of("max", x.type.dtype).value if op is ops.max_pool else 0
        padded = ops.pad(x, widths=[(0, 0), (0, 0), *self.padding], value=fill)
        # Spelled in this way, the sizes stay short however many layers follow.
        axes = enumerate(zip(self.positions(), self.strides, self.spans, strict=True))
        covered = {2 + axis: as_dim((n - 1) * s + span) for axis, (n, s, span) in axes if span >= s}
        return op(self.node.fit(padded, covered), *weights, **attrs)

    def pool(self, op: Operator, x: Tensor, **attrs: Any) -> Tensor:
        return self.slide(op, x, window=self.window, **attrs)


@converter("Conv")
def conv(
    node: Emitter,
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
    geometry = Geometry(node, x, window, strides, dilations, auto_pad, pads)
    x = node.fit(x, {1: as_dim(w.type.shape[1] * group)})
    result = geometry.slide(ops.conv, x, w, groups=group)
    return result if bias is None else ops.add(result, per_channel(node, bias, result))


@converter("AveragePool")
def average_pool(
    node: Emitter,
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
    geometry = Geometry(node, x, kernel_shape, strides, dilations, auto_pad, pads)
    given, count_padding = geometry.padding, bool(count_include_pad)
    if ceil_mode:
        geometry.round_up()
    if count_padding and geometry.padding != given:
        # As in PyTorch, the given padding counts towards the average, but not what ceil_mode adds.
        if max(geometry.dilations) > 1:
            raise node.unsupported(
                "dilations, count_include_pad and a last window that hangs over",
                "ONNX and ONNX Runtime disagree on its divisor. Turn ceil_mode off, and pad.",
            )
        x = ops.pad(x, widths=[(0, 0), (0, 0), *given])
        pairs = zip(geometry.padding, given, strict=True)
        geometry.padding, count_padding = [(0, new[1] - old[1]) for new, old in pairs], False
    if count_padding or geometry.has_fixed_padding:
        return geometry.pool(ops.average_pool, x, count_padding=count_padding)
    ones = ops.broadcast_to(as_tensor(1, x.type.dtype), shape=(1, 1, *geometry.space))
    return ops.divide(geometry.pool(ops.sum_pool, x), geometry.pool(ops.sum_pool, ones))


def p_norm(node: Node, x: Operand, p: int, total: Callable[[Tensor], Tensor]) -> Term:
    if p < 1:
        raise node.invalid(f"needs a p of 1 or more, but got {p}")
    wide = widened(x)
    if p == 2:
        return as_dtype(ops.sqrt(total(ops.multiply(wide, wide))), x.type.dtype)
    return as_dtype(ops.power(total(ops.power(ops.abs(wide), p)), 1 / p), x.type.dtype)


@converter("LpPool")
def lp_pool(
    node: Node,
    x: Operand,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = (),
    p: int = 2,
    pads: Numbers = (),
    strides: Numbers = (),
) -> Term:
    geometry = Geometry(node, x, kernel_shape, strides, dilations, auto_pad, pads)
    if ceil_mode:
        geometry.round_up()
    return p_norm(node, x, p, partial(geometry.pool, ops.sum_pool))


@converter("GlobalLpPool")
def global_lp_pool(node: Node, x: Operand, *, p: int = 2) -> Term:
    return p_norm(node, x, p, partial(ops.sum, axes=tuple(range(2, x.type.rank)), keepdims=True))
