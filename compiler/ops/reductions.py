"""Folding whole axes: sum, prod, max and min. Over no elements, each gives its identity."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.arith.scalar_ops import ANYTHING, NUMBERS
from tensorglass.compiler.ir.operator import Kind, Operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import as_axes, as_flag, common_dtype
from tensorglass.compiler.ops.definition import Index, define, widened
from tensorglass.compiler.te.tensor import Axis, Tensor, reduce, reduce_axis
from tensorglass.runtime.core.dtypes import Array, holds_floats

Axes = tuple[int, ...]


def without(items: Sequence[Any], axes: Axes) -> tuple[Any, ...]:
    """A shape or an index, less the given axes."""
    return tuple(item for axis, item in enumerate(items) if axis not in axes)


def fold(op: str, x: Tensor, axes: Axes, kept: Index, element: Callable[[Index], Expr]) -> Expr:
    """Fold `element(index)` along `axes` of `x`, with the other axes held at `kept`."""
    counters: dict[int, Axis] = {
        axis: reduce_axis(x.shape[axis], "k" if len(axes) == 1 else f"k{axis}") for axis in axes
    }
    others = iter(kept)
    index = tuple(counters[axis] if axis in counters else next(others) for axis in range(x.rank))
    return reduce(op, element(index), list(counters.values()))


def reduction_attrs(x: TensorType, *, axes: object, keepdims: object) -> dict[str, Any]:
    chosen = range(x.rank) if axes is None else as_axes(axes, x.rank)
    return {"axes": tuple(sorted(chosen)), "keepdims": as_flag("keepdims", keepdims)}


def reduced_shape(shape: Sequence[Dim], axes: Axes, keepdims: bool) -> tuple[Dim, ...]:
    if keepdims:
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))
    return without(shape, axes)


def reduction(name: str, accepts: Sequence[str], op: str, by_numpy: Callable[..., Any]) -> Operator:
    def type_rule(x: TensorType, *, axes: Any = None, keepdims: bool = False) -> TensorType:
        return TensorType(reduced_shape(x.shape, axes, keepdims), common_dtype(name, [x], accepts))

    def compute(index: Index, x: Tensor, *, axes: Axes, keepdims: bool) -> Expr:
        return fold(op, x, axes, without(index, axes) if keepdims else index, lambda at: x[at])

    def reference(x: Array, *, axes: Axes, keepdims: bool) -> Any:
        return by_numpy(widened(x), axis=axes, keepdims=keepdims).astype(x.dtype)

    return define(
        name, Kind.REDUCTION, type_rule, compute, reference, canonical_attrs=reduction_attrs
    )


def extremes(x: Array) -> tuple[Any, Any]:
    """The lowest and the highest value that an element of `x` can have."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (-np.inf, np.inf) if holds_floats(x) else (False, True)


def largest(x: Array, **options: Any) -> Any:
    return x.max(initial=extremes(x)[0], **options)


def smallest(x: Array, **options: Any) -> Any:
    return x.min(initial=extremes(x)[1], **options)


sum_ = reduction("sum", NUMBERS, "add", np.sum)
prod = reduction("prod", NUMBERS, "mul", np.prod)
max_ = reduction("max", ANYTHING, "max", largest)
min_ = reduction("min", ANYTHING, "min", smallest)
