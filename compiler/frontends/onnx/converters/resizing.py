"""Resize, one axis at a time: each new element is a weighted sum of a few old neighbours.

Their positions and weights are computed by operators too. For fixed sizes, constant folding turns
those into tables, and what is left is a gather and a product for each neighbour.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any, cast

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import (
    as_dtype,
    clamp,
    size_as,
    widened,
)
from tensorglass.compiler.frontends.onnx.converters.indexing import chosen_axes
from tensorglass.compiler.frontends.onnx.node import Node, Setting
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term, as_tensor
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.symbolic import is_small
from tensorglass.runtime.core.dtypes import is_float

ROUNDINGS: dict[str, Callable[[Term], Term]] = {
    "round_prefer_floor": lambda at: ops.ceil(ops.subtract(at, 0.5)),
    "round_prefer_ceil": lambda at: ops.floor(ops.add(at, 0.5)),
    "floor": ops.floor,
    "ceil": ops.ceil,
}
ALIGNMENTS = (
    "align_corners",
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
)
ASPECT_RATIOS = {"not_larger": min, "not_smaller": max}
SUPPORTS = {"linear": 1, "cubic": 2}  # how far a filter reaches to each side
FINEST_SCALE = 1024  # with a denominator above this, a scaled size is computed as data
WIDEST_FILTER = 256  # each neighbour is written out


@dataclass(frozen=True)
class Stretch:
    """What happens to one axis."""

    axis: int
    old: Dim
    new: Dim
    scale: Term

    @property
    def is_idle(self) -> bool:
        return self.old == self.new and isinstance(self.scale, float) and self.scale == 1

    def positions(self, alignment: str) -> Term:
        """Where each new element lies among the old ones."""
        steps = ops.cast(ops.arange(size=self.new), dtype="f32")
        if alignment == "asymmetric":
            return ops.divide(steps, self.scale)
        if alignment == "align_corners":
            return self.spread(size_as(self.old - 1, "f32"))
        middles = ops.divide(ops.add(steps, 0.5), self.scale)
        if alignment == "tf_half_pixel_for_nn":
            return middles
        if alignment == "half_pixel_symmetric":  # what rounding the size cut off is shared out
            covered = ops.divide(size_as(self.new, "f32"), self.scale)
            spare = ops.subtract(size_as(self.old, "f32"), covered)
            middles = ops.add(middles, ops.multiply(spare, 0.5))
        at = ops.subtract(middles, 0.5)
        return self.unless_alone(at, 0) if alignment == "pytorch_half_pixel" else at

    def cropped_positions(self, start: Term, end: Term) -> Term:
        """The same for a part of the axis, whose ends are given as fractions of it."""
        last = size_as(self.old - 1, "f32")
        length = ops.multiply(ops.subtract(end, start), last)
        offsets = self.unless_alone(self.spread(length), ops.multiply(length, 0.5))
        return ops.add(ops.multiply(start, last), offsets)

    def spread(self, length: Term) -> Term:
        """Evenly from 0 to `length`."""
        steps = ops.cast(ops.arange(size=self.new), dtype="f32")
        gaps = as_dim(apply("max", self.new - 1, 1))
        return ops.divide(ops.multiply(steps, length), size_as(gaps, "f32"))

    def unless_alone(self, positions: Term, lone_position: Term) -> Term:
        return ops.where(ops.less(1, size_as(self.new, "f32")), positions, lone_position)

    def is_inside(self, positions: Term) -> Tensor:
        last = size_as(self.old - 1, "f32")
        return ops.logical_and(ops.less_equal(0, positions), ops.less_equal(positions, last))

    def along_axis(self, vector: Term, x: Tensor) -> Tensor:
        return ops.reshape(vector, shape=(self.new,) + (1,) * (x.type.rank - 1 - self.axis))

    def take(self, x: Tensor, positions: Term) -> Term:
        """Past either end, the last element repeats."""
        inside = clamp(positions, 0, size_as(self.old - 1, "f32"))
        return ops.gather(x, ops.cast(inside, dtype="i64"), axis=self.axis)


def stretches(
    node: Node,
    x: Tensor,
    scales: Setting | None,
    sizes: Operand | None,
    axes: Setting | None,
    aspect_ratio: str = "stretch",
) -> list[Stretch]:
    chosen = chosen_axes(node, x, axes, x.type.rank)
    factors = [] if scales is None else scale_factors(node, scales)
    wanted = [] if sizes is None else node.sizes(sizes, "sizes")
    if sorted([len(factors), len(wanted)]) != [0, len(chosen)]:
        raise node.invalid(f"needs either {len(chosen)} scales or {len(chosen)} sizes")
    olds = [x.type.shape[axis] for axis in chosen]
    if factors:
        wanted = [scaled_size(node, *pair) for pair in zip(olds, factors, strict=True)]
    else:
        factors = list(map(ratio, wanted, olds))
    if sizes is not None and aspect_ratio in ASPECT_RATIOS:
        if not all(isinstance(size, int) for size in (*olds, *wanted)) or 0 in olds:
            what = "a kept aspect ratio, over symbolic sizes,"
            raise node.unsupported(what, "Fix those sizes with shapes=.")
        common = ASPECT_RATIOS[aspect_ratio](factors)
        factors = [common] * len(olds)
        wanted = [math.floor(old * common + 0.5) for old in olds]
    return list(map(Stretch, chosen, olds, wanted, factors))


def ratio(new: Dim, old: Dim) -> Term:
    if new == old:
        return 1.0
    if isinstance(new, int) and isinstance(old, int) and old > 0:
        return new / old
    return ops.divide(size_as(new, "f32"), size_as(old, "f32"))


def scale_factors(node: Node, scales: Setting) -> list[Any]:
    """A number for each scale, or a tensor if only the running program knows them."""
    if isinstance(scales, Sequence) or node.values.of(scales) is not None:
        return node.elements(scales, "scales")
    if not is_small(scales.type) or scales.type.dtype != "f32":
        raise node.invalid(f"needs a few f32 numbers as its scales, but got {scales.type}")
    return [ops.gather(scales, position) for position in range(cast(int, scales.type.size))]


def scaled_size(node: Node, size: Dim, scale: Term) -> Dim:
    if isinstance(scale, int | float):
        if not 0 < scale < 2**31:
            raise node.invalid(f"cannot scale by {scale}")
        exact = Fraction(scale)
        if isinstance(size, int) and scale != 1:
            return math.floor(np.float32(size) * np.float32(scale))
        if exact.denominator <= FINEST_SCALE:
            return as_dim(size * exact.numerator // exact.denominator)
    return node.read_size(ops.cast(ops.multiply(size_as(size, "f32"), scale), dtype="i64"))


def weight_at(distance: Term, mode: str, a: float) -> Term:
    """A triangle, or Keys's cubic."""
    if mode == "linear":
        return ops.relu(ops.subtract(1, distance))

    def polynomial(*coefficients: Term) -> Term:
        return reduce(lambda total, c: ops.add(ops.multiply(total, distance), c), coefficients)

    far = ops.where(ops.less(distance, 2), polynomial(a, -5 * a, 8 * a, -4 * a), 0)
    return ops.where(ops.less(distance, 1), polynomial(a + 2, -a - 3, 0, 1), far)


