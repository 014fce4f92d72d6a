"""Pooling: folding each window of an image, one channel at a time. Padding counts as nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.arith.scalar_ops import ANYTHING, NUMBERS
from tensorglass.compiler.ir.operator import Kind, Operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import common_dtype
from tensorglass.compiler.ops.definition import Index, define, widened
from tensorglass.compiler.ops.reductions import extremes
from tensorglass.compiler.ops.windows import Window, positive_steps, sliding_attrs, split_image
from tensorglass.compiler.te.tensor import Tensor, identity_of, reduce
from tensorglass.runtime.core.dtypes import Array


def pool_attrs(x: TensorType, *, window: object, strides: object, **rest: Any) -> dict[str, Any]:
    shape = positive_steps("window", window, x)
    sliding = sliding_attrs(x, strides=shape if strides is None else strides, **rest)
    return {"window": shape, **sliding}


def pooled_type(x: TensorType, window: Window) -> TensorType:
    _, channels, _ = split_image(x.shape, window.layout)
    return TensorType(window.result_shape(x, channels), x.dtype)


def fold_patches(x: Array, window: Window, by_numpy: Callable[..., Any], fill: Any) -> Array:
    inside_window = tuple(range(-len(window.shape), 0))
    return window.in_layout(by_numpy(window.patches(x, fill), axis=inside_window))


def max_pool_reference(x: Array, *, window: tuple[int, ...], **sliding: Any) -> Array:
    return fold_patches(x, Window(window, **sliding), np.max, fill=extremes(x)[0])


def sum_pool_reference(x: Array, *, window: tuple[int, ...], **sliding: Any) -> Array:
    return fold_patches(widened(x), Window(window, **sliding), np.sum, fill=0).astype(x.dtype)


def pool(name: str, accepts: Sequence[str], op: str, reference: Callable[..., Array]) -> Operator:
    def type_rule(
        x: TensorType,
        *,
        window: Any,
        strides: Any = None,
        dilations: Any = 1,
        padding: Any = 0,
        layout: str = "channels_first",
    ) -> TensorType:
        common_dtype(name, [x], accepts)
        return pooled_type(x, Window(window, strides, dilations, padding, layout))

    def compute(index: Index, x: Tensor, *, window: tuple[int, ...], **sliding: Any) -> Expr:
        frame = Window(window, **sliding)
        _, channel, _ = split_image(index, frame.layout)
        taps = frame.counters()
        return reduce(op, frame.read(x, index, channel, taps, identity_of(op, x.dtype)), taps)

    return define(name, Kind.REDUCTION, type_rule, compute, reference, canonical_attrs=pool_attrs)


max_pool = pool("max_pool", ANYTHING, "max", max_pool_reference)
sum_pool = pool("sum_pool", NUMBERS, "add", sum_pool_reference)
