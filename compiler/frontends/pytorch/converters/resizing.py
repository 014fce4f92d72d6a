"""Interpolation. PyTorch has an operator for each mode and each number of axes."""

from collections.abc import Sequence
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, size_as, widened
from tensorglass.compiler.frontends.onnx.converters.resizing import Filter, Stretch, ratio
from tensorglass.compiler.frontends.onnx.converters.sampling import grid_sample
from tensorglass.compiler.frontends.pytorch.node import Node
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.runtime.core.dtypes import is_float

NEAREST = [
    f"{kind}{rank}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for rank in "123"
]
FILTERS = {
    "upsample_linear1d": Filter("linear"),
    "upsample_bilinear2d": Filter("linear"),
    "upsample_trilinear3d": Filter("linear"),
    "upsample_bicubic2d": Filter("cubic", -0.75),
    "_upsample_bilinear2d_aa": Filter("linear", widens=True, skips_outside=True),
    "_upsample_bicubic2d_aa": Filter("cubic", -0.5, widens=True, skips_outside=True),
}


def _overloads(names: Sequence[str]) -> list[str]:
    return [f"{name}.{overload}" for name in names for overload in ("default", "vec")]


def _stretches(node: Node, x: Tensor, scales: Sequence[Any]) -> list[Stretch]:
    """The last axis first. One overload takes a list of scales, and the other each by itself."""
    if node.fx.target._overloadname == "vec":
        scales = scales[0] or [None] * (x.type.rank - 2)
    if not all(isinstance(scale, int | float | None) for scale in scales):
        raise node.unsupported("a scale that is computed", "Give the size instead.")
    axes = zip(range(2, x.type.rank), x.type.shape[2:], node.shape[2:], scales, strict=True)
    stretches = [
        Stretch(axis, old, new, float(scale) if scale else ratio(new, old))
        for axis, old, new, scale in axes
    ]
    return [each for each in reversed(stretches) if not each.is_idle]


@converter(*_overloads(NEAREST))
def nearest(node: Node, x: Tensor, sizes: Any, *scales: Any) -> Term:
    """Rounding must fall as in PyTorch, which multiplies by the inverse of the scale in f32."""
    for stretch in _stretches(node, x, scales):
        steps = as_dtype(ops.arange(size=stretch.new), "f32")
        steps = ops.add(steps, 0.5) if "exact" in node.operator else steps
        inverse: Term = ops.divide(size_as(stretch.old, "f32"), size_as(stretch.new, "f32"))
        if isinstance(stretch.scale, float) and stretch.scale != ratio(stretch.new, stretch.old):
            inverse = 1 / stretch.scale
        x = node.emit(stretch.take(x, ops.floor(ops.multiply(steps, inverse))))
    return x


@converter(*_overloads(list(FILTERS)))
def smooth(node: Node, x: Tensor, sizes: Any, align_corners: bool, *scales: Any) -> Term:
    smoothing = FILTERS[node.operator]
    if not is_float(x.type.dtype):
        raise node.unsupported("integers", "Convert them to floats first.")
    if align_corners and smoothing.widens:
        raise node.unsupported("align_corners=True")
    x = widened(x)
    for stretch in _stretches(node, x, scales):
        at = node.emit(stretch.positions("align_corners" if align_corners else "half_pixel"))
        x = node.emit(smoothing.apply(node, node.emit(x), stretch, at))
    return x


@converter("grid_sampler_2d.default", "grid_sampler_3d.default")
def grid_sampler(
    node: Node, x: Operand, grid: Operand, mode: int, padding: int, align_corners: bool
) -> Term:
    return grid_sample(
        node,
        x,
        grid,
        align_corners=align_corners,
        mode=("linear", "nearest", "cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
    )