@dataclass(frozen=True)
class Filter:
    mode: str
    cubic_a: float = 0.0
    widens: bool = False  # when shrinking, so that every old element counts
    skips_outside: bool = False

    def squeeze(self, node: Emitter, stretch: Stretch) -> float:
        """The factor by which distances shrink."""
        if not self.widens:
            return 1
        if not isinstance(stretch.scale, float):
            raise node.unsupported("antialias, over symbolic sizes,", "Fix them with shapes=.")
        if stretch.new != 0 and stretch.scale * WIDEST_FILTER < 2 * SUPPORTS[self.mode]:
            raise node.unsupported(f"antialias at the scale {stretch.scale:g}", "Shrink in steps.")
        return min(stretch.scale, 1) if stretch.new != 0 else 1

    def apply(self, node: Emitter, x: Tensor, stretch: Stretch, at: Term) -> Term:
        squeeze = self.squeeze(node, stretch)
        reach = math.ceil(SUPPORTS[self.mode] / squeeze)
        below = node.emit(ops.floor(at))
        neighbours = [node.emit(ops.add(below, offset)) for offset in range(1 - reach, reach + 1)]
        weights: list[Term] = []
        for neighbour in neighbours:
            distance = ops.abs(ops.subtract(at, neighbour))
            distance = distance if squeeze == 1 else ops.multiply(distance, squeeze)
            weight = weight_at(distance, self.mode, self.cubic_a)
            if self.skips_outside:
                weight = ops.where(stretch.is_inside(neighbour), weight, 0)
            weights.append(node.emit(weight))
        if self.skips_outside or squeeze < 1:
            total = node.emit(reduce(ops.add, weights))
            weights = [ops.divide(weight, total) for weight in weights]
        terms: list[Tensor] = [
            ops.multiply(
                stretch.take(x, neighbour), as_dtype(stretch.along_axis(w, x), x.type.dtype)
            )
            for neighbour, w in zip(neighbours, weights, strict=True)
        ]
        return reduce(lambda total, term: node.emit(ops.add(total, term)), terms)


