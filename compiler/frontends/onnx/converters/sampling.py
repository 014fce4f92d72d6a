"""Operators that read an image between its pixels, at places that the data decides.

A point has a few neighbours along each axis. Its value is a weighted sum over their combinations,
each of which is one gather.
"""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import (
    as_dtype,
    clamp,
    floor_mod,
    size_as,
    widened,
)
from tensorglass.compiler.frontends.onnx.converters.indexing import counter
from tensorglass.compiler.frontends.onnx.converters.layers import per_channel
from tensorglass.compiler.frontends.onnx.converters.resizing import SUPPORTS, weight_at
from tensorglass.compiler.frontends.onnx.converters.windows import Geometry, Numbers
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand

GRID_CUBIC = -0.75
FARTHEST = 2.0**40  # an index is held below this, so that arithmetic on it cannot wrap around


def neighbours(at: Tensor, mode: str) -> list[tuple[Term, Term]]:
    """The pixels around a coordinate along one axis, with their weights."""
    if mode == "nearest":
        return [(ops.round(at), 1)]
    below, support = ops.floor(at), SUPPORTS[mode]
    pixels = [ops.add(below, offset) for offset in range(1 - support, support + 1)]
    distances = [ops.abs(ops.subtract(at, pixel)) for pixel in pixels]
    return [(p, weight_at(d, mode, GRID_CUBIC)) for p, d in zip(pixels, distances, strict=True)]


def brought_inside(pixel: Term, size: Dim, border: str) -> Term:
    """An index into an axis. For "zeros", the axis has been given a zero at each end."""
    index = ops.cast(clamp(pixel, -FARTHEST, FARTHEST), dtype="i64")
    if border == "zeros":
        index = ops.add(index, 1)
    if border in ("zeros", "edge"):
        return clamp(index, 0, size_as(size - 1, "i64"))
    # A mirror stands either in the middle of the outermost pixel, or at its outer side.
    period = 2 * size if border == "mirror at side" else as_dim(apply("max", 2 * size - 2, 1))
    phase = floor_mod(index, size_as(period, "i64"))
    turned = ops.subtract(size_as(period - (border == "mirror at side"), "i64"), phase)
    return ops.minimum(phase, turned)


def sampled_terms(
    node: Emitter, x: Tensor, image: Tensor, coordinates: Sequence[Tensor], mode: str, border: str
) -> list[Tensor]:
    """The terms whose sum is `x[image, :, *coordinates]`, with the channels as the last axis."""
    rank = x.type.rank - 2
    if border == "zeros":
        x = ops.pad(x, widths=[(0, 0), (0, 0), *[(1, 1)] * rank])
    batch, channels, *space = x.type.shape
    pixels = ops.transpose(x, axes=(0, *range(2, 2 + rank), 1))
    rows = node.emit(ops.reshape(pixels, shape=(batch * product(space), channels)))
    choices = [
        [(brought_inside(pixel, size, border), weight) for pixel, weight in neighbours(at, mode)]
        for at, size in zip(coordinates, space, strict=True)
    ]
    terms: list[Tensor] = []
    for corner in itertools.product(*choices):
        row = image
        for (index, _), size in zip(corner, space, strict=True):
            row = ops.add(ops.multiply(row, size_as(size, "i64")), index)
        term: Tensor = ops.gather(rows, row)
        if mode != "nearest":
            weight = node.emit(reduce(ops.multiply, [weight for _, weight in corner]))
            shaped = ops.reshape(weight, shape=(*weight.type.shape, 1))
            term = widened(term)
            term = ops.multiply(term, as_dtype(shaped, term.type.dtype))
        terms.append(term)
    return terms


def channels_second(x: Tensor, dtype: str) -> Tensor:
    return as_dtype(ops.transpose(x, axes=(0, -1, *range(1, x.type.rank - 1))), dtype)


