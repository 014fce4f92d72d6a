"""Operators that fold, scan or sort whole axes."""

import math
from collections.abc import Sequence
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, size_as
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.onnx.converters.reductions import first_place
from tensorglass.compiler.frontends.onnx.converters.searching import along
from tensorglass.compiler.frontends.pytorch.converters.arithmetic import arithmetic_dtype, is_nan
from tensorglass.compiler.frontends.pytorch.converters.shapes import axis_of, with_an_axis
from tensorglass.compiler.frontends.pytorch.node import Node
from tensorglass.compiler.frontends.pytorch.registry import Converter, converter
from tensorglass.compiler.ir.operator import Operator, Term

Axes = Sequence[int] | int | None


def over(x: Tensor, axes: Axes, keepdim: bool) -> dict[str, Any]:
    """The attributes of a reduction. To PyTorch, an empty list is every axis."""
    listed = (axes,) if isinstance(axes, int) else tuple(axes or ())
    return {"axes": listed if listed and x.type.rank else None, "keepdims": keepdim}


def folding(op: Operator) -> Converter:
    def convert(node: Node, x: Tensor, axes: Axes = None, keepdim: bool = False) -> Term:
        return op(as_dtype(x, arithmetic_dtype(node)), **over(x, axes, keepdim))

    return convert


def extreme_and_place(op: Operator, pairwise: Operator) -> Converter:
    def convert(node: Node, x: Tensor, axis: Any = None, keepdim: bool = False) -> Any:
        if isinstance(axis, Tensor):
            return pairwise(*node.operands(node.dtype, x, axis))
        if axis is None:
            return op(x)
        x = with_an_axis(x)
        place = first_place(x, op, axis_of(x, axis), keepdim, False)
        return [op(x, axes=axis, keepdims=keepdim), place]

    return convert


def place_of_extreme(op: Operator) -> Converter:
    def convert(node: Node, x: Tensor, axis: int | None, keepdim: bool) -> Term:
        if axis is None or not x.type.rank:
            flat = ops.reshape(x, shape=(x.type.size,))
            return ops.reshape(first_place(flat, op, 0, False, False), shape=node.shape)
        return first_place(x, op, axis_of(x, axis), keepdim, False)

    return convert


def along_one_axis(op: Operator) -> Converter:
    def convert(node: Node, x: Tensor, axis: int, half_to_float: bool = False) -> Term:
        return op(as_dtype(with_an_axis(x), arithmetic_dtype(node)), axis=axis)

    return convert


converter("sum")(folding(ops.sum))
converter("prod")(folding(ops.prod))
converter("mean")(folding(ops.mean))
converter("amax")(folding(ops.max))
converter("amin")(folding(ops.min))
converter("max")(extreme_and_place(ops.max, ops.maximum))
converter("min")(extreme_and_place(ops.min, ops.minimum))
converter("argmax")(place_of_extreme(ops.max))
converter("argmin")(place_of_extreme(ops.min))
converter("cumsum")(along_one_axis(ops.cumsum))
converter("cumprod")(along_one_axis(ops.cumprod))
converter("_softmax")(along_one_axis(ops.softmax))
converter("_log_softmax")(along_one_axis(ops.log_softmax))


@converter("any")
def any_(node: Node, x: Tensor, axes: Axes = None, keepdim: bool = False) -> Term:
    truths = as_dtype(x, "bool")
    return truths if axes in ([], ()) else ops.max(truths, **over(x, axes, keepdim))


@converter("var", "var_mean")
def variance(node: Node, x: Tensor, axes: Axes, *, correction: float | None, keepdim: bool) -> Any:
    x = node.emit(as_dtype(x, arithmetic_dtype(node)))
    centred = ops.subtract(x, ops.mean(x, **over(x, axes, True)))
    squares = ops.sum(ops.multiply(centred, centred), **over(x, axes, keepdim))
    count = size_as(product(x.type.shape[axis] for axis in squares.inferred[1]["axes"]), "f64")
    freedom = ops.relu(ops.subtract(count, 1 if correction is None else correction))
    result = ops.divide(squares, as_dtype(freedom, x.type.dtype))
    return result if node.operator == "var" else [result, ops.mean(x, **over(x, axes, keepdim))]


def p_norm(x: Tensor, p: float, **attrs: Any) -> Term:
    if math.isinf(p):
        return (ops.max if p > 0 else ops.min)(ops.abs(x), **attrs)
    if p == 0:
        return ops.sum(as_dtype(as_dtype(x, "bool"), x.type.dtype), **attrs)
    if p == 2:
        return ops.sqrt(ops.sum(ops.multiply(x, x), **attrs))
    return ops.power(ops.sum(ops.power(ops.abs(x), p), **attrs), 1 / p)


@converter("linalg_vector_norm.default")
def vector_norm(node: Node, x: Tensor, p: float, axes: Axes, keepdim: bool) -> Term:
    return p_norm(as_dtype(x, arithmetic_dtype(node)), p, **over(x, axes, keepdim))


@converter("_cdist_forward")
def distances(node: Node, a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Term:
    rows = ops.reshape(a, shape=(*a.type.shape[:-1], 1, a.type.shape[-1]))
    columns = ops.reshape(b, shape=(*b.type.shape[:-2], 1, *b.type.shape[-2:]))
    return p_norm(ops.subtract(*node.broadcast(rows, columns)), p, axes=-1)


def in_order(node: Node, x: Tensor, axis: int, descending: bool, count: Dim | None) -> list[Term]:
    x = with_an_axis(x)
    axis = axis_of(x, axis)
    order: Tensor = ops.argsort(x, axis=axis, descending=descending)
    if count is not None:
        order = node.fit(cut(order, {axis: (0, count, 1)}), {axis: count})
    order = node.emit(order)
    return [along(x, order, axis), order]


@converter("sort")
def sort(node: Node, x: Tensor, dim: int, descending: bool, stable: bool = True) -> list[Term]:
    return in_order(node, x, dim, descending, None)


@converter("topk")
def top_k(node: Node, x: Tensor, k: Dim, axis: int, largest: bool, is_sorted: bool) -> list[Term]:
    return in_order(node, x, axis, largest, k)


@converter("kthvalue")
def kth_smallest(node: Node, x: Tensor, k: Dim, axis: int, keepdim: bool) -> list[Term]:
    x = with_an_axis(x)
    axis = axis_of(x, axis)
    place = node.emit(cut(ops.argsort(x, axis=axis), {axis: (k - 1, k, 1)}))
    return [node.reshape(each, node.shape) for each in (along(x, place, axis), place)]


@converter("median")
def median(node: Node, x: Tensor, axis: int | None = None, keepdim: bool = False) -> Any:
    """Of two in the middle, the lower. But a row with a NaN gives that."""
    rows = ops.reshape(x, shape=(x.type.size,)) if axis is None else with_an_axis(x)
    along_axis = axis_of(rows, axis or 0)
    middle = as_dim((rows.type.shape[along_axis] + 1) // 2)
    value, place = kth_smallest(node, rows, middle, along_axis, keepdim)
    largest = node.reshape(ops.max(rows, axes=along_axis), node.shape)
    first_nan = node.reshape(first_place(rows, ops.max, along_axis, False, False), node.shape)
    value = ops.where(is_nan(largest), largest, value)
    return value if axis is None else [value, ops.where(is_nan(largest), first_nan, place)]
