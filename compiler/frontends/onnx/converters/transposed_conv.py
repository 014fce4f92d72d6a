"""ConvTranspose, as a 1x1 convolution and an overlap-add.

Each input pixel adds a patch, the size of the window, to the output. The convolution computes all
the patches. They start a stride apart, so cut into pieces one stride long they line up:

    pixel 0:   [piece 0][piece 1]
    pixel 1:            [piece 0][piece 1]
    pixel 2:                     [piece 0][piece 1]

The output is the sum of all the pieces 0, and all the pieces 1 shifted by one.
"""

from functools import reduce

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.onnx.converters.layers import per_channel
from tensorglass.compiler.frontends.onnx.converters.windows import Geometry, Numbers
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand


def padded(x: Tensor, widths: dict[int, tuple[int, int]]) -> Tensor:
    every_axis = [widths.get(axis, (0, 0)) for axis in range(x.type.rank)]
    return ops.pad(x, widths=every_axis) if any(map(any, every_axis)) else x


def patches_of(x: Tensor, w: Operand, groups: int) -> Tensor:
    """The patch of each pixel, as (batch, *space, groups, *window, outputs / groups)."""
    channels, outputs, *window = w.type.shape
    rank, group_channels = len(window), as_dim(channels // groups)
    by_group = ops.reshape(w, shape=(groups, group_channels, outputs, *window))
    columns = ops.transpose(by_group, axes=(1, 0, *range(3, 3 + rank), 2))
    weights = ops.reshape(columns, shape=(*(1,) * rank, group_channels, -1))
    pixels = ops.transpose(x, axes=(0, *range(2, 2 + rank), 1))
    flat = ops.conv(pixels, weights, groups=groups, layout="channels_last")
    return ops.reshape(flat, shape=(*flat.type.shape[:-1], groups, *window, outputs))


def dilated(x: Tensor, axis: int, dilation: int) -> Tensor:
    """Put zeros between the elements along an axis."""
    if dilation == 1:
        return x
    before, size, after = x.type.shape[:axis], x.type.shape[axis], x.type.shape[axis + 1 :]
    apart = padded(ops.reshape(x, shape=(*before, size, 1, *after)), {axis + 1: (0, dilation - 1)})
    return ops.reshape(apart, shape=(*before, size * dilation, *after))


def overlap_add(patches: Tensor, pixels: int, taps: int, span: int, stride: int) -> Term:
    """`pixels` and `taps` are axes. The second comes out one stride long."""
    starts = range(0, span, stride)
    pieces = []
    for shift, start in enumerate(starts):
        length = min(stride, span - start)
        widths = {pixels: (shift, len(starts) - 1 - shift), taps: (0, stride - length)}
        pieces.append(padded(cut(patches, {taps: (start, start + length, 1)}), widths))
    return reduce(ops.add, pieces)


def borders_to_crop(geometry: Geometry, extras: Numbers, wanted: Numbers) -> list[tuple[int, int]]:
    """How much of the whole sum to drop at each end. A negative amount adds zeros."""
    crops = []
    for axis, (before, after) in enumerate(geometry.padding):
        size, stride = geometry.space[axis], geometry.strides[axis]
        if wanted or geometry.auto_pad.startswith("SAME"):
            whole = (size - 1) * stride + geometry.spans[axis] + extras[axis]
            excess = as_dim(whole - (wanted[axis] if wanted else size * stride))
            if not isinstance(excess, int):
                what = f"an output_shape, over the symbolic size {size},"
                raise geometry.node.unsupported(what, "Fix that size with shapes=.")
            before, after = geometry.halves(excess) if excess > 0 else (0, excess)
        assert isinstance(before, int) and isinstance(after, int)
        crops.append((before, after))
    return crops


@converter("ConvTranspose")
def conv_transpose(
    node: Emitter,
    x: Tensor,
    w: Operand,
    bias: Operand | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    output_padding: Numbers = (),
    output_shape: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Term:
    window, rank = w.type.shape[2:], w.type.rank - 2
    if w.type.rank != x.type.rank or (kernel_shape and tuple(kernel_shape) != window) or group < 1:
        raise node.invalid(f"cannot apply the weights {w.type} to {x.type} in {group} group(s)")
    geometry = Geometry(node, x, window, strides, dilations, auto_pad, pads)
    extras = output_padding or [0] * rank
    if len(extras) != rank or min(extras) < 0 or len(output_shape) not in (0, rank, rank + 2):
        raise node.invalid(f"cannot use its output_padding and output_shape on {x.type}")
    crops = borders_to_crop(geometry, extras, output_shape[-rank:])

    summed = node.emit(patches_of(node.fit(x, {1: w.type.shape[0]}), w, group))
    for axis, (span, stride) in enumerate(zip(geometry.spans, geometry.strides, strict=True)):
        taps = rank + 2 + axis
        spread = node.emit(dilated(summed, taps, geometry.dilations[axis]))
        summed = node.emit(overlap_add(spread, 1 + axis, taps, span, stride))

    # Each pixel is followed by the taps of its axis, and each group by its outputs.
    interleaved = [each for axis in range(rank) for each in (1 + axis, rank + 2 + axis)]
    ordered = ops.transpose(summed, axes=(0, *interleaved, rank + 1, -1))
    sizes = [summed.type.shape[1 + axis] * geometry.strides[axis] for axis in range(rank)]
    image: Tensor = ops.reshape(ordered, shape=(x.type.shape[0], *sizes, w.type.shape[1] * group))
    ranges: dict[int, tuple[Dim, Dim | None, int]] = {}
    for axis, (before, after) in enumerate(crops):
        # The last piece was filled up to a whole stride, which may already cover output_padding.
        lacking = extras[axis] - after - -geometry.spans[axis] % geometry.strides[axis]
        image = padded(image, {1 + axis: (0, max(lacking, 0))})
        ranges[1 + axis] = (before, as_dim(sizes[axis] + lacking), 1)
    result = ops.transpose(cut(image, ranges), axes=(0, -1, *range(1, rank + 1)))
    return result if bias is None else ops.add(result, per_channel(node, bias, result))