@converter("GridSample")
def grid_sample(
    node: Emitter,
    x: Operand,
    grid: Operand,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Term:
    """The grid runs from -1 to 1, and lists a point's coordinates from the last axis on."""
    mode = mode.removeprefix("bi")  # as in opset 16
    mirror = "mirror in middle" if align_corners else "mirror at side"
    borders = {"zeros": "zeros", "border": "edge", "reflection": mirror}
    node.require("mode", mode, "nearest", *SUPPORTS)
    node.require("padding_mode", padding_mode, *borders)
    rank = x.type.rank - 2
    points = widened(node.fit(grid, {0: x.type.shape[0], -1: rank}) if rank > 0 else grid)
    if rank < 1 or points.type.rank != x.type.rank or points.type.shape[-1] != rank:
        raise node.invalid(f"cannot sample {x.type} at {grid.type}")
    coordinates = []
    for axis, size in enumerate(x.type.shape[2:]):
        shifted = ops.add(ops.gather(points, rank - 1 - axis, axis=-1), 1)
        doubled = ops.multiply(shifted, size_as(size - bool(align_corners), points.type.dtype))
        at = ops.multiply(doubled if align_corners else ops.subtract(doubled, 1), 0.5)
        coordinates.append(node.emit(at))
    image = counter(x.type.shape[0], rank)
    terms = sampled_terms(node, x, image, coordinates, mode, borders[padding_mode])
    return channels_second(reduce(ops.add, terms), x.type.dtype)


@converter("RoiAlign", since=16)
def roi_align(
    node: Node,
    x: Operand,
    regions: Operand,
    images: Operand,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Term:
    """Cut each region (left, top, right, bottom) into bins, and pool a grid of points in each."""
    alignments = ("half_pixel", "output_half_pixel")
    node.require("coordinate_transformation_mode", coordinate_transformation_mode, *alignments)
    node.require("mode", mode, "avg", "max")
    if sampling_ratio < 1:
        raise node.unsupported("an adaptive sampling_ratio", "Export it with one such as 2.")
    if x.type.rank != 4 or regions.type.rank != 2:
        raise node.invalid(f"cannot cut the regions {regions.type} from {x.type}")
    count, is_centred = regions.type.shape[0], coordinate_transformation_mode == "half_pixel"
    # The points have the axes (region, bin row, point row, bin column, point column).
    corners = widened(node.reshape(regions, (count, 1, 1, 1, 1, 4)))
    corners = node.emit(ops.subtract(ops.multiply(corners, spatial_scale), 0.5 * is_centred))
    coordinates, tests = [], []
    for axis, bins in enumerate((output_height, output_width)):
        start, end = (ops.gather(corners, side - axis, axis=-1) for side in (1, 3))
        length = ops.subtract(end, start)
        step = ops.divide(length if is_centred else ops.maximum(length, 1), bins * sampling_ratio)
        shape = (bins, sampling_ratio, *(1, 1) * (1 - axis))
        steps = ops.reshape(ops.arange(size=bins * sampling_ratio), shape=shape)
        middles = ops.add(ops.cast(steps, dtype=corners.type.dtype), 0.5)
        at = node.emit(ops.add(start, ops.multiply(middles, step)))
        size = size_as(x.type.shape[2 + axis], corners.type.dtype)
        tests.append(ops.logical_and(ops.less_equal(-1, at), ops.less_equal(at, size)))
        coordinates.append(node.emit(clamp(at, 0, ops.subtract(size, 1))))
    image = ops.gather(ops.arange(size=x.type.shape[0]), node.reshape(images, (count, 1, 1, 1, 1)))
    terms = sampled_terms(node, x, image, coordinates, "linear", "edge")
    combine, pool = (ops.add, ops.mean) if mode == "avg" else (ops.maximum, ops.max)
    is_near = ops.logical_and(*tests)
    values = ops.where(
        ops.reshape(is_near, shape=(*is_near.type.shape, 1)), reduce(combine, terms), 0
    )
    return channels_second(pool(values, axes=(2, 4)), x.type.dtype)


@converter("RoiAlign")
def roi_align_without_centring(node: Node, *inputs: Operand, **attributes: Any) -> Term:
    return roi_align(
        node, *inputs, coordinate_transformation_mode="output_half_pixel", **attributes
    )


@converter("DeformConv")
def deformable_conv(
    node: Node,
    x: Operand,
    w: Operand,
    offsets: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    *,
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    offset_group: int = 1,
    pads: Numbers = (),
    strides: Numbers = (),
) -> Term:
    """Sample each tap at its offset, and then multiply the weights by the matrix of all taps."""
    window = w.type.shape[2:]
    is_matching = w.type.rank == x.type.rank and tuple(kernel_shape) in ((), window)
    if not is_matching or min(group, offset_group) < 1:
        raise node.invalid(f"cannot apply the weights {w.type} to {x.type} in these groups")
    geometry = Geometry(node, x, window, strides, dilations, pads=pads)
    (batch, channels, *space), positions = x.type.shape, geometry.positions()
    images, rank = as_dim(batch * offset_group), len(space)
    points = (images, *window, *positions)
    shifts = node.emit(widened(node.reshape(offsets, (images, *window, rank, *positions))))
    coordinates = [
        node.emit(ops.add(as_dtype(at, shifts.type.dtype), ops.gather(shifts, axis, axis=1 + rank)))
        for axis, at in enumerate(geometry.tap_coordinates())
    ]
    parts = node.reshape(x, (images, as_dim(channels // offset_group), *space))
    terms = sampled_terms(node, parts, counter(images, 2 * rank), coordinates, "linear", "zeros")
    taps = reduce(ops.add, terms)
    if mask is not None:
        taps = ops.multiply(taps, widened(node.reshape(mask, (*points, 1))))
    outputs, depth = w.type.shape[0], product(w.type.shape[1:])
    columns = node.reshape(
        channels_second(taps, x.type.dtype), (batch, group, depth, product(positions))
    )
    weights = node.reshape(w, (group, as_dim(outputs // group), depth))
    result = ops.reshape(ops.matmul(weights, columns), shape=(batch, outputs, *positions))
    return result if bias is None else ops.add(result, per_channel(node, bias, result))
