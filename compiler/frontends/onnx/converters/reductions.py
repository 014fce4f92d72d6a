"""Operators that fold whole axes."""

import math
from collections.abc import Callable
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import product
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype
from tensorglass.compiler.frontends.onnx.converters.indexing import counter, cut
from tensorglass.compiler.frontends.onnx.node import Node, Setting
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Operator, Term
from tensorglass.compiler.ir.values import MAX_ELEMENTS, Operand
from tensorglass.compiler.ops.checks import as_axis
from tensorglass.runtime.core.dtypes import is_float


def by_way_of_floats(formula: Callable[..., Tensor]) -> Callable[..., Term]:
    def convert(x: Operand, **attrs: Any) -> Term:
        floats = x if is_float(x.type.dtype) else ops.cast(x, dtype="f64")
        return as_dtype(formula(floats, **attrs), x.type.dtype)

    return convert


def log_sum_exp(x: Tensor, *, axes: Any, keepdims: bool) -> Tensor:
    """Subtracting the largest element first keeps `exp` from overflowing."""
    largest = ops.max(x, axes=axes, keepdims=True)
    shift = ops.where(ops.less(ops.abs(largest), math.inf), largest, 0)
    total = ops.sum(ops.exp(ops.subtract(x, shift)), axes=axes, keepdims=keepdims)
    return ops.add(ops.log(total), ops.reshape(shift, shape=total.type.shape))


def first_place(x: Tensor, extreme: Operator, axis: int, keepdims: bool, backwards: bool) -> Tensor:
    """Find the extreme, and then where it is. As in NumPy, NaN beats any number."""
    is_extreme = ops.equal(x, extreme(x, axes=axis, keepdims=True))
    is_found = ops.logical_or(is_extreme, ops.logical_not(ops.equal(x, x)))
    places = counter(x.type.shape[axis], x.type.rank - 1 - axis)
    choose, never = (ops.max, 0) if backwards else (ops.min, MAX_ELEMENTS)
    return choose(ops.where(is_found, places, never), axes=axis, keepdims=keepdims)


def hardmax(x: Tensor, *, axis: int) -> Term:
    axis = as_axis(axis, x.type.rank)
    places = counter(x.type.shape[axis], x.type.rank - 1 - axis)
    winner = first_place(x, ops.max, axis, keepdims=True, backwards=False)
    return ops.cast(ops.equal(places, winner), dtype=x.type.dtype)


REDUCTIONS: dict[str, Callable[..., Term]] = {
    "ReduceL1": lambda x, **attrs: ops.sum(ops.abs(x), **attrs),
    "ReduceL2": by_way_of_floats(lambda x, **attrs: ops.sqrt(ops.sum(ops.multiply(x, x), **attrs))),
    "ReduceLogSum": by_way_of_floats(lambda x, **attrs: ops.log(ops.sum(x, **attrs))),
    "ReduceLogSumExp": by_way_of_floats(log_sum_exp),
    "ReduceMax": ops.max,
    "ReduceMean": by_way_of_floats(ops.mean),
    "ReduceMin": ops.min,
    "ReduceProd": ops.prod,
    "ReduceSum": ops.sum,
    "ReduceSumSquare": lambda x, **attrs: ops.sum(ops.multiply(x, x), **attrs),
}
EXTREMES = {"ArgMax": ops.max, "ArgMin": ops.min}
GLOBAL_POOLS = {"GlobalAveragePool": ops.mean, "GlobalMaxPool": ops.max}
SOFTMAXES: dict[str, Callable[..., Term]] = {
    "Hardmax": hardmax,
    "LogSoftmax": ops.log_softmax,
    "Softmax": ops.softmax,
}
RUNNING = {"CumProd": (ops.cumprod, 1), "CumSum": (ops.cumsum, 0)}  # each with its empty total


def reducing(formula: Callable[..., Term]) -> Callable[..., Term]:
    def convert(
        node: Node,
        x: Operand,
        axes: Setting | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Term:
        given = [] if axes is None else node.integers(axes, "axes")
        chosen = given if given or noop_with_empty_axes else None
        return formula(x, axes=chosen, keepdims=bool(keepdims))

    return convert


def locating(extreme: Operator) -> Callable[..., Term]:
    def convert(
        node: Node, x: Operand, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Term:
        axis = as_axis(axis, x.type.rank)
        return first_place(x, extreme, axis, bool(keepdims), bool(select_last_index))

    return convert


def running(op: Operator, empty: int) -> Callable[..., Term]:
    def convert(
        node: Node, x: Tensor, axis: Operand, *, exclusive: int = 0, reverse: int = 0
    ) -> Term:
        along = as_axis(node.scalar(axis, "axis"), x.type.rank)
        order = {along: (-1, None, -1)} if reverse else {}
        totals: Tensor = op(cut(x, order), axis=along)
        if exclusive:
            widths = [(int(other == along), 0) for other in range(x.type.rank)]
            totals = cut(ops.pad(totals, widths=widths, value=empty), {along: (0, -1, 1)})
        return cut(totals, order)

    return convert


def pooling_globally(op: Operator) -> Callable[..., Term]:
    return lambda node, x: op(x, axes=tuple(range(2, x.type.rank)), keepdims=True)


def along_one_axis(op: Callable[..., Term]) -> Callable[..., Term]:
    return lambda node, x, *, axis=-1: op(x, axis=axis)


def along_trailing_axes(op: Callable[..., Term]) -> Callable[..., Term]:
    """Before opset 13, a softmax took all the axes from `axis` on as one row."""

    def convert(node: Node, x: Operand, *, axis: int = 1) -> Term:
        shape, axis = x.type.shape, as_axis(axis, x.type.rank)
        if axis == x.type.rank - 1:
            return op(x, axis=axis)
        rows = ops.reshape(x, shape=(*shape[:axis], product(shape[axis:])))
        return ops.reshape(op(rows, axis=axis), shape=shape)

    return convert


for op_type, formula in REDUCTIONS.items():
    converter(op_type)(reducing(formula))
for op_type, op in EXTREMES.items():
    converter(op_type)(locating(op))
for op_type, op in GLOBAL_POOLS.items():
    converter(op_type)(pooling_globally(op))
for op_type, formula in SOFTMAXES.items():
    converter(op_type, since=1)(along_trailing_axes(formula))
    converter(op_type, since=13)(along_one_axis(formula))
for op_type, (op, empty) in RUNNING.items():
    converter(op_type)(running(op, empty))
