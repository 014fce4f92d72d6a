"""The steps of Winograd's convolution, for 3x3 windows on images with their channels last.

A convolution multiplies polynomials. Evaluate both at a few points, multiply the values, and
interpolate: a tile of 4 by 4 results then takes 36 products for each pair of channels, not 144.
Each of the three linear steps is a small matrix, applied along the rows and along the columns.
"""

import operator
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from tensorglass.compiler import te
from tensorglass.compiler.arith.dims import Dim, as_dim, product, unflatten_index
from tensorglass.compiler.arith.expr import Expr, apply
from tensorglass.compiler.arith.scalar_ops import FLOATS
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import bad_attribute, common_dtype, is_nonnegative
from tensorglass.compiler.ops.contractions import conv_compute, conv_reference, conv_type
from tensorglass.compiler.ops.definition import Index, define, widened
from tensorglass.compiler.ops.windows import Window
from tensorglass.runtime.core.dtypes import Array

# By tile size. Infinity is one more point. These round far less than the obvious 0, 1, -1, 2, -2.
POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}

PLAIN: dict[str, Any] = {
    "strides": (1, 1),
    "dilations": (1, 1),
    "padding": ((0, 0), (0, 0)),
    "groups": 1,
    "layout": "channels_last",
}


class Matrices(NamedTuple):
    inputs: Array
    weights: Array
    outputs: Array


@cache
def matrices(tile: int) -> Matrices:
    """The Toom-Cook construction, from Lagrange's polynomials through the points."""
    points = np.array(POINTS[tile], float)
    others = [np.delete(points, place) for place in range(len(points))]

    def evaluation(terms: int) -> Array:
        at_infinity = np.eye(terms)[-1]  # there, only the leading coefficient counts
        return np.vstack([np.vander(points, terms, increasing=True), at_infinity])

    numerators = [np.append(polyfromroots(roots), 0) for roots in others]
    denominators = [np.prod(point - roots) for point, roots in zip(points, others, strict=True)]
    return Matrices(
        inputs=np.vstack([*numerators, polyfromroots(points)]),
        weights=evaluation(3) / np.array([*denominators, 1])[:, None],
        outputs=evaluation(tile).T,
    )


def transform_weights(w: Array, tile: int) -> Array:
    """From (3, 3, channels, outputs) to (tile + 2, tile + 2, channels, outputs)."""
    both_ways = np.kron(matrices(tile).weights, matrices(tile).weights).astype(w.dtype)
    with np.errstate(all="ignore"):
        return np.reshape(both_ways @ w.reshape(9, -1), (tile + 2, tile + 2, *w.shape[2:]))


def row_times(matrix: Array, row: Expr, vector: Sequence[Expr]) -> Expr:
    """Each row has a formula of its own, without its zeros. Unrolling `row` will pick one."""

    def formula(coefficients: Array) -> Expr:
        pairs = zip(map(float, coefficients), vector, strict=True)
        return reduce(operator.add, (x if c == 1 else x * c for c, x in pairs if c != 0))

    chosen = formula(matrix[-1])
    for number in reversed(range(len(matrix) - 1)):
        chosen = apply("select", te.equal(row, number), formula(matrix[number]), chosen)
    return chosen