@converter("Resize", since=11)
def resize(
    node: Node,
    x: Operand,
    roi: Operand | None = None,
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
    alignment = coordinate_transformation_mode
    node.require("coordinate_transformation_mode", alignment, *ALIGNMENTS)
    node.require("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch", *ASPECT_RATIOS)
    node.require("mode", mode, "nearest", *SUPPORTS)
    node.require("nearest_mode", nearest_mode, *ROUNDINGS)
    every_axis = stretches(node, x, scales, sizes, axes, keep_aspect_ratio_policy)
    if alignment == "tf_crop_and_resize":
        placed = cropping(node, every_axis, roi)
    else:
        placed = [(each, each.positions(alignment)) for each in every_axis if not each.is_idle]
    # The first axis comes last: it moves whole rows, so it is the cheapest on the largest tensor.
    placed.sort(key=lambda pair: -pair[0].axis)
    is_rounded = mode != "nearest" and not is_float(x.type.dtype)
    result = widened(x) if is_rounded else x
    smoothing = Filter(mode, cubic_coeff_a, bool(antialias), bool(exclude_outside))
    for stretch, at in placed:
        if mode == "nearest":
            result = node.emit(stretch.take(result, ROUNDINGS[nearest_mode](at)))
        else:
            result = node.emit(smoothing.apply(node, node.emit(result), stretch, node.emit(at)))
    for stretch, at in placed if alignment == "tf_crop_and_resize" else ():
        outside = as_dtype(as_tensor(extrapolation_value), result.type.dtype)
        result = ops.where(stretch.along_axis(stretch.is_inside(at), x), result, outside)
    return as_dtype(ops.round(result), x.type.dtype) if is_rounded else result


def cropping(node: Node, axes: list[Stretch], roi: Operand | None) -> list[tuple[Stretch, Term]]:
    """`roi` lists where each axis starts, and then where each ends."""
    if roi is None:
        raise node.invalid("needs a roi to crop to")
    borders = node.emit(as_dtype(node.reshape(roi, (2 * len(axes),)), "f32"))
    ends = [[ops.gather(borders, i), ops.gather(borders, len(axes) + i)] for i in range(len(axes))]
    return [(each, each.cropped_positions(*pair)) for each, pair in zip(axes, ends, strict=True)]


@converter("Resize", since=10)
@converter("Upsample")
def upsample(
    node: Node, x: Operand, scales: Operand | Sequence[int], *, mode: str = "nearest"
) -> Term:
    """These first forms leave the rounding open. ONNX Runtime rounds up only when it shrinks."""
    if mode != "nearest":
        return resize(
            node, x, scales=scales, mode=mode, coordinate_transformation_mode="asymmetric"
        )
    for stretch in reversed(stretches(node, x, scales, None, None)):
        if not stretch.is_idle:
            at = stretch.positions("asymmetric")
            rounded = ops.where(ops.less(stretch.scale, 1.0), ops.ceil(at), ops.floor(at))
            x = node.emit(stretch.take(x, rounded))
    return x
