"""Convolution and pooling."""

from collections.abc import Sequence
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters import windows
from tensorglass.compiler.frontends.onnx.converters.elementwise import (
    as_dtype,
    size_as,
    truncated_mod,
    widened,
)
from tensorglass.compiler.frontends.onnx.converters.indexing import counter
from tensorglass.compiler.frontends.onnx.converters.transposed_conv import conv_transpose
from tensorglass.compiler.frontends.onnx.converters.unfolding import places_of_maxima
from tensorglass.compiler.frontends.onnx.converters.windows import Geometry, Numbers
from tensorglass.compiler.frontends.pytorch.node import Node
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand


def per_axis(numbers: Numbers | int, rank: int) -> list[int]:
    """A lone number stands for every axis."""
    listed = [numbers] if isinstance(numbers, int) else list(numbers)
    return listed * rank if len(listed) == 1 else listed


def spatial_rank(node: Node) -> int:
    """It is in the operator's name, as in max_pool2d."""
    return int(next(filter(str.isdigit, node.operator)))


def batched(node: Node, x: Tensor) -> Operand:
    """A pool also takes one image, without the axis of the batch."""
    is_alone = x.type.rank == spatial_rank(node) + 1
    return node.emit(ops.reshape(x, shape=(1, *x.type.shape)) if is_alone else x)


def like_input(node: Node, result: Term, x: Tensor) -> Tensor:
    result = node.emit(result)
    is_alone = result.type.rank > x.type.rank
    return ops.reshape(result, shape=result.type.shape[1:]) if is_alone else result


@converter("convolution")
def convolution(
    node: Node,
    x: Tensor,
    weight: Operand,
    bias: Operand | None,
    strides: Numbers,
    padding: Numbers,
    dilations: Numbers,
    is_transposed: bool,
    output_padding: Numbers,
    groups: int,
) -> Term:
    rank = weight.type.rank - 2
    sliding: dict[str, Any] = {
        "strides": per_axis(strides, rank),
        "dilations": per_axis(dilations, rank),
        "pads": per_axis(padding, rank) * 2,
        "group": groups,
    }
    if is_transposed:
        extra = per_axis(output_padding, rank)
        return conv_transpose(node, x, weight, bias, output_padding=extra, **sliding)
    return windows.conv(node, x, weight, bias, **sliding)


def pool_geometry(
    node: Node,
    x: Tensor,
    window: Numbers,
    strides: Numbers,
    padding: Numbers,
    dilations: Numbers,
    ceil_mode: bool,
) -> Geometry:
    rank = spatial_rank(node)
    steps = per_axis(strides or window, rank), per_axis(dilations, rank)
    geometry = Geometry(node, x, per_axis(window, rank), *steps, pads=per_axis(padding, rank) * 2)
    if ceil_mode:
        geometry.round_up()
    return geometry


@converter("max_pool2d_with_indices", "max_pool3d_with_indices")
def max_pool(node: Node, x: Tensor, *sliding: Any) -> list[Term]:
    images = batched(node, x)
    geometry = pool_geometry(node, images, *sliding)
    maxima = node.emit(geometry.pool(ops.max_pool, images))
    if not node.uses_result(1):
        return [like_input(node, maxima, x)]
    # ONNX counts places over the whole tensor, and PyTorch within each channel.
    places = node.emit(places_of_maxima(geometry, images, maxima, is_transposed=False))
    in_plane = truncated_mod(places, size_as(product(geometry.space), "i64"))
    return [like_input(node, maxima, x), like_input(node, in_plane, x)]


@converter("avg_pool2d", "avg_pool3d")
def average_pool(
    node: Node,
    x: Tensor,
    window: Numbers,
    strides: Numbers,
    padding: Numbers,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Term:
    images, rank = batched(node, x), spatial_rank(node)
    if divisor is not None:
        geometry = pool_geometry(node, images, window, strides, padding, [1], ceil_mode)
        return like_input(node, ops.divide(geometry.pool(ops.sum_pool, images), divisor), x)
    result = windows.average_pool(
        node,
        images,
        kernel_shape=per_axis(window, rank),
        ceil_mode=ceil_mode,
        count_include_pad=counts_padding,
        pads=per_axis(padding, rank) * 2,
        strides=per_axis(strides or window, rank),
    )
    return like_input(node, result, x)


@converter("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
@converter("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_pool(node: Node, x: Tensor, sizes: Sequence[Dim]) -> Any:
    is_max = "max" in node.operator
    images: Tensor = batched(node, x if is_max else widened(x))
    pairs = list(zip(images.type.shape[2:], sizes, strict=True))
    window = [as_dim(old // new) for old, new in pairs if as_dim(old % new) == 0]
    if len(window) == len(pairs) and all(isinstance(size, int) for size in window):
        images = (ops.max_pool if is_max else ops.average_pool)(images, window=window)
    else:
        for axis, new in enumerate(sizes, 2):
            images = node.emit(_pool_unevenly(images, axis, new, is_max))
    result = like_input(node, images, x)
    return [result] if is_max else result


def _pool_unevenly(x: Tensor, axis: int, new: Dim, is_max: bool) -> Term:
    """Result i covers from floor(i * old / new) to ceil((i + 1) * old / new)."""
    old, trailing = x.type.shape[axis], x.type.rank - 1 - axis
    if old == new:
        return x
    count = size_as(new, "i64")
    scaled = ops.multiply(counter(new, 1), size_as(old, "i64"))
    starts = ops.divide(scaled, count)
    stops = ops.divide(ops.add(scaled, size_as(old + new - 1, "i64")), count)
    longest = as_dim((old + new - 1) // new + 1)
    places = ops.add(starts, counter(longest, 0))
    taps = ops.gather(x, ops.minimum(places, ops.subtract(stops, 1)), axis=axis)
    if is_max:  # a short window repeats its last element, which changes no maximum
        return ops.max(taps, axes=axis + 1)
    is_inside = ops.reshape(ops.less(places, stops), shape=(new, longest, *(1,) * trailing))
    lengths = ops.reshape(ops.subtract(stops, starts), shape=(new, *(1,) * trailing))
    total = ops.sum(ops.where(is_inside, taps, 0), axes=axis + 1)
    return ops.divide(total, as_dtype(lengths, x.type.dtype))