def tile_counts(x: TensorType | te.Tensor, tile: int) -> list[Dim]:
    return [x.shape[0], *(as_dim((size - 2) // tile) for size in x.shape[1:3])]


def winograd_input_type(x: TensorType, *, tile: int) -> TensorType:
    if type(tile) is not int or tile not in POINTS:
        raise bad_attribute("tile", tile, " or ".join(map(str, POINTS)))
    if x.rank != 4 or not all(isinstance(size, int) and size >= 2 for size in x.shape[1:3]):
        remedy = "Shape it as (batch, height, width, channels), with a fixed height and width."
        raise ShapeError(f"winograd_input cannot cut {x} into tiles.", remedy=remedy)
    shape = (tile + 2, tile + 2, product(tile_counts(x, tile)), x.shape[3])
    return TensorType(shape, common_dtype("winograd_input", [x], FLOATS))


def winograd_input_compute(index: Index, x: te.Tensor, *, tile: int) -> Expr:
    matrix, size, counts = matrices(tile).inputs, tile + 2, tile_counts(x, tile)

    def down_columns(patch: Expr, channel: Expr, column: Expr, point: Expr) -> Expr:
        image, top, left = unflatten_index(patch, counts)
        pixels = [x[image, top * tile + i, left * tile + column, channel] for i in range(size)]
        return row_times(matrix, point, pixels)

    half = te.compute((product(counts), x.shape[3], size, size), down_columns, "half", inline=False)
    row, column, patch, channel = index
    return row_times(matrix, column, [half[patch, channel, j, row] for j in range(size)])


def winograd_input_reference(x: Array, *, tile: int) -> Any:
    matrix, size = matrices(tile).inputs, tile + 2
    window = Window((size, size), (tile, tile), (1, 1), PLAIN["padding"], "channels_last")
    spectra = matrix @ window.patches(widened(x), fill=0) @ matrix.T  # (batch, channels, ...)
    patches = len(x) * spectra.shape[2] * spectra.shape[3]
    ordered = spectra.transpose(4, 5, 0, 2, 3, 1)
    return ordered.reshape(size, size, patches, x.shape[3]).astype(x.dtype)


winograd_input = define(
    "winograd_input",
    Kind.ROW,
    winograd_input_type,
    winograd_input_compute,
    winograd_input_reference,
)


def winograd_output_type(products: TensorType) -> TensorType:
    match products.shape:
        case (int(rows), int(columns), patches, outputs) if rows == columns and rows - 2 in POINTS:
            dtype = common_dtype("winograd_output", [products], FLOATS)
            return TensorType((patches, rows - 2, rows - 2, outputs), dtype)
    remedy = "Shape it as the result of winograd_input."
    raise ShapeError(f"winograd_output cannot make tiles from {products}.", remedy=remedy)


def winograd_output_compute(index: Index, products: te.Tensor) -> Expr:
    size, _, patches, outputs = products.shape
    assert isinstance(size, int)
    matrix = matrices(size - 2).outputs

    def down_columns(patch: Expr, channel: Expr, column: Expr, pixel: Expr) -> Expr:
        return row_times(matrix, pixel, [products[i, column, patch, channel] for i in range(size)])

    half = te.compute((patches, outputs, size, size - 2), down_columns, "half", inline=False)
    patch, row, column, channel = index
    return row_times(matrix, column, [half[patch, channel, j, row] for j in range(size)])


def winograd_output_reference(products: Array) -> Any:
    matrix = matrices(len(products) - 2).outputs
    tiles = matrix @ widened(products).transpose(2, 3, 0, 1) @ matrix.T
    return tiles.transpose(0, 2, 3, 1).astype(products.dtype)


winograd_output = define(
    "winograd_output",
    Kind.ROW,
    winograd_output_type,
    winograd_output_compute,
    winograd_output_reference,
)


def repair_conv_type(estimate: TensorType, x: TensorType, w: TensorType) -> TensorType:
    common_dtype("repair_conv", [estimate, x, w], FLOATS)
    if estimate.rank == x.rank == 4:
        whole = conv_type(x, w, **PLAIN).shape
        if all(is_nonnegative(a - b) for a, b in zip(whole, estimate.shape, strict=True)):
            return estimate
    remedy = "Give it the leading part of that convolution's result, with the channels last."
    raise ShapeError(f"{estimate} is no estimate of the convolution of {x} by {w}.", remedy=remedy)


def repair_conv_compute(index: Index, estimate: te.Tensor, x: te.Tensor, w: te.Tensor) -> Expr:
    is_finite = apply("abs", estimate[index]) < np.inf
    return te.if_else(is_finite, estimate[index], conv_compute(index, x, w, **PLAIN))


def repair_conv_reference(estimate: Array, x: Array, w: Array) -> Array:
    if np.isfinite(estimate).all():
        return estimate
    direct = conv_reference(x, w, **PLAIN)[tuple(map(slice, estimate.shape))]
    return np.where(np.isfinite(estimate), estimate, direct)


repair_conv = define(
    "repair_conv", Kind.CONTRACTION, repair_conv_type, repair_conv_compute, repair_conv_reference
)
