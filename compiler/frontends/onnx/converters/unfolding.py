"""Operators that need to know where each element of a sliding window lies in the image."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import size_as
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.onnx.converters.windows import Geometry, Numbers
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import MAX_ELEMENTS, Operand
from tensorglass.runtime.core.dtypes import to_numpy


def zeros(shape: Sequence[Dim], dtype: str) -> Tensor:
    return ops.broadcast_to(np.zeros((), to_numpy(dtype)), shape=shape)


def tap_places(geometry: Geometry) -> tuple[Tensor, Tensor]:
    """The row-major place of each tap in the image, and whether it is inside the image at all.

    Both have the shape (*window, *positions).
    """
    places: Term = 0
    tests = []
    for at, size in zip(geometry.tap_coordinates(), geometry.space, strict=True):
        extent = size_as(size, "i64")
        places = ops.add(ops.multiply(places, extent), at)
        tests.append(ops.logical_and(ops.less_equal(0, at), ops.less(at, extent)))
    return geometry.node.emit(places), reduce(ops.logical_and, tests)


def places_of_maxima(geometry: Geometry, x: Tensor, maxima: Tensor, is_transposed: bool) -> Term:
    """Where in all of `x` each window first has its maximum."""
    (batch, channels, *space), rank = x.type.shape, len(geometry.space)
    places, is_inside = tap_places(geometry)
    planes = ops.reshape(x, shape=(batch, channels, product(space)))
    taps = ops.gather(planes, ops.where(is_inside, places, 0), axis=2)
    wanted = ops.reshape(maxima, shape=(batch, channels, *(1,) * rank, *maxima.type.shape[2:]))
    is_found = ops.logical_or(ops.equal(taps, wanted), ops.logical_not(ops.equal(taps, taps)))
    candidates = ops.where(ops.logical_and(is_found, is_inside), places, MAX_ELEMENTS)
    first: Term = ops.min(candidates, axes=tuple(range(2, 2 + rank)))
    if is_transposed:
        by_columns = ops.transpose(ops.reshape(ops.arange(size=product(space)), shape=space[::-1]))
        first = ops.gather(ops.reshape(by_columns, shape=(product(space),)), first)
    plane = ops.reshape(ops.arange(size=batch * channels), shape=(batch, channels, *(1,) * rank))
    return ops.add(ops.multiply(plane, size_as(product(space), "i64")), first)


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
    storage_order: int = 0,
    strides: Numbers = (),
) -> list[Term]:
    geometry = Geometry(node, x, kernel_shape, strides, dilations, auto_pad, pads)
    if ceil_mode:
        geometry.round_up()
    pooled = geometry.pool(ops.max_pool, x)
    if not any(node.proto.output[1:]):
        return [pooled]
    maxima = node.emit(pooled)
    return [maxima, places_of_maxima(geometry, x, maxima, bool(storage_order))]


@converter("MaxUnpool")
def max_unpool(
    node: Node,
    x: Operand,
    places: Operand,
    output_shape: Operand | None = None,
    *,
    kernel_shape: Numbers,
    pads: Numbers = (),
    strides: Numbers = (),
) -> Term:
    """By default, the result is the smallest image that pools to the shape of `x`."""
    geometry = Geometry(node, x, kernel_shape, strides, (), "NOTSET", pads)
    axes = zip(geometry.space, geometry.strides, geometry.spans, geometry.padding, strict=True)
    space = [as_dim((n - 1) * step + span - lo - hi) for n, step, span, (lo, hi) in axes]
    shape = [*x.type.shape[:2], *space]
    shape = shape if output_shape is None else node.sizes(output_shape, "output_shape")
    updates = node.fit(x, dict(enumerate(places.type.shape)))
    flat = ops.scatter(zeros((product(shape),), x.type.dtype), places, updates)
    return ops.reshape(flat, shape=shape)


@converter("Col2Im")
def columns_to_image(
    node: Node,
    columns: Operand,
    image_shape: Operand,
    block_shape: Operand,
    *,
    dilations: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Term:
    """Add each tap of each window to its pixel. Those in the padding go to one spare pixel."""
    space, window = node.sizes(image_shape, "image_shape"), node.sizes(block_shape, "block_shape")
    if columns.type.rank != 3 or 0 in window:
        raise node.invalid(f"cannot cut {columns.type} into blocks of {window}")
    batch, rows, _ = columns.type.shape
    channels, pixels = as_dim(rows // product(window)), product(space)
    image = zeros((batch, channels, *space), columns.type.dtype)
    places, is_inside = tap_places(Geometry(node, image, window, strides, dilations, pads=pads))
    taps = node.reshape(columns, (batch * channels, *places.type.shape))
    sums = ops.scatter(
        zeros((pixels + 1, batch * channels), columns.type.dtype),
        ops.where(is_inside, places, size_as(pixels, "i64")),
        ops.transpose(taps, axes=(*range(1, taps.type.rank), 0)),
        reduction="add",
    )
    return ops.reshape(ops.transpose(cut(sums, {0: (0, pixels, 1)})), shape=image.type.shape)
