"""Resize, one axis at a time: each new element is a weighted sum of a few old neighbours.

Their positions and weights are computed by operators too. For fixed sizes, constant folding turns
those into tables, and what is left is a gather and a product for each neighbour.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, clamp, size_as
from tensorglass.compiler.frontends.onnx.converters.indexing import chosen_axes
from tensorglass.compiler.frontends.onnx.node import Node, Setting, Tensor
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.runtime.core.dtypes import is_float

ROUNDINGS: dict[str, Callable[[Term], Term]] = {
    "round_prefer_floor": lambda at: ops.ceil(ops.subtract(at, 0.5)),
    "round_prefer_ceil": lambda at: ops.floor(ops.add(at, 0.5)),
    "floor": ops.floor,
    "ceil": ops.ceil,
}
ALIGNMENTS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
NEIGHBOURS = {"linear": (0, 1), "cubic": (-1, 0, 1, 2)}
FINEST_SCALE = 1024  # a symbolic size can be scaled by a fraction with at most this denominator


@dataclass(frozen=True)
class Stretch:
    """What happens to one axis."""

    axis: int
    old: Dim
    new: Dim
    scale: Term

    def positions(self, alignment: str) -> Term:
        """Where each new element lies among the old ones."""
        counter = ops.cast(ops.arange(size=self.new), dtype="f32")
        if alignment == "asymmetric":
            return ops.divide(counter, self.scale)
        if alignment == "align_corners":
            gaps = as_dim(apply("max", self.new - 1, 1))
            spread = ops.multiply(counter, size_as(self.old - 1, "f32"))
            return ops.divide(spread, size_as(gaps, "f32"))
        centres = ops.subtract(ops.divide(ops.add(counter, 0.5), self.scale), 0.5)
        if alignment == "half_pixel":
            return centres
        return ops.where(ops.less(1, size_as(self.new, "f32")), centres, 0)

    def take(self, x: Tensor, positions: Term) -> Term:
        """Past either end, the last element repeats."""
        inside = clamp(positions, 0, size_as(self.old - 1, "f32"))
        return ops.gather(x, ops.cast(inside, dtype="i64"), axis=self.axis)


def stretches(
    node: Node, x: Operand, scales: Setting | None, sizes: Operand | None, axes: Setting | None
) -> list[Stretch]:
    chosen = chosen_axes(node, x, axes, x.type.rank)
    factors = [] if scales is None else node.elements(scales, "scales")
    wanted = [] if sizes is None else node.sizes(sizes, "sizes")
    if sorted([len(factors), len(wanted)]) != [0, len(chosen)]:
        raise node.invalid(f"needs either {len(chosen)} scales or {len(chosen)} sizes")
    shape = x.type.shape
    if factors:
        return [
            Stretch(axis, shape[axis], scaled_size(node, shape[axis], scale), scale)
            for axis, scale in zip(chosen, factors, strict=True)
            if scale != 1
        ]
    return [
        Stretch(axis, old, new, ops.divide(size_as(new, "f32"), size_as(old, "f32")))
        for axis, new in zip(chosen, wanted, strict=True)
        if (old := shape[axis]) != new
    ]


def scaled_size(node: Node, size: Dim, scale: float) -> Dim:
    if not 0 < scale < 2**31:
        raise node.invalid(f"cannot scale by {scale}")
    if isinstance(size, int):
        return math.floor(np.float32(size) * np.float32(scale))
    exact = Fraction(scale)
    if exact.denominator > FINEST_SCALE:
        what = f"the scale {scale:g}, over the symbolic size {size},"
        raise node.unsupported(what, "Fix that size with shapes=.")
    return as_dim(size * exact.numerator // exact.denominator)


def cubic_weight(distance: Term, is_near: bool, a: float) -> Term:
    """Keys's cubic, by Horner's rule."""
    first, *rest = (a + 2, -a - 3, 0, 1) if is_near else (a, -5 * a, 8 * a, -4 * a)
    total: Term = first
    for coefficient in rest:
        total = ops.add(ops.multiply(total, distance), coefficient)
    return total


def interpolate(node: Node, x: Tensor, stretch: Stretch, at: Term, mode: str, a: float) -> Term:
    below = node.emit(ops.floor(at))
    along_axis = (stretch.new,) + (1,) * (x.type.rank - 1 - stretch.axis)
    terms = []
    for offset in NEIGHBOURS[mode]:
        neighbour = node.emit(ops.add(below, offset))
        distance = node.emit(ops.abs(ops.subtract(at, neighbour)))
        is_linear, is_near = mode == "linear", offset in (0, 1)
        weight = ops.subtract(1, distance) if is_linear else cubic_weight(distance, is_near, a)
        shaped = as_dtype(ops.reshape(weight, shape=along_axis), x.type.dtype)
        terms.append(ops.multiply(stretch.take(x, neighbour), shaped))
    return reduce(ops.add, terms)


@converter("Resize", since=11)
def resize(
    node: Node,
    x: Operand,
    roi: Operand | None = None,  # only tf_crop_and_resize uses it, and extrapolation_value
    scales: Setting | None = None,
    sizes: Operand | None = None,
    *,
    antialias: int = 0,
    axes: Setting | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Term:
    node.require("antialias", antialias, 0)
    node.require("coordinate_transformation_mode", coordinate_transformation_mode, *ALIGNMENTS)
    node.require("exclude_outside", exclude_outside, 0)
    node.require("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch")
    node.require("mode", mode, "nearest", *NEIGHBOURS)
    node.require("nearest_mode", nearest_mode, *ROUNDINGS)
    if mode != "nearest" and not is_float(x.type.dtype):
        raise node.unsupported(f"mode={mode!r} on integers", "Cast them to floats first.")
    # The first axis comes last: it moves whole rows, so it is the cheapest on the largest tensor.
    for stretch in reversed(stretches(node, x, scales, sizes, axes)):
        at = node.emit(stretch.positions(coordinate_transformation_mode))
        if mode == "nearest":
            x = node.emit(stretch.take(x, ROUNDINGS[nearest_mode](at)))
        else:
            x = node.emit(interpolate(node, x, stretch, at, mode, cubic_coeff_a))
    return x


@converter("Resize", since=10)
@converter("Upsample")
def upsample(
    node: Node, x: Operand, scales: Operand | Sequence[int], *, mode: str = "nearest"
) -> Term:
    """The first forms of Resize leave the rounding open when they shrink."""
    if mode == "nearest" and any(scale < 1 for scale in node.elements(scales, "scales")):
        raise node.unsupported("a scale under 1, before opset 11,", "Export it with opset 11.")
    return resize(
        node,
        x,
        scales=scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def move_blocks(x: Operand, split: Sequence[Dim], order: Sequence[int], *merged: Dim) -> Term:
    return ops.reshape(ops.transpose(ops.reshape(x, shape=split), axes=order), shape=merged)


def image_sizes(node: Node, x: Operand, blocksize: int) -> tuple[Dim, ...]:
    if x.type.rank != 4 or blocksize < 1:
        raise node.invalid(f"cannot move blocks of {blocksize} in {x.type}")
    return x.type.shape


@converter("DepthToSpace")
def depth_to_space(node: Node, x: Operand, *, blocksize: int, mode: str = "DCR") -> Term:
    node.require("mode", mode, "DCR", "CRD")
    (n, channels, h, w), b = image_sizes(node, x, blocksize), blocksize
    c = as_dim(channels // (b * b))
    if mode == "DCR":
        return move_blocks(x, (n, b, b, c, h, w), (0, 3, 4, 1, 5, 2), n, c, h * b, w * b)
    return move_blocks(x, (n, c, b, b, h, w), (0, 1, 4, 2, 5, 3), n, c, h * b, w * b)


@converter("SpaceToDepth")
def space_to_depth(node: Node, x: Operand, *, blocksize: int) -> Term:
    (n, c, height, width), b = image_sizes(node, x, blocksize), blocksize
    h, w = as_dim(height // b), as_dim(width // b)
    fitted = node.emit(node.fit(x, {2: h * b, 3: w * b}))
    return move_blocks(fitted, (n, c, h, b, w, b), (0, 3, 5, 1, 2, 4), n, c * b * b, h, w)
